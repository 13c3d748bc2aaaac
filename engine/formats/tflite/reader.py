"""Read a TFLite file as a model."""

import struct
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tflite

from engine.errors import ModelError
from engine.formats.identify import reading
from engine.formats.importing.assembly import build_model
from engine.formats.importing.inputs import ModelInput, fixed_input, usual_size
from engine.formats.importing.source import MAX_SOURCE_LAYERS, SourceGraph, SourceLayer
from engine.formats.importing.translation import Translation
from engine.formats.metadata import with_classes, with_metadata
from engine.formats.tflite.flatbuffer import (
    MOST_ENTRIES,
    FileBytes,
    buffer,
    numbers,
    require_whole,
    tables,
)
from engine.formats.tflite.metadata import Metadata, read_metadata
from engine.formats.tflite.operators import IMPORTERS, import_operator
from engine.formats.tflite.options import POST_PROCESS, read_options
from engine.formats.tflite.tensors import Tensor
from engine.formats.ultralytics import trained_size
from engine.graph.ops import Size
from engine.graph.types import FLOAT
from engine.model import Model
from engine.origins import FILE, Clue
from engine.progress import Progress, silent
from engine.vision.preprocessing.presets import with_clue

MAX_FILE_BYTES = 2**32
_MAX_TENSORS = 4 * MAX_SOURCE_LAYERS
_LONGEST_NAME = 1000

_ACCELERATORS = {
    "edgetpu-custom-op": "Google's Edge TPU",
    "ethos-u": "Arm's Ethos-U, by Vela",
    "NeutronGraph": "NXP's Neutron NPU",
    "DISPATCH_OP": "an NPU, by LiteRT",
    "XC_": "XMOS's xcore",
    "vsi-npu": "VeriSilicon's NPU",
}
"""The prefixes of the custom operators that hold a network compiled for an accelerator."""

_NUMBERS = ("float16", "float32", "float64", "bool", "int8", "uint8", "int16", "int32", "int64")

_DAMAGE = (
    struct.error,
    ValueError,
    TypeError,
    LookupError,
    AttributeError,
    OverflowError,
    SyntaxError,
    RecursionError,
    RuntimeError,
)
"""A flatbuffer is not validated, so reading a damaged one can raise any of these."""


def read_tflite(path: Path, input_size: Size | None = None, progress: Progress = silent) -> Model:
    """Read a model. A file of a fixed size is rebuilt for `input_size`, a width and a height."""
    progress(f"Reading {path.name}", None)
    with reading(path):
        if path.stat().st_size > MAX_FILE_BYTES:
            raise ModelError(f"{path.name} is over 4 GiB, which is the limit.")
        file = FileBytes(path.read_bytes())
    if not file.startswith(b"TFL3", 4):
        raise ModelError(f"{path.name} is not a TFLite model: it lacks the mark TFL3.")
    try:
        root = tflite.Model.GetRootAs(file, 0)
        metadata = _metadata(root, file)
        source, classes = _source(root, file, path, input_size or trained_size(metadata.entries))
        require_whole(root, file)
    except _DAMAGE as error:
        raise ModelError(
            f"{path.name} is truncated or damaged: {_cause(error)}. Download or export it again."
        ) from None
    model = build_model(Translation(source), input_size, progress)
    model = with_clue(replace(model, producer="tflite"), Clue(metadata.pixels, FILE))
    return with_classes(with_metadata(model, metadata.entries), classes, metadata.labels)


def tensor_names(path: Path) -> list[str]:
    """Return the names that `read_tflite` gives a valid file's tensors, by their indices."""
    graph = tflite.Model.GetRootAs(path.read_bytes(), 0).Subgraphs(0)
    return _unique_names(tables(graph, "Tensors", _MAX_TENSORS))


def _cause(error: Exception) -> str:
    """Describe damage. Only our own `ValueError`s have a message for users; NumPy's have not."""
    text = str(error)
    is_ours = type(error) is ValueError and "buffer" not in text[:8] and "offset must" not in text
    return text if is_ours else "an offset or a size points outside it"


def _unique_names(tensors: Sequence[Any]) -> list[str]:
    """Name the tensors. The converter joins the names of fused layers, and we keep the first."""
    full = [(tensor.Name() or b"")[:_LONGEST_NAME].decode(errors="replace") for tensor in tensors]
    names = [name.partition(";")[0] for name in full]
    counts = Counter(names)
    return [name if name and counts[name] == 1 else f"{name}#{n}" for n, name in enumerate(names)]


