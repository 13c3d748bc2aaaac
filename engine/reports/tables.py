"""A profile's tables, defined once for the terminal, the window, spreadsheets and the page."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict

from engine.graph.ops import show
from engine.planning.plan import Memory
from engine.profiling.blocks import Group
from engine.profiling.breakdown import Entry, first_run, steady_state
from engine.profiling.comparison import Comparison
from engine.profiling.records import LaunchFacts, MemoryFacts, Profile
from engine.profiling.roofline import headroom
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
    NUMBER, STEP, KIND, DTYPE, MS, PERCENT, BOUND, HEADROOM,
    Column("GFLOP/s", ",.1f", "Arithmetic really done, which with Winograd is less than textbook"),
    Column("GB/s", ",.1f", "Bytes that must be read and written, over the time"),
    SHAPE, KERNEL, Column("Work-group", help="For each launch; auto is the driver's choice"),
    Column("Min ms", ",.3f", "The fastest run"),
    Column("p95 ms", ",.3f", "95 of 100 runs were no slower"),
    MFLOP, Column("MB", ",.3f", "Inputs, weights and output"), SOURCE_LAYERS, Column("Device"),
)  # fmt: skip


def steps_table(profile: Profile) -> Table:
    split, total_ms = any(step.device for step in profile.layers), profile.kernels_ms
    mixed = profile.quantised
    rows = [
        (
            index + 1, step.name, step.kind, step.dtype if mixed else None, step.ms,
            _share(step.known_ms, total_ms),
            room.bound if room else None, room.could_win_ms if room else None,
            step.gflops, step.gb_per_s,
            show(step.shape), step.kernel, work_groups(step.launches), step.min_ms, step.p95_ms,
            step.flops / 1e6, step.bytes / 1e6, ", ".join(step.source_layers),
            (step.device or profile.device.name) if split else None,
        )
        for index, (step, room) in enumerate(zip(profile.layers, headroom(profile), strict=True))
    ]  # fmt: skip
    return Table(STEP_COLUMNS, rows)


def wins_table(profile: Profile, most: int = 5) -> Table:
    """The steps that are furthest from the device's limits, in time."""
    table = steps_table(profile).only("#", "Step", "Headroom ms", "ms", "Bound", "GFLOP/s", "GB/s")
    rows = sorted((row for row in table.rows if row[4]), key=lambda row: -float(row[2] or 0))
    return Table(table.columns, rows[:most])


def kind_totals(profile: Profile) -> dict[str, float]:
    """Milliseconds by kind of step, the most first."""
    totals: dict[str, float] = {}
    for step in (step for step in profile.layers if step.ms is not None):
        totals[step.kind] = totals.get(step.kind, 0) + step.known_ms
    return dict(sorted(totals.items(), key=lambda item: -item[1]))


def kinds_table(profile: Profile) -> Table:
    rows = []
    for kind, ms in kind_totals(profile).items():
        flops = [step.flops / 1e6 for step in profile.layers if step.kind == kind]
        rows.append((kind, len(flops), ms, _share(ms, profile.kernels_ms), sum(flops)))
    return Table((KIND, Column("Steps", "d"), MS, PERCENT, MFLOP), rows)


def target_mark(profile: Profile) -> Cell:
    marks = {"meets": "✓ pass", "misses": "✗ fail", "too close": "? too close to call", None: None}
    return marks[profile.target_verdict]


def blocks_table(profile: Profile, groups: Sequence[Group]) -> Table:
    """The totals of blocks of a tree of this profile."""
    rooms, rows = headroom(profile), []
    for number, group in enumerate(groups, 1):
        steps = [profile.layers[step] for step in group.steps]
        ms, spare = sum(s.known_ms for s in steps), [rooms[step] for step in group.steps]
        rows.append((
            number, group.title.strip("/"), len(steps), ms, _share(ms, profile.kernels_ms),
            sum(room.could_win_ms for room in spare if room) if any(spare) else None,
            sum(s.flops for s in steps) / 1e6,
            sum(profile.network[layer].parameters or 0 for layer in group.layers),
        ))  # fmt: skip
    block = Column("Block", help="The layers whose names start alike")
    columns = (NUMBER, block, Column("Steps", "d"), MS, PERCENT, HEADROOM, MFLOP, PARAMETERS)
    return Table(columns, rows)


def account_tables(profile: Profile) -> tuple[Table, Table]:
    """What each inference costs, and what the start-up does."""
    return _account("Per inference", steady_state(profile)), _account(
        "Start-up", first_run(profile)
    )


def _account(title: str, entries: Sequence[Entry]) -> Table:
    totals = frozenset(row for row, entry in enumerate(entries) if entry.total)
    rows, hints = [(e.label, e.ms) for e in entries], [entry.help for entry in entries]
    return Table((Column(title), Column("ms", ",.3f")), rows, totals, hints)


def memory_table(memory: Memory | MemoryFacts) -> Table:
    parts = {name.title(): size for name, size in asdict(memory).items()}
    rows = [(name, size / 1e6) for name, size in (*parts.items(), ("Total", sum(parts.values())))]
    return Table((Column("Device memory"), Column("MB", ",.2f")), rows, frozenset({3}))


def totals_table(comparison: Comparison) -> Table:
    """The two as wholes. Time and arithmetic are for one image where the batches differ."""
    sides = []
    for profile, ms in (comparison.a, comparison.a_ms), (comparison.b, comparison.b_ms):
        share = ms / profile.latency_ms.median
        sides.append({
            "Latency ms": ms,
            "Kernels ms": share * profile.kernels_ms,
            "GFLOP": share * sum(step.flops for step in profile.layers) / 1e9,
            "Parameters, millions": profile.model.parameters / 1e6,
            "Device memory MB": sum(asdict(profile.memory).values()) / 1e6,
        })  # fmt: skip
    rows = [
        (name, a, b, 100 * (b - a) / a if a else None)
        for (name, a), b in zip(sides[0].items(), sides[1].values(), strict=True)
    ]
    numbers = Column("A", ",.3f"), Column("B", ",.3f"), Column("Change %", "+,.1f")
    return Table((Column("Total"), *numbers), rows)


def comparison_table(comparison: Comparison) -> Table:
    columns = (
        NUMBER,
        KIND if comparison.by_kind
        else Column("Layer", help="The first of the source layers that are compared"),
        Column("A ms", ",.3f"), Column("B ms", ",.3f"), Column("B - A ms", "+,.3f"),
        Column("Change %", "+,.1f", "Positive is slower"), Column("A kernels"), Column("B kernels"),
        SOURCE_LAYERS,
    )  # fmt: skip
    rows = [
        (
            index + 1, match.layers[0], match.a_ms, match.b_ms, match.b_ms - match.a_ms,
            match.change, " + ".join(comparison.a.layers[i].kernel for i in match.steps_a),
            " + ".join(comparison.b.layers[i].kernel for i in match.steps_b),
            ", ".join(match.layers),
        )
        for index, match in enumerate(comparison.matches)
    ]  # fmt: skip
    kept = columns[:6] if comparison.by_kind else columns
    return Table(columns, rows).only(*(column.title for column in kept))


def work_groups(launches: Iterable[LaunchFacts]) -> str:
    return " + ".join(show(each.local_size) if each.local_size else "auto" for each in launches)


def _share(ms: float, total_ms: float) -> float | None:
    return 100 * ms / total_ms if total_ms else None
