"""OpenCL's status codes, told by name."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from engine.errors import DeviceError

log = logging.getLogger(__name__)

_FAULTS = """SUCCESS DEVICE_NOT_FOUND DEVICE_NOT_AVAILABLE COMPILER_NOT_AVAILABLE
    MEM_OBJECT_ALLOCATION_FAILURE OUT_OF_RESOURCES OUT_OF_HOST_MEMORY PROFILING_INFO_NOT_AVAILABLE
    MEM_COPY_OVERLAP IMAGE_FORMAT_MISMATCH IMAGE_FORMAT_NOT_SUPPORTED BUILD_PROGRAM_FAILURE
    MAP_FAILURE MISALIGNED_SUB_BUFFER_OFFSET EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST"""
_INVALID = """VALUE DEVICE_TYPE PLATFORM DEVICE CONTEXT QUEUE_PROPERTIES COMMAND_QUEUE HOST_PTR
    MEM_OBJECT IMAGE_FORMAT_DESCRIPTOR IMAGE_SIZE SAMPLER BINARY BUILD_OPTIONS PROGRAM
    PROGRAM_EXECUTABLE KERNEL_NAME KERNEL_DEFINITION KERNEL ARG_INDEX ARG_VALUE ARG_SIZE KERNEL_ARGS
    WORK_DIMENSION WORK_GROUP_SIZE WORK_ITEM_SIZE GLOBAL_OFFSET EVENT_WAIT_LIST EVENT OPERATION
    GL_OBJECT BUFFER_SIZE MIP_LEVEL GLOBAL_WORK_SIZE PROPERTY"""
_NAMES = {
    **{-number: name for number, name in enumerate(_FAULTS.split())},
    **{-number: f"INVALID_{name}" for number, name in enumerate(_INVALID.split(), 30)},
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
    """An OpenCL function refused. `errors` adds what was being done."""


class CannotWrite(DeviceError):
    """A driver has nowhere to write its working files, which is no fault of the driver's."""


def failed(routine: str, status: int) -> CallFailed:
    advice = _ADVICE.get(_NAMES.get(status, ""), "")
    return CallFailed(f"{routine} gave {status_text(status)}. {advice}".rstrip())


def status_text(status: int) -> str:
    """Such as `CL_INVALID_KERNEL_NAME (-46)`."""
    return f"CL_{_NAMES.get(status, 'UNKNOWN_ERROR')} ({status})"


@contextmanager
def errors(doing: str) -> Iterator[None]:
    """Say what a refused call was for. `doing` follows the word "while"."""
    try:
        yield
    except CallFailed as error:
        message = f"OpenCL failed while {doing}: {error}"
        log.info("%s", message)
        raise DeviceError(message) from error
