"""Try each driver in an agent of its own, so that a crash or a hang costs nothing else."""

from __future__ import annotations

import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from engine.devices.device import Device
from engine.devices.discovery.installed import Library
from engine.devices.remote.connection import Connection
from engine.devices.remote.lost import Lost
from engine.devices.status import CannotWrite
from engine.errors import Cancelled, Error
from engine.progress import Progress
from engine.variables import seconds_in

_START_SECONDS = 300
_STEP_SECONDS = 10


@dataclass(frozen=True)
class Probe:
    """What became of one driver."""

    driver: Library
    devices: tuple[Device, ...] = ()
    failure: str = ""
    """How it crashed or hung, worded to follow the driver's name."""
    load_error: str = ""
    """Why the dynamic linker refused it."""
    output: str = ""
    """What the driver printed."""
    files: tuple[str, ...] = ()
    """The libraries that it brought into the process."""
    obstacle: str = ""
    """What kept it from being tested, if that was no fault of the driver's."""

    @property
    def hung(self) -> bool:
        return self.failure.startswith("hung")

    @property
    def passed(self) -> bool:
        return not (self.failure or self.load_error) and all(d.usable for d in self.devices)


def probe(drivers: Sequence[Library], progress: Progress) -> list[Probe]:
    """Try all of the drivers at once."""
    stopped, limit = threading.Event(), seconds_in("LAYERSCOPE_PROBE_SECONDS", 0)

    def watch(message: str, share: float | None) -> None:
        if stopped.is_set():
            raise Cancelled

    with ThreadPoolExecutor(len(drivers) or 1, "layerscope-probe") as pool:
        try:
            jobs = {pool.submit(_try, driver, limit, watch): driver for driver in drivers}
            while waiting := wait(jobs, timeout=0.02).not_done:
                names = ", ".join(Path(jobs[job].name).name for job in jobs if job in waiting)
                progress(f"Testing OpenCL drivers: {names}", 1 - len(waiting) / len(jobs))
        finally:
            stopped.set()
    return [job.result() for job in jobs]


def _try(driver: Library, fixed_limit: float, watch: Progress) -> Probe:
    found, doing, began = Probe(driver), "Python was starting to test it", time.monotonic()
    with Connection.local() as agent:

        def ask(method: str, *arguments: Any) -> Any:
            # A slow driver computes, which a stuck one seldom does.
            more = 1 if fixed_limit else 3
            return agent.call(method, *arguments, progress=watch, timeout=limit, busy_factor=more)

        try:
            agent.call("ping", progress=watch, timeout=_START_SECONDS)
            # The time that Python took to start tells how slow or busy this machine is.
            limit = fixed_limit or min(max(_STEP_SECONDS, 20 * (time.monotonic() - began)), 40)
            doing = "being loaded"
            if load_error := ask("load", driver.library):
                return replace(found, load_error=load_error, output=agent.output)
            doing = "listing its devices"
            devices = [Device.from_dict(each) for each in ask("describe", driver.library)]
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
