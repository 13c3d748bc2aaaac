"""A network's memory on the device."""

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
"""Small constants travel together, which spares a board's link its round trips."""
_GUARD = 0xA5


class Buffers:
    """Knows which buffers the driver holds."""

    def __init__(self, driver: Driver) -> None:
        self._driver = driver
        self.sizes: dict[str, int] = {}
        """Of those that kernels write."""
        self._constants: set[str] = set()

    def provide(
        self,
        sizes: Mapping[str, int],
        constants: Mapping[str, Constant],
        progress: Progress = silent,
    ) -> None:
        """Make those that are missing or too small."""
        if larger := {name: size for name, size in sizes.items() if size > self.sizes.get(name, 0)}:
            self._driver.allocate(larger)
            self.sizes |= larger
        missing = {name: c for name, c in constants.items() if name not in self._constants}
        if not missing:
            return
        total, done = sum(c.buffer_bytes for c in missing.values()), 0
        batch: dict[str, Array] = {}
        for name, packed in zip(missing, _packed_ahead(missing.values()), strict=True):
            progress("Uploading weights", done / total)
            batch[name], done = packed, done + len(packed)
            if done == total or sum(map(len, batch.values())) > _BATCH_BYTES:
                size = sum(map(len, batch.values()))
                self._driver.store(batch, _part_of(progress, (done - size) / total, size / total))
                self._constants.update(batch)
                batch = {}

    def keep_only(self, bound: BoundPlan | None) -> None:
        used = {*bound.buffers, *bound.constants} if bound else set()
        self._driver.release([name for name in (*self.sizes, *self._constants) if name not in used])
        self.sizes = {name: size for name, size in self.sizes.items() if name in used}
        self._constants &= used

    def read(self, plan: Plan, tensor: Tensor) -> Array:
        """A tensor in the model's own layout."""
        return tensor.values(self._raw(plan, tensor))

    def spoil(self, plan: Plan, tensor: Tensor) -> None:
        """Fill a tensor with NaN, or the like, and leave the rest of its buffer alone."""
        view = tensor.view(raw := self._raw(plan, tensor))
        view[...] = np.nan if view.dtype.kind == "f" else 77
        self._driver.write(buffer_of(plan, tensor), raw)

    def set_guard(self, plan: Plan, tensor: Tensor) -> None:
        """After a custom kernel's output."""
        self._driver.write(
            buffer_of(plan, tensor), np.full(GUARD_BYTES, _GUARD, np.uint8), tensor.nbytes
        )

    def overrun(self, plan: Plan, tensor: Tensor) -> int:
        """How many floats of that guard have been written since."""
        self._driver.read(
            buffer_of(plan, tensor), guard := np.empty(GUARD_BYTES, np.uint8), tensor.nbytes
        )
        return int((guard != _GUARD).reshape(-1, 4).any(axis=1).sum())

    def overflowed(self, plan: Plan) -> bool:
        """Whether a kernel has raised the overflow flag. Asking lowers it."""
        if plan.overflow_at is None:
            return False
        name, flag = buffer_of(plan, plan.outputs[0]), np.zeros(1, np.int32)
        self._driver.read(name, flag, plan.overflow_at)
        if flag[0]:
            self._driver.write(name, np.zeros(1, np.int32), plan.overflow_at)
        return bool(flag[0])

    def _raw(self, plan: Plan, tensor: Tensor) -> Array:
        self._driver.read(buffer_of(plan, tensor), raw := np.empty(tensor.buffer_bytes, np.uint8))
        return raw


def _part_of(progress: Progress, start: float, length: float) -> Progress:
    return lambda _, share: progress("Uploading weights", start + length * (share or 0))


def _packed_ahead(constants: Collection[Constant]) -> Iterator[Array]:
    """On the other cores, a few batches' worth ahead."""
    ahead: deque[tuple[Future[Array], int]] = deque()
    with ThreadPoolExecutor(min(cores(), 8), "pack") as pool:
        for constant in constants:
            while ahead and constant.buffer_bytes + sum(n for _, n in ahead) > 4 * _BATCH_BYTES:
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
