"""Winograd's F(4x4, 3x3), which needs a quarter of a 3x3 convolution's multiplications."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from engine.graph.ops import Pool, Window
from engine.kernels.conv.convolution import Convolution
from engine.kernels.epilogue import Epilogue
from engine.kernels.launch import Launch, grid_launch
from engine.kernels.task import Task
from engine.kernels.tensor import Tensor, ceil_div

POINTS = 36


def with_pool(tasks: Sequence[Task]) -> Task | None:
    """One task for a convolution and the 2x2 max pool after it."""
    conv, pool, *more = tasks
    op = pool.op
    halves = isinstance(op, Pool) and (op.function, op.window) == ("max", Window((2, 2), (2, 2)))
    whole = pool.output.shape[2:] == tuple(size // 2 for size in conv.output.shape[2:])
    if more or not (halves and whole) or pool.epilogue.statements or conv.epilogue.operands:
        return None
    return replace(pool, inputs=conv.inputs, epilogue=conv.epilogue, before=(conv,))


@dataclass(frozen=True)
class Patches:
    """A convolution that the method can take, cut into patches of 4x4 outputs."""

    conv: Convolution
    down: int
    across: int
    pooled: Tensor | None
    """Where the output goes after a 2x2 max pool, if one is merged in."""

    @classmethod
    def of(cls, task: Task) -> "Patches | None":
        if task.before and not isinstance(task.op, Pool):
            return None
        conv = Convolution.of(task.before[0] if task.before else task)
        if not conv or conv.planar or conv.groups > 1:
            return None
        if (conv.window.size, conv.window.stride, conv.window.dilation) != ((3, 3), (1, 1), (1, 1)):
            return None
        down, across = (ceil_div(size, 4) for size in conv.task.output.shape[2:])
        return cls(conv, down, across, task.output if task.before else None)

    @property
    def count(self) -> int:
        return self.conv.task.output.shape[0] * self.down * self.across

    @property
    def flops_fraction(self) -> float:
        return min(1.0, self.count * POINTS / (self.conv.pixels * 9))

    def sizes(self) -> dict[str, int]:
        own = {"patches": self.count, "patches_down": self.down, "patches_across": self.across}
        own["batch"] = self.conv.task.output.shape[0]
        if self.pooled:
            own["y_pitch"] = self.pooled.pitch(1) or 0
        return self.conv.sizes() | own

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
        sizes = self.sizes() | {"block_vectors": block_channels // lanes}
        sizes |= {"tile_patches": tile_patches, "tile_size": tile_size, "point_size": point_size}
        knobs = {"LANES": lanes, "RAGGED": int(channels % lanes > 0)}
        stage = replace(task, output=points, epilogue=Epilogue())
        grid = ceil_div(self.count, tile_patches), ceil_div(channels, lanes)
        return grid_launch(stage, "winograd_input", {}, knobs, sizes, grid)
