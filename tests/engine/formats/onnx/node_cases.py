"""ONNX's own test cases for the operators that the importer claims."""

import warnings
from functools import cache

import numpy as np
import onnx
from onnx import numpy_helper

from engine.errors import ModelError
from engine.formats.onnx import read_onnx
from engine.formats.onnx.element_types import FLOATS
from engine.formats.onnx.importers import IMPORTERS
from engine.graph.host.tail import SELECTING

CLAIMED = {*IMPORTERS, *SELECTING}
HALF = {onnx.TensorProto.FLOAT16, onnx.TensorProto.BFLOAT16}


@cache
def _single_nodes():
    with warnings.catch_warnings(action="ignore"):
        from onnx.backend.test.case.node import collect_testcases

        cases = collect_testcases(None)
    single = [c for c in cases if len(c.model.graph.node) == 1 and "_expanded" not in c.name]
    return sorted(single, key=lambda case: case.name)


def node_cases(operators=CLAIMED):
    return [case for case in _single_nodes() if operator(case) in operators]


def operator(case):
    return case.model.graph.node[0].op_type


def element_type(value):
    return value.type.tensor_type.elem_type


def is_float32(case):
    """Whether the data is float32, and no input or output is of another floating type."""
    graph, single = case.model.graph, onnx.TensorProto.FLOAT
    names = {onnx.TensorProto.DataType.Name(element_type(v)) for v in (*graph.input, *graph.output)}
    return element_type(graph.input[0]) == single and names <= {"FLOAT", "INT64", "INT32", "BOOL"}


def outcome(case, folder, run):
    """'passed', 'refused: why' or 'wrong: how'.

    A case gives weights and shapes as inputs, where a model has constants, so all but its first
    input become constants. If it loads with every floating input left open, that must pass too.
    """
    first, *others = inputs = case.model.graph.input
    verdict = _attempt(case, {first.name}, folder, run)
    floating = {value.name for value in others if element_type(value) in FLOATS}
    if verdict == "passed" and floating:
        second = _attempt(case, {inputs[0].name, *floating}, folder, run)
        return second if second.startswith("wrong") else verdict
    return verdict


def array(value):
    return (
        numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else np.asarray(value)
    )


def _attempt(case, open_inputs, folder, run):
    proto, feeds = onnx.ModelProto(), []
    proto.CopyFrom(case.model)
    given, expected = case.data_sets[0]
    for value, data in zip(proto.graph.input, given, strict=True):
        if value.name in open_inputs:
            feeds.append(data)
        else:
            proto.graph.initializer.append(numpy_helper.from_array(array(data), value.name))
    onnx.save(proto, folder / "case.onnx")
    try:
        model = read_onnx(folder / "case.onnx")
    except ModelError as error:
        return f"refused: {error}"

    def real(name, data):
        values, graph = array(data), model.graph
        coded = values.dtype.kind in "iu" and name in graph.shapes and graph.type(name).quantised
        return graph.type(name).dequantise(values) if coded else values.astype(np.float32)

    half = HALF & {element_type(v) for v in (*proto.graph.input, *proto.graph.output)}
    rtol, atol = (1e-2, 1e-3) if half else (case.rtol, 1e-6)
    with np.errstate(over="ignore"):
        actual = run(model, *map(real, model.graph.inputs, feeds))
        wanted = list(map(real, model.graph.results, expected))
    for ours, theirs in zip(actual, wanted, strict=True):
        if ours.shape != theirs.shape:
            return f"wrong: shape {ours.shape}, not {theirs.shape}"
        if not np.allclose(ours, theirs, rtol, atol, equal_nan=True):
            return f"wrong: {ours.ravel()[:12]}, not {theirs.ravel()[:12]}"
    return "passed"
