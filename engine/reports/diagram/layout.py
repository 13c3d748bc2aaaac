"""Lay out a tree of blocks as boxes and wires, which the window and SVG files both draw."""

from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from engine.graph.listing import Listed
from engine.graph.ops import show
from engine.profiling.blocks import Group, Tree, links
from engine.reports.diagram.ranks import GAP_Y, Point, place
from engine.wording import counted, duration, quantity

# All sizes are in pixels at a zoom of 1.
BOX_WIDTH = 236
LINE_HEIGHT = 18
PADDING = 8
FONT_PX = 12
_HEADER_HEIGHT = LINE_HEIGHT + PADDING


@dataclass(frozen=True)
class Line:
    """A line of a box, with text at both ends. It describes a `layer`, or else the whole box."""

    left: str
    right: str = ""
    layer: int | None = None


@dataclass(frozen=True)
class Box:
    group: Group
    form: Literal["unit", "folded", "frame"]
    """A unit lists its layers. A block is either folded, or a frame around its children."""
    lines: tuple[Line, ...]
    x: float
    y: float
    width: float
    height: float

    def line_top(self, number: int) -> float:
        return self.y + PADDING / 2 + number * LINE_HEIGHT


@dataclass(frozen=True)
class Wire:
    """The line along which a tensor flows from one box to another."""

    points: tuple[Point, ...]
    arrow: bool

    def curves(self) -> Iterator[tuple[Point, Point, Point]]:
        """Yield two control points and an end for each cubic curve. Curves meet vertically."""
        for (x0, y0), (x1, y1) in zip(self.points, self.points[1:], strict=False):
            middle = max((y0 + y1) / 2, y1 - GAP_Y)
            yield (x0, middle), (x1, middle), (x1, y1)


@dataclass(frozen=True, eq=False)
class Diagram:
    tree: Tree
    boxes: list[Box]
    """The boxes in drawing order, so that a frame comes before its contents."""
    wires: list[Wire]
    width: float
    height: float


def lay_out(tree: Tree, unfolded: Container[str]) -> Diagram:
    """Lay out a tree. The blocks whose keys are in `unfolded` show their children."""
    readers: dict[int, list[int]] = {}
    for index, layer in enumerate(tree.listing):
        for source in layer.reads:
            readers.setdefault(source, []).append(index)
    total_ms = sum(step.known_ms for step in tree.steps)

    def contents_of(block: Group) -> Diagram:
        parts = [box_of(child, block.title) for child in block.children]
        edges = [(a + 1, b + 1) for a, b in links(block.children, tree.listing) if a < b]
        own_layers = set(block.layers)
        exit_number = len(parts) + 1
        for number, child in enumerate(block.children, 1):
            if not all(own_layers.issuperset(readers.get(layer, ())) for layer in child.layers):
                edges.append((number, exit_number))
        return _connected(tree, parts, edges)

    def box_of(group: Group, parent_title: str) -> Diagram:
        name = group.title.strip("/")
        if parent_title:
            name = name.removeprefix(f"{parent_title}/")
        lines = _lines(tree, group, name, total_ms)
        if group.key not in unfolded or not group.children:
            height = len(lines) * LINE_HEIGHT + PADDING
            box = Box(group, "folded" if group.children else "unit", lines, 0, 0, BOX_WIDTH, height)
            return Diagram(tree, [box], [], BOX_WIDTH, height)
        contents = contents_of(group)
        size = contents.width + 4 * PADDING, contents.height + _HEADER_HEIGHT
        boxes, wires = _moved(contents, 2 * PADDING, _HEADER_HEIGHT)
        title = replace(lines[0], left=f"\N{BLACK DOWN-POINTING SMALL TRIANGLE} {name}")
        frame = Box(group, "frame", (title,), 0, 0, *size)
        return Diagram(tree, [frame, *boxes], wires, *size)

    return contents_of(tree.root)


def _connected(tree: Tree, parts: list[Diagram], edges: list[tuple[int, int]]) -> Diagram:
    """Place the parts from top to bottom, and draw a wire for each edge.

    The edges number the parts from 1. Number 0 is an entrance at the top, and the number after the
    last part is an exit at the bottom. Neither has a size.
    """
    sizes = [(0.0, 0.0), *((part.width, part.height) for part in parts), (0.0, 0.0)]
    exit_number = len(sizes) - 1
    ranking_edges = list(edges)
    if parts and all(reader != exit_number for _, reader in edges):
        ranking_edges.append((exit_number - 1, exit_number))  # It keeps the exit at the bottom.
    placement = place(sizes, ranking_edges)

    xs = [x for edge in edges for x, _ in placement.routes[edge]]
    height = 0.0
    for (x, y), (box_width, box_height) in zip(placement.centres, sizes, strict=True):
        xs += [x - box_width / 2, x + box_width / 2]
        height = max(height, y + box_height / 2)
    if placement.centres[exit_number][1] < height:
        height += GAP_Y
    left = min(xs)
    width = max(xs) - left
    centres = [(x - left, y) for x, y in placement.centres]
    centres[0] = width / 2, 0
    centres[exit_number] = width / 2, height

    boxes: list[Box] = []
    wires: list[Wire] = []
    for part, (x, y) in zip(parts, centres[1:], strict=False):
        part_boxes, part_wires = _moved(part, x - part.width / 2, y - part.height / 2)
        boxes += part_boxes
        wires += part_wires
    for writer, reader in edges:
        start = centres[writer][0], centres[writer][1] + sizes[writer][1] / 2
        end = centres[reader][0], centres[reader][1] - sizes[reader][1] / 2
        bends = ((x - left, y) for x, y in placement.routes[writer, reader])
        wires.append(Wire((start, *bends, end), arrow=reader != exit_number))
    return Diagram(tree, boxes, wires, width, height)


def _moved(part: Diagram, dx: float, dy: float) -> tuple[list[Box], list[Wire]]:
    boxes = [
        Box(box.group, box.form, box.lines, box.x + dx, box.y + dy, box.width, box.height)
        for box in part.boxes
    ]
    wires = [
        Wire(tuple((x + dx, y + dy) for x, y in wire.points), wire.arrow) for wire in part.wires
    ]
    return boxes, wires


def _lines(tree: Tree, group: Group, name: str, total_ms: float) -> tuple[Line, ...]:
    """Return a box's text: a title, and then a block's totals or a line for each layer."""
    layers = [tree.listing[index] for index in group.layers]
    ms = tree.ms(group)
    time = f"{duration(ms)} · {ms / total_ms:.0%}" if ms else ""
    if group.children:
        title = f"\N{BLACK RIGHT-POINTING SMALL TRIANGLE} {name}"
        return Line(title, time), _totals_line(layers)

    remark = ""
    if layers[0].problem:
        remark = "unsupported"
    elif layers[0].on_host:
        remark = "on the host"
    lines = [Line(name, time or remark)]
    for index, layer in zip(group.layers, layers, strict=True):
        kind = f"{layer.kind} · {layer.dtype}" if layer.dtype else layer.kind
        lines.append(Line(kind, show(layer.shape) if layer.shape else "", index))
    return tuple(lines)


def _totals_line(layers: Sequence[Listed]) -> Line:
    count = counted(len(layers), "layer")
    in_float = sum(layer.dtype == "float" for layer in layers)
    if in_float:
        count += f", {in_float} in float"
    unsupported = sum(bool(layer.problem) for layer in layers)
    if unsupported:
        return Line(count, f"{unsupported} unsupported")
    flops = sum(layer.flops or 0 for layer in layers)
    return Line(count, quantity(flops, "FLOP") if flops else "")
