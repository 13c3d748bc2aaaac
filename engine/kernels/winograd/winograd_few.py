"""Winograd's method for small feature maps, on CPUs with 32 vector registers.

With few patches of 4x4 outputs, storing the transformed weights takes longer than using them. So
this kernel transforms each weight in registers, once for every tile of patches.
"""

from collections.abc import Iterator

from engine.kernels.conv import register_tile
from engine.kernels.cost_model import LATER_CHOICE_PENALTY, predicted_us
from engine.kernels.launch import ITEMS_PER_CORE, Arguments, Candidate, Launch, launch
from engine.kernels.task import Task
from engine.kernels.tensor import Tensor, ceil_div, round_up
from engine.kernels.winograd.patches import POINTS, Patches
from engine.kernels.winograd.winograd_vector import transform_cycles

_TILE_PATCHES = 4
_DEPTHS = (32, 64)
"""The choices for the channels in a block, whose weights stay in the first-level cache."""

# These are estimates. On 7x7 maps with AVX-512, the kernel was measured at half the time of the
# one that stores its transformed weights.
_MAX_TILES = 4
"""With more tiles, it is faster to transform the weights once and to store them."""
_CYCLES_PER_TILE = 135
"""The cost of one tile for one channel and one vector of filters."""


def candidates(task: Task) -> Iterator[Candidate]:
    patches = Patches.of(task)
    target = task.target
    if not patches or not target.cpu or target.registers < 32:
        return
    tiles = ceil_div(patches.count, _TILE_PATCHES)
    if tiles > _MAX_TILES:
        return
    vectors = ceil_div(patches.conv.filters, target.lanes)
    channels = round_up(patches.conv.channels, target.lanes)
    cycles = vectors * channels * tiles * _CYCLES_PER_TILE
    cycles += transform_cycles(patches, vectors, stays_cached=False)
    for rank, depth in enumerate(_DEPTHS):
        us = predicted_us(task, cycles * (1 + LATER_CHOICE_PENALTY * rank), launches=2)
        yield Candidate("winograd", _launches, task, us, {"depth": depth}, patches.flops_fraction)


def _launches(task: Task, depth: int) -> list[Launch]:
    patches = Patches.of(task)
    assert patches
    conv = patches.conv
    target = task.target
    tiles = ceil_div(patches.count, _TILE_PATCHES)
    panels = ceil_div(conv.filters, target.lanes)
    channels = round_up(conv.channels, target.lanes)
    shape = tiles, ceil_div(channels, depth), POINTS, _TILE_PATCHES * depth
    points = Tensor.packed("points", "float", shape).as_scratch()
    tile_size, _, point_size, _ = points.strides
    spans = min(panels, ITEMS_PER_CORE * target.units)
    sizes = patches.sizes() | {"depth": channels, "tiles": tiles, "tile_size": tile_size}
    sizes |= {"panels": panels, "spans": spans}
    knobs = {"DEPTH": depth, "TILES": _MAX_TILES, "TILE_PATCHES": _TILE_PATCHES}
    knobs["POOLED"] = int(bool(patches.pooled))
    arguments: Arguments = {
        "points": points,
        "weights": register_tile.panels(conv, 1, "cyx", channels),
        "bias": conv.bias(target.lanes),
    }
    return [
        patches.input_transform(points, _TILE_PATCHES, depth, tile_size, point_size),
        launch(task, "winograd_few", arguments, knobs, sizes, spans),
    ]
