"""Describe a 3x3 convolution as Winograd's method F(4x4, 3x3) sees it.

The output is cut into patches of 4x4 pixels. The 6x6 input pixels of a patch are transformed into
36 points. Each point needs one matrix product, and the 36 results are transformed into the patch.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from engine.graph.ops import Pool, Window
from engine.kernels.conv.convolution import Convolution
from engine.kernels.epilogue import Epilogue
from engine.kernels.launch import Launch, grid_launch
from engine.kernels.task import Task
from engine.kernels.tensor import Tensor, ceil_div

POINTS = 36
_PATCH_WIDTH = 4
_HALVING_WINDOW = Window((2, 2), (2, 2))


def merge_with_pool(tasks: Sequence[Task]) -> Task | None:
    """Merge a convolution with the 2x2 max pool after it, which a Winograd kernel can apply."""
    if len(tasks) != 2:
        return None
    conv, pool = tasks
    op = pool.op
    if not (isinstance(op, Pool) and op.function == "max" and op.window == _HALVING_WINDOW):
        return None
    only_whole_windows = pool.output.shape[2:] == tuple(n // 2 for n in conv.output.shape[2:])
    if not only_whole_windows or pool.epilogue.statements or conv.epilogue.operands:
        return None
    return replace(pool, inputs=conv.inputs, epilogue=conv.epilogue, producers=(conv,))


@dataclass(frozen=True)
class Patches:
    """A convolution that the method can compute, with each image cut into `down` x `across`."""

    conv: Convolution
    down: int
    across: int
    pooled: Tensor | None
    """The output of the 2x2 max pool, if one is merged in."""

    @classmethod
    def of(cls, task: Task) -> "Patches | None":
        if task.producers and not isinstance(task.op, Pool):
            return None
        conv = Convolution.of(task.producers[0] if task.producers else task)
        if not conv or conv.planar or conv.groups > 1:
            return None
        if (conv.window.size, conv.window.stride, conv.window.dilation) != ((3, 3), (1, 1), (1, 1)):
            return None
        down, across = (ceil_div(size, _PATCH_WIDTH) for size in conv.task.output.shape[2:])
        return cls(conv, down, across, task.output if task.producers else None)

    @property
    def count(self) -> int:
        """The number of patches in the whole batch."""
        return self.conv.task.output.shape[0] * self.down * self.across

    @property
    def flops_fraction(self) -> float:
        """The method's multiplications, as a fraction of those of a direct convolution."""
        return min(1.0, self.count * POINTS / (self.conv.pixels * self.conv.window.taps))

    def sizes(self) -> dict[str, int]:
        sizes = self.conv.sizes()
        sizes |= {"patches": self.count, "patches_down": self.down, "patches_across": self.across}
        sizes["batch"] = self.conv.task.output.shape[0]
        if self.pooled:
            sizes["y_pitch"] = self.pooled.pitch(1) or 0
        return sizes

    def input_transform(
        self,
        points: Tensor,
        tile_patches: int,
        block_channels: int,
        tile_size: int,
        point_size: int,
    ) -> Launch:
        """Return the launch that transforms the input into `points`.

        There the patches are grouped in tiles, and the channels in blocks. Within a block, tiles
        are `tile_size` floats apart, and points `point_size`.
        """
        task = self.conv.task
        channels = self.conv.channels
        lanes = task.target.lanes if task.target.cpu else 4
        sizes = self.sizes() | {"block_vectors": block_channels // lanes}
        sizes |= {"tile_patches": tile_patches, "tile_size": tile_size, "point_size": point_size}
        knobs = {"LANES": lanes, "RAGGED": int(channels % lanes > 0)}
        transforming = replace(task, output=points, epilogue=Epilogue())
        grid = ceil_div(self.count, tile_patches), ceil_div(channels, lanes)
        return grid_launch(transforming, "winograd_input", {}, knobs, sizes, grid)
