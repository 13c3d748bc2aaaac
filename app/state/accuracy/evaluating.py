"""The data set, each variant's score on it, and the search for the right preprocessing."""

from collections import deque
from collections.abc import Generator
from dataclasses import dataclass, replace
from pathlib import Path
from time import perf_counter

from PySide6.QtCore import QObject, Signal

from app.networks import NetworkCache, Variant
from app.state.notices import Notices
from app.state.predict.batch import SLICE_S
from app.state.profile.profiles import Profiles
from app.state.settings import Settings
from app.state.variant.active import ActiveVariant
from app.state.variant.setup import Run, Setup
from app.state.workers import Workers
from app.worker import Channel, Priority, Request
from engine import Progress
from engine.checking import Scored, score_stepwise
from engine.errors import Error
from engine.variants import Candidate, Evaluation, try_presets, with_timing
from engine.vision import Dataset, ImagesNotFound, Score, SubsetError, read_dataset

MOST_KEPT = 8
"""The results for each image are kept for this many variants. All scores stay among the runs."""


@dataclass(frozen=True)
class Read(Request):
    """Reads a data set. If an annotation file's images are not near it, they are in `folder`."""

    path: Path
    folder: Path | None
    subset: str | None = None
    title = "Reading the data set"

    def run(self, networks: NetworkCache, progress: Progress) -> Dataset:
        try:
            return read_dataset(self.path, progress=progress, subset=self.subset)
        except ImagesNotFound:
            if not self.folder:
                raise
        return read_dataset(self.folder, self.path, progress, subset=self.subset)


@dataclass(eq=False)
class Step(Request):
    """Evaluates for a moment, and is sent again until it is done, so that clicks get in between.

    It answers with the fraction that is done, and at last with the evaluation.
    """

    variant: Variant
    dataset: Dataset
    work: Generator[float, None, Scored] | None = None
    priority = Priority.BACKGROUND

    def run(self, networks: NetworkCache, progress: Progress) -> float | Evaluation:
        network = networks.network(self.variant, progress)
        end = perf_counter() + SLICE_S
        self.work = self.work or score_stepwise(network, self.dataset)
        try:
            while True:
                fraction = next(self.work)
                if perf_counter() > end:
                    return fraction
        except StopIteration as finished:
            return with_timing(network, finished.value, progress)


@dataclass(frozen=True)
class TryPresets(Request):
    variant: Variant
    dataset: Dataset
    title = "Trying the usual preprocessing"

    def run(self, networks: NetworkCache, progress: Progress) -> list[Candidate]:
        return try_presets(networks.network(self.variant, progress), self.dataset, progress)


