"""Queue a whole run with as little host time as possible.

pyopencl asks for an event with every command. That makes a launch about a sixth dearer on an H100,
where a small network at batch 1 waits for the host. Where the OpenCL loader's functions can be
reached, they are called directly, with prepared arguments and no events.
"""

import ctypes
from collections.abc import Callable, Sequence
from typing import Any

import pyopencl as cl

from engine.devices.opencl.status import failure
from engine.errors import DeviceError
from engine.runtime import direct
from engine.runtime.binding import Call
from engine.runtime.staging import Staging, Transfer


def enqueue_with_events(queue: Any, staging: Staging, calls: Sequence[Call]) -> list[Any]:
    """Queue a run and wait for it, once. Returns an event for each command."""
    uploads, downloads = staging.uploads, staging.downloads
    events = [cl.enqueue_copy(queue, buffer, host, is_blocking=False) for buffer, host in uploads]
    events += [call.enqueue(queue) for call in calls]
    events += [
        cl.enqueue_copy(queue, host, buffer, is_blocking=False) for buffer, host in downloads
    ]
    events[-1].wait()
    return events


def prepare_replay(queue: Any, staging: Staging, calls: Sequence[Call]) -> Callable[[], object]:
    """A function that does the same without events. The caller keeps the arguments alive."""
    if not direct.reachable(queue.context):
        return lambda: enqueue_with_events(queue, staging, calls)
    holding, releasing = direct.loader(ctypes.PyDLL), direct.loader()
    own, no_events = ctypes.c_void_p(queue.int_ptr), (0, None, None)

    def sizes(values: tuple[int] | None) -> Any:
        return values and (ctypes.c_size_t * 1)(*values)

    def copy(function: Any, transfer: Transfer, wait: bool = False) -> tuple[Any, tuple[Any, ...]]:
        buffer, host = ctypes.c_void_p(transfer[0].int_ptr), transfer[1]
        span = ctypes.c_size_t(0), ctypes.c_size_t(host.nbytes), ctypes.c_void_p(host.ctypes.data)
        return function, (own, buffer, int(wait), *span, *no_events)

    commands = [copy(holding.clEnqueueWriteBuffer, upload) for upload in staging.uploads]
    for call in calls:
        extent = map(sizes, (call.offset, call.global_size, call.local_size))
        arguments = (own, ctypes.c_void_p(call.kernel.int_ptr), 1, *extent, *no_events)
        commands.append((holding.clEnqueueNDRangeKernel, arguments))
    *others, last = staging.downloads
    commands += [copy(holding.clEnqueueReadBuffer, download) for download in others]
    commands.append(copy(releasing.clEnqueueReadBuffer, last, wait=True))

    def replay() -> None:
        for function, arguments in commands:
            if status := function(*arguments):
                releasing.clFinish(own)
                raise DeviceError(failure("running the network", function.__name__, status))

    return replay
