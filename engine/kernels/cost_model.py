"""Predict how long a candidate takes, in microseconds, which is the unit in which families compete.

A family counts the cycles or instructions of its kernel. The functions here turn those counts
into a time, using the device's rates for arithmetic, memory and launches.

The GPU model has been compared with measurements on an H100 only, by `tests/benchmarks/sweep.py`.
Each coefficient here and in the families says where it comes from. "An estimate" means that no
measurement of that number alone is on record.
"""

import math
from typing import NamedTuple

from engine.graph.ops import Weighted
from engine.kernels.target import CPU_INSTRUCTIONS_PER_CYCLE, Target
from engine.kernels.task import Task
from engine.kernels.tensor import ceil_div

# These figures are estimates.
MEMORY_WAIT_CYCLES = 400
"""The latency of a load from a GPU's global memory."""
_NOMINAL_LOAD_BYTES = 64
"""The families count the cycles of loads as if a compute unit's cache gave this much in a cycle."""
LOAD_CYCLES_PER_ITEM = 16 / _NOMINAL_LOAD_BYTES
"""The nominal cycles for which one work-item's load of a vector occupies that cache."""
_SPILL_SLOWDOWN = 8
"""A kernel that spills takes this many times as long. Mali's compiler shows 6 to 15 times."""
_OTHER_READS_SLOWDOWN = 1.5
"""This applies to a family that works in registers, if another such family suits the GPU better."""
_OTHER_MEMORY_SLOWDOWN = 6
"""This applies to a family that uses local memory where that does not pay, and the reverse."""
LATER_CHOICE_PENALTY = 0.03
"""Where the model cannot tell a knob's values apart, each is this much slower than the last."""
_RESIDENT_GROUPS = 16
_LOCAL_MEMORIES_PER_UNIT = 4
"""A compute unit has this many times the local memory that one work-group may use."""
_GPU_INSTRUCTIONS_PER_VECTOR = 4
"""A GPU executes an operation on a vector as this many scalar instructions."""
_CPU_WAKE_US_PER_CORE = 5
"""Waking the cores and waiting for the last one costs this much more than an empty launch."""
_GPU_OVERLAP_EXPONENT = 4
"""Two costs that overlap on a GPU are combined by this p-norm, which is close to their maximum."""
_COPY_INSTRUCTIONS = 4
"""The instructions that address, load and store one vector."""
_INSTRUCTIONS_PER_EPILOGUE_STATEMENT = 2

_PERSISTENT_STAGE_US = 1.2
"""The time between two stages of a persistent kernel. About 1 µs was measured on an H200."""


def predicted_us(
    task: Task, cycles: float, launches: int = 1, moved_bytes: float | None = None
) -> float:
    """Return the predicted time of a candidate that computes for so many cycles.

    On a CPU, `cycles` is the sum over all cores. On a GPU, it is that of the busiest compute unit.
    `moved_bytes` is the memory traffic, which by default is the task's tensors and weights once.
    """
    target = task.target
    rates = target.rates
    if moved_bytes is None:
        moved_bytes = min_bytes(task)
    memory_us = moved_bytes / rates.memory_gbps / 1e3
    if target.cpu:
        launching_us = launches * (rates.launch_us + _CPU_WAKE_US_PER_CORE * target.units)
        return launching_us + math.hypot(cycles / target.units / target.cycles_per_us, memory_us)
    work_us = _overlapped(memory_us, cycles / target.cycles_per_us)
    if target.uses_persistent_kernels:
        return launches * _PERSISTENT_STAGE_US + work_us
    # The host queues the next launch while this one runs.
    return _overlapped(work_us, launches * rates.launch_us)


def streaming_us(task: Task, instructions: float = _COPY_INSTRUCTIONS, launches: int = 1) -> float:
    """Return the time of a kernel that spends so many instructions on each vector of its output."""
    vectors = math.prod(task.output.shape) / task.target.lanes
    instructions += _INSTRUCTIONS_PER_EPILOGUE_STATEMENT * len(task.epilogue.statements)
    return predicted_us(task, simple_cycles(task.target, vectors, instructions), launches)


