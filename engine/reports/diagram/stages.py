"""Group a long row of blocks into stages, so that a whole network fits on one screen.

Layer names may give hundreds of blocks at one level, or none at all. A stage is a run of them whose
feature maps have one size. Where the size never changes, the row is cut where few tensors cross.
"""

import heapq
import string
from collections.abc import Sequence
from dataclasses import replace
from graphlib import TopologicalSorter
from itertools import accumulate, pairwise

from engine.graph.listing import INPUT, Listing
from engine.profiling.blocks import Group, Tree, block_of, links

MAX_BOXES = 11
"""No block has more children than this. That many one-line boxes are readable at 1280x720."""
_BOXES_IN_EVEN_STAGE = 6
_MAX_NAME_LETTERS = 24
_LARGE_FRACTION = 1 / 3
"""A block with more than this fraction of a row's layers is a stage by itself."""
_MIN_SIZE_RATIO = 1.4
"""A map's height or width changes by this factor between stages. Padding changes it by less."""
_DOMINANT_FRACTION = 2 / 3
"""An outermost block with more than this fraction of the layers is replaced by its children."""


def in_stages(tree: Tree) -> Tree:
    """Return the tree with further blocks, so that each block has only a few children."""
    listing = tree.listing
    groups = _without_dominant(tree.root.children, len(listing))
    inputs = [x for x in groups if not x.children and listing[x.layers[0]].kind == INPUT]
    if len(inputs) > MAX_BOXES // 2:
        inputs = []
    others = [_staged_block(group, listing) for group in groups if group not in inputs]
    children = [*inputs, *_staged(others, "", listing, MAX_BOXES - bool(inputs))]
    return replace(tree, root=block_of("", "", children))


def _without_dominant(groups: Sequence[Group], layer_count: int) -> list[Group]:
    opened = []
    for group in groups:
        if group.children and len(group.layers) > _DOMINANT_FRACTION * layer_count:
            opened += _without_dominant(group.children, layer_count)
        else:
            opened.append(group)
    return opened


def _staged_block(group: Group, listing: Listing) -> Group:
    if not group.children:
        return group
    children = [_staged_block(child, listing) for child in group.children]
    return replace(group, children=tuple(_staged(children, group.key, listing, MAX_BOXES)))


def _staged(groups: list[Group], parent_key: str, listing: Listing, most: int) -> list[Group]:
    """Return at most `most` groups that hold the given ones."""
    if len(groups) <= most:
        return groups
    groups = _in_file_order(groups, listing)
    cuts = sorted({*_cuts_at_new_sizes(groups, listing), *_cuts_around_large_blocks(groups)})
    cuts = _without_smallest_stages(cuts, groups, most) or _even_cuts(groups, listing, most)
    stages = []
    for start, stop in pairwise([0, *cuts, len(groups)]):
        members = groups[start:stop]
        if len(members) == 1:
            stages += members
        else:
            key = f"{parent_key}>stage:{min(members[0].layers)}"
            title = _span(members[0].name, members[-1].name)
            stage = block_of(key, title, _staged(members, key, listing, MAX_BOXES))
            stages.append(replace(stage, name=title))
    return stages


def _span(first: str, last: str) -> str:
    """Name a stage after its ends, such as "model.3 - 6" with a dash, or after its start alone."""
    if first.partition("/")[0] != last.partition("/")[0]:
        first = first.partition("/")[0]
        last = last.partition("/")[0]
    stem = first.rstrip(string.digits)
    if stem != first and stem == last.rstrip(string.digits):
        last = last.removeprefix(stem)
    if len(first) + len(last) > _MAX_NAME_LETTERS:
        return f"{first} …"
    return f"{first} \N{EN DASH} {last}"


def _in_file_order(groups: list[Group], listing: Listing) -> list[Group]:
    """Sort groups as the model lists their layers, but never before a group that they read."""
    sorter = TopologicalSorter[int](dict.fromkeys(range(len(groups)), ()))
    for writer, reader in links(groups, listing):
        if 0 <= writer < reader:
            sorter.add(reader, writer)
    sorter.prepare()
    ready: list[tuple[int, int]] = []
    ordered = []
    while sorter.is_active():
        for index in sorter.get_ready():
            heapq.heappush(ready, (min(groups[index].layers), index))
        _, index = heapq.heappop(ready)
        ordered.append(groups[index])
        sorter.done(index)
    return ordered


def _cuts_at_new_sizes(groups: list[Group], listing: Listing) -> list[int]:
    """Return the indices at which the size of the feature maps changes."""
    cuts = []
    stage_size: Sequence[int] = ()
    for index, group in enumerate(groups):
        shape = listing[max(group.layers)].shape or ()
        # A pooled vector or a reshaped tensor says nothing of the stage that it is in.
        if len(shape) == 4 and min(shape[2:]) > 1:
            stage_size = stage_size or shape[2:]
            pairs = zip(stage_size, shape[2:], strict=True)
            if any(max(pair) >= _MIN_SIZE_RATIO * min(pair) for pair in pairs):
                cuts.append(index)
                stage_size = shape[2:]
    return cuts


def _cuts_around_large_blocks(groups: list[Group]) -> set[int]:
    limit = _LARGE_FRACTION * sum(len(group.layers) for group in groups)
    large = [index for index, group in enumerate(groups) if len(group.layers) > limit]
    return {cut for index in large for cut in (index, index + 1)} - {0, len(groups)}


def _without_smallest_stages(cuts: list[int], groups: list[Group], most: int) -> list[int]:
    """Remove cuts until there are at most `most` stages. The smallest neighbours are joined."""
    cuts = list(cuts)
    layers_before = [0, *accumulate(len(group.layers) for group in groups)]
    while len(cuts) >= most:
        bounds = [layers_before[cut] for cut in (0, *cuts, len(groups))]
        joined = [after - before for before, after in zip(bounds, bounds[2:], strict=False)]
        del cuts[joined.index(min(joined))]
    return cuts


def _even_cuts(groups: list[Group], listing: Listing, most: int) -> list[int]:
    """Return about evenly spaced cuts, each where the fewest tensors cross in its neighbourhood."""
    last_reader: dict[int, int] = {}
    for writer, reader in links(groups, listing):
        if 0 <= writer < reader:
            last_reader[writer] = max(reader, last_reader.get(writer, 0))
    changes = [0] * (len(groups) + 1)
    for writer, reader in last_reader.items():
        changes[writer + 1] += 1
        changes[reader + 1] -= 1
    crossing = list(accumulate(changes))

    count = min(max(round(len(groups) / _BOXES_IN_EVEN_STAGE), 2), most)
    length = len(groups) / count
    cuts = []
    for number in range(1, count):
        ideal = number * length
        nearby = range(round(ideal - length / 2) + 1, round(ideal + length / 2))
        cuts.append(min((crossing[cut], abs(cut - ideal), cut) for cut in nearby)[2])
    return cuts
