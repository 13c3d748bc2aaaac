"""Try drivers in child processes, each with a time limit."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from engine.devices.device import Device
from engine.devices.discovery.installed import Driver
from engine.errors import InputError
from engine.progress import Progress

FLAG = "--probe-driver"
"""The argument by which a frozen program knows that it is to run `engine.devices.child`."""

_START_SECONDS = 300
_STEP_SECONDS = 10
_OUTPUT_BYTES = 4000
_SIGNALS_FROM_OUTSIDE = ("SIGINT", "SIGTERM", "SIGKILL", "SIGHUP")


@dataclass(frozen=True)
class Probe:
    """What became of one driver."""

    driver: Driver
    devices: tuple[Device, ...] = ()
    failure: str = ""
    """How it crashed or hung, worded to follow the driver's name."""
    load_error: str = ""
    """Why the dynamic linker refused it."""
    output: str = ""
    """What the driver printed."""
    files: tuple[str, ...] = ()
    """The libraries that it brought into the process."""
    conclusive: bool = True
    """False if the child was ended or kept from starting by something other than the driver."""


def probe(drivers: Sequence[Driver], progress: Progress) -> list[Probe]:
    """Try all of the drivers at once."""
    with ExitStack() as stack:
        children = [_Child(driver, stack) for driver in drivers]
        while waiting := [child for child in children if child.running()]:
            names = ", ".join(Path(child.driver.name).name for child in waiting)
            progress(f"Testing OpenCL drivers: {names}", 1 - len(waiting) / len(children))
            time.sleep(0.02)
        return [child.result() for child in children]


def child_environment() -> dict[str, str]:
    """In which another Python imports the same `engine` and libraries as this one."""
    search_path = os.pathsep.join([str(Path(__file__).parents[2]), *filter(None, sys.path)])
    return os.environ | {"PYTHONPATH": search_path}


class _Child:
    def __init__(self, driver: Driver, stack: ExitStack) -> None:
        self.driver = driver
        self._fixed_limit = _fixed_limit()
        folder = stack.enter_context(
            tempfile.TemporaryDirectory(prefix="layerscope-", ignore_cleanup_errors=True)
        )
        self._report, self._output = Path(folder, "report"), Path(folder, "output")
        self._report.touch()
        frozen = getattr(sys, "frozen", False)
        arguments = [FLAG] if frozen else ["-u", "-P", "-m", "engine.devices.child"]
        with self._output.open("wb") as output:
            self._process = subprocess.Popen(
                [sys.executable, *arguments, driver.library, str(self._report)],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                # A child that crashes or is killed cannot remove its own temporary files.
                env=child_environment() | {"PYOPENCL_NO_CACHE": "1", "TMPDIR": folder},
            )
        stack.callback(self._stop)
        self._reported = 0
        self._step_began = time.monotonic()
        self._limit: float = _START_SECONDS
        self._extensions = 0
        self._hung_after = 0.0

    def running(self) -> bool:
        """Look at the child, and end it if its present step has taken too long."""
        if self._hung_after or self._process.poll() is not None:
            return False
        waited = time.monotonic() - self._step_began
        if (reported := self._report.stat().st_size) > self._reported:
            if not self._reported:
                # The time that Python took to start tells how slow or busy this machine is.
                self._limit = self._fixed_limit or min(max(_STEP_SECONDS, 5 * waited), 40)
            self._reported, self._step_began, self._extensions = reported, time.monotonic(), 0
        elif waited > self._limit * (1 + self._extensions):
            if self._extensions < 2 and not self._fixed_limit and self._at_work():
                self._extensions += 1
            else:
                self._hung_after = waited
                self._stop()
        return True

    def _at_work(self) -> bool:
        """Whether it computes or waits for a disk, as a slow driver does and a stuck one seldom."""
        import psutil

        with suppress(psutil.Error):
            process = psutil.Process(self._process.pid)
            busy = process.cpu_percent(interval=0.2) > 0
            return busy or process.status() in (psutil.STATUS_RUNNING, psutil.STATUS_DISK_SLEEP)
        return True

    def _stop(self) -> None:
        self._process.kill()
        with suppress(subprocess.TimeoutExpired):  # One stuck inside the kernel cannot be killed.
            self._process.wait(1)

    def result(self) -> Probe:
        state: dict[str, Any] = {"doing": "Python was starting to test it"}
        if lines := self._report.read_text(encoding="utf-8").split("\n")[:-1]:
            state = json.loads(lines[-1])
        ending = self._ending()
        with self._output.open("rb") as output:
            output.seek(max(self._output.stat().st_size - _OUTPUT_BYTES, 0))
            printed = output.read(_OUTPUT_BYTES).decode(errors="replace").strip()
        return Probe(
            self.driver,
            devices=tuple(map(Device.from_dict, state.get("devices", ()))),
            failure=f"{ending} while {state['doing']}" if state["doing"] else "",
            load_error=state.get("load_error", ""),
            output=printed,
            files=tuple(state.get("files", ())),
            conclusive=bool(lines) and not any(name in ending for name in _SIGNALS_FROM_OUTSIDE),
        )

    def _ending(self) -> str:
        if self._hung_after:
            return f"hung (no answer in {self._hung_after:.0f} s)"
        status = self._process.returncode
        with suppress(ValueError):
            return f"crashed ({signal.Signals(-status).name})"
        return f"crashed (exit status {status})"


def _fixed_limit() -> float:
    text = os.environ.get("LAYERSCOPE_PROBE_SECONDS") or "0"
    try:
        return max(0.0, float(text))
    except ValueError:
        raise InputError(f"LAYERSCOPE_PROBE_SECONDS must be a number, not '{text}'.") from None
