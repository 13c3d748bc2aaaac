"""Start ONNX Runtime, OpenVINO, LiteRT or OpenCV's dnn on the host's CPU, behind one interface."""

import importlib.util
import os
import sys
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from engine.errors import InputError, ModelError
from engine.graph import Graph
from engine.graph.ops import Array, show
from engine.model import Model

Tensors = dict[str, Array]
"""Arrays by the names that the model's graph has for them."""


@dataclass(frozen=True)
class RuntimeSession:
    """A model that another runtime has loaded."""

    title: str
    """The runtime's name and version."""
    run: Callable[[Sequence[Array]], Tensors]
    """Takes the graph's inputs in order. Returns its outputs, and any inner tensors asked for."""


@dataclass(frozen=True)
class Runtime:
    """A runtime that can open some kinds of model file."""

    title: str
    module: str
    suffixes: tuple[str, ...]
    open: Callable[[Path, Graph, Collection[str], bool], RuntimeSession]
    """Takes the file, its graph, the inner tensors to return, and the `second_path` flag."""


def start_runtime(
    name: str, model: Model, inner_tensors: Collection[str] = (), second_path: bool = False
) -> RuntimeSession:
    """Load a model's own file in one of `RUNTIMES`. The session takes and returns real values.

    Every runtime has a second way to compute a quantised model. The difference between its two
    paths shows how closely anything can be expected to agree with it.
    """
    runtime = RUNTIMES[name]
    file = model.files.network
    graph = model.graph
    if not file or file.suffix.lower() not in runtime.suffixes or graph.custom:
        raise InputError(
            f"{runtime.title} runs {' and '.join(runtime.suffixes)} files, and {model.name} is not "
            "one as it is. Save tensors from its own framework, and give --against FILE.npz."
        )
    if not importlib.util.find_spec(runtime.module):
        package = runtime.module.replace("_", "-")
        raise InputError(f"{runtime.title} is not installed. `pip install {package}` adds it.")
    try:
        session = runtime.open(file, graph, inner_tensors, second_path)
    except Exception as error:  # Each runtime has errors of its own, with no common base class.
        raise ModelError(f"{runtime.title} cannot open {file.name}: {error}") from error

    def run(arrays: Sequence[Array]) -> Tensors:
        try:
            tensors = session.run([*map(graph.as_declared, graph.inputs, arrays)])
        except Exception as error:
            raise ModelError(
                f"{runtime.title} cannot run {file.name} on {show(arrays[0].shape)}: {error}"
            ) from error
        return {name: _real_values(graph, name, array) for name, array in tensors.items()}

    return RuntimeSession(session.title, run)


def has_onnx_runtime() -> bool:
    return importlib.util.find_spec("onnxruntime") is not None


def start_onnx_runtime(
    data: bytes, graph: Graph, *, optimised: bool = True, exact: bool = True
) -> RuntimeSession:
    """Load the bytes of an ONNX file in ONNX Runtime.

    Unless it is `exact`, it uses its fastest int8 instructions. On a CPU without VNNI, those
    saturate in the middle of a sum.
    """
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # Only fatal errors are logged.
    options.add_session_config_entry("session.x64quantprecision", "1" if exact else "0")
    if not optimised:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    try:
        session = onnxruntime.InferenceSession(data, options, ["CPUExecutionProvider"])
    except Exception:
        if exact:  # The exact mode has no QLinearMatMul of two int8 tensors.
            return start_onnx_runtime(data, graph, optimised=optimised, exact=False)
        raise
    output_names = [output.name for output in session.get_outputs()]

    def run(arrays: Sequence[Array]) -> Tensors:
        outputs = session.run(None, dict(zip(graph.inputs, arrays, strict=True)))
        return dict(zip(output_names, outputs, strict=True))

    return RuntimeSession(f"ONNX Runtime {onnxruntime.__version__}", run)


def start_opencv(data: bytes, graph: Graph) -> RuntimeSession:
    """Load the bytes of an ONNX file in OpenCV's dnn module, without OpenCL."""
    import cv2

    cv2.ocl.setUseOpenCL(False)
    network = cv2.dnn.readNetFromONNX(np.frombuffer(data, np.uint8))

    def run(arrays: Sequence[Array]) -> Tensors:
        for name, array in zip(graph.inputs, arrays, strict=True):
            network.setInput(array, name)
        return dict(zip(graph.outputs, network.forward(list(graph.outputs)), strict=True))

    return RuntimeSession(f"OpenCV dnn {cv2.__version__}", run)


