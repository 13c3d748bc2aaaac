"""Colour a diagram's boxes by time, use of the device's limits, type, error or sensitivity."""

import math
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from engine.checking.verdict import ERROR_FLOOR, Verdict
from engine.graph.differences import ListingDiff
from engine.graph.listing import INPUT
from engine.profiling.blocks import Group, Tree
from engine.profiling.profile import Profile
from engine.profiling.roofline import headroom
from engine.reports.diagram.parts import Diagram
from engine.reports.palette import FAMILIES, family
from engine.wording import duration

Measure = Literal["time", "limit", "type", "error", "sensitivity"]

UNSUPPORTED = "#c1121f"
_DIFFERENCES = {"added": "#8fd9bf", "removed": "#f5a97f", "changed": "#fee9a0"}
_HEAT = np.array([list(bytes.fromhex(c)) for c in ("fff7d6", "fed976", "fd8d3c", "b8420b")])
"""The colours of a heat scale. It darkens steadily, so that it can be read in grey too."""
_SENSITIVITY_RANGE = 0.0025, 0.16
"""The ends of the scale of sensitivities. Each of its four colours is four times the last."""
_ERROR_DECADES = 3
"""The scale of errors reaches this many powers of ten below the limit."""


@dataclass(frozen=True)
class Colouring:
    fills: dict[str, str]
    """Each box's colour, by its group's key. A box that is absent stays plain."""
    legend: dict[str, str]
    missing: str = ""
    """What must be measured first: "profile", "peaks", "verdict" or "sensitivities"."""


def colouring(
    diagram: Diagram,
    by: Measure,
    profile: Profile | None = None,
    verdict: Verdict | None = None,
    sensitivities: Mapping[str, float] | None = None,
) -> Colouring:
    """Return the colours of a diagram that was laid out from the profile's steps.

    `sensitivities` has the error that each layer adds in int8. Unsupported layers are marked in
    every colouring.
    """
    tree = diagram.tree
    groups = [box.group for box in diagram.boxes if box.form != "frame"]
    if by == "type":
        colours = _by_type(tree, groups)
    elif by == "sensitivity":
        colours = _by_sensitivity(tree, groups, sensitivities)
    elif not profile:
        colours = replace(_by_type(tree, groups), missing="profile")
    elif by == "time":
        times = {group.key: tree.ms(group) for group in groups if tree.ms(group)}
        colours = _heat(times, 0, max(times.values(), default=1), _time_label)
    elif by == "limit":
        colours = _by_headroom(tree, groups, profile)
    else:
        colours = _by_error(tree, groups, verdict) if verdict else Colouring({}, {}, "verdict")

    unsupported = {
        group.key: UNSUPPORTED
        for group in groups
        if any(tree.listing[index].problem for index in group.layers)
    }
    legend = {"unsupported": UNSUPPORTED} if unsupported else {}
    return Colouring(colours.fills | unsupported, legend | colours.legend, colours.missing)


def colouring_of_differences(diagram: Diagram, diff: ListingDiff) -> Colouring:
    """Return the colours of a diagram that was laid out from `diff.merged`.

    A box counts as added or removed only if all of its layers are.
    """
    listing = diagram.tree.listing
    fills = {}
    for box in diagram.boxes:
        layers = (index for index in box.group.layers if not listing[index].is_conversion)
        kinds = {diff.kind_at(index) for index in layers}
        if box.form != "frame" and any(kinds):
            fills[box.group.key] = _DIFFERENCES[kinds.pop() if len(kinds) == 1 else "changed"]
    return Colouring(fills, dict(_DIFFERENCES))


def _time_label(ms: float) -> str:
    return duration(ms) if ms else "0 ms"


def _by_type(tree: Tree, groups: list[Group]) -> Colouring:
    families = {group.key: _main_family(tree, group) for group in groups}
    fills = {key: FAMILIES[name] for key, name in families.items() if name}
    legend = {name: colour for name, colour in FAMILIES.items() if name in families.values()}
    return Colouring(fills, legend)


def _by_headroom(tree: Tree, groups: list[Group], profile: Profile) -> Colouring:
    rooms = headroom(profile)
    if not any(rooms):
        return Colouring({}, {}, "peaks")
    unused_fractions = {}
    for group in groups:
        own_rooms = [room for room in map(rooms.__getitem__, group.steps) if room]
        if own_rooms:
            headroom_ms = sum(room.could_win_ms for room in own_rooms)
            unused_fractions[group.key] = headroom_ms / tree.ms(group)
    return _heat(unused_fractions, 0, 1, lambda unused: f"{1 - unused:.0%} of the limit")


def _by_error(tree: Tree, groups: list[Group], verdict: Verdict) -> Colouring:
    local_errors, _ = verdict.plotted()
    errors = dict(zip((step.name for step in verdict.steps), local_errors, strict=True))
    exponents = {
        group.key: math.log10(max(errors.get(tree.steps[i].name, ERROR_FLOOR) for i in group.steps))
        for group in groups
        if group.steps
    }
    limit = math.log10(verdict.tolerance.step)
    return _heat(exponents, limit - _ERROR_DECADES, limit, lambda power: f"{10**power:.0e}")


def _by_sensitivity(
    tree: Tree, groups: list[Group], errors: Mapping[str, float] | None
) -> Colouring:
    if errors is None:
        return Colouring({}, {}, "sensitivities")
    low, high = _SENSITIVITY_RANGE
    logarithms = {}
    for group in groups:
        names = [tree.listing[index].name for index in group.layers]
        own = [errors[name] for name in names if name in errors]
        if own:  # The errors of a block's layers add up as squares.
            logarithms[group.key] = math.log(max(math.hypot(*own), low))
    return _heat(logarithms, math.log(low), math.log(high), lambda x: f"{100 * math.exp(x):.3g}%")


def _main_family(tree: Tree, group: Group) -> str:
    """Return the family that does most of a group's arithmetic, or "" for an input."""
    work: Counter[str] = Counter()
    for index in group.layers:
        layer = tree.listing[index]
        if layer.is_conversion and work:
            continue
        name = "" if layer.kind == INPUT else family(layer.kind)
        work[name] += layer.flops or layer.parameters or 1
    return work.most_common(1)[0][0]


def _heat(
    values: dict[str, float], low: float, high: float, label: Callable[[float], str]
) -> Colouring:
    """Colour values on the heat scale from `low` to `high`. `label` writes the legend's entries."""
    stops = np.linspace(low, high, len(_HEAT))

    def colour(value: float) -> str:
        return "#" + bytes(round(np.interp(value, stops, channel)) for channel in _HEAT.T).hex()

    fills = {key: colour(value) for key, value in values.items()}
    return Colouring(fills, {label(stop): colour(stop) for stop in stops})
