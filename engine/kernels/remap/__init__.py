"""Pad, gather, rearrange and shuffle: copies that look up each element's source in a table."""

import math
from collections.abc import Iterator

import numpy as np

from engine.graph.ops import Array, Gather, Pad, Rearrange
from engine.kernels import channels_last, strided
from engine.kernels.constant import Constant
from engine.kernels.cost_model import streaming_us
from engine.kernels.epilogue import float_bits
from engine.kernels.launch import Candidate, Knobs, Launch, grid_launch
from engine.kernels.task import Task
from engine.kernels.tensor import Tensor, ceil_div

NOWHERE = np.iinfo(np.int32).min
"""In a table of offsets, this stands for the fill value."""
_REMAP_INSTRUCTIONS = 8
"""The cost of one vector of the output. It is an estimate."""
_SHUFFLE_INSTRUCTIONS_PER_LANE = 2
"""Each element of a shuffle is loaded and stored by itself."""
_SHUFFLE_CPU_PIXELS = 4
"""A CPU copies a channel of so many pixels for each offset that it looks up."""
_UNSIGNED_TYPES = {1: "uchar", 2: "ushort", 4: "uint"}


def candidates(task: Task) -> Iterator[Candidate]:
    if isinstance(task.op, Pad | Gather):
        yield Candidate("remap", _remap_launches, task, streaming_us(task, _REMAP_INSTRUCTIONS))
    elif isinstance(task.op, Rearrange):
        yield Candidate("rearrange", _rearrange_launches, task, streaming_us(task))
    elif task.op is None and task.inputs[0].scatter:
        us = streaming_us(task, _SHUFFLE_INSTRUCTIONS_PER_LANE * task.target.lanes)
        yield Candidate("shuffle", _shuffle_launches, task, us)


def _shuffle_launches(task: Task) -> list[Launch]:
    (x,) = task.inputs
    assert x.scatter
    axis = x.scatter.axis
    channels = x.shape[axis]
    pixels = math.prod(x.shape) // channels
    sizes = {"x_pitch": x.pitch(axis) or 0, "y_pitch": task.output.pitch(axis) or 0}
    run = _SHUFFLE_CPU_PIXELS if task.target.cpu else 1
    knobs: Knobs = {"BITS": _UNSIGNED_TYPES[x.itemsize], "PIXELS": run}
    table = channels_last.channel_offsets(x)
    grid = ceil_div(pixels, run), channels
    return [grid_launch(task, "shuffle", table, knobs, sizes | {"pixels": pixels}, grid)]


def _rearrange_launches(task: Task) -> list[Launch]:
    assert isinstance(task.op, Rearrange)
    sources = {"sources": Constant.table("sources", task.op.rows.ravel())}
    grid = task.op.rows.size, ceil_div(task.output.shape[-1], task.target.lanes)
    return [grid_launch(task, "rearrange", sources, {}, channels_last.pitches(task), grid)]


def _indices(op: Pad | Gather, axis: int, length: int) -> Array:
    """Return the input index for each output index along `axis`, or -1 for the fill value."""
    unchanged = np.arange(length)
    if isinstance(op, Gather):
        return op.indices if axis == op.axis else unchanged
    if op.mode == "constant":
        return np.pad(unchanged, op.pads[axis], constant_values=-1)
    return np.pad(unchanged, op.pads[axis], op.mode)


def _sources(indices: list[Array], x: Tensor, outer: list[int], inner: int) -> Array:
    """Return the offset in `x` of each output row, followed by that of each index within a row."""

    def offsets(axes: list[int]) -> Array:
        grids = np.ix_(*(np.where(indices[a] < 0, np.nan, indices[a] * x.strides[a]) for a in axes))
        return np.nan_to_num(sum(grids, np.zeros(())), nan=NOWHERE).ravel()

    return np.concatenate([offsets(outer), offsets([inner])])


def _remap_launches(task: Task) -> list[Launch]:
    op = task.op
    (x,) = task.inputs
    y = task.output
    lanes = task.target.lanes
    assert isinstance(op, Pad | Gather)
    *outer, inner = y.order
    indices = [_indices(op, axis, length) for axis, length in enumerate(x.shape)]

    rows = math.prod(y.shape[axis] for axis in outer)
    length = y.shape[inner]
    sources = Constant("sources", "int", (rows + length,), _sources, (indices, x, outer, inner))
    macros, sizes = strided.locate("row", strided.axes_of({"y": y}, outer), ["y"])
    fill = op.value if isinstance(op, Pad) else 0.0
    if x.quantised:
        fill = fill / x.value_type.scale[0] + x.value_type.zero[0]
    sizes["fill"] = float_bits(fill)
    macros["ROWS_UNCHANGED"] = int(np.array_equal(indices[inner], np.arange(x.shape[inner])))
    for name, tensor in (("x", x), ("y", y)):
        sizes[f"{name}_stride"] = tensor.strides[inner]
        sizes[f"{name}_aligned"] = int(tensor.aligned(inner, lanes))
    sizes["length"] = length
    grid = rows, ceil_div(length, lanes)
    return [grid_launch(task, "remap", {"sources": sources}, macros, sizes, grid)]
