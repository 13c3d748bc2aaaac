"""The data set, each variant's score on it, and the search for the right preprocessing."""

from collections import deque
from collections.abc import Generator
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter

from PySide6.QtCore import QObject, Signal

from app.networks import NetworkCache, Variant
from app.state.active import ActiveVariant
from app.state.batch import SLICE_S
from app.state.notices import Notices
from app.state.profiles import Profiles, Run
from app.state.settings import Settings
from app.state.setup import Setup
from app.state.workers import Workers
from app.worker import Channel, Priority, Request
from engine import Progress
from engine.analysis import Candidate, Evaluation, Scored, scoring, timed, try_presets
from engine.errors import Error, InputError
from engine.vision import Dataset, read_dataset

MOST_KEPT = 8
"""Variants whose every picture is kept. The scores of all stay among the runs."""


@dataclass(frozen=True)
class Read(Request):
    """Annotations look for their pictures near them first, and then in `folder`."""

    path: Path
    folder: Path | None
    title = "Reading the data set"

    def run(self, networks: NetworkCache, progress: Progress) -> Dataset:
        try:
            return read_dataset(self.path, progress=progress)
        except InputError:
            if not self.folder:
                raise
        return read_dataset(self.folder, self.path, progress)


@dataclass(eq=False)
class Step(Request):
    """It is sent again and again, so that a click gets in between. Its answer is the share done."""

    variant: Variant
    dataset: Dataset
    work: Generator[float, None, Scored] | None = None
    priority = Priority.BACKGROUND

    def run(self, networks: NetworkCache, progress: Progress) -> float | Evaluation:
        network, end = networks.network(self.variant, progress), perf_counter() + SLICE_S
        self.work = self.work or scoring(network, self.dataset)
        try:
            while True:
                share = next(self.work)
                if perf_counter() > end:
                    return share
        except StopIteration as finished:
            return timed(network, finished.value, progress)


@dataclass(frozen=True)
class TryPresets(Request):
    variant: Variant
    dataset: Dataset
    title = "Trying the usual preprocessing"

    def run(self, networks: NetworkCache, progress: Progress) -> list[Candidate]:
        return try_presets(networks.network(self.variant, progress), self.dataset, progress)


