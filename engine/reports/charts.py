"""Draw the charts as PNG or SVG with Matplotlib, without a display."""

import io
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from engine.checking.verdict import ERROR_FLOOR, Verdict
from engine.colours import BLUE, ORANGE, VERMILION
from engine.overwriting import FileKind
from engine.profiling.comparison import Comparison
from engine.profiling.profile import Profile
from engine.profiling.roofline import roofline_of
from engine.profiling.timings import Interval
from engine.reports import palette
from engine.reports.selection import variant_names
from engine.reports.timeline import LANES, blocks
from engine.vision.metrics.score import METRICS
from engine.wording import duration

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from numpy.typing import ArrayLike

Subject = TypeVar("Subject")
Drawing = Callable[["Axes", Subject], None]
"""A function that draws a profile, a comparison or a verdict on Matplotlib's axes."""

_STYLE = {
    "font.size": 9,
    "text.parse_math": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.grid": True,
    "axes.grid.axis": "y",
    "grid.color": "#e6eaef",
    "legend.frameon": False,
}
_WIDTH_INCHES = 9.6
_MARK = "Layerscope chart"
CHART = FileKind("chart", "a chart", (".png", ".svg"))


def write_chart(
    draw: Drawing[Subject], subject: Subject, path: Path, overwrite: bool = False
) -> None:
    """Write one chart under its subject's title, in the format that the name's ending asks for."""
    with CHART.writing(path, overwrite) as draft:
        kind = path.suffix.lower().removeprefix(".")
        draft.write_bytes(render(draw, subject, kind, getattr(subject, "title", "")))


def render(draw: Drawing[Subject], subject: Subject, kind: str, title: str = "") -> bytes:
    """Return the file of one chart. `kind` is "png" or "svg"."""
    from matplotlib import style
    from matplotlib.figure import Figure

    with style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(figsize=(_WIDTH_INCHES, 2.9), layout="constrained")
        draw(figure.add_subplot(), subject)
        if title:
            figure.set_figheight(figure.get_figheight() + 0.3)
            figure.suptitle(
                "\n".join(_printable(line, 150) for line in title.splitlines()[:2]), size=8.5
            )
        file = io.BytesIO()
        figure.savefig(file, format=kind, dpi=200, metadata={"Description": _MARK})
    return file.getvalue()


def draw_layers(axes: "Axes", profile: Profile) -> None:
    """Draw a bar for each step's time, and name the slowest."""
    times = [step.known_ms for step in profile.layers]
    _bars(axes, np.arange(len(times)) + 0.6, 0.8, 0, times, palette.step_colours(profile))
    _step_axis(axes, len(times), "Step")
    axes.set_ylabel("ms")
    if times:
        slowest = int(np.argmax(times))
        name = _printable(profile.layers[slowest].name, 50)
        bar_top = slowest + 1, times[slowest]
        side = "left" if slowest < len(times) / 2 else "right"
        axes.annotate(name, bar_top, (0, 2), textcoords="offset points", ha=side, size=8)
        axes.margins(y=0.1)
    _legend(axes, palette.legend(profile))


def draw_timeline(axes: "Axes", profile: Profile) -> None:
    """Draw the commands of one typical run, and the gaps between them."""
    found = blocks(profile)
    _bars(
        axes,
        left=[block.start_ms for block in found],
        width=[block.ms for block in found],
        bottom=[block.lane - 0.4 for block in found],
        height=0.8,
        colours=[block.colour for block in found],
    )
    axes.set_yticks(range(len(LANES)), LANES)
    axes.set(xlabel="ms", ylim=(-0.5, len(LANES) - 0.5))
    _set_height(axes, 2)
    _legend(axes, palette.legend(profile))


