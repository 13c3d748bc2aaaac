"""The convolution of 8-bit tensors for NVIDIA's tensor cores."""

import math
from collections.abc import Iterator

import numpy as np

from engine.graph.ops import Array
from engine.kernels.constant import Constant
from engine.kernels.conv import conv_tensor, gather_window
from engine.kernels.conv.conv_tensor import TILES, Tile
from engine.kernels.conv.convolution import Convolution
from engine.kernels.cost_model import predicted_us
from engine.kernels.integer import gather_bytes, requantise
from engine.kernels.launch import TENSOR_FAMILY, Candidate, Launch, launch
from engine.kernels.task import Task
from engine.kernels.tensor import ceil_div


def candidates(task: Task) -> Iterator[Candidate]:
    if (conv := Convolution.of(task)) and task.target.dot_instructions == "mma":
        gathering = 40 * (gather_bytes.piece(conv) < 16)
        for tile in TILES:
            cycles = conv_tensor.cycles(conv, tile, gather_bytes.sixteens(conv), gathering)
            us = predicted_us(task, cycles)
            yield Candidate(
                f"int8 {TENSOR_FAMILY}", _launches, task, us, tile._asdict(), conv.flops_fraction
            )


def _lanes(conv: Convolution, tile: Tile) -> int:
    """As many neighbouring filters as the output and the operands allow."""
    lanes = math.gcd(tile.filters // 8, 8)
    return lanes if conv.ends_in(lanes) else math.gcd(lanes, conv.task.target.lanes)


def _pack(conv: Convolution, lanes: int, vectors: int, blocks: int, steps: int) -> Array:
    whole = gather_bytes.weight(conv, blocks * 8 * lanes * vectors, steps * 64)
    words = np.ascontiguousarray(whole).view(np.uint32)
    return conv_tensor.in_fragments(words, lanes, vectors, steps).view(np.int8)


def _launches(task: Task, **knobs: int) -> list[Launch]:
    conv, tile = Convolution.of(task), Tile(**knobs)
    assert conv
    rows, lanes = tile.pixels * tile.down, _lanes(conv, tile)
    sizes = gather_bytes.sizes(conv, rows, tile.filters * tile.across)
    blocks, steps = ceil_div(conv.filters, tile.filters), ceil_div(sizes["sixteens"], 4)
    shape = (conv.groups * blocks, steps, 2, tile.filters // 16, 32, 16)
    recipe = conv, lanes, tile.filters // (8 * lanes), blocks, steps
    length = (conv.groups - 1) * conv.filters + blocks * tile.filters
    ending = requantise.with_offsets(task, requantise.ending(task, length, sizes["zero"]))
    arguments = {"weights": Constant("tensor", "char", shape, _pack, recipe), **ending.arguments}
    macros = gather_window.knobs(conv, gather_bytes.piece(conv)) | tile.macros(lanes) | ending.knobs
    sizes |= {"blocks": blocks, "steps": steps, **ending.sizes}
    band = conv.groups * sizes["filter_tiles"] * 32 * tile.warps
    plain = launch(
        task, "conv_mma", arguments, macros | {"INTEGERS": 1}, sizes, sizes["pixel_tiles"] * band
    )
    return [
        plain.in_work_groups(32 * tile.warps, tile.shared_bytes).with_row_order(
            conv.pixels, rows, band
        )
    ]
