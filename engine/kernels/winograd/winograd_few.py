"""Winograd's method for small maps, on CPUs with many registers."""

from collections.abc import Iterator

from engine.kernels.conv import register_tile
from engine.kernels.cost_model import predicted_us
from engine.kernels.launch import ITEMS_PER_CORE, Arguments, Candidate, Launch, launch
from engine.kernels.task import Task
from engine.kernels.tensor import Tensor, ceil_div, round_up
from engine.kernels.winograd.patches import POINTS, Patches
from engine.kernels.winograd.winograd_vector import transform_cycles

TILE_PATCHES = 4
MOST_TILES = 4
"""Every tile transforms the weights again, so with more it is faster to store them."""
TILE_CYCLES = 135
"""For one channel and one vector of filters."""


def candidates(task: Task) -> Iterator[Candidate]:
    patches, target = Patches.of(task), task.target
    if not patches or not target.cpu or target.registers < 32:
        return
    if (tiles := ceil_div(patches.count, TILE_PATCHES)) > MOST_TILES:
        return
    vectors = ceil_div(patches.conv.filters, target.lanes)
    products = vectors * round_up(patches.conv.channels, target.lanes) * tiles * TILE_CYCLES
    cycles = products + transform_cycles(patches, vectors, cached=False)
    for rank, depth in enumerate((32, 64)):
        us, knobs = predicted_us(task, cycles * 1.03**rank, launches=2), {"depth": depth}
        yield Candidate("winograd", _launches, task, us, knobs, patches.flops_fraction)


def _launches(task: Task, depth: int) -> list[Launch]:
    cut, target = Patches.of(task), task.target
    assert cut
    conv, tiles = cut.conv, ceil_div(cut.count, TILE_PATCHES)
    panels, channels = ceil_div(conv.filters, target.lanes), round_up(conv.channels, target.lanes)
    shape = tiles, ceil_div(channels, depth), POINTS, TILE_PATCHES * depth
    points = Tensor.packed("points", "float", shape).as_scratch()
    tile_size, _, point_size, _ = points.strides
    spans = min(panels, ITEMS_PER_CORE * target.units)
    sizes = cut.sizes() | {"depth": channels, "tiles": tiles, "tile_size": tile_size}
    sizes |= {"panels": panels, "spans": spans}
    knobs = {"DEPTH": depth, "TILES": MOST_TILES, "TILE_PATCHES": TILE_PATCHES}
    knobs["POOLED"] = int(bool(cut.pooled))
    arguments: Arguments = {
        "points": points,
        "weights": register_tile.panels(conv, 1, "cyx", channels),
        "bias": conv.bias(target.lanes),
    }
    return [
        cut.transform(points, TILE_PATCHES, depth, tile_size, point_size),
        launch(task, "winograd_few", arguments, knobs, sizes, spans),
    ]
