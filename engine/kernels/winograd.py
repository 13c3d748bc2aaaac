"""Winograd's F(4x4, 3x3): a quarter of the multiplications of a 3x3 convolution."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from engine.graph.ops import Array
from engine.kernels import register_tile
from engine.kernels.chain import Chain
from engine.kernels.convolution import Convolution
from engine.kernels.launch import Candidate, Constant, Launch, grid_launch, launch, padded
from engine.kernels.task import Task
from engine.kernels.tensor import Tensor, ceil_div, round_up

POINTS = 36
CHUNK_PATCHES = 64
TILES = {
    16: [(6, 2), (4, 2), (5, 2), (4, 3)],
    32: [(8, 2), (4, 4), (10, 2), (12, 2), (7, 2), (12, 1)],
}


@dataclass(frozen=True)
class Patches:
    """A convolution that Winograd's method can take, cut into patches of 4x4 outputs."""

    conv: Convolution
    down: int
    across: int

    @classmethod
    def of(cls, task: Task) -> "Patches | None":
        conv = Convolution.of(task)
        if not conv or conv.planar or conv.groups > 1:
            return None
        if (conv.window.size, conv.window.stride, conv.window.dilation) != ((3, 3), (1, 1), (1, 1)):
            return None
        return cls(conv, *(ceil_div(size, 4) for size in task.output.shape[2:]))

    @property
    def count(self) -> int:
        return self.conv.task.output.shape[0] * self.down * self.across

    @property
    def arithmetic(self) -> float:
        return min(1.0, self.count * POINTS / (self.conv.pixels * 9))

    def sizes(self) -> dict[str, int]:
        own = {"patches": self.count, "patches_down": self.down, "patches_across": self.across}
        return self.conv.sizes() | own

    def transform(self, tile_patches: int, block_channels: int) -> tuple[Launch, Tensor]:
        """The launch that transforms the input, and the scratch tensor that it fills."""
        task, channels = self.conv.task, self.conv.channels
        lanes, tiles = task.target.lanes, ceil_div(self.count, tile_patches)
        # On a CPU, a spare cache line keeps the 36 streams out of each other's sets.
        point_size = tiles * tile_patches * block_channels + (16 if task.target.cpu else 0)
        blocks = ceil_div(channels, block_channels)
        points = Tensor.packed("scratch 0", "float", (blocks, POINTS, point_size))
        sizes = self.sizes() | {"batch": task.output.shape[0], "point_size": point_size}
        sizes |= {"tile_patches": tile_patches, "block_vectors": block_channels // lanes}
        stage, knobs = (
            replace(task, output=points, chain=Chain()),
            {"RAGGED": int(channels % lanes > 0)},
        )
        grid = tiles, ceil_div(channels, lanes)
        plain = grid_launch(stage, "winograd_input", {"x": task.inputs[0]}, knobs, sizes, *grid)
        return replace(plain, headers=["winograd_transforms"]), points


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
    transform, points = cut.transform(patches, depth)
    tiles = ceil_div(cut.count, patches)
    sizes = cut.sizes() | {"depth": channels, "point_size": points.shape[2]}
    by_filters = cut.count < 2 * CHUNK_PATCHES * target.units
    sizes |= register_tile.share(target, tiles, ceil_div(chunk, patches), panels, by_filters)
    knobs = register_tile.knobs(target, patches, vectors)
    knobs |= {"DEPTH": depth, "CHUNK": ceil_div(CHUNK_PATCHES, patches)}
    arguments = {"points": points, "weights": weights, "bias": conv.bias(panel)}
    items, headers = sizes["chunks"] * sizes["spans"], ["register_tile", "winograd_transforms"]
    return [transform, launch(task, "winograd_vector", arguments, knobs, sizes, items, 1, headers)]
