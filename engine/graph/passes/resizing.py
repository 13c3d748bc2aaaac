"""Rebuild a graph for another input size, including the reshapes and grids that an export fixed."""

import math
from dataclasses import replace

import numpy as np

from engine.errors import ModelError
from engine.graph import ops
from engine.graph.graph import Graph, GraphBuilder, Node
from engine.graph.ops import Array, Op, Shape, show
from engine.graph.ops.base import require
from engine.graph.passes.placement import with_host_layers, without_host_layers

Length = tuple[int, int]
"""The length of an axis at the old and at the new input size."""

SMALL = 4
"""The largest fixed factor of a width or height, as in space-to-depth, and the largest fixed trim.
"""

_COMMON_NUMBERS = 64
"""A constant up to this size is more likely a stride or a count than the input's size."""


def with_size(graph: Graph, shape: Shape) -> Graph:
    """Return the graph for a first input of this shape.

    Raises `ModelError`, naming the layer, if a layer is tied to the old size.
    """
    try:
        return with_host_layers(_Resizer(without_host_layers(graph), shape).build())
    except ModelError as error:
        odd = any(new % 32 for old, new in zip(graph.input_shape, shape, strict=True) if old != new)
        hint = "Try multiples of 32, or export" if odd else "Export"
        raise ModelError(
            f"The model's input is fixed at {show(graph.input_shape)}, and cannot be made "
            f"{show(shape)}. {error} {hint} it at that size."
        ) from None


