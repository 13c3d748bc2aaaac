"""GridSample: interpolate an image at the coordinates that a second tensor gives."""

from collections.abc import Iterator

from engine.graph.ops import GridSample
from engine.kernels import channels_last, strided
from engine.kernels.cost_model import streaming_us
from engine.kernels.launch import Candidate, Launch, grid_launch
from engine.kernels.task import Task

# The cost model, for one vector of the output. These are estimates.
_BASE_INSTRUCTIONS = 10
_INSTRUCTIONS_PER_TAP = 4


def candidates(task: Task) -> Iterator[Candidate]:
    if isinstance(task.op, GridSample):
        us = streaming_us(task, _BASE_INSTRUCTIONS + _INSTRUCTIONS_PER_TAP * task.op.taps**2)
        yield Candidate("grid_sample", _launches, task, us)


def _launches(task: Task) -> list[Launch]:
    op = task.op
    _, grid = task.inputs
    assert isinstance(op, GridSample)
    tensors = {"grid": grid}
    knobs, sizes = strided.locate("pixel", strided.axes_of(tensors, range(3)), tensors)
    knobs |= {"TAPS": op.taps, "ALIGN_CORNERS": int(op.align_corners)}
    knobs |= {name.upper(): int(op.padding_mode == name) for name in ("zeros", "reflection")}
    sizes |= channels_last.sizes(task) | {"grid_stride": grid.strides[3]}
    return [grid_launch(task, "grid_sample", tensors, knobs, sizes, channels_last.grid(task))]
