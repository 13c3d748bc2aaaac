"""Winograd's F(4x4, 3x3), which needs a quarter of a 3x3 convolution's multiplications."""

from dataclasses import dataclass, replace

from engine.kernels.chain import Chain
from engine.kernels.convolution import Convolution
from engine.kernels.launch import Launch, grid_launch
from engine.kernels.task import Task
from engine.kernels.tensor import Tensor, ceil_div

POINTS = 36


@dataclass(frozen=True)
class Patches:
    """A convolution that the method can take, cut into patches of 4x4 outputs."""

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
        return self.conv.sizes() | own | {"batch": self.conv.task.output.shape[0]}

    def transform(
        self,
        points: Tensor,
        tile_patches: int,
        block_channels: int,
        tile_size: int,
        point_size: int,
    ) -> Launch:
        """The launch that fills `points` from the input; winograd_input.cl has the layout."""
        task, channels = self.conv.task, self.conv.channels
        lanes = task.target.lanes if task.target.cpu else 4
        sizes = self.sizes() | {
            "block_vectors": block_channels // lanes,
        }
        sizes |= {"tile_patches": tile_patches, "tile_size": tile_size, "point_size": point_size}
        knobs = {"LANES": lanes, "RAGGED": int(channels % lanes > 0)}
        knobs["PREFETCHES"] = int(task.target.cpu and task.target.prefetches)
        stage = replace(task, output=points, chain=Chain())
        grid = ceil_div(self.count, tile_patches), ceil_div(channels, lanes)
        plain = grid_launch(stage, "winograd_input", {"x": task.inputs[0]}, knobs, sizes, *grid)
        return replace(plain, headers=["prefetch", "winograd_transforms"])