def simple_cycles(target: Target, items: float, instructions: float, waits: float = 1) -> float:
    """Return the cycles of a kernel whose use of registers and local memory is no limit.

    Each of its work-items issues so many vector instructions, and waits for memory so many times.
    """
    if target.cpu:
        return items * instructions / CPU_INSTRUCTIONS_PER_CYCLE
    architecture = target.architecture
    items_per_unit = ceil_div(math.ceil(items), target.units)
    lane_instructions = max(items_per_unit, architecture.simd_width) * instructions
    issue_cycles = lane_instructions * _GPU_INSTRUCTIONS_PER_VECTOR / architecture.lanes_per_unit
    rounds = max(1, items_per_unit / architecture.items_per_unit)
    return math.hypot(issue_cycles, rounds * waits * MEMORY_WAIT_CYCLES)


def load_cycles(target: Target, nominal_cycles: float) -> float:
    """Convert nominal cycles of loads to those of this GPU's cache."""
    return nominal_cycles * _NOMINAL_LOAD_BYTES / target.architecture.load_bytes_per_cycle


def spill_factor(target: Target, registers: float) -> float:
    """Return the slowdown of a GPU kernel whose work-items need so many registers."""
    architecture = target.architecture
    spills = architecture.has_few_registers and registers > architecture.registers
    return _SPILL_SLOWDOWN * registers / architecture.registers if spills else 1


def family_factor(target: Target, family: str) -> float:
    """Return the slowdown of a convolution family, if it is not the one that suits the GPU.

    The models rank the tiles within a family. They cannot tell how a GPU's caches, images and local
    memory compare, so the architecture or a calibration says that.
    """
    suited = target.architecture.convolution
    if family == suited:
        return 1
    return _OTHER_MEMORY_SLOWDOWN if "tiled" in (family, suited) else _OTHER_READS_SLOWDOWN


class WorkGroupCost(NamedTuple):
    """The resources and the work of one work-group on a GPU."""

    items: int
    registers: float
    """The registers of each work-item."""
    local_bytes: float
    instructions: float
    """The scalar instructions of each work-item."""
    load_cycles: float
    """The nominal cycles for which the whole work-group keeps the caches busy."""
    waits: float
    """How many times each work-item waits for global memory."""

    def cycles(self, target: Target, group_count: int) -> float:
        """Return the cycles of the busiest compute unit in a launch of so many work-groups.

        The unit is limited by issuing instructions, by loading, or by the latency of its loads.
        Work-groups that are resident at once hide each other's latency.
        """
        architecture = target.architecture
        items = max(self.items, architecture.simd_width)
        queued = ceil_div(group_count, target.units)
        registers = min(self.registers, architecture.registers)
        by_registers = architecture.registers_per_unit // (items * registers)
        local_memory = _LOCAL_MEMORIES_PER_UNIT * target.device.local_memory
        by_local_memory = local_memory // max(self.local_bytes, 1)
        resident = max(1, min(_RESIDENT_GROUPS, by_registers, by_local_memory))
        # A partly filled last round counts as halfway between its fraction and a whole round.
        rounds = (math.ceil(queued / resident) + max(queued / resident, 1)) / 2
        return spill_factor(target, self.registers) * math.hypot(
            queued * items / architecture.lanes_per_unit * self.instructions,
            queued * load_cycles(target, self.load_cycles),
            rounds * (self.instructions + self.waits * MEMORY_WAIT_CYCLES),
        )


def min_bytes(task: Task) -> int:
    """Return the bytes of the task's weights and tensors, each counted once."""
    ops = (each.op for each in (*task.producers, task))
    weights = sum(op.weight.size for op in ops if isinstance(op, Weighted))
    bytes_per_weight = 1 if task.integer else task.target.itemsize
    tensors = (*task.inputs, *task.epilogue.operands, task.output)
    return weights * bytes_per_weight + sum(tensor.nbytes for tensor in tensors)


def _overlapped(first_us: float, second_us: float) -> float:
    exponent = _GPU_OVERLAP_EXPONENT
    return (first_us**exponent + second_us**exponent) ** (1 / exponent)
