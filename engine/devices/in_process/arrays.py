"""Move a caller's `pyopencl.array.Array` to and from a driver's buffers, within the device.

pyopencl is imported only once such an array has been seen.
"""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

import numpy as np

from engine.devices.interface import Driver
from engine.devices.opencl.driver import OpenCLDriver

if TYPE_CHECKING:
    import pyopencl as cl


def is_device_array(value: object) -> bool:
    module = sys.modules.get("pyopencl.array")
    return module is not None and isinstance(value, module.Array)


def queue_of(driver: Driver) -> cl.CommandQueue | None:
    """Return the queue of a driver's runs, or None if an agent holds the device."""
    return driver.native_queue() if isinstance(driver, OpenCLDriver) else None


def is_in_context(driver: Driver, array: Any) -> bool:
    """Return whether the driver's kernels can read the array."""
    queue = queue_of(driver)
    return queue is not None and queue.context == array.context


def copy_into_buffer(driver: Driver, array: Any, buffer: str, offset: int = 0) -> None:
    """Copy the memory from an array's first element to its last. Its strides must be positive."""
    import pyopencl as cl

    assert isinstance(driver, OpenCLDriver)
    _wait_for(array)
    cl.enqueue_copy(
        driver.native_queue(),
        driver.native_buffer(buffer),
        array.base_data,
        src_offset=array.offset,
        dst_offset=offset,
        byte_count=_span(array)[1],
    )


def buffer_as_array(driver: Driver, buffer: str, dtype: Any, count: int) -> Any:
    """Return a flat array that views the start of one of the driver's buffers."""
    from pyopencl.array import Array

    assert isinstance(driver, OpenCLDriver)
    return Array(driver.native_queue(), (count,), dtype, data=driver.native_buffer(buffer))


def to_host(array: Any) -> np.ndarray:
    """Return a copy of an array on the host. Unlike `Array.get`, it takes any strides."""
    import pyopencl as cl

    _wait_for(array)
    start, size = _span(array)
    memory = np.empty(size, np.uint8)
    queue = array.queue or cl.CommandQueue(array.context)
    cl.enqueue_copy(queue, memory, array.base_data, src_offset=array.offset + start)
    return np.ndarray(array.shape, array.dtype, memory, -start, array.strides)


def to_device(queue: cl.CommandQueue, values: np.ndarray) -> Any:
    import pyopencl.array

    return pyopencl.array.to_device(queue, values)


def take(array: Any, indices: Any) -> Any:
    import pyopencl.array

    return pyopencl.array.take(array, indices)


def _wait_for(array: Any) -> None:
    """Wait for the caller's kernels, which may still be writing the array on another queue."""
    array.finish()
    if array.queue:
        array.queue.finish()


def _span(array: Any) -> tuple[int, int]:
    """Return where an array's memory starts, relative to its first element, and its size."""
    reaches = [(n - 1) * stride for n, stride in zip(array.shape, array.strides, strict=True)]
    start = sum(reach for reach in reaches if reach < 0)
    return start, sum(map(abs, reaches)) + array.dtype.itemsize
