"""Arrange a model's layers in a tree: fused layers form a unit, and units form named blocks.

A block holds the units whose names start alike, such as everything under `/model.4/`.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from itertools import groupby

from engine.graph.listing import INPUT, Listing
from engine.graph.names import short_name
from engine.profiling.timings import TimedStep

_MAX_DEPTH = 12
_DOMINANT_FRACTION = 0.9
"""A block that holds more than this fraction of all steps says little, so its parts are listed."""
_SPARSE_FRACTION = 1 / 8
"""A view with no more than this fraction of the boxes allowed is unfolded further in any case."""


@dataclass(frozen=True, eq=False)
class Group:
    """A node of the tree: a block if it has children, and otherwise a unit.

    A unit is the layers of one step, or a layer that belongs to no step with its quantisation.
    """

    key: str
    """An identifier that is the same in every tree of this model."""
    title: str
    layers: tuple[int, ...]
    """The indices of its layers in the listing."""
    steps: tuple[int, ...] = ()
    """The indices of its steps in the profile."""
    children: tuple["Group", ...] = ()
    name: str = ""
    """Its title without what the enclosing block's title says already."""

    def walk(self) -> Iterator["Group"]:
        """Yield this group and all of its descendants, with parents first."""
        yield self
        for child in self.children:
            yield from child.walk()


@dataclass(frozen=True, eq=False)
class Tree:
    listing: Listing
    steps: Sequence[TimedStep]
    root: Group

    @cached_property
    def blocks(self) -> list[Group]:
        """Every block at any depth, except the root."""
        return [group for group in self.root.walk() if group.children and group is not self.root]

    @property
    def parts(self) -> list[Group]:
        """The outermost groups that have steps, for a breakdown of the time."""

        def parts_of(block: Group) -> Iterator[Group]:
            for group in block.children:
                if group.children and len(group.steps) > _DOMINANT_FRACTION * len(self.steps):
                    yield from parts_of(group)
                elif group.steps:
                    yield group

        return list(parts_of(self.root))

    def ms(self, group: Group) -> float:
        return sum(self.steps[step].known_ms for step in group.steps)

    def blocks_around(self, layers: Iterable[int]) -> set[str]:
        """Return the keys of the blocks that hold any of these layers."""
        wanted = set(layers)
        return {block.key for block in self.blocks if not wanted.isdisjoint(block.layers)}

    def unfolded_to(self, max_boxes: int) -> set[str]:
        """Return the keys of the blocks to unfold, so that about `max_boxes` boxes show at most.

        Whole levels are unfolded at a time. A block with an unsupported layer always is.
        """
        keys = self.blocks_around(i for i, layer in enumerate(self.listing) if layer.problem)
        shown = list(self.root.children)
        while any(group.children for group in shown):
            deeper = [child for group in shown for child in group.children or [group]]
            if len(deeper) > max_boxes and len(shown) > _SPARSE_FRACTION * max_boxes:
                break
            keys |= {group.key for group in shown if group.children}
            shown = deeper
        return keys


def tree_of(listing: Listing, steps: Sequence[TimedStep] = ()) -> Tree:
    """Return the tree of a model's layers. Without a profile's steps, each layer is a unit."""
    root = block_of("", "", _arrange(_units(listing, steps), 0, "", listing))
    return Tree(listing, steps, root)


def block_of(key: str, title: str, children: Sequence[Group]) -> Group:
    """Return a block of these groups. Those that have no short name yet are given one."""
    named = tuple(
        child
        if child.name
        else replace(child, name=short_name(child.title, title, is_layer=not child.children))
        for child in children
    )
    layers = tuple(layer for child in children for layer in child.layers)
    steps = tuple(step for child in children for step in child.steps)
    return Group(key, title, layers, steps, named)


def links(groups: Sequence[Group], listing: Listing) -> list[tuple[int, int]]:
    """Return the pairs of indices (a, b) for which group b reads an output of group a.

    The index -1 stands for every layer outside these groups.
    """
    group_of = {layer: index for index, group in enumerate(groups) for layer in group.layers}
    pairs = (
        (group_of.get(read, -1), reader)
        for layer, reader in group_of.items()
        for read in listing[layer].reads
    )
    return [(writer, reader) for writer, reader in dict.fromkeys(pairs) if writer != reader]