def draw_roofline(axes: "Axes", profile: Profile) -> None:
    """Draw each step's speed against its arithmetic per byte, under the device's limits."""
    chart = roofline_of(profile)
    colours = palette.step_colours(profile)
    for roof, dashes in zip(chart.roofs, ("-", "--", ":"), strict=False):
        axes.plot(*roof.outline(*chart.intensities), dashes, color="#444", lw=1, label=roof.label)
    if chart.points:
        step_ms = np.array([profile.layers[step].known_ms for step in chart.points])
        areas = 14 + 300 * step_ms / profile.kernels_ms
        x, y = zip(*chart.points.values(), strict=True)
        fills = [colours[step] for step in chart.points]
        axes.scatter(x, y, areas, fills, edgecolors="white", linewidths=0.4, zorder=3)
    axes.set(xlabel="FLOP per byte", ylabel="GFLOP/s", xlim=chart.intensities)
    _logarithmic(axes, "x")
    _logarithmic(axes, "y")
    _set_height(axes, 3.6)
    if chart.roofs:
        axes.add_artist(axes.legend(loc="lower right"))
    else:
        axes.text(0.01, 0.95, "The device's limits were not measured.", transform=axes.transAxes)
    _legend(axes, palette.legend(profile))


def _draw_sustained(axes: "Axes", intervals: Sequence[Interval]) -> None:
    """Replace the axes with one row each for the latency, the temperature and the clock."""
    lines = [line for line in palette.SUSTAINED_LINES if getattr(intervals[0], line[0])]
    _set_height(axes, 0.9 + 1.3 * len(lines))
    figure = axes.figure
    axes.remove()
    rows = figure.subplots(len(lines), sharex=True, squeeze=False)[:, 0]
    seconds = [interval.seconds for interval in intervals]
    for row, (field, unit, colour) in zip(rows, lines, strict=True):
        values = np.array([getattr(interval, field) for interval in intervals], float)
        row.plot(seconds, values, color=colour)
        row.set(ylabel=unit, ylim=(0, 1.2 * row.get_ylim()[1]), xlim=(0, seconds[-1]))
    rows[-1].set_xlabel("Seconds")


def draw_latency(axes: "Axes", profile: Profile) -> None:
    """Draw every run's time, or the intervals of a sustained run."""
    if profile.course:
        _draw_sustained(axes, profile.course)
        return
    median = profile.latency_ms.median
    cold = profile.first_run.launch_ms
    # A cold run can be a thousand times slower, so it is pinned to the top edge with its time.
    top = 1.25 * max(*profile.run_ms, median)
    axes.plot(range(1, len(profile.run_ms) + 1), profile.run_ms, ".-", color=BLUE, lw=0.8)
    axes.axhline(median, color="#444", ls="--", lw=0.8, label=f"median {duration(median)}")
    label = f"cold run {duration(cold)}"
    axes.plot(0, min(cold, top), "^", color=VERMILION, ms=8, clip_on=False, label=label)
    axes.set(xlabel="Run", ylabel="ms", ylim=(0, top))
    axes.locator_params("x", integer=True)
    _set_height(axes, 2.2)
    axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2)


def draw_comparison(axes: "Axes", comparison: Comparison) -> None:
    """Draw a pair of bars for each set of matched steps."""
    matches = comparison.matches
    positions = np.arange(len(matches))
    _bars(axes, positions + 0.6, 0.4, 0, [match.a_ms for match in matches], BLUE)
    _bars(axes, positions + 1.0, 0.4, 0, [match.b_ms for match in matches], ORANGE)
    _step_axis(axes, len(matches), "Kinds of layer" if comparison.by_kind else "Matched layers")
    if comparison.by_kind:
        axes.set_xticks(positions + 1, [m.layers[0] for m in matches], rotation=30)
    axes.set_ylabel("ms")
    a_label = f"A {duration(comparison.a_ms)}"
    b_label = f"B {duration(comparison.b_ms)}"
    _legend(axes, {a_label: BLUE, b_label: ORANGE})


