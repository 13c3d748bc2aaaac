"""Run a network over a data set, and score its answers with the field's usual settings."""

import hashlib
from collections import Counter
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path

from engine.checking.calibration_images import calibration_notes
from engine.checking.tile_gain import with_untiled
from engine.errors import InputError, ModelError
from engine.model import Model, Selection
from engine.progress import Progress
from engine.runtime.network import Network
from engine.runtime.prediction.predicting import run_sources
from engine.vision.datasets.dataset import Counts, Dataset, Item, Scope
from engine.vision.datasets.exif import is_rotated
from engine.vision.datasets.matching import Matching, distinct_names, match_classes
from engine.vision.datasets.naming import role_of
from engine.vision.exports.base import unsuited
from engine.vision.inputs.sources import Source
from engine.vision.known_labels import class_key
from engine.vision.metrics.choosing import (
    NEEDS,
    answers_for,
    has_no_classes,
    scorer_for,
    truth_wanted,
)
from engine.vision.metrics.confusion import Confusion, is_stand_in
from engine.vision.metrics.errors.analysis import Slice
from engine.vision.metrics.errors.mistakes import Mistake
from engine.vision.metrics.errors.traits import Traits, traits_of
from engine.vision.metrics.score import Score, Scorer, Tally, assign_folds
from engine.vision.parts.base import EVALUATION
from engine.vision.results import Result
from engine.vision.stages.crops import findings_to_crop
from engine.vision.stages.part import NextStage
from engine.vision.tiling.grid import run_count
from engine.wording import counted, listed

MOST_PROBLEMS = 200
"""A score names this many problems, and counts all of them."""
LOWEST_PLAUSIBLE = 0.05
"""A score at or below this is taken for a sign of a wrong set-up."""
NO_BETTER_THAN_CHANCE = "The score is no better than chance."
"""The start of the warning after which other kinds of preprocessing are worth a try."""
_TILED_FRACTION = 0.85
"""The run with tiles has this much of a progress bar, and the run without them the rest."""
_ABOVE_CHANCE = 1.2
"""A top-1 accuracy must exceed that of guessing by this factor to be plausible."""


@dataclass(frozen=True, eq=False)
class Scored:
    """A score with the details of each image, which a report does not store."""

    score: Score
    tally: Tally
    scorer: Scorer
    typical: tuple[Path, int] | None = None
    """For a pipeline: the mean number of crops in an image, after an image with about as many."""
    paths: Sequence[Path] = ()
    """The images that the scorer was given, in order."""
    traits: Sequence[Traits] = ()
    """What each of them looks like."""
    mistakes: Sequence[Mistake] = ()
    """Every mistake, the worst first. `analysed` adds them, and the next field."""
    slice_images: Mapping[Slice, frozenset[int]] = field(default_factory=dict)
    """The positions of each slice's images."""

    @property
    def right_paths(self) -> set[Path]:
        """The images that were scored and have no mistake."""
        return set(self.paths) - {each.path for each in self.mistakes}


def check_dataset(model: Model, dataset: Dataset) -> Matching:
    """Refuse a model and a data set that do not fit, or return how their classes match."""
    dataset = dataset.preferring(truth_wanted(model))
    needs = NEEDS[dataset.task]
    if model.undecided:
        raise ModelError(model.undecided)
    final = answers_for(model, dataset)
    model = final.labelled
    if not any(issubclass(part, needs) for part in final.parts):
        raise InputError(unsuited(f"Evaluating on {dataset.name}", needs, model))
    if has_no_classes(model):
        return Matching(tuple(range(len(dataset.classes))), (), (), by_number=True)
    return match_classes(dataset, model.head, final.class_count, model.assumes("labels"))


