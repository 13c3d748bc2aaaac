"""Max and average pooling."""

from collections.abc import Iterator

from engine.graph.ops import Pool
from engine.kernels import channels_last
from engine.kernels.cost_model import streaming_us
from engine.kernels.launch import Candidate, Launch, pixel_launch
from engine.kernels.task import Task

# The cost model, for one vector of the output. These are estimates.
_BASE_INSTRUCTIONS = 4
_INSTRUCTIONS_PER_TAP = 3


def candidates(task: Task) -> Iterator[Candidate]:
    if isinstance(task.op, Pool):
        us = streaming_us(task, _BASE_INSTRUCTIONS + _INSTRUCTIONS_PER_TAP * task.op.window.taps)
        yield Candidate("pool", _launches, task, us)


def _launches(task: Task) -> list[Launch]:
    op = task.op
    (x,) = task.inputs
    assert isinstance(op, Pool)
    # An average divides by the number of taps within these bounds, which may include the padding.
    top, left, bottom, right = op.window.pads if op.count_pads else (0, 0, 0, 0)
    sizes = channels_last.sizes(task, op.window) | {"count_top": -top, "count_left": -left}
    sizes |= {"count_bottom": x.shape[2] + bottom, "count_right": x.shape[3] + right}
    sizes["x_zero"] = x.value_type.zero[0] if x.value_type.per_tensor else 0
    knobs = channels_last.window_knobs(op.window) | {"MAXIMUM": int(op.function == "max")}
    grid = channels_last.grid(task)
    if task.target.cpu:
        batch, _, height, width = task.output.shape
        sizes["vectors"] = grid[1]
        grid = batch * height, width
    return [pixel_launch(task, "pool", {}, knobs, sizes, grid)]
