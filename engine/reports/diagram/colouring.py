"""The colour of each box of a diagram."""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from engine.checking.verdict import ERROR_FLOOR, Verdict
from engine.graph.listing import INPUT
from engine.profiling.blocks import Group
from engine.profiling.records import Profile
from engine.profiling.roofline import headroom
from engine.reports.diagram.layout import Diagram
from engine.reports.palette import FAMILIES, family
from engine.wording import duration

Measure = Literal["time", "limit", "type", "error"]

UNSUPPORTED = "#c1121f"
_HEAT = np.array([list(bytes.fromhex(c)) for c in ("fff7d6", "fed976", "fd8d3c", "b8420b")])
"""It darkens steadily, so that it reads in grey too."""


@dataclass(frozen=True)
class Colouring:
    fills: dict[str, str]
    """By a group's key. A box without one is plain."""
    legend: dict[str, str]
    missing: str = ""
    """What must be measured first."""


def colouring(
    diagram: Diagram, by: Measure, profile: Profile | None = None, verdict: Verdict | None = None
) -> Colouring:
    """The diagram's steps are the profile's. Unsupported layers are marked in every colouring."""
    listing, groups = diagram.tree.listing, [b.group for b in diagram.boxes if b.form != "frame"]
    found = _coloured(diagram, groups, by, profile, verdict)
    marked = {g.key: UNSUPPORTED for g in groups if any(listing[n].problem for n in g.layers)}
    legend = {"unsupported": UNSUPPORTED} if marked else {}
    return Colouring(found.fills | marked, legend | found.legend, found.missing)


def _coloured(
    diagram: Diagram,
    groups: list[Group],
    by: Measure,
    profile: Profile | None,
    verdict: Verdict | None,
) -> Colouring:
    tree = diagram.tree
    if by == "type" or not profile:
        kinds = {g.key: _main_family(diagram, g) for g in groups}
        fills = {key: FAMILIES[kind] for key, kind in kinds.items() if kind}
        legend = {name: colour for name, colour in FAMILIES.items() if name in kinds.values()}
        return Colouring(fills, legend, "" if by == "type" else "profile")
    timed = [group for group in groups if tree.ms(group)]
    if by == "time":
        times = {group.key: tree.ms(group) for group in timed}
        return _heat(times, 0, max(times.values(), default=1), duration)
    if by == "limit":
        rooms = [room and room.could_win_ms for room in headroom(profile)]
        if all(room is None for room in rooms):
            return Colouring({}, {}, "peaks")
        unused = {
            group.key: sum(rooms[step] or 0 for step in group.steps) / tree.ms(group)
            for group in timed
            if any(rooms[step] is not None for step in group.steps)
        }
        return _heat(unused, 0, 1, lambda share: f"{1 - share:.0%} of the limit")
    if not verdict:
        return Colouring({}, {}, "verdict")
    errors = dict(zip((s.name for s in verdict.steps), verdict.plotted()[0], strict=True))
    powers = {
        group.key: math.log10(max(errors.get(tree.steps[s].name, ERROR_FLOOR) for s in group.steps))
        for group in groups
        if group.steps
    }
    limit = math.log10(verdict.tolerance.step)
    return _heat(powers, limit - 3, limit, lambda power: f"{10**power:.0e}")


def _main_family(diagram: Diagram, group: Group) -> str:
    """That of most of its arithmetic."""
    work = Counter[str]()
    for layer in (diagram.tree.listing[place] for place in group.layers):
        work[family(layer.kind) * (layer.kind != INPUT)] += layer.flops or layer.parameters or 1
    return work.most_common(1)[0][0]


def _heat(
    values: dict[str, float], low: float, high: float, name: Callable[[float], str]
) -> Colouring:
    stops = np.linspace(low, high, len(_HEAT))

    def colour(value: float) -> str:
        return "#" + bytes(round(np.interp(value, stops, band)) for band in _HEAT.T).hex()

    fills = {key: colour(value) for key, value in values.items()}
    return Colouring(fills, {name(stop): colour(stop) for stop in stops})
