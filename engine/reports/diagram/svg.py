"""A diagram as an SVG file."""

import re
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, SubElement, tostring

from engine.colours import rgb, text_colour_on
from engine.overwriting import FileKind
from engine.reports.diagram.colouring import Colouring
from engine.reports.diagram.layout import FONT_PX, LINE, PAD, Box, Diagram

_MARK = "Layerscope graph"
GRAPH = FileKind("graph", "a graph", (".svg",))
_LETTER_PX = 0.58 * FONT_PX
_MARGIN, _LEGEND_WIDTH = 16, 170
_NOT_XML = re.compile("[\x00-\x1f\ud800-\udfff\ufffe\uffff]")


def write_graph(diagram: Diagram, colours: Colouring, path: Path, overwrite: bool = False) -> None:
    with GRAPH.writing(path, overwrite) as draft:
        draft.write_bytes(as_svg(diagram, colours))


def as_svg(diagram: Diagram, colours: Colouring) -> bytes:
    width = round(diagram.width + 2 * _MARGIN + _LEGEND_WIDTH)
    height = round(max(diagram.height, LINE * len(colours.legend)) + 2 * _MARGIN)
    svg = Element("svg", xmlns="http://www.w3.org/2000/svg", width=str(width), height=str(height))
    svg.set("viewBox", f"0 0 {width} {height}")
    _add(svg, "desc", _MARK)
    _add(svg, "rect", width=width, height=height, fill="white")
    page = _add(svg, "g", transform=f"translate({_MARGIN} {_MARGIN})", font_size=FONT_PX)
    page.set("font-family", "sans-serif")
    for number, (name, colour) in enumerate(colours.legend.items()):
        x, y = diagram.width + _MARGIN, float(number * LINE)
        _add(page, "rect", x=x, y=y + 3, width=11, height=11, fill=colour)
        _add(page, "text", name, x=x + 16, y=y + 13)
    for box in (box for box in diagram.boxes if box.form == "frame"):
        _draw(page, diagram, box, "#59636e")
    for wire in diagram.wires:
        (x0, y0), (x, y) = wire.points[0], wire.points[-1]
        curves = ("C" + " ".join(f"{a:.1f},{b:.1f}" for a, b in curve) for curve in wire.curves())
        _add(page, "path", d=f"M{x0:.1f},{y0:.1f}{''.join(curves)}", fill="none", stroke="#59636e")
        if wire.arrow:
            _add(page, "path", d=f"M{x:.1f},{y:.1f}l-3.5,-7h7z", fill="#59636e")
    for box in (box for box in diagram.boxes if box.form != "frame"):
        _draw(page, diagram, box, colours.fills.get(box.group.key, "#f3f4f6"))
    return tostring(svg, "utf-8")


def _draw(page: Element, diagram: Diagram, box: Box, fill: str) -> None:
    group, is_frame = _add(page, "g"), box.form == "frame"
    layers = (diagram.tree.listing[place] for place in box.group.layers if box.form == "unit")
    facts = (" ".join(filter(None, (a.name, a.attributes, a.problem))) for a in layers)
    _add(group, "title", "; ".join(facts) or box.group.title)
    _add(
        group, "rect", x=box.x, y=box.y, width=box.width, height=box.height, rx=6, fill=fill,
        fill_opacity=0.06 if is_frame else 1, stroke="#8c959f",
        stroke_width=2 if box.form == "folded" else 1,
    )  # fmt: skip
    ink = "black" if is_frame else text_colour_on(*rgb(fill))
    for number, line in enumerate(box.lines):
        y = box.line_top(number) + LINE - 5
        room = max(int((box.width - 3 * PAD) / _LETTER_PX) - len(line.right), 6)
        left = (
            line.left
            if len(line.left) <= room
            else f"{line.left[: room // 2]}…{line.left[-((room - 1) // 2) :]}"
        )
        _add(group, "text", left, x=box.x + PAD, y=y, fill=ink, font_weight=400 if number else 600)
        _add(group, "text", line.right, x=box.x + box.width - PAD, y=y, fill=ink, text_anchor="end")


def _add(parent: Element, tag: str, text: str = "", **attributes: Any) -> Element:
    made = SubElement(parent, tag)
    for key, value in attributes.items():
        made.set(key.replace("_", "-"), f"{value:.7g}" if isinstance(value, float) else str(value))
    made.text = _NOT_XML.sub(" ", text)
    return made
