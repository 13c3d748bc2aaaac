"""mAP by COCO's rules, and each picture's misses and false alarms."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress, repeat
from typing import Any

import numpy as np

from engine.colours import GREEN, GREY, ORANGE, VERMILION, rgb
from engine.errors import InputError
from engine.graph.ops import Array, show
from engine.graph.suppression import overlaps
from engine.vision.accuracy import confusion_of
from engine.vision.datasets.dataset import PLAIN, Item, Shape
from engine.vision.figures import Figure
from engine.vision.metrics.coco import IOUS, Coco
from engine.vision.metrics.measures import BoxMeasure
from engine.vision.metrics.score import FOLDS, Case, ClassScore, Curve, Scorer, Tally, curve_of
from engine.vision.parts import Boxes
from engine.vision.parts.base import EVALUATION
from engine.vision.results import Result
from engine.vision.sources import Source
from engine.wording import counted

BACKGROUND = "(background)"
THRESHOLDS = np.append(EVALUATION.threshold, np.arange(1, 100) / 100)
LEAST_SHOWN = 0.05
"""Boxes below this score count, but are not kept for drawing, nor can the best threshold be."""
_MATCH = np.dtype([("class", "i4"), ("score", "f4"), ("hits", "u2"), ("ignored", "u2")])
"""A bit for each IoU."""
_BITS = (1 << np.arange(IOUS))[:, None]


@dataclass(frozen=True, slots=True)
class _Picture:
    item: Item
    truths: Array
    """Rows of the model's classes, in pixels."""
    matches: Array
    boxes: Array
    partners: Array
    """Of the first matches."""
    forms: tuple[list[Any], list[Any]]
    """Of the truths and of those matches, as the measure has them."""


