"""The pinned host memory from which a run uploads its inputs, and into which it downloads."""

import weakref
from collections.abc import Sequence

import numpy as np

from engine.devices.interface import Driver, Memory, Transfer
from engine.errors import InputError
from engine.graph.ops import Array, Shape, show
from engine.kernels.tensor import Tensor
from engine.planning.binding import BoundPlan
from engine.wording import counted

_MIN_LENT_BYTES = 128 * 1024
"""A smaller output is copied in less time than it takes to keep track of lent memory."""
_MAX_LENT_BUFFERS = 2
"""If the caller holds on to more results than this, further ones are copied."""
_MAX_BYTE_NOISE = 127


class _Output:
    """The host memory for one download.

    A large output is lent: the caller gets the pinned memory itself, because a copy into fresh
    pages would take longer than most networks do. That memory is used again once the caller has
    dropped the array.
    """

    def __init__(self, driver: Driver, tensor: Tensor, transfer: Transfer) -> None:
        self._driver = driver
        self._tensor = tensor
        self._transfer = transfer
        plain = Tensor.packed(tensor.buffer, "float", tensor.shape).expand(tensor.shape)
        self._lends = transfer.size >= _MIN_LENT_BYTES and plain == tensor.expand(tensor.shape)
        self._lent: list[tuple[Memory, weakref.ref[Array]]] = []
        self._own: Array | None = None
        """The memory for downloads that are copied, which the caller never sees."""

    def memory(self) -> Array:
        """Return the bytes into which the next run downloads."""
        if self._lends:
            returned = next((entry for entry in self._lent if entry[1]() is None), None)
            self._lent = [entry for entry in self._lent if entry is not returned]
            if len(self._lent) < _MAX_LENT_BUFFERS:
                memory = returned[0] if returned else self._driver.pinned(self._transfer.size)
                raw = np.frombuffer(memory, np.uint8)
                self._lent.append((memory, weakref.ref(raw)))
                return raw
        if self._own is None:
            name, size = self._transfer
            self._own = np.frombuffer(self._driver.pinned(size, name), np.uint8)
            self._own_view = self._tensor.view(self._own)
        return self._own

    def array(self, raw: Array) -> Array:
        if self._tensor.quantised or self._tensor.scatter:
            return self._tensor.values(raw)
        if raw is self._own:
            return self._own_view.astype(np.float32, "C")
        return self._tensor.view(raw)


class Staging:
    """The host side of a bound plan's transfers."""

    def __init__(self, driver: Driver, bound: BoundPlan) -> None:
        plan = bound.plan
        commands = bound.commands
        self._names = plan.graph.inputs
        self._pixels = plan.options.pixels
        self._input_types = [x.value_type for x in plan.inputs]
        self.uploads = [
            np.frombuffer(driver.pinned(size, name), np.uint8) for name, size in commands.uploads
        ]
        """The bytes that a run uploads."""
        self.inputs = [x.view(raw) for x, raw in zip(plan.inputs, self.uploads, strict=True)]
        """Views of `uploads` in the shapes and types of the inputs."""
        pairs = zip((*plan.outputs, *plan.kept.values()), commands.downloads, strict=True)
        self._outputs = [_Output(driver, tensor, transfer) for tensor, transfer in pairs]

    def downloads(self) -> list[Array]:
        """Return the bytes into which one run downloads."""
        return [output.memory() for output in self._outputs]

    def arrays(self, downloads: Sequence[Array]) -> list[Array]:
        """Return what a run has downloaded, as arrays that no later run changes."""
        return [*map(_Output.array, self._outputs, downloads)]

    def take(self, arrays: Sequence[Array]) -> None:
        """Check the caller's arrays, and copy them to `inputs`."""
        if len(arrays) == len(self.inputs) == 1 and arrays[0] is self.inputs[0]:
            return
        for (given, own), input_type in zip(self._paired(arrays), self._input_types, strict=True):
            if given is own:
                continue
            array = np.asarray(given)
            if array.shape != own.shape:
                raise InputError(f"{_wrong_shape(array.shape, own)}.")
            input_type.check_input(array, "The input")
            if input_type.quantised and array.dtype != own.dtype:
                array = input_type.quantise(array)
            if not np.can_cast(array.dtype, own.dtype, "same_kind"):
                raise InputError(f"The input holds {array.dtype}; the model takes {own.dtype}.")
            np.copyto(own, array)

    def noise(self) -> list[Array]:
        """Return seeded random inputs."""
        random = np.random.default_rng(0)
        arrays = []
        for x in self.inputs:
            maximum = 1 if x.dtype.kind == "f" else _MAX_BYTE_NOISE
            arrays.append(np.asarray(random.random(x.shape, np.float32) * maximum).astype(x.dtype))
        return arrays

    def other_size(self, arrays: Sequence[Array]) -> list[Shape] | None:
        """Return the arrays' shapes, if they are images of another size than `inputs`."""
        pairs = [(np.shape(given), own) for given, own in self._paired(arrays)]
        if all(shape == own.shape for shape, own in pairs):
            return None
        channel_axis = 3 if self._pixels else 1
        batch_and_channels = slice(1), slice(channel_axis, channel_axis + 1)
        for shape, own in pairs:
            if len(shape) != own.ndim or any(shape[a] != own.shape[a] for a in batch_and_channels):
                raise InputError(
                    f"{_wrong_shape(shape, own)}, or the same at another height and width."
                )
        return [shape for shape, _ in pairs]

    def _paired(self, arrays: Sequence[Array]) -> list[tuple[Array, Array]]:
        if len(arrays) != len(self.inputs):
            wanted = f"{counted(len(self.inputs), 'array')} ({', '.join(self._names)})"
            raise InputError(f"The model takes {wanted}, not {len(arrays)}.")
        return list(zip(arrays, self.inputs, strict=True))


def _wrong_shape(shape: Shape, own: Array) -> str:
    return f"The input is {show(shape)}; the model takes {show(own.shape)}"
