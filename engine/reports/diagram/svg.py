"""Write a diagram as an SVG file."""

import re
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, SubElement, tostring

from engine.colours import rgb, text_colour_on
from engine.overwriting import FileKind
from engine.reports.diagram.colouring import Colouring
from engine.reports.diagram.layout import FONT_PX, LINE_HEIGHT, PADDING, Box, Diagram, Wire

_MARK = "Layerscope graph"
GRAPH = FileKind("graph", "a graph", (".svg",))
_LETTER_PX = 0.58 * FONT_PX
"""The average width of a letter, by which long names are shortened."""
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
    """Return the file's bytes. Frames are drawn first, then wires, and then the other boxes."""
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
    letters = int((box.width - 3 * PADDING) / _LETTER_PX)
    left_x = box.x + PADDING
    right_x = box.x + box.width - PADDING
    for number, line in enumerate(box.lines):
        y = box.line_top(number) + LINE_HEIGHT - 5
        left = _shortened(line.left, max(letters - len(line.right), _FEWEST_LETTERS))
        _add(element, "text", left, x=left_x, y=y, fill=colour, font_weight=400 if number else 600)
        _add(element, "text", line.right, x=right_x, y=y, fill=colour, text_anchor="end")


def _shortened(text: str, length: int) -> str:
    """Cut out the middle of a text that is too long."""
    if len(text) <= length:
        return text
    return f"{text[: length // 2]}…{text[-((length - 1) // 2) :]}"


def _add(parent: Element, tag: str, text: str = "", **attributes: Any) -> Element:
    """Add a child element. An underscore in an attribute's name stands for a hyphen."""
    element = SubElement(parent, tag)
    for key, value in attributes.items():
        written = f"{value:.7g}" if isinstance(value, float) else str(value)
        element.set(key.replace("_", "-"), written)
    element.text = _NOT_XML.sub(" ", text)
    return element
