"""A tree of blocks as boxes and wires, which the window and the SVG file draw alike."""

from collections.abc import Container, Iterator
from dataclasses import dataclass, replace
from typing import Literal

from engine.graph.ops import show
from engine.profiling.blocks import Group, Tree, links
from engine.reports.diagram.ranks import GAP_Y, Point, place
from engine.wording import counted, duration, quantity

WIDTH, LINE, PAD = 236, 18, 8
"""A box's width, the height of a line of text, and the margin around text."""
FONT_PX = 12
HEADER = LINE + PAD


@dataclass(frozen=True)
class Line:
    """Text at the left and right of a box. It stands for a `layer`, or for the whole box."""

    left: str
    right: str = ""
    layer: int | None = None


@dataclass(frozen=True)
class Box:
    group: Group
    form: Literal["unit", "folded", "frame"]
    lines: tuple[Line, ...]
    x: float
    y: float
    width: float
    height: float

    def line_top(self, number: int) -> float:
        return self.y + PAD / 2 + number * LINE


@dataclass(frozen=True)
class Wire:
    points: tuple[Point, ...]
    arrow: bool

    def curves(self) -> Iterator[tuple[Point, Point, Point]]:
        """Cubic pieces from its first point on. They leave and reach each point going down."""
        for (x0, y0), (x1, y1) in zip(self.points, self.points[1:], strict=False):
            middle = max((y0 + y1) / 2, y1 - GAP_Y)
            yield (x0, middle), (x1, middle), (x1, y1)


@dataclass(frozen=True, eq=False)
class Diagram:
    tree: Tree
    boxes: list[Box]
    """A frame comes before what it holds."""
    wires: list[Wire]
    width: float
    height: float


def lay_out(tree: Tree, unfolded: Container[str]) -> Diagram:
    readers: dict[int, list[int]] = {}
    for number, layer in enumerate(tree.listing):
        for source in layer.reads:
            readers.setdefault(source, []).append(number)
    total_ms = sum(step.known_ms for step in tree.steps)

    def inside(block: Group) -> Diagram:
        parts = [box_of(child, block.title) for child in block.children]
        pairs = [(a + 1, b + 1) for a, b in links(block.children, tree.listing) if a < b]
        own, last = set(block.layers), len(parts) + 1
        pairs += [
            (number, last)
            for number, child in enumerate(block.children, 1)
            if not all(own.issuperset(readers.get(layer, ())) for layer in child.layers)
        ]
        return _joined(tree, parts, pairs)

    def box_of(group: Group, within: str) -> Diagram:
        name = group.title.strip("/")
        if within and name.startswith(f"{within}/"):
            name = name.removeprefix(f"{within}/")
        lines = _lines(tree, group, name, total_ms)
        if group.key not in unfolded or not group.children:
            height = len(lines) * LINE + PAD
            box = Box(group, "folded" if group.children else "unit", lines, 0, 0, WIDTH, height)
            return Diagram(tree, [box], [], WIDTH, height)
        inner = inside(group)
        size = inner.width + 4 * PAD, inner.height + HEADER
        boxes, wires = _moved(inner, 2 * PAD, HEADER)
        title = replace(lines[0], left=f"\N{BLACK DOWN-POINTING SMALL TRIANGLE} {name}")
        frame = Box(group, "frame", (title,), 0, 0, *size)
        return Diagram(tree, [frame, *boxes], wires, *size)

    return inside(tree.root)


def _joined(tree: Tree, parts: list[Diagram], pairs: list[tuple[int, int]]) -> Diagram:
    """The links count the parts from 1, between an entrance at the top and an exit below."""
    sizes = [(0.0, 0.0), *((part.width, part.height) for part in parts), (0.0, 0.0)]
    last, fed = len(sizes) - 1, {b for _, b in pairs}
    placing = place(sizes, pairs + [(last - 1, last)] * (last not in fed and last > 1))
    spans = [(x - w / 2, x + w / 2) for (x, _), (w, _) in zip(placing.centres, sizes, strict=True)]
    xs = [x for pair in pairs for x, _ in placing.routes[pair]] + [x for s in spans for x in s]
    left, width = min(xs), max(xs) - min(xs)
    height = max(y + h / 2 for (_, y), (_, h) in zip(placing.centres, sizes, strict=True))
    height += GAP_Y * (placing.centres[last][1] < height)
    centres = [(x - left, y) for x, y in placing.centres]
    centres[0], centres[last] = (width / 2, 0), (width / 2, height)
    boxes, wires = list[Box](), list[Wire]()
    for part, (x, y) in zip(parts, centres[1:], strict=False):
        own_boxes, own_wires = _moved(part, x - part.width / 2, y - part.height / 2)
        boxes += own_boxes
        wires += own_wires
    for a, b in pairs:
        start = centres[a][0], centres[a][1] + sizes[a][1] / 2
        end = centres[b][0], centres[b][1] - sizes[b][1] / 2
        between = ((x - left, y) for x, y in placing.routes[a, b])
        wires.append(Wire((start, *between, end), arrow=b != last))
    return Diagram(tree, boxes, wires, width, height)


def _moved(part: Diagram, dx: float, dy: float) -> tuple[list[Box], list[Wire]]:
    boxes = [
        Box(b.group, b.form, b.lines, b.x + dx, b.y + dy, b.width, b.height) for b in part.boxes
    ]
    wires = [Wire(tuple((x + dx, y + dy) for x, y in w.points), w.arrow) for w in part.wires]
    return boxes, wires


def _lines(tree: Tree, group: Group, name: str, total_ms: float) -> tuple[Line, ...]:
    layers, ms = [tree.listing[layer] for layer in group.layers], tree.ms(group)
    time = f"{duration(ms)} · {ms / total_ms:.0%}" if ms else ""
    if group.children:
        flops = sum(layer.flops or 0 for layer in layers)
        unsupported = sum(bool(layer.problem) for layer in layers)
        work = (
            f"{unsupported} unsupported" if unsupported else quantity(flops, "FLOP") * bool(flops)
        )
        floats = sum(layer.dtype == "float" for layer in layers)
        title = f"\N{BLACK RIGHT-POINTING SMALL TRIANGLE} {name}"
        return Line(title, time), Line(
            counted(len(layers), "layer") + f", {floats} in float" * bool(floats), work
        )
    remark = "unsupported" if layers[0].problem else "on the host" * layers[0].on_host
    rows = (
        Line(
            f"{layer.kind} · {layer.dtype}" if layer.dtype else layer.kind,
            show(layer.shape) if layer.shape else "",
            place,
        )
        for place, layer in zip(group.layers, layers, strict=True)
    )
    return Line(name, time or remark), *rows
