"""The window's state for devices: those that were found, the chosen one, and their diagnosis."""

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
from engine.devices import LOCAL, Board, Check, Device, Diagnosis, Peaks, is_board
from engine.errors import DeviceError, Error, InputError


@dataclass(frozen=True)
class Found:
    """The result of a search for devices on one host."""

    host: str
    devices: tuple[Device, ...]
    chosen: Device | None
    refusal: str
    """Why no device was chosen, if none was."""
    findings: tuple[Check, ...]


@dataclass(frozen=True)
class Discover(Request):
    """Find a host's devices, and choose one.

    A `wanted` device is chosen or none is. Without one, the `remembered` device is chosen if it
    still works, and otherwise the best.
    """

    wanted: str | None
    remembered: str
    host: str = ""
    title = "Looking for OpenCL devices"
    priority = Priority.SETUP

    def run(self, networks: NetworkCache, progress: Progress) -> Found:
        found = devices.discover(progress, self.host, afresh=True)
        working = (device for device in found if device.usable and not devices.crashed(device))
        remembered = next((device for device in working if device.key == self.remembered), None)
        chosen = None
        refusal = ""
        try:
            chosen = devices.select(self.wanted or remembered, self.host, needs_compiler=False)
        except DeviceError as error:
            refusal = str(error)
        return Found(self.host, found, chosen, refusal, devices.notices(self.host))


@dataclass(frozen=True)
class Diagnose(Request):
    """Run the doctor on a host."""

    host: str

    title = "Checking the OpenCL drivers"

    def run(self, networks: NetworkCache, progress: Progress) -> Diagnosis:
        return devices.diagnose(progress, self.host)


@dataclass(frozen=True)
class MeasurePeaks(Request):
    """Measure a device's peak rates."""

    device: Device
    title = "Measuring the device"

    def run(self, networks: NetworkCache, progress: Progress) -> Peaks:
        return devices.measure_peaks(self.device, progress)


class Devices(QObject):
    """The devices of the current host, and the one that is chosen.

    `current` may be a device that cannot be used, so that the user can still read about it.
    """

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
        self.searching = Channel(opencl)
        self.measuring = Channel(opencl)
        self.diagnosing = Channel(files)
        self._notices = notices
        self._settings = settings
        self._request = Discover(None, "")
        self.searching.answered.connect(self._on_found)
        self.searching.cancelled.connect(self._on_search_cancelled)
        self.measuring.answered.connect(self.peaks_changed)
        self.diagnosing.answered.connect(self._on_diagnosis)
        self.searching.failed.connect(self._on_search_failed)
        for channel in self.measuring, self.diagnosing:
            channel.failed.connect(lambda error: notices.post("device", str(error)))

    @property
    def all(self) -> tuple[Device, ...]:
        """The devices of the current host."""
        return self._found.get(self.host, ())

    @property
    def boards(self) -> dict[str, Board]:
        """The remembered boards, by their host names."""
        try:
            return devices.boards()
        except InputError:  # Connecting to a board reports this error.
            return {}

    @property
    def in_child_process(self) -> bool:
        """Whether this computer's drivers run in a child process.

        Choosing a board does not reset it.
        """
        host = self._settings.get("host", "")
        return self._settings.get("child_process", False) if is_board(host) else host == LOCAL

    @property
    def this_computer(self) -> str:
        """The host that stands for this computer."""
        return LOCAL if self.in_child_process else ""

    def use_child_process(self, wanted: bool) -> None:
        self._settings.set("child_process", wanted)
        if not is_board(self.host):
            key = self.current.key if self.current and self.current.usable else None
            self.discover(key, LOCAL if wanted else "")

    def discover(self, wanted: str | None = None, host: str | None = None) -> None:
        """Search a host for devices. With neither argument, it is the host that was used last."""
        if host is None:
            host = self.this_computer if wanted else self._settings.get("host", "")
        host = host.strip()
        named = wanted or (not is_board(host) and os.environ.get("PYOPENCL_CTX"))
        last = "" if named else self._settings.get(_setting(host), "")
        self._request = Discover(wanted, last, host)
        self.searching.send(self._request)

    def connect_to(self, host: str, board: Board | None = None) -> None:
        """Store a board's settings and connect to it. What is shown stays until it answers."""
        try:
            if board:
                devices.remember(devices.host_name(host), board)
        except Error as error:
            self._notices.post("device", str(error))
        else:
            self.discover(host=host)

    def forget(self, host: str) -> None:
        """Remove a board's settings, and return to this computer if the board is in use."""
        try:
            devices.forget(host)
        except Error as error:
            self._notices.post("device", str(error))
        self.hosts_changed.emit()
        if host in (self.host, self._settings.get("host", "")):
            self.discover(host=self.this_computer)

    def choose(self, device: Device) -> None:
        """Make a device the current one, and remember it if it is usable."""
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
        """Return the usable device with this key, or post a notice that it is gone."""
        known = (d for found in (self.all, *self._found.values()) for d in found)
        device = next((d for d in known if d.key == key and d.usable), None)
        if not device:
            self._notices.post("device", f"{key} is not available now. Is its host connected?")
        return device

    def measure(self) -> None:
        if self.current:
            self.measuring.send(MeasurePeaks(self.current))

    def diagnose(self) -> None:
        self.diagnosing.send(Diagnose(self.host))

    def _on_found(self, found: Found) -> None:
        self._found[found.host] = found.devices
        self.current = found.chosen
        self._move_to(found.host)
        self._notices.dismiss("device", "drivers")
        doctor = {"Open the doctor": self.doctor_needed.emit}
        remembered = self._request.remembered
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
        if is_board(host):
            self._settings.set("child_process", self.in_child_process)
        self._settings.set("host", host)
        if host != self.host:
            self.host = host
            self.diagnosis = None
            self.diagnosing.cancel()
            self.measuring.cancel()
            self.diagnosed.emit()
        self.hosts_changed.emit()

    def _on_search_failed(self, error: Error) -> None:
        offers: dict[str, Callable[[], object]] = {
            "Try again": partial(self.searching.send, self._request)
        }
        if is_board(self._request.host) and not self.current:
            offers["Use this computer"] = partial(self.discover, host=self.this_computer)
        self._notices.post("device", str(error), "error", offers)
        self.hosts_changed.emit()

    def _on_search_cancelled(self) -> None:
        again = {"Look again": lambda: self.searching.send(self._request)}
        self._notices.post("device", "The search for devices was cancelled.", "warning", again)
        (self.hosts_changed if self.current else self.changed).emit()

    def _on_diagnosis(self, diagnosis: Diagnosis) -> None:
        self.diagnosis = diagnosis
        self.diagnosed.emit()


def _setting(host: str) -> str:
    """Return the name of the setting that holds the device last chosen on this host."""
    return f"device on {host}" if is_board(host) else "device"
