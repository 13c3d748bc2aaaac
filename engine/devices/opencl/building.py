"""Build many programs in parallel, in threads or in agents, whichever the driver supports."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from functools import partial

from engine.devices.device import INTEL, NVIDIA, POCL, Device
from engine.devices.interface import MAX_PROGRAMS_PER_BUILD, Built, Program
from engine.devices.opencl.build_agents import BuildAgents
from engine.devices.opencl.programs import Programs
from engine.errors import Cancelled, Error
from engine.machine import available_memory, cores
from engine.progress import Progress

MAX_BUILDERS = 16
_MAX_BUILDERS_ON_A_GPU = 8
"""Each agent opens a context, which takes device memory, and they do that one after another."""
_BYTES_PER_BUILDER = 400 * 2**20
_SMALL_PROGRAMS_PER_AGENT = 4
"""An agent takes about as long to start as this many combinable programs take to build."""
_POLL_SECONDS = 0.03
_BUILDS_IN_THREADS = (INTEL,)
"""The platforms that were seen to build in several threads. Oclgrind, for one, crashes."""
_BUILDS_IN_AGENTS = (POCL, NVIDIA)
"""The platforms whose compiler uses only one core in each process."""


class ParallelBuilder:
    """Shares the builds of one context among threads and agents.

    An agent only fills the program cache. Whatever it fails to leave there is built here.
    """

    def __init__(self, programs: Programs, device: Device, binary_holds_gil: bool) -> None:
        self._programs = programs
        self._device = device
        self._agents = BuildAgents(device)
        # PoCL generates machine code when it is asked for a binary, which takes seconds.
        self._stalls_other_threads = binary_holds_gil and device.platform == POCL

    def build(self, wanted: Sequence[Program], progress: Progress) -> list[Built]:
        uncached = [each for each in wanted if each.cache and not self._programs.is_cached(each)]
        built = self._build_uncached(uncached, progress) if uncached else {}
        for index, program in enumerate(wanted):
            if program.name not in built:
                progress("Building kernels", 1.0 if uncached else index / len(wanted))
                (result,) = self._programs.build([program])
                if program in uncached:  # An agent has just built it.
                    result = result._replace(from_cache=False)
                built[program.name] = result
        return [built[program.name] for program in wanted]

    def close(self) -> None:
        self._agents.close()

    def _build_uncached(self, programs: Sequence[Program], progress: Progress) -> dict[str, Built]:
        """Build programs into the cache, and return those that were built in this process."""
        builders = self._count_builders(programs)
        agents = self._count_agents(builders)
        waiting = deque(_batches(programs, builders))
        finished: list[Program] = []
        built: dict[str, Built] = {}
        stopped = threading.Event()

        def take_batches() -> Iterator[list[Program]]:
            with suppress(IndexError):  # Another builder has taken the last one.
                while not stopped.is_set():
                    batch = waiting.popleft()
                    yield batch
                    finished.extend(batch)

        def build_here() -> None:
            for batch in take_batches():
                built.update(zip((each.name for each in batch), self._programs.build(batch)))

        def check_stopped(message: str, fraction: float | None) -> None:
            if stopped.is_set():
                raise Cancelled

        in_agent = partial(self._build_in_agent, take_batches, check_stopped)
        tasks: list[Callable[[], None]] = [in_agent] * agents
        tasks += [build_here] * (builders - agents)
        with ThreadPoolExecutor(builders, "layerscope-build") as pool:
            jobs = [pool.submit(task) for task in tasks]
            try:
                while wait(jobs, timeout=_POLL_SECONDS).not_done:
                    progress("Building kernels", len(finished) / len(programs))
            finally:
                stopped.set()
        for job in jobs:
            job.result()
        return built

    def _build_in_agent(
        self, take_batches: Callable[[], Iterator[list[Program]]], progress: Progress
    ) -> None:
        with suppress(Error, OSError), self._agents.borrowed(progress) as agent:
            for batch in take_batches():
                agent.call("build_into_cache", batch, progress=progress)

    def _count_builders(self, programs: Sequence[Program]) -> int:
        device = self._device
        if device.platform not in _BUILDS_IN_THREADS + _BUILDS_IN_AGENTS:
            return 1
        worthwhile = len(programs)
        if device.platform in _BUILDS_IN_AGENTS:
            small = sum(bool(each.symbols) for each in programs)
            worthwhile += small // _SMALL_PROGRAMS_PER_AGENT - small
        limits = [cores(), MAX_BUILDERS, worthwhile]
        limits.append(available_memory(addresses=False) // _BYTES_PER_BUILDER)
        if device.kind == "gpu":  # The builders may use a quarter of its memory.
            limits += [_MAX_BUILDERS_ON_A_GPU, device.global_memory // 4 // _BYTES_PER_BUILDER]
        return max(1, min(limits))

    def _count_agents(self, builders: int) -> int:
        """Return how many of the builders are agents. The others are threads of this process."""
        if self._device.platform not in _BUILDS_IN_AGENTS:
            return 0
        # A build here would stall the threads that feed the agents, or a window's main thread.
        others_wait = builders > 1 or threading.current_thread() is not threading.main_thread()
        if self._stalls_other_threads and others_wait:
            return builders
        return builders - 1


def _batches(programs: Sequence[Program], builders: int) -> Iterator[list[Program]]:
    """Group programs into combined builds that get smaller, so that the builders end together."""
    for program in programs:
        if not program.symbols:
            yield [program]
    smallest = min(len(programs) // builders, 2)
    for options in {program.options for program in programs}:
        rest = [each for each in programs if each.symbols and each.options == options]
        while rest:
            size = -(-len(rest) // (2 * builders - 1))
            size = min(max(size, smallest), MAX_PROGRAMS_PER_BUILD)
            yield rest[:size]
            rest = rest[size:]
