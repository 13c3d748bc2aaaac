"""Test each driver in an agent of its own, so that its crash or hang affects nothing else."""

from __future__ import annotations

import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from engine.devices.device import Device
from engine.devices.discovery.installed import SYSTEM_LOADER, Library
from engine.devices.remote.connection import Connection
from engine.devices.remote.lost import Lost
from engine.devices.status import CannotWrite
from engine.errors import Cancelled, Error
from engine.progress import Progress
from engine.variables import number_in

_PYTHON_START_SECONDS = 300
_MIN_STEP_SECONDS = 10
_MAX_STEP_SECONDS = 40
_STEP_PER_START = 20
"""A step gets this many times as long as Python took to start, which shows the machine's speed."""
_BUSY_FACTOR = 3
"""A step that uses the processor gets this many times as long, since it is probably not stuck."""
_POLL_SECONDS = 0.02


@dataclass(frozen=True)
class Probe:
    """The result of testing one driver."""

    driver: Library
    devices: tuple[Device, ...] = ()
    failure: str = ""
    """How it crashed, hung or raised an error, as a phrase that follows the driver's name."""
    load_error: str = ""
    """Why the dynamic linker refused it."""
    output: str = ""
    """What the driver printed."""
    files: tuple[str, ...] = ()
    """The libraries that it loaded into the process."""
    obstacle: str = ""
    """What kept it from being tested, if that was no fault of the driver's."""

    @property
    def hung(self) -> bool:
        """Whether a step of the test did not end in time."""
        return self.failure.startswith("hung")

    @property
    def is_unsafe(self) -> bool:
        """Whether loading the driver could crash or freeze this process."""
        return bool(self.failure) or any(device.driver_raised for device in self.devices)

    @property
    def passed(self) -> bool:
        """Whether it loaded, and all of its devices work."""
        return not (self.failure or self.load_error) and all(d.usable for d in self.devices)


def without_repeated_failure(probes: Sequence[Probe]) -> list[Probe]:
    """Drop the system's loader if it failed and so did a driver, which it has then loaded too."""
    if not any(each.is_unsafe and each.driver.library for each in probes):
        return list(probes)
    return [each for each in probes if not (each.driver == SYSTEM_LOADER and each.is_unsafe)]


def probe(drivers: Sequence[Library], progress: Progress) -> list[Probe]:
    """Test all of the drivers at the same time."""
    fixed_timeout = number_in("LAYERSCOPE_PROBE_SECONDS", 0)
    stopped = threading.Event()

    def check_stopped(message: str, fraction: float | None) -> None:
        if stopped.is_set():
            raise Cancelled

    with ThreadPoolExecutor(len(drivers) or 1, "layerscope-probe") as pool:
        try:
            jobs = {
                pool.submit(_probe_one, driver, fixed_timeout, check_stopped): driver
                for driver in drivers
            }
            while waiting := wait(jobs, timeout=_POLL_SECONDS).not_done:
                names = ", ".join(Path(jobs[job].name).name for job in jobs if job in waiting)
                progress(f"Testing OpenCL drivers: {names}", 1 - len(waiting) / len(jobs))
        finally:
            stopped.set()
    return [job.result() for job in jobs]


def _probe_one(driver: Library, fixed_timeout: float, progress: Progress) -> Probe:
    found = Probe(driver)
    doing = "Python was starting to test it"
    began = time.monotonic()
    with Connection.local() as agent:

        def ask(*request: Any) -> Any:
            busy_factor = 1 if fixed_timeout else _BUSY_FACTOR
            return agent.call(*request, progress=progress, timeout=timeout, busy_factor=busy_factor)

        try:
            agent.call("ping", progress=progress, timeout=_PYTHON_START_SECONDS)
            scaled = _STEP_PER_START * (time.monotonic() - began)
            timeout = fixed_timeout or min(max(scaled, _MIN_STEP_SECONDS), _MAX_STEP_SECONDS)
            doing = "being loaded"
            load_error = ask("load", driver.library)
            if load_error:
                return replace(found, load_error=load_error, output=agent.output)
            doing = "listing its devices"
            devices = [Device.from_dict(fields) for fields in ask("describe", driver.library)]
            for index, device in enumerate(devices):
                found = replace(found, devices=tuple(devices), files=tuple(ask("libraries")))
                doing = f"running the self-test on {device.name}"
                devices[index] = Device.from_dict(ask("self_test", asdict(device)))
            found = replace(found, devices=tuple(devices), files=tuple(ask("libraries")))
        except Lost as lost:
            found = replace(found, failure=f"{lost.ending} while {doing}")
        except CannotWrite as error:
            found = replace(found, failure="could not be tested", obstacle=str(error))
        except Cancelled:
            raise
        except Error as error:
            failure = f"raised an error ({str(error).rstrip('.')}) while {doing}"
            found = replace(found, failure=failure)
    return replace(found, output=agent.output)
