"""Box mAP by COCO's rules, and each picture's misses and false alarms."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from engine.colours import GREEN, GREY, ORANGE, VERMILION, rgb
from engine.errors import InputError
from engine.graph.ops import Array, show
from engine.graph.suppression import overlaps
from engine.vision.accuracy import confusion_of
from engine.vision.datasets.dataset import PLAIN, Item
from engine.vision.figures import Figure, Outline, rectangle
from engine.vision.metrics.coco import IOUS, MOST_OF_A_CLASS, Coco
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


class BoxScorer(Scorer):
    def __init__(self, names: Mapping[int, str], indices: Sequence[int]) -> None:
        super().__init__(names, indices)
        self._coco, self._pictures, self._threshold = Coco(), list[_Picture](), 0.25

    def add(self, item: Item, result: Result) -> None:
        part = result.prediction.part(Boxes) if result.prediction else None
        assert part
        truths = item.rows * [1, *_scale(item, part) * 2, 1]
        truths[:, 0] = self.indices[item.classes]
        truths = truths[truths[:, 0] >= 0]
        kept, boxes = part.kept(EVALUATION)
        classes = part.indices[kept]
        wanted = np.isin(classes, self.indices)
        for index in np.flatnonzero(np.bincount(classes) > MOST_OF_A_CLASS):
            wanted[np.flatnonzero(classes == index)[MOST_OF_A_CLASS:]] = False
        matches, boxes = np.empty(wanted.sum(), _MATCH), boxes[wanted]
        matches["class"], matches["score"] = classes[wanted], part.scores[kept][wanted]
        hits, ignored, partners = self._coco.match(truths, matches["class"], boxes)
        matches["hits"], matches["ignored"] = (hits * _BITS).sum(0), (ignored * _BITS).sum(0)
        shown = matches["score"] > LEAST_SHOWN
        self._pictures.append(
            _Picture(item, truths, matches, boxes[shown].astype(np.float32), partners[shown])
        )

    def tally(self) -> Tally:
        pictures, folds = self._pictures, min(FOLDS, len(self._pictures))
        matches = np.concatenate([picture.matches for picture in pictures])
        numbers = (np.arange(len(pictures)) % FOLDS).astype(np.uint8)
        match_folds = np.repeat(numbers, [len(picture.matches) for picture in pictures])
        plain = [p.truths[p.truths[:, 5] == PLAIN, 0].astype(int) for p in pictures]
        truths, truth_folds = np.concatenate(plain), np.repeat(numbers, list(map(len, plain)))
        if not len(truths):
            raise InputError("None of the pictures that ran has an object to find.")
        classes, curves, left_out = [], {}, []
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
            metrics = {"map50_95": float(precisions.mean()), "map50": float(precisions[0])}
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
            {key: float(np.mean([c.metrics[key] for c in classes])) for key in classes[0].metrics},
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
            truths.append((box, colour, f"{word}{self.name(int(index))}"))
        for row in said:
            word, colour = ("false ", VERMILION) if picture.partners[row] < 0 else ("", GREEN)
            index, score, *_ = picture.matches[row].tolist()
            predicted.append(
                (picture.boxes[row].tolist(), colour, f"{word}{self.name(index)} {score:.2f}")
            )
        return _outlines(truths), _outlines(predicted)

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


def _outlines(boxes: list[tuple[list[float], str, str]]) -> list[Figure]:
    """Mistakes first, so that their labels find room."""
    boxes = sorted(boxes, key=lambda each: each[1] in (GREEN, GREY))
    return [Outline(rectangle(box), rgb(ink), text, n) for n, (box, ink, text) in enumerate(boxes)]
