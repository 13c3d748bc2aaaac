"""Read the tables and vectors of a TFLite file's flatbuffer, which may be damaged."""

import struct
from functools import cache
from typing import Any

import flatbuffers
import numpy as np
import tflite
from flatbuffers.table import Table

from engine.graph.graph import MAX_ELEMENTS
from engine.graph.ops import Array

MOST_ENTRIES = 4096
"""The limit on a model's operator codes, subgraphs and signatures, and on a layer's tensors."""

_ZIP_END_BYTES = 22
_VTABLE_HEADER = 4
"""A vtable begins with its own size and its table's. Two bytes for each field follow."""


class FileBytes(bytes):
    """A file's contents. The `flatbuffers` package would silently cut short a string at its end."""

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice) and index.stop is not None and index.stop >= len(self):
            raise ValueError("its last bytes are missing")
        return super().__getitem__(index)


def tables(parent: Any, field: str, most: int = MOST_ENTRIES) -> list[Any]:
    """Return a vector of tables."""
    length = getattr(parent, f"{field}Length")()
    if length > most:
        raise ValueError(f"it has {length:,} {field.lower()}, and the limit is {most:,}")
    return [getattr(parent, field)(index) for index in range(length)]


def numbers(parent: Any, field: str, most: int = MAX_ELEMENTS) -> Array:
    """Return a vector of numbers. One that reaches outside the file raises `ValueError`."""
    length = getattr(parent, f"{field}Length")()
    if length > most:
        raise ValueError(f"a list of {length:,} numbers is longer than the limit of {most:,}")
    return getattr(parent, f"{field}AsNumpy")() if length else np.empty(0, np.int64)


def buffer(model: Any, index: int, file: bytes) -> memoryview:
    """Return the bytes of one of a model's buffers. Buffer 0 is always empty."""
    if not index:
        return memoryview(b"")
    if index >= model.BuffersLength():
        raise ValueError(f"it names buffer {index:,} of {model.BuffersLength():,}")
    stored = model.Buffers(index)
    if stored.Offset() <= 1:  # Only a file of over 2 GiB keeps its weights after the flatbuffer.
        return numbers(stored, "Data", len(file)).data
    if stored.Offset() + stored.Size() > len(file):
        raise ValueError("some of its weights lie past its end")
    return memoryview(file)[stored.Offset() :][: stored.Size()]


def field_offset(table: Table, index: int) -> int:
    """Return where a field lies in its table, or 0 if the file leaves it at its default."""
    return table.Offset(_VTABLE_HEADER + 2 * index)


def stated_fields(table: Table, kind: str) -> dict[str, Any]:
    """Return the fields of a table of options that are not at their defaults, in snake case.

    A field that is newer than the schema in the `tflite` package is listed by its number.
    """
    options = getattr(tflite, kind)()
    options.Init(table.Bytes, table.Pos)
    defaults, known = _schema(kind)
    values = {}
    for name, default in defaults.items():
        value = _field(options, name)
        if value != default:
            values[_snake_case(name)] = value
    vtable = table.Pos - struct.unpack_from("<i", table.Bytes, table.Pos)[0]
    fields = (struct.unpack_from("<H", table.Bytes, vtable)[0] - _VTABLE_HEADER) // 2
    for index in range(known, fields):
        if field_offset(table, index):
            values[f"field_{index + 1}"] = "set"
    return values


@cache
def _schema(kind: str) -> tuple[dict[str, Any], int]:
    """Return the default of each field of a kind of table, and how many fields it can have."""
    builder = flatbuffers.Builder()
    getattr(tflite, f"{kind}Start")(builder)
    count = len(builder.current_vtable)
    builder.Finish(builder.EndObject())
    empty = getattr(tflite, kind).GetRootAs(builder.Output(), 0)
    prefix = f"{kind}Add"
    names = [name.removeprefix(prefix) for name in dir(tflite) if name.startswith(prefix)]
    return {name: _field(empty, name) for name in names}, count


def _field(options: Any, name: str) -> Any:
    if hasattr(options, f"{name}Length"):
        return numbers(options, name, MOST_ENTRIES).tolist()
    return getattr(options, name)()


def _snake_case(name: str) -> str:
    return "".join(f"_{letter.lower()}" if letter.isupper() else letter for letter in name)[1:]


def require_whole(model: Any, file: bytes) -> None:
    """Raise `ValueError` if the file's end is missing, though its layers could be read.

    A flatbuffer does not state its length, so this visits the parts that nothing else reads.
    """
    _visit_unread_parts(model)
    # The label files are in a zip archive after the flatbuffer. Weights could pass for its mark.
    buffers = (np.asarray(buffer(model, index, file)) for index in range(model.BuffersLength()))
    start = np.frombuffer(file, np.uint8).ctypes.data
    ends = (data.ctypes.data - start + data.size for data in buffers if data.size)
    rest = bytes(memoryview(file)[max(ends, default=0) :])
    directory_end = rest.rfind(b"PK\x05\x06")
    if b"PK\x03\x04" in rest and not 0 <= directory_end <= len(rest) - _ZIP_END_BYTES:
        raise ValueError("the archive of its labels is cut short")


def _visit_unread_parts(model: Any) -> None:
    model.Description()
    numbers(model, "MetadataBuffer")
    for code in tables(model, "OperatorCodes"):
        code.Version()
    for entry in tables(model, "Metadata"):
        entry.Name()
        entry.Buffer()
    for signature in tables(model, "SignatureDefs"):
        signature.SignatureKey()
        for end in tables(signature, "Inputs") + tables(signature, "Outputs"):
            end.Name()
            end.TensorIndex()
    for subgraph in tables(model, "Subgraphs"):
        subgraph.Name()
