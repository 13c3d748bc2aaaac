"""Lay out a tree of blocks as boxes, and as wires that are labelled with their tensors' shapes."""

from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import replace

from engine.graph.differences import ListingDiff
from engine.graph.listing import Listing
from engine.graph.ops import show
from engine.profiling.blocks import Group, Tree
from engine.reports.diagram.parts import (
    LINE_HEIGHT,
    PADDING,
    Box,
    Diagram,
    Label,
    Line,
    Wire,
    badge_width,
    text_width,
)
from engine.reports.diagram.ranks import GAP_Y, Link, Point, place
from engine.reports.diagram.text import lines_of

# All sizes are in pixels at a zoom of 1.
_MIN_BOX_WIDTH = 200
_MAX_BOX_WIDTH = 520
_HEADER_HEIGHT = LINE_HEIGHT + PADDING
_OUTPUT_WIRE_LENGTH = GAP_Y - 6
_LABEL_OFFSET = 7
"""The distance of a label from its wire."""


def lay_out(tree: Tree, unfolded: Container[str], diff: ListingDiff | None = None) -> Diagram:
    """Lay out a tree. The blocks whose keys are in `unfolded` show their children.

    With `diff`, the tree is of `diff.merged`, and each box says how its layers differ.
    """
    readers: dict[int, list[int]] = {}
    for index, layer in enumerate(tree.listing):
        for source in layer.reads:
            readers.setdefault(source, []).append(index)
    total_ms = sum(step.known_ms for step in tree.steps)

    def contents_of(block: Group) -> Diagram:
        parts = [box_of(child) for child in block.children]
        # Neighbours look tidier when they are equally wide.
        width = max((part.width for part in parts if part.boxes[0].form != "frame"), default=0)
        parts = [_widened(part, width) for part in parts]
        edges = _edges(block, tree.listing, readers)
        writers = {writer for writer, _ in edges}
        outputs = {
            number: _shapes(tree.listing, [x for x in child.layers if x not in readers])
            for number, child in enumerate(block.children, 1)
            if number not in writers and parts[number - 1].boxes[0].form != "frame"
        }
        return _connected(tree, parts, edges, outputs)

    def box_of(group: Group) -> Diagram:
        is_unfolded = bool(group.children) and group.key in unfolded
        lines = lines_of(tree, group, total_ms, is_unfolded, diff)
        width = min(max(_MIN_BOX_WIDTH, *map(_line_width, lines)), _MAX_BOX_WIDTH)
        if not is_unfolded:
            height = len(lines) * LINE_HEIGHT + PADDING
            box = Box(group, "folded" if group.children else "unit", lines, 0, 0, width, height)
            return Diagram(tree, [box], [], [], width, height)
        contents = contents_of(group)
        size = max(contents.width + 4 * PADDING, width), contents.height + _HEADER_HEIGHT
        inner = _moved(contents, (size[0] - contents.width) / 2, _HEADER_HEIGHT)
        frame = Box(group, "frame", lines, 0, 0, *size)
        return Diagram(tree, [frame, *inner.boxes], inner.wires, inner.labels, *size)

    return contents_of(tree.root)


def _line_width(line: Line) -> float:
    widths = [text_width(line.left, bold=True), text_width(line.note), text_width(line.right)]
    if line.badge:
        widths.append(badge_width(line.badge))
    return round(sum(width + PADDING for width in widths if width) + 2 * PADDING)


def _widened(part: Diagram, width: float) -> Diagram:
    if part.boxes[0].form == "frame":
        return part
    return replace(part, boxes=[replace(part.boxes[0], width=width)], width=width)


def _edges(block: Group, listing: Listing, readers: Mapping[int, list[int]]) -> dict[Link, str]:
    """Return the edges within a block, each with the shapes of the tensors that it carries.

    The children are numbered from 1. Number 0 is the block's entrance, and the number after the
    last child is its exit. Their edges have no shapes, as those are shown outside the block.
    """
    number_of = {x: number for number, child in enumerate(block.children, 1) for x in child.layers}
    carried: dict[Link, list[int]] = {}
    for layer, reader in number_of.items():
        for read in listing[layer].reads:
            writer = number_of.get(read, 0)
            if writer < reader:
                carried.setdefault((writer, reader), []).append(read)
    edges = {edge: _shapes(listing, reads) if edge[0] else "" for edge, reads in carried.items()}
    for layer, writer in number_of.items():
        if any(reader not in number_of for reader in readers.get(layer, ())):
            edges[writer, len(block.children) + 1] = ""
    return edges


