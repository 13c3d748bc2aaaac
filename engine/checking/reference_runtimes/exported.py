"""Run a model's ONNX export in another runtime, and compare the outputs with the reference."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from engine.checking.reference_runtimes.runtimes import Tensors, start_onnx_runtime
from engine.errors import ModelError
from engine.graph import Graph
from engine.graph.ops import Array
from engine.graph.reference import evaluate
from engine.model import Model
from engine.tolerances import TOLERANCES, TensorAgreement, largest_error, quantised_limit

_LARGEST_RANDOM_INTEGER = 100


def check_export(model: Model) -> TensorAgreement:
    """Compare ONNX Runtime's outputs for the export with the reference's, on a random input."""
    graph = model.graph
    if graph.tail:  # Rounding reorders near ties, so the host layers' inputs are compared.
        declared = {name: dtype for name, dtype in graph.declared.items() if name in graph.inputs}
        graph = replace(graph, tail=None, declared=declared)
    arrays = _random_inputs(graph)
    data = exported_bytes(model, graph)
    limit = TOLERANCES["fp32"].network
    try:
        outputs = start_onnx_runtime(data, graph).run(arrays)
        if graph.quantised:
            unoptimised = start_onnx_runtime(data, graph, optimised=False).run(arrays)
            limit = quantised_limit(largest_error(unoptimised.values(), outputs.values()))
    except Exception as error:
        raise ModelError(f"ONNX Runtime cannot run the exported model: {error}") from error
    inputs = [
        array if graph.type(name).quantised else array.astype(np.float32)
        for name, array in zip(graph.inputs, arrays, strict=True)
    ]
    return TensorAgreement(output_error(outputs, evaluate(graph, *inputs)), limit)


def exported_bytes(model: Model, graph: Graph) -> bytes:
    """Return the ONNX file of a model with `graph` in place of its own."""
    from engine.formats.onnx import to_onnx

    return to_onnx(replace(model, graph=graph)).SerializeToString()


def output_error(outputs: Tensors, expected: Sequence[Array]) -> float:
    """Return the error of a runtime's worst output. OpenCV may add or drop axes of length one."""
    pairs = zip(outputs.values(), expected, strict=True)
    return largest_error([output.reshape(wanted.shape) for output, wanted in pairs], expected)


def _random_inputs(graph: Graph) -> list[Array]:
    random = np.random.default_rng(0)
    arrays = []
    for name in graph.inputs:
        dtype = np.dtype(graph.declared.get(name, "float32"))
        largest = _LARGEST_RANDOM_INTEGER if dtype.kind in "iu" else 1
        arrays.append((random.random(graph.shapes[name]) * largest).astype(dtype))
    return arrays
