"""Compare two models layer by layer: what was added, removed, or changed in type or shape.

Quantisation layers are not compared as layers. They change the type of the layer before them.
"""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from engine.graph.listing import Listed, Listing
from engine.graph.ops import Array, show

# The score that a pair of layers gets for each property that they share. The type counts for more
# than the
# shape, so that a model still matches itself at another input size.
_SAME_KIND = 8
_SAME_SHAPE = 3
_SAME_PARAMETERS = 3
_SAME_NAME = 1


@dataclass(frozen=True)
class Difference:
    kind: Literal["added", "removed", "changed"]
    name: str
    before: str
    """The differing properties of the layer in the first model. It is empty for an added layer."""
    after: str


@dataclass(frozen=True, eq=False)
class ListingDiff:
    before: Listing
    after: Listing
    merged: Listing
    """The second model's layers, with the removed ones in their old places."""
    differences: dict[int, Difference]
    """The layers that differ, by their indices in `merged`."""

    @cached_property
    def counts(self) -> Counter[str]:
        return Counter(each.kind for each in self.differences.values())

    def kind_at(self, index: int) -> str:
        """Return how a layer of `merged` differs, or "" if it does not."""
        return self.differences[index].kind if index in self.differences else ""


@dataclass(frozen=True)
class _Layer:
    """A layer with its position, and the type that it runs in or that its output is stored in."""

    index: int
    listed: Listed
    data_type: str

    def traits(self) -> tuple[str, ...]:
        listed = self.listed
        weights = f"{listed.parameters:,} parameters" if listed.parameters else ""
        return listed.kind, self.data_type, show(listed.shape) if listed.shape else "", weights


Pairs = list[tuple[_Layer, _Layer]]


def diff_listings(before: Listing, after: Listing) -> ListingDiff:
    """Return how the second model differs from the first.

    Names are evidence, but no proof: some formats number their layers, so that one new layer
    renames all that follow. The layers are therefore paired both by name and by their order, and
    the pairing that leaves fewer differences is taken.
    """
    old = _layers(before)
    new = _layers(after)

    def count_differences(pairs: Pairs) -> int:
        changed = sum(a.traits() != b.traits() for a, b in pairs)
        return len(old) + len(new) - 2 * len(pairs) + changed

    pairs = min(_paired_by_name(old, new), _aligned(old, new), key=count_differences)
    new_index = {a.index: b.index for a, b in pairs}
    removed = [layer for layer in old if layer.index not in new_index]
    merged, after_places, removed_places = _merged(before, after, new_index, removed)

    differences = {}
    counterparts = {b.index: a for a, b in pairs}
    for layer in new:
        name = layer.listed.name
        counterpart = counterparts.get(layer.index)
        if not counterpart:
            differences[after_places[layer.index]] = Difference("added", name, "", _summary(layer))
        elif counterpart.traits() != layer.traits():
            change = Difference("changed", name, *_changed_traits(counterpart, layer))
            differences[after_places[layer.index]] = change
    for layer in removed:
        difference = Difference("removed", layer.listed.name, _summary(layer), "")
        differences[removed_places[layer.index]] = difference
    return ListingDiff(before, after, merged, dict(sorted(differences.items())))


def _layers(listing: Listing) -> list[_Layer]:
    stored = {x.reads[0]: x.stored_as for x in listing if x.is_conversion}
    return [
        _Layer(index, x, x.dtype or stored.get(index) or x.stored_as or "float")
        for index, x in enumerate(listing)
        if not x.is_conversion
    ]


def _summary(layer: _Layer) -> str:
    kind, _, shape, _ = layer.traits()
    return f"{kind} {shape}".strip()


def _changed_traits(a: _Layer, b: _Layer) -> tuple[str, str]:
    """Describe what differs. The number of parameters is named only if nothing else does."""
    traits = list(zip(a.traits(), b.traits(), strict=True))
    differing = [(x, y) for x, y in traits[:-1] if x != y] or traits[-1:]
    old, new = zip(*differing, strict=True)
    return " ".join(old), " ".join(new)


