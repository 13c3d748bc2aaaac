"""A TFLite file as a model."""

import struct
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tflite
from onnx import helper

from engine.errors import ModelError
from engine.formats.foreign.translation import Outline
from engine.formats.identify import reading
from engine.formats.importing.consumption import Inputs
from engine.formats.importing.stated_shapes import PartialShape
from engine.formats.importing.values import Value
from engine.formats.metadata import with_classes, with_metadata
from engine.formats.onnx.inputs import Input, fix_inputs
from engine.formats.onnx.reader import MAX_NODES
from engine.formats.tflite import arithmetic, images, movement
from engine.formats.tflite.flatbuffer import (
    MOST_ENTRIES,
    FileBytes,
    buffer,
    numbers,
    require_whole,
    tables,
)
from engine.formats.tflite.layer import Layer, in_planes, real_values, stored_values
from engine.formats.tflite.metadata import Metadata, read_metadata
from engine.formats.tflite.options import HARMLESS, POST_PROCESS, read_options
from engine.formats.tflite.tensors import Tensor
from engine.formats.ultralytics import trained_size
from engine.graph.graph import check_shape
from engine.graph.ops import Array, Size
from engine.graph.ops.base import require
from engine.graph.types import FLOAT
from engine.model import Model
from engine.origins import FILE, Clue
from engine.progress import Progress, silent
from engine.vision.preprocessing.presets import with_clue

MEANINGS = arithmetic.MEANINGS | images.MEANINGS | movement.MEANINGS
MAX_FILE_BYTES = 2**32
_COMPILED = {
    "edgetpu-custom-op": "Google's Edge TPU",
    "ethos-u": "Arm's Ethos-U, by Vela",
    "NeutronGraph": "NXP's Neutron NPU",
    "DISPATCH_OP": "an NPU, by LiteRT",
    "XC_": "XMOS's xcore",
    "vsi-npu": "VeriSilicon's NPU",
}
_NUMBERS = ("float16", "float32", "float64", "bool", "int8", "uint8", "int16", "int32", "int64")
_COPY_STORED_VALUES = {
    *movement.MEANINGS.keys() - {"CONCATENATION", "PACK", "RANK", "SHAPE", "ZEROS_LIKE"},
    "AVERAGE_POOL_2D", "MAX_POOL_2D", "MAXIMUM", "MINIMUM", "NEG", "REDUCE_MAX", "REDUCE_MIN",
    "RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR", "SELECT", "SELECT_V2", "TOPK_V2",
}  # fmt: skip
"""LiteRT does not requantise in these operators, even if their output has another scale."""


def read_tflite(path: Path, input_size: Size | None = None, progress: Progress = silent) -> Model:
    progress(f"Reading {path.name}", None)
    with reading(path):
        if path.stat().st_size > MAX_FILE_BYTES:
            raise ModelError(f"{path.name} is over 4 GiB, which is the limit.")
        file = FileBytes(path.read_bytes())
    if not file.startswith(b"TFL3", 4):
        raise ModelError(f"{path.name} is not a TFLite model: it lacks the mark TFL3.")
    try:
        root = tflite.Model.GetRootAs(file, 0)
        said = _metadata(root, file)
        outline, classes = _outline(root, file, path, input_size or trained_size(said.entries))
        require_whole(root, file)
    except (
        struct.error,
        ValueError,
        TypeError,
        LookupError,
        AttributeError,
        OverflowError,
        SyntaxError,
        RecursionError,
        RuntimeError,
    ) as error:
        cause = (
            error
            if type(error) is ValueError
            and "buffer" not in str(error)[:8]
            and "offset must" not in str(error)
            else "an offset or a size points outside it"
        )
        raise ModelError(
            f"{path.name} is truncated or damaged: {cause}. Download or export it again."
        ) from None
    model = outline.model(path, input_size, progress)
    model = with_clue(replace(model, producer="tflite"), Clue(said.pixels, FILE))
    model = with_metadata(model, said.entries)
    return with_classes(model, classes, said.labels)


def tensor_names(path: Path) -> list[str]:
    """Of a file that has been read, in the order of their numbers."""
    graph = tflite.Model.GetRootAs(path.read_bytes(), 0).Subgraphs(0)
    return _names(tables(graph, "Tensors", 4 * MAX_NODES))


def _names(tensors: Sequence[Any]) -> list[str]:
    """Unique ones. The converter joins those of all the layers that it fused with semicolons."""
    short = [(x.Name() or b"")[:1000].decode(errors="replace").partition(";")[0] for x in tensors]
    counts = Counter(short)
    return [name if name and counts[name] == 1 else f"{name}#{n}" for n, name in enumerate(short)]


