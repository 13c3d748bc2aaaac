"""The runs that were measured or opened, the one on show, and the one selected step."""

import itertools
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from PySide6.QtCore import QObject, Signal

import engine
from app.bench import Bench, Target
from app.session import Session
from app.worker import Request
from engine.analysis.profile import Profile
from engine.analysis.reports import read_report
from engine.analysis.tables import Table, steps_table
from engine.devices import stored_peaks
from engine.errors import Error
from engine.progress import Progress
from engine.vision.samples import Sample
from engine.vision.sources import Source

QUICK_SECONDS = 0.5
MAX_QUICK_RUNS = 20
"""Kept in the list. Runs that the user asked for stay until the user removes them."""


@dataclass(frozen=True)
class Measure(Request):
    target: Target
    source: Source | None
    runs: int | None
    batch: int
    baseline: bool
    title = "Profiling"

    def run(self, bench: Bench, progress: Progress) -> Profile:
        target = self.target
        measure = partial(
            engine.profile,
            given=self.source,
            runs=self.runs,
            baseline=self.baseline,
            progress=progress,
        )
        if self.batch == 1:
            return measure(bench.network(target, progress))
        options = asdict(replace(target.options, batch=self.batch))
        with engine.compile(target.model, target.device, **options, progress=progress) as network:
            return measure(network)


@dataclass(frozen=True)
class Glance(Request):
    """The quick profile that every new target gets."""

    target: Target
    source: Source | None

    def run(self, bench: Bench, progress: Progress) -> Profile:
        network = bench.network(self.target, progress)
        return engine.profile(
            network, self.source, seconds=QUICK_SECONDS, limits=False, progress=progress
        )


@dataclass(frozen=True)
class FileWork(Request):
    work: Callable[[], object]
    title = "Reading and writing files"

    def run(self, bench: Bench, progress: Progress) -> object:
        return self.work()


@dataclass(frozen=True, eq=False)
class Run:
    number: int
    profile: Profile
    origin: str
    """`quick`, `full`, or the name of its report."""

    @cached_property
    def steps(self) -> Table:
        return steps_table(self.profile).filled()


class Profiles(QObject):
    """`current` belongs to the session's target. `shown` may be any run, and views say so."""

    changed = Signal()
    step_selected = Signal()

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.session = session
        self.runs: list[Run] = []
        self.current: Run | None = None
        self.failure = ""
        self.selected: str | None = None
        """The selected step's name, which outlasts a new profile."""
        self.measuring, self.glancing = session.channel(), session.channel()
        self._picked: Run | None = None
        self._numbers = itertools.count(1)
        self.measuring.answered.connect(lambda profile: self._on_measured(profile, "full"))
        self.glancing.answered.connect(lambda profile: self._on_measured(profile, "quick"))
        for channel in self.measuring, self.glancing:
            channel.failed.connect(self._on_failure)
            channel.cancelled.connect(self.changed)
        session.target_changed.connect(self._on_target)
        session.obstacle_changed.connect(self.changed)
        session.viewer.changed.connect(self._give_way)
        session.devices.peaks_changed.connect(self._on_peaks)
        session.report_opened.connect(self.open)

    @property
    def shown(self) -> Run | None:
        return self._picked or self.current

    @property
    def busy(self) -> bool:
        return self.measuring.busy or self.glancing.busy

    @property
    def step(self) -> int | None:
        """The selected step's place in the run on show."""
        steps = self.shown.profile.layers if self.shown else ()
        return next((index for index, s in enumerate(steps) if s.name == self.selected), None)

    @property
    def sample(self) -> Sample | None:
        """The input on screen, if the network could run on it."""
        answer = self.session.viewer.answer
        return answer.sample if answer else None

    def measure(self, runs: int | None = None, batch: int = 1, baseline: bool = False) -> None:
        if target := self.session.target:
            self.glancing.cancel()
            source = self.sample.source if self.sample else None
            self.measuring.send(Measure(target, source, runs, batch, baseline))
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
            self.session.reveal("Layers")

        self._file_work(lambda: read_report(path), add)

    def save(self, path: Path, write: Callable[[Path], object]) -> None:
        """Call `write` off the window's thread, and say how it went."""
        notices = self.session.notices
        self._file_work(lambda: write(path), lambda _: notices.say(f"Saved {path.name}"))

    def _file_work(self, work: Callable[[], object], done: Callable[[Any], object]) -> None:
        # A channel each, since a second file must not cancel the first.
        channel = self.session.file_channel()
        channel.answered.connect(done)
        channel.send(FileWork(work))
        channel.busy_changed.connect(channel.deleteLater)

    def _add(self, profile: Profile, origin: str) -> Run:
        self.runs.append(run := Run(next(self._numbers), profile, origin))
        quick = [each for each in self.runs if each.origin == "quick" and each is not self._picked]
        for old in quick[:-MAX_QUICK_RUNS]:
            self.runs.remove(old)
        return run

    def _on_measured(self, profile: Profile, origin: str) -> None:
        self.current = self._add(profile, origin)
        self.changed.emit()
        if origin == "full":  # It measures the peaks if they are not known.
            self.session.devices.peaks_changed.emit()

    def _on_failure(self, error: Error) -> None:
        self.failure = str(error)
        self.changed.emit()

    def _on_target(self) -> None:
        if self.current:  # The user moved on. A report opened during start-up stays on show.
            self._picked = None
        self.current, self.failure = None, ""
        self._glance()
        self.changed.emit()

    def _glance(self) -> None:
        if target := self.session.target:
            still = self.session.viewer.still
            sized = still.source if still and still.levels and target.model.own_size else None
            self.glancing.send(Glance(target, sized))

    def _give_way(self) -> None:
        """Start the quick profile again, behind the prediction that the user is waiting for."""
        target, image, run = self.session.target, self.session.viewer.image, self.current
        resized = (
            target
            and target.model.own_size
            and image is not None
            and run
            and run.profile.model.input_shape[2:] != image.shape[:2]
        )
        if self.glancing.busy or resized:
            self._glance()

    def _on_peaks(self) -> None:
        run, target = self.current, self.session.target
        if run and target and (peaks := stored_peaks(target.device)) != run.profile.peaks:
            profile = replace(run.profile, peaks=peaks)
            self.current = self.runs[self.runs.index(run)] = replace(run, profile=profile)
            self.changed.emit()
