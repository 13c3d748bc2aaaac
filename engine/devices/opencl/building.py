"""Build many programs at once, in whichever way the driver bears."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import asdict

from engine.devices.connection import Connection
from engine.devices.device import INTEL, NVIDIA, POCL, Device
from engine.devices.opencl.programs import Programs
from engine.devices.seam import Built, Program
from engine.errors import Cancelled, Error
from engine.machine import available_memory, cores
from engine.progress import Progress

MOST_BUILDERS = 16
_BUILDER_BYTES = 400 * 2**20
_IN_THREADS = (NVIDIA, INTEL)
"""The platforms that were seen to bear it. Oclgrind, for one, crashes."""


def build_all(
    programs: Programs, device: Device, wanted: Sequence[Program], progress: Progress
) -> list[Built]:
    """PoCL compiles on one core a process, so agents help it by filling the cache.

    They only save time: whatever they fail to leave there is built here.
    """
    missing = deque(each for each in wanted if each.cache and not programs.is_stored(each))
    fresh, total = {each.name for each in missing}, len(missing)
    built: dict[str, Built] = {}
    done: list[Program] = []
    stopped = threading.Event()

    def turns() -> Iterator[Program]:
        with suppress(IndexError):
            while not stopped.is_set():
                yield (program := missing.popleft())
                done.append(program)

    def here() -> None:
        for program in turns():
            built[program.name] = programs.build(program)

    def watch(message: str, share: float | None) -> None:
        if stopped.is_set():
            raise Cancelled

    def elsewhere() -> None:
        with suppress(Error, OSError), Connection.local() as helper:
            helper.call("help_build", asdict(device), progress=watch)
            for program in turns():
                helper.call("build", [program], progress=watch)

    others = (
        min(cores(), MOST_BUILDERS, total, available_memory(False) // _BUILDER_BYTES) - 1
        if total
        else -1
    )
    builders: list[Callable[[], None]] = [here]
    if device.platform in _IN_THREADS:
        builders += [here] * others
    elif device.platform == POCL:
        builders += [elsewhere] * min(others, total // 2 - 1)
    with ThreadPoolExecutor(len(builders), "layerscope-build") as pool:
        jobs = [pool.submit(builder) for builder in builders if total]
        try:
            while wait(jobs, timeout=0.03).not_done:
                progress("Building kernels", len(done) / total)
        finally:
            stopped.set()
    for job in jobs:
        job.result()
    for number, program in enumerate(wanted):
        if program.name not in built:
            progress("Building kernels", 1.0 if total else number / len(wanted))
            result = programs.build(program)
            built[program.name] = result._replace(
                from_cache=result.from_cache and program.name not in fresh
            )
    return [built[program.name] for program in wanted]
