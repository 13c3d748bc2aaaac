"""Tensors that did not come from us: from a file's own runtime, or saved from a framework."""

import importlib.util
import io
import os
import sys
import zipfile
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from engine.errors import InputError, ModelError
from engine.graph.ops import Array, show
from engine.model import Model

Oracle = Callable[[Sequence[Array]], Mapping[str, Array]]
"""From the inputs to tensors by their names in the file."""

RUNTIMES = {
    "onnxruntime": ("ONNX Runtime", "onnxruntime", (".onnx",)),
    "openvino": ("OpenVINO", "openvino", (".onnx", ".xml")),
    "litert": ("LiteRT", "ai_edge_litert", (".tflite",)),
}
"""Each one's title, module and the files that it runs."""
MAX_SAVED_BYTES = 2**32


def start_runtime(name: str, model: Model, wanted: Collection[str]) -> tuple[str, Oracle]:
    """Its title and version, and how to run the model's file, also for the `wanted` tensors."""
    (title, module, suffixes), file = RUNTIMES[name], model.files.network
    if not file or file.suffix.lower() not in suffixes or model.graph.custom:
        raise InputError(
            f"{title} runs {' and '.join(suffixes)} files, and {model.name} is not one as it is. "
            "Save tensors from its own framework, and give --against FILE.npz."
        )
    if not importlib.util.find_spec(module):
        raise InputError(
            f"{title} is not installed. `pip install {module.replace('_', '-')}` adds it."
        )
    proto = _exposing(file, wanted)
    try:
        start = start_onnx_runtime if name == "onnxruntime" else _start_openvino
        version, run = start(proto.SerializeToString())
    except Exception as error:  # Each has errors of its own, with no common base.
        raise ModelError(f"{title} cannot open {file.name}: {error}") from error

    def oracle(arrays: Sequence[Array]) -> Mapping[str, Array]:
        graph = model.graph
        inputs = zip(graph.inputs, arrays, strict=True)
        try:
            outputs = run({x: array.astype(graph.declared.get(x, "f4")) for x, array in inputs})
        except Exception as error:
            raise ModelError(
                f"{title} cannot run {file.name} on {show(arrays[0].shape)}: {error}"
            ) from error
        return dict(zip((output.name for output in proto.graph.output), outputs, strict=True))

    return f"{title} {version}", oracle


def read_saved(path: Path) -> dict[str, Array]:
    """No pickle is loaded."""
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_SAVED_BYTES:
                raise ValueError(f"it holds over {MAX_SAVED_BYTES >> 30} GB, which is the limit")
        with np.load(path, allow_pickle=False) as arrays:
            return {key: np.asarray(arrays[key], np.float32) for key in arrays}
    except (OSError, ValueError, TypeError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(f"Cannot read arrays of numbers from {path}: {error}") from None


def _exposing(file: Path, wanted: Collection[str]) -> Any:
    import onnx

    proto = onnx.load(file)
    made = {name for node in proto.graph.node for name in node.output}
    made -= {output.name for output in proto.graph.output}
    proto.graph.output.extend(onnx.ValueInfoProto(name=name) for name in wanted if name in made)
    return proto


def start_onnx_runtime(data: bytes) -> tuple[str, Callable[[dict[str, Array]], Any]]:
    """Its version, and how to run an ONNX file's bytes on the CPU."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(data, options, ["CPUExecutionProvider"])
    return onnxruntime.__version__, lambda inputs: session.run(None, inputs)


def _start_openvino(data: bytes) -> tuple[str, Callable[[dict[str, Array]], Any]]:
    sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]  # No reports.
    import openvino

    core = openvino.Core()
    read = core.read_model(io.BytesIO(data))
    compiled = core.compile_model(read, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    return openvino.__version__.partition("-")[0], lambda inputs: compiled(inputs).to_tuple()
