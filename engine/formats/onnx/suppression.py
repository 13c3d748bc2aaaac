"""Suppression with a result of a fixed size, as other formats have it, in ONNX's host operators."""

from dataclasses import dataclass, replace

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from engine.errors import ModelError
from engine.formats.onnx.exporters import OPSET, Writer, add_layers, export
from engine.formats.onnx.tail import read_tail
from engine.graph import Graph, ops
from engine.graph.ops import Array, Shape, show
from engine.graph.ops.base import require
from engine.graph.passes.editing import rebuilt

_NOTHING = -1e30
MOST_KEPT = 100_000


@dataclass(frozen=True, eq=False)
class Suppression(ops.Op):
    """From boxes of 1 x N x 4 and scores of 1 x classes x N, the `most` best that survive.

    Each is a row of its class and its box's number, and the rest are -1. Only a class's
    `candidates` best boxes above `floor` compete, and at most `each` of them survive.
    It exists while a file is read: it and the layers after it become the host's.
    """

    most: int
    each: int
    iou: float
    floor: float
    candidates: int | None = None

    def shape(self, *inputs: Shape) -> Shape:
        boxes, scores = inputs
        fits = len(scores) == 3 and scores[0] == 1 and boxes == (1, scores[2], 4)
        require(fits, f"boxes of {show(boxes)} do not go with scores of {show(scores)}")
        require(0 < self.most <= MOST_KEPT, f"it may keep from 1 to {MOST_KEPT:,} boxes")
        return self.most, 2

    def reference(self, *inputs: Array) -> Array:
        raise ModelError("its boxes and scores are constants")


def _best(w: Writer, x: str, count: int) -> tuple[str, str]:
    values = w("TopK", x, [count])
    w.target.node[-1].output.append(f"{values}/places")
    return values, f"{values}/places"


@export.register
def _(op: Suppression, w: Writer) -> None:
    boxes, scores = w.node.inputs
    if op.candidates and op.candidates < w.input_shape[1]:
        last = w(
            "Slice", _best(w, scores, op.candidates)[0], [op.candidates - 1], [op.candidates], [2]
        )
        scores = w("Where", w("Less", scores, last), _NOTHING, scores)
    limits = np.array([op.iou]), np.array([max(op.floor, _NOTHING)])
    kept = w("NonMaxSuppression", boxes, scores, [op.each], *limits)
    ranked = w("Concat", w("GatherND", scores, kept), np.full(op.most, _NOTHING), axis=0)
    rows = w("Concat", w("Cast", kept, to=TensorProto.FLOAT), np.full((op.most, 3), -1), axis=0)
    w("Slice", w("Gather", rows, _best(w, ranked, op.most)[1]), [1], [3], [1])


def with_host_tail(graph: Graph) -> Graph:
    """The graph up to its suppressions, with those and all that follows as its tail."""
    made, late = set[str](), []
    for node in graph.nodes:
        if isinstance(node.op, Suppression) or made.intersection(node.inputs):
            if isinstance(node.op, ops.ChannelsLast | ops.MatMul | ops.LRN):
                raise ModelError(
                    f"Layer '{node.name}' follows a suppression, which may only end a model."
                )
            made.update(node.outputs)
            late.append(node)
    if not late:
        return graph
    needed = dict.fromkeys([*(name for node in late for name in node.inputs), *graph.outputs])
    handed = [name for name in needed if name not in made and name not in graph.constants]

    def described(name: str) -> onnx.ValueInfoProto:
        return helper.make_tensor_value_info(name, TensorProto.FLOAT, graph.shapes[name])

    # A constant that the device reads too must not have its name twice in an export.
    own = {name: f"{name}/host" for name in graph.constants if name in needed}
    constants = [numpy_helper.from_array(graph.constants[name], new) for name, new in own.items()]
    tail = helper.make_graph(
        [], "tail", [*map(described, handed)], [*map(described, graph.outputs)], constants
    )
    nodes = tuple(replace(n, inputs=tuple(own.get(x, x) for x in n.inputs)) for n in late)
    shapes = {**graph.shapes, **{new: graph.shapes[name] for name, new in own.items()}}
    add_layers(tail, replace(graph, nodes=nodes, shapes=shapes, types={}))
    early = tuple(node for node in graph.nodes if node not in late)
    return rebuilt(replace(graph, tail=read_tail(tail, OPSET)), early, outputs=handed)
