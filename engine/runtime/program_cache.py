"""Built programs on disk. A file is a driver's binary after its SHA-256 digest."""

import hashlib
import logging
from contextlib import suppress
from pathlib import Path
from typing import Any

import pyopencl as cl

from engine.devices import Device
from engine.devices.opencl.status import build_from_source
from engine.errors import DeviceError, OutputError
from engine.runtime import direct
from engine.storage import cache_file, replacing

FORMAT = 1
DIGEST_BYTES = 32
log = logging.getLogger(__name__)


def path_for(device: Device, flags: str, source: str) -> Path:
    return cache_file("programs", (FORMAT, device.key, device.driver, flags, source))


def load(context: Any, flags: str, path: Path) -> Any:
    """The stored program, or None if there is none that works."""
    with suppress(OSError, cl.Error):
        stored = path.read_bytes()
        digest, binary = stored[:DIGEST_BYTES], stored[DIGEST_BYTES:]
        # A driver may crash on a damaged binary, so it never sees one.
        if binary and digest == hashlib.sha256(binary).digest():
            program = cl._cl._Program(context, context.devices, [binary])
            program._build(_options(flags))
            return program
    return None


def build(context: Any, flags: str, path: Path, kernel: str, source: str) -> Any:
    """Build a program, and store it if the cache can be written."""
    program, failure, text = build_from_source(context, source, _options(flags))
    if failure:
        options = f" with the options '{flags}'" if flags else ""
        raise DeviceError(f"The kernel {kernel} did not build{options}: {failure}.\n{text}".strip())
    log.debug("Built %s. %s", kernel, text)
    direct.finish_compiling(context, program)
    with suppress(OutputError, cl.Error), replacing(path, make_folder=True) as draft:
        binary = program.get_info(cl.program_info.BINARIES)[0]
        draft.write_bytes(hashlib.sha256(binary).digest() + binary)
    return program


def _options(flags: str) -> bytes:
    # Without -w, clang-based drivers count their warnings aloud on standard error.
    return f"-w {flags}".encode()
