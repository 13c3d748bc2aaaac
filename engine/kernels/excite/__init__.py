"""A squeeze-and-excite gate in one launch on a GPU, where each of its layers is mostly launch."""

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

_LOADS_IN_FLIGHT = 10


def joined(tasks: Sequence[Task]) -> Task | None:
    """One task for two dense layers on one pixel an image, and the global average before them."""
    *pool, squeeze, excite = tasks
    x, target = tasks[0].inputs[0], excite.target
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
        if conv.op.weight.shape[1] != task.inputs[0].shape[1]:  # It has groups.
            return None
    if not x.aligned(1, target.lanes) or x.pitch(1) is None:
        return None
    return replace(excite, inputs=(x,), before=tuple(tasks[:-1]))


def candidates(task: Task) -> Iterator[Candidate]:
    squeeze = replace(task, inputs=(task.before[-1].output,), before=()) if task.before else None
    if not (squeeze and joined([*task.before, squeeze])):
        return
    (images, channels, *size), lanes = task.inputs[0].shape, task.target.lanes
    hidden, filters = (each.output.shape[1] for each in (task.before[-1], task))
    for items in 256, 64, 16, 1:
        waits = 0.0
        for count, depth in (channels, math.prod(size)), (hidden, channels), (filters, hidden):
            columns = min(ceil_div(count, lanes), items)
            turns = ceil_div(depth, items // columns)
            waits += ceil_div(count, lanes * columns) * (1.5 + turns / _LOADS_IN_FLIGHT)
        cycles = ceil_div(images, 4 * task.target.units) * waits * 3 * MEMORY_WAIT_CYCLES
        yield Candidate("excite", _launches, task, predicted_us(task, cycles), {"items": items})


def _launches(task: Task, items: int) -> list[Launch]:
    (x,), squeeze, lanes = task.inputs, task.before[-1], task.target.lanes
    channels, hidden, filters = x.shape[1], squeeze.output.shape[1], task.output.shape[1]
    arguments = channels_last.matrix("", task, hidden, round_up(filters, lanes))
    arguments |= channels_last.matrix("squeeze_", squeeze, channels, round_up(hidden, lanes))
    sizes = channels_last.pitches(replace(task, inputs=(squeeze.output,)))
    sizes |= {"x_pitch": x.pitch(1) or 0, "area": math.prod(x.shape[2:])}
    sizes |= {"channels": channels, "hidden": hidden, "filters": filters}
    plain = launch(task, "excite", arguments, {"GROUP": items}, sizes, x.shape[0] * items)
    plain = replace(plain, prelude=plain.prelude + squeeze.epilogue.source("squeezed"))
    local_bytes = 4 * (items * lanes + channels + hidden + 2 * lanes)
    return [plain.in_work_groups(items, local_bytes).with_row_order(x.shape[0], 1, items)]