class BoxScorer(Scorer):
    """Beside masks or keypoints, which come first, the boxes are scored too."""

    def __init__(
        self, names: Mapping[int, str], indices: Sequence[int], measure: BoxMeasure | None = None
    ) -> None:
        super().__init__(names, indices)
        self._measure = measure or BoxMeasure()
        self._plain = BoxScorer(names, indices) if self._measure.prefix else None
        self._coco, self._pictures, self._threshold = Coco(), list[_Picture](), 0.25

    def add(self, item: Item, result: Result) -> None:
        part = result.prediction.part(Boxes) if result.prediction else None
        assert part and result.prediction
        measure, scale = self._measure, np.array(_scale(item, part))
        truths = item.rows * [1, *scale, *scale, 1]
        truths[:, 0] = self.indices[item.classes]
        shapes = list(compress(item.shapes or repeat(Shape()), truths[:, 0] >= 0))
        truths = truths[truths[:, 0] >= 0]
        forms = measure.truths(truths, shapes, scale, part.size)
        kept, boxes = part.kept(EVALUATION)
        classes = part.indices[kept]
        wanted = np.isin(classes, self.indices)
        for index in np.flatnonzero(np.bincount(classes) > measure.most):
            wanted[np.flatnonzero(classes == index)[measure.most :]] = False
        matches, boxes = np.empty(wanted.sum(), _MATCH), boxes[wanted]
        matches["class"], matches["score"] = classes[wanted], part.scores[kept][wanted]
        shown = matches["score"] > LEAST_SHOWN
        # Only what may match, or is drawn, needs its form.
        needed = shown | np.isin(matches["class"], truths[:, 0])
        answers = measure.answers(result.prediction, kept[wanted][needed], boxes[needed])
        alike = np.zeros((len(boxes), len(truths)))
        if answers and len(truths):
            alike[needed] = measure.alike(boxes[needed], answers, truths, forms)
        hits, ignored, partners = self._coco.match(truths, matches["class"], alike)
        matches["hits"], matches["ignored"] = (hits * _BITS).sum(0), (ignored * _BITS).sum(0)
        drawn = boxes[shown].astype(np.float32), partners[shown], (forms, answers[: shown.sum()])
        self._pictures.append(_Picture(item, truths, matches, *drawn))
        if self._plain:
            self._plain.add(item, result)

    def tally(self) -> Tally:
        pictures, folds = self._pictures, min(FOLDS, len(self._pictures))
        matches = np.concatenate([picture.matches for picture in pictures])
        numbers = (np.arange(len(pictures)) % FOLDS).astype(np.uint8)
        match_folds = np.repeat(numbers, [len(picture.matches) for picture in pictures])
        plain = [p.truths[p.truths[:, 5] == PLAIN, 0].astype(int) for p in pictures]
        truths, truth_folds = np.concatenate(plain), np.repeat(numbers, list(map(len, plain)))
        if not len(truths):
            raise InputError("None of the pictures that ran has an object to find.")
        classes, curves, left_out, prefix = [], {}, [], self._measure.prefix
        beside = self._plain.tally() if self._plain else None
        boxed = {each.name: each.metrics for each in beside.classes} if beside else {}
        for index in np.unique(truths).tolist():
            places = np.flatnonzero(matches["class"] == index)
            places = places[np.argsort(-matches["score"][places], kind="stable")]
            own, counts = (
                matches[places],
                np.bincount(truth_folds[truths == index], minlength=folds),
            )
            curves[self.name(index)] = _curve(own, counts.sum())
            last = np.flatnonzero(own["hits"]).max(initial=0) + 1  # Later ones change no precision.
            hits, ignored = ((own[key][:last] & _BITS) > 0 for key in ("hits", "ignored"))
            precisions = self._coco.precisions(own["score"][:last], hits, ignored, counts.sum())
            metrics = {
                f"{prefix}map50_95": float(precisions.mean()),
                f"{prefix}map50": float(precisions[0]),
            }
            metrics |= boxed.get(self.name(index), {})
            classes.append(ClassScore(self.name(index), int(counts.sum()), metrics))
            left_out.append(_without_each_fold(hits, ignored, match_folds[places[:last]], counts))
        whole = _curve(matches, len(truths))
        best = np.argmax(np.where(THRESHOLDS >= LEAST_SHOWN, whole.f1, -1))
        self._threshold = float(THRESHOLDS[best])
        outcomes = [list(self._outcomes(picture)) for picture in pictures]
        cells = (
            (truth, said, Source(picture.item.path))
            for picture, pairs in zip(pictures, outcomes, strict=True)
            for truth, said in pairs
        )
        known = np.isfinite(left_out)
        return Tally(
            {key: float(np.mean([c.metrics[key] for c in classes])) for key in classes[0].metrics}
            | (beside.metrics if beside else {}),
            tuple(classes),
            tuple((np.nansum(left_out, axis=0) / known.sum(axis=0).clip(1)).tolist()),
            confusion_of(cells, lambda index: self.name(index) if index >= 0 else BACKGROUND),
            sorted(map(self._case, range(len(pictures)), outcomes), key=lambda case: -case.badness),
            {"": whole} | curves,
            (self._threshold, float(whole.f1[best])),
        )

    def figures(self, place: int) -> tuple[list[Figure], list[Figure]]:
        picture = self._pictures[place]
        said, missed = self._at_threshold(picture)
        truths, predicted = [], []
        for row, (index, *box, counts) in enumerate(picture.truths.tolist()):
            word, colour = ("missed ", ORANGE) if row in missed else ("", GREEN)
            word, colour = (word, colour) if counts == PLAIN else ("ignored ", GREY)
            truths.append((picture.forms[0][row], box, colour, f"{word}{self.name(int(index))}"))
        for row in said:
            word, colour = ("false ", VERMILION) if picture.partners[row] < 0 else ("", GREEN)
            index, score, *_ = picture.matches[row].tolist()
            predicted.append(
                (
                    picture.forms[1][row],
                    picture.boxes[row].tolist(),
                    colour,
                    f"{word}{self.name(index)} {score:.2f}",
                )
            )
        return self._drawn(truths), self._drawn(predicted)

    def _drawn(self, objects: list[tuple[Any, list[float], str, str]]) -> list[Figure]:
        """Mistakes first, so that their labels find room."""
        objects = sorted(objects, key=lambda each: each[2] in (GREEN, GREY))
        return [
            figure
            for n, (form, box, ink, text) in enumerate(objects)
            for figure in self._measure.figures(form, box, rgb(ink), text, n)
        ]

    def _at_threshold(self, picture: _Picture) -> tuple[list[int], list[int]]:
        """The boxes that count at the best threshold, and the truths that they miss."""
        matches = picture.matches[: len(picture.boxes)]
        said = np.flatnonzero((matches["score"] > self._threshold) & (matches["ignored"] & 1 == 0))
        found = set(picture.partners[said].tolist())
        plain = np.flatnonzero(picture.truths[:, 5] == PLAIN).tolist()
        return said.tolist(), [row for row in plain if row not in found]

    def _outcomes(self, picture: _Picture) -> Iterator[tuple[int, int]]:
        """True and predicted classes. A false alarm on a missed object confuses the two."""
        said, missed = self._at_threshold(picture)
        for row in said:
            truth = index = int(picture.matches["class"][row])
            if picture.partners[row] < 0:
                near = overlaps(picture.boxes[row], picture.truths[missed, 1:5]) if missed else [0]
                confused = np.max(near) >= 0.5
                truth = int(picture.truths[missed.pop(np.argmax(near)), 0]) if confused else -1
            yield truth, index
        yield from ((int(picture.truths[row, 0]), -1) for row in missed)

    def _case(self, place: int, outcomes: list[tuple[int, int]]) -> Case:
        missed = sum(truth != said and truth >= 0 for truth, said in outcomes)
        false = sum(truth != said and said >= 0 for truth, said in outcomes)
        found = sum(truth == said for truth, said in outcomes)
        text = f"{found} found, {missed} missed, {counted(false, 'false alarm')}"
        return Case(self._pictures[place].item.path, missed + false, text, place)


