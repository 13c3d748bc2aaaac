"""Profile the open variant, and track the measurement that is shown and its selected step."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from PySide6.QtCore import QObject, Signal

import engine
from app.networks import NetworkCache
from app.state.notices import Notices
from app.state.predict.viewer import Viewer
from app.state.settings import Settings
from app.state.variant.active import ActiveVariant
from app.state.variant.devices import Devices
from app.state.workers import Workers
from app.worker import Request
from engine import Progress
from engine.devices import stored_peaks
from engine.errors import Error
from engine.model import Model
from engine.profiling import Profile
from engine.reports import read_report
from engine.runtime import InputLike
from engine.variants import LoadedVariant, Measurement, MeasurementStore, Variant
from engine.vision import Source, takes_pixels

QUICK_SECONDS = 0.5
_PAUSE_STEPS = 20
_PAUSE_STEP_S = QUICK_SECONDS / 30


@dataclass(frozen=True)
class Method:
    """How a full profile is measured. Without `runs` or `seconds`, it takes a few seconds."""

    runs: int | None = None
    baseline: bool = False
    """Whether the model is also timed without OpenCL."""
    seconds: float | None = None
    """The length of a sustained run, which takes the place of `runs`."""


@dataclass(frozen=True)
class Measure(Request):
    loaded: LoadedVariant
    source: InputLike
    method: Method
    title = "Profiling"

    def run(self, networks: NetworkCache, progress: Progress) -> Profile:
        method = self.method
        with networks.at_own_batch(self.loaded, progress) as network:
            return engine.profile(
                network,
                self.source,
                runs=None if method.seconds else method.runs,
                sustained=method.seconds,
                baseline=method.baseline,
                progress=progress,
            )


@dataclass(frozen=True)
class QuickProfile(Request):
    """Makes the brief profile that every new variant gets."""

    loaded: LoadedVariant
    source: InputLike

    def run(self, networks: NetworkCache, progress: Progress) -> Profile:
        with networks.at_own_batch(self.loaded, progress) as network:
            # The window is drawing the new answer, which would slow a CPU's runs.
            for _ in range(_PAUSE_STEPS):
                progress("", None)
                time.sleep(_PAUSE_STEP_S)
            return engine.profile(
                network, self.source, seconds=QUICK_SECONDS, limits=False, progress=progress
            )


@dataclass(frozen=True)
class ReadReport(Request):
    path: Path
    title = "Reading the report"

    def run(self, networks: NetworkCache, progress: Progress) -> Profile:
        return read_report(self.path)


class Profiles(QObject):
    """Adds measurements to the store, and emits `changed` whenever the store's list changes.

    `current` is a measurement of the open variant. `shown` may be any, and the views then say so.
    """

    changed = Signal()
    step_selected = Signal()

    def __init__(
        self,
        store: MeasurementStore,
        active: ActiveVariant,
        viewer: Viewer,
        devices: Devices,
        workers: Workers,
        notices: Notices,
        settings: Settings,
    ) -> None:
        super().__init__(active)
        self.method = Method(baseline=settings.get("baseline", False))
        self.target_ms: float | None = settings.get("target_ms", 0.0) or None
        self.failure = ""
        self.selected: str | None = None
        """The name of the selected step, which stays selected in a new profile."""
        self.measuring = active.channel()
        self.quick = active.channel()
        self._store = store
        self._active = active
        self._viewer = viewer
        self._devices = devices
        self._workers = workers
        self._notices = notices
        self._settings = settings
        self._current_id = ""
        self._picked_id = ""
        self.measuring.answered.connect(lambda profile: self._on_measured(profile, "full"))
        self.quick.answered.connect(lambda profile: self._on_measured(profile, "quick"))
        for channel in self.measuring, self.quick:
            channel.failed.connect(self._on_failure)
            channel.cancelled.connect(self.changed)
        active.changed.connect(self._on_variant)
        active.obstacle_changed.connect(self.changed)
        viewer.changed.connect(self._on_new_input)
        devices.peaks_changed.connect(self._on_peaks)

    @property
    def measurements(self) -> list[Measurement]:
        return list(self._store.measurements)

    @property
    def current(self) -> Measurement | None:
        return self._store.find(self._current_id)

    @property
    def shown(self) -> Measurement | None:
        return self._store.find(self._picked_id) or self.current

    @property
    def baseline(self) -> Measurement | None:
        """The measurement that the user has chosen to compare the others with."""
        return self._store.find(self._settings.get("pinned", ""))

    @property
    def busy(self) -> bool:
        return self.measuring.busy or self.quick.busy

    @property
    def step(self) -> int | None:
        """The index of the selected step in the profile that is shown."""
        shown = self.shown
        steps = shown.profile.layers if shown else ()
        return next((index for index, s in enumerate(steps) if s.name == self.selected), None)

    def set_method(self, method: Method) -> None:
        self.method = method
        self._settings.set("baseline", method.baseline)

    def set_target(self, ms: float | None) -> None:
        self.target_ms = ms
        self._settings.set("target_ms", ms)
        self.changed.emit()

    def with_target(self, measurement: Measurement) -> Profile:
        """Return the measurement's profile with the user's target latency, if there is one."""
        profile = measurement.profile
        return replace(profile, target_ms=self.target_ms or profile.target_ms)

    def pin(self, measurement: Measurement | None) -> None:
        """Make a measurement the baseline."""
        self._settings.set("pinned", measurement.id if measurement else "")
        self.changed.emit()

    def amend(self, measurement: Measurement, **fields: Any) -> None:
        self._store.amend(measurement, **fields)
        self.changed.emit()

    def record(self, profile: Profile, origin: str, variant: Variant) -> None:
        """Add a measurement that another part of the session has made."""
        self._add(profile, origin, variant)
        self.changed.emit()

    def put(self, measurements: Sequence[Measurement]) -> None:
        """Add or update the measurements that a search has made in a store of its own."""
        for measurement in measurements:
            self._store.put(measurement)
        self.changed.emit()

    def restore(self, measurements: Sequence[Measurement]) -> None:
        """Add measurements that were saved at an earlier start."""
        for measurement in measurements:
            self._store.restore(measurement)
        self._prune()
        self.changed.emit()

    def measure(self) -> None:
        """Make a full profile of the open variant."""
        if self._active.loaded:
            self.quick.cancel()
            loaded = self._active.loaded.with_selection(self._viewer.selection)
            self.measuring.send(Measure(loaded, self._viewer.given, self.method))
            self.failure = ""
            self._picked_id = ""
            self.changed.emit()

    def show(self, measurement: Measurement | None) -> None:
        """Show a measurement in every view. None goes back to the open variant's."""
        is_other = measurement is not None and measurement.id != self._current_id
        self._picked_id = measurement.id if measurement and is_other else ""
        self.changed.emit()

    def select(self, name: str | None) -> None:
        if name != self.selected:
            self.selected = name
            self.step_selected.emit()

    def select_step(self, index: int) -> None:
        if self.shown:
            self.select(self.shown.profile.layers[index].name)

    def remove(self, measurement: Measurement) -> None:
        self._store.remove(measurement)
        self.changed.emit()

    def open(self, path: Path) -> None:
        """Read a JSON report, add it to the store and show it."""

        def add(profile: Profile) -> None:
            self.show(self._add(profile, path.name))
            self._notices.reveal("Variants" if profile.score else "Layers")

        def refuse(error: Error) -> None:
            self._notices.post("files", str(error))

        self._workers.in_background(ReadReport(path), add, refuse)

    def _add(self, profile: Profile, origin: str, variant: Variant | None = None) -> Measurement:
        measurement = self._store.add(profile, origin, variant)
        self._prune()
        return measurement

    def _prune(self) -> None:
        self._store.prune({self._picked_id, self._settings.get("pinned", "")})

    def _on_measured(self, profile: Profile, origin: str) -> None:
        self._current_id = self._add(profile, origin, self._active.variant).id
        self.changed.emit()
        if origin == "full":  # A full profile measures the device's peaks if they are unknown.
            self._devices.peaks_changed.emit()

    def _on_failure(self, error: Error) -> None:
        self.failure = str(error)
        self.changed.emit()

    def _on_variant(self) -> None:
        if self._current_id:  # A report that was opened during start-up stays on screen.
            self._picked_id = ""
        self._current_id = ""
        self.failure = ""
        self._profile_quickly()
        self.changed.emit()

    def _profile_quickly(self) -> None:
        loaded = self._active.loaded
        if loaded:
            self.quick.send(QuickProfile(loaded, self._input_to_profile(loaded.model)))

    def _input_to_profile(self, model: Model) -> Source | None:
        """Return the input on screen if it affects the timings, and otherwise None for noise."""
        still = self._viewer.still
        if not (still and still.levels) or still.source.kind == "live":
            return None
        times_host_work = still.source.kind == "picture" and takes_pixels(model)
        return still.source if times_host_work or model.own_size or model.tile else None

    def _on_new_input(self) -> None:
        """Start the quick profile again, behind the prediction that the user is waiting for."""
        if (self.quick.busy or self._size_has_changed()) and not self._viewer.playing:
            self._profile_quickly()

    def _size_has_changed(self) -> bool:
        """Return whether a model that runs at each image's size was profiled at another size."""
        loaded = self._active.loaded
        image = self._viewer.image
        current = self.current
        if not (loaded and loaded.model.own_size and current) or image is None:
            return False
        return current.profile.model.input_shape[2:] != image.shape[:2]

    def _on_peaks(self) -> None:
        current = self.current
        if current and self._active.loaded:
            peaks = stored_peaks(self._active.loaded.device)
            if peaks != current.profile.peaks:
                self.amend(current, profile=replace(current.profile, peaks=peaks))