def draw_decision(axes: "Axes", profiles: Sequence[Profile]) -> None:
    """Draw accuracy against latency. An error bar is the margin of the change from the first."""
    scores = {number: each.score for number, each in enumerate(profiles, 1) if each.score}
    first_score = next(iter(scores.values()), None)
    for number, score in scores.items():
        point = profiles[number - 1].image_ms, score.value
        margin = score.margin(first_score) if number > 1 else None
        axes.errorbar(*point, margin, fmt="o", color=BLUE, capsize=3)
        axes.annotate(str(number), point, (6, 4), textcoords="offset points")
    names = [f"{number}: {name}" for number, name in enumerate(variant_names(profiles), 1)]
    key = "\n".join(_printable(name, 60) for name in names[:12])
    axes.annotate(key, (1.02, 1), xycoords="axes fraction", va="top", size=8)
    if profiles[0].target_ms:
        axes.axvline(profiles[0].target_ms, color=VERMILION, ls="--", lw=0.8)
    axes.margins(0.1, 0.15)
    axes.set_xlim(left=0)
    metric = METRICS.get(first_score.metric, "") if first_score else ""
    axes.set(xlabel="ms for an image", ylabel=metric)


def draw_errors(axes: "Axes", verdict: Verdict) -> None:
    """Draw each step's local and cumulative error, with their limits."""
    positions = np.arange(1, len(verdict.steps) + 1)
    local, cumulative = verdict.plotted()
    axes.plot(positions, local, "o", ms=3, color=BLUE, label="local")
    axes.axhline(verdict.tolerance.step, color=BLUE, ls="--", lw=0.8, label="its limit")
    axes.plot(positions, cumulative, color=ORANGE, label="cumulative")
    limit = verdict.tolerance.network
    axes.axhline(limit, color=ORANGE, ls="--", lw=0.8, label="the outputs' limit")
    wrong = verdict.first_wrong
    if wrong is not None:
        axes.plot(wrong + 1, local[wrong], "X", ms=9, color=VERMILION, label="first wrong")
    _logarithmic(axes, "y")
    _step_axis(axes, len(positions), "Step")
    axes.set_ylim(bottom=ERROR_FLOOR / 2)
    axes.set_ylabel("Relative error")
    axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=5)


PROFILE_CHARTS = {
    "layers": draw_layers,
    "timeline": draw_timeline,
    "roofline": draw_roofline,
    "latency": draw_latency,
}


def _bars(
    axes: "Axes",
    left: "ArrayLike",
    width: "ArrayLike",
    bottom: "ArrayLike",
    height: "ArrayLike",
    colours: str | list[str],
) -> None:
    """Draw bars as one collection, which is fast even for thousands of them."""
    from matplotlib.collections import PolyCollection

    x, w, y, h = np.broadcast_arrays(left, width, bottom, height)
    corners = np.array([[x, y], [x + w, y], [x + w, y + h], [x, y + h]]).transpose(2, 0, 1)
    bars = PolyCollection(list(corners), facecolors=colours, linewidths=0, snap=False)
    bars.sticky_edges.x.append(0)
    bars.sticky_edges.y.append(0)
    axes.add_collection(bars)
    axes.autoscale_view()


def _set_height(axes: "Axes", inches: float) -> None:
    axes.figure.set_size_inches(_WIDTH_INCHES, inches)  # type: ignore[union-attr]


def _step_axis(axes: "Axes", count: int, label: str) -> None:
    axes.set(xlabel=label, xlim=(0.4, count + 0.6))
    axes.locator_params("x", integer=True)


def _logarithmic(axes: "Axes", which: str) -> None:
    axis = axes.xaxis if which == "x" else axes.yaxis
    axes.set(**{f"{which}scale": "log"})
    axis.set_major_formatter("{x:,g}")
    axis.set_minor_formatter("")


def _legend(axes: "Axes", colours: dict[str, str]) -> None:
    from matplotlib.patches import Patch

    patches = [Patch(color=colour) for colour in colours.values()]
    labels = [_printable(name, 24) for name in colours]
    axes.legend(patches, labels, loc="lower right", bbox_to_anchor=(1, 1), ncols=8, handlelength=1)


def _printable(text: str, length: int) -> str:
    """Shorten text in its middle, and replace the control characters that XML cannot hold."""
    text = text if len(text) <= length else f"{text[: length // 2]}…{text[-length // 2 :]}"
    return "".join(c if c.isprintable() else " " for c in text)
