"""The host's arrays that a run starts from and ends in."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from engine.errors import InputError
from engine.graph.ops import Array, Shape, show
from engine.kernels.tensor import Tensor
from engine.planning.plan import Plan
from engine.runtime.buffers import Buffers
from engine.wording import counted

Transfer = tuple[Any, Array]
"""A device buffer, and the host's bytes for it."""


class Staging:
    """`inputs` and `results` lie in pinned memory, in the bytes of `uploads` and `downloads`."""

    def __init__(self, buffers: Buffers, plan: Plan) -> None:
        self._names, self._pixels = plan.graph.inputs, plan.options.pixels
        self.uploads, self.inputs = _pinned(buffers, plan.inputs)
        self.downloads, self.results = _pinned(buffers, plan.outputs)

    def take(self, arrays: Sequence[Array]) -> None:
        for given, own in self._paired(arrays):
            if given is own:
                continue
            array = np.asarray(given)
            if array.shape != own.shape:
                raise InputError(f"{_misfit(array.shape, own)}.")
            if not np.can_cast(array.dtype, own.dtype, "same_kind"):
                raise InputError(f"The input holds {array.dtype}; the model takes {own.dtype}.")
            np.copyto(own, array)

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


def _pinned(buffers: Buffers, tensors: Sequence[Tensor]) -> tuple[list[Transfer], list[Array]]:
    transfers = [(buffers.of(tensor), buffers.pinned(tensor)) for tensor in tensors]
    return transfers, [t.view(host) for t, (_, host) in zip(tensors, transfers, strict=True)]


def _misfit(shape: Shape, own: Array) -> str:
    return f"The input is {show(shape)}; the model takes {show(own.shape)}"
