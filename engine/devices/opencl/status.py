"""Small helpers around pyopencl: its errors told by name, and a plain build."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from engine.errors import DeviceError

log = logging.getLogger(__name__)

_NO_MEMORY = "The device ran out of memory. Try a smaller batch or input size, or fp16."
_ADVICE = {
    "MEM_OBJECT_ALLOCATION_FAILURE": _NO_MEMORY,
    "INVALID_BUFFER_SIZE": "A buffer is larger than the device allows.",
    "OUT_OF_HOST_MEMORY": "The driver ran out of host memory. Close other programs.",
    "OUT_OF_RESOURCES": "The device ran out of memory or registers, or a kernel faulted.",
    "DEVICE_NOT_AVAILABLE": "Another program may hold the device, or it was reset.",
    "INVALID_COMMAND_QUEUE": "An earlier kernel may have faulted, or the device was reset.",
    "PLATFORM_NOT_FOUND_KHR": "No OpenCL driver was found. `layerscope doctor` says why.",
}


@contextmanager
def errors(doing: str) -> Iterator[None]:
    """Turn pyopencl's errors into a `DeviceError`. `doing` follows the word "while"."""
    import pyopencl as cl

    try:
        yield
    except cl.Error as error:
        message = _explain(error, doing)
        log.info("%s", message)
        raise DeviceError(message) from error


def build(context: Any, source: str, options: str = "") -> Any:
    """Build a small program past pyopencl's cache, which would hide a broken compiler."""
    import pyopencl as cl

    with warnings.catch_warnings(action="ignore", category=cl.CompilerWarning):
        # Without -w, PoCL counts its warnings on standard error.
        return cl.Program(context, source).build(f"-w {options}", cache_dir=False)


def build_from_source(context: Any, source: str, options: bytes) -> tuple[Any, str, str]:
    """The program, the status if its build failed, and the compiler's log."""
    import pyopencl as cl

    program, status = cl._cl._Program(context, source), ""
    try:
        program._build(options)
    except cl.Error as error:
        status = status_text(error.code)
    text = program.get_build_info(context.devices[0], cl.program_build_info.LOG)
    return program, status, text.strip()


def failure(doing: str, routine: str, code: int) -> str:
    """What was being done, the status by name, and what may help."""
    headline = f"OpenCL failed while {doing}: {routine} gave {status_text(code)}."
    return f"{headline} {_ADVICE.get(_name(code), '')}".rstrip()


def status_text(code: int) -> str:
    """Such as `CL_INVALID_KERNEL_NAME (-46)`."""
    return f"CL_{_name(code)} ({code})"


def _name(code: int) -> str:
    import pyopencl as cl

    return cl.status_code.to_string(code, "UNKNOWN_ERROR%.0s")


def _explain(error: Exception, doing: str) -> str:
    record = error.args[0]
    if isinstance(record, str):
        return f"OpenCL failed while {doing}: {record}"
    return f"{failure(doing, record.routine(), record.code())}\n{record.what()}".rstrip()
