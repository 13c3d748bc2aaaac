"""Score a variant's answers against the labels, and against the original model's own answers."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace

import numpy as np

from engine.checking.scoring import Scoring
from engine.errors import InputError
from engine.model import Model
from engine.progress import Progress
from engine.runtime.network import Network
from engine.runtime.prediction.predicting import run_sources
from engine.tolerances import OTHER_VARIANT
from engine.variants.optimizing.images import SearchImages
from engine.vision.agreement import compare_answers
from engine.vision.datasets.dataset import MOST_CLASSES, PLAIN, Counts, Item, Scope
from engine.vision.heads import class_count, predicted_parts
from engine.vision.inputs.sources import Source
from engine.vision.metrics.boxes import BoxScorer
from engine.vision.metrics.classes import ClassScorer
from engine.vision.metrics.score import Score, Scorer, assign_folds
from engine.vision.parts import Boxes, Classes
from engine.vision.parts.base import EVALUATION
from engine.vision.results import Result

FIRST_CHECKPOINT = 8
"""A variant's score is looked at after this many images, and then whenever that count doubles."""
MAX_WHOLE_RESULTS = 32
"""If the original's whole results must be kept to compare with, only this many images are used."""
OWN_ANSWERS = "the original's answers"
"""The layout of a score for which the original model's answers were the truth."""


@dataclass(frozen=True)
class Judgement:
    """A variant's scores on the images that it has run so far."""

    score: Score
    """The score against the labels or, without labels, against the original's answers."""
    agreement: float | None
    """The main metric against the original's answers, if it can be measured."""


class Judge:
    """Scores variants of one model. The original must be judged first on any set of images."""

    def __init__(self, original: Model, images: SearchImages) -> None:
        self._original = original
        self._images = images
        self._items = {item.path: item for item in images.dataset.items} if images.dataset else {}
        self._references: dict[Source, Item | Result] = {}
        parts = predicted_parts(replace(original, track=False))
        self._part = next((each for each in (Boxes, Classes) if each in parts), None)
        self.keeps_whole_results = not images.dataset and (not self._part or len(parts) > 1)
        """Whether whole results are compared, because neither mAP nor top-1 covers them."""

    def judgements(
        self, network: Network, sources: Sequence[Source], message: str, progress: Progress
    ) -> Iterator[tuple[int, Judgement]]:
        """Yield the number of images and their judgement, at each checkpoint and after the last."""
        dataset = self._images.dataset
        labelled = None
        if dataset:
            if len(sources) < len(dataset.items):
                note = f"A search scored only a part of the {len(dataset.items):,} images."
                dataset = replace(dataset, notes=(*dataset.notes, note))
            labelled = Scoring(network.model, dataset)
        agreement = _Agreement(self._original, self._images.name, self._scorer())
        floor = labelled.floor if labelled else EVALUATION.threshold
        is_original = network.model is self._original
        checkpoint = FIRST_CHECKPOINT
        with closing(run_sources(network, sources, floor, keep_outputs=not self._part)) as results:
            for count, (source, result) in enumerate(zip(sources, results, strict=True), 1):
                progress(message, count / len(sources))
                if labelled:
                    labelled.add(self._items[source.path], result)
                if is_original and not result.error:
                    self._remember(source, result)
                if source in self._references:
                    agreement.add(source, self._references[source], result)
                if count == len(sources):
                    yield count, _judgement(labelled, agreement)
                elif count == checkpoint:
                    checkpoint *= 2
                    partial = None
                    with suppress(InputError):  # These few images may have nothing to score.
                        partial = _judgement(labelled, agreement)
                    if partial:
                        yield count, partial

    def _scorer(self) -> Scorer | None:
        if self.keeps_whole_results or not self._part:
            return None
        names = dict(enumerate(self._original.head.labels))
        indices = range(class_count(self._original) or MOST_CLASSES)
        return BoxScorer(names, indices) if self._part is Boxes else ClassScorer(names, indices)

    def _remember(self, source: Source, result: Result) -> None:
        """Keep the original's answer for an image, as the ground truth for the other variants."""
        selection = self._original.selection
        if self.keeps_whole_results:
            outputs = {} if self._part else result.outputs
            self._references[source] = replace(result, sample=None, outputs=outputs)
        elif self._part is Boxes:
            own = replace(EVALUATION, threshold=selection.threshold)
            found = result.findings(replace(own, thresholds=selection.thresholds))
            rows = [(each.index, *each.box, PLAIN) for each in found if each.box]
            self._references[source] = Item.of(source.path, rows)
        elif self._part is Classes:
            best = result.findings(replace(EVALUATION, top=1))[0]
            self._references[source] = Item.of(source.path, [(best.index, 0, 0, 0, 0, PLAIN)])


class _Agreement:
    """Scores results against the original's, by a usual metric if there is a `scorer` for one.

    Otherwise an image scores the fraction of the original's findings that have not changed.
    """

    def __init__(self, original: Model, name: str, scorer: Scorer | None) -> None:
        self._original = original
        self._name = name
        self._scorer = scorer
        self._identities: list[bytes] = []
        self._fractions: list[float] = []
        self._last_error = ""

    def add(self, source: Source, reference: Item | Result, result: Result) -> None:
        if result.error:
            self._last_error = result.error
            return
        self._identities.append(ascii((str(source.path), source.number)).encode())
        if isinstance(reference, Item):
            assert self._scorer
            self._scorer.add(reference, result)
            return
        selection = self._original.selection
        agreement = compare_answers(reference, result, OTHER_VARIANT, selection)
        answers = max(len(reference.findings(selection)), 1) if _has_boxes(reference) else 1
        changed = len(agreement.differences) if agreement else answers
        self._fractions.append(max(1 - changed / answers, 0.0))

    def score(self) -> Score:
        count = len(self._identities)
        if not count:
            raise InputError(f"No image could be run. {self._last_error}".strip())
        folds = assign_folds(self._identities)
        fingerprint = hashlib.sha256(b"".join(self._identities)).hexdigest()
        scope = Scope(OWN_ANSWERS, annotations="none", images=Counts(count), digest=fingerprint)
        name = f"{self._name}, against {OWN_ANSWERS}"
        if self._scorer:
            try:
                tally = self._scorer.tally(folds)
            except InputError:
                raise InputError(
                    f"{self._original.name} finds nothing in these images, so without labels "
                    "there is nothing to compare. Give images like those that it will see."
                ) from None
            return Score(
                name, fingerprint, count, tally.metrics, tally.classes, tally.left_out, scope=scope
            )
        fractions = np.array(self._fractions)
        left_out = []
        if count > 1:
            left_out = [float(fractions[folds != fold].mean()) for fold in np.unique(folds)]
        metrics = {"agreement": float(fractions.mean())}
        return Score(name, fingerprint, count, metrics, (), tuple(left_out), scope=scope)


def _has_boxes(result: Result) -> bool:
    return bool(result.prediction and result.prediction.part(Boxes))


def _judgement(labelled: Scoring | None, agreement: _Agreement) -> Judgement:
    if not labelled:
        score = agreement.score()
        return Judgement(score, score.value)
    value = None
    with suppress(InputError):
        value = agreement.score().value
    return Judgement(labelled.scored().score, value)
