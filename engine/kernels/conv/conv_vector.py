"""The direct convolution for CPUs."""

from collections.abc import Iterator

import numpy as np

from engine.kernels import channels_last
from engine.kernels.constant import Constant
from engine.kernels.conv import register_tile
from engine.kernels.conv.convolution import Convolution
from engine.kernels.launch import Candidate, Launch, launch
from engine.kernels.prediction import predicted_us
from engine.kernels.task import Task
from engine.kernels.tensor import ceil_div, round_up

CHUNK_KB = (192, 24, 768)
"""How much input a work-item keeps in the cache; the first is the default."""


def candidates(task: Task) -> Iterator[Candidate]:
    conv, target = Convolution.of(task), task.target
    if not conv or conv.planar or not target.cpu:
        return
    for pixels, vectors in register_tile.TILES[target.registers]:
        tiles = ceil_div(conv.pixels, pixels) * ceil_div(conv.filters, vectors * target.lanes)
        cycles = conv.depth * register_tile.step_cycles(pixels, vectors) + 2 * pixels * vectors + 15
        for rank, chunk_kb in enumerate(CHUNK_KB):
            knobs = {"pixels": pixels, "vectors": vectors, "chunk_kb": chunk_kb}
            us = predicted_us(task, conv.groups * tiles * cycles * (1 + 0.03 * rank))
            yield Candidate("vector", _launches, task, us, knobs)


def _launches(task: Task, pixels: int, vectors: int, chunk_kb: int) -> list[Launch]:
    conv, (x,), target = Convolution.of(task), task.inputs, task.target
    assert conv
    panel, window = vectors * target.lanes, conv.window
    group_panels = ceil_div(conv.filters, panel)
    weights = register_tile.panels(conv, vectors, "yxc")
    tile_bytes = pixels * conv.channels * 4 * min(window.taps, window.stride[0] * window.stride[1])
    sizes = conv.sizes() | register_tile.share(
        target,
        tiles=ceil_div(conv.pixels, pixels),
        most_tiles=max(8, chunk_kb * 1024 // tile_bytes),
        panels=conv.groups * group_panels,
        by_filters=weights.buffer_bytes > x.nbytes,
    )
    sizes |= {
        name.lower(): int(value) for name, value in channels_last.window_knobs(window).items()
    }
    sizes["group_panels"] = group_panels
    length = round_up(conv.channels, target.lanes)
    zeros = Constant("zeros", x.storage, (length,), np.zeros, (length,))
    knobs = register_tile.knobs(pixels, vectors)
    knobs |= {"POINTWISE": int(conv.pointwise), "HALF_INPUT": int(x.storage == "half")}
    arguments = {"weights": weights, "bias": conv.bias(panel), "zeros": zeros}
    items = sizes["chunks"] * sizes["spans"]
    return [launch(task, "conv_vector", arguments, knobs, sizes, items)]
