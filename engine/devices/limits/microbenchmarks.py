"""Time the kernels that find a device's limits. Event times can be wrong, so by the wall clock."""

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
_SLOW_SECONDS = 0.1
"""Once a single pass takes this long, no larger size is tried."""
_SMALLEST, _LARGEST = 64 << 10, 512 << 20


Work = Callable[[int], float]
"""Does something so many times, and returns the seconds that it took."""


class Gauge:
    """A buffer and the measuring kernels on one device."""

    def __init__(self, driver: Driver, device: Device, progress: Progress) -> None:
        self._driver, self._device, self._progress = driver, device, progress
        self._cpu = device.kind == "cpu"
        self.steady = True
        """Whether the long turn of arithmetic kept near its own best."""
        self._unit = 64 if self._cpu else 16
        self._kernels: dict[str, tuple[str, Kernel]] = {}
        self._build("peaks", f"-DUNIT=uint{self._unit // 4}")
        free = device.host_memory or available_memory()
        room = min(_LARGEST, device.max_buffer, device.global_memory // 4, free // 4)
        self._size = 1 << max(room, 2 * _SMALLEST).bit_length() - 1
        self._zeros("data", self._size)

    def arithmetic(self) -> float:
        """The best GFLOP/s of several vector widths, since reported widths mislead."""
        variants = [("fused", 1), ("fused", 4), ("loose", 1), ("loose", 4)]
        if self._cpu:
            variants = [("fused", 4), ("fused", 8), ("fused", 16), ("loose", 4), ("loose", 8)]

        def gflops(variant: tuple[str, int], tries: int = 5) -> float:
            self._progress("Measuring arithmetic", 0.1 + 0.05 * variants.index(variant))
            name, width = "".join(map(str, variant)), variant[1]
            rounds = self._rounds_per_second(name, 4 * width, tries)
            self.steady = statistics.median(rounds) > 0.6 * max(rounds)
            return max(rounds) * 4 * 12 * 2 * width / 1e9

        first = {variant: gflops(variant) for variant in variants}
        log.info("GFLOP/s by multiply-add and width: %s", first)
        # The best gets a longer turn, in which clocks rise and a moment's disturbance passes.
        return max(*first.values(), gflops(max(first, key=first.__getitem__), tries=60))

    def tensor_arithmetic(self) -> float | None:
        if "cl_nv_device_attribute_query" not in self._device.extensions:
            return None
        try:
            self._build("tensor_peak")
            rounds = max(self._rounds_per_second("tensor", 4, tries=20))
        except DeviceError:  # GPUs before Ampere lack the instruction.
            return None
        return rounds / 32 * 8 * (2 * 16 * 16 * 8) / 1e9

    def _rounds_per_second(self, name: str, item_bytes: int, tries: int) -> list[float]:
        """Of all work-items together, with as many of them as keep the device full."""
        group, size = self._group(name), min(self._size, 32 << 20)
        self._zeros("sums", size)
        most, units = (size // item_bytes - 2) // group, self._device.compute_units
        groups = min(most, 8 * units)

        def launch(rounds: int) -> float:
            return self._time([self._call(name, "sums", groups * group, group, rounds)])

        # Some GPUs report one compute unit, so theirs get many groups unless that is too slow.
        while not self._cpu and 2 * groups <= min(most, max(32 * units, 1024)):
            if min(launch(16) for _ in range(3)) > _LAUNCH_SECONDS / 16:
                break
            groups *= 2
        return [groups * group * rate for rate in _rates(launch, tries)]

    def bandwidths(self) -> list[tuple[int, float]]:
        """GB/s for working sets of doubling size, reading or copying, whichever is faster."""
        sizes = [size for n in range(32) if (size := _SMALLEST << n) <= self._size]
        ladder = []
        for number, size in enumerate(sizes):
            self._progress("Measuring memory", 0.4 + 0.5 * number / len(sizes))
            rate = max(self._bytes_per_second(name, size) for name in ("sweep", "copy"))
            ladder.append((size, rate / 1e9))
            if size / rate > _SLOW_SECONDS:
                break
        return ladder

    def _bytes_per_second(self, name: str, size: int) -> float:
        """A CPU's cores each repeat their own share; a GPU gets more groups for more passes."""
        units, group = size // self._unit, self._group(name)
        length = max(units // self._device.compute_units // 4, 1) * 4 if self._cpu else 8 * group
        blocks = units // length

        def launch(passes: int) -> float:
            inner, outer = (passes, 1) if self._cpu else (1, passes)
            items = outer * blocks * group
            return self._time([self._call(name, "data", items, group, blocks, length, inner)])

        passes = _rate(launch, tries=3, most=(1 << 30) // (blocks * group))
        return passes * blocks * length * self._unit

    def transfers(self, size: int) -> tuple[float, float]:
        """GB/s up and down, through pinned memory as networks use it."""
        self._progress("Measuring transfers", 0.9)
        host, whole = [self._driver.pinned(size)], (Transfer("data", size),)
        self._driver.read("data", host[0])

        def gbps(commands: Commands, inputs: list[Memory], outputs: list[Memory]) -> float:
            self._driver.bind("work", commands)

            def copy(times: int) -> float:
                return (
                    sum(run.ms for run in self._driver.time("work", inputs, outputs, times)) / 1e3
                )

            return size * _rate(copy, tries=4) / 1e9

        return gbps(Commands(whole, (), ()), host, []), gbps(Commands((), (), whole), [], host)

    def launches(self) -> tuple[float, float]:
        """Microseconds for each of many queued launches, and for one that is waited for."""
        self._progress("Measuring launches", 0.95)
        call = self._call("nothing", "data", 1, 1)
        queued = _rate(lambda times: self._time([call] * times), tries=8, most=256)
        return 1e6 / queued, 1e6 / _rate(lambda times: self._time([call], times), tries=8)

    def _build(self, name: str, options: str = "") -> None:
        (built,) = self._driver.build([Program(name, source(name), f"-w {options}")])
        if built.failure:
            raise DeviceError(f"The measuring kernels did not build: {built.failure}.\n{built.log}")
        self._kernels |= {kernel: (name, facts) for kernel, facts in built.kernels.items()}

    def _group(self, kernel: str) -> int:
        """1 on a CPU, else a power of two up to 256."""
        limits = self._device.max_work_group, self._device.max_work_items[0]
        limit = min(256, self._kernels[kernel][1].max_group, *limits)
        return 1 if self._cpu else 1 << limit.bit_length() - 1

    def _call(self, kernel: str, buffer: str, items: int, group: int, *numbers: int) -> Call:
        arguments: tuple[str | tuple[int, ...], ...] = buffer, *((number,) for number in numbers)
        return Call(self._kernels[kernel][0], kernel, arguments, items, group)

    def _time(self, calls: list[Call], repeats: int = 1) -> float:
        self._driver.bind("work", Commands((), tuple(calls), ()))
        return sum(run.ms for run in self._driver.time("work", (), (), repeats)) / 1e3

    def _zeros(self, name: str, size: int) -> None:
        self._driver.allocate({name: size})
        self._time([self._call("clear", name, size // self._unit // 64, 0)])


def source(name: str) -> str:
    return Path(__file__).with_name(f"{name}.cl").read_text(encoding="utf-8")


def _rate(work: Work, tries: int, most: int = 1 << 30) -> float:
    return max(_rates(work, tries, most))


def _rates(work: Work, tries: int, most: int = 1 << 30) -> list[float]:
    """Repetitions a second. Their number grows from one, so no launch is long."""
    work(1)  # A driver may finish compiling here.
    times = 1
    rates: list[float] = []
    while len(rates) < tries:
        seconds = work(times)
        if seconds < _LAUNCH_SECONDS / 2 and times < most:
            times = min(most, int(times * min(16, _LAUNCH_SECONDS / max(seconds, 1e-9))))
        else:
            rates.append(times / seconds)
    return rates
