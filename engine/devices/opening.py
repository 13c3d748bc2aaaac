"""Open a device: in this process, in an agent on this machine, or in an agent on a board."""

import logging
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from engine.devices.device import Device
from engine.devices.discovery import crashes, probe_cache
from engine.devices.discovery.installed import installed
from engine.devices.in_process import loader
from engine.devices.in_process.forking import check_not_forked, is_forked
from engine.devices.interface import Driver
from engine.devices.opencl.driver import OpenCLDriver
from engine.devices.remote.connection import Connection, printable
from engine.devices.remote.driver import RemoteDriver
from engine.devices.remote.ssh import SshConnection
from engine.devices.status import errors
from engine.errors import DeviceError
from engine.progress import Progress, silent
from engine.variables import number_in

log = logging.getLogger(__name__)

_DEFAULT_RUN_SECONDS = 20


def default_run_timeout() -> float:
    """Return the seconds that an agent gets for a short run."""
    return number_in("LAYERSCOPE_KERNEL_SECONDS", _DEFAULT_RUN_SECONDS)


@contextmanager
def opened(
    device: Device,
    run_timeout: float = 0,
    trusted: bool = True,
    progress: Progress = silent,
    context: Any = None,
) -> Iterator[Driver]:
    """Open a device, in this process where that is safe and possible, and otherwise in an agent.

    An agent serves a device that names a host, kernels that are not `trusted`, a driver that has
    crashed before, and one that pyopencl cannot load. It is killed if a run takes more than
    `run_timeout` seconds. In this process, the driver works in `context` if that is a
    `pyopencl.Context`, and else in a new one.
    """
    check_not_forked()
    with ExitStack() as stack:
        driver: Driver | None = None
        if trusted and not device.host:
            driver = _open_in_process(device, stack, context)
        if driver is None:
            if not device.board and crashes.crashed(device):
                stack.enter_context(crashes.in_use(device))  # Success clears the earlier blame.
            agent = stack.enter_context(_start_agent(device, progress))
            try:
                with errors(f"opening {device.label}"):
                    timeout = run_timeout or default_run_timeout()
                    driver = RemoteDriver(agent, device, timeout, trusted)
            except DeviceError:
                if not device.board:
                    probe_cache.forget(installed())
                raise
        yield driver


def _open_in_process(device: Device, stack: ExitStack, context: Any) -> Driver | None:
    """Open the device with pyopencl, or return None if an agent must serve it."""
    if crashes.has_ever_crashed(device):
        _warn_once_of_crash(device.label, crashes.lasting_mark(device))
        return None
    try:
        listed = loader.load(device)
    except loader.NotLoadable as reason:
        log.info("%s runs in a child process, because %s.", device.label, reason)
        return None
    stack.enter_context(crashes.in_use(device))
    with errors(f"opening {device.label}"):
        from engine.devices.in_process.pyopencl_backend import PyOpenCLContext

        driver = OpenCLDriver(listed, context and PyOpenCLContext(context, listed.handle))
    stack.callback(_close_in_process, driver)
    return driver


def _close_in_process(driver: OpenCLDriver) -> None:
    if is_forked():
        from engine.devices.in_process.pyopencl_backend import never_release

        never_release(driver)
    else:
        driver.close()


def _start_agent(device: Device, progress: Progress) -> Connection:
    if device.board:
        return SshConnection(device.board, progress, _echo)
    return Connection.local(_echo)


@cache
def _warn_once_of_crash(label: str, mark: Path) -> None:
    log.warning(
        "%s has crashed before, so it runs in a child process, which slows small networks. "
        "To end that, delete %s.",
        label,
        mark,
    )


def _echo(printed: bytes) -> None:
    """Show what an agent prints, such as the output of a kernel's `printf`."""
    print(printable(printed.decode(errors="replace")), end="", file=sys.stderr, flush=True)
