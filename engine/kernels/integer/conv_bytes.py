"""The int8 convolution for CPUs.

The kernel first copies each pixel's window into one contiguous row (im2col). It then goes through
that row in 32-bit words, each of which holds four bytes with VNNI, or else two shorts.
"""

from collections.abc import Iterator

import numpy as np

from engine.graph.ops import Array, Shape
from engine.kernels import channels_last
from engine.kernels.constant import Constant, padded
from engine.kernels.conv import register_tile
from engine.kernels.conv.convolution import PLANAR_STRIDES, Convolution
from engine.kernels.cost_model import LATER_CHOICE_PENALTY, predicted_us
from engine.kernels.integer import requantise
from engine.kernels.launch import Candidate, Launch, launch
from engine.kernels.target import PORTABLE
from engine.kernels.task import Task
from engine.kernels.tensor import WIDEST_VECTOR, ceil_div, round_up

TILES = {
    16: [(6, 2), (5, 2), (4, 2), (8, 1), (1, 2)],
    32: [(6, 4), (8, 3), (7, 3), (5, 4), (8, 2), (8, 1), (1, 4)],
}
"""The register tiles as (pixels, vectors), by the number of vector registers."""
CHUNK_KB = (24, 192)
"""The choices for the size of the rows that a work-item copies at once, the preferred one first."""
_MIN_CHUNK_TILES = 16
"""Fewer register tiles would reuse the weights too little. It is an estimate."""
_STAGED_BYTES = 256 * 1024
"""The size of the private array that holds those rows."""
_SPARE_VALUES = 32
"""Rows are copied in whole registers, so each has room for this many values after its end."""

# The cost model, in cycles. These are estimates.
_SLOWDOWNS = {"vnni": 1.0, "avx2": 1.1, PORTABLE: 1.2}
"""The time of one word's products, relative to that of a float tile's multiply-adds."""
_WIDENING_CYCLES_PER_VECTOR = 0.25
_COMPILER_REGISTERS = 8
"""Without tile_x86.cl's assembly, the compiler needs this many registers beside the sums."""
_SPILL_CYCLES_PER_WORD = 3
_CYCLES_PER_OUTPUT = 3
_CYCLES_PER_TILE = 20
_WORDS_COPIED_PER_CYCLE = 6


def candidates(task: Task) -> Iterator[Candidate]:
    conv = Convolution.of(task)
    if not conv or not task.target.cpu:
        return
    word_values = _values_per_word(task)
    for pixels, vectors in TILES[task.target.registers]:
        if pixels > 1 and pixels * _row_bytes(conv, word_values) > _STAGED_BYTES:
            continue
        cycles = _cycles(conv, pixels, vectors, word_values)
        for rank, chunk_kb in enumerate(CHUNK_KB):
            us = predicted_us(task, cycles * (1 + LATER_CHOICE_PENALTY * rank))
            knobs = {"pixels": pixels, "vectors": vectors, "chunk_kb": chunk_kb}
            yield Candidate("int8 vector", _launches, task, us, knobs, conv.flops_fraction)


def _cycles(conv: Convolution, pixels: int, vectors: int, word_values: int) -> float:
    target = conv.task.target
    words = ceil_div(conv.depth, word_values)
    sums = pixels * vectors
    slowdown = _SLOWDOWNS.get(target.dot_instructions, _SLOWDOWNS[PORTABLE])
    word_cycles = slowdown * register_tile.multiply_cycles(pixels, vectors)
    if word_values == 2:  # The weights are widened from bytes to shorts.
        word_cycles += _WIDENING_CYCLES_PER_VECTOR * vectors
    if target.dot_instructions == PORTABLE and sums > target.registers - _COMPILER_REGISTERS:
        word_cycles += _SPILL_CYCLES_PER_WORD
    output_cycles = sums * (_CYCLES_PER_OUTPUT + conv.task.epilogue.cost)
    tile_cycles = words * word_cycles + output_cycles + _CYCLES_PER_TILE
    tiles = ceil_div(conv.pixels, pixels) * ceil_div(conv.filters, vectors * target.lanes)
    copy_cycles = conv.pixels * words / _WORDS_COPIED_PER_CYCLE
    return conv.groups * (tiles * tile_cycles + copy_cycles)


def _values_per_word(task: Task) -> int:
    """Return 4 if VNNI can multiply the bytes as they are, and 2 if they must become shorts."""
    has_vnni = task.target.dot_instructions == "vnni"
    return 4 if has_vnni and not requantise.weight_offsets(task).any() else 2