def _real_values(graph: Graph, name: str, array: Array) -> Array:
    """Return a runtime's tensor as float32, dequantised if it has 8 bits."""
    tensor_type = graph.type(name)
    if not (tensor_type.quantised and array.dtype.name in ("uint8", "int8")):
        return np.asarray(array, np.float32)
    unsigned = array.view(np.uint8) ^ 0x80 if array.dtype == np.int8 else array
    return tensor_type.unsigned.dequantise(unsigned)


def _open_in_onnx_runtime(
    file: Path, graph: Graph, inner_tensors: Collection[str], second_path: bool
) -> RuntimeSession:
    """Open a file in ONNX Runtime. Its second path has graph optimisations turned off."""
    import onnx

    proto = onnx.load(file)
    hidden = {name for node in proto.graph.node for name in node.output}
    hidden -= {output.name for output in proto.graph.output}
    exposed = [name for name in dict.fromkeys(inner_tensors) if name in hidden]
    proto.graph.output.extend(onnx.ValueInfoProto(name=name) for name in exposed)
    return start_onnx_runtime(proto.SerializeToString(), graph, optimised=not second_path)


def _open_in_openvino(
    file: Path, graph: Graph, inner_tensors: Collection[str], second_path: bool
) -> RuntimeSession:
    """Open a file in OpenVINO. Its first path is all float32, and its second is its default."""
    # With this entry, importing its telemetry fails, so it sends no usage reports.
    sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]
    import openvino

    core = openvino.Core()
    model = core.read_model(file)
    output_names = list(graph.results)
    for layer in model.get_ordered_ops():
        for port in layer.outputs():
            for name in port.get_names() or {layer.get_friendly_name()}:
                if name in inner_tensors and name not in output_names:
                    model.add_outputs(port)
                    output_names.append(name)
                    break
    in_float32 = {"INFERENCE_PRECISION_HINT": "f32", "LP_TRANSFORMS_MODE": "NO"}
    compiled = core.compile_model(model, "CPU", {} if second_path else in_float32)

    def run(arrays: Sequence[Array]) -> Tensors:
        return dict(zip(output_names, compiled(list(arrays)).to_tuple(), strict=True))

    return RuntimeSession(f"OpenVINO {openvino.__version__.partition('-')[0]}", run)


def _open_in_litert(
    file: Path, graph: Graph, inner_tensors: Collection[str], second_path: bool
) -> RuntimeSession:
    """Open a file in LiteRT. Its first path is XNNPACK, and its second the reference kernels.

    XNNPACK keeps no inner tensors, so a second interpreter computes those.
    """
    from ai_edge_litert import __version__
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    from engine.formats.importing.translation import CHANNELS_FIRST
    from engine.formats.tflite import tensor_names

    resolver = OpResolverType.BUILTIN_REF if second_path else OpResolverType.AUTO
    content = file.read_bytes()  # On Windows, LiteRT opens only ASCII paths.
    main = Interpreter(model_content=content, experimental_op_resolver_type=resolver)
    main.allocate_tensors()
    preserving = Interpreter(model_content=content, experimental_preserve_all_tensors=True)
    try:
        preserving.allocate_tensors()
    except RuntimeError:  # Only XNNPACK implements MediaPipe's custom operator.
        inner_tensors = ()

    # The graph has a tensor under the file's name, or channels first with a suffix after it.
    names = tensor_names(file)
    inner_indices = {
        graph_name: index
        for index, name in enumerate(names)
        for graph_name in (name, name + CHANNELS_FIRST)
        if graph_name in inner_tensors
    }
    output_indices = {names[each["index"]]: each["index"] for each in main.get_output_details()}

    def invoke(interpreter: Any, arrays: Sequence[Array], indices: dict[str, int]) -> Tensors:
        for details, array in zip(interpreter.get_input_details(), arrays, strict=True):
            interpreter.set_tensor(details["index"], array)
        interpreter.invoke()
        tensors = {}
        for name, index in indices.items():
            tensor = interpreter.get_tensor(index)
            tensors[name] = (
                tensor.transpose(0, 3, 1, 2) if name.endswith(CHANNELS_FIRST) else tensor
            )
        return tensors

    def run(arrays: Sequence[Array]) -> Tensors:
        inner = invoke(preserving, arrays, inner_indices) if inner_indices else {}
        return inner | invoke(main, arrays, output_indices)

    return RuntimeSession(f"LiteRT {__version__}", run)


RUNTIMES = {
    "onnxruntime": Runtime("ONNX Runtime", "onnxruntime", (".onnx",), _open_in_onnx_runtime),
    "openvino": Runtime("OpenVINO", "openvino", (".onnx", ".xml"), _open_in_openvino),
    "litert": Runtime("LiteRT", "ai_edge_litert", (".tflite",), _open_in_litert),
}
"""The runtimes that `verify --against` can name."""
