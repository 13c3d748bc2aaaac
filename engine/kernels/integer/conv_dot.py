"""The int8 convolution for any GPU, built on dot products of four bytes.

The kernel goes through each output's sum in segments of 16 bytes.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from engine.graph.ops import Array, Shape
from engine.kernels.constant import Constant
from engine.kernels.conv import gather_window
from engine.kernels.conv.convolution import Convolution
from engine.kernels.cost_model import (
    LOAD_CYCLES_PER_ITEM,
    WorkGroupCost,
    family_factor,
    predicted_us,
)
from engine.kernels.integer import gather_bytes, requantise
from engine.kernels.integer.gather_bytes import SEGMENT_BYTES
from engine.kernels.launch import Candidate, Launch, launch
from engine.kernels.target import PORTABLE
from engine.kernels.task import Task
from engine.kernels.tensor import ceil_div, round_up

_LANES = 4
_TEAMS_PER_GROUP = 8
_WORDS_PER_SEGMENT = 4
_SIGNED_ONLY_DOTS = ("arm", "arm_plain", "amd")
"""These instructions multiply signed by signed bytes, so the kernel subtracts 128 from inputs."""
_LANGUAGE_FOR_DOTS = {"khronos": "-cl-std=CL3.0"}

# The cost model, for one work-item. These are estimates.
_INSTRUCTIONS_PER_DOT = 2
_INSTRUCTIONS_PER_PORTABLE_DOT = 8
_INSTRUCTIONS_PER_LOAD = 4
_INSTRUCTIONS_PER_OUTPUT = 20
_INSTRUCTIONS_PER_EPILOGUE_COST = 5
_INSTRUCTIONS_PER_PARTIAL_SUM = 4
_BASE_REGISTERS = 40
# These two are for GPUs with few registers, and are fitted to the compilers for Mali and AMD.
_REGISTERS_PER_PIXEL = 7
_TEAM_REGISTERS = 8
_WAITS_PER_SEGMENT = 0.5


class Tile(NamedTuple):
    """A team of work-items divides the sums of so many pixels and so many vectors of filters."""

    pixels: int
    vectors: int
    team: int


TILES = [Tile(8, 2, 1), Tile(4, 2, 1), Tile(4, 1, 1), Tile(2, 1, 1), Tile(4, 1, 8), Tile(1, 1, 8)]


def candidates(task: Task) -> Iterator[Candidate]:
    conv = Convolution.of(task)
    target = task.target
    if not conv or target.cpu:
        return
    prefers_images = target.architecture.convolution == "image" and target.offers("image")
    for tile in TILES:
        us = predicted_us(task, _cycles(conv, tile))
        knobs = tile._asdict()
        buffer_us = us * family_factor(target, "direct") if prefers_images else us
        yield Candidate("int8 direct", _launches, task, buffer_us, knobs, conv.flops_fraction)
        if target.offers("image"):
            make = partial(_launches, images=True)
            image_us = us * family_factor(target, "image")
            yield Candidate("int8 image", make, task, image_us, knobs, conv.flops_fraction)


def _cycles(conv: Convolution, tile: Tile) -> float:
    target = conv.task.target
    sums = tile.pixels * tile.vectors
    segments = ceil_div(gather_bytes.segments(conv), tile.team)
    input_loads = tile.pixels * SEGMENT_BYTES // gather_bytes.piece_bytes(conv)
    weight_loads = _WORDS_PER_SEGMENT * tile.vectors
    loads = segments * (input_loads + weight_loads)
    dots = segments * _WORDS_PER_SEGMENT * sums * _LANES
    portable = target.dot_instructions == PORTABLE
    per_dot = _INSTRUCTIONS_PER_PORTABLE_DOT if portable else _INSTRUCTIONS_PER_DOT
    per_output = (
        _INSTRUCTIONS_PER_OUTPUT
        + _INSTRUCTIONS_PER_EPILOGUE_COST * conv.task.epilogue.cost
        + _INSTRUCTIONS_PER_PARTIAL_SUM * tile.team
    )
    group = target.work_group if tile.team == 1 else _TEAMS_PER_GROUP * tile.team
    registers = _BASE_REGISTERS + _LANES * (sums + weight_loads)
    if target.architecture.has_few_registers:
        registers = _BASE_REGISTERS + _LANES * sums + _REGISTERS_PER_PIXEL * (tile.pixels - 1)
        if tile.team > 1:
            registers += _TEAM_REGISTERS
    cost = WorkGroupCost(
        items=group,
        registers=registers,
        local_bytes=0,
        instructions=per_dot * dots + _INSTRUCTIONS_PER_LOAD * loads + per_output * sums,
        load_cycles=loads * LOAD_CYCLES_PER_ITEM * group,
        waits=segments * _WAITS_PER_SEGMENT,
    )
    tiles = ceil_div(conv.pixels, tile.pixels) * ceil_div(conv.filters, _LANES * tile.vectors)
    return cost.cycles(target, ceil_div(conv.groups * tiles * tile.team, group))


def _pack(conv: Convolution, shape: Shape) -> Array:
    groups, words, filters, word_bytes = shape
    weight = gather_bytes.weight(conv, filters, words * word_bytes)
    return weight.reshape(groups, filters, words, word_bytes).swapaxes(1, 2)


def _launches(
    task: Task, pixels: int, vectors: int, team: int, images: bool = False
) -> list[Launch]:
    conv = Convolution.of(task)
    assert conv
    tile_filters = _LANES * vectors
    sizes = gather_bytes.sizes(conv, pixels, tile_filters)
    centre = 128 if task.target.dot_instructions in _SIGNED_ONLY_DOTS else 0
    parts = requantise.launch_parts(task, conv.table_length(tile_filters), sizes["zero"], centre)
    sizes |= parts.sizes
    words = _WORDS_PER_SEGMENT * sizes["segments"]
    shape = conv.groups, words, round_up(conv.filters, tile_filters), 4
    weights = Constant("words", "char", shape, _pack, (conv, shape))
    arguments = {"weights": weights, **parts.arguments}
    knobs = gather_window.knobs(conv, gather_bytes.piece_bytes(conv)) | parts.knobs
    knobs |= {"LANES": _LANES, "TILE_PIXELS": pixels, "VECTORS": vectors, "X_CENTRE": centre}
    knobs |= {"TEAM": team, "TEAMS": _TEAMS_PER_GROUP}

    tiles = conv.groups * sizes["pixel_tiles"] * sizes["filter_tiles"]
    if team == 1:
        result = launch(task, "conv_dot", arguments, knobs, sizes, tiles).independent(task.target)
    else:
        items = round_up(tiles, _TEAMS_PER_GROUP) * team
        group = _TEAMS_PER_GROUP * team
        result = launch(task, "conv_dot", arguments, knobs, sizes, items)
        result = result.in_work_groups(group, local_bytes=group * pixels * tile_filters * 4)
    if images:
        input_texel = "uint4" if gather_bytes.piece_bytes(conv) == SEGMENT_BYTES else "uint"
        result = result.with_image("weights", "uint4").with_image("x", input_texel)
    return [replace(result, options=_LANGUAGE_FOR_DOTS.get(task.target.dot_instructions, ""))]
