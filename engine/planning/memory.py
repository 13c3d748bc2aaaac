"""Share allocations between buffers whose lifetimes do not overlap, and see that all fit."""

from collections.abc import Iterable, Mapping, Sequence

from engine.errors import DeviceError
from engine.kernels.tensor import Tensor
from engine.machine import available_memory
from engine.planning.plan import Plan

_COPIES_WHILE_PACKING = 3
"""Packing a layer's weights holds them scaled, rearranged and converted at the same time."""


def assign_slots(
    uses: Sequence[Iterable[Tensor]], unshared: Sequence[Tensor], min_bytes: Mapping[str, int]
) -> tuple[dict[str, int], tuple[int, ...]]:
    """Return the slot of each buffer, and the size of each slot. A slot is one allocation.

    `uses` holds the tensors that each step reads or writes. The `unshared` ones, such as inputs and
    outputs, get slots of their own. `min_bytes` names buffers that need room after their tensors.
    """
    sizes = dict(min_bytes)
    lifetimes: dict[str, range] = {}
    for time, tensors in [*enumerate(uses), (-1, unshared), (len(uses), unshared)]:
        for tensor in tensors:
            known = lifetimes.get(tensor.buffer, range(time, time + 1))
            lifetimes[tensor.buffer] = range(min(known.start, time), max(known.stop, time + 1))
            sizes[tensor.buffer] = max(sizes.get(tensor.buffer, 0), tensor.buffer_bytes)

    slots: dict[str, int] = {}
    slot_bytes: list[int] = []
    free_from: list[int] = []
    for buffer in sorted(lifetimes, key=lambda name: lifetimes[name].start):
        free = [slot for slot, time in enumerate(free_from) if time <= lifetimes[buffer].start]
        if not free:
            free.append(len(slot_bytes))
            slot_bytes.append(0)
            free_from.append(0)
        # Grow as little as possible, then take what was in use last: it is still in the cache.
        slot = min(free, key=lambda s: (max(0, sizes[buffer] - slot_bytes[s]), -free_from[s]))
        slots[buffer] = slot
        free_from[slot] = lifetimes[buffer].stop
        slot_bytes[slot] = max(slot_bytes[slot], sizes[buffer])
    return slots, tuple(slot_bytes)


def check_memory(name: str, plan: Plan) -> None:
    """Refuse a plan that would end in a driver's error or with the process being killed."""
    device = plan.target.device
    on_device = plan.memory.total
    constants = [c.buffer_bytes for step in plan.steps for c in step.candidate.constants]
    largest_constant = max(constants, default=0)
    staging = sum(tensor.buffer_bytes for tensor in (*plan.inputs, *plan.outputs))
    in_host_memory = on_device if device.shares_host_memory else 0
    on_this_machine = _COPIES_WHILE_PACKING * largest_constant + staging
    on_board = 0
    if device.board:
        on_board = largest_constant + staging + in_host_memory
    else:
        on_this_machine += in_host_memory
    largest = max(plan.slot_bytes)
    for what, size, limit in (
        (f"of memory on {device.name}, which has", on_device, device.global_memory),
        (f"in one buffer, and the largest on {device.name} is", largest, device.max_buffer),
        (f"of memory on {device.board}, where what is free is", on_board, device.host_memory),
        ("of host memory, and what is free is", on_this_machine, available_memory()),
    ):
        if size > limit:
            raise DeviceError(
                f"{name} needs {size / 1e6:,.0f} MB {what} {limit / 1e6:,.0f} MB. "
                "Try a smaller batch or input size, or fp16."
            )
