"""Time the kernels that find a device's peak rates.

All times come from the wall clock, because some drivers report wrong event times.
"""

import logging
import statistics
from collections.abc import Callable
from pathlib import Path

from engine.devices.device import Device
from engine.devices.interface import Call, Commands, Driver, Kernel, Memory, Program, Transfer
from engine.errors import DeviceError
from engine.machine import available_memory
from engine.progress import Progress

log = logging.getLogger(__name__)

_LAUNCH_SECONDS = 0.01
"""Work is sized to take this long: far above a launch's cost, and far below any watchdog."""
_SLOW_PASS_SECONDS = 0.1
"""Once a single pass over the memory takes this long, no larger size is tried."""
_MIN_WORKING_SET = 64 << 10
_MAX_WORKING_SET = 512 << 20
_MAX_SUMS_BYTES = 32 << 20
_MAX_GROUP = 256
_MAX_REPETITIONS = 1 << 30
_STEADY_FRACTION = 0.6
"""A measurement is steady if its median rate is above this fraction of its best."""

# These follow from the kernels in peaks.cl and tensor_peak.cl.
_FLOPS_PER_ROUND = 4 * 12 * 2
"""For each vector lane of a work-item: four multiply-adds in each of twelve accumulators."""
_TENSOR_FLOPS_PER_ROUND = 8 * (2 * 16 * 16 * 8) / 32
"""For each work-item: eight 16x16 by 16x8 products, shared by a warp of 32."""
_UNITS_CLEARED_PER_ITEM = 64

_CPU_VARIANTS = [("fused", 4), ("fused", 8), ("fused", 16), ("loose", 4), ("loose", 8)]
_GPU_VARIANTS = [("fused", 1), ("fused", 4), ("loose", 1), ("loose", 4)]
"""The arithmetic kernels to try: with `fma` (fused) or `mad` (loose), and their vector widths."""

Work = Callable[[int], float]
"""A function that repeats some work a number of times, and returns the seconds that it took."""


