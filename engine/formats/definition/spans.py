"""Find the lines that each layer takes up in a definition's text.

The editor needs these because no TOML library can move an array's item together with its comments.
Layers are either inline tables in `layers = [...]`, or tables under `[[layers]]` headers.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

_TOKEN = re.compile(
    r"""\"{3}(?:\\.|[^\\])*?\"{3,5}|'{3}.*?'{3,5}|"(?:\\.|[^"\\])*"|'[^']*'|\#[^\n]*|[\[\]{}]""",
    re.DOTALL,
)
"""Matches a bracket, or a whole string or comment, so that brackets within those are skipped."""
_LAYERS_KEY = r"""\s*["']?layers["']?\s*"""
_LAYERS_HEADER = re.compile(rf"\[\[{_LAYERS_KEY}\]\]")
_COMMA_AFTER_COMMENTS = re.compile(r"((?:\s|#[^\n]*\n)*),")
_COMMENT_LINE = r"\s*#.*\n"
_COMMENT_OR_BLANK_LINE = r"\s*(#.*\n)?"
_INDENT = "  "


@dataclass(frozen=True)
class Span:
    """The offsets of one layer in the text. Each of them is at the start of a line."""

    comments_start: int
    """The start of the comments directly above the layer. Without any, it equals `start`."""
    start: int
    end: int


def one_layer_per_line(text: str) -> str:
    """Reformat an inline list so that each layer has lines of its own, and ends in a comma."""
    for start, end in reversed(list(_inline_layers(text))):
        before = text[:start]
        if not _starts_its_line(text, start):
            before = f"{before.rstrip(' ')}\n{_INDENT}"

        after = text[end:]
        comma = _COMMA_AFTER_COMMENTS.match(text, end)
        if comma:
            after = comma[1].rstrip(" ") + text[comma.end() :]
        ends_its_line = re.match(r"[ \t]*[#\n]", after)
        if not ends_its_line:
            indent = "" if after.lstrip().startswith("]") else _INDENT
            after = f"\n{indent}{after.lstrip(' ')}"
        text = f"{before}{text[start:end]},{after}"
    return text if text.endswith("\n") else f"{text}\n"


def layer_spans(text: str) -> list[Span]:
    """Return the span of each layer. The text must come from `one_layer_per_line`."""
    ranges = [
        (_line_start(text, start), text.index("\n", end) + 1) for start, end in _inline_layers(text)
    ]
    headers = [
        start for start, _, depth in _brackets(text) if not depth and _starts_its_line(text, start)
    ]
    for header, following in zip(headers, [*headers[1:], len(text)], strict=False):
        if _LAYERS_HEADER.match(text, header):
            end = _skip_lines_back(text, _line_start(text, following), _COMMENT_OR_BLANK_LINE)
            ranges.append((_line_start(text, header), end))
    return [Span(_skip_lines_back(text, start, _COMMENT_LINE), start, end) for start, end in ranges]


def _brackets(text: str) -> Iterator[tuple[int, int, int]]:
    """Yield the start, end and nesting depth of each pair of brackets or braces, as it closes."""
    open_starts: list[int] = []
    for token in _TOKEN.finditer(text):
        if token[0] in "[{":
            open_starts.append(token.start())
        elif token[0] in "]}":
            yield open_starts.pop(), token.end(), len(open_starts)


def _inline_layers(text: str) -> Iterator[tuple[int, int]]:
    """Yield the start and end of each inline table in `layers = [...]`."""
    tables: list[tuple[int, int]] = []
    for start, end, depth in _brackets(text):
        if depth == 1 and text[start] == "{":
            tables.append((start, end))
        elif not depth:
            if re.fullmatch(rf"{_LAYERS_KEY}=\s*", text[_line_start(text, start) : start]):
                yield from tables
                return
            tables = []


def _line_start(text: str, offset: int) -> int:
    return text.rfind("\n", 0, offset) + 1


def _starts_its_line(text: str, offset: int) -> bool:
    return not text[_line_start(text, offset) : offset].strip()


def _skip_lines_back(text: str, start: int, pattern: str) -> int:
    """Move back from the start of a line, over all the lines above it that match `pattern`."""
    while start:
        previous_start = _line_start(text, start - 1)
        if not re.fullmatch(pattern, text[previous_start:start]):
            break
        start = previous_start
    return start
