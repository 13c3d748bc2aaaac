"""Build many programs at once, in whichever way the driver bears."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import asdict

from engine.devices.device import INTEL, NVIDIA, POCL, Device
from engine.devices.interface import MOST_TOGETHER, Built, Program
from engine.devices.opencl.programs import Programs
from engine.devices.remote.connection import Connection
from engine.errors import Cancelled, Error
from engine.machine import available_memory, cores
from engine.progress import Progress

MOST_BUILDERS = 16
_BUILDER_BYTES = 400 * 2**20
_IN_THREADS = (INTEL,)
"""The platforms that were seen to bear it. Oclgrind, for one, crashes."""
_IN_PROCESSES = (POCL, NVIDIA)
"""Those that compile on one core a process."""
_MOST_ON_A_GPU = 8
"""Each opens a context, which takes memory on the device, and they do that one after another."""


def build_all(
    programs: Programs, device: Device, wanted: Sequence[Program], progress: Progress
) -> list[Built]:
    """Agents help a driver that compiles on one core by filling the cache.

    They only save time: whatever they fail to leave there is built here.
    """
    fresh = [each for each in wanted if each.cache and not programs.is_stored(each)]
    total, builders = len(fresh), _builders(device, fresh)
    missing = deque(_batches(fresh, builders))
    built: dict[str, Built] = {}
    done: list[Program] = []
    stopped = threading.Event()

    def turns() -> Iterator[list[Program]]:
        with suppress(IndexError):
            while not stopped.is_set():
                yield (batch := missing.popleft())
                done.extend(batch)

    def here() -> None:
        for batch in turns():
            built.update(zip((each.name for each in batch), programs.build(batch)))

    def watch(message: str, share: float | None) -> None:
        if stopped.is_set():
            raise Cancelled

    def elsewhere() -> None:
        with suppress(Error, OSError), Connection.local() as helper:
            helper.call("help_build", asdict(device), progress=watch)
            for batch in turns():
                helper.call("build_together", batch, progress=watch)

    work = [here, *[elsewhere if device.platform in _IN_PROCESSES else here] * (builders - 1)]
    with ThreadPoolExecutor(builders, "layerscope-build") as pool:
        jobs = [pool.submit(builder) for builder in work if total]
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
            (result,) = programs.build([program])
            built[program.name] = result._replace(from_cache=False) if program in fresh else result
    return [built[program.name] for program in wanted]


def _builders(device: Device, fresh: Sequence[Program]) -> int:
    if not fresh or device.platform not in _IN_THREADS + _IN_PROCESSES:
        return 1
    # A helper takes as long to start as a few small programs take to build.
    small = sum(bool(each.symbols) for each in fresh) * (device.platform in _IN_PROCESSES)
    worthwhile = len(fresh) - small + small // 4
    room = available_memory(False) // _BUILDER_BYTES
    if device.kind == "gpu":
        room = min(room, _MOST_ON_A_GPU, device.global_memory // 4 // _BUILDER_BYTES)
    return max(1, min(cores(), MOST_BUILDERS, worthwhile, room))


def _batches(programs: Sequence[Program], builders: int) -> Iterator[list[Program]]:
    """They get smaller, so that the builders end together."""
    yield from ([each] for each in programs if not each.symbols)
    for options in {each.options for each in programs}:
        rest = [each for each in programs if each.symbols and each.options == options]
        while rest:
            share = max(-(-len(rest) // (2 * builders - 1)), min(len(programs) // builders, 2))
            yield rest[: (size := min(share, MOST_TOGETHER))]
            rest = rest[size:]
