"""The runs that were measured or opened, the one on show, and the one selected step."""

import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from PySide6.QtCore import QObject, Signal

import engine
from app.networks import NetworkCache, Variant
from app.state.notices import Notices
from app.state.predict.viewer import Viewer
from app.state.settings import Settings
from app.state.variant.active import ActiveVariant
from app.state.variant.devices import Devices
from app.state.variant.setup import Run, Setup
from app.state.workers import Workers
from app.worker import Request
from engine import Progress
from engine.devices import stored_peaks
from engine.errors import Error
from engine.profiling import Profile
from engine.reports import read_report
from engine.runtime import InputLike
from engine.vision import takes_pixels

QUICK_SECONDS = 0.5
MAX_QUICK_RUNS = 50
"""Variants that are kept. Other runs, and named or pinned ones, stay until they are removed."""


@dataclass(frozen=True)
class Method:
    """How a full profile is measured. Without `runs`, it makes a few seconds' worth."""

    runs: int | None = None
    batch: int = 1
    baseline: bool = False
    seconds: float | None = None
    """In place of `runs`."""


@dataclass(frozen=True)
class Measure(Request):
    variant: Variant
    source: InputLike
    method: Method
    title = "Profiling"

    def run(self, networks: NetworkCache, progress: Progress) -> Profile:
        variant, method = self.variant, self.method
        with ExitStack() as stack:
            if method.batch == 1:
                network = networks.network(variant, progress)
            else:
                options = asdict(replace(variant.options, batch=method.batch))
                network = engine.compile(
                    variant.model, variant.device, **options, progress=progress
                )
                stack.enter_context(network)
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
    """The quick profile that every new variant gets."""

    variant: Variant
    source: InputLike

    def run(self, networks: NetworkCache, progress: Progress) -> Profile:
        network = networks.network(self.variant, progress)
        for _ in range(20):  # The window is drawing the new answer, which would slow a CPU's runs.
            progress("", None)
            time.sleep(QUICK_SECONDS / 30)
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
    """`current` belongs to the session's variant. `shown` may be any run, and views say so."""

    changed = Signal()
    step_selected = Signal()

    def __init__(
        self,
        active: ActiveVariant,
        viewer: Viewer,
        devices: Devices,
        workers: Workers,
        notices: Notices,
        settings: Settings,
    ) -> None:
        super().__init__(active)
        self._active, self._viewer, self._devices = active, viewer, devices
        self._workers, self._notices, self._settings = workers, notices, settings
        self.method = Method(baseline=settings.get("baseline", False))
        self.runs: list[Run] = []
        self.current: Run | None = None
        self.failure = ""
        self.selected: str | None = None
        """The selected step's name, which outlasts a new profile."""
        self.measuring, self.quick = active.channel(), active.channel()
        self._picked: Run | None = None
        self.last_number = 0
        self.target_ms: float | None = settings.get("target_ms", 0.0) or None
        self.measuring.answered.connect(lambda profile: self._on_measured(profile, "full"))
        self.quick.answered.connect(lambda profile: self._on_measured(profile, "quick"))
        for channel in self.measuring, self.quick:
            channel.failed.connect(self._on_failure)
            channel.cancelled.connect(self.changed)
        active.changed.connect(self._on_variant)
        active.obstacle_changed.connect(self.changed)
        viewer.changed.connect(self._give_way)
        devices.peaks_changed.connect(self._on_peaks)

    @property
    def shown(self) -> Run | None:
        return self._picked or self.current

    @property
    def baseline(self) -> Run | None:
        pinned = self._settings.get("pinned", "")
        return next((run for run in self.runs if run.id == pinned), None)

    @property
    def variants(self) -> list[Run]:
        """The newest run of each variant but the current one, newest first."""
        newest = {run.setup.key: run for run in self.runs if run.setup}
        newest.pop(self._active.setup.key if self._active.setup else "", None)
        return sorted(newest.values(), key=lambda run: -run.number)

    @property
    def busy(self) -> bool:
        return self.measuring.busy or self.quick.busy

    @property
    def step(self) -> int | None:
        """The selected step's place in the run on show."""
        steps = self.shown.profile.layers if self.shown else ()
        return next((index for index, s in enumerate(steps) if s.name == self.selected), None)

    def set_method(self, method: Method) -> None:
        self.method = method
        self._settings.set("baseline", method.baseline)

    def set_target(self, ms: float | None) -> None:
        self.target_ms = ms
        self._settings.set("target_ms", ms)
        self.changed.emit()

    def aimed(self, run: Run) -> Profile:
        """Its profile with the user's target, if there is one."""
        return replace(run.profile, target_ms=self.target_ms or run.profile.target_ms)

    def pin(self, run: Run | None) -> None:
        """Make it the baseline that others are compared with."""
        self._settings.set("pinned", run.id if run else "")
        self.changed.emit()

    def amend(self, run: Run, **fields: Any) -> None:
        if old := next((each for each in self.runs if each.id == run.id), None):
            new = self.runs[self.runs.index(old)] = replace(old, **fields)
            self.current, self._picked = (
                new if r is old else r for r in (self.current, self._picked)
            )
            self.changed.emit()

    def record(self, profile: Profile, origin: str) -> None:
        """Add a run of the current variant that was measured elsewhere."""
        self._add(profile, origin, self._active.setup)
        self.changed.emit()

    def take_back(self, runs: Sequence[Run]) -> None:
        """From an earlier start."""
        self.runs = sorted([*runs, *self.runs], key=lambda run: run.number)
        self._prune()
        self.changed.emit()

    def measure(self) -> None:
        if variant := self._active.variant:
            self.quick.cancel()
            variant = variant.selecting(self._viewer.selection)
            self.measuring.send(Measure(variant, self._viewer.given, self.method))
            self.failure, self._picked = "", None
            self.changed.emit()

    def show(self, run: Run | None) -> None:
        """Put a run in every view. None goes back to the current one."""
        self._picked = None if run is self.current else run
        self.changed.emit()

    def select(self, name: str | None) -> None:
        if name != self.selected:
            self.selected = name
            self.step_selected.emit()

    def select_step(self, index: int) -> None:
        if self.shown:
            self.select(self.shown.profile.layers[index].name)

    def remove(self, run: Run) -> None:
        self.runs.remove(run)
        self.current = None if self.current is run else self.current
        self.show(None if self._picked is run else self._picked)

    def open(self, path: Path) -> None:
        def add(profile: Profile) -> None:
            self.show(self._add(profile, path.name))
            self._notices.reveal("Variants" if profile.score else "Layers")

        def refuse(error: Error) -> None:
            self._notices.post("files", str(error))

        self._workers.in_background(ReadReport(path), add, refuse)

    def _add(self, profile: Profile, origin: str, setup: Setup | None = None) -> Run:
        self.last_number += 1
        self.runs.append(run := Run(self.last_number, profile, origin, setup))
        self._prune()
        return run

    def _prune(self) -> None:
        """A variant needs one quick run."""
        held, quick = (self._picked, self.baseline), [r for r in self.runs if r.origin == "quick"]
        newest = {run.kind: run for run in quick}
        kept = sorted(newest.values(), key=lambda run: run.number)[-MAX_QUICK_RUNS:]
        self.runs = [r for r in self.runs if r.origin != "quick" or r.name or r in (*held, *kept)]

    def _on_measured(self, profile: Profile, origin: str) -> None:
        self.current = self._add(profile, origin, self._active.setup)
        self.changed.emit()
        if origin == "full":  # It measures the peaks if they are not known.
            self._devices.peaks_changed.emit()

    def _on_failure(self, error: Error) -> None:
        self.failure = str(error)
        self.changed.emit()

    def _on_variant(self) -> None:
        if self.current:  # The user moved on. A report opened during start-up stays on show.
            self._picked = None
        self.current, self.failure = None, ""
        self._profile_quickly()
        self.changed.emit()

    def _profile_quickly(self) -> None:
        if variant := self._active.variant:
            still = self._viewer.still
            usable = still and still.levels and still.source.kind != "live"
            timed = still and still.source.kind == "picture" and takes_pixels(variant.model)
            given = still.source if still and usable and (timed or variant.model.own_size) else None
            self.quick.send(QuickProfile(variant, given))

    def _give_way(self) -> None:
        """Start the quick profile again, behind the prediction that the user is waiting for."""
        variant, image, run = self._active.variant, self._viewer.image, self.current
        resized = (
            variant
            and variant.model.own_size
            and image is not None
            and run
            and run.profile.model.input_shape[2:] != image.shape[:2]
        )
        if (self.quick.busy or resized) and not self._viewer.playing:
            self._profile_quickly()

    def _on_peaks(self) -> None:
        run, variant = self.current, self._active.variant
        if run and variant and (peaks := stored_peaks(variant.device)) != run.profile.peaks:
            self.amend(run, profile=replace(run.profile, peaks=peaks))