def _shapes(listing: Listing, layers: Sequence[int]) -> str:
    """Return the shape of the last of these layers' outputs, and the number of other shapes."""
    shapes = dict.fromkeys(listing[layer].shape for layer in sorted(layers, reverse=True))
    known = [show(shape) for shape in shapes if shape]
    return f"{known[0]} +{len(known) - 1}" if len(known) > 1 else "".join(known)


def _connected(
    tree: Tree, parts: list[Diagram], edges: Mapping[Link, str], outputs: Mapping[int, str]
) -> Diagram:
    """Place the parts from top to bottom, and draw a wire for each edge.

    The entrance and the exit have no size. A part in `outputs` gets a short, loose wire.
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

    def bottom_of(number: int) -> Point:
        return centres[number][0], centres[number][1] + sizes[number][1] / 2

    shaped: list[tuple[Wire, str]] = []
    for (writer, reader), shapes in edges.items():
        end = centres[reader][0], centres[reader][1] - sizes[reader][1] / 2
        bends = ((x - left, y) for x, y in placement.routes[writer, reader])
        shaped.append((Wire((bottom_of(writer), *bends, end), reader != exit_number), shapes))
    for number, shapes in outputs.items():
        x, y = bottom_of(number)
        if shapes:
            shaped.append((Wire(((x, y), (x, y + _OUTPUT_WIRE_LENGTH)), True), shapes))

    moved = [
        _moved(part, x - part.width / 2, y - part.height / 2)
        for part, (x, y) in zip(parts, centres[1:], strict=False)
    ]
    boxes = [box for part in moved for box in part.boxes]
    wires = [*(wire for part in moved for wire in part.wires), *(wire for wire, _ in shaped)]
    labels = [*(label for part in moved for label in part.labels), *_labels(shaped, width)]
    return Diagram(tree, boxes, wires, labels, width, height)


def _labels(shaped: Sequence[tuple[Wire, str]], width: float) -> list[Label]:
    """Put each shape's label in the first free spot beside its wire, once for each source box."""
    leaving: dict[Point, list[float]] = {}
    for wire, _ in shaped:
        leaving.setdefault(wire.points[0], []).append(wire.points[1][0] - wire.points[0][0])
    by_row: dict[int, list[Label]] = {}
    labelled = set()
    for wire, text in shaped:
        if not text or (wire.points[0], text) in labelled:
            continue
        for label in _places(wire, text, leaving[wire.points[0]]):
            row = int(label.y // GAP_Y)
            near = (other for step in (-1, 0, 1) for other in by_row.get(row + step, ()))
            if 0 <= label.x <= width - label.width and not any(_overlap(label, x) for x in near):
                by_row.setdefault(row, []).append(label)
                labelled.add((wire.points[0], text))
                break
    return [label for row in by_row.values() for label in row]


def _places(wire: Wire, text: str, slants: Sequence[float]) -> Iterator[Label]:
    """Yield places for a label in the gaps between boxes: at the wire's start, then at its end.

    `slants` has the horizontal movement of each wire that leaves the same point. The side that they
    leave free is tried first.
    """
    label = Label(text, 0, 0)
    right = _LABEL_OFFSET
    left = -_LABEL_OFFSET - label.width
    start_x, start_y = wire.points[0]
    for offset in (left, right) if max(slants) > -min(slants) + 1 else (right, left):
        yield replace(label, x=start_x + offset, y=start_y + 4)
    end_x, end_y = wire.points[-1]
    for offset in (left, right) if wire.points[-2][0] < end_x else (right, left):
        yield replace(label, x=end_x + offset, y=end_y - label.height)


def _overlap(a: Label, b: Label) -> bool:
    return a.x < b.x + b.width and b.x < a.x + a.width and abs(a.y - b.y) < a.height


def _moved(part: Diagram, dx: float, dy: float) -> Diagram:
    boxes = [
        Box(box.group, box.form, box.lines, box.x + dx, box.y + dy, box.width, box.height)
        for box in part.boxes
    ]
    wires = [
        Wire(tuple((x + dx, y + dy) for x, y in wire.points), wire.arrow) for wire in part.wires
    ]
    labels = [Label(label.text, label.x + dx, label.y + dy) for label in part.labels]
    return Diagram(part.tree, boxes, wires, labels, part.width, part.height)
