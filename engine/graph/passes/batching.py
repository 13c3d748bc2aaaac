"""Turn a graph for one item into a graph for a batch of independent items.

Every tensor that depends on the input carries the items as the outermost factor of one axis. Most
layers pass that axis through. A layer that works along it, as old channel shuffles and attention
blocks do, gets the items on a new first axis instead.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from engine.errors import InputError, ModelError, TooLarge
from engine.graph import ops
from engine.graph.graph import Graph, GraphBuilder, Node
from engine.graph.ops import Op, Shape

_ALONG_AXES = (ops.Reduce, ops.Softmax, ops.Normalize)
_BROADCASTING = (ops.Unary, ops.Binary, ops.MatMul, ops.Dense, ops.Expand, ops.Quantize)


def with_batch(graph: Graph, items: int) -> Graph:
    """Return the graph for `items` inputs that are joined along the first axis."""
    if items < 1:
        raise InputError(f"The batch must be at least 1, not {items}.")
    if items == 1 or graph.input_shape[:1] == (items,):
        return graph
    if graph.input_shape[:1] != (1,):
        raise ModelError(
            f"The model's input is fixed at {ops.show(graph.input_shape)}, so it cannot take a "
            f"batch of {items}. Export it with a batch of 1 or a dynamic one."
        )
    try:
        return _Batcher(graph, items).build()
    except TooLarge as error:
        raise TooLarge(f"{error} Try a smaller batch.") from None


@dataclass(frozen=True)
class _Batched:
    """A tensor of the batched graph."""

    name: str
    shape: Shape
    """Its shape for one item."""
    axis: int | None
    """The axis that carries the items, or None if they all share the tensor."""


class _Batcher:
    def __init__(self, graph: Graph, items: int) -> None:
        self.graph = graph
        self.items = items
        self.builder = GraphBuilder()

    def build(self) -> Graph:
        graph = self.graph
        tensors = {}
        for name in graph.inputs:
            shape = graph.shapes[name]
            tensors[name] = _Batched(name, shape, 0 if shape[:1] == (1,) else None)
            self.builder.input(
                name, _grown(shape, tensors[name].axis, self.items), graph.type(name)
            )
        for name, value in graph.constants.items():
            tensors[name] = _Batched(
                self.builder.constant(name, value, graph.type(name)), value.shape, None
            )
        for node in graph.nodes:
            first = self._layer(node, [tensors[name] for name in node.inputs])
            tensors |= {name: replace(first, name=name) for name in node.outputs}
        axes = tuple(tensors[name].axis for name in graph.outputs)
        return self.builder.build(
            graph.outputs, graph.tail and graph.tail.for_items(self.items, axes)
        )

    def _layer(self, node: Node, inputs: list[_Batched]) -> _Batched:
        op = node.op
        shape = self.graph.shapes[node.output]
        if all(x.axis is None for x in inputs):
            self.builder.layer(node.name, op, [x.name for x in inputs], node.outputs)
            return _Batched(node.output, shape, None)
        along = op.axes if isinstance(op, _ALONG_AXES) else ()
        along = (op.axis,) if isinstance(op, ops.TopK) else along
        if any(axis == inputs[0].axis and inputs[0].shape[axis] == 1 for axis in along):
            raise ModelError(
                f"Layer '{node.name}' ({op.kind}) works across the batch and would mix its "
                "items. Run the model with a batch of 1."
            )
        axis = _carried(op, inputs, shape)
        if axis and node.output in self.graph.outputs and (shape[0] == 1 or shape[axis] > 1):
            axis = None  # An output without a batch axis of its own is joined on its first.
        if isinstance(op, ops.RoiAlign):  # Each item's boxes count the images from its own first.
            op = replace(op, items=op.items * self.items)
        if axis is not None:
            self._add(node.name, op, inputs, axis, node.outputs)
            return _Batched(node.output, shape, axis)
        rank = len(shape) if isinstance(op, _BROADCASTING) else 0
        if raised := _raised(op):
            apart = [self._apart(x, rank, f"{node.name}/items") for x in inputs]
            results = self._add(node.name, raised, apart, 0, [f"{y}/items" for y in node.outputs])
            for result, output in zip(results, node.outputs, strict=True):
                self._join(result, shape, f"{node.name}/joined", output)
        else:
            joined = [self._stacked(x, node.name) for x in inputs]
            self.builder.layer(node.name, op, joined, node.outputs)
        return _Batched(node.output, shape, 0)

    def _add(
        self, name: str, op: Op, inputs: list[_Batched], axis: int, outputs: Sequence[str]
    ) -> tuple[str, ...]:
        """Add a layer that passes the items through to `axis`."""
        names = [x.name for x in inputs]
        match op:
            case ops.Reshape() | ops.Expand():
                op = replace(op, target=_grown(op.target, axis, self.items))
            case ops.Slice():
                ranges = list(op.ranges)
                ranges[axis] = range(len(ranges[axis]) * self.items)
                op = ops.Slice(tuple(ranges))
            case ops.Concat() | ops.GatherElements():
                for index, x in enumerate(inputs):
                    if x.axis is None:
                        repeat = ops.Expand(_grown(x.shape, axis, self.items))
                        names[index] = self.builder.add(f"{name}/repeat", repeat, x.name)
        return self.builder.layer(name, op, names, outputs).outputs

    def _apart(self, x: _Batched, rank: int, name: str) -> _Batched:
        """Move a tensor's items to a new first axis, with at least `rank` axes after it."""
        shape = (1,) * (rank - len(x.shape)) + x.shape
        axis = x.axis or 0
        if x.axis is None:
            name = self.builder.add(name, ops.Reshape((1, *shape)), x.name)
            return _Batched(name, (1, *shape), None)
        source = x.name
        before = math.prod(x.shape[:axis])
        if before > 1:
            split = ops.Reshape((before, self.items, math.prod(x.shape[axis:])))
            source = self.builder.add(name, split, source)
            source = self.builder.add(name, ops.Transpose((1, 0, 2)), source)
        name = self.builder.add(name, ops.Reshape((self.items, *shape)), source)
        return _Batched(name, (1, *shape), 0)

    def _stacked(self, x: _Batched, layer: str) -> str:
        """Join a tensor's items along its first axis. A shared tensor is repeated for each item."""
        if x.axis == 0 and x.shape:
            return x.name
        apart = self._apart(x, 0, f"{layer}/items").name
        if x.axis is None:
            apart = self.builder.add(f"{layer}/repeat", ops.Expand((self.items, *x.shape)), apart)
        return self._join(apart, x.shape, f"{layer}/joined")

    def _join(self, apart: str, shape: Shape, name: str, output: str | None = None) -> str:
        joined = ops.Reshape(_grown(shape or (1,), 0, self.items))
        return self.builder.add(name, joined, apart, output=output)


