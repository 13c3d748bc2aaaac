"""The convolution that multiplies in bfloat16, for x86 CPUs that have `vdpbf16ps`.

That instruction adds two products to each float sum. Tensors stay float32 in memory, and the kernel
rounds its input as it copies each pixel's window into a row. So it competes with the fp32 kernels
layer by layer, and those keep the layers on which Winograd's method or merging gains more.
"""

from collections.abc import Iterator

import numpy as np

from engine.graph.ops import Array, Conv, Shape
from engine.kernels import channels_last
from engine.kernels.constant import Constant, padded
from engine.kernels.conv import register_tile
from engine.kernels.conv.convolution import Convolution
from engine.kernels.cost_model import LATER_CHOICE_PENALTY, min_bytes, predicted_us
from engine.kernels.launch import BF16_FAMILY, Candidate, Launch
from engine.kernels.task import Task
from engine.kernels.tensor import WIDEST_VECTOR, ceil_div, round_up

_TILES = {
    16: [(6, 2), (5, 2), (8, 1), (1, 2)],
    32: [(6, 4), (8, 3), (7, 3), (5, 4), (8, 2), (8, 1), (1, 4)],
}
"""The register tiles as (pixels, vectors), by the number of vector registers."""
_CHUNK_KB = (96, 24)
"""The choices for the size of the rows that a work-item rounds at once, the preferred one first."""
_MIN_CHUNK_TILES = 8
"""Fewer register tiles would reuse a panel's weights too little. It is an estimate."""
_STAGED_VALUES = 128 * 1024
"""The length of the private array that holds those rows."""
_BFLOAT16_BYTES = 2
_MIN_GATE_WEIGHTS = 1024 * 1024
"""A smaller convolution of one pixel gains no time, and its errors would scale whole channels."""

# The cost model, in cycles. These are estimates.
_CYCLES_PER_TILE = 20
_CYCLES_PER_OUTPUT = 3
_CYCLES_PER_ROUNDED_VECTOR = 5
_CYCLES_PER_VECTOR_IN_RUNS = 2


def candidates(task: Task) -> Iterator[Candidate]:
    target = task.target
    conv = Convolution.of(task) if target.bf16_speed else None
    if not conv or conv.planar or conv.norm or task.inputs[0].scatter:
        return
    is_gate = isinstance(conv.op, Conv) and conv.pixels == task.output.shape[0]
    if is_gate and conv.op.weight.size < _MIN_GATE_WEIGHTS:
        return
    rounded_vectors = conv.pixels * conv.window.taps * ceil_div(conv.channels, target.lanes)
    per_vector = _CYCLES_PER_VECTOR_IN_RUNS if _rounds_runs(conv) else _CYCLES_PER_ROUNDED_VECTOR
    rounding_cycles = rounded_vectors * (per_vector + conv.prologue.cost)
    moved_bytes = min_bytes(task) - conv.op.weight.size * (target.itemsize - _BFLOAT16_BYTES)
    useful = conv.useful_fraction(0) if conv.window.dilation[0] > 1 else 1.0
    for pixels, vectors in _TILES[target.registers]:
        if pixels * _row_values(conv) > _STAGED_VALUES:
            continue
        tiles = ceil_div(conv.pixels, pixels) * ceil_div(conv.filters, vectors * target.lanes)
        tile_cycles = (
            useful * conv.depth * register_tile.multiply_cycles(pixels, vectors) / target.bf16_speed
            + _CYCLES_PER_OUTPUT * pixels * vectors
            + _CYCLES_PER_TILE
        )
        cycles = conv.groups * (tiles * tile_cycles + rounding_cycles)
        for rank, chunk_kb in enumerate(_CHUNK_KB):
            us = predicted_us(task, cycles * (1 + LATER_CHOICE_PENALTY * rank), 1, moved_bytes)
            knobs = {"pixels": pixels, "vectors": vectors, "chunk_kb": chunk_kb}
            yield Candidate(BF16_FAMILY, _launches, task, us, knobs, conv.flops_fraction * useful)


def _rounds_runs(conv: Convolution) -> bool:
    """Say whether the processor's own instructions can round the input as it lies in memory."""
    lanes = conv.task.target.lanes
    return lanes == WIDEST_VECTOR and conv.channels % lanes == 0 and not conv.has_prologue


def _row_values(conv: Convolution) -> int:
    """Return the length of a row, which has room for a whole vector at its end."""
    return round_up(conv.window.taps * round_up(conv.channels, 2) + WIDEST_VECTOR, WIDEST_VECTOR)


def _pack(conv: Convolution, shape: Shape) -> Array:
    """Return the weights as [group][panel][word][filter], where a word is a pair of them."""
    from ml_dtypes import bfloat16  # It is slow to import, and most plans never need it.

    groups, panels, words, panel_filters = shape
    weight = conv.weight().transpose(0, 1, 3, 4, 2)
    whole = (groups, panels * panel_filters, *conv.window.size, round_up(conv.channels, 2))
    pairs = padded(weight, whole).astype(bfloat16, order="C").view(np.int32)
    return pairs.reshape(groups, panels, panel_filters, words).swapaxes(2, 3)


def _launches(task: Task, pixels: int, vectors: int, chunk_kb: int) -> list[Launch]:
    conv = Convolution.of(task)
    assert conv
    target = task.target
    tap_values = round_up(conv.channels, 2)
    words = conv.window.taps * tap_values // 2
    row_values = _row_values(conv)
    panel_filters = vectors * target.lanes
    group_panels = ceil_div(conv.filters, panel_filters)
    shape = conv.groups, group_panels, words, panel_filters
    weights = Constant("bf16 panels", "int", shape, _pack, (conv, shape))

    tile_values = pixels * row_values
    wanted_tiles = max(_MIN_CHUNK_TILES, chunk_kb * 1024 // (tile_values * _BFLOAT16_BYTES))
    work = register_tile.divide_work(
        target,
        tiles=ceil_div(conv.pixels, pixels),
        max_chunk_tiles=min(wanted_tiles, _STAGED_VALUES // tile_values),
        panels=conv.groups * group_panels,
        by_filters=weights.buffer_bytes > task.inputs[0].nbytes * conv.window.taps,
    )
    if conv.groups == 1:  # Every span rounds its chunk's rows again.
        balanced = register_tile.chunks_balance_cores(target, work["tiles"], work["chunks"])
        work["spans"] = 1 if balanced else min(work["spans"], target.units)

    sizes = conv.sizes() | work | channels_last.window_sizes(conv.window)
    sizes |= {"group_panels": group_panels, "words": words}
    sizes |= {"tap_values": tap_values, "row_values": row_values}
    knobs = register_tile.knobs(pixels, vectors) | {"STAGED_VALUES": _STAGED_VALUES}
    knobs["ROUNDS_RUNS"] = int(_rounds_runs(conv))
    # These are for tile_x86.cl, which the int8 convolution shares.
    knobs |= {"DOTS_bf16": 1, "ON_X86": 1, "REGISTER": target.lanes, "Register": "ivec"}
    knobs |= {"WORDS_OF_BYTES": 0, "OFFSETS": 0}
    arguments = {"weights": weights, "bias": conv.bias(panel_filters)}
    return [conv.launch("conv_bf16", arguments, knobs, sizes, work["chunks"] * work["spans"])]
