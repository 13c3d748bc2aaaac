"""Share allocations between buffers whose lifetimes do not overlap."""

from collections.abc import Iterable, Sequence

from engine.kernels.tensor import Tensor


def assign_slots(
    uses: Sequence[Iterable[Tensor]], lasting: Iterable[Tensor]
) -> tuple[dict[str, int], tuple[int, ...]]:
    """The slot of each buffer, and each slot's bytes.

    `uses` holds the tensors that each step touches. The `lasting` ones, which the host reads or
    writes, get slots of their own.
    """
    sizes: dict[str, int] = {}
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
