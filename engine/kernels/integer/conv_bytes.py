"""The convolution of 8-bit tensors for CPUs."""

from collections.abc import Iterator

import numpy as np

from engine.graph.ops import Array, Shape
from engine.kernels import channels_last
from engine.kernels.constant import Constant, padded
from engine.kernels.conv import register_tile
from engine.kernels.conv.convolution import Convolution
from engine.kernels.cost_model import predicted_us
from engine.kernels.integer import requantise
from engine.kernels.launch import Candidate, Launch, launch
from engine.kernels.target import PORTABLE
from engine.kernels.task import Task
from engine.kernels.tensor import WIDEST_VECTOR, ceil_div, round_up

# (pixels, vectors) by the count of registers.
TILES = {
    16: [(6, 2), (5, 2), (4, 2), (8, 1), (1, 2)],
    32: [(6, 4), (8, 3), (7, 3), (5, 4), (8, 2), (8, 1), (1, 4)],
}
CHUNK_KB = (24, 192)
"""How much input a work-item lays out at once; the first is the default."""
STAGED_BYTES = 256 * 1024


def candidates(task: Task) -> Iterator[Candidate]:
    conv, target = Convolution.of(task), task.target
    if not conv or not target.cpu:
        return
    codes = _word_codes(task)
    words = ceil_div(conv.depth, codes)
    slowness = {"vnni": 1.0, "avx2": 1.1}.get(target.dot_instructions, 1.2)
    for pixels, vectors in TILES[target.registers]:
        if pixels > 1 and pixels * _row_bytes(conv, codes) > STAGED_BYTES:
            continue
        tiles = ceil_div(conv.pixels, pixels) * ceil_div(conv.filters, vectors * target.lanes)
        step = slowness * register_tile.step_cycles(pixels, vectors) + 0.25 * vectors * (codes == 2)
        # A compiler needs more registers than tile_x86.cl.
        step += 3 * (
            target.dot_instructions == PORTABLE and pixels * vectors > target.registers - 8
        )
        cycles = tiles * (words * step + pixels * vectors * (3 + task.epilogue.cost) + 20)
        for rank, chunk_kb in enumerate(CHUNK_KB):
            us = predicted_us(
                task, conv.groups * (cycles + conv.pixels * words / 6) * (1 + 0.03 * rank)
            )
            knobs = {"pixels": pixels, "vectors": vectors, "chunk_kb": chunk_kb}
            yield Candidate("int8 vector", _launches, task, us, knobs, conv.flops_fraction)


def _word_codes(task: Task) -> int:
    return 4 if task.target.dot_instructions == "vnni" and not requantise.offsets(task).any() else 2


def _row_bytes(conv: Convolution, codes: int) -> int:
    return round_up((conv.depth + 32) * 4 // codes, 32)


def _pack(conv: Convolution, in_planes: bool, shape: Shape) -> Array:
    groups, panels, words, width, codes = shape
    weight = conv.weight() if in_planes else conv.weight().transpose(0, 1, 3, 4, 2)
    rows = padded(weight.reshape(groups, conv.filters, -1), (groups, conv.filters, words * codes))
    stored = requantise.as_bytes(conv.task, rows).astype(np.int8)
    whole = padded(stored, (groups, panels * width, words * codes))
    return whole.reshape(groups, panels, width, words, codes).swapaxes(2, 3)


def _rows(conv: Convolution) -> tuple[dict[str, int], Array]:
    """How a window's row is gathered, and where its runs start if it is wholly inside."""
    (x,), window, sizes = conv.task.inputs, conv.window, conv.sizes()
    strides = x.strides
    if conv.pointwise:  # One long line.
        strides = 0, 1, 0, sizes["x_pitch"]
        sizes |= {
            "in_height": 1,
            "out_height": 1,
            "in_width": conv.pixels,
            "out_width": conv.pixels,
        }
    _, plane, down, across = strides
    cells = conv.channels if plane == 1 else 1
    joined = window.size[1] if across * window.dilation[1] == cells else 1
    counts = conv.channels // cells, window.size[0], window.size[1] // joined
    steps = plane, down * window.dilation[0], across * window.dilation[1]
    starts = np.tensordot(steps, np.indices(counts), 1).ravel()
    sizes |= dict(zip(("x_image", "x_plane", "x_down", "x_across"), strides, strict=True))
    sizes |= {"planes": counts[0], "cells": cells, "runs": len(starts), "run_cells": cells * joined}
    room, stride = sizes["in_width"] + window.pads[1] - window.reach(1), window.stride[1]
    sizes |= {"inner_start": ceil_div(window.pads[1], stride), "inner_end": room // stride + 1}
    return sizes, starts


def _lanes(conv: Convolution, vectors: int) -> int:
    """Of its epilogue."""
    lanes = conv.task.target.lanes
    wide = min(2 * lanes, WIDEST_VECTOR)
    return wide if conv.ends_in(wide) and vectors % 2 == 0 else lanes


def _launches(task: Task, pixels: int, vectors: int, chunk_kb: int) -> list[Launch]:
    conv, (x,), target, codes = Convolution.of(task), task.inputs, task.target, _word_codes(task)
    assert conv
    panel, words, zero = (
        vectors * target.lanes,
        ceil_div(conv.depth, codes),
        x.value_type.unsigned.zero[0],
    )
    (rows, starts), group_panels = _rows(conv), ceil_div(conv.filters, panel)
    shape = conv.groups, group_panels, words, panel, codes
    weights = Constant("panels", "char", shape, _pack, (conv, rows["planes"] > 1, shape))
    length = (conv.groups - 1) * conv.filters + group_panels * panel
    ending = requantise.with_offsets(task, requantise.ending(task, length, zero * (codes == 4)))

    in_place = codes == 4 and conv.pointwise and x.storage == "uchar" and conv.pixels >= pixels
    row_bytes = _row_bytes(conv, codes)
    room = max(STAGED_BYTES, round_up(pixels * row_bytes, 64))
    wanted = max(16, chunk_kb * 1024 // (pixels * row_bytes))
    shares = register_tile.share(
        target,
        tiles=ceil_div(conv.pixels, pixels),
        most_tiles=min(wanted, room // (pixels * row_bytes)),
        panels=conv.groups * group_panels,
        by_filters=weights.buffer_bytes > x.nbytes * (1 if in_place else 2 * conv.window.taps),
    )
    if not in_place and conv.groups == 1:  # Every span lays its chunk out again.
        even = shares["chunks"] % target.units == 0 and shares["tiles"] >= 8 * target.units
        shares["spans"] = 1 if even else min(shares["spans"], target.units)
    window = {k.lower(): int(v) for k, v in channels_last.window_knobs(conv.window).items()}
    sizes = rows | shares | window | ending.sizes
    sizes |= {
        "group_panels": group_panels,
        "words": words,
        "row_cells": row_bytes * codes // 4,
        "zero": zero,
    }
    sizes["flip"] = 0x80 * (x.storage == "char")
    knobs = (
        register_tile.knobs(pixels, vectors)
        | ending.knobs
        | {"REGISTER": target.lanes, "LANES": _lanes(conv, vectors)}
    )
    knobs |= {"QUADS": int(codes == 4), "IN_PLACE": int(in_place), "STAGED_BYTES": room}
    arguments = {
        "weights": weights,
        "run_starts": Constant.table("runs", starts),
        **ending.arguments,
    }
    return [launch(task, "conv_bytes", arguments, knobs, sizes, shares["chunks"] * shares["spans"])]