class Evaluating(QObject):
    """`scored` and `candidates` are the current variant's, on `dataset`."""

    changed = Signal()
    progressed = Signal()

    def __init__(
        self,
        active: ActiveVariant,
        profiles: Profiles,
        workers: Workers,
        notices: Notices,
        settings: Settings,
    ) -> None:
        super().__init__(active)
        self.dataset: Dataset | None = None
        self.candidates: list[Candidate] = []
        self.share, self.failure = 0.0, ""
        self.queue: deque[Setup] = deque()
        """The variants that are still to be evaluated."""
        self._active, self._profiles = active, profiles
        self._notices, self._settings = notices, settings
        self._kept: dict[str, Scored] = {}
        self._step: Step | None = None
        self._wanted = False
        """It starts as soon as there are a data set and a variant."""
        self._asked = Read(Path(), None)
        self.reading, self.trying = Channel(workers.files), active.channel()
        self._stepping = active.channel(quiet=True)
        self.reading.answered.connect(self._on_read)
        self.reading.failed.connect(self._on_unread)
        self.trying.answered.connect(self._on_candidates)
        self._stepping.answered.connect(self._on_step)
        self._stepping.failed.connect(self._on_failure)
        for channel in self.reading, self.trying:
            channel.busy_changed.connect(self.changed)
        active.changed.connect(self._on_variant)

    @property
    def scored(self) -> Scored | None:
        return self._kept.get(self._active.setup.key) if self._active.setup else None

    @property
    def running(self) -> bool:
        return self._step is not None or self._wanted

    @property
    def runs(self) -> list[Run]:
        """Each variant's newest score on one data set, with the baseline's or the oldest first."""
        scored = [
            (run, run.profile.score.dataset) for run in self._profiles.runs if run.profile.score
        ]
        names = [name for _, name in scored]
        name = (
            self.dataset.name
            if self.dataset and self.dataset.name in names
            else "".join(names[-1:])
        )
        newest = {run.variant_key: run for run, of in scored if of == name}
        pinned = self._profiles.baseline
        first = pinned and pinned.variant_key
        return [newest[key] for key in sorted(newest, key=lambda key: key != first)]

    @property
    def unscored(self) -> list[Setup]:
        """The open model's variants that have no score on the data set, the oldest first."""
        name = self.dataset.name if self.dataset else None
        done = {
            r.variant_key for r in self.runs if r.profile.score and r.profile.score.dataset == name
        }
        own = self._active.setup.recipe.source if self._active.setup else None
        runs = (r for r in self._profiles.runs if r.setup and r.setup.recipe.source == own)
        return [
            *{r.setup.key: r.setup for r in runs if r.setup and r.setup.key not in done}.values()
        ]

    def restore(self) -> None:
        stored: dict[str, object] = self._settings.get("dataset", {})
        if isinstance(path := stored.get("path"), str):
            folder = stored.get("folder")
            self._read(Read(Path(path), Path(folder) if isinstance(folder, str) else None))

    def open(self, path: Path, folder: Path | None = None) -> None:
        """And evaluate the current variant on it."""
        self.cancel()
        self._wanted = True
        self._read(Read(path, folder))
        self._notices.reveal("Score")

    def start(self) -> None:
        variant, self.failure = self._active.variant, ""
        self._wanted = bool(self.reading.busy or (self.dataset and not variant))
        if variant and self.dataset and not self._wanted:
            self._step, self.share = Step(variant, self.dataset), 0.0
            self._stepping.send(self._step)
        self.changed.emit()

    def start_each(self, setups: list[Setup]) -> None:
        """Go through these variants, and stay at the last."""
        self.queue = deque(setups)
        self._next()

    def cancel(self) -> None:
        self._step, self._wanted = None, False
        self.queue.clear()
        self._stepping.cancel()
        self.changed.emit()

    def try_presets(self) -> None:
        if (variant := self._active.variant) and self.dataset:
            self.trying.send(TryPresets(variant, self.dataset))
            self._notices.reveal("Preprocessing")

    def _read(self, request: Read) -> None:
        self._notices.dismiss("dataset")
        self._asked = request
        self.reading.send(request)

    def _on_read(self, dataset: Dataset) -> None:
        self.dataset, self._kept, self.candidates = dataset, {}, []
        path, folder = self._asked.path, self._asked.folder
        self._settings.set("dataset", {"path": str(path), "folder": folder and str(folder)})
        if self._wanted:
            self.start()
        self.changed.emit()

    def _on_unread(self, error: Error) -> None:
        if not self._wanted:  # It was the last start's.
            self._settings.set("dataset", {})
        self._notices.post("dataset", str(error), "error" if self._wanted else "warning")
        self.cancel()

    def _on_step(self, answer: float | Evaluation) -> None:
        setup = self._active.setup
        assert self._step and setup
        if isinstance(answer, float):
            self.share = answer
            self._stepping.send(self._step)
            return self.progressed.emit()
        self._step, self._kept[setup.key] = None, answer.scored
        self._kept = dict(list(self._kept.items())[-MOST_KEPT:])
        self._profiles.record(answer.profile, "evaluation")
        self._next()

    def _on_failure(self, error: Error) -> None:
        self._step, self.failure = None, str(error)
        if self.queue:
            self._notices.post("dataset", f"A variant was passed over. {error}", "warning")
        self._next()

    def _next(self) -> None:
        if self.queue:
            self._wanted = True
            self._active.use(self.queue.popleft())
        self.changed.emit()

    def _on_candidates(self, candidates: list[Candidate]) -> None:
        self.candidates = candidates
        self.changed.emit()

    def _on_variant(self) -> None:
        self._step, self.candidates, self.failure = None, [], ""
        if self._wanted:
            self.start()
        self.changed.emit()
