"""Group a model's layers into the steps that fuse them, and those into blocks by their names."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from itertools import groupby

from engine.graph.listing import INPUT, Listing
from engine.profiling.records import TimedStep

DEEPEST = 12
NEARLY_ALL = 0.9


@dataclass(frozen=True, eq=False)
class Group:
    """A block of `children`; without any, a step or a layer that is in no step."""

    key: str
    """The same in every tree of this model."""
    title: str
    layers: tuple[int, ...]
    """Places in the listing."""
    steps: tuple[int, ...] = ()
    children: tuple["Group", ...] = ()

    def walk(self) -> Iterator["Group"]:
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
        return [group for group in self.root.walk() if group.children][1:]

    @property
    def parts(self) -> list[Group]:
        """The outermost groups with steps. A block of nearly all steps gives way to its own."""
        parts, nearly_all = list(self.root.children), NEARLY_ALL * len(self.steps)
        while whole := [g for g in parts if g.children and len(g.steps) > nearly_all]:
            at = parts.index(whole[0])
            parts[at : at + 1] = whole[0].children
        return [group for group in parts if group.steps]

    def ms(self, group: Group) -> float:
        return sum(self.steps[step].known_ms for step in group.steps)

    def around(self, layers: Iterable[int]) -> set[str]:
        """The keys of the blocks that hold any of these."""
        wanted = set(layers)
        return {block.key for block in self.blocks if not wanted.isdisjoint(block.layers)}

    def unfolded_to(self, most: int) -> set[str]:
        """Whole levels of blocks, while at most so many boxes show, and those with a problem."""
        keys = self.around(n for n, layer in enumerate(self.listing) if layer.problem)
        shown = list(self.root.children)
        while blocks := [group for group in shown if group.children]:
            deeper = [child for group in shown for child in group.children or [group]]
            if len(deeper) > most and len(shown) > most / 8:
                break
            keys, shown = keys | {block.key for block in blocks}, deeper
        return keys


def tree_of(listing: Listing, steps: Sequence[TimedStep] = ()) -> Tree:
    units = _units(listing, steps)
    root = _block("", "", _arrange(units, 0, "", listing))
    return Tree(listing, steps, root)


def links(groups: Sequence[Group], listing: Listing) -> list[tuple[int, int]]:
    """Which of the groups reads which, by their places. -1 is whatever lies outside them."""
    owners = {layer: place for place, group in enumerate(groups) for layer in group.layers}
    pairs = (
        (owners.get(read, -1), place)
        for layer, place in owners.items()
        for read in listing[layer].reads
    )
    return [pair for pair in dict.fromkeys(pairs) if pair[0] != pair[1]]


def _units(listing: Listing, steps: Sequence[TimedStep]) -> list[Group]:
    places = {layer.name: n for n, layer in enumerate(listing) if layer.kind != INPUT}
    heads: dict[int, int] = {}
    owned: dict[int, list[int]] = {}
    for index, step in enumerate(steps):
        layers = [places[name] for name in step.source_layers if name in places]
        if free := [layer for layer in layers if layer not in heads]:
            head = places[step.name] if places.get(step.name) in free else min(free)
            heads |= dict.fromkeys(free, head)
        if layers:
            owned.setdefault(heads[(free or layers)[0]], []).append(index)
    members: dict[int, list[int]] = {}
    for layer in range(len(listing)):
        members.setdefault(heads.get(layer, layer), []).append(layer)
    return [
        Group(f"#{head}", listing[head].name, tuple(layers), tuple(owned.get(head, ())))
        for head, layers in sorted(members.items(), key=lambda item: item[1][-1])
    ]


def _prefix(name: str, depth: int) -> str:
    """`model.4` of `/model.4/m.0/Conv`, and `layer2` of `layer2.0.conv1`, at depth 0."""
    mark = "/" if "/" in name else "."
    parts = name.strip("/").split(mark)
    return mark.join(parts[: depth + 1]) if depth < min(len(parts), DEEPEST) else ""


def _arrange(units: list[Group], depth: int, key: str, listing: Listing) -> list[Group]:
    """The blocks and lone units that these make, in an order that can be run."""
    prefixes = {unit: _prefix(unit.title, depth) for unit in units}
    sets: dict[object, list[Group]] = {}
    for unit in units:
        sets.setdefault(prefixes[unit] or unit, []).append(unit)
    if len(sets) == 1 and len(units) > 1:
        return _arrange(units, depth + 1, key, listing)
    made, seen = list[Group](), Counter[str]()
    for part in _in_order(list(sets.values()), {unit: n for n, unit in enumerate(units)}, listing):
        seen[prefix := prefixes[part[0]]] += 1
        own = f"{key}>{prefix}:{seen[prefix]}"
        children = _arrange(part, depth + 1, own, listing) if part[1:] else part
        made.append(_block(own, _shared(part, depth), children) if part[1:] else part[0])
    return made


def _in_order(
    parts: list[list[Group]], places: Mapping[Group, int], listing: Listing
) -> list[list[Group]]:
    """Parts that would feed each other in a circle are cut where others lie between."""
    units = list(places)
    forward = [(units[a], units[b]) for a, b in links(units, listing) if 0 <= a < b]
    while True:
        owners = {unit: n for n, part in enumerate(parts) for unit in part}
        sorter = TopologicalSorter[int](dict.fromkeys(range(len(parts)), ()))
        for a, b in forward:
            if owners[a] != owners[b]:
                sorter.add(owners[b], owners[a])
        try:
            return [parts[n] for n in sorter.static_order()]
        except CycleError as circle:
            for n in sorted(set(circle.args[1]), reverse=True):
                runs = groupby(enumerate(parts[n]), lambda pair: places[pair[1]] - pair[0])
                parts[n : n + 1] = [[unit for _, unit in run] for _, run in runs]


def _shared(units: list[Group], depth: int) -> str:
    """The longest prefix that they all have."""
    while len(deeper := {_prefix(unit.title, depth + 1) for unit in units}) == 1 and all(deeper):
        depth += 1
    return _prefix(units[0].title, depth)


def _block(key: str, title: str, children: list[Group]) -> Group:
    layers = tuple(layer for child in children for layer in child.layers)
    steps = tuple(step for child in children for step in child.steps)
    return Group(key, title, layers, steps, tuple(children))
