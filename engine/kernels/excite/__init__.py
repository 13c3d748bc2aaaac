"""A squeeze-and-excite gate as one launch on a GPU, where its layers are shorter than a launch.

The gate is a global average, a dense layer that narrows the channels (the squeeze), and a dense
layer that widens them again (the excitation).
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from engine.graph.ops import Reduce
from engine.kernels import channels_last
from engine.kernels.conv.convolution import Convolution
from engine.kernels.cost_model import MEMORY_WAIT_CYCLES, predicted_us
from engine.kernels.launch import Candidate, Launch, launch
from engine.kernels.task import Task
from engine.kernels.tensor import ceil_div, round_up

_GROUP_SIZES = (256, 64, 16, 1)

# The cost model counts only waits for memory. These are estimates.
_LOADS_IN_FLIGHT = 10
_WAITS_PER_PASS = 1.5
"""The fixed cost each time that a work-group adds up its partial sums."""
_RESIDENT_GROUPS = 4
_SLOWDOWN = 3
"""The kernel takes this many times as long as its waits alone would."""


def merge_gate(tasks: Sequence[Task]) -> Task | None:
    """Merge two dense layers on one pixel an image, and the global average before them if any."""
    *pool, squeeze, excite = tasks
    x = tasks[0].inputs[0]
    target = excite.target
    if target.cpu or squeeze.epilogue.operands or len(x.shape) < 2:
        return None
    if pool and not (isinstance(pool[0].op, Reduce) and pool[0].op.kind == "globalavg"):
        return None
    for task in squeeze, excite:
        if len(task.output.shape) not in (2, 4) or math.prod(task.output.shape[2:]) > 1:
            return None
        conv = Convolution.of(task)
        if not (conv and conv.pointwise and conv.pixels == x.shape[0] == task.output.shape[0]):
            return None
        if conv.op.weight.shape[1] != task.inputs[0].shape[1]:  # The layer has groups.
            return None
    if not x.aligned(1, target.lanes) or x.pitch(1) is None:
        return None
    return replace(excite, inputs=(x,), producers=tuple(tasks[:-1]))


def candidates(task: Task) -> Iterator[Candidate]:
    if not task.producers:
        return
    squeeze = task.producers[-1]
    excite = replace(task, inputs=(squeeze.output,), producers=())
    if not merge_gate([*task.producers, excite]):
        return
    images, channels, *size = task.inputs[0].shape
    lanes = task.target.lanes
    hidden = squeeze.output.shape[1]
    filters = task.output.shape[1]
    for items in _GROUP_SIZES:
        waits = 0.0
        for outputs, depth in (channels, math.prod(size)), (hidden, channels), (filters, hidden):
            vectors_per_pass = min(ceil_div(outputs, lanes), items)
            loads = ceil_div(depth, items // vectors_per_pass)
            passes = ceil_div(outputs, lanes * vectors_per_pass)
            waits += passes * (_WAITS_PER_PASS + loads / _LOADS_IN_FLIGHT)
        rounds = ceil_div(images, _RESIDENT_GROUPS * task.target.units)
        cycles = rounds * waits * _SLOWDOWN * MEMORY_WAIT_CYCLES
        yield Candidate("excite", _launches, task, predicted_us(task, cycles), {"items": items})


def _launches(task: Task, items: int) -> list[Launch]:
    (x,) = task.inputs
    squeeze = task.producers[-1]
    lanes = task.target.lanes
    images, channels, *size = x.shape
    hidden = squeeze.output.shape[1]
    filters = task.output.shape[1]
    arguments = channels_last.matrix("", task, hidden, round_up(filters, lanes))
    arguments |= channels_last.matrix("squeeze_", squeeze, channels, round_up(hidden, lanes))
    sizes = channels_last.pitches(replace(task, inputs=(squeeze.output,)))
    sizes |= {"x_pitch": x.pitch(1) or 0, "area": math.prod(size)}
    sizes |= {"channels": channels, "hidden": hidden, "filters": filters}
    result = launch(task, "excite", arguments, {"GROUP": items}, sizes, images * items)
    result = replace(result, prelude=result.prelude + squeeze.epilogue.source("squeeze_epilogue"))
    local_floats = items * lanes + (channels + lanes) + (hidden + lanes)
    return [result.in_work_groups(items, 4 * local_floats).with_row_order(images, 1, items)]
