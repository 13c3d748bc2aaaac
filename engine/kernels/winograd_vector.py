"""Winograd's method for CPUs."""

from collections.abc import Iterator

from engine.graph.ops import Array
from engine.kernels import register_tile
from engine.kernels.launch import Candidate, Constant, Launch, launch, padded
from engine.kernels.task import Task
from engine.kernels.tensor import Tensor, ceil_div, round_up
from engine.kernels.winograd import POINTS, Patches

CHUNK_PATCHES = 64
TILES = {
    16: [(6, 2), (4, 2), (5, 2), (4, 3)],
    32: [(8, 2), (4, 4), (10, 2), (12, 2), (7, 2), (12, 1)],
}


def candidates(task: Task) -> Iterator[Candidate]:
    patches, target = Patches.of(task), task.target
    if not patches or not target.cpu:
        return
    channels = round_up(patches.conv.channels, target.lanes)
    for pixels, vectors in TILES[target.registers]:
        tiles = ceil_div(patches.count, pixels)
        panels = ceil_div(patches.conv.filters, vectors * target.lanes)
        for rank, (depth, chunk) in enumerate(((64, 64), (32, 64), (64, 32), (32, 32))):
            products = tiles * POINTS * register_tile.step_cycles(pixels, vectors) * 1.1
            weights = ceil_div(patches.count, chunk) * vectors * 50
            transforms = patches.count * 130 * (channels / target.lanes + panels * vectors)
            cost = (panels * channels * (products + weights) + transforms) * (1 + 0.02 * rank)
            knobs = {"patches": pixels, "vectors": vectors, "depth": depth, "chunk": chunk}
            yield Candidate("winograd", _launches, task, knobs, cost, patches.arithmetic)


def _launches(task: Task, patches: int, vectors: int, depth: int, chunk: int) -> list[Launch]:
    cut, target = Patches.of(task), task.target
    assert cut
    conv, panel = cut.conv, vectors * target.lanes
    panels, channels = ceil_div(conv.filters, panel), round_up(conv.channels, target.lanes)

    def pack() -> Array:
        weight = padded(conv.weight()[0], (panels * panel, channels, 3, 3))
        return weight.reshape(panels, panel, channels * 9).swapaxes(1, 2)

    weights = Constant("winograd", target.storage, (panels, channels * 9, panel), pack)
    tiles = ceil_div(cut.count, patches)
    # A spare cache line keeps the 36 streams out of each other's sets.
    point_size = tiles * patches * depth + 16
    points = Tensor.packed(
        "scratch points", "float", (ceil_div(channels, depth), POINTS, point_size)
    )
    transform = cut.transform(points, patches, depth, patches * depth, point_size)
    sizes = cut.sizes() | {"depth": channels, "point_size": point_size}
    by_filters = cut.count < 2 * CHUNK_PATCHES * target.units
    sizes |= register_tile.share(target, tiles, ceil_div(chunk, patches), panels, by_filters)
    knobs = register_tile.knobs(target, patches, vectors)
    knobs |= {"DEPTH": depth, "CHUNK": ceil_div(CHUNK_PATCHES, patches)}
    arguments = {"points": points, "weights": weights, "bias": conv.bias(panel)}
    items, headers = sizes["chunks"] * sizes["spans"], ["register_tile", "winograd_transforms"]
    return [transform, launch(task, "winograd_vector", arguments, knobs, sizes, items, 1, headers)]