def _paired_by_name(old: Sequence[_Layer], new: Sequence[_Layer]) -> Pairs:
    unpaired = {layer.listed.name: layer for layer in old}
    return [(unpaired.pop(x.listed.name), x) for x in new if x.listed.name in unpaired]


def _aligned(old: Sequence[_Layer], new: Sequence[_Layer]) -> Pairs:
    """Pair the layers in order so that the pairs have the most in common, as Needleman-Wunsch does.

    Two layers of different types are a pair only if they have the same shape and parameters.
    """
    both = [layer.listed for layer in (*old, *new)]
    kinds = _numbered(x.kind for x in both)
    shapes = _numbered(x.shape for x in both)
    parameters = _numbered(x.parameters or 0 for x in both)
    names = _numbered(x.name for x in both)

    best = np.zeros(len(new) + 1, np.int64)
    takes_pair = np.zeros((len(old), len(new)), bool)
    skips_old = np.zeros((len(old), len(new)), bool)
    for row in range(len(old)):
        kind, shape, size, name = (
            numbers[len(old) :] == numbers[row] for numbers in (kinds, shapes, parameters, names)
        )
        gain = _SAME_KIND * kind + _SAME_SHAPE * shape + _SAME_PARAMETERS * size + _SAME_NAME * name
        paired = np.where(kind | (shape & size), best[:-1] + gain, -1)
        previous = best[1:].copy()
        best[1:] = np.maximum.accumulate(np.maximum(paired, previous))
        takes_pair[row] = best[1:] == paired
        skips_old[row] = best[1:] == previous

    pairs = []
    row = len(old) - 1
    column = len(new) - 1
    while row >= 0 and column >= 0:
        if takes_pair[row, column]:
            pairs.append((old[row], new[column]))
            row -= 1
            column -= 1
        elif skips_old[row, column]:
            row -= 1
        else:
            column -= 1
    return pairs[::-1]


def _numbered(values: Iterable[Hashable]) -> Array:
    """Return a number for each value, which is the same for equal values."""
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(value, len(numbers)) for value in values], np.int64)


def _merged(
    before: Listing, after: Listing, new_index: dict[int, int], removed: Sequence[_Layer]
) -> tuple[Listing, dict[int, int], dict[int, int]]:
    """Return one listing of both models, and where the second's and the removed layers are in it.

    A removed layer goes right after the last layer that it read.
    """

    def old_reads(index: int) -> list[int]:
        reads = []
        for read in before[index].reads:
            while before[read].is_conversion:
                read = before[read].reads[0]
            reads.append(read)
        return reads

    # A layer's key is its index in `after`. A removed one's is that of the layer that it follows,
    # and then its own index in `before`.
    old_keys: dict[int, tuple[int, ...]] = {old: (new,) for old, new in new_index.items()}
    for layer in removed:
        follows = max((old_keys[read][0] for read in old_reads(layer.index)), default=-1)
        old_keys[layer.index] = follows, layer.index
    keys = sorted({*old_keys.values(), *((index,) for index in range(len(after)))})
    places = {key: place for place, key in enumerate(keys)}
    after_places = {index: places[index,] for index in range(len(after))}
    removed_places = {layer.index: places[old_keys[layer.index]] for layer in removed}

    layers = {}
    old_index = {new: old for old, new in new_index.items()}
    for index, listed in enumerate(after):
        place = after_places[index]
        reads = [after_places[read] for read in listed.reads]
        if index in old_index:
            lost = (removed_places.get(read, place) for read in old_reads(old_index[index]))
            reads += [read for read in lost if read < place]
        layers[place] = replace(listed, reads=tuple(reads))
    for layer in removed:
        reads = [places[old_keys[read]] for read in old_reads(layer.index)]
        layers[removed_places[layer.index]] = replace(layer.listed, reads=tuple(reads))
    return tuple(layers[place] for place in range(len(keys))), after_places, removed_places