def _units(listing: Listing, steps: Sequence[TimedStep]) -> list[Group]:
    """Group the layers by the step that computes them. A unit is named after its leading layer."""
    index_of = {layer.name: index for index, layer in enumerate(listing) if layer.kind != INPUT}
    leader_of: dict[int, int] = {}
    steps_by_leader: dict[int, list[int]] = {}
    for step_index, step in enumerate(steps):
        layers = [index_of[name] for name in step.source_layers if name in index_of]
        unclaimed = [layer for layer in layers if layer not in leader_of]
        if unclaimed:
            namesake = index_of.get(step.name, -1)
            leader = namesake if namesake in unclaimed else min(unclaimed)
            leader_of |= dict.fromkeys(unclaimed, leader)
        if layers:
            steps_by_leader.setdefault(leader_of[(unclaimed or layers)[0]], []).append(step_index)

    attached = set()
    for index, listed in enumerate(listing):
        if listed.is_conversion and index not in leader_of:
            leader_of[index] = leader_of.get(listed.reads[0], listed.reads[0])
            attached.add(index)

    layers_by_leader: dict[int, list[int]] = {}
    for layer in range(len(listing)):
        layers_by_leader.setdefault(leader_of.get(layer, layer), []).append(layer)
    units = [
        Group(f"#{first}", listing[first].name, tuple(own), tuple(steps_by_leader.get(first, ())))
        for first, own in layers_by_leader.items()
    ]
    return sorted(units, key=lambda unit: max(set(unit.layers) - attached))


def _prefix(name: str, depth: int) -> str:
    """Return the first `depth + 1` parts of a layer's name, or "" if it has fewer.

    At depth 0, that is `model.4` for `/model.4/m.0/Conv` and `layer2` for `layer2.0.conv1`.
    """
    separator = "/" if "/" in name else "."
    parts = name.strip("/").split(separator)
    return separator.join(parts[: depth + 1]) if depth < min(len(parts), _MAX_DEPTH) else ""


def _arrange(units: list[Group], depth: int, parent_key: str, listing: Listing) -> list[Group]:
    """Group units by their names' prefix. Return the blocks and lone units in running order."""
    prefixes = {unit: _prefix(unit.title, depth) for unit in units}
    by_prefix: dict[object, list[Group]] = {}
    for unit in units:
        by_prefix.setdefault(prefixes[unit] or unit, []).append(unit)
    if len(by_prefix) == 1 and len(units) > 1:
        return _arrange(units, depth + 1, parent_key, listing)

    groups = []
    occurrences: Counter[str] = Counter()
    positions = {unit: position for position, unit in enumerate(units)}
    for members in _in_running_order(list(by_prefix.values()), positions, listing):
        prefix = prefixes[members[0]]
        occurrences[prefix] += 1
        if len(members) == 1:
            groups.append(members[0])
        else:
            key = f"{parent_key}>{prefix}:{occurrences[prefix]}"
            children = _arrange(members, depth + 1, key, listing)
            groups.append(block_of(key, _common_prefix(members, depth), children))
    return groups


def _in_running_order(
    parts: list[list[Group]], positions: Mapping[Group, int], listing: Listing
) -> list[list[Group]]:
    """Sort lists of units so that each comes after those that it reads.

    Lists that read each other in a cycle are first cut wherever other units lie between theirs.
    """
    units = list(positions)
    edges = [(units[a], units[b]) for a, b in links(units, listing) if 0 <= a < b]
    while True:
        part_of = {unit: index for index, part in enumerate(parts) for unit in part}
        sorter = TopologicalSorter[int](dict.fromkeys(range(len(parts)), ()))
        for writer, reader in edges:
            if part_of[writer] != part_of[reader]:
                sorter.add(part_of[reader], part_of[writer])
        try:
            return [parts[index] for index in sorter.static_order()]
        except CycleError as error:
            for index in sorted(set(error.args[1]), reverse=True):
                parts[index : index + 1] = _consecutive_runs(parts[index], positions)


def _consecutive_runs(units: list[Group], positions: Mapping[Group, int]) -> list[list[Group]]:
    """Split units into lists whose positions have no gaps."""
    runs = groupby(enumerate(units), lambda pair: positions[pair[1]] - pair[0])
    return [[unit for _, unit in run] for _, run in runs]


def _common_prefix(units: list[Group], depth: int) -> str:
    """Return the longest prefix of all these units' names. They share the one at `depth`."""
    while True:
        longer = {_prefix(unit.title, depth + 1) for unit in units}
        if len(longer) > 1 or "" in longer:
            return _prefix(units[0].title, depth)
        depth += 1
