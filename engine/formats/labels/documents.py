"""Parse labels in structured text: JSON, YAML, a Python literal or TensorFlow's label map."""

import ast
import json
import re
from collections.abc import Sequence
from typing import Any

from engine.formats.labels.numbering import in_order, with_and_without_gaps

_KEYS = ("names", "id2label", "label_names", "labels", "classes", "categories", "class_to_idx")
"""The keys under which common tools store their labels, in the order in which they are tried."""
_WORDNET_ID = re.compile(r"n\d{8}")
_PYTHON_LITERAL = re.compile(r"\s*(?:\w+\s*=\s*)?([\[({].*[\])}])\s*", re.DOTALL)
_ITEM = re.compile(r"\bitem\s*:?\s*\{((?:[^{}]|\{[^{}]*\})*)\}")
_FIELD = re.compile(r"""\b(id|name|display_name)\s*:\s*(?:"([^"]*)"|'([^']*)'|(\d+))""")


def interpretations(text: str, suffix: str) -> list[list[str]] | None:
    """Return the lists that the text may hold, likeliest first, or None if it is unstructured."""
    if suffix == ".json":
        return _from_document(json.loads(text))
    if suffix in (".yaml", ".yml"):
        return _from_document(parse_yaml(text))
    if suffix == ".pbtxt" or re.match(r"(\s*#.*\n)*\s*item\s*:?\s*\{", text):
        return _from_label_map(text)
    literal = _PYTHON_LITERAL.fullmatch(text)
    if literal:
        try:
            document = ast.literal_eval(literal[1])
        except (ValueError, SyntaxError, TypeError, MemoryError):
            return None
        return _from_document(document)
    return None


def parse_yaml(text: str) -> Any:
    """Parse YAML with every scalar left as text. Raises `ValueError` if it is malformed."""
    import yaml

    try:
        return yaml.load(text, yaml.BaseLoader)  # It keeps a class named `no` or `1.0` as text.
    except yaml.YAMLError as error:
        raise ValueError(" ".join(str(error).split())) from None


def _from_document(document: Any) -> list[list[str]]:
    """Read a list of names, a mapping of numbers and names, or either under a well-known key."""
    if isinstance(document, list | tuple):
        return _from_list(document)
    if isinstance(document, dict):
        for key in _KEYS:
            if isinstance(document.get(key), list | dict):
                lists = _from_document(document[key])
                return [_with_descriptions(names, document) for names in lists]
        pairs = [(str(key), value) for key, value in document.items()]
        has_integer_values = all(type(value) is int for _, value in pairs)
        if not has_integer_values and all(key.isdecimal() for key, _ in pairs):
            return with_and_without_gaps([(int(key), _name(value)) for key, value in pairs])
        if all(str(value).isdecimal() for _, value in pairs):
            return [in_order((int(value), key) for key, value in pairs)]
        if all(_WORDNET_ID.fullmatch(key) for key, _ in pairs):
            return [[f"{key} {_name(value)}" for key, value in pairs]]
    raise ValueError("it has no list of names, at the top or under `names`")


def _from_list(entries: Sequence[Any]) -> list[list[str]]:
    """Read a list of names, or of COCO's categories, each of which has an id and a name."""
    have_ids = [isinstance(entry, dict) and str(entry.get("id")).isdecimal() for entry in entries]
    if not entries or not all(have_ids):
        return [[_name(entry) for entry in entries]]
    numbered = [(int(entry["id"]), _name(entry.get("name"))) for entry in entries]
    with_gaps, without_gaps, *others = with_and_without_gaps(numbered)
    return [without_gaps, with_gaps, *others]  # Most models close the gaps in COCO's ids.


def _with_descriptions(names: list[str], document: dict[str, Any]) -> list[str]:
    """Add the description to each name that is a WordNet id. timm stores the two separately."""
    descriptions = document.get("label_descriptions")
    if not isinstance(descriptions, dict):
        return names
    return [
        f"{name} {descriptions[name]}"
        if name in descriptions and _WORDNET_ID.fullmatch(name)
        else name
        for name in names
    ]


def _name(entry: Any) -> str:
    """Return the label of an entry, which is a name or a list such as [WordNet id, name]."""
    values = entry if isinstance(entry, list | tuple) and entry else [entry]
    name = values[-1]
    if type(name) not in (str, int):
        raise ValueError("one of its entries is not a name")
    has_id = len(values) > 1 and _WORDNET_ID.fullmatch(str(values[0]))
    return f"{values[0]} {name}" if has_id else str(name)


def _from_label_map(text: str) -> list[list[str]]:
    """Read a label map of TensorFlow's Object Detection API."""
    numbered = []
    for item in _ITEM.findall(re.sub(r"(?m)^\s*#.*", "", text)):
        # Nested blocks describe keypoints, which have ids of their own.
        own_fields = re.sub(r"\{[^{}]*\}", "", item)
        fields = {key: "".join(values) for key, *values in _FIELD.findall(own_fields)}
        if not fields.get("id", "").isdecimal():
            raise ValueError("one of its items has no id")
        numbered.append((int(fields["id"]), fields.get("display_name") or fields.get("name", "")))
    if not numbered:
        raise ValueError("it is not a TensorFlow label map, which has an `item { }` for each class")
    return with_and_without_gaps(numbered)