def _grown(shape: Shape, axis: int | None, items: int) -> Shape:
    """Multiply one axis of a shape by the number of items."""
    return tuple(size * items if a == axis else size for a, size in enumerate(shape))


def _carried(op: Op, inputs: list[_Batched], shape: Shape) -> int | None:
    """Return the output axis that carries the items, or None if the layer would mix them."""
    x, axis = next((x, x.axis) for x in inputs if x.axis is not None)
    if not x.shape:
        return None
    match op:
        case ops.Reshape():
            before = math.prod(x.shape[:axis])
            return next((a for a in range(len(shape)) if math.prod(shape[:a]) == before), None)
        case ops.Transpose():
            return op.order.index(axis)
        case ops.Slice():
            passes = op.ranges[axis] == range(x.shape[axis])
        case ops.Pad():
            passes = op.pads[axis] == (0, 0)
        case ops.Gather() | ops.TopK():
            passes = op.axis != axis
        case ops.Concat() | ops.GatherElements():
            alike = (y.axis == axis or (y.axis is None and y.shape[axis] == 1) for y in inputs)
            passes = op.axis != axis and all(alike)
        case ops.Reduce() if not op.keep:
            return None if axis in op.axes else axis - sum(a < axis for a in op.axes)
        case ops.Reduce() | ops.Softmax() | ops.Normalize():
            passes = axis not in op.axes
        case ops.Dense() if op.dynamic > 1 and math.prod(x.shape[:axis]) > 1:
            return None  # The rows that share a range must stay together.
        case ops.Quantize():
            passes = op.scale.size == 1 or op.axis != axis
        case _ if isinstance(op, _BROADCASTING):
            last = axis - len(x.shape)
            summed = {ops.Dense: 1, ops.MatMul: 2}.get(type(op), 0)
            passes = last < -summed and all(_lines_up(y, last, shape[last]) for y in inputs)
            axis = len(shape) + last
        case _:
            passes = all(y.axis == 0 for y in inputs)
    return axis if passes else None


def _lines_up(x: _Batched, last: int, size: int) -> bool:
    """Return whether `x` broadcasts correctly against items on the negative axis `last`."""
    if x.axis is None:
        return len(x.shape) < -last or x.shape[last] == 1
    return x.axis - len(x.shape) == last and x.shape[last] == size


def _raised(op: Op) -> Op | None:
    """Adapt an operator to tensors with a new first axis. None means it takes image batches."""
    match op:
        case ops.Reshape() | ops.Expand():
            return replace(op, target=(1, *op.target))
        case ops.Transpose():
            return ops.Transpose((0, *(axis + 1 for axis in op.order)))
        case ops.Slice():
            return ops.Slice((range(1), *op.ranges))
        case ops.Pad():
            return replace(op, pads=((0, 0), *op.pads))
        case ops.Gather() | ops.Concat() | ops.GatherElements() | ops.TopK() | ops.Quantize():
            return replace(op, axis=op.axis + 1)
        case ops.Reduce() | ops.Softmax() | ops.Normalize():
            return replace(op, axes=tuple(axis + 1 for axis in op.axes))
    return op if isinstance(op, _BROADCASTING) else None
