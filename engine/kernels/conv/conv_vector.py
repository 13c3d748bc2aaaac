"""The direct convolution for CPUs, on channels-last tensors.

A work-item takes a chunk of pixels, whose input stays in the cache, through a span of panels. A
panel is the filters of one register tile.
"""

from collections.abc import Iterator

import numpy as np

from engine.graph.ops import Array
from engine.kernels import channels_last
from engine.kernels.constant import Constant
from engine.kernels.conv import register_tile
from engine.kernels.conv.convolution import Convolution
from engine.kernels.cost_model import LATER_CHOICE_PENALTY, predicted_us
from engine.kernels.launch import Candidate, Launch
from engine.kernels.task import Task
from engine.kernels.tensor import ceil_div, round_up

CHUNK_KB = (192, 24, 768)
"""The choices for the size of a chunk's input, with the preferred one first."""
_MIN_CHUNK_TILES = 8
"""Fewer register tiles would reuse a panel's weights too little. It is an estimate."""
_STAGED_BYTES = 128 * 1024
"""The size of the private array that holds a chunk's input after the prologue."""
_FLOAT_BYTES = 4

# The cost model, in cycles. These are estimates.
_CYCLES_PER_TILE = 15
_CYCLES_PER_STAGED_VECTOR = 2
"""Each statement of the prologue adds one cycle to this."""


def candidates(task: Task) -> Iterator[Candidate]:
    conv = Convolution.of(task)
    target = task.target
    if not conv or conv.planar or conv.norm or not target.cpu:
        return
    prologue_cycles = 0.0
    if conv.has_prologue:
        if register_tile.MAX_PIXELS * _staged_pixel_bytes(conv) > _STAGED_BYTES:
            return
        per_vector = _CYCLES_PER_STAGED_VECTOR + len(conv.prologue.statements)
        prologue_cycles = conv.pixels * conv.channels / target.lanes * per_vector
    useful = conv.useful_fraction(0) * conv.useful_fraction(1)  # It skips the other taps.
    for pixels, vectors in register_tile.TILES[target.registers]:
        tiles = ceil_div(conv.pixels, pixels) * ceil_div(conv.filters, vectors * target.lanes)
        depth = conv.window.taps * _bands(conv, vectors)[1]
        tile_cycles = (
            useful * depth * register_tile.multiply_cycles(pixels, vectors)
            + register_tile.CYCLES_PER_OUTPUT * pixels * vectors
            + _CYCLES_PER_TILE
        )
        for rank, chunk_kb in enumerate(CHUNK_KB):
            cycles = conv.groups * tiles * tile_cycles * (1 + LATER_CHOICE_PENALTY * rank)
            us = predicted_us(task, cycles + prologue_cycles)
            knobs = {"pixels": pixels, "vectors": vectors, "chunk_kb": chunk_kb}
            yield Candidate("vector", _launches, task, us, knobs, conv.flops_fraction * useful)


def _bands(conv: Convolution, vectors: int) -> tuple[Array, int]:
    """Return the first channel that each panel of a group reads, and how many all of them read.

    Where the operator's groups were combined, most of a panel's weights would be zeros.
    """
    panel_filters = vectors * conv.task.target.lanes
    first_filters = np.arange(0, conv.filters, panel_filters)
    combined = getattr(conv.op, "groups", 1) // conv.groups
    if combined == 1 or conv.has_prologue or conv.task.inputs[0].storage != "float":
        return np.zeros_like(first_filters), conv.channels
    filters = conv.filters // combined
    channels = conv.channels // combined
    starts = first_filters // filters * channels
    ends = np.minimum((first_filters + panel_filters - 1) // filters + 1, combined) * channels
    width = int((ends - starts).max())
    return np.minimum(starts, conv.channels - width), width


def _pack_bands(conv: Convolution, vectors: int) -> Array:
    """Return the weights as [group][panel][row][column][channel of the band][filter]."""
    starts, width = _bands(conv, vectors)
    whole = register_tile.panels(conv, vectors, "yxc")
    panels = whole.pack(*whole.pack_arguments)
    bands = [panels[:, n, :, :, start : start + width] for n, start in enumerate(starts)]
    return np.stack(bands, axis=1)


def _staged_pixel_bytes(conv: Convolution) -> int:
    return round_up(conv.channels, conv.task.target.lanes) * _FLOAT_BYTES


def _max_chunk_tiles(conv: Convolution, pixels: int, chunk_kb: int) -> int:
    """Return how many register tiles of so many pixels a chunk may have."""
    if conv.has_prologue:
        return _STAGED_BYTES // (pixels * _staged_pixel_bytes(conv))
    window = conv.window
    new_input_pixels = pixels * min(window.taps, window.stride[0] * window.stride[1])
    tile_bytes = new_input_pixels * conv.groups * conv.channels * _FLOAT_BYTES
    tiles = chunk_kb * 1024 // tile_bytes
    return max(_MIN_CHUNK_TILES, tiles // 2 if conv.groups > 1 else tiles)


def _launches(task: Task, pixels: int, vectors: int, chunk_kb: int) -> list[Launch]:
    conv = Convolution.of(task)
    assert conv
    (x,) = task.inputs
    target = task.target
    panel_filters = vectors * target.lanes
    group_panels = ceil_div(conv.filters, panel_filters)
    weights = register_tile.panels(conv, vectors, "yxc")
    tables = channels_last.channel_offsets(x)
    starts, width = _bands(conv, vectors)
    if width < conv.channels:
        shape = (*weights.shape[:4], width, panel_filters)
        weights = Constant("bands", weights.storage, shape, _pack_bands, (conv, vectors))
        starts = np.add.outer(np.arange(conv.groups) * conv.channels, starts).ravel()
        tables["band_starts"] = Constant.table(f"band starts {vectors}", starts)
    sizes = conv.sizes() | register_tile.divide_work(
        target,
        tiles=ceil_div(conv.pixels, pixels),
        max_chunk_tiles=_max_chunk_tiles(conv, pixels, chunk_kb),
        panels=conv.groups * group_panels,
        by_filters=weights.buffer_bytes > x.nbytes or conv.groups > 1,
    )
    sizes |= channels_last.window_sizes(conv.window)
    sizes |= {"group_panels": group_panels, "channels": width}
    if conv.has_prologue:  # Every span applies the prologue to its chunk again.
        sizes["spans"] = min(sizes["spans"], target.units)

    knobs = register_tile.knobs(pixels, vectors) | {
        "POINTWISE": int(conv.pointwise),
        "HALF_INPUT": int(x.storage == "half" and not conv.has_prologue),
        "STAGED_VECTORS": _STAGED_BYTES // (_FLOAT_BYTES * target.lanes),
    }
    length = round_up(conv.channels, target.lanes)
    zeros = Constant("zeros", x.storage, (length,), np.zeros, (length,))
    arguments = {"weights": weights, "bias": conv.bias(panel_filters), "zeros": zeros}
    arguments |= tables
    return [conv.launch("conv_vector", arguments, knobs, sizes, sizes["chunks"] * sizes["spans"])]
