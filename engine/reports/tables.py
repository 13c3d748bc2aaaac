"""The tables of a profile, which the terminal, the window, CSV files and HTML pages share."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict

from engine.graph.ops import show
from engine.planning.plan import Memory, Step
from engine.profiling.blocks import Group
from engine.profiling.breakdown import Entry, first_run, steady_state
from engine.profiling.comparison import Comparison
from engine.profiling.facts import MemoryFacts
from engine.profiling.profile import Profile
from engine.profiling.roofline import headroom
from engine.profiling.timings import LaunchFacts
from engine.tables import (
    BOUND,
    DTYPE,
    HEADROOM,
    KERNEL,
    KIND,
    MFLOP,
    MS,
    NUMBER,
    PARAMETERS,
    PERCENT,
    SHAPE,
    SOURCE_LAYERS,
    STEP,
    Cell,
    Column,
    Table,
)

STEP_COLUMNS = (
    NUMBER,
    STEP,
    KIND,
    DTYPE,
    MS,
    PERCENT,
    BOUND,
    HEADROOM,
    Column("GFLOP/s", ",.1f", "Arithmetic really done, which with Winograd is less than textbook"),
    Column("GB/s", ",.1f", "Bytes that must be read and written, over the time"),
    SHAPE,
    KERNEL,
    Column("Work-group", help="For each launch; auto is the driver's choice"),
    Column("Min ms", ",.3f", "The fastest run"),
    Column("p95 ms", ",.3f", "95 of 100 runs were at least this fast"),
    MFLOP,
    Column("MB", ",.3f", "Inputs, weights and output"),
    SOURCE_LAYERS,
    Column("Device"),
)


def steps_table(profile: Profile) -> Table:
    """Return a row for each step. Use `filled` to drop the columns that do not apply."""
    is_split = any(step.device for step in profile.layers)
    is_quantised = profile.quantised
    total_ms = profile.kernels_ms
    rows = [
        (
            number,
            step.name,
            step.kind,
            step.dtype if is_quantised else None,
            step.ms,
            _percent(step.known_ms, total_ms),
            room.bound if room else None,
            room.could_win_ms if room else None,
            step.gflops,
            step.gb_per_s,
            show(step.shape),
            step.kernel,
            work_groups(step.launches),
            step.min_ms,
            step.p95_ms,
            step.flops / 1e6,
            step.bytes / 1e6,
            ", ".join(step.source_layers),
            (step.device or profile.device.name) if is_split else None,
        )
        for number, (step, room) in enumerate(
            zip(profile.layers, headroom(profile), strict=True), 1
        )
    ]
    return Table(STEP_COLUMNS, rows)


def headroom_table(profile: Profile, max_rows: int = 5) -> Table:
    """Return the steps with the most headroom, in which the most time could be gained."""
    table = steps_table(profile).only("#", "Step", "Headroom ms", "ms", "Bound", "GFLOP/s", "GB/s")
    column = table.columns.index(HEADROOM)
    rows = [row for row in table.rows if row[column] is not None]
    rows.sort(key=lambda row: -float(row[column] or 0))
    return Table(table.columns, rows[:max_rows])


def kind_totals(profile: Profile) -> dict[str, float]:
    """Return the milliseconds of each kind of step, with the slowest kind first."""
    totals: dict[str, float] = {}
    for step in profile.layers:
        if step.ms is not None:
            totals[step.kind] = totals.get(step.kind, 0) + step.ms
    return dict(sorted(totals.items(), key=lambda item: -item[1]))


def step_times(profile: Profile) -> Table:
    """Return the table of steps with only the columns that are about time."""
    titles = (
        "#", "Step", "Kind", "ms", "Min ms", "p95 ms", "%", "GFLOP/s", "GB/s", "Bound",
        "Headroom ms",
    )  # fmt: skip
    return steps_table(profile).filled().only(*titles)


def kinds_table(profile: Profile) -> Table:
    """Return a row of totals for each kind of step."""
    rows = []
    for kind, ms in kind_totals(profile).items():
        mflops = [step.flops / 1e6 for step in profile.layers if step.kind == kind]
        rows.append((kind, len(mflops), ms, _percent(ms, profile.kernels_ms), sum(mflops)))
    return Table((KIND, Column("Steps", "d"), MS, PERCENT, MFLOP), rows)


TARGET_MARKS = {"meets": "✓ pass", "misses": "✗ fail", "too close": "? too close to call"}


def target_mark(profile: Profile) -> Cell:
    """Return a cell that says whether the latency meets the target, if there is one."""
    return TARGET_MARKS[profile.target_verdict] if profile.target_verdict else None


def blocks_table(profile: Profile, groups: Sequence[Group]) -> Table:
    """Return a row of totals for each of these groups of the profile's tree."""
    all_rooms = headroom(profile)
    rows = []
    for number, group in enumerate(groups, 1):
        steps = [profile.layers[index] for index in group.steps]
        rooms = [all_rooms[index] for index in group.steps]
        ms = sum(step.known_ms for step in steps)
        row = (
            number,
            group.title.strip("/"),
            len(steps),
            ms,
            _percent(ms, profile.kernels_ms),
            sum(room.could_win_ms for room in rooms if room) if any(rooms) else None,
            sum(step.flops for step in steps) / 1e6,
            sum(profile.network[index].parameters or 0 for index in group.layers),
        )
        rows.append(row)
    block = Column("Block", help="The layers whose names start alike")
    columns = (NUMBER, block, Column("Steps", "d"), MS, PERCENT, HEADROOM, MFLOP, PARAMETERS)
    return Table(columns, rows)


