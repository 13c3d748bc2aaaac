"""The host's arrays that a run starts from and ends in."""

import weakref
from collections.abc import Sequence

import numpy as np

from engine.devices.interface import Driver, Memory, Transfer
from engine.errors import InputError
from engine.graph.ops import Array, Shape, show
from engine.kernels.tensor import Tensor
from engine.planning.binding import BoundPlan
from engine.wording import counted

_LENT_FROM_BYTES = 128 * 1024
"""A smaller output is copied in less time than it takes to keep track of a loan."""
_MOST_LOANS = 2


class _Output:
    """Where one download lands.

    A large one lands in pinned memory that the caller gets as it is: a copy into fresh pages would
    take longer than most networks do. The memory serves again once the caller has let go of it.
    """

    def __init__(self, driver: Driver, tensor: Tensor, transfer: Transfer) -> None:
        self._driver, self._tensor, self._transfer = driver, tensor, transfer
        plain = Tensor.packed(tensor.buffer, "float", tensor.shape).expand(tensor.shape)
        self._lends = transfer.size >= _LENT_FROM_BYTES and plain == tensor.expand(tensor.shape)
        self._loans: list[tuple[Memory, weakref.ref[Array]]] = []
        self._own: Array | None = None

    def room(self) -> Array:
        if self._lends:
            free = next((loan for loan in self._loans if loan[1]() is None), None)
            self._loans = [loan for loan in self._loans if loan is not free]
            if len(self._loans) < _MOST_LOANS:
                memory = free[0] if free else self._driver.pinned(self._transfer.size)
                self._loans.append((memory, weakref.ref(raw := np.frombuffer(memory, np.uint8))))
                return raw
        if self._own is None:
            name, size = self._transfer
            self._own = np.frombuffer(self._driver.pinned(size, name), np.uint8)
            self._view = self._tensor.view(self._own)
        return self._own

    def array(self, raw: Array) -> Array:
        if self._tensor.quantised:
            return self._tensor.values(raw)
        return self._view.astype(np.float32, "C") if raw is self._own else self._tensor.view(raw)


class Staging:
    """`inputs` lie in pinned memory, in the bytes of `uploads`."""

    def __init__(self, driver: Driver, bound: BoundPlan) -> None:
        plan, (uploads, _, downloads, _) = bound.plan, bound.commands
        self._names, self._pixels = plan.graph.inputs, plan.options.pixels
        self._codings = [x.value_type for x in plan.inputs]
        self.uploads = [
            np.frombuffer(driver.pinned(size, name), np.uint8) for name, size in uploads
        ]
        self.inputs = [x.view(raw) for x, raw in zip(plan.inputs, self.uploads, strict=True)]
        pairs = zip((*plan.outputs, *plan.kept.values()), downloads, strict=True)
        self._outputs = [_Output(driver, tensor, transfer) for tensor, transfer in pairs]

    def rooms(self) -> list[Array]:
        """The bytes for one run's downloads."""
        return [output.room() for output in self._outputs]

    def arrays(self, rooms: Sequence[Array]) -> list[Array]:
        """What a run left in them, as arrays that no later run touches."""
        return [*map(_Output.array, self._outputs, rooms)]

    def take(self, arrays: Sequence[Array]) -> None:
        if len(arrays) == len(self.inputs) == 1 and arrays[0] is self.inputs[0]:
            return
        for (given, own), coding in zip(self._paired(arrays), self._codings, strict=True):
            if given is own:
                continue
            array = np.asarray(given)
            if array.shape != own.shape:
                raise InputError(f"{_misfit(array.shape, own)}.")
            coding.check_input(array, "The input")
            if coding.quantised and array.dtype != own.dtype:
                array = coding.quantise(array)
            if not np.can_cast(array.dtype, own.dtype, "same_kind"):
                raise InputError(f"The input holds {array.dtype}; the model takes {own.dtype}.")
            np.copyto(own, array)

    def noise(self) -> list[Array]:
        """Seeded inputs."""
        random = np.random.default_rng(0)
        tops = (1 if x.dtype.kind == "f" else 127 for x in self.inputs)
        return [
            np.asarray(random.random(x.shape, np.float32) * top).astype(x.dtype)
            for x, top in zip(self.inputs, tops, strict=True)
        ]

    def other_size(self, arrays: Sequence[Array]) -> list[Shape] | None:
        """The arrays' shapes, if they are pictures of another height or width than `inputs`."""
        pairs = [(np.shape(given), own) for given, own in self._paired(arrays)]
        if all(shape == own.shape for shape, own in pairs):
            return None
        channels = 3 if self._pixels else 1
        fixed = slice(1), slice(channels, channels + 1)
        for shape, own in pairs:
            if len(shape) != own.ndim or any(shape[axis] != own.shape[axis] for axis in fixed):
                raise InputError(f"{_misfit(shape, own)}, or the same at another height and width.")
        return [shape for shape, _ in pairs]

    def _paired(self, arrays: Sequence[Array]) -> list[tuple[Array, Array]]:
        if len(arrays) != len(self.inputs):
            wanted = f"{counted(len(self.inputs), 'array')} ({', '.join(self._names)})"
            raise InputError(f"The model takes {wanted}, not {len(arrays)}.")
        return list(zip(arrays, self.inputs, strict=True))


def _misfit(shape: Shape, own: Array) -> str:
    return f"The input is {show(shape)}; the model takes {show(own.shape)}"