def _row_bytes(conv: Convolution, word_values: int) -> int:
    return round_up((conv.depth + _SPARE_VALUES) * 4 // word_values, 32)


def _pack(conv: Convolution, by_planes: bool, shape: Shape) -> Array:
    groups, panels, words, panel_filters, word_values = shape
    terms = words * word_values
    weight = conv.weight() if by_planes else conv.weight().transpose(0, 1, 3, 4, 2)
    rows = padded(weight.reshape(groups, conv.filters, -1), (groups, conv.filters, terms))
    stored = requantise.as_signed_bytes(conv.task, rows).astype(np.int8)
    stored = padded(stored, (groups, panels * panel_filters, terms))
    return stored.reshape(groups, panels, panel_filters, words, word_values).swapaxes(2, 3)


def _window_layout(conv: Convolution) -> tuple[dict[str, int], Array]:
    """Return the sizes with which window_rows.cl copies a window, and the offsets of its runs.

    A run is a part of the window that is contiguous in the input. The offsets count from the
    window's first value, and serve the windows that touch no padding.
    """
    (x,) = conv.task.inputs
    window = conv.window
    sizes = conv.sizes()
    strides = x.strides
    if conv.pointwise:  # All pixels of the batch are treated as one long row.
        strides = 0, 1, 0, sizes["x_pitch"]
        sizes |= {"in_height": 1, "in_width": conv.pixels}
        sizes |= {"out_height": 1, "out_width": conv.pixels}
    sizes |= zip(PLANAR_STRIDES, strides, strict=True)
    _, channel_stride, row_stride, column_stride = strides
    tap_values = conv.channels if channel_stride == 1 else 1
    planes = conv.channels // tap_values
    taps_per_run = window.size[1] if column_stride * window.dilation[1] == tap_values else 1
    run_counts = planes, window.size[0], window.size[1] // taps_per_run
    run_strides = (
        channel_stride,
        row_stride * window.dilation[0],
        column_stride * window.dilation[1],
    )
    run_starts = np.tensordot(run_strides, np.indices(run_counts), 1).ravel()
    last_inner_start = sizes["in_width"] + window.pads[1] - window.reach(1)
    sizes |= {
        "planes": planes,
        "tap_values": tap_values,
        "runs": len(run_starts),
        "run_values": tap_values * taps_per_run,
        "inner_start": ceil_div(window.pads[1], window.stride[1]),
        "inner_end": last_inner_start // window.stride[1] + 1,
    }
    return sizes, run_starts


def _epilogue_lanes(conv: Convolution, vectors: int) -> int:
    """Return the epilogue's width: two registers if possible, so that their latencies overlap."""
    lanes = conv.task.target.lanes
    wide = min(2 * lanes, WIDEST_VECTOR)
    return wide if conv.can_store_vectors_of(wide) and vectors % 2 == 0 else lanes


def _launches(task: Task, pixels: int, vectors: int, chunk_kb: int) -> list[Launch]:
    conv = Convolution.of(task)
    assert conv
    (x,) = task.inputs
    target = task.target
    word_values = _values_per_word(task)
    in_bytes = word_values == 4
    words = ceil_div(conv.depth, word_values)
    panel_filters = vectors * target.lanes
    group_panels = ceil_div(conv.filters, panel_filters)
    zero_point = x.value_type.unsigned.zero[0]
    layout_sizes, run_starts = _window_layout(conv)
    shape = conv.groups, group_panels, words, panel_filters, word_values
    weights = Constant("panels", "char", shape, _pack, (conv, layout_sizes["planes"] > 1, shape))
    # Shorts have the zero point subtracted as they are copied, and bytes do not.
    table_length = conv.table_length(panel_filters)
    parts = requantise.launch_parts(task, table_length, zero_point if in_bytes else 0)

    in_place = in_bytes and conv.pointwise and x.storage == "uchar" and conv.pixels >= pixels
    row_bytes = _row_bytes(conv, word_values)
    tile_bytes = pixels * row_bytes
    staged_bytes = max(_STAGED_BYTES, round_up(tile_bytes, 64))
    wanted_tiles = max(_MIN_CHUNK_TILES, chunk_kb * 1024 // tile_bytes)
    input_traffic = x.nbytes if in_place else x.nbytes * 2 * conv.window.taps
    work = register_tile.divide_work(
        target,
        tiles=ceil_div(conv.pixels, pixels),
        max_chunk_tiles=min(wanted_tiles, staged_bytes // tile_bytes),
        panels=conv.groups * group_panels,
        by_filters=weights.buffer_bytes > input_traffic,
    )
    if not in_place and conv.groups == 1:  # Every span copies its chunk's rows again.
        balanced = register_tile.chunks_balance_cores(target, work["tiles"], work["chunks"])
        work["spans"] = 1 if balanced else min(work["spans"], target.units)

    sizes = layout_sizes | work | channels_last.window_sizes(conv.window) | parts.sizes
    sizes |= {
        "group_panels": group_panels,
        "words": words,
        "row_values": row_bytes * word_values // 4,
        "zero": zero_point,
        "sign_flip": 0x80 if x.storage == "char" else 0,
    }
    knobs = register_tile.knobs(pixels, vectors) | parts.knobs
    knobs |= {
        "REGISTER": target.lanes,
        "LANES": _epilogue_lanes(conv, vectors),
        "WORDS_OF_BYTES": int(in_bytes),
        "IN_PLACE": int(in_place),
        "STAGED_BYTES": staged_bytes,
    }
    arguments = {
        "weights": weights,
        "run_starts": Constant.table("runs", run_starts),
        **parts.arguments,
    }
    return [launch(task, "conv_bytes", arguments, knobs, sizes, work["chunks"] * work["spans"])]
