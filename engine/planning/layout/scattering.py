"""Turn channel shuffles, and the concats and splits around them, into tables of addresses.

The tensors that such layers mix are written into one buffer, called a pool, with one pitch. Any
selection of their channels is then a scattered view of the pool: a table with each channel's offset
from the start of a pixel. A CPU's pointwise convolution reads through that table. For any other
kernel, one copy gathers the channels.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field

import numpy as np

from engine.graph import Graph, ops
from engine.graph.graph import MAX_ELEMENTS
from engine.graph.ops import Array, Op, Shape
from engine.graph.passes.fusion import FusedGraph, Group
from engine.kernels.target import Target
from engine.kernels.tensor import Tensor, round_up
from engine.planning.layout.in_place import writes_channels

_IMAGE_RANK = 4


@dataclass(eq=False)
class Pool:
    """Tensors that share one buffer and one pitch."""

    parts: dict[str, int] = field(default_factory=dict)
    """The channel axis of each tensor that a step writes into the pool."""
    views: set[str] = field(default_factory=set)
    """The tensors that only select and join the channels of those parts."""


def find_pools(
    graph: Graph,
    fused: FusedGraph,
    target: Target,
    reads_scattered: Callable[[Group], bool],
    excluded: Collection[str],
) -> list[Pool]:
    """Return the pools that spare copies. The tensors in `excluded` need a buffer of their own."""
    writers = {group.output: group for group in fused.groups}
    readers: dict[str, list[Group]] = defaultdict(list)
    for group in fused.groups:
        for name in {*group.inputs, *group.operands}:
            readers[name].append(group)

    def collect(pool: Pool, name: str, axis: int) -> None:
        waiting = [(name, axis)]
        while waiting:
            name, axis = waiting.pop()
            writer = writers.get(name)
            if name in pool.views:
                continue
            if writer and isinstance(writer.op, ops.Transpose):
                waiting.append((writer.inputs[0], writer.op.order[axis]))
            elif writer and _selects_along(writer.op, graph.shapes[writer.inputs[0]], axis):
                waiting += [(each, axis) for each in writer.inputs]
            else:
                pool.parts[name] = axis
                continue
            pool.views.add(name)

    def is_shuffled(name: str, axis: int) -> bool:
        return any(
            is_shuffled(reader.output, reader.op.order.index(axis))
            if isinstance(reader.op, ops.Transpose)
            else isinstance(reader.op, ops.Gather) and reader.op.axis == axis
            for reader in readers[name]
        )

    def is_read_scattered(name: str) -> bool:
        return all(
            is_read_scattered(reader.output)
            if isinstance(reader.op, ops.Slice) and _selects_along(reader.op, graph.shapes[name], 1)
            else reads_scattered(reader) and name not in reader.operands
            for reader in readers[name]
        )

    pools: list[Pool] = []
    taken = set(excluded)
    for group in reversed(fused.groups):
        op = group.op
        if not isinstance(op, ops.Concat) or len(group.shape) != _IMAGE_RANK:
            continue
        if group.output in taken:
            continue
        unaligned = any(graph.shapes[x][op.axis] % target.lanes for x in group.inputs[:-1])
        spares_copy = op.axis == 1 and unaligned and is_read_scattered(group.output)
        if not (spares_copy or is_shuffled(group.output, op.axis)):
            continue
        pool = Pool()
        collect(pool, group.output, op.axis)
        names = {*pool.parts, *pool.views}
        kind = graph.type(group.output).unsigned
        if (
            taken.isdisjoint(names)
            and all(graph.type(name).unsigned == kind for name in names)
            and all(writes_channels(writers.get(x), axis) for x, axis in pool.parts.items())
            and _fits_one_buffer(graph, pool, target)
        ):
            pools.append(pool)
            taken |= names
    return pools


def scattered_view(group: Group, inputs: Sequence[Tensor], lanes: int) -> Tensor | None:
    """Return the group's output as a view that takes a table, or None if it is not one.

    The caller must know that the inputs of a concat are in one pool.
    """
    x = inputs[0]
    match group.op:
        case ops.Transpose(order) if x.scatter:
            return x.transpose(order)
        case ops.Slice(ranges) if x.scatter and _selects_along(group.op, x.shape, x.scatter.axis):
            axis = x.scatter.axis
            return _at_offsets(x, axis, x.offsets_along(axis)[list(ranges[axis])])
        case ops.Gather(axis, indices) if has_channels_at(x, axis):
            if x.scatter or x.aligned(axis, lanes):
                return _at_offsets(x, axis, x.offsets_along(axis)[indices])
        case ops.Concat(axis) if all(has_channels_at(each, axis) for each in inputs):
            pixels = {(each.buffer, each.pitch(axis)) for each in inputs}
            if len(pixels) == 1:
                offsets = np.concatenate([each.offsets_along(axis) for each in inputs])
                return _at_offsets(x, axis, offsets)
    return None


def has_channels_at(x: Tensor, axis: int) -> bool:
    """Say whether `x` is an image with evenly spaced pixels, whose channels are along `axis`."""
    if x.scatter:
        return x.scatter.axis == axis
    if len(x.shape) != _IMAGE_RANK or x.value_type.per_channel or x.storage in ("int", "char"):
        return False
    return (x.strides[axis] == 1 or x.shape[axis] == 1) and x.pitch(axis) is not None


def _at_offsets(x: Tensor, axis: int, offsets: Array) -> Tensor:
    """Return a view of these channels, which has no table if they are neighbours in order."""
    view = x.scattered(axis, offsets)
    return view.without_table() if (np.diff(offsets) == 1).all() else view


def _selects_along(op: Op | None, shape: Shape, axis: int) -> bool:
    """Say whether an operator selects or joins along `axis`, and leaves the other axes whole."""
    if isinstance(op, ops.Slice):
        return all(a == axis or taken == range(shape[a]) for a, taken in enumerate(op.ranges))
    return isinstance(op, ops.Concat | ops.Gather) and op.axis == axis


def _fits_one_buffer(graph: Graph, pool: Pool, target: Target) -> bool:
    widest = max(graph.shapes[name][axis] for name, axis in pool.parts.items())
    name, axis = next(iter(pool.parts.items()))
    pixels = math.prod(graph.shapes[name]) // graph.shapes[name][axis]
    elements = len(pool.parts) * pixels * round_up(widest, target.byte_lanes(widest))
    return elements <= min(MAX_ELEMENTS, target.device.max_buffer // np.float32().itemsize)
