"""The programs of one network: each is built once, or comes from the cache."""

import os
import sys
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import pyopencl as cl

from engine.devices import INTEL, NVIDIA, POCL, Device
from engine.devices.opencl.status import errors
from engine.errors import DeviceError
from engine.kernels.custom import CustomLaunch
from engine.kernels.launch import Launch
from engine.progress import Progress
from engine.runtime import custom, prebuild, program_cache

MOST_BUILDERS = 8
BUILD_IN_THREADS = (NVIDIA, INTEL)
"""The platforms that were seen to bear it. Oclgrind, for one, crashes."""
BUILD_IN_PROCESSES = (POCL,)


class Programs:
    def __init__(self, context: Any, device: Device, flags: str) -> None:
        self._context, self._device, self._flags = context, device, flags
        self._programs: dict[str, Any] = {}
        self._fresh: set[str] = set()

    @property
    def built(self) -> int:
        return len(self._fresh)

    @property
    def cached(self) -> int:
        return len(self._programs) - self.built

    def prepare(self, launches: Iterable[Launch], progress: Progress) -> None:
        """Build many at once, where the driver can. Ours leave failures for `kernel` to raise."""
        waiting = [*{launch.source: launch for launch in launches}.values()]
        cores, platform = min(MOST_BUILDERS, os.cpu_count() or 1), self._device.platform
        shares = self._shares(waiting, cores) if platform in BUILD_IN_PROCESSES else []
        theirs = [launch for share in shares for launch in share]
        self._fresh.update(launch.source for launch in theirs)
        own = [launch for launch in waiting if launch not in theirs]
        pool = ThreadPoolExecutor(cores if platform in BUILD_IN_THREADS else 1, "layerscope-build")
        with prebuild.children(self._device, self._flags, shares) as children:
            try:
                for done, _ in enumerate(pool.map(self._program, own), 1):
                    progress("Building kernels", done / (len(own) + 1))
            finally:
                pool.shutdown(cancel_futures=True)
            while any(child.poll() is None for child in children):
                progress("Building kernels", len(own) / (len(own) + 1))
                time.sleep(0.02)
        for launch in theirs:
            progress("Building kernels", 1.0)
            self._program(launch)

    def has(self, launch: Launch) -> bool:
        return launch.source in self._programs

    def kernel(self, launch: Launch) -> Any:
        program = self._program(launch)
        if isinstance(program, str):
            raise DeviceError(program)
        if isinstance(launch, CustomLaunch):
            return custom.find_kernel(program, launch.op)
        return cl.Kernel(program, launch.kernel)

    def binary(self, launch: Launch) -> tuple[bytes, dict[str, list[tuple[str, str]]]]:
        """A program's binary, and each of its kernels' parameters, which a binary may forget."""
        program = self._program(launch)
        with errors(f"reading the binary of {launch.kernel}"):
            if binary := program.get_info(cl.program_info.BINARIES)[0]:
                return binary, {
                    k.function_name: custom.parameters(k) for k in program.all_kernels()
                }
        raise DeviceError(f"The driver of {self._device.label} gives no binaries.")

    def _shares(self, launches: list[Launch], cores: int) -> list[list[Launch]]:
        """What child processes should build. A frozen program has no Python to start them with."""
        missing = [
            launch
            for launch in launches
            if not isinstance(launch, CustomLaunch)
            and not os.path.exists(program_cache.path_for(self._device, self._flags, launch.source))
        ]
        builders = 1 if getattr(sys, "frozen", False) else min(cores, len(missing) // 2)
        return [missing[first::builders] for first in range(1, builders)]

    def _program(self, launch: Launch) -> Any:
        """The built program, or why it did not build."""
        source, flags = launch.source, self._flags
        if source in self._programs:
            return self._programs[source]
        path = program_cache.path_for(self._device, flags, source)
        if isinstance(launch, CustomLaunch):
            program = custom.build_program(launch, self._context, self._device, flags)
            self._fresh.add(source)
        elif not (program := program_cache.load(self._context, flags, path)):
            self._fresh.add(source)
            try:
                program = program_cache.build(self._context, flags, path, launch.kernel, source)
            except DeviceError as error:
                program = str(error)
        self._programs[source] = program
        return program
