"""Open a device: in this process, in an agent where a fault costs only one job, or on a board."""

import logging
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import cache
from pathlib import Path

from engine.devices.agent.ctypes_api import check_not_forked
from engine.devices.device import Device
from engine.devices.discovery import crashes
from engine.devices.discovery.installed import installed
from engine.devices.discovery.inventory import LOADING
from engine.devices.discovery.probe_cache import forget
from engine.devices.interface import Driver
from engine.devices.opencl.driver import Absent, OpenCLDriver, Unopened
from engine.devices.remote.connection import Connection, printable
from engine.devices.remote.driver import RemoteDriver
from engine.devices.remote.ssh import SshConnection
from engine.devices.status import errors
from engine.errors import DeviceError
from engine.progress import Progress, silent
from engine.variables import seconds_in

log = logging.getLogger(__name__)


def usual_patience() -> float:
    """The seconds that an agent gets for a short run."""
    return seconds_in("LAYERSCOPE_KERNEL_SECONDS", 20)


@contextmanager
def opened(
    device: Device, patience: float = 0, trusted: bool = True, progress: Progress = silent
) -> Iterator[Driver]:
    """An agent runs kernels that are not `trusted`, and a driver that has crashed before.

    It is ended if a run takes more seconds than `patience`.
    """
    check_not_forked()
    with ExitStack() as stack:
        driver: Driver | None = None
        if not device.board:
            here = trusted and not device.host
            if crashes.has_ever_crashed(device) and here:
                here = False
                _say_why_in_agent(device.label, crashes.lasting_mark(device))
            if here or crashes.crashed(device):  # Getting through clears the blame.
                stack.enter_context(crashes.in_use(device))
            driver = _here(device, stack) if here else None
        if not driver:
            agent: Connection
            if device.board:
                agent = SshConnection(device.board, progress, _show)
            else:
                agent = Connection.local(_show)
            stack.enter_context(agent)
            try:
                with errors(f"opening {device.label}"):
                    driver = RemoteDriver(agent, device, patience or usual_patience(), trusted)
            except DeviceError:
                forget([] if device.board else installed())
                raise
        yield driver


@cache
def _say_why_in_agent(label: str, mark: Path) -> None:
    log.warning(
        "%s has crashed before, so it runs in a child process, which slows small networks. "
        "To end that, delete %s.", label, mark,
    )  # fmt: skip


def _here(device: Device, stack: ExitStack) -> Driver | None:
    """None if it clashes with a library in this process, as Intel's does with OpenVINO's TBB."""
    try:
        with crashes.watching(LOADING), errors(f"opening {device.label}"):
            return stack.enter_context(closing(OpenCLDriver(device)))
    except Unopened as error:
        log.info("%s An agent tries it.", error)
        return None
    except Absent:
        forget(installed())
        raise


def _show(printed: bytes) -> None:
    """A kernel's `printf`."""
    print(printable(printed.decode(errors="replace")), end="", file=sys.stderr, flush=True)
