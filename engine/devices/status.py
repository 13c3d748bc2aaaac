"""Turn OpenCL's status codes into errors that give their names and likely causes."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from engine.errors import DeviceError

log = logging.getLogger(__name__)

# The names in the order of their codes, which count down from 0 and from -30.
_RUNTIME_ERRORS = """SUCCESS DEVICE_NOT_FOUND DEVICE_NOT_AVAILABLE COMPILER_NOT_AVAILABLE
    MEM_OBJECT_ALLOCATION_FAILURE OUT_OF_RESOURCES OUT_OF_HOST_MEMORY PROFILING_INFO_NOT_AVAILABLE
    MEM_COPY_OVERLAP IMAGE_FORMAT_MISMATCH IMAGE_FORMAT_NOT_SUPPORTED BUILD_PROGRAM_FAILURE
    MAP_FAILURE MISALIGNED_SUB_BUFFER_OFFSET EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST"""
_INVALID_ARGUMENTS = """VALUE DEVICE_TYPE PLATFORM DEVICE CONTEXT QUEUE_PROPERTIES COMMAND_QUEUE
    HOST_PTR MEM_OBJECT IMAGE_FORMAT_DESCRIPTOR IMAGE_SIZE SAMPLER BINARY BUILD_OPTIONS PROGRAM
    PROGRAM_EXECUTABLE KERNEL_NAME KERNEL_DEFINITION KERNEL ARG_INDEX ARG_VALUE ARG_SIZE KERNEL_ARGS
    WORK_DIMENSION WORK_GROUP_SIZE WORK_ITEM_SIZE GLOBAL_OFFSET EVENT_WAIT_LIST EVENT OPERATION
    GL_OBJECT BUFFER_SIZE MIP_LEVEL GLOBAL_WORK_SIZE PROPERTY"""
_NAMES = {
    **{-number: name for number, name in enumerate(_RUNTIME_ERRORS.split())},
    **{-number: f"INVALID_{name}" for number, name in enumerate(_INVALID_ARGUMENTS.split(), 30)},
}
_ADVICE = {
    "MEM_OBJECT_ALLOCATION_FAILURE": (
        "The device ran out of memory. Try a smaller batch or input size, or fp16."
    ),
    "INVALID_BUFFER_SIZE": "A buffer is larger than the device allows.",
    "OUT_OF_HOST_MEMORY": "The driver ran out of host memory. Close other programs.",
    "OUT_OF_RESOURCES": "The device ran out of memory or registers, or a kernel faulted.",
    "DEVICE_NOT_AVAILABLE": "Another program may hold the device, or it was reset.",
    "INVALID_COMMAND_QUEUE": "An earlier kernel may have faulted, or the device was reset.",
    "EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST": (
        "The driver ended a kernel early, as a watchdog or a page fault does."
    ),
}


class CallFailed(DeviceError):
    """An OpenCL function returned an error. `errors` adds what was being done."""


class CannotWrite(DeviceError):
    """A driver has nowhere to write its working files, which is no fault of the driver's."""


def failed(routine: str, status: int) -> CallFailed:
    """Return the error for a status that an OpenCL function returned."""
    advice = _ADVICE.get(_NAMES.get(status, ""), "")
    return CallFailed(f"{routine} gave {status_text(status)}. {advice}".rstrip())


def status_text(status: int) -> str:
    """Return a status with its name, such as `CL_INVALID_KERNEL_NAME (-46)`."""
    return f"CL_{_NAMES.get(status, 'UNKNOWN_ERROR')} ({status})"


@contextmanager
def errors(doing: str) -> Iterator[None]:
    """Add what was being done to any `CallFailed` in this block. `doing` follows "while"."""
    try:
        yield
    except CallFailed as error:
        message = f"OpenCL failed while {doing}: {error}"
        log.info("%s", message)
        raise DeviceError(message) from error
