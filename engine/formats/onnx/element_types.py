"""Infer the element types of an ONNX node's outputs, as `TensorProto`'s numbers for them."""

from collections.abc import Mapping

import onnx
from onnx import TensorProto

from engine.formats.onnx.importers import quantised
from engine.formats.onnx.importers.elementwise import PREDICATE_NAMES
from engine.formats.onnx.layer import attributes_of
from engine.formats.onnx.nodes import operator_name

FLOATS = {TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.BFLOAT16, TensorProto.DOUBLE}
FLOATS_AND_BOOL = {*FLOATS, TensorProto.BOOL}
"""The types that the graph's float32 stands for without any rule of integer arithmetic."""

_ZERO_POINT_OF_RESULT = {
    "QGemm": 8, "QLinearConcat": 1, "QLinearConv": 7, "QLinearMatMul": 7, "QLinearWhere": 1,
    "QuantizeLinear": 2,
}  # fmt: skip
"""The input that has the result's type, for the quantised operators where it is not the first."""


def result_type(node: onnx.NodeProto, types: Mapping[str, int], output: int = 0) -> int:
    """Return the type of one of a node's outputs. `types` has those of its inputs."""
    operator = node.op_type
    if operator_name(node) in quantised.IMPORTERS:
        return _quantised_result_type(node, types, output)
    if operator in ("ArgMax", "ArgMin", "NonMaxSuppression", "NonZero") or (operator, output) == (
        "TopK",
        1,
    ):
        return TensorProto.INT64
    if operator == "Cast":
        return attributes_of(node)["to"]
    if operator in PREDICATE_NAMES:
        return TensorProto.BOOL
    return types[node.input[1 if operator in ("CastLike", "Where") else 0]]


def _quantised_result_type(node: onnx.NodeProto, types: Mapping[str, int], output: int) -> int:
    operator = node.op_type
    if operator == "DynamicQuantizeLinear":
        return TensorProto.FLOAT if output == 1 else TensorProto.UINT8
    if operator.endswith("Integer"):
        return TensorProto.INT32
    if operator not in _ZERO_POINT_OF_RESULT and not operator.startswith("QLinear"):
        return TensorProto.FLOAT
    index = _ZERO_POINT_OF_RESULT.get(operator, 0)
    if index < len(node.input) and node.input[index]:
        return types[node.input[index]]
    if operator == "QGemm":
        return TensorProto.FLOAT
    return attributes_of(node).get("output_dtype") or TensorProto.UINT8
