"""Manage a network's buffers on the device."""

from collections import deque
from collections.abc import Collection, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

from engine.devices.interface import Driver
from engine.errors import ModelError
from engine.graph.ops import Array
from engine.kernels.constant import Constant
from engine.kernels.tensor import Tensor
from engine.machine import cores
from engine.planning.binding import BoundPlan, buffer_of
from engine.planning.plan import GUARD_BYTES, Plan
from engine.progress import Progress, silent

_BATCH_BYTES = 16 * 2**20
"""Small constants are uploaded in batches of this size, which saves round trips to a board."""
_BATCHES_PACKED_AHEAD = 4
_MAX_PACKING_THREADS = 8
_GUARD_BYTE = 0xA5
_INTEGER_POISON = 77
"""Integer tensors have no NaN, so they are poisoned with this arbitrary value."""


class Buffers:
    """Creates and releases a network's buffers, and keeps track of those that its driver holds."""

    def __init__(self, driver: Driver) -> None:
        self._driver = driver
        self.sizes: dict[str, int] = {}
        """The sizes of the buffers that kernels write."""
        self._constants: set[str] = set()

    def provide(
        self,
        sizes: Mapping[str, int],
        constants: Mapping[str, Constant],
        progress: Progress = silent,
    ) -> None:
        """Create those of these buffers and constants that are missing or too small."""
        larger = {name: size for name, size in sizes.items() if size > self.sizes.get(name, 0)}
        if larger:
            self._driver.allocate(larger)
            self.sizes |= larger
        missing = {name: c for name, c in constants.items() if name not in self._constants}
        if not missing:
            return
        total = sum(constant.buffer_bytes for constant in missing.values())
        done = 0
        batch: dict[str, Array] = {}
        for name, packed in zip(missing, _packed_ahead(missing.values()), strict=True):
            progress("Uploading weights", done / total)
            batch[name] = packed
            done += len(packed)
            size = sum(map(len, batch.values()))
            if done == total or size > _BATCH_BYTES:
                self._driver.store(batch, _part_of(progress, (done - size) / total, size / total))
                self._constants.update(batch)
                batch = {}

    def keep_only(self, bound: BoundPlan | None) -> None:
        """Release every buffer that this bound plan does not use."""
        used = {*bound.buffers, *bound.constants} if bound else set()
        self._driver.release([name for name in (*self.sizes, *self._constants) if name not in used])
        self.sizes = {name: size for name, size in self.sizes.items() if name in used}
        self._constants &= used

    def read(self, plan: Plan, tensor: Tensor) -> Array:
        """Return a tensor's real values in the model's own layout."""
        return tensor.values(self._raw(plan, tensor))

    def poison(self, plan: Plan, tensor: Tensor) -> None:
        """Fill a tensor with NaN, or the like, and leave the rest of its buffer alone."""
        raw = self._raw(plan, tensor)
        view = tensor.view(raw)
        view[...] = np.nan if view.dtype.kind == "f" else _INTEGER_POISON
        self._driver.write(buffer_of(plan, tensor), raw)

    def set_guard(self, plan: Plan, tensor: Tensor) -> None:
        """Write a known pattern after a custom kernel's output."""
        guard = np.full(GUARD_BYTES, _GUARD_BYTE, np.uint8)
        self._driver.write(buffer_of(plan, tensor), guard, tensor.nbytes)

    def overrun(self, plan: Plan, tensor: Tensor) -> int:
        """Return how many floats of the pattern from `set_guard` have been overwritten."""
        guard = np.empty(GUARD_BYTES, np.uint8)
        self._driver.read(buffer_of(plan, tensor), guard, tensor.nbytes)
        return int((guard != _GUARD_BYTE).reshape(-1, 4).any(axis=1).sum())

    def take_overflow_flag(self, plan: Plan) -> bool:
        """Return whether a kernel has set the fp16 overflow flag, and clear the flag."""
        if plan.overflow_at is None:
            return False
        name = buffer_of(plan, plan.outputs[0])
        flag = np.zeros(1, np.int32)
        self._driver.read(name, flag, plan.overflow_at)
        if flag[0]:
            self._driver.write(name, np.zeros(1, np.int32), plan.overflow_at)
        return bool(flag[0])

    def _raw(self, plan: Plan, tensor: Tensor) -> Array:
        raw = np.empty(tensor.buffer_bytes, np.uint8)
        self._driver.read(buffer_of(plan, tensor), raw)
        return raw


def _part_of(progress: Progress, start: float, length: float) -> Progress:
    return lambda _, fraction: progress("Uploading weights", start + length * (fraction or 0))


def _packed_ahead(constants: Collection[Constant]) -> Iterator[Array]:
    """Yield each constant's bytes, while other threads pack the next few batches."""
    limit = _BATCHES_PACKED_AHEAD * _BATCH_BYTES
    ahead: deque[tuple[Future[Array], int]] = deque()
    with ThreadPoolExecutor(min(cores(), _MAX_PACKING_THREADS), "pack") as pool:
        for constant in constants:
            while ahead and constant.buffer_bytes + sum(size for _, size in ahead) > limit:
                yield ahead.popleft()[0].result()
            ahead.append((pool.submit(_packed, constant), constant.buffer_bytes))
        while ahead:
            yield ahead.popleft()[0].result()


def _packed(constant: Constant) -> Array:
    try:
        return constant.packed()
    except FloatingPointError:
        raise ModelError(
            "Some of the model's weights, with their batch norm folded in, are too large for a "
            "half, which ends at 65504. Use fp32."
        ) from None