def _outline(root: Any, file: bytes, path: Path, size: Size | None) -> tuple[Outline, int | None]:
    """With the classes of an SSD."""
    kinds = [_kind(code) for code in tables(root, "OperatorCodes")]
    for mark, accelerator in _COMPILED.items():
        if any(kind.startswith(mark) for kind in kinds):
            raise ModelError(
                f"{path.name} is compiled for {accelerator}, and only that can run it. Open the "
                ".tflite file that it was compiled from."
            )
    graph, outline, classes = tables(root, "Subgraphs")[0], Outline(), None
    sources = tables(graph, "Tensors", 4 * MAX_NODES)
    names = _names(sources)
    tensors = [
        Tensor.read(root, each, file, name) for each, name in zip(sources, names, strict=True)
    ]

    tensors = [tensor.with_details(tensors) for tensor in tensors]

    def ends(table: Any, field: str) -> list[Any]:
        indices = numbers(table, field, MOST_ENTRIES).tolist()
        return [None if index == -1 else tensors[index] for index in indices]

    for tensor in tensors:
        if len(tensor.data) or 0 in tensor.shape:
            outline.constants[tensor.name] = tensor.value
    for source in tables(graph, "Operators", MAX_NODES):
        kind, reads, writes = (
            kinds[source.OpcodeIndex()],
            ends(source, "Inputs"),
            ends(source, "Outputs"),
        )
        meaning = partial(_outputs, kind, source, reads, writes) if kind in MEANINGS else None
        outline.add(
            writes[0].name,
            kind,
            [x.name if x else "" for x in reads],
            [y.name for y in writes],
            meaning,
        )
        if kind == POST_PROCESS:
            classes = int(read_options(source, kind).get("num_classes", 0))
    inputs, outputs = ends(graph, "Inputs"), ends(graph, "Outputs")
    if not (inputs and outputs):
        raise ValueError("it has no input or no output")
    is_resized = any(_is_open(x, size) for x in inputs)

    def stated(tensor: Tensor) -> PartialShape:
        """A tensor's `shape` is only for the size at which the file was converted."""
        return tensor.signature or tuple(None if is_resized else size for size in tensor.shape)

    for tensor in tensors:
        outline.describe(tensor.name, stated(tensor))
    for y in outputs:
        dtype = y.dtype if y.dtype in _NUMBERS and not y.grid else "float32"
        outline.output(y.name, dtype, stated(y))
    outline.inputs = _inputs(inputs, outline, size)
    return outline, classes


def _kind(code: Any) -> str:
    number = max(code.BuiltinCode(), code.DeprecatedBuiltinCode())
    if number == tflite.BuiltinOperator.CUSTOM:
        return (code.CustomCode() or b"CUSTOM")[:100].decode(errors="replace")
    return tflite.BUILTIN_OPCODE2NAME.get(number, f"Operator {number}")


def _is_open(x: Tensor, size: Size | None) -> bool:
    """Return whether an image's size has to be chosen.

    The converter writes a dynamic size as 1 in `shape`. Any other number there is a default.
    """
    if len(x.shape) != 4 or len(x.signature) != 4:
        return False
    dynamic = [length for length, stated in zip(x.shape, x.signature, strict=True) if not stated]
    dynamic = dynamic if x.signature[0] else dynamic[1:]
    return bool(dynamic) and (size is not None or 1 in dynamic)


def _inputs(tensors: list[Tensor], outline: Outline, size: Size | None) -> list[Input]:
    codings = []
    for x in tensors:
        if x.dtype not in _NUMBERS:
            raise ModelError(f"Input '{x.name}' holds {x.dtype}, not real numbers.")
        check_shape(x.shape, f"Input '{x.name}'")
        coding, dtype = x.grid.type if x.grid else FLOAT, x.dtype
        if x.grid and not (coding.per_tensor and 0 < coding.scale[0] < np.inf):
            coding, dtype = FLOAT, "float32"  # It takes real values alone.
        codings.append(coding)
        kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        shape = (x.shape[0], *x.signature[1:]) if _is_open(x, size) else x.shape
        outline.proto.graph.input.append(helper.make_tensor_value_info(x.name, kind, shape))
    fixed = fix_inputs(outline.proto.graph, size)
    return [replace(x, coding=coding) for x, coding in zip(fixed, codings, strict=True)]


def _outputs(
    kind: str,
    source: Any,
    reads: list[Tensor | None],
    writes: list[Tensor],
    inputs: list[Value | None],
    steps: Array | None,
) -> list[Value]:
    for tensor in filter(None, (*reads, *writes)):
        require(not tensor.problem, tensor.problem)
    if kind in _COPY_STORED_VALUES:
        inputs = [_as_copied(x, tensor, writes[0]) for x, tensor in zip(inputs, reads, strict=True)]
    layer = Layer(read_options(source, kind), Inputs(inputs), steps, reads, writes)
    results = MEANINGS[kind](layer)
    results = results if isinstance(results, list) else [results]
    results = [layer.finished(y, tensor) for y, tensor in zip(results, writes, strict=False)]
    layer.options.require_consumed(HARMLESS, "option")
    layer.inputs.require_consumed()
    return results


def _as_copied(x: Value | None, source: Tensor | None, target: Tensor) -> Value | None:
    """Return what an input means once its stored integers are copied into the output."""
    if x is None or source is None or not source.is_quantised:
        return x
    if source.scale.shape == target.scale.shape:
        same_scale = np.allclose(source.scale, target.scale, rtol=1e-5, atol=0)
        if same_scale and np.array_equal(source.zero, target.zero):
            return x
    if source.scale.size > 1:  # These are weights on their way to a DEQUANTIZE.
        return x
    return in_planes(lambda _, x: real_values(stored_values(x, source), target), x)


def _metadata(root: Any, file: bytes) -> Metadata:
    entries = (each for each in tables(root, "Metadata") if each.Name() == b"TFLITE_METADATA")
    return read_metadata(
        next((bytes(buffer(root, each.Buffer(), file)) for each in entries), b""), file
    )
