"""Find where the fields of an `AnchorScheme` lie in a model's outputs, from their shapes and names.

An output holds the anchors of all levels, or those of one. It may be a table with an anchor in
each row or column, or a map with its channels first or last. The outputs may come in any order.
"""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import permutations
from typing import NamedTuple

from engine.anchors import AnchorScheme, Sizes
from engine.graph.ops import Size
from engine.vision.heads.base import Context, Misfit, Shape, require
from engine.vision.heads.levels import Level, View
from engine.wording import counted, listed

_USUAL_NAMES = {
    "boxes": re.compile(r"(?i)box|loc|reg|dis"),
    "objectness": re.compile(r"(?i)obj"),
    "scores": re.compile(r"(?i)cls|class|conf|score|logit|prob"),
    "points": re.compile(r"(?i)kps|kpt|point|landm|ldm"),
}
"""Matches the names of the outputs that hold each field."""

Layout = tuple[Level, ...]


@dataclass(frozen=True)
class _Grid:
    columns: int
    rows: int
    anchors: int

    @property
    def count(self) -> int:
        return self.columns * self.rows * self.anchors


class _Block(NamedTuple):
    """The part of one output that holds one level."""

    view: View
    width: int
    """The number of values for each anchor."""
    name: str


def anchor_count(scheme: AnchorScheme, size: Size) -> int:
    """Return the number of anchors for an input's width and height."""
    return sum(grid.count for grid in _grids(scheme, size))


def find_layouts(scheme: AnchorScheme, context: Context) -> tuple[Layout, ...]:
    """Return the levels of the scheme in the model's outputs, or raise `Misfit`.

    If two outputs have the same shape and names that say nothing, there is a second layout.
    """
    outputs = tuple(zip(context.graph.results, context.shapes, strict=True))
    return _layouts(scheme, outputs, context.size, context.preprocessing.channels_last)


@lru_cache(maxsize=16)
def _layouts(
    scheme: AnchorScheme, outputs: tuple[tuple[str, Shape], ...], size: Size, channels_last: bool
) -> tuple[Layout, ...]:
    grids = _grids(scheme, size)
    blocks: list[list[_Block]] = [[] for _ in grids]
    for index, (name, shape) in enumerate(outputs):
        require(len(shape) > 1 and None not in shape)
        lengths = [length or 0 for length in (shape[1:] if len(shape) > 2 else shape)]
        placed = next(_placements(index, lengths, grids, channels_last), None)
        if not placed:
            counts = ", ".join(f"{grid.count:,}" for grid in grids)
            raise Misfit(f"The levels have {counts} anchors, which '{name}' does not.")
        for level, view, width in placed:
            blocks[level].append(_Block(view, width, name))

    choices = [_assignments(scheme, level_blocks) for level_blocks in blocks]
    layouts = []
    for choice in 0, -1:
        levels = (
            _level(scheme, number, grids[number], size, assignments[choice])
            for number, assignments in enumerate(choices)
        )
        layouts.append(tuple(levels))
    require(len({level.score_count for level in layouts[0]}) == 1)
    return tuple(dict.fromkeys(layouts))


def _grids(scheme: AnchorScheme, size: Size) -> list[_Grid]:
    width, height = size
    return [
        _Grid(math.ceil(width / stride), math.ceil(height / stride), len(sizes))
        for stride, sizes in zip(scheme.strides, scheme.sizes, strict=True)
    ]


def _placements(
    output: int, lengths: list[int], grids: list[_Grid], channels_last: bool
) -> Iterator[list[tuple[int, View, int]]]:
    """Yield each way to read an output, the likeliest first, as levels with views and widths.

    `lengths` is the output's shape without its batch axis.
    """
    if len(lengths) > 2:
        for last in channels_last, not channels_last:
            for number, grid in enumerate(grids):
                found = _as_map(output, lengths, grid, last)
                if found:
                    yield [(number, *found)]
    if len(lengths) == 3 and lengths[1] == 1:  # TensorFlow's SSDs give their boxes such an axis.
        lengths = [lengths[0], lengths[2]]
    if len(lengths) != 2:
        return
    spans = [range(len(grids)), *(range(number, number + 1) for number in range(len(grids)))]
    for in_columns in False, True:
        count, width = lengths[::-1] if in_columns else lengths
        anchor_stride, value_stride = (1, count) if in_columns else (width, 1)
        for span in spans:
            if count != sum(grids[number].count for number in span):
                continue
            placed = []
            offset = 0
            for number in span:
                cell_stride = grids[number].anchors * anchor_stride
                view = View(output, offset, cell_stride, anchor_stride, value_stride)
                placed.append((number, view, width))
                offset += grids[number].count * anchor_stride
            yield placed