def _source(
    root: Any, file: bytes, path: Path, size: Size | None
) -> tuple[SourceGraph, int | None]:
    """Describe the file's first subgraph. If it ends as an SSD, return its classes' count too."""
    kinds = [_operator_name(code) for code in tables(root, "OperatorCodes")]
    _refuse_if_compiled(kinds, path)
    graph = tables(root, "Subgraphs")[0]
    tensors = _tensors(root, graph, file)

    def tensors_of(table: Any, field: str) -> list[Any]:
        indices = numbers(table, field, MOST_ENTRIES).tolist()
        return [None if index == -1 else tensors[index] for index in indices]

    source = SourceGraph(path)
    source.constants = {x.name: x.value for x in tensors if x.is_constant or 0 in x.shape}
    for variable in (x for x in tensors if x.source.IsVariable() and not x.is_constant):
        source.constants[variable.name] = partial(np.zeros, variable.shape, np.float32)
    classes = None
    for operator in tables(graph, "Operators", MAX_SOURCE_LAYERS):
        kind = kinds[operator.OpcodeIndex()]
        reads = tensors_of(operator, "Inputs")
        writes = tensors_of(operator, "Outputs")
        importer = partial(import_operator, kind, operator, reads, writes)
        source.layers.append(
            SourceLayer(
                writes[0].name,
                kind,
                tuple(x.name if x else "" for x in reads),
                tuple(y.name for y in writes),
                importer if kind in IMPORTERS else None,
            )
        )
        if kind == POST_PROCESS:
            classes = int(read_options(operator, kind).get("num_classes", 0))

    inputs = tensors_of(graph, "Inputs")
    outputs = tensors_of(graph, "Outputs")
    if not (inputs and outputs):
        raise ValueError("it has no input or no output")
    is_resized = any(_has_open_size(x, size) for x in inputs)
    for tensor in tensors:
        # A tensor's `shape` holds only for the size at which the file was converted.
        stated = tensor.signature or tuple(None if is_resized else n for n in tensor.shape)
        if stated:
            source.shapes[tensor.name] = stated
    source.outputs = [y.name for y in outputs]
    source.output_types = {
        y.name: y.dtype for y in outputs if y.dtype in _NUMBERS and not y.quantiser
    }
    default_size = usual_size(y.shape for y in outputs)
    source.inputs = [_input(x, size, default_size) for x in inputs]
    return source, classes


def _operator_name(code: Any) -> str:
    number = max(code.BuiltinCode(), code.DeprecatedBuiltinCode())
    if number == tflite.BuiltinOperator.CUSTOM:
        return (code.CustomCode() or b"CUSTOM")[:100].decode(errors="replace")
    return tflite.BUILTIN_OPCODE2NAME.get(number, f"Operator {number}")


def _refuse_if_compiled(kinds: list[str], path: Path) -> None:
    for prefix, accelerator in _ACCELERATORS.items():
        if any(kind.startswith(prefix) for kind in kinds):
            raise ModelError(
                f"{path.name} is compiled for {accelerator}, and only that can run it. Open the "
                ".tflite file that it was compiled from."
            )


def _tensors(root: Any, graph: Any, file: bytes) -> list[Tensor]:
    stored = tables(graph, "Tensors", _MAX_TENSORS)
    named = zip(stored, _unique_names(stored), strict=True)
    tensors = [Tensor.read(root, table, file, name) for table, name in named]
    return [tensor.with_details(tensors) for tensor in tensors]


def _has_open_size(x: Tensor, size: Size | None) -> bool:
    """Return whether an image's size has to be chosen.

    The converter writes a dynamic size as 1 in `shape`. Any other number there is a default.
    """
    if len(x.shape) != 4 or len(x.signature) != 4:
        return False
    dynamic = [x.shape[axis] for axis in (1, 2, 3) if x.signature[axis] is None]
    return bool(dynamic) and (size is not None or 1 in dynamic)


def _input(x: Tensor, size: Size | None, default_size: Size) -> ModelInput:
    if x.dtype not in _NUMBERS:
        raise ModelError(f"Input '{x.name}' holds {x.dtype}, not real numbers.")
    kind = x.quantiser.type if x.quantiser else FLOAT
    dtype = x.dtype
    if x.quantiser and not (kind.per_tensor and 0 < kind.scale[0] < np.inf):
        kind = FLOAT  # The device cannot take such integers, so the model takes real values.
        dtype = "float32"
    shape = (x.shape[0], *x.signature[1:]) if _has_open_size(x, size) else x.shape
    return replace(fixed_input(x.name, dtype, shape, size, default_size), type=kind)


def _metadata(root: Any, file: bytes) -> Metadata:
    entries = [each for each in tables(root, "Metadata") if each.Name() == b"TFLITE_METADATA"]
    flatbuffer = bytes(buffer(root, entries[0].Buffer(), file)) if entries else b""
    return read_metadata(flatbuffer, file)
