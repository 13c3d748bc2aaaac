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
from engine.formats.metadata import with_classes, with_metadata
from engine.formats.onnx.inputs import Input, is_channels_last
from engine.formats.onnx.layer import Value
from engine.formats.onnx.reader import MAX_NODES
from engine.formats.tflite import arithmetic, images, movement
from engine.formats.tflite.layer import Layer, Meaning
from engine.formats.tflite.metadata import Metadata, read_metadata
from engine.formats.tflite.tensors import Tensor, buffer, numbers
from engine.graph.graph import check_shape
from engine.graph.ops import Array, Size
from engine.graph.types import FLOAT
from engine.model import Model
from engine.origins import FILE, Clue
from engine.progress import Progress, silent
from engine.vision.preprocess import with_clue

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
_MOST_ENDS = 4096
"""Of a layer's or the model's inputs or outputs."""


def read_tflite(path: Path, input_size: Size | None = None, progress: Progress = silent) -> Model:
    progress(f"Reading {path.name}", None)
    with reading(path):
        if path.stat().st_size > MAX_FILE_BYTES:
            raise ModelError(f"{path.name} is over 4 GiB, which is the limit.")
        file = path.read_bytes()
    if file[4:8] != b"TFL3":
        raise ModelError(f"{path.name} is not a TFLite model: it lacks the mark TFL3.")
    try:
        root = tflite.Model.GetRootAs(file, 0)
        (outline, classes), said = _outline(root, file, path), _metadata(root, file)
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
    return _names(_counted(graph, "Tensors", 4 * MAX_NODES))


def _names(tensors: Sequence[Any]) -> list[str]:
    """Unique ones. The converter joins those of all the layers that it fused with semicolons."""
    short = [(x.Name() or b"")[:1000].decode(errors="replace").partition(";")[0] for x in tensors]
    counts = Counter(short)
    return [name if name and counts[name] == 1 else f"{name}#{n}" for n, name in enumerate(short)]


def _counted(table: Any, field: str, most: int) -> list[Any]:
    if (length := getattr(table, f"{field}Length")()) > most:
        raise ValueError(f"it has {length:,} {field.lower()}, and the limit is {most:,}")
    return [getattr(table, field)(number) for number in range(length)]


def _outline(root: Any, file: bytes, path: Path) -> tuple[Outline, int | None]:
    """With the classes of an SSD."""
    kinds = [_kind(code) for code in _counted(root, "OperatorCodes", _MOST_ENDS)]
    for mark, accelerator in _COMPILED.items():
        if any(kind.startswith(mark) for kind in kinds):
            raise ModelError(
                f"{path.name} is compiled for {accelerator}, and only that can run it. Open the "
                ".tflite file that it was compiled from."
            )
    graph, outline, classes = _counted(root, "Subgraphs", _MOST_ENDS)[0], Outline(), None
    sources = _counted(graph, "Tensors", 4 * MAX_NODES)
    names = _names(sources)
    tensors = [
        Tensor.read(root, each, file, name) for each, name in zip(sources, names, strict=True)
    ]

    def ends(table: Any, field: str) -> list[Any]:
        return [None if n == -1 else tensors[n] for n in numbers(table, field, _MOST_ENDS).tolist()]

    for tensor in tensors:
        outline.describe(tensor.name, tensor.shape)
        if len(tensor.data) or 0 in tensor.shape:
            outline.constants[tensor.name] = tensor.value
    for source in _counted(graph, "Operators", MAX_NODES):
        kind, reads, writes = (
            kinds[source.OpcodeIndex()],
            ends(source, "Inputs"),
            ends(source, "Outputs"),
        )
        meaning = (
            partial(_outputs, MEANINGS[kind], source, reads, writes) if kind in MEANINGS else None
        )
        outline.add(
            writes[0].name,
            kind,
            [x.name if x else "" for x in reads],
            [y.name for y in writes],
            meaning,
        )
        if kind == images.POST_PROCESS:
            classes = int(
                images.post_process_options(source.CustomOptionsAsNumpy().tobytes())["num_classes"]
            )
    outline.inputs = [_input(x) for x in ends(graph, "Inputs")]
    for y in ends(graph, "Outputs"):
        outline.output(
            y.name, y.dtype if y.dtype in _NUMBERS and not y.grid else "float32", y.shape
        )
    if not (outline.inputs and outline.proto.graph.output):
        raise ValueError("it has no input or no output")
    return outline, classes


def _kind(code: Any) -> str:
    number = max(code.BuiltinCode(), code.DeprecatedBuiltinCode())
    if number == tflite.BuiltinOperator.CUSTOM:
        return (code.CustomCode() or b"CUSTOM")[:100].decode(errors="replace")
    return tflite.BUILTIN_OPCODE2NAME.get(number, f"Operator {number}")


def _input(x: Tensor) -> Input:
    if x.dtype not in _NUMBERS:
        raise ModelError(f"Input '{x.name}' holds {x.dtype}, not real numbers.")
    check_shape(x.shape, f"Input '{x.name}'")
    coding, dtype = x.grid.type if x.grid else FLOAT, x.dtype
    if x.grid and not (coding.per_tensor and 0 < coding.scale[0] < np.inf):
        coding, dtype = FLOAT, "float32"  # It takes real values alone.
    kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return Input(x.name, x.shape, kind, is_channels_last(x.shape), None, coding)


def _outputs(
    meaning: Meaning,
    source: Any,
    reads: list[Tensor | None],
    writes: list[Tensor],
    inputs: list[Value | None],
    steps: Array | None,
) -> list[Value]:
    layer = Layer(source, inputs, steps, reads, writes)
    results = meaning(layer)
    results = results if isinstance(results, list) else [results]
    return [layer.finished(y, tensor) for y, tensor in zip(results, writes, strict=False)]


def _metadata(root: Any, file: bytes) -> Metadata:
    entries = (
        each for each in _counted(root, "Metadata", _MOST_ENDS) if each.Name() == b"TFLITE_METADATA"
    )
    return read_metadata(
        next((bytes(buffer(root, each.Buffer(), file)) for each in entries), b""), file
    )