def _as_map(
    output: int, lengths: list[int], grid: _Grid, channels_last: bool
) -> tuple[View, int] | None:
    """Return the view and the width of an output that is a map of one level, if it is one."""
    plane = [grid.rows, grid.columns]
    cells = grid.rows * grid.columns
    width, remainder = divmod(math.prod(lengths), grid.count)
    channels = grid.anchors * width
    if remainder:
        return None
    if channels_last and lengths in ([*plane, channels], [*plane, grid.anchors, width]):
        return View(output, 0, channels, width, 1), width
    if not channels_last and lengths == [channels, *plane]:
        return View(output, 0, 1, width * cells, cells), width
    if not channels_last and lengths == [grid.anchors, *plane, width]:  # This is YOLOv5's order.
        return View(output, 0, width, width * cells, 1), width
    return None


def _field_widths(scheme: AnchorScheme, fields: Sequence[str], total: int) -> dict[str, int] | None:
    """Return how many of an output's values each field has, or None if they do not fit."""
    fixed = {"boxes": 4 * scheme.bins, "objectness": 1, "points": 2 * scheme.points}
    rest = total - sum(fixed.get(field, 0) for field in fields)
    fewest_scores = 1 if scheme.background == "none" else 2
    fits = rest >= fewest_scores if "scores" in fields else rest == 0
    return {field: fixed.get(field, rest) for field in fields} if fits else None


def _assignments(scheme: AnchorScheme, blocks: list[_Block]) -> list[tuple[_Block, ...]]:
    """Return the best orders of a level's blocks in which they are the scheme's outputs."""
    problem = (
        f"Each level needs {counted(len(scheme.outputs), 'output')}: {listed(scheme.outputs)}."
    )
    require(len(blocks) == len(scheme.outputs), problem)
    by_names: dict[int, list[tuple[_Block, ...]]] = {}
    for order in permutations(blocks):
        pairs = list(zip(order, scheme.fields, strict=True))
        if all(_field_widths(scheme, fields, block.width) for block, fields in pairs):
            named = sum(bool(_USUAL_NAMES[fields[0]].search(block.name)) for block, fields in pairs)
            by_names.setdefault(named, []).append(order)
    widths = ", ".join(str(block.width) for block in blocks)
    require(by_names, f"{problem} They have {widths} values for an anchor, which do not fit.")
    return by_names[max(by_names)]


def _level(
    scheme: AnchorScheme, number: int, grid: _Grid, size: Size, blocks: Sequence[_Block]
) -> Level:
    views = {}
    widths: dict[str, int] = {}
    for block, fields in zip(blocks, scheme.fields, strict=True):
        widths |= _field_widths(scheme, fields, block.width) or {}
        view = block.view
        for field in fields:
            views[field] = view
            view = view.after(widths[field])

    stride = float(scheme.strides[number])
    cell_size = stride, stride
    if scheme.spacing == "even":
        cell_size = size[0] / grid.columns, size[1] / grid.rows
    return Level(
        coding=scheme,
        columns=grid.columns,
        rows=grid.rows,
        cell_size=cell_size,
        anchors=_in_pixels(scheme, scheme.sizes[number], cell_size, size),
        score_count=widths["scores"],
        boxes=views["boxes"],
        scores=views["scores"],
        objectness=views.get("objectness"),
        points=views.get("points"),
    )


def _in_pixels(
    scheme: AnchorScheme, sizes: Sizes, cell_size: tuple[float, float], size: Size
) -> Sizes:
    units = {"pixels": (1.0, 1.0), "strides": cell_size, "shares": (min(size), min(size))}
    x_unit, y_unit = units[scheme.size_unit]
    widest, tallest = size if scheme.clip else (math.inf, math.inf)
    return tuple((min(w * x_unit, widest), min(h * y_unit, tallest)) for w, h in sizes)
