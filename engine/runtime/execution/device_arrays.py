"""Run an executor on `pyopencl.array`s, so that neither inputs nor outputs touch the host."""

import logging
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from engine import devices
from engine.errors import InputError
from engine.graph.ops import show
from engine.kernels.tensor import DTYPES, Tensor
from engine.planning.binding import buffer_of
from engine.runtime.execution.executor import Executor

log = logging.getLogger(__name__)


@cache
def warn_of_host_copy(reason: str) -> None:
    """Warn that pyopencl arrays are copied through the host. Each reason is logged once."""
    log.warning("The pyopencl arrays are copied through the host, because %s.", reason)


class DeviceArrays:
    """Copies a caller's arrays into an executor's inputs, and its outputs into new arrays."""

    def __init__(self, executor: Executor) -> None:
        self._executor = executor
        self._outputs = [_Output(executor, tensor) for tensor in executor.plan.outputs]

    def run(self, given: Sequence[Any]) -> list[Any] | None:
        """Return the outputs as new float32 arrays, or None if a half has overflowed."""
        executor = self._executor
        plan = executor.plan
        for array, own in zip(given, executor.staging.inputs, strict=True):
            if (array.shape, array.dtype) != (own.shape, own.dtype) or not array.flags.c_contiguous:
                raise InputError(
                    f"An array on the device must be {own.dtype} of {show(own.shape)}, contiguous "
                    f"and in C order. This one is {array.dtype} of {show(array.shape)}."
                )
        with executor.doing("running the network"):
            for array, tensor in zip(given, plan.inputs, strict=True):
                devices.copy_into_buffer(executor.driver, array, buffer_of(plan, tensor))
            executor.run_without_transfers()
            if executor.buffers.take_overflow_flag(plan):
                return None
            results = [output.copy() for output in self._outputs]
            results[-1].queue.finish()
        return results


class _Output:
    """Turns an output, as the device stores it, into a packed array of its real values."""

    def __init__(self, executor: Executor, tensor: Tensor) -> None:
        self._executor = executor
        self._tensor = tensor
        queue = devices.queue_of(executor.driver)
        assert queue
        positions = tensor.positions().ravel()
        self._stored_count = int(positions.max()) + 1
        is_packed = np.array_equal(positions, np.arange(len(positions)))
        self._positions = None if is_packed else devices.to_device(queue, positions)
        if tensor.quantised:
            kind = tensor.value_type
            along_channels = (-1, *[1] * (len(tensor.shape) - 2))
            self._zero, self._scale = (
                devices.to_device(
                    queue,
                    np.broadcast_to(np.reshape(values, along_channels), tensor.shape)
                    .astype(np.float32)
                    .ravel(),
                )
                for values in (kind.zero, kind.scale)
            )

    def copy(self) -> Any:
        tensor = self._tensor
        name = buffer_of(self._executor.plan, tensor)
        dtype = DTYPES[tensor.storage]
        values = devices.buffer_as_array(self._executor.driver, name, dtype, self._stored_count)
        if self._positions is not None:
            values = devices.take(values, self._positions)
        values = values.astype(np.float32)  # This always makes a new array.
        if tensor.quantised:
            values = (values - self._zero) * self._scale
        return values.reshape(tensor.shape)
