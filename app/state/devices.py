"""Which devices there are, which one is chosen, and what is known about them."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from PySide6.QtCore import QObject, Signal

from app.networks import NetworkCache
from app.state.notices import Notices
from app.state.settings import Settings
from app.worker import Channel, Priority, Request, Worker
from engine import Progress, devices
from engine.devices import Board, Check, Device, Diagnosis, Peaks, is_board
from engine.errors import DeviceError, Error, InputError


@dataclass(frozen=True)
class Found:
    host: str
    devices: tuple[Device, ...]
    chosen: Device | None
    refusal: str
    """Why none was chosen."""
    findings: tuple[Check, ...]


@dataclass(frozen=True)
class Discover(Request):
    """Choose the `wanted` device or none; else the remembered one if it is sound; else the best."""

    wanted: str | None
    remembered: str
    host: str = ""
    title = "Looking for OpenCL devices"
    priority = Priority.SETUP

    def run(self, networks: NetworkCache, progress: Progress) -> Found:
        found = devices.discover(progress, self.host, afresh=True)
        sound = [
            d for d in found if d.key == self.remembered and d.usable and not devices.crashed(d)
        ]
        try:
            wanted = self.wanted or next(iter(sound), None)
            chosen, refusal = devices.select(wanted, self.host, needs_compiler=False), ""
        except DeviceError as error:
            chosen, refusal = None, str(error)
        return Found(self.host, found, chosen, refusal, devices.notices(self.host))


@dataclass(frozen=True)
class Diagnose(Request):
    host: str

    title = "Checking the OpenCL drivers"

    def run(self, networks: NetworkCache, progress: Progress) -> Diagnosis:
        return devices.diagnose(progress, self.host)


@dataclass(frozen=True)
class MeasurePeaks(Request):
    device: Device
    title = "Measuring the device"

    def run(self, networks: NetworkCache, progress: Progress) -> Peaks:
        return devices.measure_peaks(self.device, progress)


class Devices(QObject):
    """`current` may be a device that cannot be used: the user can still read about it."""

    changed = Signal()
    hosts_changed = Signal()
    peaks_changed = Signal()
    diagnosed = Signal()
    doctor_needed = Signal()

    def __init__(
        self, parent: QObject, opencl: Worker, files: Worker, notices: Notices, settings: Settings
    ) -> None:
        super().__init__(parent)
        self.host = ""
        self._found: dict[str, tuple[Device, ...]] = {}
        self.current: Device | None = None
        self.diagnosis: Diagnosis | None = None
        self.searching, self.measuring, self.diagnosing = map(Channel, (opencl, opencl, files))
        self._notices, self._settings = notices, settings
        self._request = Discover(None, "")
        self.searching.answered.connect(self._on_found)
        self.searching.cancelled.connect(self._on_interrupted)
        self.measuring.answered.connect(self.peaks_changed)
        self.diagnosing.answered.connect(self._on_diagnosis)
        self.searching.failed.connect(self._on_unreached)
        for channel in self.measuring, self.diagnosing:
            channel.failed.connect(lambda error: notices.post("device", str(error)))

    @property
    def all(self) -> tuple[Device, ...]:
        """Those of `host`."""
        return self._found.get(self.host, ())

    @property
    def boards(self) -> dict[str, Board]:
        try:
            return devices.boards()
        except InputError:  # Reaching one says why.
            return {}

    def discover(self, wanted: str | None = None, host: str | None = None) -> None:
        """Without a `host`, on the one that was used last, unless a device is named."""
        if host is None:
            host = "" if wanted else self._settings.get("host", "")
        host = host.strip()
        named = wanted or (not is_board(host) and os.environ.get("PYOPENCL_CTX"))
        last = "" if named else self._settings.get(_setting(host), "")
        self._request = Discover(wanted, last, host)
        self.searching.send(self._request)

    def connect_to(self, host: str, board: Board | None = None) -> None:
        """What is on show stays until it answers."""
        try:
            if board:
                devices.remember(devices.host_name(host), board)
        except Error as error:
            self._notices.post("device", str(error))
        else:
            self.discover(host=host)

    def forget(self, host: str) -> None:
        try:
            devices.forget(host)
        except Error as error:
            self._notices.post("device", str(error))
        self.hosts_changed.emit()
        if host in (self.host, self._settings.get("host", "")):
            self.discover(host="")

    def choose(self, device: Device) -> None:
        if device == self.current:
            return
        self.current = device
        self._move_to(device.host)
        self.measuring.cancel()
        self._notices.dismiss("device")
        if device.usable:
            self._settings.set(_setting(device.host), device.key)
        self.changed.emit()

    def find(self, key: str) -> Device | None:
        """If it is gone, that is said."""
        known = (d for found in (self.all, *self._found.values()) for d in found)
        if not (device := next((d for d in known if d.key == key and d.usable), None)):
            self._notices.post("device", f"{key} is not available now. Is its host connected?")
        return device

    def measure(self) -> None:
        if self.current:
            self.measuring.send(MeasurePeaks(self.current))

    def diagnose(self) -> None:
        self.diagnosing.send(Diagnose(self.host))

    def _on_found(self, found: Found) -> None:
        self._found[found.host], self.current = found.devices, found.chosen
        self._move_to(found.host)
        self._notices.dismiss("device", "drivers")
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

    def _move_to(self, host: str) -> None:
        self._settings.set("host", host)
        if host != self.host:
            self.host, self.diagnosis = host, None
            self.diagnosing.cancel()
            self.measuring.cancel()
            self.diagnosed.emit()
        self.hosts_changed.emit()

    def _on_unreached(self, error: Error) -> None:
        offers: dict[str, Callable[[], object]] = {
            "Try again": partial(self.searching.send, self._request)
        }
        if self._request.host and not self.current:
            offers["Use this computer"] = partial(self.discover, host="")
        self._notices.post("device", str(error), "error", offers)
        self.hosts_changed.emit()

    def _on_interrupted(self) -> None:
        again = {"Look again": lambda: self.searching.send(self._request)}
        self._notices.post("device", "The search for devices was cancelled.", "warning", again)
        (self.hosts_changed if self.current else self.changed).emit()

    def _on_diagnosis(self, diagnosis: Diagnosis) -> None:
        self.diagnosis = diagnosis
        self.diagnosed.emit()


def _setting(host: str) -> str:
    """Where the device that was last chosen on it is remembered."""
    return f"device on {host}" if is_board(host) else "device"
