"""Importers of the operators that move elements, and of those that read a shape."""

import math

import numpy as np

from engine.formats.importing.operators import blocks, movement
from engine.formats.importing.operators.indexing import gather, scatter_nd
from engine.formats.importing.values import Value, reshape, transpose
from engine.formats.onnx.layer import Importer, OnnxLayer
from engine.graph.ops.base import require


def _reshape(layer: OnnxLayer) -> Value:
    target = layer.integers("shape", at=1)
    return movement.reshape_to(layer.x, target, zero_copies=not layer.flag("allowzero"))


def _flatten(layer: OnnxLayer) -> Value:
    axis = layer.integer("axis", 1)
    shape = layer.x.shape
    return reshape(layer.x, (math.prod(shape[:axis]), math.prod(shape[axis:])))


def _squeeze(layer: OnnxLayer) -> Value:
    axes = layer.axes(at=1)
    require(all(layer.x.shape[axis] == 1 for axis in axes), "it removes an axis that is not 1 long")
    return movement.squeeze(layer.x, axes)


def _slice(layer: OnnxLayer) -> Value:
    starts = layer.integers("starts", at=1)
    ends = layer.integers("ends", at=2)
    axes = layer.axes(at=3) or range(len(starts))
    steps = layer.integers("steps", at=4) or [1] * len(starts)
    return movement.slice_axes(layer.x, starts, ends, axes, steps)


def _split(layer: OnnxLayer) -> list[Value]:
    axis = layer.axis(0)
    count = len(layer.node.output)
    require(layer.integer("num_outputs", count) == count, "num_outputs is not its outputs' count")
    length = layer.x.shape[axis]
    even = math.ceil(length / count)
    sizes = layer.integers("split", at=1) or [even] * (count - 1) + [length - even * (count - 1)]
    return movement.split(layer.x, axis, sizes)


def _scatter_nd(layer: OnnxLayer) -> Value:
    reduction = layer.choice("reduction", "none", "add", "mul", "max", "min")
    return scatter_nd(layer.x, layer.constant(1, "indices"), layer[2], reduction)


def _pad(layer: OnnxLayer) -> Value:
    axes = layer.axes(at=3) or range(layer.x.ndim)
    amounts = layer.integers("pads", at=1)
    pads = [(0, 0)] * layer.x.ndim
    for axis, before, after in zip(axes, amounts[: len(axes)], amounts[len(axes) :], strict=True):
        pads[axis] = (before, after)
    (value,) = layer.numbers("value", at=2) or [0.0]
    mode: movement.PadMode = layer.choice("mode", "constant", "edge", "reflect", "wrap")
    return movement.pad(layer.x, pads, mode, value)


def _block_settings(layer: OnnxLayer) -> tuple[int, bool]:
    return layer.integer("blocksize", 1), layer.choice("mode", "DCR", "CRD") == "CRD"


def _shape(layer: OnnxLayer) -> Value:
    start = layer.integer("start", 0)
    return np.array(layer.x.shape[start : layer.integer("end", layer.x.ndim)], np.int64)


def _transpose(layer: OnnxLayer) -> Value:
    return transpose(layer.x, layer.integers("perm") or range(layer.x.ndim)[::-1])


IMPORTERS: dict[str, Importer] = {
    "Concat": lambda layer: movement.concat(layer.all(), layer.integer("axis", 1)),
    "DepthToSpace": lambda layer: blocks.depth_to_space(layer.x, *_block_settings(layer)),
    "Expand": lambda layer: movement.broadcast(layer.x, layer.integers("shape", at=1)),
    "Flatten": _flatten,
    "Gather": lambda layer: gather(layer.x, layer[1], layer.axis(0)),
    "Pad": _pad,
    "Reshape": _reshape,
    "ScatterND": _scatter_nd,
    "Shape": _shape,
    "Size": lambda layer: np.array(math.prod(layer.x.shape), np.int64),
    "Slice": _slice,
    "SpaceToDepth": lambda layer: blocks.space_to_depth(layer.x, *_block_settings(layer)),
    "Split": _split,
    "Squeeze": _squeeze,
    "Tile": lambda layer: movement.tile(layer.x, layer.integers("repeats", at=1)),
    "Transpose": _transpose,
    "Unsqueeze": lambda layer: movement.unsqueeze(layer.x, layer.integers("axes", at=1)),
}