class Scoring:
    """Scores a model's results on a data set one image at a time. `scored` sums up those so far."""

    def __init__(self, model: Model, dataset: Dataset) -> None:
        self._model = model
        dataset = dataset.preferring(truth_wanted(model))
        matching = check_dataset(model, dataset)
        self._dataset = dataset
        self._matching = matching
        self._final = answers_for(model, dataset)
        self.to_run = self._final.to_run
        """The model whose results `add` takes. A pipeline has the selection that scoring needs."""
        model = self._final.labelled
        names = distinct_names(model.head)
        if not names or has_no_classes(model) or (model.assumes("labels") and matching.by_number):
            pairs = zip(matching.indices, dataset.classes, strict=True)
            names = {index: name for index, name in pairs if index >= 0}
        self._scorer, self._notes = scorer_for(self._final, dataset, names, matching.indices)
        # A class's key is the same in every layout. A class that the model lacks has none.
        self._class_keys = [
            class_key(self._scorer.name(index) if name.isdecimal() else name) if index >= 0 else ""
            for index, name in zip(matching.indices, dataset.classes, strict=True)
        ]
        self.items = sorted(dataset.items, key=lambda item: (item.path.stem, item.path.parts))
        """The images to run, in an order that does not depend on the layout."""
        self.floor = EVALUATION.threshold
        """The lowest score that a result must keep."""
        if dataset.task == "classes":
            self.items = [item for item in self.items if matching.indices[item.classes[0]] >= 0]
            self.floor = Selection().threshold
        if self.to_run.then:
            self.floor = self.to_run.selection.floor
        self._crop_counts: dict[Path, int] = {}
        self._failed_crops = 0
        self._identities: list[bytes] = []
        self._paths: list[Path] = []
        self._traits: list[Traits] = []
        self._failed: list[tuple[Item, str]] = []
        self._rotated: list[Item] = []
        self._runs = 0

    def add(self, item: Item, result: Result) -> None:
        """Score one image's result. An image that fails is counted as left out."""
        self._count_crops(result)
        result = self._final.convert(result)
        try:
            if result.error:
                raise InputError(result.error)
            identity = self._identity(item)
            self._scorer.add(item, result)
        except (InputError, OSError) as error:
            self._failed.append((item, str(error)))
            return
        self._identities.append(identity)
        self._paths.append(item.path)
        image = result.sample.image if result.sample else None
        self._traits.append(Traits() if image is None else traits_of(image))
        self._runs += run_count(self._model, result.size)
        if self._dataset.task not in ("classes", "text") and is_rotated(item.path):
            self._rotated.append(item)

    def scored(self) -> Scored:
        """Return the score of the images that were added so far."""
        dataset = self._dataset
        problems = [*dataset.problems, *(problem for _, problem in self._failed)]
        if not self._identities:
            raise InputError(" ".join(["No image could be scored.", *problems[-1:]]))
        tally = self._scorer.tally(assign_folds(self._identities))
        notes = [*dataset.notes, *self._matching.notes, *self._notes, *tally.notes]
        notes += self._final.notes
        if self._failed_crops:
            notes.append(f"{counted(self._failed_crops, 'crop')} failed, and gave no answer.")
        notes += calibration_notes(self._model, self._paths)
        if self._model.tile and self._runs == len(self._identities):
            notes.append("Every image fits into one tile, so the tiles change nothing.")
        if self._rotated:
            notes.append(
                f"{counted(len(self._rotated), 'image has', 'images have')} an EXIF rotation, such "
                f"as {self._rotated[0].path.name}. Annotations are taken to be of the upright "
                "image, and any that were drawn before the rotation lower the score."
            )
        score = Score(
            dataset=dataset.name,
            fingerprint=hashlib.sha256(b"".join(self._identities)).hexdigest(),
            images=len(self._identities),
            metrics=tally.metrics,
            classes=tally.classes,
            left_out=tally.left_out,
            # No setting applies a threshold to the product of a pipeline's scores.
            best_threshold=None if self.to_run.then else tally.best_threshold,
            best_f1=None if self.to_run.then else tally.best_f1,
            unmatched=self._matching.unmatched,
            problem_count=len(problems),
            problems=tuple(problems[:MOST_PROBLEMS]),
            notes=tuple(notes),
            warnings=tuple(_setup_warnings(self._model, dataset.scope, tally)),
            scope=self._scope(tally),
            box_sums=tally.box_sums,
            runs_per_image=self._runs / len(self._identities),
        )
        paths = tuple(self._paths)
        return Scored(score, tally, self._scorer, self._typical(), paths, tuple(self._traits))

    def _count_crops(self, result: Result) -> None:
        """Count the crops that fail, and those that the model's own thresholds would make."""
        stage = result.prediction.part(NextStage) if result.prediction else None
        if stage:
            model = self._model
            found = findings_to_crop(result.findings(model.selection), model)
            self._crop_counts[result.source.path] = len(found)
            self._failed_crops += sum(bool(crop.result.error) for crop in stage.crops.values())

    def _typical(self) -> tuple[Path, int] | None:
        counts = self._crop_counts
        if not counts:
            return None
        mean = max(round(sum(counts.values()) / len(counts)), 1)
        return min(counts, key=lambda path: (not counts[path], abs(counts[path] - mean))), mean

    def _identity(self, item: Item) -> bytes:
        """Hash what makes an image the same one with the same truth, in whichever layout.

        Boxes are left to `Score.box_sums`, since each layout rounds them in its own way.
        """
        truths = []
        for index, *_, pixels, kind in item.rows.tolist():
            key = self._class_keys[int(index)]
            if key:
                truths.append((key, pixels if item.mask else kind))
        if item.text:
            truths.append((item.text, 0))
        # Class folders often number their files alike in every subset, and have no boxes.
        size = item.path.stat().st_size if self._dataset.task == "classes" else 0
        return hashlib.sha256(ascii((item.path.stem, size, sorted(truths))).encode()).digest()

    def _scope(self, tally: Tally) -> Scope:
        """Return the data set's scope, with the counts of what was really scored."""
        scope = self._dataset.scope
        images = _recounted(scope.images, len(self._identities), len(self._failed))
        if not scope.objects:
            return replace(scope, images=images)
        used = sum(each.count for each in tally.classes)
        lost = sum(len(item.rows) for item, _ in self._failed)
        return replace(scope, images=images, objects=_recounted(scope.objects, used, lost))


