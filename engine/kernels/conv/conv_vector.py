"""The direct convolution for CPUs."""

from collections.abc import Iterator

import numpy as np

from engine.kernels import channels_last
from engine.kernels.constant import Constant
from engine.kernels.conv import register_tile
from engine.kernels.conv.convolution import Convolution
from engine.kernels.cost_model import predicted_us
from engine.kernels.launch import Candidate, Launch
from engine.kernels.task import Task
from engine.kernels.tensor import ceil_div, round_up

CHUNK_KB = (192, 24, 768)
"""How much input a work-item keeps in the cache; the first is the default."""
STAGED_BYTES = 128 * 1024


def candidates(task: Task) -> Iterator[Candidate]:
    conv, target = Convolution.of(task), task.target
    if not conv or conv.planar or conv.norm or not target.cpu:
        return
    if conv.front.statements and 8 * 4 * round_up(conv.channels, target.lanes) > STAGED_BYTES:
        return
    useful, entering = _useful_share(conv), 0.0
    if conv.front.statements:
        entering = conv.pixels * conv.channels / target.lanes * (2 + len(conv.front.statements))
    for pixels, vectors in register_tile.TILES[target.registers]:
        tiles = ceil_div(conv.pixels, pixels) * ceil_div(conv.filters, vectors * target.lanes)
        cycles = (
            useful * conv.depth * register_tile.step_cycles(pixels, vectors)
            + 2 * pixels * vectors
            + 15
        )
        for rank, chunk_kb in enumerate(CHUNK_KB):
            knobs = {"pixels": pixels, "vectors": vectors, "chunk_kb": chunk_kb}
            us = predicted_us(task, conv.groups * tiles * cycles * (1 + 0.03 * rank) + entering)
            yield Candidate("vector", _launches, task, us, knobs, conv.flops_fraction * useful)


def _useful_share(conv: Convolution) -> float:
    """Of a dilated window's taps, those that meet the input. A tile skips the others."""
    window, share = conv.window, 1.0
    for axis in (0, 1) if window.dilation != (1, 1) else ():
        corners = np.arange(conv.task.output.shape[2 + axis]) * window.stride[axis]
        taps = (
            corners[:, None]
            + np.arange(window.size[axis]) * window.dilation[axis]
            - window.pads[axis]
        )
        share *= float(np.mean((taps >= 0) & (taps < conv.task.inputs[0].shape[2 + axis])))
    return share


def _launches(task: Task, pixels: int, vectors: int, chunk_kb: int) -> list[Launch]:
    conv, (x,), target = Convolution.of(task), task.inputs, task.target
    assert conv
    panel, window = vectors * target.lanes, conv.window
    group_panels = ceil_div(conv.filters, panel)
    weights = register_tile.panels(conv, vectors, "yxc")
    tile_bytes = (
        pixels
        * conv.groups
        * conv.channels
        * 4
        * min(window.taps, window.stride[0] * window.stride[1])
    )
    most_tiles = max(8, chunk_kb * 1024 // tile_bytes // min(conv.groups, 2))
    if conv.front.statements:
        most_tiles = STAGED_BYTES // (pixels * round_up(conv.channels, target.lanes) * 4)
    sizes = conv.sizes() | register_tile.share(
        target,
        tiles=ceil_div(conv.pixels, pixels),
        most_tiles=most_tiles,
        panels=conv.groups * group_panels,
        by_filters=weights.buffer_bytes > x.nbytes or conv.groups > 1,
    )
    sizes |= {
        name.lower(): int(value) for name, value in channels_last.window_knobs(window).items()
    }
    sizes["group_panels"] = group_panels
    if conv.front.statements:  # Every span puts its chunk through the front again.
        sizes["spans"] = min(sizes["spans"], target.units)
    length = round_up(conv.channels, target.lanes)
    zeros = Constant("zeros", x.storage, (length,), np.zeros, (length,))
    knobs = register_tile.knobs(pixels, vectors)
    knobs |= {
        "POINTWISE": int(conv.pointwise),
        "HALF_INPUT": int(x.storage == "half" and not conv.front.statements),
    }
    knobs["STAGED_VECTORS"] = STAGED_BYTES // (4 * target.lanes)
    arguments = {"weights": weights, "bias": conv.bias(panel), "zeros": zeros}
    items = sizes["chunks"] * sizes["spans"]
    return [conv.launch("conv_vector", arguments, knobs, sizes, items)]
