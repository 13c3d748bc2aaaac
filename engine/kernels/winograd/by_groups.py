"""Winograd's method for a convolution of a few large groups on a CPU, one group after another."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from engine.graph.ops import Conv
from engine.kernels.constant import Constant
from engine.kernels.conv.convolution import Convolution
from engine.kernels.launch import Candidate, Launch
from engine.kernels.task import Task
from engine.kernels.winograd import winograd_vector

_MAX_GROUPS = 8
"""Each group has launches of its own, so more of them would seldom be predicted to gain."""


def candidates(task: Task) -> Iterator[Candidate]:
    op = task.op
    if not (task.target.cpu and isinstance(op, Conv) and 1 < op.groups <= _MAX_GROUPS):
        return
    conv = Convolution.of(task)
    if not conv or conv.groups != op.groups or task.touches_quantised:
        return
    for first in winograd_vector.candidates(_group_task(task, 0)):
        us = op.groups * first.predicted_us
        make = partial(_launches, first)
        yield replace(first, family="grouped winograd", make=make, task=task, predicted_us=us)


def _group_task(task: Task, group: int) -> Task:
    op = task.op
    assert isinstance(op, Conv)
    channels = op.weight.shape[1]
    filters = len(op.weight) // op.groups
    own = slice(group * filters, (group + 1) * filters)
    operands = tuple(x.part(1, own.start, filters) for x in task.epilogue.operands)
    return Task(
        task.target,
        Conv(op.weight[own], None if op.bias is None else op.bias[own], op.window),
        (task.inputs[0].part(1, group * channels, channels),),
        task.output.part(1, own.start, filters),
        replace(task.epilogue, operands=operands),
        None if task.gain is None else task.gain[own],
    )


def _launches(first: Candidate, task: Task, **knobs: int) -> list[Launch]:
    assert isinstance(task.op, Conv)
    launches = []
    for group in range(task.op.groups):
        for launch in first.make(_group_task(task, group), **knobs):
            # Constants with one layout and shape would share a buffer.
            reads = {
                name: replace(x, layout=f"group {group} {x.layout}")
                if isinstance(x, Constant)
                else x
                for name, x in launch.reads.items()
            }
            launches.append(replace(launch, reads=reads))
    return launches