class _Resizer:
    """Follows each length that changes, as a product, a concatenation, or a feature map's size."""

    def __init__(self, graph: Graph, shape: Shape) -> None:
        self.graph = graph
        self.shape = shape
        self.builder = GraphBuilder()
        self.factors: dict[Length, list[Length]] = {}
        """The lengths that a reshape multiplied into each length."""
        self.parts: dict[Length, list[Length]] = {}
        """The lengths that a concatenation added up to each length."""
        self.maps: dict[Shape, Shape] = {}
        """The new height and width of each feature map, by its old ones."""
        self.input_sizes = {
            old for old, new in zip(graph.input_shape, shape, strict=True) if old != new
        }
        self.names: dict[str, str] = {}

    def build(self) -> Graph:
        graph = self.graph
        builder = self.builder
        for number, name in enumerate(graph.inputs):
            builder.input(name, graph.shapes[name] if number else self.shape, graph.type(name))
        for node in graph.nodes:
            try:
                op = self._op(node)
                inputs = [self._input(node, name) for name in node.inputs]
            except ModelError as error:
                raise ModelError(f"Layer '{node.name}' ({node.op.kind}): {error}.") from None
            builder.layer(node.name, op, inputs, node.outputs)
            if isinstance(op, ops.Conv | ops.Pool):
                self.maps[graph.shapes[node.inputs[0]][2:]] = builder.shapes[inputs[0]][2:]
                self.maps[graph.shapes[node.output][2:]] = builder.shapes[node.output][2:]
            elif isinstance(op, ops.Concat):
                whole = self._lengths(node.output)[op.axis]
                self.parts[whole] = [self._lengths(name)[op.axis] for name in node.inputs]
        return self._with_tail(replace(builder.build(graph.outputs), declared=graph.declared))

    def _lengths(self, name: str) -> list[Length]:
        old = self.graph.shapes[name]
        new = old if name in self.graph.constants else self.builder.shapes[name]
        return list(zip(old, new, strict=True))

    def _op(self, node: Node) -> Op:
        """Return a layer's operator, adapted to the new size."""
        op = node.op
        lengths = self._lengths(node.inputs[0])
        old, new = (tuple(length[n] for length in lengths) for n in (0, 1))
        if isinstance(op, ops.Resize):
            ratios = [divmod(size, side) for size, side in zip(op.size, old[2:], strict=True)]
            scaled = tuple(side * ratio for side, (ratio, _) in zip(new[2:], ratios, strict=True))
            is_whole = old[2:] != new[2:] and not any(rest for _, rest in ratios)
            size = scaled if is_whole else self.maps.get(op.size, op.size if old == new else ())
            require(bool(size), f"its size of {show(op.size)} follows from no other map's")
            return replace(op, size=(size[0], size[1]))
        if isinstance(op, ops.Expand):
            target = op.target[:-2] + self.maps.get(op.target[-2:], op.target[-2:])
            kept = zip(target[::-1], [*lengths[::-1], *[(1, 1)] * len(target)], strict=False)
            return replace(op, target=tuple(n if a == 1 else b for n, (a, b) in kept)[::-1])
        if old == new:
            return op
        if isinstance(op, ops.Reshape):
            return replace(op, target=self._reshaped(lengths, op.target))
        if isinstance(op, ops.Dense) and op.dynamic > 1:
            return replace(op, dynamic=math.prod(new[:-1]))
        if isinstance(op, ops.Slice):
            return replace(op, ranges=tuple(map(self._sliced, op.ranges, lengths)))
        if isinstance(op, ops.Pool) and op.window.size == old[2:] and not any(op.window.pads):
            return replace(op, window=replace(op.window, size=(new[2], new[3])))
        if isinstance(op, ops.Gather) and op.indices is not None:
            require(old[op.axis] == new[op.axis], "it takes fixed indices")
        return op

    def _reshaped(self, lengths: list[Length], target: Shape) -> Shape:
        """Return a reshape's new target. Each of its axes takes the next factors of the input's."""
        waiting = [
            f for length in lengths for f in self.factors.get(length, [length]) if f != (1, 1)
        ]
        shape = []
        for wanted in target:
            taken: list[Length] = []
            left = wanted
            while left > 1:
                old, new = waiting.pop(0)
                if old > left:
                    rest = old // left
                    fixed = old == new
                    fits = old % left == 0 and (fixed or (rest <= SMALL and new % rest == 0))
                    require(fits, f"it cuts a length of {old} into fixed pieces")
                    waiting.insert(0, (rest, rest))
                    old = left
                    new = new // rest
                elif left % old:  # Only their product is kept.
                    fixed = old == new and waiting[0][0] == waiting[0][1]
                    require(fixed, "it mixes the height or width with the channels")
                    waiting[0] = (old * waiting[0][0],) * 2
                    continue
                taken.append((old, new))
                left //= old
            length = wanted, math.prod(new for _, new in taken)
            if len(taken) > 1 and length[0] != length[1]:
                self.factors.setdefault(length, taken)
            shape.append(length[1])
        return tuple(shape)

    def _sliced(self, taken: range, length: Length) -> range:
        old, new = length
        if old == new:
            return taken
        parts = np.cumsum([(0, 0), *self.parts.get(length, ())], axis=0).tolist()
        edges = dict(parts)
        if taken.step == 1 and taken.start in edges and taken.stop in edges:
            return range(edges[taken.start], edges[taken.stop])
        after = old - taken[-1] - taken.step
        is_whole = taken.step > 0 and max(taken.start, after) <= SMALL < len(taken)
        require(is_whole, f"it takes a fixed part of a length of {old}")
        return range(taken.start, new - max(after, 0), taken.step)

    def _input(self, node: Node, name: str) -> str:
        """Return the name of a layer's input in the new graph. Constant grids are extended."""
        graph = self.graph
        if name not in graph.constants:
            return name
        array = graph.constants[name]
        computed = [self._lengths(x) for x in node.inputs if x not in graph.constants]
        if isinstance(node.op, ops.Binary | ops.Concat) and computed:
            if self.maps:
                self._require_no_input_size(array)
            for back, (old, new) in enumerate(computed[0][::-1][: array.ndim], 1):
                joined = isinstance(node.op, ops.Concat) and node.op.axis == array.ndim - back
                if array.shape[-back] == old != new and not joined:
                    array = self._stretched(array, array.ndim - back, (old, new))
        if array is graph.constants[name]:
            self._require_no_table(array)
        if array is not graph.constants[name] or name not in self.names:
            made = self.builder.constant(
                name, np.ascontiguousarray(array).reshape(array.shape), graph.type(name)
            )
            if array is not graph.constants[name]:
                return made
            self.names[name] = made
        return self.names[name]

    def _require_no_input_size(self, array: Array) -> None:
        """Refuse a constant that is the input's width or height, or its reciprocal.

        Boxes that are clipped to the input, or divided by its size, would come out wrong.
        """
        for side in self.input_sizes if array.size <= SMALL else ():
            holds = np.isclose(array, side).any() or np.isclose(array * side, 1, 2e-3).any()
            require(
                not holds or side <= _COMMON_NUMBERS, f"the input size {side} is hard-coded in it"
            )

    def _require_no_table(self, array: Array) -> None:
        """Refuse a table with a row for each old position. A lookup in it would not fail."""
        flattened = {old for old, _ in self.factors}
        flattened |= {
            old for (old, _), parts in self.parts.items() if self.factors.keys() & set(parts)
        }
        require(flattened.isdisjoint(array.shape), "it has a table with a row for each position")

    def _stretched(self, array: Array, axis: int, length: Length) -> Array:
        """Extend a grid of coordinates, strides or anchors to another length."""
        old, new = length
        before = array.shape[:axis]
        after = array.shape[axis + 1 :]
        if old == new:
            return array
        parts = self.parts.get(length, [])
        if len(parts) > 1 and sum(part[0] for part in parts) == old:
            pieces = np.split(array, np.cumsum([part[0] for part in parts[:-1]]), axis)
            return np.concatenate([*map(self._stretched, pieces, [axis] * len(parts), parts)], axis)
        if factors := self.factors.get(length):
            array = array.reshape(*before, *(factor[0] for factor in factors), *after)
            for index, factor in enumerate(factors, axis):
                array = self._stretched(array, index, factor)
            return array.reshape(*before, new, *after)
        steps = np.diff(array, axis=axis)
        step = steps.take([0], axis)
        is_grid = (steps == step).all() and (step == step.round()).all()
        require(is_grid, "it has a learnt value for each position")
        positions = np.arange(new, dtype=np.float32).reshape(-1, *[1] * len(after))
        return array.take([0], axis) + step * positions

    def _with_tail(self, resized: Graph) -> Graph:
        """Add the host tail. Its constants cannot be adapted, so it is checked by a trial run."""
        tail = self.graph.tail
        if not tail:
            return resized
        for node in tail.block.nodes:
            for name in tail.block.constants.keys() & node.inputs:
                try:
                    self._require_no_input_size(tail.block.constants[name])
                    self._require_no_table(tail.block.constants[name])
                except ModelError as error:
                    raise ModelError(f"Layer '{node.name}': {error}.") from None
        results = tail([np.zeros(resized.shapes[name], np.float32) for name in resized.outputs])
        outputs = {
            name: tuple(old and new for old, new in zip(shape, y.shape, strict=True))
            if len(shape) == y.ndim
            else shape
            for (name, shape), y in zip(tail.outputs.items(), results, strict=True)
        }
        return replace(resized, tail=replace(tail, outputs=outputs))
