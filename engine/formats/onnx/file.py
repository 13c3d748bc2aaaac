"""Read an ONNX file's structure at once, and each of its weights only when it is needed.

`onnx.load` would hold three copies of the weights, and hold Python's lock while it parses them.
"""

import math
import mmap
from pathlib import Path

import numpy as np
import onnx
from google.protobuf.message import DecodeError, Message  # type: ignore[import-untyped]

from engine.errors import ModelError, why_unreadable
from engine.graph.graph import MAX_ELEMENTS
from engine.graph.ops import Array, show

MAX_FILE_BYTES = 2**31
"""The limit of protocol buffers. Larger models keep their weights in side files."""

Span = tuple[int, int]
"""The start and the end of a part of a file."""


def read_structure(path: Path) -> onnx.ModelProto:
    """Read a model in which each stored weight is replaced by its location in the file."""
    model = onnx.ModelProto()
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise ModelError(f"{path.name} is over 2 GiB, the limit of an ONNX file.")
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            for graph in _parse_except("graph", model, data, (0, len(data))):
                for stored in _parse_except("initializer", model.graph, data, graph):
                    tensor = model.graph.initializer.add()
                    for start, end in _parse_except("raw_data", tensor, data, stored)[-1:]:
                        tensor.data_location = tensor.EXTERNAL
                        del tensor.external_data[:]
                        tensor.external_data.add(key="offset", value=str(start))
                        tensor.external_data.add(key="length", value=str(end - start))
    except OSError as error:
        raise ModelError(f"Cannot read {path}: {why_unreadable(error)}.") from error
    except EOFError:
        raise ModelError(
            f"{path.name} ends too early: it is a truncated download, or no ONNX model. "
            "Download or export it again."
        ) from None
    except (DecodeError, ValueError) as error:
        raise ModelError(f"{path.name} is not an ONNX model, or is damaged.") from error
    if not model.graph.output:
        raise ModelError(f"{path.name} is not an ONNX model: it holds no graph with outputs.")
    return model


def read_tensor(tensor: onnx.TensorProto, model_path: Path) -> Array:
    """Read a stored tensor in its own type, from the model's file or from a side file."""
    count = math.prod(tensor.dims)
    if not 0 <= count <= MAX_ELEMENTS:
        shape = show(tuple(tensor.dims))
        raise ModelError(f"'{tensor.name}' is {shape}; the limit is {MAX_ELEMENTS:,} elements")
    if tensor.data_location != tensor.EXTERNAL:
        return onnx.numpy_helper.to_array(tensor)
    entries = {entry.key: entry.value for entry in tensor.external_data}
    path = model_path.parent / entries.get("location", model_path.name)
    offset = entries.get("offset", 0)
    dtype = np.dtype(onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type))
    bits = {"int4": 4, "uint4": 4, "float4_e2m1fn": 4, "int2": 2, "uint2": 2}.get(dtype.name)
    size = math.ceil(count * bits / 8) if bits else count * dtype.itemsize
    if int(entries.get("length", size)) != size or int(offset) + size > path.stat().st_size:
        raise ModelError(f"{path.name} is truncated or damaged: it lacks some of the weights")
    if bits:
        packed = np.fromfile(path, np.uint8, size, offset=int(offset)).tobytes()
        own = onnx.TensorProto(dims=tensor.dims, data_type=tensor.data_type, raw_data=packed)
        return onnx.numpy_helper.to_array(own)
    return np.fromfile(path, dtype, count, offset=int(offset)).reshape(tensor.dims)


def side_file_problem(tensor: onnx.TensorProto, model_path: Path) -> str | None:
    """Return why the side file that holds a tensor cannot be used, if it cannot."""
    location = {entry.key: entry.value for entry in tensor.external_data}.get("location")
    if location is None:
        return None
    path = (model_path.parent / location).resolve()
    # Download caches link a model and its side file into one folder of blobs.
    folders = (model_path.parent.resolve(), model_path.resolve().parent)
    if not any(path.is_relative_to(folder) for folder in folders):
        return f"The side file {location} lies outside the model's folder, so it is not read."
    if not path.is_file():
        return f"The side file {location} is missing. Put it beside {model_path.name}."
    return None


def _parse_except(field: str, message: Message, data: mmap.mmap, span: Span) -> list[Span]:
    """Parse a span of the file into `message`, except for one field, whose spans are returned."""
    wanted = message.DESCRIPTOR.fields_by_name[field].number
    position, end = span
    spans = []
    rest = []
    while position < end:
        tag, body = _varint(data, position)
        number, wire_type = divmod(tag, 8)
        if not number or wire_type not in (0, 1, 2, 5):
            raise DecodeError
        if wire_type == 2:
            length, body = _varint(data, body)
        else:
            length = {1: 8, 5: 4}.get(wire_type) or _varint(data, body)[1] - body
        if body + length > end:
            raise EOFError
        if (number, wire_type) == (wanted, 2):
            spans.append((body, body + length))
        else:
            rest.append(data[position : body + length])
        position = body + length
    message.MergeFromString(b"".join(rest))
    return spans


def _varint(data: mmap.mmap, position: int) -> tuple[int, int]:
    """Read a variable-length integer, and return it with the position after it."""
    value = 0
    for index, byte in enumerate(data[position : position + 10]):
        value |= (byte & 127) << 7 * index
        if byte < 128:
            return value, position + index + 1
    raise EOFError
