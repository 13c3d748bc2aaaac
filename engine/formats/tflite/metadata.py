"""Read a TFLite file's metadata: a flatbuffer of its own, and the zip archive at the file's end.

The numbers by which fields are read are those of metadata_schema.fbs in TensorFlow Lite Support.
"""

import ast
import io
import json
import zipfile
import zlib
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from flatbuffers import number_types, table

from engine.formats.identify import MAX_TEXT_BYTES

_NORMALISATION = 1
_LABEL_FILES = (2, 3)
"""The types of associated file that hold labels: TENSOR_AXIS_LABELS and TENSOR_VALUE_LABELS."""
_ULTRALYTICS = ("metadata.json", "temp_meta.txt", "TFLITE_ULTRALYTICS_METADATA.json")


@dataclass
class Metadata:
    labels: tuple[str, ...] = ()
    pixels: dict[str, Any] = field(default_factory=dict)
    """The fields of `Preprocessing` that the file states."""
    entries: dict[str, str] = field(default_factory=dict)
    """Keys and values, in the form of an ONNX file's metadata."""


def read_metadata(buffer: bytes, file: bytes) -> Metadata:
    """Read the metadata's flatbuffer, which may be empty, and the archive at the end of `file`."""
    found = Metadata()
    label_files: list[str] = []
    if buffer:
        root = table.Table(buffer, int.from_bytes(buffer[:4], "little"))
        entries = {"author": _text(root, 4), "license": _text(root, 5)}
        found.entries = {key: text for key, text in entries.items() if text}
        for subgraph in _tables(root, 3)[:1]:
            found.pixels = _normalisation(subgraph)
            files = (each for output in _tables(subgraph, 3) for each in _tables(output, 6))
            label_files = [_text(each, 0) for each in files if _byte(each, 2) in _LABEL_FILES]

    texts = _archive(file)
    for name in _ULTRALYTICS:
        if texts.get(name):
            found.entries |= _ultralytics_entries(texts[name])
            return found
    if label_files:
        label_files += texts
    else:
        label_files = [name for name in texts if "label" in name.lower()]
    for name in label_files:
        if name in texts:
            found.labels = tuple(line.strip() for line in texts[name].rstrip().splitlines())
            break
    return found


def _normalisation(subgraph: Any) -> dict[str, Any]:
    """Return the scale, mean and std that a subgraph's first input states, if it does."""
    for first_input in _tables(subgraph, 2)[:1]:
        for unit in _tables(first_input, 4):
            if _byte(unit, 0) == _NORMALISATION and unit.Offset(6):
                options = table.Table(unit.Bytes, unit.Indirect(unit.Pos + unit.Offset(6)))
                return {"scale": (1.0,), "mean": _floats(options, 0), "std": _floats(options, 1)}
    return {}


def _ultralytics_entries(text: str) -> dict[str, str]:
    """Parse Ultralytics' metadata, which is JSON or, from older versions, a Python literal."""
    is_json = text.lstrip("{ \r\n").startswith('"')
    values = json.loads(text) if is_json else ast.literal_eval(text)
    return {str(key): str(value) for key, value in dict(values).items()}


def _archive(file: bytes) -> dict[str, str]:
    if not zipfile.is_zipfile(io.BytesIO(file)):
        return {}
    try:
        with zipfile.ZipFile(io.BytesIO(file)) as archive:
            members = archive.infolist()
            if sum(member.file_size for member in members) > MAX_TEXT_BYTES:
                raise ValueError(f"the files in it have over {MAX_TEXT_BYTES:,} bytes")
            return {
                each.filename: archive.read(each).decode("utf-8-sig", "replace") for each in members
            }
    except (zipfile.BadZipFile, zlib.error, NotImplementedError, EOFError) as error:
        raise ValueError(f"the archive of its labels cannot be read ({error})") from None


def _tables(parent: Any, number: int) -> list[Any]:
    """Return the first 256 tables in a field that is a vector of tables."""
    at = parent.Offset(4 + 2 * number)
    if not at:
        return []
    offsets = range(parent.Vector(at), parent.Vector(at) + 4 * min(parent.VectorLen(at), 256), 4)
    return [table.Table(parent.Bytes, parent.Indirect(offset)) for offset in offsets]


def _byte(parent: Any, number: int) -> int:
    return parent.GetSlot(4 + 2 * number, 0, number_types.Uint8Flags)


def _text(parent: Any, number: int) -> str:
    at = parent.Offset(4 + 2 * number)
    return parent.String(parent.Pos + at).decode(errors="replace") if at else ""


def _floats(parent: Any, number: int) -> tuple[float, ...]:
    values = parent.GetVectorAsNumpy(number_types.Float32Flags, parent.Offset(4 + 2 * number))
    return tuple(np.round(values[:4].astype(float), 6).tolist())
