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


def _explain(error: Exception, doing: str) -> str:
    import pyopencl as cl

    record = error.args[0]
    if isinstance(record, str):
        return f"OpenCL failed while {doing}: {record}"
    name = cl.status_code.to_string(record.code(), "UNKNOWN_ERROR%.0s")
    headline = f"OpenCL failed while {doing}: {record.routine()} gave CL_{name} ({record.code()})."
    return f"{headline} {_ADVICE.get(name, '')}".rstrip() + f"\n{record.what()}".rstrip()
