"""Where each layer stands in a definition's text. No TOML library moves one with its comments."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

_TOKEN = re.compile(
    r"""\"{3}(?:\\.|[^\\])*?\"{3,5}|'{3}.*?'{3,5}|"(?:\\.|[^"\\])*"|'[^']*'|\#[^\n]*|[\[\]{}]""",
    re.DOTALL,
)
_LAYERS = r"""\s*["']?layers["']?\s*"""


@dataclass(frozen=True)
class Span:
    """Whole lines: the comments right above a layer from `above`, and the layer from `start`."""

    above: int
    start: int
    end: int


def spread(text: str) -> str:
    """With each layer of an inline list on lines of its own, and a comma right after it."""
    for start, end in reversed([*_inline(text)]):
        comma = re.compile(r"((?:\s|#[^\n]*\n)*),").match(text, end)
        rest = comma[1].rstrip(" ") + text[comma.end() :] if comma else text[end:]
        if not re.match(r"[ \t]*[#\n]", rest):
            rest = "\n" + "  " * (not rest.lstrip().startswith("]")) + rest.lstrip(" ")
        before = text[:start]
        if before[_line_start(text, start) :].strip():
            before = before.rstrip(" ") + "\n  "
        text = f"{before}{text[start:end]},{rest}"
    return text if text.endswith("\n") else f"{text}\n"


def layer_spans(text: str) -> list[Span]:
    """Of a text that is `spread`."""
    lines = [(_line_start(text, a), text.index("\n", b) + 1) for a, b in _inline(text)]
    headers = [
        start
        for start, _, depth in _brackets(text)
        if not depth and not text[_line_start(text, start) : start].strip()
    ]
    for start, following in zip(headers, [*headers[1:], len(text)], strict=False):
        if re.compile(rf"\[\[{_LAYERS}\]\]").match(text, start):
            end = _before(text, _line_start(text, following), r"\s*(#.*\n)?")
            lines.append((_line_start(text, start), end))
    return [Span(_before(text, start, r"\s*#.*\n"), start, end) for start, end in lines]


def _brackets(text: str) -> Iterator[tuple[int, int, int]]:
    """The start, end and depth of each pair, as it closes."""
    opened: list[int] = []
    for token in _TOKEN.finditer(text):
        if token[0] in "[{":
            opened.append(token.start())
        elif token[0] in "]}":
            yield opened.pop(), token.end(), len(opened)


def _inline(text: str) -> Iterator[tuple[int, int]]:
    tables: list[tuple[int, int]] = []
    for start, end, depth in _brackets(text):
        if depth == 1 and text[start] == "{":
            tables.append((start, end))
        elif not depth:
            if re.fullmatch(rf"{_LAYERS}=\s*", text[_line_start(text, start) : start]):
                yield from tables
                return
            tables = []


def _line_start(text: str, place: int) -> int:
    return text.rfind("\n", 0, place) + 1


def _before(text: str, start: int, pattern: str) -> int:
    """Back from a line's start, over the lines that match."""
    while start and re.fullmatch(pattern, text[(above := _line_start(text, start - 1)) : start]):
        start = above
    return start
