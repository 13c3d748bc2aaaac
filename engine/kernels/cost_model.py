"""How long a candidate will take, in microseconds: the one unit in which all families compete."""

import math
from typing import NamedTuple

from engine.graph.ops import Weighted
from engine.kernels.target import UNIT_LANES, Target
from engine.kernels.task import Task
from engine.kernels.tensor import ceil_div

BUSY_ITEMS_PER_UNIT = 512
"""A GPU with fewer work-items than this waits on memory."""

_RESIDENT_ITEMS = 2048
_REGISTERS = 65536
MEMORY_WAIT_CYCLES = 400
STAGE_US = 1.2
"""What it takes the work-groups of a joined launch to go on to the next stage."""


def predicted_us(task: Task, cycles: float, launches: int = 1, moved: float | None = None) -> float:
    """`cycles` are those of all of a CPU's cores together, or of a GPU's busiest compute unit.

    `moved` is the bytes that go through memory, if not just the task's own tensors and weights.
    """
    target, rates = task.target, task.target.rates
    memory = (least_bytes(task) if moved is None else moved) / rates.memory_gbps / 1e3
    if target.cpu:
        # Waking the cores and waiting for the last costs more than an empty launch shows.
        launching = launches * (rates.launch_us + 5 * target.units)
        return launching + math.hypot(cycles / target.units / target.cycles_per_us, memory)
    work = (memory**4 + (cycles / target.cycles_per_us) ** 4) ** 0.25
    if target.uses_persistent_kernels:
        return launches * STAGE_US + work
    # The host queues the next launch while one runs, so mostly the longer of the two counts.
    return (work**4 + (launches * rates.launch_us) ** 4) ** 0.25


def plain_cycles(target: Target, items: float, instructions: float, waits: float = 1) -> float:
    """For work-items that each issue so many vector instructions, and wait for memory so often."""
    if target.cpu:
        return items * instructions / 2
    each = ceil_div(math.ceil(items), target.units)
    issuing = max(each, 32) * instructions * 4 / UNIT_LANES
    return math.hypot(issuing, max(1, each / _RESIDENT_ITEMS) * waits * MEMORY_WAIT_CYCLES)


class Group(NamedTuple):
    """What one of a GPU's work-groups needs and does."""

    items: int
    registers: float
    """Of each work-item, like `instructions` and its `waits` for memory."""
    local_bytes: float
    instructions: float
    load_cycles: float
    """For which it keeps its compute unit's caches busy."""
    waits: float

    def cycles(self, target: Target, count: int) -> float:
        """Of the busiest compute unit, which is bound by issuing, by loading or by waiting."""
        items, queued = max(self.items, 32), ceil_div(count, target.units)
        resident = min(16, _REGISTERS // (items * min(self.registers, 255)))
        resident = max(1, min(resident, 4 * target.device.local_memory // max(self.local_bytes, 1)))
        turns = (math.ceil(queued / resident) + max(queued / resident, 1)) / 2
        return math.hypot(
            queued * items / UNIT_LANES * self.instructions,
            queued * self.load_cycles,
            turns * (self.instructions + self.waits * MEMORY_WAIT_CYCLES),
        )


def streaming_us(task: Task, instructions: float = 4, launches: int = 1) -> float:
    """For a kernel that spends so many instructions on each vector of its output."""
    vectors = math.prod(task.output.shape) / task.target.lanes
    cycles = plain_cycles(task.target, vectors, instructions + 2 * len(task.epilogue.statements))
    return predicted_us(task, cycles, launches)


def least_bytes(task: Task) -> int:
    ops = (each.op for each in (*task.before, task))
    weights = sum(op.weight.size for op in ops if isinstance(op, Weighted))
    tensors = (*task.inputs, *task.epilogue.operands, task.output)
    each = 1 if task.integer else 2 if task.target.storage == "half" else 4
    return weights * each + sum(t.nbytes for t in tensors)
