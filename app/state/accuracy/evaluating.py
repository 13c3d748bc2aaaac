"""The data set, each variant's score on it, and the search for the right preprocessing."""

from collections import deque
from dataclasses import replace
from pathlib import Path

from PySide6.QtCore import QObject, Signal

from app.networks import Slot
from app.state.accuracy.requests import Read, Step, TryPresets
from app.state.notices import Notices
from app.state.profile.profiles import Profiles
from app.state.settings import Settings
from app.state.variant.active import ActiveVariant
from app.state.variant.opener import VariantOpener
from app.state.workers import Workers
from app.worker import Channel
from engine.checking import Scored
from engine.errors import Error
from engine.examples import EXAMPLE_SET
from engine.variants import (
    Candidate,
    Evaluation,
    LoadedVariant,
    Measurement,
    MeasurementStore,
    Variant,
)
from engine.vision import (
    Dataset,
    Score,
    SubsetError,
    truth_wanted,
)


class Evaluating(QObject):
    """Holds the open data set. `score`, `scored` and `candidates` are the open variant's."""

    changed = Signal()
    progressed = Signal()

    def __init__(
        self,
        store: MeasurementStore,
        active: ActiveVariant,
        profiles: Profiles,
        opener: VariantOpener,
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
        self.queue: deque[Variant] = deque()
        """The variants that are still to be evaluated."""
        self._active = active
        self._profiles = profiles
        self._notices = notices
        self._settings = settings
        self._store = store
        self._opener = opener
        self._needs_folder = False
        self._is_restoring = False
        self._is_opening = False
        self._step: Step | None = None
        self._wanted = False
        """Whether an evaluation starts as soon as there are a data set and a variant."""
        self._asked = Read(Path(), None)
        self._open = self._asked
        """The request that read the open data set."""
        self.reading = Channel(workers.files)
        self.trying = active.channel()
        self._stepping = active.channel(quiet=True)
        opener.opened.connect(self._on_opened)
        opener.failed.connect(self._on_failure)
        opener.cancelled.connect(self.cancel)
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
        variant = self._active.variant
        if not (variant and self.dataset):
            return None
        return self._store.scored(variant, self.dataset.scope.digest)

    @property
    def score(self) -> Score | None:
        """The newest score on the data set as it is now, even if it is from an earlier start."""
        if self.scored:
            return self.scored.score
        own = [each for each in self._on_dataset() if self._active.is_at(each.variant)]
        return own[-1].profile.score if own else None

    @property
    def running(self) -> bool:
        return self._step is not None or self._wanted or self._is_opening

    @property
    def scored_measurements(self) -> list[Measurement]:
        """The measurements with a score on the open data set, or else on the last one scored."""
        scored = self._on_dataset()
        scores = [each.profile.score for each in self._store.measurements if each.profile.score]
        if scores and not scored:
            last = scores[-1]
            return self._store.scored_on(last.dataset, last.scope.digest if last.scope else None)
        return scored

    @property
    def has_example_set(self) -> bool:
        return self.dataset is not None and self._open.path == Path(EXAMPLE_SET)

    @property
    def arguments(self) -> list[str]:
        """The arguments with which the command line reads the open data set."""
        if not self.dataset:
            return []
        request = self._open
        words = [str(request.path)]
        if self._needs_folder:
            words = [str(request.folder), "--annotations", *words]
        return [*words, "--subset", request.subset] if request.subset else words

    @property
    def measurements(self) -> list[Measurement]:
        """Each variant's newest score on one data set, with the baseline's or the oldest first."""
        scored = self.scored_measurements
        newest = {each.variant_key: each for each in scored}
        baseline = self._profiles.baseline
        first = baseline and baseline.variant_key
        return [newest[key] for key in sorted(newest, key=lambda key: key != first)]

    @property
    def unscored(self) -> list[Variant]:
        """The open model's variants that have no score on the data set, oldest first."""
        done = {each.variant_key for each in self._on_dataset()}
        source = self._active.variant.source if self._active.variant else None
        variants = {
            each.variant_key: each.variant
            for each in self._store.measurements
            if each.variant and each.variant.source == source and each.variant_key not in done
        }
        return list(variants.values())

    def _on_dataset(self) -> list[Measurement]:
        if not self.dataset:
            return []
        return self._store.scored_on(self.dataset.name, self.dataset.scope.digest)

    def restore(self) -> None:
        stored: dict[str, object] = self._settings.get("dataset", {})
        texts = {key: value for key, value in stored.items() if isinstance(value, str)}
        if "path" in texts:
            folder = Path(texts["folder"]) if "folder" in texts else None
            self._read(Read(Path(texts["path"]), folder, texts.get("subset")))
            self._is_restoring = True

    def read(self, path: Path) -> None:
        """Read a data set without evaluating anything on it."""
        self.cancel()
        self._read(Read(path, None))

    def open(self, path: Path, folder: Path | None = None) -> None:
        """Read a data set, and evaluate the open variant on it."""
        self._evaluate_on(Read(path, folder))

    def open_example_set(self) -> None:
        """Evaluate the open variant on the generated set that comes with `shapes`."""
        self.open(Path(EXAMPLE_SET))

    def choose_subset(self, name: str) -> None:
        """Read another subset of the open data set, and evaluate the open variant on it."""
        self._evaluate_on(replace(self._open, subset=name))

    def start(self) -> None:
        """Evaluate the open variant, as soon as it is built and the data set is read."""
        loaded = self._active.loaded
        self.failure = ""
        self._wanted = bool(self.reading.busy or (self.dataset and not loaded))
        if loaded and not self._wanted:
            self._evaluate(loaded, "open")
        self.changed.emit()

    def start_each(self, variants: list[Variant]) -> None:
        """Evaluate these variants in turn. The window stays at the open one."""
        self.queue = deque(variants)
        self._next()

    def cancel(self) -> None:
        self._step = None
        self._wanted = False
        self._stop_queue()
        self._stepping.cancel()
        self.changed.emit()

    def try_presets(self) -> None:
        loaded = self._active.loaded
        if loaded and self.dataset:
            self.trying.send(TryPresets(loaded, self.dataset))
            self._notices.reveal("Preprocessing")

    def _evaluate_on(self, request: Read) -> None:
        self.cancel()
        self._wanted = True
        self._read(request)
        self._notices.reveal("Score")

    def _read(self, request: Read) -> None:
        self._notices.dismiss("dataset")
        self._asked = request
        self._is_restoring = False
        loaded = self._active.loaded
        may_be_text = not loaded or truth_wanted(loaded.model) == "text"
        self.reading.send(replace(request, may_be_text=may_be_text))

    def _take(self, dataset: Dataset | None, subsets: tuple[str, ...], refusal: str = "") -> None:
        """Make the request that was just answered the open one."""
        self.dataset = dataset
        self.subsets = subsets
        self.refusal = refusal
        self.candidates = []
        self._store.forget_scored()
        self._open = request = self._asked
        stored = {"path": str(request.path), "folder": request.folder and str(request.folder)}
        if request.subset:
            stored["subset"] = request.subset
        self._settings.set("dataset", stored)

    def _on_read(self, answer: tuple[Dataset, bool]) -> None:
        dataset, self._needs_folder = answer
        self._take(dataset, dataset.scope.subsets)
        self._close_example_set()
        if self._wanted:
            self.start()
        self.changed.emit()

    def _on_unread(self, error: Error) -> None:
        if isinstance(error, SubsetError):
            self._take(None, error.subsets, error.cause)
            if not self._is_restoring:
                self._notices.reveal("Score")  # That panel offers the subsets.
        elif not self._is_restoring:
            self._notices.post("dataset", str(error))
        else:  # It is the data set of the last start, and need not be tried again at the next.
            self._settings.set("dataset", {})
            self._notices.post("dataset", str(error), "warning")
        self.cancel()

    def _evaluate(self, loaded: LoadedVariant, slot: Slot) -> None:
        if self.dataset:
            self._step = Step(loaded, self.dataset, slot)
            self.fraction_done = 0.0
            self._stepping.send(self._step)

    def _on_opened(self, loaded: LoadedVariant) -> None:
        self._is_opening = False
        self._evaluate(loaded, "evaluated")
        self.changed.emit()

    def _on_step(self, answer: float | Evaluation) -> None:
        step = self._step
        assert step
        if isinstance(answer, float):
            self.fraction_done = answer
            self._stepping.send(step)
            self.progressed.emit()
            return
        self._step = None
        variant = step.loaded.variant
        self._store.keep_scored(variant, step.dataset.scope.digest, answer.scored)
        self._profiles.record(answer.profile, "evaluation", variant)
        self._next()

    def _on_failure(self, error: Error) -> None:
        if self._step and self._step.slot == "open":
            self.failure = str(error)
        else:
            self._notices.post("dataset", f"A variant was passed over. {error}", "warning")
        self._step = None
        self._is_opening = False
        self._next()

    def _next(self) -> None:
        if self.queue:
            variant = self.queue.popleft()
            if self._active.is_at(variant):
                self.start()
            else:
                self._is_opening = True
                self._opener.open(variant)
        self.changed.emit()

    def _stop_queue(self) -> None:
        self.queue.clear()
        if self._is_opening:
            self._is_opening = False
            self._opener.cancel()

    def _on_candidates(self, candidates: list[Candidate]) -> None:
        self.candidates = candidates
        self.changed.emit()

    def _close_example_set(self) -> None:
        """Close the generated set if the open model does not know its classes."""
        loaded = self._active.loaded
        example = self.dataset if self.has_example_set else None
        if loaded and example and set(example.classes).isdisjoint(loaded.model.head.labels):
            self._take(None, ())
            self._settings.set("dataset", {})

    def _on_variant(self) -> None:
        self._close_example_set()
        self._step = None
        self._stop_queue()
        self.candidates = []
        self.failure = ""
        if self._wanted:
            self.start()
        self.changed.emit()
