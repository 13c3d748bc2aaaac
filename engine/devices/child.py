"""The process that tries one driver, so that a crash or a hang costs nothing else.

It appends all that it knows so far to a file before each step that the driver could end.
"""

import ctypes
import faulthandler
import json
import os
import signal
import sys
from dataclasses import asdict, replace
from pathlib import Path
from typing import NoReturn

from engine.devices.device import Device
from engine.devices.discovery.linking import mapped
from engine.devices.discovery.selftest import tested
from engine.devices.opencl.loader import devices_of, load

_ORPHAN_SECONDS = 3600


def main(library: str, report: str) -> NoReturn:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    faulthandler.dump_traceback_later(_ORPHAN_SECONDS, exit=True)
    import pyopencl  # noqa: F401  # Before the first report, which starts the driver's clock.

    devices: list[Device] = []
    ours = mapped()

    def tell(doing: str, load_error: str = "") -> None:
        state = {
            "doing": doing,
            "devices": [asdict(replace(device, library=library)) for device in devices],
            "load_error": load_error,
            "files": sorted(mapped() - ours),
        }
        with Path(report).open("a", encoding="utf-8") as file:
            print(json.dumps(state), file=file)

    tell("being loaded")
    platforms = load([library])
    if library and not platforms:
        tell("", _load_error(library))
        os._exit(0)
    tell("listing its devices")
    listed = [pair for platform in platforms for pair in devices_of(platform)]
    devices += [device for device, _ in listed]
    for index, (device, handle) in enumerate(listed):
        tell(f"running the self-test on {device.name}")
        devices[index] = tested(device, handle)
    tell("")
    os._exit(0)  # Some drivers crash or hang on the way out, which says nothing of their devices.


def _load_error(library: str) -> str:
    """The loader drops a driver in silence, so open it by hand to hear the reason."""
    try:
        driver = ctypes.CDLL(library)
    except OSError as error:
        return str(error.__cause__ or error)  # A bundle wraps the linker's words in its own.
    if hasattr(driver, "clGetExtensionFunctionAddress"):
        return ""
    return f"{library} is not an OpenCL driver: it has no clGetExtensionFunctionAddress"


if __name__ == "__main__":
    main(*sys.argv[1:])
