"""Open a device: in this process, or in an agent where a fault must cost no more than one job."""

import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager

from engine.devices.connection import Connection
from engine.devices.device import Device
from engine.devices.discovery import crashes
from engine.devices.discovery.installed import installed
from engine.devices.discovery.inventory import LOADING
from engine.devices.discovery.probe_cache import forget
from engine.devices.opencl.api import check_not_forked
from engine.devices.opencl.driver import Absent, OpenCLDriver
from engine.devices.remote import RemoteDriver
from engine.devices.seam import Driver
from engine.devices.status import errors


@contextmanager
def opened(device: Device, patience: float | None = None) -> Iterator[Driver]:
    """With `patience`, an agent does the work, and is ended if a run takes more seconds."""
    check_not_forked()
    if patience:
        with Connection.local(_show) as connection:
            with errors(f"opening {device.label}"):
                remote = RemoteDriver(connection, device, patience)
            yield remote
        return
    with crashes.in_use(device):
        try:
            with crashes.watching(LOADING), errors(f"opening {device.label}"):
                driver = OpenCLDriver(device)
        except Absent:
            forget(installed())
            raise
        with closing(driver):
            yield driver


def _show(printed: bytes) -> None:
    """A kernel's `printf`."""
    print(printed.decode(errors="replace"), end="", file=sys.stderr, flush=True)
