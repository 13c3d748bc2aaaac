"""Max and average pooling."""

from collections.abc import Iterator

from engine.graph.ops import Pool
from engine.kernels import channels_last
from engine.kernels.cost_model import streaming_us
from engine.kernels.launch import Candidate, Launch, pixel_launch
from engine.kernels.task import Task


def candidates(task: Task) -> Iterator[Candidate]:
    if isinstance(task.op, Pool):
        yield Candidate("pool", _launches, task, streaming_us(task, 4 + 3 * task.op.window.taps))


def _launches(task: Task) -> list[Launch]:
    op, (x,) = task.op, task.inputs
    assert isinstance(op, Pool)
    top, left, bottom, right = op.window.pads if op.count_pads else (0, 0, 0, 0)
    sizes = channels_last.sizes(task, op.window) | {"count_top": -top, "count_left": -left}
    sizes |= {"count_bottom": x.shape[2] + bottom, "count_right": x.shape[3] + right}
    sizes["x_zero"] = x.value_type.zero[0] if x.value_type.per_tensor else 0
    knobs = channels_last.window_knobs(op.window) | {"MAXIMUM": int(op.function == "max")}
    return [pixel_launch(task, "pool", {}, knobs, sizes, channels_last.grid(task))]
