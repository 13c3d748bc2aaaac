"""Labels in structured text: JSON, YAML, a Python literal or TensorFlow's label map."""

import ast
import json
import re
from typing import Any

from engine.formats.labels.numbering import in_order, with_and_without_gaps

_KEYS = ("names", "id2label", "label_names", "labels", "classes", "categories", "class_to_idx")
_ITEM = re.compile(r"\bitem\s*:?\s*\{((?:[^{}]|\{[^{}]*\})*)\}")
_FIELD = re.compile(r"""\b(id|name|display_name)\s*:\s*(?:"([^"]*)"|'([^']*)'|(\d+))""")


def readings(text: str, suffix: str) -> list[list[str]] | None:
    """None for text of no such kind."""
    if suffix == ".json":
        return _from_document(json.loads(text))
    if suffix in (".yaml", ".yml"):
        return _from_document(parse_yaml(text))
    if suffix == ".pbtxt" or re.match(r"(\s*#.*\n)*\s*item\s*:?\s*\{", text):
        return _from_label_map(text)
    if literal := re.fullmatch(r"\s*(?:\w+\s*=\s*)?([\[({].*[\])}])\s*", text, re.DOTALL):
        try:
            document = ast.literal_eval(literal[1])
        except (ValueError, SyntaxError, TypeError, MemoryError):
            return None
        return _from_document(document)
    return None


def parse_yaml(text: str) -> Any:
    import yaml

    try:
        return yaml.load(text, yaml.BaseLoader)  # It keeps a class named `no` or `1.0` as text.
    except yaml.YAMLError as error:
        raise ValueError(" ".join(str(error).split())) from None


def _from_document(document: Any) -> list[list[str]]:
    """A list of names, a map between numbers and names, or either under a well-known key."""
    if isinstance(document, dict):
        for key in _KEYS:
            if isinstance(document.get(key), list | dict):
                return _described(_from_document(document[key]), document)
        pairs = [(str(key), value) for key, value in document.items()]
        counted = all(type(value) is int for _, value in pairs)
        if not counted and all(key.isdecimal() for key, _ in pairs):
            return with_and_without_gaps([(int(key), _name(value)) for key, value in pairs])
        if all(str(value).isdecimal() for _, value in pairs):
            return [in_order((int(value), key) for key, value in pairs)]
        if all(re.fullmatch(r"n\d{8}", key) for key, _ in pairs):
            return [[f"{key} {_name(value)}" for key, value in pairs]]
    if isinstance(document, list | tuple):
        if document and all(isinstance(e, dict) and str(e.get("id")).isdecimal() for e in document):
            spaced, closed, *more = with_and_without_gaps(
                [(int(entry["id"]), _name(entry.get("name"))) for entry in document]
            )
            return [closed, spaced, *more]
        return [[_name(value) for value in document]]
    raise ValueError("it has no list of names, at the top or under `names`")


def _described(found: list[list[str]], document: dict[str, Any]) -> list[list[str]]:
    """timm may name its classes by WordNet id, and describe them apart."""
    words = document.get("label_descriptions")
    if not isinstance(words, dict):
        return found
    return [
        [f"{n} {words[n]}" if n in words and re.fullmatch(r"n\d{8}", n) else n for n in names]
        for names in found
    ]


def _name(entry: Any) -> str:
    """A name, alone or after its WordNet id."""
    *before, name = entry if isinstance(entry, list | tuple) and entry else [entry]
    if type(name) not in (str, int):
        raise ValueError("one of its entries is not a name")
    has_id = before and re.fullmatch(r"n\d{8}", str(before[0]))
    return f"{before[0]} {name}" if has_id else str(name)


def _from_label_map(text: str) -> list[list[str]]:
    numbered = []
    for item in _ITEM.findall(re.sub(r"(?m)^\s*#.*", "", text)):
        own = re.sub(r"\{[^{}]*\}", "", item)  # Without the keypoints' ids.
        fields = {key: "".join(values) for key, *values in _FIELD.findall(own)}
        if not fields.get("id", "").isdecimal():
            raise ValueError("one of its items has no id")
        numbered.append((int(fields["id"]), fields.get("display_name") or fields.get("name", "")))
    if not numbered:
        raise ValueError("it is not a TensorFlow label map, which has an `item { }` a class")
    return with_and_without_gaps(numbered)
