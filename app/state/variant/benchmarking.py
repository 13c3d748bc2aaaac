"""Benchmark the current device, and keep each device's last result."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject, Signal

from app.networks import NetworkCache
from app.state.notices import Notices
from app.state.variant.devices import Devices
from app.state.workers import Workers
from app.worker import Channel, Request
from engine import Progress
from engine.devices import Device

if TYPE_CHECKING:
    from engine.benchmark import Benchmark


@dataclass(frozen=True)
class RunBenchmark(Request):
    device: Device
    title = "Benchmarking the device"

    def run(self, networks: NetworkCache, progress: Progress) -> tuple[str, "Benchmark"]:
        from engine.benchmark import benchmark

        return self.device.key, benchmark(self.device, progress=progress)


class Benchmarking(QObject):
    changed = Signal()

    def __init__(self, devices: Devices, workers: Workers, notices: Notices) -> None:
        super().__init__(devices)
        self._devices = devices
        self._notices = notices
        self._results: dict[str, Benchmark] = {}
        self.channel = Channel(workers.opencl)
        self.channel.answered.connect(self._on_result)
        self.channel.failed.connect(lambda error: notices.post("benchmark", str(error)))
        self.channel.busy_changed.connect(self.changed)
        devices.changed.connect(self.channel.cancel)
        devices.changed.connect(self.changed)

    @property
    def result(self) -> "Benchmark | None":
        """The last result on the current device."""
        device = self._devices.current
        return self._results.get(device.key) if device else None

    def start(self) -> None:
        device = self._devices.current
        if device and device.usable and not self.channel.busy:
            self._notices.dismiss("benchmark")
            self._notices.reveal("Benchmark")
            self.channel.send(RunBenchmark(device))

    def _on_result(self, answer: tuple[str, "Benchmark"]) -> None:
        key, result = answer
        self._results[key] = result
        self._devices.peaks_changed.emit()
        self.changed.emit()