def breakdown_tables(profile: Profile) -> tuple[Table, Table]:
    """Return the breakdown of each inference's time, and that of the start-up."""
    per_inference = _breakdown_table("Per inference", steady_state(profile))
    return per_inference, _breakdown_table("Start-up", first_run(profile))


def kernels_table(steps: Sequence[Step]) -> Table:
    """Return the kernel that is planned for each step."""
    rows = [
        (number, step.name, step.candidate.label, step.dtype, step.flops / 1e6)
        for number, step in enumerate(steps, 1)
    ]
    return Table((NUMBER, STEP, KERNEL, DTYPE, MFLOP), rows)


def memory_table(memory: Memory | MemoryFacts) -> Table:
    """Return the device memory by use, and its total."""
    rows = [(name.title(), size / 1e6) for name, size in asdict(memory).items()]
    columns = Column("Device memory"), Column("MB", ",.2f")
    return Table(columns, [*rows, ("Total", memory.total / 1e6)], frozenset({len(rows)}))


def totals_table(comparison: Comparison) -> Table:
    """Return the totals of both profiles. If the batches differ, they are for one image."""
    a_totals = _totals(comparison.a, comparison.a_ms)
    b_totals = _totals(comparison.b, comparison.b_ms)
    rows = [
        (name, a, b_totals[name], _percent(b_totals[name] - a, a)) for name, a in a_totals.items()
    ]
    columns = Column("Total"), Column("A", ",.3f"), Column("B", ",.3f"), Column("Change %", "+,.1f")
    return Table(columns, rows)


def comparison_table(comparison: Comparison) -> Table:
    """Return a row for each set of matched steps."""
    first_layer = Column("Layer", help="The first of the source layers that are compared")
    time_columns = (
        NUMBER,
        KIND if comparison.by_kind else first_layer,
        Column("A ms", ",.3f"),
        Column("B ms", ",.3f"),
        Column("B - A ms", "+,.3f"),
        Column("Change %", "+,.1f", "Positive is slower"),
    )
    rows = [
        (
            number,
            match.layers[0],
            match.a_ms,
            match.b_ms,
            match.b_ms - match.a_ms,
            match.change,
            " + ".join(comparison.a.layers[index].kernel for index in match.steps_a),
            " + ".join(comparison.b.layers[index].kernel for index in match.steps_b),
            ", ".join(match.layers),
        )
        for number, match in enumerate(comparison.matches, 1)
    ]
    table = Table((*time_columns, Column("A kernels"), Column("B kernels"), SOURCE_LAYERS), rows)
    return table.only(*(column.title for column in time_columns)) if comparison.by_kind else table


def work_groups(launches: Iterable[LaunchFacts]) -> str:
    """Return the launches' work-group sizes as text."""
    return " + ".join(show(each.local_size) if each.local_size else "auto" for each in launches)


def _breakdown_table(title: str, entries: Sequence[Entry]) -> Table:
    return Table(
        columns=(Column(title), Column("ms", ",.3f")),
        rows=[(entry.label, entry.ms) for entry in entries],
        totals=frozenset(index for index, entry in enumerate(entries) if entry.total),
        hints=[entry.help for entry in entries],
    )


def _totals(profile: Profile, latency_ms: float) -> dict[str, float]:
    """Return a profile's totals, for the part of its batch that takes `latency_ms`."""
    fraction = latency_ms / profile.latency_ms.median
    return {
        "Latency ms": latency_ms,
        "Kernels ms": fraction * profile.kernels_ms,
        "GFLOP": fraction * sum(step.flops for step in profile.layers) / 1e9,
        "Parameters, millions": profile.model.parameters / 1e6,
        "Device memory MB": profile.memory.total / 1e6,
    }


def _percent(part: float, whole: float) -> float | None:
    return 100 * part / whole if whole else None
