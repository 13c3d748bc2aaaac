"""ONNX nodes that run on the host: constants folded at load, and a model's final tail.

Both use the `onnx` package's reference operators.
"""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from copy import deepcopy

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun

from engine.errors import ModelError
from engine.formats.onnx.inputs import declared_shape
from engine.formats.onnx.layer import floats, require_room
from engine.graph.ops import Array
from engine.graph.suppression import suppress as suppress_boxes


def fold(
    node: onnx.NodeProto, constants: Mapping[str, Array], opset: int, room: int
) -> list[Array]:
    """The outputs of a node whose inputs are all known, if they have at most `room` elements."""
    types = {name: _type_of(value) for name, value in constants.items()}
    small = {name: numpy_helper.from_array(v) for name, v in constants.items() if v.size <= 64}
    with suppress(onnx.shape_inference.InferenceError, onnx.checker.ValidationError):
        schema = onnx.defs.get_schema(node.op_type, opset)
        for kind in onnx.shape_inference.infer_node_outputs(schema, node, types, small).values():
            size = math.prod(length or 1 for length in declared_shape(kind) or ())
            require_room(size, room)
    outputs = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
    evaluator = ReferenceEvaluator(helper.make_graph([node], "", [], outputs), {"": opset})
    with np.errstate(all="ignore"):
        return [np.asarray(result) for result in evaluator.run(None, dict(constants))]


def _type_of(array: Array) -> onnx.TypeProto:
    return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)


class Tail:
    """A model's last nodes. The inputs of `graph` are what the device hands over."""

    def __init__(self, graph: onnx.GraphProto, opset: int) -> None:
        self.model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)])
        self.opset = opset
        runnable = self.model
        if opset < 13 and any(node.op_type.endswith("Softmax") for node in graph.node):
            # The references give these their newest meaning in every opset.
            runnable = onnx.version_converter.convert_version(self.model, 13)
        self.layers = tuple(node.name or node.output[0] for node in graph.node)
        self.outputs = self._output_shapes()
        self._evaluator = ReferenceEvaluator(runnable, new_ops=[NonMaxSuppression])

    def __call__(self, arrays: Sequence[Array]) -> list[Array]:
        with np.errstate(all="ignore"):
            feeds = {
                value.name: array.astype(
                    helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type), copy=False
                )
                for value, array in zip(self.model.graph.input, arrays, strict=True)
            }
            try:
                return [np.array(y, np.float32) for y in self._evaluator.run(None, feeds)]
            except Exception as error:
                raise ModelError(f"The model's last layers failed on the host: {error}") from error

    def _output_shapes(self) -> dict[str, tuple[int | None, ...]]:
        """What follows from the inputs' sizes, and for the rest what the file declares."""
        model = deepcopy(self.model)
        given = {value.name: value.type for value in self.model.graph.input}
        for output in model.graph.output:
            output.ClearField("type")
        inferred = onnx.shape_inference.infer_shapes(model, data_prop=True).graph.output
        shapes = {}
        for written, output in zip(self.model.graph.output, inferred, strict=True):
            known = [declared_shape(t) for t in (given.get(output.name, output.type), written.type)]
            first, *others = [shape for shape in known if shape is not None] or [(None,)]
            second = others[0] if others and len(others[0]) == len(first) else first
            shapes[output.name] = tuple(a or b for a, b in zip(first, second, strict=True))
        return shapes


class NonMaxSuppression(OpRun):
    """Replaces the reference, which compares boxes one by one in Python."""

    op_domain = ""

    def _run(
        self, boxes: Array, scores: Array, *limits: Array | None, center_point_box: int = 0
    ) -> tuple[Array]:
        given = {i: x.item() for i, x in enumerate(limits) if x is not None and x.size}
        most, overlap, floor = given.get(0, 0), given.get(1, 0.0), given.get(2, -np.inf)
        first, second = np.split(floats(boxes), 2, axis=-1)
        if center_point_box:
            first, second = first - second / 2, first + second / 2
        corners = np.concatenate([np.minimum(first, second), np.maximum(first, second)], axis=-1)
        selected = []
        for item, category in np.ndindex(scores.shape[:2]):
            score = scores[item, category]
            order = np.flatnonzero(score > floor)
            order = order[np.argsort(-score[order], kind="stable")]
            kept = suppress_boxes(corners[item, order], order * 0, overlap, most=max(most, 0))
            selected += [(item, category, order[place]) for place in kept]
        return (np.array(selected, np.int64).reshape(-1, 3),)