class Evaluating(QObject):
    """Holds the open data set. `score`, `scored` and `candidates` are the current variant's."""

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
        self.subsets: tuple[str, ...] = ()
        """The subsets that the user can choose from."""
        self.refusal = ""
        """The reason why a data set is open with none of its subsets read."""
        self.candidates: list[Candidate] = []
        self.fraction_done = 0.0
        self.failure = ""
        self.queue: deque[Setup] = deque()
        """The variants that are still to be evaluated."""
        self._active = active
        self._profiles = profiles
        self._notices = notices
        self._settings = settings
        self._kept: dict[str, Scored] = {}
        self._step: Step | None = None
        self._wanted = False
        """Whether an evaluation starts as soon as there are a data set and a variant."""
        self._asked = Read(Path(), None)
        self._open = self._asked
        """The request whose subsets are on offer."""
        self.reading = Channel(workers.files)
        self.trying = active.channel()
        self._stepping = active.channel(quiet=True)
        self.reading.answered.connect(self._on_read)
        self.reading.failed.connect(self._on_unread)
        self.trying.answered.connect(self._on_candidates)
        self._stepping.answered.connect(self._on_step)
        self._stepping.failed.connect(self._on_failure)
        for channel in self.reading, self.trying:
            channel.busy_changed.connect(self.changed)
        active.changed.connect(self._on_variant)
        profiles.changed.connect(self.changed)

    @property
    def scored(self) -> Scored | None:
        """The score with the results for each image, which last only until the window closes."""
        return self._kept.get(self._active.setup.key) if self._active.setup else None

    @property
    def score(self) -> Score | None:
        """The newest score on the data set as it is now, even if it is from an earlier start."""
        if self.scored:
            return self.scored.score
        own = (run for run in reversed(self._runs_on_dataset()) if self._active.is_at(run.setup))
        return next((run.profile.score for run in own), None)

    @property
    def running(self) -> bool:
        return self._step is not None or self._wanted

    @property
    def runs(self) -> list[Run]:
        """Each variant's newest score on one data set, with the baseline's or the oldest first.

        If the open data set has no score, they are those on the data set that was scored last.
        """
        runs = self._runs_on_dataset()
        scores = [run.profile.score for run in self._profiles.runs if run.profile.score]
        if scores and not runs:
            last = scores[-1]
            runs = self._runs_on(last.dataset, last.scope.digest if last.scope else None)
        newest = {run.variant_key: run for run in runs}
        pinned = self._profiles.baseline
        first = pinned and pinned.variant_key
        return [newest[key] for key in sorted(newest, key=lambda key: key != first)]

    @property
    def unscored(self) -> list[Setup]:
        """The open model's variants that have no score on the data set, the oldest first."""
        done = {run.variant_key for run in self._runs_on_dataset()}
        source = self._active.setup.recipe.source if self._active.setup else None
        setups = {
            run.setup.key: run.setup
            for run in self._profiles.runs
            if run.setup and run.setup.recipe.source == source and run.setup.key not in done
        }
        return list(setups.values())

    def _runs_on_dataset(self) -> list[Run]:
        return self._runs_on(self.dataset.name, self.dataset.scope.digest) if self.dataset else []

    def _runs_on(self, name: str, digest: str | None) -> list[Run]:
        """Return the runs with a score on one data set.

        An opened report may have read it in another layout, and a score of an earlier release has
        no digest. These are known by their fingerprint or their data set's name.
        """
        scores = {run: run.profile.score for run in self._profiles.runs if run.profile.score}
        same = {
            run for run, score in scores.items() if score.scope and score.scope.digest == digest
        }
        fingerprints = {scores[run].fingerprint for run in same}
        for run, score in scores.items():
            is_alike = score.dataset == name or score.fingerprint in fingerprints
            if is_alike and not (run.setup and score.scope):
                same.add(run)
        return [run for run in scores if run in same]

    def restore(self) -> None:
        stored: dict[str, object] = self._settings.get("dataset", {})
        texts = {key: value for key, value in stored.items() if isinstance(value, str)}
        if "path" in texts:
            folder = Path(texts["folder"]) if "folder" in texts else None
            self._read(Read(Path(texts["path"]), folder, texts.get("subset")))

    def open(self, path: Path, folder: Path | None = None) -> None:
        """Read a data set, and evaluate the current variant on it."""
        self._evaluate_on(Read(path, folder))

    def choose_subset(self, name: str) -> None:
        """Read another subset of the open data set, and evaluate the current variant on it."""
        self._evaluate_on(replace(self._open, subset=name))

    def start(self) -> None:
        variant = self._active.variant
        self.failure = ""
        self._wanted = bool(self.reading.busy or (self.dataset and not variant))
        if variant and self.dataset and not self._wanted:
            self._step = Step(variant, self.dataset)
            self.fraction_done = 0.0
            self._stepping.send(self._step)
        self.changed.emit()

    def start_each(self, setups: list[Setup]) -> None:
        """Evaluate these variants in turn, and stay at the last."""
        self.queue = deque(setups)
        self._next()

    def cancel(self) -> None:
        self._step = None
        self._wanted = False
        self.queue.clear()
        self._stepping.cancel()
        self.changed.emit()

    def try_presets(self) -> None:
        variant = self._active.variant
        if variant and self.dataset:
            self.trying.send(TryPresets(variant, self.dataset))
            self._notices.reveal("Preprocessing")

    def _evaluate_on(self, request: Read) -> None:
        self.cancel()
        self._wanted = True
        self._read(request)
        self._notices.reveal("Score")

    def _read(self, request: Read) -> None:
        self._notices.dismiss("dataset")
        self._asked = request
        self.reading.send(request)

    def _take(self, dataset: Dataset | None, subsets: tuple[str, ...], refusal: str = "") -> None:
        """Make the request that was just answered the open one."""
        self.dataset = dataset
        self.subsets = subsets
        self.refusal = refusal
        self.candidates = []
        self._kept = {}
        self._open = request = self._asked
        stored = {"path": str(request.path), "folder": request.folder and str(request.folder)}
        if request.subset:
            stored["subset"] = request.subset
        self._settings.set("dataset", stored)

    def _on_read(self, dataset: Dataset) -> None:
        self._take(dataset, dataset.scope.subsets)
        if self._wanted:
            self.start()
        self.changed.emit()

    def _on_unread(self, error: Error) -> None:
        if isinstance(error, SubsetError):
            self._take(None, error.subsets, error.cause)
        elif self._wanted:
            self._notices.post("dataset", str(error))
        else:  # It is the data set of the last start, and need not be tried again at the next.
            self._settings.set("dataset", {})
            self._notices.post("dataset", str(error), "warning")
        self.cancel()

    def _on_step(self, answer: float | Evaluation) -> None:
        setup = self._active.setup
        assert self._step and setup
        if isinstance(answer, float):
            self.fraction_done = answer
            self._stepping.send(self._step)
            self.progressed.emit()
            return
        self._step = None
        self._kept[setup.key] = answer.scored
        self._kept = dict(list(self._kept.items())[-MOST_KEPT:])
        self._profiles.record(answer.profile, "evaluation")
        self._next()

    def _on_failure(self, error: Error) -> None:
        self._step = None
        self.failure = str(error)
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
        self._step = None
        self.candidates = []
        self.failure = ""
        if self._wanted:
            self.start()
        self.changed.emit()