def _recounted(read: Counts, used: int, failed: int) -> Counts:
    """Count as ignored whatever was read, and was neither used nor lost to a failure."""
    return Counts(used, read.ignored + read.used - used - failed, read.missing + failed)


def score_stepwise(network: Network, dataset: Dataset) -> Generator[float, None, Scored]:
    """Score a network, and yield the fraction done after each image to let other work in.

    A model with tiles is then also scored without them, to show whether they help.
    """
    model = network.model
    split = _TILED_FRACTION if model.tile else 1.0
    scored = yield from _score_images(network, dataset, 0.0, split)
    if scored.score.runs_per_image == 1:
        return scored
    plain = yield from _score_images(network.view(replace(model, tile=None)), dataset, split, 1.0)
    return replace(scored, score=with_untiled(scored.score, plain.score))


def _score_images(
    network: Network, dataset: Dataset, start: float, end: float
) -> Generator[float, None, Scored]:
    """Score a network once. The fractions that it yields go from `start` to `end`."""
    work = Scoring(network.model, dataset)
    if network.model.then:
        network = network.view(work.to_run)
    sources = (Source(item.path) for item in work.items)
    with closing(run_sources(network, sources, work.floor)) as results:
        for number, (item, result) in enumerate(zip(work.items, results, strict=True), 1):
            work.add(item, result)
            yield start + (end - start) * number / len(work.items)
    return work.scored()


def score_network(network: Network, dataset: Dataset, message: str, progress: Progress) -> Scored:
    """Score a network on a whole data set, and report the progress under `message`."""
    with closing(score_stepwise(network, dataset)) as work:
        while True:
            try:
                progress(message, next(work))
            except StopIteration as end:
                return end.value


def _setup_warnings(model: Model, scope: Scope, tally: Tally) -> Iterator[str]:
    """Yield the reasons to think that a score says more about the set-up than about the model."""
    if role_of(scope.subset) == "training":
        yield (
            f"The subset {scope.subset} is meant for training. A model that was trained on it "
            "scores higher here than on new images."
        )
    floor = LOWEST_PLAUSIBLE
    if "top1" in tally.metrics and len(tally.classes) > 1:
        floor = max(floor, _ABOVE_CHANCE / len(tally.classes))
    swaps = _swapped_classes(tally.confusion)
    if swaps:
        yield (
            f"The model tells the classes apart, but under other names: {listed(swaps)}. Its "
            "labels and the data set's numbers are probably in different orders."
        )
    elif next(iter(tally.metrics.values())) <= floor:
        cause = "Check the labels and the preprocessing"
        if model.assumes("normalisation"):
            cause = "The preprocessing is only assumed"
        yield f"{NO_BETTER_THAN_CHANCE} {cause}."


def _swapped_classes(confusion: Confusion) -> Sequence[str]:
    """Say what the commonest classes are mistaken for, if renaming them would fix most mistakes."""
    counts: Counter[tuple[str, str]] = Counter()
    for pair, sources in confusion.cells.items():
        if not any(map(is_stand_in, pair)):
            counts[pair] = len(sources)
    renamed: dict[str, str] = {}
    for (truth, predicted), _ in counts.most_common():
        if truth not in renamed and predicted not in renamed.values():
            renamed[truth] = predicted
    right_now = sum(count for (truth, predicted), count in counts.items() if truth == predicted)
    right_after = sum(counts[pair] for pair in renamed.items())
    # Renaming must double the right answers, make 70% of all right, and rest on at least four.
    if right_after < max(2 * right_now, 0.7 * counts.total(), 4) or len(renamed) < 2:
        return []
    return [f"{truth} is taken for {name}" for truth, name in renamed.items() if truth != name][:3]
