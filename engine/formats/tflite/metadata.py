"""What a TFLite file says of itself: its metadata's flatbuffer, and the zip archive at its end."""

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
"""The types of an associated file that names the places on an axis, or the values."""
_ULTRALYTICS = ("metadata.json", "temp_meta.txt", "TFLITE_ULTRALYTICS_METADATA.json")


@dataclass
class Metadata:
    labels: tuple[str, ...] = ()
    pixels: dict[str, Any] = field(default_factory=dict)
    """Fields of `Preprocessing`."""
    entries: dict[str, str] = field(default_factory=dict)
    """As an ONNX file would have them."""


def read_metadata(buffer: bytes, file: bytes) -> Metadata:
    """The numbers are those of the fields in metadata_schema.fbs."""
    found, named, texts = Metadata(), [], _archive(file)
    if buffer:
        root = table.Table(buffer, int.from_bytes(buffer[:4], "little"))
        found.entries = {
            key: text for key, n in (("author", 4), ("license", 5)) if (text := _text(root, n))
        }
        for graph in _tables(root, 3)[:1]:
            for unit in (unit for x in _tables(graph, 2)[:1] for unit in _tables(x, 4)):
                if _byte(unit, 0) == _NORMALISATION and unit.Offset(6):
                    options = table.Table(buffer, unit.Indirect(unit.Pos + unit.Offset(6)))
                    found.pixels = {
                        "scale": (1.0,),
                        "mean": _floats(options, 0),
                        "std": _floats(options, 1),
                    }
            files = (each for y in _tables(graph, 3) for each in _tables(y, 6))
            named = [_text(each, 0) for each in files if _byte(each, 2) in _LABEL_FILES]
    if own := next((texts.pop(name) for name in _ULTRALYTICS if name in texts), None):
        values = json.loads(own) if own.lstrip("{ \r\n").startswith('"') else ast.literal_eval(own)
        found.entries |= {str(key): str(value) for key, value in dict(values).items()}
    elif name := next(
        (name for name in (*named, *texts) if name in texts and (named or "label" in name.lower())),
        None,
    ):
        found.labels = tuple(line.strip() for line in texts[name].rstrip().splitlines())
    return found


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
    if not (at := parent.Offset(4 + 2 * number)):
        return []
    places = range(parent.Vector(at), parent.Vector(at) + 4 * min(parent.VectorLen(at), 256), 4)
    return [table.Table(parent.Bytes, parent.Indirect(place)) for place in places]


def _byte(parent: Any, number: int) -> int:
    return parent.GetSlot(4 + 2 * number, 0, number_types.Uint8Flags)


def _text(parent: Any, number: int) -> str:
    at = parent.Offset(4 + 2 * number)
    return parent.String(parent.Pos + at).decode(errors="replace") if at else ""


def _floats(parent: Any, number: int) -> tuple[float, ...]:
    values = parent.GetVectorAsNumpy(number_types.Float32Flags, parent.Offset(4 + 2 * number))
    return tuple(np.round(values[:4].astype(float), 6).tolist())