class Microbenchmarks:
    """The measuring kernels and their buffer on one device."""

    def __init__(self, driver: Driver, device: Device, progress: Progress) -> None:
        self._driver = driver
        self._device = device
        self._progress = progress
        self._cpu = device.kind == "cpu"
        self.steady = True
        """Whether the longest measurement of arithmetic stayed near its own best rate."""
        self._unit_bytes = 64 if self._cpu else 16
        self._kernels: dict[str, tuple[str, Kernel]] = {}
        """Each kernel's program and description, by the kernel's name."""
        self._build("peaks", f"-DUNIT=uint{self._unit_bytes // 4}")
        free = device.host_memory or available_memory()
        limit = min(_MAX_WORKING_SET, device.max_buffer, device.global_memory // 4, free // 4)
        self._data_bytes = _power_of_two_up_to(max(limit, 2 * _MIN_WORKING_SET))
        self._allocate_zeros("data", self._data_bytes)

    def arithmetic(self) -> float:
        """Return the best GFLOP/s of several vector widths, since reported widths mislead."""
        variants = _CPU_VARIANTS if self._cpu else _GPU_VARIANTS

        def gflops(variant: tuple[str, int], tries: int = 5) -> float:
            self._progress("Measuring arithmetic", 0.1 + 0.05 * variants.index(variant))
            function, width = variant
            rates = self._rounds_per_second(f"{function}{width}", 4 * width, tries)
            self.steady = statistics.median(rates) > _STEADY_FRACTION * max(rates)
            return max(rates) * _FLOPS_PER_ROUND * width / 1e9

        first = {variant: gflops(variant) for variant in variants}
        log.info("GFLOP/s by multiply-add and width: %s", first)
        # The best one runs for longer, so that clocks rise and a brief disturbance passes.
        fastest = max(first, key=first.__getitem__)
        return max(first[fastest], gflops(fastest, tries=60))

    def tensor_arithmetic(self) -> float | None:
        """Return the GFLOP/s of NVIDIA's tensor cores in fp16, or None if there are none."""
        if "cl_nv_device_attribute_query" not in self._device.extensions:
            return None
        try:
            self._build("tensor_peak")
            rate = max(self._rounds_per_second("tensor", 4, tries=20))
        except DeviceError:  # GPUs before Ampere lack the instruction.
            return None
        return rate * _TENSOR_FLOPS_PER_ROUND / 1e9

    def bandwidths(self) -> list[tuple[int, float]]:
        """Return the GB/s of reading or copying, whichever is faster, for doubling working sets."""
        doublings = (self._data_bytes // _MIN_WORKING_SET).bit_length()
        results = []
        for index in range(doublings):
            self._progress("Measuring memory", 0.4 + 0.5 * index / doublings)
            size = _MIN_WORKING_SET << index
            rate = max(self._bytes_per_second(kernel, size) for kernel in ("sweep", "copy"))
            results.append((size, rate / 1e9))
            if size / rate > _SLOW_PASS_SECONDS:
                break
        return results

    def transfers(self, size: int) -> tuple[float, float]:
        """Return the GB/s of uploads and of downloads, through pinned memory as networks use it."""
        self._progress("Measuring transfers", 0.9)
        host = self._driver.pinned(size)
        self._driver.read("data", host)
        transfer = (Transfer("data", size),)

        def gbps(commands: Commands, inputs: list[Memory], outputs: list[Memory]) -> float:
            self._driver.bind("work", commands)

            def copy(times: int) -> float:
                timings = self._driver.time("work", inputs, outputs, times)
                return sum(timing.ms for timing in timings) / 1e3

            return size * _best_rate(copy, tries=4) / 1e9

        upload = gbps(Commands(transfer, (), ()), [host], [])
        download = gbps(Commands((), (), transfer), [], [host])
        return upload, download

    def launches(self) -> tuple[float, float]:
        """Return the microseconds for one of many queued launches, and for one that is awaited."""
        self._progress("Measuring launches", 0.95)
        call = self._call("nothing", "data", 1, 1)
        queued = _best_rate(lambda times: self._time([call] * times), tries=8, max_times=256)
        awaited = _best_rate(lambda times: self._time([call], times), tries=8)
        return 1e6 / queued, 1e6 / awaited

    def _rounds_per_second(self, kernel: str, item_bytes: int, tries: int) -> list[float]:
        """Return the rate of each try, summed over enough work-items to keep the device full."""
        group = self._group_size(kernel)
        size = min(self._data_bytes, _MAX_SUMS_BYTES)
        self._allocate_zeros("sums", size)
        compute_units = self._device.compute_units
        max_groups = (size // item_bytes - 2) // group  # The first two items hold the operands.
        groups = min(max_groups, 8 * compute_units)

        def launch(rounds: int) -> float:
            return self._time([self._call(kernel, "sums", groups * group, group, rounds)])

        # Some GPUs report one compute unit, so a GPU gets many groups unless that is too slow.
        while not self._cpu and 2 * groups <= min(max_groups, max(32 * compute_units, 1024)):
            if min(launch(16) for _ in range(3)) > _LAUNCH_SECONDS / 16:
                break
            groups *= 2
        return [groups * group * rate for rate in _rates(launch, tries)]

    def _bytes_per_second(self, kernel: str, size: int) -> float:
        """Measure one working set.

        On a CPU each core passes over its own block many times. A GPU gets more work-groups.
        """
        units = size // self._unit_bytes
        group = self._group_size(kernel)
        length = max(units // self._device.compute_units // 4, 1) * 4 if self._cpu else 8 * group
        blocks = units // length

        def launch(passes: int) -> float:
            if self._cpu:
                call = self._call(kernel, "data", blocks * group, group, blocks, length, passes)
            else:
                call = self._call(kernel, "data", passes * blocks * group, group, blocks, length, 1)
            return self._time([call])

        rate = _best_rate(launch, tries=3, max_times=_MAX_REPETITIONS // (blocks * group))
        return rate * blocks * length * self._unit_bytes

    def _build(self, name: str, options: str = "") -> None:
        (built,) = self._driver.build([Program(name, source(name), f"-w {options}")])
        if built.failure:
            raise DeviceError(f"The measuring kernels did not build: {built.failure}.\n{built.log}")
        self._kernels |= {kernel: (name, facts) for kernel, facts in built.kernels.items()}

    def _group_size(self, kernel: str) -> int:
        if self._cpu:
            return 1
        _, facts = self._kernels[kernel]
        device_limit = min(self._device.max_work_group, self._device.max_work_items[0])
        return _power_of_two_up_to(min(_MAX_GROUP, facts.max_group, device_limit))

    def _call(self, kernel: str, buffer: str, items: int, group: int, *numbers: int) -> Call:
        program, _ = self._kernels[kernel]
        return Call(program, kernel, (buffer, *((number,) for number in numbers)), items, group)

    def _time(self, calls: list[Call], repeats: int = 1) -> float:
        """Run the calls `repeats` times, and return the total seconds."""
        self._driver.bind("work", Commands((), tuple(calls), ()))
        return sum(timing.ms for timing in self._driver.time("work", (), (), repeats)) / 1e3

    def _allocate_zeros(self, name: str, size: int) -> None:
        self._driver.allocate({name: size})
        items = size // self._unit_bytes // _UNITS_CLEARED_PER_ITEM
        self._time([self._call("clear", name, items, 0)])


def source(name: str) -> str:
    """Return the source of one of the `.cl` files beside this module."""
    return Path(__file__).with_name(f"{name}.cl").read_text(encoding="utf-8")


def _power_of_two_up_to(limit: int) -> int:
    return 1 << (limit.bit_length() - 1)


def _best_rate(work: Work, tries: int, max_times: int = _MAX_REPETITIONS) -> float:
    return max(_rates(work, tries, max_times))


def _rates(work: Work, tries: int, max_times: int = _MAX_REPETITIONS) -> list[float]:
    """Return the repetitions a second of each try.

    The number of repetitions grows from one, so that no launch takes long.
    """
    work(1)  # A driver may finish compiling here.
    times = 1
    rates: list[float] = []
    while len(rates) < tries:
        seconds = work(times)
        if seconds < _LAUNCH_SECONDS / 2 and times < max_times:
            growth = min(16, _LAUNCH_SECONDS / max(seconds, 1e-9))
            times = min(max_times, int(times * growth))
        else:
            rates.append(times / seconds)
    return rates