def _scale(item: Item, part: Boxes) -> tuple[float, float]:
    """From the annotation's units to pixels. A picture may be resized since, but not turned."""
    size = item.size or part.size
    scale = part.size[0] / size[0], part.size[1] / size[1]
    if size != (1, 1) and size[::-1] == part.size != size:
        raise InputError(
            f"{item.path.name} is {show(part.size)} upright, but was annotated as {show(size)}."
        )
    return scale


def _curve(matches: Array, truths: int) -> Curve:
    kept = matches[matches["ignored"] & 1 == 0]
    return curve_of(kept["score"], kept["hits"] & 1 == 1, truths, THRESHOLDS)


def _without_each_fold(hits: Array, ignored: Array, folds: Array, counts: Array) -> Array:
    """A class's AP as COCO has it, without each fold in turn. NaN if that leaves no truth."""
    total, rest, recalls = np.zeros(len(counts)), counts.sum() - counts, np.linspace(0, 1, 101)
    for hit, passed_over in zip(hits, ignored, strict=True):
        if not (found := np.count_nonzero(hit)):
            continue
        # Only the hits matter, with how many answers of each fold came up to each.
        cells = (np.cumsum(hit) - hit) * len(counts) + folds
        table = np.bincount(cells[~passed_over], minlength=(found + 1) * len(counts))
        answers = table.reshape(-1, len(counts))[:found].cumsum(axis=0)
        right = (folds[hit, None] != np.arange(len(counts))).cumsum(axis=0)
        precision = right / (answers.sum(axis=1, keepdims=True) - answers).clip(1)
        best = np.vstack([np.maximum.accumulate(precision[::-1])[::-1], np.zeros(len(counts))])
        for fold in np.flatnonzero(rest):
            total[fold] += best[np.searchsorted(right[:, fold] / rest[fold], recalls), fold].mean()
    return np.where(rest, total / IOUS, np.nan)
