"""Write a diagram as an SVG file."""

import re
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, SubElement, tostring

from engine.colours import rgb, text_colour_on
from engine.overwriting import FileKind
from engine.reports.diagram.colouring import Colouring
from engine.reports.diagram.parts import (
    BADGE_COLOUR,
    FONT_PX,
    LINE_HEIGHT,
    PADDING,
    SMALL_FONT_PX,
    Box,
    Diagram,
    Line,
    Wire,
    badge_width,
    text_width,
)

_MARK = "Layerscope graph"
GRAPH = FileKind("graph", "a graph", (".svg",))
_MARGIN = 16
_LEGEND_WIDTH = 170
_LINE_COLOUR = "#59636e"
_PLAIN_FILL = "#f3f4f6"
_FEWEST_LETTERS = 6
_NOT_XML = re.compile("[\x00-\x1f\ud800-\udfff\ufffe\uffff]")


def write_graph(diagram: Diagram, colours: Colouring, path: Path, overwrite: bool = False) -> None:
    with GRAPH.writing(path, overwrite) as draft:
        draft.write_bytes(as_svg(diagram, colours))


def as_svg(diagram: Diagram, colours: Colouring) -> bytes:
    """Return the file's bytes. Frames are drawn first, then wires, boxes and shapes."""
    width = round(diagram.width + 2 * _MARGIN + _LEGEND_WIDTH)
    height = round(max(diagram.height, LINE_HEIGHT * len(colours.legend)) + 2 * _MARGIN)
    svg = Element("svg", xmlns="http://www.w3.org/2000/svg", width=str(width), height=str(height))
    svg.set("viewBox", f"0 0 {width} {height}")
    _add(svg, "desc", _MARK)
    _add(svg, "rect", width=width, height=height, fill="white")
    page = _add(svg, "g", transform=f"translate({_MARGIN} {_MARGIN})", font_size=FONT_PX)
    page.set("font-family", "sans-serif")
    for number, (name, colour) in enumerate(colours.legend.items()):
        x = diagram.width + _MARGIN
        y = float(number * LINE_HEIGHT)
        _add(page, "rect", x=x, y=y + 3, width=11, height=11, fill=colour)
        _add(page, "text", name, x=x + 16, y=y + 13)
    for box in diagram.boxes:
        if box.form == "frame":
            _draw_box(page, diagram, box, _LINE_COLOUR)
    for wire in diagram.wires:
        _draw_wire(page, wire)
    for box in diagram.boxes:
        if box.form != "frame":
            _draw_box(page, diagram, box, colours.fills.get(box.group.key, _PLAIN_FILL))
    for label in diagram.labels:
        y = label.y + SMALL_FONT_PX
        halo = {"stroke": "white", "stroke_width": 3, "paint_order": "stroke"}
        style: dict[str, Any] = {"fill": _LINE_COLOUR, "font_size": SMALL_FONT_PX, **halo}
        _add(page, "text", label.text, x=label.x, y=y, **style)
    return tostring(svg, "utf-8")


def _draw_wire(page: Element, wire: Wire) -> None:
    def coordinates(*points: tuple[float, float]) -> str:
        return " ".join(f"{x:.1f},{y:.1f}" for x, y in points)

    curves = "".join(f"C{coordinates(*curve)}" for curve in wire.curves())
    _add(
        page, "path", d=f"M{coordinates(wire.points[0])}{curves}", fill="none", stroke=_LINE_COLOUR
    )
    if wire.arrow:
        _add(page, "path", d=f"M{coordinates(wire.points[-1])}l-3.5,-7h7z", fill=_LINE_COLOUR)


def _draw_box(page: Element, diagram: Diagram, box: Box, fill: str) -> None:
    element = _add(page, "g")
    is_frame = box.form == "frame"
    tooltip = box.group.title
    if box.form == "unit":
        layers = (diagram.tree.listing[index] for index in box.group.layers)
        facts = (" ".join(filter(None, (x.name, x.attributes, x.problem))) for x in layers)
        tooltip = "; ".join(facts)
    _add(element, "title", tooltip)
    _add(
        element,
        "rect",
        x=box.x,
        y=box.y,
        width=box.width,
        height=box.height,
        rx=6,
        fill=fill,
        fill_opacity=0.06 if is_frame else 1,
        stroke="#8c959f",
        stroke_width=2 if box.form == "folded" else 1,
    )
    colour = "black" if is_frame else text_colour_on(*rgb(fill))
    for number, line in enumerate(box.lines):
        _draw_line(element, box, number, line, colour)


def _draw_line(element: Element, box: Box, number: int, line: Line, colour: str) -> None:
    top = box.line_top(number)
    y = top + LINE_HEIGHT - 5
    right_x = box.x + box.width - PADDING
    free_x = right_x - text_width(line.right) - PADDING
    if line.badge:
        free_x -= badge_width(line.badge)
    letters = int((free_x - box.x - PADDING) / text_width("x", bold=not number))
    name = _shortened(line.left, max(letters, _FEWEST_LETTERS))
    weight = 400 if number else 600
    text = _add(element, "text", name, x=box.x + PADDING, y=y, fill=colour, font_weight=weight)
    if line.note and len(name) + len(line.note) <= letters:
        _add(text, "tspan", line.note, dx=PADDING, font_weight=400)
    if line.badge:
        width = badge_width(line.badge)
        area: dict[str, Any] = {"x": free_x, "y": top + 2, "width": width}
        _add(element, "rect", height=LINE_HEIGHT - 4, rx=7, fill=BADGE_COLOUR, **area)
        style: dict[str, Any] = {
            "fill": "white",
            "font_size": SMALL_FONT_PX,
            "text_anchor": "middle",
        }
        _add(element, "text", line.badge, x=free_x + width / 2, y=y - 1, **style)
    _add(element, "text", line.right, x=right_x, y=y, fill=colour, text_anchor="end")


def _shortened(text: str, length: int) -> str:
    """Cut off the start of a name that is too long. Its end tells it from its neighbours."""
    return text if len(text) <= length else f"…{text[1 - length :]}"


def _add(parent: Element, tag: str, text: str = "", **attributes: Any) -> Element:
    """Add a child element. An underscore in an attribute's name stands for a hyphen."""
    element = SubElement(parent, tag)
    for key, value in attributes.items():
        written = f"{value:.7g}" if isinstance(value, float) else str(value)
        element.set(key.replace("_", "-"), written)
    element.text = _NOT_XML.sub(" ", text)
    return element
