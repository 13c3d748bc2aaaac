"""Time the kernels that find a device's limits. Event times can be wrong, so by the wall clock."""

import logging
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import pyopencl as cl

from engine.devices.device import Device
from engine.devices.discovery.inventory import handle
from engine.devices.opencl.status import build, errors
from engine.errors import DeviceError
from engine.progress import Progress

log = logging.getLogger(__name__)

_LAUNCH_SECONDS = 0.01
"""Work is sized to take this long: far above a launch's cost, and far below any watchdog."""
_SLOW_SECONDS = 0.1
"""Once a single pass takes this long, no larger size is tried."""
_SMALLEST, _LARGEST = 64 << 10, 512 << 20


class Gauge:
    """A queue, a buffer and the measuring kernels on one device."""

    def __init__(self, device: Device, progress: Progress) -> None:
        self._device, self._progress = device, progress
        self._cpu = device.kind == "cpu"
        self.steady = True
        """Whether the long turn of arithmetic kept near its own best."""
        self._unit = 64 if self._cpu else 16
        self._context = cl.Context([handle(device)])
        self._queue = cl.CommandQueue(self._context)
        self._program = build(self._context, source("peaks"), f"-DUNIT=uint{self._unit // 4}")
        free = psutil.virtual_memory().available
        room = min(_LARGEST, device.max_buffer, device.global_memory // 4, free // 4)
        self._data = self._zeros(1 << max(room, 2 * _SMALLEST).bit_length() - 1)

    def arithmetic(self) -> float:
        """The best GFLOP/s of several vector widths, since reported widths mislead."""
        variants = [("fused", 1), ("fused", 4), ("loose", 1), ("loose", 4)]
        if self._cpu:
            variants = [("fused", 4), ("fused", 8), ("fused", 16), ("loose", 4), ("loose", 8)]

        def gflops(variant: tuple[str, int], tries: int = 5) -> float:
            self._progress("Measuring arithmetic", 0.1 + 0.05 * variants.index(variant))
            name, width = "".join(map(str, variant)), variant[1]
            rounds = self._rounds_per_second(self._program, name, 4 * width, tries)
            self.steady = bool(np.median(rounds) > 0.6 * max(rounds))
            return max(rounds) * 4 * 12 * 2 * width / 1e9

        first = {variant: gflops(variant) for variant in variants}
        log.info("GFLOP/s by multiply-add and width: %s", first)
        # The best gets a longer turn, in which clocks rise and a moment's disturbance passes.
        return max(*first.values(), gflops(max(first, key=first.__getitem__), tries=60))

    def tensor_arithmetic(self) -> float | None:
        if "cl_nv_device_attribute_query" not in self._device.extensions:
            return None
        try:
            with errors("measuring the tensor cores"):
                program = build(self._context, source("tensor_peak"))
                rounds = max(self._rounds_per_second(program, "tensor", 4, tries=20))
        except DeviceError:  # GPUs before Ampere lack the instruction.
            return None
        return rounds / 32 * 8 * (2 * 16 * 16 * 8) / 1e9

    def _rounds_per_second(
        self, program: Any, name: str, item_bytes: int, tries: int
    ) -> list[float]:
        """Of all work-items together, with as many of them as keep the device full."""
        kernel, group = self._kernel(program, name)
        data = self._zeros(min(self._data.size, 32 << 20))
        most, units = (data.size // item_bytes - 2) // group, self._device.compute_units
        groups = min(most, 8 * units)

        def launch(rounds: int) -> None:
            kernel.set_args(data, np.int32(rounds))
            self._launch(kernel, groups * group, group)

        # Some GPUs report one compute unit, so theirs get many groups unless that is too slow.
        while not self._cpu and 2 * groups <= min(most, max(32 * units, 1024)):
            if min(_seconds(launch, 16) for _ in range(3)) > _LAUNCH_SECONDS / 16:
                break
            groups *= 2
        return [groups * group * rate for rate in _rates(launch, tries)]

    def bandwidths(self) -> list[tuple[int, float]]:
        """GB/s for working sets of doubling size, reading or copying, whichever is faster."""
        kernels = [self._kernel(self._program, name) for name in ("sweep", "copy")]
        sizes = [size for n in range(32) if (size := _SMALLEST << n) <= self._data.size]
        ladder = []
        for number, size in enumerate(sizes):
            self._progress("Measuring memory", 0.4 + 0.5 * number / len(sizes))
            rate = max(self._bytes_per_second(kernel, group, size) for kernel, group in kernels)
            ladder.append((size, rate / 1e9))
            if size / rate > _SLOW_SECONDS:
                break
        return ladder

    def _bytes_per_second(self, kernel: Any, group: int, size: int) -> float:
        """A CPU's cores each repeat their own share; a GPU gets more groups for more passes."""
        units = size // self._unit
        length = max(units // self._device.compute_units // 4, 1) * 4 if self._cpu else 8 * group
        blocks = units // length

        def launch(passes: int) -> None:
            inner, outer = (passes, 1) if self._cpu else (1, passes)
            kernel.set_args(self._data, *map(np.uint32, (blocks, length, inner)))
            self._launch(kernel, outer * blocks * group, group)

        passes = _rate(launch, tries=3, most=(1 << 30) // (blocks * group))
        return passes * blocks * length * self._unit

    def transfers(self, size: int) -> tuple[float, float]:
        """GB/s up and down, through pinned memory as networks use it."""
        self._progress("Measuring transfers", 0.9)
        flags = cl.mem_flags.READ_WRITE | cl.mem_flags.ALLOC_HOST_PTR
        pinned = cl.Buffer(self._context, flags, size)
        access = cl.map_flags.READ | cl.map_flags.WRITE
        host, _ = cl.enqueue_map_buffer(self._queue, pinned, access, 0, (size,), "uint8")
        host[:] = 0

        def gbps(target: Any, source: Any) -> float:
            def copy(times: int) -> None:
                for _ in range(times):
                    cl.enqueue_copy(self._queue, target, source)

            return size * _rate(copy, tries=4) / 1e9

        rates = gbps(self._data, host), gbps(host, self._data)
        host.base.release(self._queue)
        self._queue.finish()
        return rates

    def launches(self) -> tuple[float, float]:
        """Microseconds for each of many queued launches, and for one that is waited for."""
        self._progress("Measuring launches", 0.95)
        kernel, _ = self._kernel(self._program, "nothing")
        kernel.set_args(self._data)

        def queued(times: int) -> None:
            for _ in range(times):
                cl.enqueue_nd_range_kernel(self._queue, kernel, (1,), (1,))
            self._queue.finish()

        def waited(times: int) -> None:
            for _ in range(times):
                self._launch(kernel, 1, 1)

        return 1e6 / _rate(queued, tries=8, most=256), 1e6 / _rate(waited, tries=8)

    def _kernel(self, program: Any, name: str) -> tuple[Any, int]:
        """A kernel and its work-group size: 1 on a CPU, else a power of two up to 256."""
        kernel = cl.Kernel(program, name)
        question = cl.kernel_work_group_info.WORK_GROUP_SIZE
        limit = kernel.get_work_group_info(question, handle(self._device))
        limit = min(256, limit, self._device.max_work_group, self._device.max_work_items[0])
        return kernel, 1 if self._cpu else 1 << limit.bit_length() - 1

    def _launch(self, kernel: Any, items: int, group: int) -> None:
        cl.enqueue_nd_range_kernel(self._queue, kernel, (items,), (group,))
        self._queue.finish()

    def _zeros(self, size: int) -> Any:
        buffer = cl.Buffer(self._context, cl.mem_flags.READ_WRITE, size)
        cl.enqueue_fill_buffer(self._queue, buffer, np.zeros(16, np.uint32), 0, size).wait()
        return buffer


def source(name: str) -> str:
    return Path(__file__).with_name(f"{name}.cl").read_text(encoding="utf-8")


def _rate(work: Callable[[int], None], tries: int, most: int = 1 << 30) -> float:
    return max(_rates(work, tries, most))


def _rates(work: Callable[[int], None], tries: int, most: int = 1 << 30) -> list[float]:
    """Repetitions a second. Their number grows from one, so no launch is long."""
    work(1)  # A driver may finish compiling here.
    times = 1
    rates: list[float] = []
    while len(rates) < tries:
        seconds = _seconds(work, times)
        if seconds < _LAUNCH_SECONDS / 2 and times < most:
            times = min(most, int(times * min(16, _LAUNCH_SECONDS / max(seconds, 1e-9))))
        else:
            rates.append(times / seconds)
    return rates


def _seconds(work: Callable[[int], None], times: int) -> float:
    began = time.perf_counter()
    work(times)
    return time.perf_counter() - began
