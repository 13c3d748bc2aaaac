"""Share allocations between buffers whose lifetimes do not overlap, and see that all fit."""

from collections.abc import Iterable, Mapping, Sequence

from engine.errors import DeviceError
from engine.kernels.tensor import Tensor
from engine.machine import available_memory
from engine.planning.plan import Plan


def assign_slots(
    uses: Sequence[Iterable[Tensor]], lasting: Iterable[Tensor], least: Mapping[str, int]
) -> tuple[dict[str, int], tuple[int, ...]]:
    """The slot of each buffer, and each slot's bytes.

    `uses` holds the tensors that each step touches. The `lasting` ones, which the host reads or
    writes, get slots of their own. `least` gives the buffers that need room after their tensors.
    """
    sizes = dict(least)
    lives: dict[str, range] = {}
    for time, tensors in [*enumerate(uses), (-1, lasting), (len(uses), lasting)]:
        for tensor in tensors:
            life = lives.get(tensor.buffer, range(time, time + 1))
            lives[tensor.buffer] = range(min(life.start, time), max(life.stop, time + 1))
            sizes[tensor.buffer] = max(sizes.get(tensor.buffer, 0), tensor.buffer_bytes)

    slots: dict[str, int] = {}
    slot_bytes: list[int] = []
    free_from: list[int] = []
    for buffer in sorted(lives, key=lambda name: lives[name].start):
        free = [slot for slot, time in enumerate(free_from) if time <= lives[buffer].start]
        if not free:
            free, slot_bytes, free_from = [len(slot_bytes)], [*slot_bytes, 0], [*free_from, 0]
        # Grow as little as possible, then take what was in use last: it is still in the cache.
        slot = min(free, key=lambda s: (max(0, sizes[buffer] - slot_bytes[s]), -free_from[s]))
        slots[buffer], free_from[slot] = slot, lives[buffer].stop
        slot_bytes[slot] = max(slot_bytes[slot], sizes[buffer])
    return slots, tuple(slot_bytes)


def check_memory(name: str, plan: Plan) -> None:
    """Refuse beforehand what would otherwise end in a driver's error or the system's kill."""
    device, needed = plan.target.device, plan.memory.total
    packing = max(
        (c.buffer_bytes for step in plan.steps for c in step.candidate.constants), default=0
    )
    ends = sum(tensor.buffer_bytes for tensor in (*plan.inputs, *plan.outputs))
    shared = needed if device.shares_host_memory else 0
    here, there = (0, packing + ends + shared) if device.board else (shared, 0)
    largest = max(plan.slot_bytes)
    for what, size, limit in (
        (f"of memory on {device.name}, which has", needed, device.global_memory),
        (f"in one buffer, and the largest on {device.name} is", largest, device.max_buffer),
        (f"of memory on {device.board}, where what is free is", there, device.host_memory),
        ("of host memory, and what is free is", 3 * packing + ends + here, available_memory()),
    ):
        if size > limit:
            raise DeviceError(
                f"{name} needs {size / 1e6:,.0f} MB {what} {limit / 1e6:,.0f} MB. "
                "Try a smaller batch or input size, or fp16."
            )
