"""Tensors that did not come from us: from a file's own runtime, or saved from a framework."""

import importlib.util
import os
import sys
import zipfile
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from engine.errors import InputError, ModelError
from engine.graph import Graph
from engine.graph.ops import Array, show
from engine.model import Model

Oracle = Callable[[Sequence[Array]], dict[str, Array]]
"""From the inputs to real values, by the names that the graph has for the tensors."""
Start = Callable[[Path, Graph, Collection[str], bool], tuple[str, Oracle]]
MAX_SAVED_BYTES = 2**32


class Runtime(NamedTuple):
    title: str
    module: str
    suffixes: tuple[str, ...]
    start: Start


def start_runtime(
    name: str, model: Model, wanted: Collection[str], other_path: bool = False
) -> tuple[str, Oracle]:
    """Its title and version, and how to run the model's file, also for the `wanted` tensors.

    Each has an `other_path` through a quantised model, which shows how far it is from itself.
    """
    (title, module, suffixes, start), file, graph = RUNTIMES[name], model.files.network, model.graph
    if not file or file.suffix.lower() not in suffixes or graph.custom:
        raise InputError(
            f"{title} runs {' and '.join(suffixes)} files, and {model.name} is not one as it is. "
            "Save tensors from its own framework, and give --against FILE.npz."
        )
    if not importlib.util.find_spec(module):
        raise InputError(
            f"{title} is not installed. `pip install {module.replace('_', '-')}` adds it."
        )
    try:
        version, run = start(file, graph, wanted, other_path)
    except Exception as error:  # Each has errors of its own, with no common base.
        raise ModelError(f"{title} cannot open {file.name}: {error}") from error

    def oracle(arrays: Sequence[Array]) -> dict[str, Array]:
        try:
            found = run([*map(graph.as_declared, graph.inputs, arrays)])
        except Exception as error:
            raise ModelError(
                f"{title} cannot run {file.name} on {show(arrays[0].shape)}: {error}"
            ) from error
        return {name: _real(graph, name, array) for name, array in found.items()}

    return f"{title} {version}", oracle


def _real(graph: Graph, name: str, array: Array) -> Array:
    kind = graph.type(name)
    if not (kind.quantised and array.dtype.name in ("uint8", "int8")):
        return np.asarray(array, np.float32)
    return kind.unsigned.dequantise(
        array.view(np.uint8) ^ 0x80 if array.dtype == np.int8 else array
    )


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


def _exposing(file: Path, wanted: Collection[str]) -> tuple[bytes, list[str]]:
    """An ONNX file with these among its outputs, and the names of them all."""
    import onnx

    proto = onnx.load(file)
    made = {name for node in proto.graph.node for name in node.output}
    made -= {output.name for output in proto.graph.output}
    proto.graph.output.extend(onnx.ValueInfoProto(name=name) for name in wanted if name in made)
    return proto.SerializeToString(), [output.name for output in proto.graph.output]


def start_onnx_runtime(
    data: bytes, optimised: bool = True, exact: bool = True
) -> tuple[str, Callable[[dict[str, Array]], Any]]:
    """Its version, and how to run an ONNX file's bytes on the CPU.

    Unless it is `exact`, it takes its quickest instructions, which without VNNI saturate in the
    middle of a sum of integers.
    """
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.add_session_config_entry("session.x64quantprecision", str(int(exact)))
    if not optimised:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    try:
        session = onnxruntime.InferenceSession(data, options, ["CPUExecutionProvider"])
    except Exception:
        if exact:  # It then has no QLinearMatMul of two int8 tensors.
            return start_onnx_runtime(data, optimised, exact=False)
        raise
    return onnxruntime.__version__, lambda inputs: session.run(None, inputs)


def _onnx_runtime(
    file: Path, graph: Graph, wanted: Collection[str], unoptimised: bool
) -> tuple[str, Oracle]:
    data, names = _exposing(file, wanted)
    version, run = start_onnx_runtime(data, not unoptimised)
    return version, lambda arrays: dict(
        zip(names, run(dict(zip(graph.inputs, arrays, strict=True))), strict=True)
    )


def _openvino(
    file: Path, graph: Graph, wanted: Collection[str], defaults: bool
) -> tuple[str, Oracle]:
    """Its first path is in float32, without its transformations to integers."""
    sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]  # No reports.
    import openvino

    core, names = openvino.Core(), list(graph.results)
    read = core.read_model(file)
    for layer in read.get_ordered_ops():
        for port in layer.outputs():
            own = port.get_names() or {layer.get_friendly_name()}
            if name := next((name for name in own if name in wanted and name not in names), None):
                read.add_outputs(port)
                names.append(name)
    exact = {"INFERENCE_PRECISION_HINT": "f32", "LP_TRANSFORMS_MODE": "NO"}
    compiled = core.compile_model(read, "CPU", {} if defaults else exact)
    return openvino.__version__.partition("-")[0], lambda arrays: dict(
        zip(names, compiled(list(arrays)).to_tuple(), strict=True)
    )


def _litert(
    file: Path, graph: Graph, wanted: Collection[str], reference: bool
) -> tuple[str, Oracle]:
    """Its first path is XNNPACK, which keeps no inner tensor. Its own kernels give those."""
    from ai_edge_litert import __version__, interpreter

    from engine.formats.foreign.translation import PLANES
    from engine.formats.tflite import tensor_names

    kinds = interpreter.OpResolverType
    main = interpreter.Interpreter(
        str(file), experimental_op_resolver_type=kinds.BUILTIN_REF if reference else kinds.AUTO
    )
    main.allocate_tensors()
    inner = interpreter.Interpreter(str(file), experimental_preserve_all_tensors=True)
    try:
        inner.allocate_tensors()
    except RuntimeError:  # Only XNNPACK has MediaPipe's operator.
        wanted = ()
    names, places = tensor_names(file), dict[str, int]()
    for place, name in enumerate(names):
        places |= {own: place for own in (name, name + PLANES) if own in wanted}

    def invoke(runner: Any, arrays: Sequence[Array], taken: dict[str, int]) -> dict[str, Array]:
        for details, array in zip(runner.get_input_details(), arrays, strict=True):
            runner.set_tensor(details["index"], array)
        runner.invoke()
        found = {name: runner.get_tensor(place) for name, place in taken.items()}
        return {k: y.transpose(0, 3, 1, 2) if k.endswith(PLANES) else y for k, y in found.items()}

    outputs = {names[y["index"]]: y["index"] for y in main.get_output_details()}
    return (
        __version__,
        lambda arrays: (
            (invoke(inner, arrays, places) if places else {}) | invoke(main, arrays, outputs)
        ),
    )


RUNTIMES = {
    "onnxruntime": Runtime("ONNX Runtime", "onnxruntime", (".onnx",), _onnx_runtime),
    "openvino": Runtime("OpenVINO", "openvino", (".onnx", ".xml"), _openvino),
    "litert": Runtime("LiteRT", "ai_edge_litert", (".tflite",), _litert),
}
