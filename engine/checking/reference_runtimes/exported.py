"""Other engines, which run a model's ONNX export on the host's CPU."""

import importlib.util
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from engine.checking.reference_runtimes.runtimes import start_onnx_runtime
from engine.errors import ModelError
from engine.graph import Graph
from engine.graph.ops import Array
from engine.graph.reference import evaluate, relative_error
from engine.model import Model
from engine.tolerances import TOLERANCES

Run = Callable[[Sequence[Array]], Sequence[Array]]
Start = Callable[[bytes, Graph], tuple[str, Run]]
"""Loads an ONNX file's bytes. Returns the engine's version, and how to run it."""


def installed() -> dict[str, Start]:
    engines: dict[str, Start] = {"OpenCV dnn": _start_opencv}
    return engines | ({"ONNX Runtime": _start_onnx_runtime} if has_onnx_runtime() else {})


def has_onnx_runtime() -> bool:
    return importlib.util.find_spec("onnxruntime") is not None


def export_distance(model: Model) -> tuple[float, float]:
    """How far ONNX Runtime's outputs for the export are from the reference's, and the limit."""
    body, random = model.graph, np.random.default_rng(0)
    if body.tail:  # Rounding reorders near ties, so what goes into the tail is compared.
        declared = {name: kind for name, kind in body.declared.items() if name in body.inputs}
        body = replace(body, tail=None, declared=declared)
    kinds = [np.dtype(body.declared.get(name, "float32")) for name in body.inputs]
    arrays = [
        (random.random(body.shapes[name]) * (100 if kind.kind in "iu" else 1)).astype(kind)
        for name, kind in zip(body.inputs, kinds, strict=True)
    ]
    data = as_onnx(model, body)
    try:
        inputs = dict(zip(body.inputs, arrays, strict=True))
        outputs, *other = (
            start_onnx_runtime(data, path)[1](inputs)
            for path in (True, False)[: 1 + body.quantised]
        )
    except Exception as error:
        raise ModelError(f"ONNX Runtime cannot run the exported model: {error}") from error
    given = (x if body.type(name).quantised else x.astype(np.float32) for name, x in inputs.items())
    limit = (
        max(TOLERANCES["int8"].network, 2 * distance(other[0], outputs))
        if other
        else TOLERANCES["fp32"].network
    )
    return distance(outputs, evaluate(body, *given)), limit


def as_onnx(model: Model, graph: Graph) -> bytes:
    from engine.formats.onnx import to_onnx

    return to_onnx(replace(model, graph=graph)).SerializeToString()


def distance(outputs: Sequence[Array], expected: Sequence[Array]) -> float:
    pairs = zip(outputs, expected, strict=True)
    return float(np.max([relative_error(y.reshape(e.shape), e) for y, e in pairs]))


def _start_opencv(data: bytes, graph: Graph) -> tuple[str, Run]:
    import cv2

    cv2.ocl.setUseOpenCL(False)
    network = cv2.dnn.readNetFromONNX(np.frombuffer(data, np.uint8))

    def run(arrays: Sequence[Array]) -> Sequence[Array]:
        for name, array in zip(graph.inputs, arrays, strict=True):
            network.setInput(array, name)
        return network.forward(list(graph.outputs))

    return cv2.__version__, run


def _start_onnx_runtime(data: bytes, graph: Graph) -> tuple[str, Run]:
    version, run = start_onnx_runtime(data, exact=False)
    return version, lambda arrays: run(dict(zip(graph.inputs, arrays, strict=True)))
