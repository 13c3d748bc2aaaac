"""Write a search's result as an HTML page, a JSON report or a CSV table."""

import base64
import json
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from engine.colours import BLUE, GREEN, GREY, VERMILION
from engine.reports.charts import render
from engine.reports.conclusions import setup
from engine.reports.data import as_json
from engine.reports.page import render_page
from engine.reports.writing import REPORT
from engine.spreadsheet import write_csv
from engine.stamps import CSV_COLUMN
from engine.variants.comparing import ComparedVariant, comparable, metric_title, pareto_front
from engine.variants.optimizing.result import Optimization

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_CHART_INCHES = 9.6, 4.2


@dataclass(frozen=True)
class TradeOff:
    """What a plot of accuracy against latency shows."""

    rows: list[ComparedVariant]
    winner: ComparedVariant | None = None
    limit_ms: float | None = None
    """The latency that the goal allows."""
    lowest_score: float | None = None
    """The score that the goal allows."""

    @classmethod
    def of(cls, result: Optimization) -> "TradeOff":
        original = result.original
        goal = result.goal
        assert original.score
        needed = goal.needed_speed_up(original.latency_ms)
        lowest = None if goal.max_drop is None else original.score.value - goal.max_drop
        limit_ms = original.latency_ms / needed if needed else None
        return cls(comparable(result.measured), result.best, limit_ms, lowest)


def draw_trade_off(axes: "Axes", plot: TradeOff) -> None:
    """Draw each variant's accuracy against its latency, with the Pareto front and the goal."""
    axes.figure.set_size_inches(*_CHART_INCHES)  # type: ignore[union-attr]
    front = [point_of(row) for row in pareto_front(plot.rows)]
    axes.step(*zip(*front, strict=True), where="post", color=BLUE, lw=1.2, label="Pareto front")
    for row in plot.rows:
        point = point_of(row)
        colour = BLUE if point in front else GREY
        axes.errorbar(*point, row.margin, fmt="s" if row.is_baseline else "o", color=colour, lw=0.6)
        axes.annotate(str(row.measurement.number), point, (6, 4), textcoords="offset points")
    if plot.winner:
        axes.plot(*point_of(plot.winner), "*", ms=16, color=GREEN, label="winner", zorder=5)
    if plot.limit_ms is not None:
        axes.axvline(plot.limit_ms, color=VERMILION, ls="--", lw=0.8, label="goal for speed")
    if plot.lowest_score is not None:
        axes.axhline(plot.lowest_score, color=VERMILION, ls=":", lw=1, label="goal for accuracy")
    axes.set_xlim(left=0)
    score = plot.rows[0].score
    axes.set(xlabel="ms for an image", ylabel=metric_title(score) if score else "")
    axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=4)


def point_of(row: ComparedVariant) -> tuple[float, float]:
    """Return a scored variant's latency and main metric."""
    assert row.score
    return row.latency_ms, row.score.value


def write_search_report(result: Optimization, path: Path, overwrite: bool = False) -> None:
    """Write the format that the name's ending asks for."""
    with REPORT.writing(path, overwrite) as draft:
        fill_report(result, draft)


def fill_report(result: Optimization, draft: Path) -> None:
    """Write a report to a draft file.

    The JSON is that of `--json` together with the winner's own report, which `compare` can read.
    """
    featured = result.best or result.nearest[0]
    suffix = draft.suffix.lower()
    if suffix == ".json":
        report = as_json(featured.measurement.profile) | result.as_dict()
        draft.write_text(json.dumps(report, indent=1) + "\n", encoding="utf-8")
    elif suffix == ".csv":
        table = result.table()
        titles = [column.title for column in table.columns]
        write_csv(draft, [*titles, CSV_COLUMN], [[*row, ""] for row in table.rows])
    else:
        svg = render(draw_trade_off, TradeOff.of(result), "svg")
        original = result.original.measurement.profile
        page = render_page(
            "optimize.html.jinja",
            result=result,
            original=original,
            featured=featured,
            charts={"trade-off": base64.b64encode(svg).decode()},
            setup=setup(original),
        )
        draft.write_text(page, encoding="utf-8", errors="replace")
