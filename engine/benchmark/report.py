"""A benchmark's results, as tables and as a file that names no user, host or path."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal

from engine.devices import Peaks
from engine.figures import KeyFigure
from engine.overwriting import FileKind
from engine.spreadsheet import write_csv
from engine.stamps import CSV_COLUMN
from engine.tables import Column, Table
from engine.wording import counted, duration

FORMAT = 1
BENCHMARK_REPORT = FileKind("benchmark", "a benchmark's report", (".json", ".csv", ".html"))

Outcome = Literal["correct", "wrong", "failed", "out of time"]
"""`failed` means that it did not build or run. The reason is only logged, as it may name paths."""


@dataclass(frozen=True)
class Entry:
    """A network in one precision, or a layer on one kernel family."""

    subject: str
    precision: str
    outcome: Outcome
    kernel: str = ""
    """For a layer, the label of the family's kernel."""
    ms: float | None = None
    """The median time. Only what is correct is timed."""
    margin: float | None = None
    """The fraction by which the median could differ in another measurement."""
    gflops: float | None = None
    """The textbook's operations for each second, in billions."""
    peak_fraction: float | None = None
    """`gflops` over the measured fp32 peak. Halves, int8 and Winograd's method can exceed 1."""


@dataclass(frozen=True)
class Benchmark:
    version: str
    date: str
    device: dict[str, str]
    """What the driver reports, as the rows of a table."""
    extensions: tuple[str, ...]
    peaks: Peaks
    calibration_ms: dict[str, float]
    """On a GPU that is calibrated, each contender's time for the calibration's layers."""
    networks: tuple[Entry, ...]
    families: tuple[Entry, ...]

    @property
    def passed(self) -> bool:
        """Whether nothing gave a wrong result, and every network that was tried ran."""
        wrong = any(entry.outcome == "wrong" for entry in self.families)
        return not wrong and all(x.outcome in ("correct", "out of time") for x in self.networks)

    @property
    def summary(self) -> str:
        outcomes = [entry.outcome for entry in (*self.networks, *self.families)]
        words = {"wrong": "WRONG", "failed": "failed", "out of time": "left out for lack of time"}
        parts = [f"{counted(outcomes.count('correct'), 'result')} correct"]
        parts += [f"{outcomes.count(key)} {text}" for key, text in words.items() if key in outcomes]
        busy = "" if self.peaks.steady else " The machine was busy, so the times are too long."
        return f"{', '.join(parts)}.{busy}"

    def key_figures(self) -> list[KeyFigure]:
        """Return each network's time in the precision in which it is fastest."""
        timed = sorted((x for x in self.networks if x.ms), key=lambda x: x.ms or 0, reverse=True)
        fastest = {entry.subject: entry for entry in timed}
        return [
            KeyFigure(duration(x.ms or 0), f"{x.subject}, {x.precision}") for x in fastest.values()
        ]

    def tables(self) -> tuple[Table, Table]:
        """Return the table of the networks, and that of the kernel families."""
        return _table("Network", self.networks), _table("Layer", self.families)


def write_benchmark(result: Benchmark, path: Path, overwrite: bool = False) -> None:
    """Write the format that the name's ending asks for. Only JSON holds everything."""
    with BENCHMARK_REPORT.writing(path, overwrite) as draft:
        suffix = path.suffix.lower()
        if suffix == ".csv":
            table = _table("Network or layer", (*result.networks, *result.families))
            titles = [*(column.title for column in table.columns), "Device", CSV_COLUMN]
            write_csv(draft, titles, [[*row, result.device["Device"], ""] for row in table.rows])
        elif suffix == ".html":
            draft.write_text(_page(result), encoding="utf-8")
        else:
            record = {"benchmark_format": FORMAT, **asdict(result)}
            draft.write_text(json.dumps(record, indent=1) + "\n", encoding="utf-8")


def _table(subject_title: str, entries: tuple[Entry, ...]) -> Table:
    columns = (
        Column(subject_title),
        Column("Precision"),
        Column("Result", help="Whether it agrees with the NumPy reference"),
        Column("ms", ",.3f", "The median time"),
        Column("% of peak", ",.0f", "Its GFLOP/s over the device's measured fp32 peak"),
        Column("± %", ".0f", "How far another measurement could differ"),
        Column("GFLOP/s", ",.1f"),
        Column("Kernel"),
    )
    rows = [
        (
            entry.subject,
            entry.precision,
            entry.outcome,
            entry.ms,
            entry.peak_fraction and 100 * entry.peak_fraction,
            entry.margin and 100 * entry.margin,
            entry.gflops,
            entry.kernel,
        )
        for entry in entries
    ]
    return Table(columns, rows).filled()


def _page(result: Benchmark) -> str:
    from jinja2 import Environment

    source = Path(__file__).with_name("report.html.jinja").read_text(encoding="utf-8")
    return Environment(autoescape=True).from_string(source).render(result=result)
