"""Which devices there are, which one is chosen, and what is known about them."""

import os
from dataclasses import dataclass

from PySide6.QtCore import QObject, Signal

from app.networks import NetworkCache
from app.state.notices import Notices
from app.state.settings import Settings
from app.worker import Channel, Priority, Request, Worker
from engine import Progress, devices
from engine.devices import Check, Device, Diagnosis, Peaks
from engine.errors import DeviceError


@dataclass(frozen=True)
class Found:
    devices: tuple[Device, ...]
    chosen: Device | None
    refusal: str
    """Why none was chosen."""
    findings: list[Check]


@dataclass(frozen=True)
class Discover(Request):
    """Choose the `wanted` device or none; else the remembered one if it is sound; else the best."""

    wanted: str | None
    remembered: str
    title = "Looking for OpenCL devices"
    priority = Priority.SETUP

    def run(self, networks: NetworkCache, progress: Progress) -> Found:
        found = devices.discover(progress)
        sound = [
            d for d in found if d.key == self.remembered and d.usable and not devices.crashed(d)
        ]
        try:
            wanted = self.wanted or next(iter(sound), None)
            chosen, refusal = devices.select(wanted, needs_compiler=False), ""
        except DeviceError as error:
            chosen, refusal = None, str(error)
        return Found(found, chosen, refusal, devices.notices())


@dataclass(frozen=True)
class Diagnose(Request):
    title = "Checking the OpenCL drivers"

    def run(self, networks: NetworkCache, progress: Progress) -> Diagnosis:
        return devices.diagnose(progress)


@dataclass(frozen=True)
class MeasurePeaks(Request):
    device: Device
    title = "Measuring the device"

    def run(self, networks: NetworkCache, progress: Progress) -> Peaks:
        return devices.measure_peaks(self.device, progress)


class Devices(QObject):
    """`current` may be a device that cannot be used: the user can still read about it."""

    changed = Signal()
    peaks_changed = Signal()
    diagnosed = Signal()
    doctor_needed = Signal()

    def __init__(
        self, parent: QObject, opencl: Worker, files: Worker, notices: Notices, settings: Settings
    ) -> None:
        super().__init__(parent)
        self.all: tuple[Device, ...] = ()
        self.current: Device | None = None
        self.diagnosis: Diagnosis | None = None
        self.searching, self.measuring, self.diagnosing = map(Channel, (opencl, opencl, files))
        self._notices, self._settings = notices, settings
        self._request = Discover(None, "")
        self.searching.answered.connect(self._on_found)
        self.searching.cancelled.connect(self._on_interrupted)
        self.measuring.answered.connect(self.peaks_changed)
        self.diagnosing.answered.connect(self._on_diagnosis)
        for channel in self.searching, self.measuring, self.diagnosing:
            channel.failed.connect(lambda error: notices.post("device", str(error)))

    def discover(self, wanted: str | None = None) -> None:
        named = wanted or os.environ.get("PYOPENCL_CTX")
        self._request = Discover(wanted, "" if named else self._settings.get("device", ""))
        self.searching.send(self._request)

    def choose(self, device: Device) -> None:
        if device == self.current:
            return
        self.current = device
        self.measuring.cancel()
        self._notices.dismiss("device")
        if device.usable:
            self._settings.set("device", device.key)
        self.changed.emit()

    def find(self, key: str) -> Device | None:
        """If it is gone, that is said."""
        if not (device := next((d for d in self.all if d.key == key and d.usable), None)):
            self._notices.post("device", f"{key} is not available now.")
        return device

    def measure(self) -> None:
        if self.current:
            self.measuring.send(MeasurePeaks(self.current))

    def diagnose(self) -> None:
        self.diagnosing.send(Diagnose())

    def _on_found(self, found: Found) -> None:
        self.all, self.current = found.devices, found.chosen
        doctor, remembered = {"Open the doctor": self.doctor_needed.emit}, self._request.remembered
        if found.findings:
            text = "\n".join(f"{f.message} {f.fix}".strip() for f in found.findings)
            self._notices.post("drivers", text, "warning", doctor)
        if not found.chosen:
            self._notices.post("device", found.refusal, "error", doctor)
        elif remembered not in ("", found.chosen.key):
            text = f"{remembered} is not available now, so {found.chosen.name} is used."
            self._notices.post("device", text, "warning", doctor)
        self.changed.emit()
        if not any(device.usable for device in self.all):
            self.doctor_needed.emit()

    def _on_interrupted(self) -> None:
        again = {"Look again": lambda: self.searching.send(self._request)}
        self._notices.post("device", "The search for devices was cancelled.", "warning", again)
        self.changed.emit()

    def _on_diagnosis(self, diagnosis: Diagnosis) -> None:
        self.diagnosis = diagnosis
        self.diagnosed.emit()
