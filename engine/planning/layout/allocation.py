"""Give each tensor a buffer, an element type and strides.

The buffers are only names here. `engine.planning.memory` later lets them share allocations.
"""

import math
from dataclasses import replace
from itertools import count

import numpy as np

from engine.graph import Graph, ops
from engine.graph.ops import Array, Shape
from engine.graph.passes.fusion import FusedGraph
from engine.graph.passes.precision import exact_tensors
from engine.graph.types import FLOAT, INT32
from engine.kernels import constant
from engine.kernels.target import Target
from engine.kernels.tensor import Storage, Tensor, round_up
from engine.planning.layout.in_place import parts_of_concats, parts_of_outputs
from engine.planning.layout.preferences import PLAIN, Preferences
from engine.planning.layout.scattering import Pool, find_pools

_READ_VECTORS = (ops.ChannelsLast, ops.MatMul, ops.Attention)
"""The kernels of these operators read floats or halves, and never 32-bit integers."""


class Allocator:
    """Makes the `Tensor` for each of a graph's tensors, and for copies and constants."""

    def __init__(
        self,
        graph: Graph,
        fused: FusedGraph,
        target: Target,
        preferences: Preferences,
        in_place: bool,
    ) -> None:
        """With `in_place`, tensors are written directly into concats and outputs if possible."""
        self.constants: dict[str, Array] = {}
        """The contents of the constant buffers, by the buffers' names."""
        self._graph = graph
        self._target = target
        self._preferences = preferences
        self._buffer_numbers = count()

        self._float32 = set(graph.outputs)
        """These are written as float32, though a copy for a later layer need not be."""
        self._read_as_vectors: set[str] = set()
        for node in graph.nodes:
            if isinstance(node.op, ops.Custom):
                self._float32.update(node.inputs)
            elif isinstance(node.op, _READ_VECTORS):
                self._read_as_vectors.update(node.inputs)
        self._never_half = exact_tensors(graph) if target.storage == "half" else set()
        self._stored_quantised = preferences.tensors_read_quantised() - self._float32

        excluded = self._float32 | self._never_half
        excluded |= {name for name, kind in graph.types.items() if kind == INT32}
        reads_scattered = preferences.reads_scattered
        pools = find_pools(graph, fused, target, reads_scattered, excluded) if in_place else []
        self.pooled = {name for pool in pools for name in (*pool.parts, *pool.views)}
        """The tensors that are written into a pool, and the views of those."""
        self._pool_parts = {name: x for pool in pools for name, x in self._parts_of(pool).items()}

        self.concat_parts = parts_of_concats(graph, fused, target, self.pooled) if in_place else {}
        fixed = {name for name, axis in preferences.innermost_axes.items() if axis != PLAIN}
        fixed |= self.pooled
        for name, part in self.concat_parts.items():
            fixed |= {name, part.concat}
        self.output_parts = parts_of_outputs(graph, fused, fixed) if in_place else {}
        self._enclosing: dict[str, Tensor] = {}
        """The concats and outputs that were allocated early, because a part was written in them."""

    def plain(self, storage: Storage, shape: Shape) -> Tensor:
        """Return a tensor in a new buffer, in the model's own order and without padding."""
        return Tensor.packed(self.new_buffer(), storage, shape)

    def new_buffer(self) -> str:
        return f"tensor {next(self._buffer_numbers)}"

    def constant(self, values: Array, axis: int | None = None) -> Tensor:
        """Return a tensor that holds these values, in whole vectors along `axis` if it is given."""
        if axis is None:
            tensor = self.plain("float", values.shape)
        else:
            lanes = self._target.lanes
            tensor = Tensor.vectors(self.new_buffer(), "float", values.shape, axis, lanes)
            rows = np.moveaxis(values, axis, -1)
            values = constant.padded(rows, (*rows.shape[:-1], round_up(rows.shape[-1], lanes)))
        self.constants[tensor.buffer] = values
        return tensor

    def for_result(self, name: str, axis: int | None, like: Tensor | None) -> Tensor:
        """Return the tensor that a step writes, in whole vectors along `axis` if that is given.

        Otherwise the layout is the one that its readers prefer, or else that of `like`.
        """
        if name in self._enclosing:
            return self._enclosing[name]
        if name in self._pool_parts:
            return self._pool_parts[name]
        if tensor := self._part_of_output(name):
            return tensor
        if name in self.concat_parts:
            concat, first_channel = self.concat_parts[name]
            self._enclosing[concat] = self.for_result(concat, 1, None)
            return self._enclosing[concat].part(1, first_channel, self._graph.shapes[name][1])
        storage = "float" if name in self._float32 else self._storage(name)
        return self._new(name, storage, name in self._stored_quantised, axis, like)

    def for_copy(self, name: str, quantised: bool, axis: int | None, like: Tensor) -> Tensor:
        """Return the tensor for a copy of `name` in another layout or type."""
        return self._new(name, self._storage(name), quantised, axis, like)

    def for_gathering(self, name: str, scattered: Tensor) -> Tensor:
        """Return the tensor for a copy of scattered channels, which keeps their type."""
        assert scattered.scatter
        axis = scattered.scatter.axis
        return self._new(name, scattered.storage, scattered.quantised, axis, None)

    def _new(
        self, name: str, storage: Storage, quantised: bool, axis: int | None, like: Tensor | None
    ) -> Tensor:
        shape = self._preferences.shape(name)
        lanes = self._target.lanes
        if axis is None:
            axis = self._preferences.innermost_axes.get(name)
        if axis is None and like and len(like.shape) == len(shape) > 0:
            order = like.order
            padded = like.shape[order[-1]] > 1 and like.aligned(order[-1], lanes)
        elif axis is None or axis == PLAIN:
            order = []
            padded = False
        else:
            order = [*(other for other in range(len(shape)) if other != axis), axis]
            padded = True
        if not padded:
            lanes = 1
        elif quantised:
            lanes = self._target.byte_lanes(shape[order[-1]])
        tensor = Tensor.packed(
            self.new_buffer(), "uchar" if quantised else storage, shape, order, lanes
        )
        return replace(tensor, value_type=self._graph.type(name).unsigned if quantised else FLOAT)

    def _parts_of(self, pool: Pool) -> dict[str, Tensor]:
        """Place a pool's parts one after another, all with the pitch of the widest."""
        shapes = self._graph.shapes
        widest = max(pool.parts, key=lambda name: shapes[name][pool.parts[name]])
        axis = pool.parts[widest]
        quantised = widest in self._stored_quantised
        first = self._new(widest, self._storage(widest), quantised, axis, None)
        pitch = min(stride for other, stride in enumerate(first.strides) if other != axis)
        parts = {}
        for index, (name, axis) in enumerate(pool.parts.items()):
            shape = shapes[name]
            padded = (*shape[:axis], pitch, *shape[axis + 1 :])
            strides = Tensor.vectors("", first.storage, padded, axis, 1).strides
            offset = index * math.prod(padded)
            parts[name] = replace(first, shape=shape, strides=strides, offset=offset)
        return parts

    def _part_of_output(self, name: str) -> Tensor | None:
        """Return the view of an output in which this tensor ends up, if it can be written there."""
        reader = self.output_parts.get(name)
        if reader is None:
            return None
        shapes = self._graph.shapes
        if reader.output not in self._enclosing:
            plain = self.plain("float", shapes[reader.output])
            self._enclosing[reader.output] = self._part_of_output(reader.output) or plain
        whole = self._enclosing[reader.output]
        if isinstance(reader.op, ops.Transpose):
            return whole.transpose([reader.op.order.index(a) for a in range(len(whole.shape))])
        if not isinstance(reader.op, ops.Concat):
            return whole.reshape(shapes[name])
        axis = reader.op.axis
        earlier_parts = reader.inputs[: reader.inputs.index(name)]
        return whole.part(axis, sum(shapes[x][axis] for x in earlier_parts), shapes[name][axis])

    def _storage(self, name: str) -> Storage:
        if self._graph.type(name) == INT32 and name not in self._read_as_vectors:
            return "int"
        return "float" if name in self._never_half else self._target.storage
