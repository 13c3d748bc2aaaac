"""mAP by COCO's rules, and each image's misses and false alarms."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import compress, repeat
from typing import Any, NamedTuple

import numpy as np

from engine.colours import GREEN, GREY, ORANGE, VERMILION, rgb
from engine.errors import InputError
from engine.graph.ops import Array, show
from engine.graph.suppression import overlaps
from engine.vision.datasets.dataset import CROWD, IN_FRACTIONS, PLAIN, Item, Shape
from engine.vision.display.figures import Figure
from engine.vision.inputs.sources import Source
from engine.vision.metrics import coco
from engine.vision.metrics.confusion import confusion_of
from engine.vision.metrics.errors import boxes as errors
from engine.vision.metrics.errors.analysis import ClassThreshold
from engine.vision.metrics.errors.mistakes import (
    FALSE_ALARM,
    MISSED,
    POORLY_PLACED,
    WRONG_CLASS,
    Diagnosis,
    Mistake,
    with_suspects,
)
from engine.vision.metrics.errors.thresholds import FEWEST_OBJECTS, best_position
from engine.vision.metrics.matched import DETECTION, LEAST_SHOWN, MatchedImage, box_areas
from engine.vision.metrics.measures import BoxMeasure
from engine.vision.metrics.score import Case, ClassScore, Curve, Scorer, Tally, curve_of
from engine.vision.parts import Boxes
from engine.vision.parts.base import EVALUATION
from engine.vision.results import Result
from engine.wording import counted

BACKGROUND = "(background)"
THRESHOLDS = np.append(EVALUATION.threshold, np.arange(1, 100) / 100)
DETECTIONS_PER_OBJECT = 3
"""Where an image has more objects than a limit on detections, this sets the limit instead."""
_EDGE_WEIGHTS = np.array([1.0, 0.79, 0.61, 0.43])
"""Unequal weights for a box's edges, so that a shift or a resize does not cancel in their sum."""


class _Drawn(NamedTuple):
    form: Any
    box: list[float]
    colour: str
    caption: str


class BoxScorer(Scorer):
    """Scores detections by a measure of overlap. With masks or keypoints, boxes are scored too."""

    def __init__(
        self, names: Mapping[int, str], indices: Sequence[int], measure: BoxMeasure | None = None
    ) -> None:
        super().__init__(names, indices)
        self.images: list[MatchedImage] = []
        self._measure = measure or BoxMeasure()
        self._box_scorer = BoxScorer(names, indices) if self._measure.prefix else None
        self._threshold = 0.25
        self._crowded_images = 0
        self._objects_without_form = 0

    def add(self, item: Item, result: Result) -> None:
        part = result.prediction.part(Boxes) if result.prediction else None
        assert part and result.prediction
        measure = self._measure
        scale = np.array(_scale(item, part))
        truths = item.rows * [1, *scale, *scale, 1]
        truths[:, 0] = self.indices[item.classes]
        known = truths[:, 0] >= 0
        shapes = list(compress(item.shapes or repeat(Shape()), known))
        truths = truths[known]
        plain_before = int((truths[:, 5] == PLAIN).sum())
        truth_forms = measure.truths(truths, shapes, scale, part.size)

        candidates, boxes = self._select(part, item, truths)
        detections = np.zeros(len(candidates), DETECTION)
        detections["class"] = part.indices[candidates]
        detections["score"] = part.scores[candidates]
        shown = detections["score"] > LEAST_SHOWN
        same_class = detections["class"][:, None] == truths[:, 0]
        # Making a mask is slow, so only a detection that may match or is drawn gets its form.
        needed = shown | same_class.any(axis=1)
        forms = measure.detections(result.prediction, candidates[needed], boxes[needed])
        ious = np.zeros(same_class.shape)
        if forms and len(truths):
            ious[needed] = measure.similarity(boxes[needed], forms, truths, truth_forms)
        is_plain = truths[:, 5] == PLAIN
        rivals = ious * same_class, ~is_plain, truths[:, 5] == CROWD
        matches = coco.match(*rivals)
        detections["hits"] = matches.hits
        detections["ignored"] = matches.ignored
        stated = np.array([shape.area or np.nan for shape in shapes]) * scale.prod()
        areas = np.where(np.isnan(stated), box_areas(truths[:, 1:5]), stated)
        if not self._box_scorer:
            by_size = coco.match_by_size(*rivals, areas, box_areas(boxes))
            detections["hits_by_size"], detections["ignored_by_size"] = by_size
        finders = np.full(len(truths), -1, np.int32)
        hitting = np.flatnonzero(matches.partners >= 0)
        finders[matches.partners[hitting]] = hitting
        nearest, nearest_ious = errors.nearest_objects(ious[shown], same_class[shown], is_plain)

        self._objects_without_form += plain_before - int(is_plain.sum())
        self.images.append(
            MatchedImage(
                item=item,
                size=part.size,
                truths=truths,
                truth_forms=tuple(truth_forms),
                areas=areas,
                finders=finders,
                detections=detections,
                boxes=boxes[shown].astype(np.float32),
                forms=tuple(forms[: shown.sum()]),
                partners=matches.partners[shown],
                nearest=nearest,
                nearest_ious=nearest_ious,
            )
        )
        if self._box_scorer:
            self._box_scorer.add(item, result)

    def _select(self, part: Boxes, item: Item, truths: Array) -> tuple[Array, Array]:
        """Return the candidates that count as detections, and their boxes.

        The usual limits for an image and for a class are raised where there are more objects.
        """
        assert EVALUATION.most
        image_limit = _limit(EVALUATION.most, int((item.rows[:, 5] != CROWD).sum()))
        is_crowded = image_limit > EVALUATION.most
        candidates, boxes = part.kept(replace(EVALUATION, most=image_limit))
        classes = part.indices[candidates]
        wanted = np.isin(classes, self.indices)
        usual_limit = self._measure.most_per_class
        for index in np.flatnonzero(np.bincount(classes) > usual_limit):
            objects = int(((truths[:, 0] == index) & (truths[:, 5] != CROWD)).sum())
            class_limit = _limit(usual_limit, objects)
            is_crowded |= class_limit > usual_limit
            wanted[np.flatnonzero(classes == index)[class_limit:]] = False
        self._crowded_images += is_crowded
        return candidates[wanted], boxes[wanted]

    def tally(self, folds: Array) -> Tally:
        images = self.images
        detections = np.concatenate([image.detections for image in images])
        detection_folds = np.repeat(folds, [len(image.detections) for image in images])
        counting = [image.truths[image.truths[:, 5] == PLAIN, 0].astype(int) for image in images]
        truths = np.concatenate(counting)
        truth_folds = np.repeat(folds, [len(each) for each in counting])
        if not len(truths):
            raise InputError("None of the images that could be scored has an object to find.")

        of_boxes = self._box_scorer.tally(folds) if self._box_scorer else None
        box_metrics = {each.name: each.metrics for each in of_boxes.classes} if of_boxes else {}
        classes = []
        left_out = []
        curves = {"": _curve(detections, len(truths))}
        for index in np.unique(truths).tolist():
            name = self.name(index)
            rows = np.flatnonzero(detections["class"] == index)
            rows = rows[np.argsort(-detections["score"][rows], kind="stable")]
            objects = np.bincount(truth_folds[truths == index], minlength=int(folds.max()) + 1)
            curves[name] = _curve(detections[rows], objects.sum())
            # Detections after the last hit change no precision.
            rows = rows[: np.flatnonzero(detections["hits"][rows]).max(initial=0) + 1]
            hits = coco.unpack(detections["hits"][rows])
            ignored = coco.unpack(detections["ignored"][rows])
            precisions = coco.average_precisions(hits, ignored, objects.sum())
            metrics = {
                f"{self._measure.prefix}map50_95": float(precisions.mean()),
                f"{self._measure.prefix}map50": float(precisions[0]),
            }
            classes.append(
                ClassScore(name, int(objects.sum()), metrics | box_metrics.get(name, {}))
            )
            left_out.append(coco.without_each_fold(hits, ignored, detection_folds[rows], objects))

        best = np.argmax(np.where(THRESHOLDS >= LEAST_SHOWN, curves[""].f1, -1))
        self._threshold = float(THRESHOLDS[best])
        outcomes = [list(self._outcomes(image)) for image in images]
        sources = (Source(image.item.path) for image in images)
        cells = (
            (truth, predicted, source)
            for source, pairs in zip(sources, outcomes, strict=True)
            for truth, predicted in pairs
        )
        means = {key: float(np.mean([c.metrics[key] for c in classes])) for key in metrics}
        classes_left = np.isfinite(left_out).sum(axis=0).clip(1)
        cases = map(self._case, range(len(images)), outcomes)
        return Tally(
            metrics=means | (of_boxes.metrics if of_boxes else _size_metrics(images, detections)),
            classes=tuple(classes),
            left_out=tuple((np.nansum(left_out, axis=0) / classes_left).tolist()),
            confusion=confusion_of(cells, lambda n: self.name(n) if n >= 0 else BACKGROUND),
            cases=sorted(cases, key=lambda case: -case.badness),
            curves=curves,
            best_threshold=self._threshold,
            best_f1=float(curves[""].f1[best]),
            box_sums=of_boxes.box_sums if of_boxes else _box_sums(images, folds),
            notes=tuple(self._notes()),
        )

    def diagnose(self, tally: Tally) -> Diagnosis:
        images = self.images
        faults = [errors.faults_of(image, self._threshold) for image in images]
        mistakes: list[Mistake] = []
        right = []
        counts = []
        for position, (image, own_faults) in enumerate(zip(images, faults, strict=True)):
            mistakes += errors.mistakes_of(image, position, own_faults, self.name)
            counts.append(errors.f1_counts(image, own_faults, self._threshold))
            hits = image.detections[: len(image.partners)][image.partners >= 0]
            for index, score in hits[["class", "score"]].tolist():
                if score > self._threshold:
                    right.append((self.name(index), score))
        thresholds = tuple(self._class_thresholds(tally))
        return Diagnosis(
            kinds=errors.KINDS,
            mistakes=with_suspects(mistakes, right, (WRONG_CLASS, FALSE_ALARM)),
            slice_metric="F1",
            counts=np.sum(counts, axis=1),
            costs=errors.costs_of(images, faults, self._threshold),
            cost_metric=f"{self._measure.prefix}map50",
            counts_by_size=np.swapaxes(counts, 0, 1),
            objects=np.array([(image.truths[:, 5] == PLAIN).sum() for image in images]),
            thresholds=thresholds,
            thresholds_f1=self._f1_with(thresholds, sum(each.count for each in tally.classes)),
        )

    def mistake_counts(self, diagnosis: Diagnosis, threshold: float) -> Mapping[int, int]:
        return dict(enumerate(len(errors.faults_of(image, threshold)) for image in self.images))

    def _class_thresholds(self, tally: Tally) -> Iterator[ClassThreshold]:
        indices = {self.name(index): index for index in self.indices.tolist() if index >= 0}
        common = int(np.searchsorted(THRESHOLDS, self._threshold))
        for each in tally.classes:
            f1 = np.where(THRESHOLDS >= LEAST_SHOWN, tally.curves[each.name].f1, -1)
            if each.count >= FEWEST_OBJECTS and f1.max() > 0:
                best = best_position(f1, common)
                values = THRESHOLDS[best], f1[best], f1[common]
                yield ClassThreshold(indices[each.name], each.name, *map(float, values))

    def _f1_with(self, thresholds: Sequence[ClassThreshold], objects: int) -> float:
        """Return the F1 of all classes together, if these have thresholds of their own."""
        shown = np.concatenate([image.detections[: len(image.boxes)] for image in self.images])
        limits = np.full(len(shown), self._threshold)
        for each in thresholds:
            limits[shown["class"] == each.index] = each.threshold
        passing = shown[(shown["score"] > limits) & (shown["ignored"] & 1 == 0)]
        return 2 * np.count_nonzero(passing["hits"] & 1) / (len(passing) + objects)

    def marked(self, index: int) -> list[Figure]:
        image = self.images[index]
        faults = errors.faults_of(image, self._threshold)
        mistakes = errors.mistakes_of(image, index, faults, self.name)
        wrong = []
        others = []
        for (kind, detection, truth, _), mistake in zip(faults, mistakes, strict=True):
            caption = mistake.summary if kind == WRONG_CLASS else f"{kind}: {mistake.summary}"
            if kind in (MISSED, POORLY_PLACED):
                box = image.truths[truth, 1:5].tolist()
                if kind == MISSED:
                    wrong.append(_Drawn(image.truth_forms[truth], box, ORANGE, caption))
                    continue
                others.append(_Drawn(image.truth_forms[truth], box, ORANGE, mistake.truth))
            box = image.boxes[detection].tolist()
            wrong.append(_Drawn(image.forms[detection], box, VERMILION, caption))
        for row in image.at_threshold(self._threshold)[0]:
            if image.partners[row] >= 0:
                name = self.name(int(image.detections["class"][row]))
                others.append(_Drawn(image.forms[row], image.boxes[row].tolist(), GREEN, name))
        return self._draw([*wrong, *others])

    def _notes(self) -> Iterator[str]:
        if self._objects_without_form:
            objects = counted(self._objects_without_form, "object")
            yield (
                f"{objects} without {self._measure.needs} count for the boxes, and are ignored "
                "for the main metric."
            )
        if self._crowded_images:
            images = counted(self._crowded_images, "image")
            yield f"COCO's limit on detections is raised for {images} with more objects than that."

    def figures(self, index: int) -> tuple[list[Figure], list[Figure]]:
        image = self.images[index]
        detected, missed = image.at_threshold(self._threshold)
        truths = []
        for row, (number, *box, kind) in enumerate(image.truths.tolist()):
            name = self.name(int(number))
            if kind != PLAIN:
                truths.append(_Drawn(image.truth_forms[row], box, GREY, f"ignored {name}"))
            elif row in missed:
                truths.append(_Drawn(image.truth_forms[row], box, ORANGE, f"missed {name}"))
            else:
                truths.append(_Drawn(image.truth_forms[row], box, GREEN, name))
        predicted = []
        for row in detected:
            number, score, *_ = image.detections[row].tolist()
            caption = f"{self.name(number)} {score:.2f}"
            box = image.boxes[row].tolist()
            if image.partners[row] < 0:
                predicted.append(_Drawn(image.forms[row], box, VERMILION, f"false {caption}"))
            else:
                predicted.append(_Drawn(image.forms[row], box, GREEN, caption))
        return self._draw(truths), self._draw(predicted)

    def _draw(self, objects: list[_Drawn]) -> list[Figure]:
        """Draw the mistakes first, so that their captions find room."""
        objects = sorted(objects, key=lambda each: each.colour in (GREEN, GREY))
        return [
            figure
            for number, (form, box, colour, caption) in enumerate(objects)
            for figure in self._measure.figures(form, box, rgb(colour), caption, number)
        ]

    def _outcomes(self, image: MatchedImage) -> Iterator[tuple[int, int]]:
        """Yield pairs of a true and a predicted class, with -1 for the background.

        A false alarm that lies on a missed object counts as one confusion of their two classes.
        """
        detected, missed = image.at_threshold(self._threshold)
        for row in detected:
            predicted = int(image.detections["class"][row])
            if image.partners[row] >= 0:
                yield predicted, predicted
                continue
            ious = overlaps(image.boxes[row], image.truths[missed, 1:5]) if missed else [0]
            if np.max(ious) >= coco.IOU_THRESHOLDS[0]:
                yield int(image.truths[missed.pop(np.argmax(ious)), 0]), predicted
            else:
                yield -1, predicted
        for row in missed:
            yield int(image.truths[row, 0]), -1

    def _case(self, index: int, outcomes: list[tuple[int, int]]) -> Case:
        missed = sum(truth != predicted and truth >= 0 for truth, predicted in outcomes)
        false = sum(truth != predicted and predicted >= 0 for truth, predicted in outcomes)
        found = sum(truth == predicted for truth, predicted in outcomes)
        text = f"{found} found, {missed} missed, {counted(false, 'false alarm')}"
        return Case(self.images[index].item.path, missed + false, text, index)


def _size_metrics(images: Sequence[MatchedImage], detections: Array) -> dict[str, float]:
    """Return COCO's mAP for each range of sizes that some true object has."""
    truths = np.concatenate([image.truths for image in images])
    areas = np.concatenate([image.areas for image in images])
    is_plain = truths[:, 5] == PLAIN
    precisions: dict[str, list[float]] = {size: [] for size in coco.SIZE_RANGES}
    for index in np.unique(truths[is_plain, 0]).tolist():
        own = detections[detections["class"] == index]
        own = own[np.argsort(-own["score"], kind="stable")]
        own_areas = areas[is_plain & (truths[:, 0] == index)]
        for column, size in enumerate(coco.SIZE_RANGES):
            objects = int(coco.has_size(own_areas, size).sum())
            if objects:
                hits = coco.unpack(own["hits_by_size"][:, column])
                ignored = coco.unpack(own["ignored_by_size"][:, column])
                precisions[size].append(coco.average_precisions(hits, ignored, objects).mean())
    return {f"map_{size}": float(np.mean(own)) for size, own in precisions.items() if own}


def _limit(usual: int, objects: int) -> int:
    return usual if objects <= usual else DETECTIONS_PER_OBJECT * objects


def _scale(item: Item, part: Boxes) -> tuple[float, float]:
    """Return the factors from an annotation's units to the pixels of the upright image.

    An image may have been resized since it was annotated, but not rotated.
    """
    size = item.size or part.size
    if size != IN_FRACTIONS and size != part.size and size[::-1] == part.size:
        raise InputError(
            f"{item.path.name} is {show(part.size)} upright, but was annotated as {show(size)}."
        )
    return part.size[0] / size[0], part.size[1] / size[1]


def _curve(detections: Array, objects: int) -> Curve:
    counting = detections[detections["ignored"] & 1 == 0]
    return curve_of(counting["score"], counting["hits"] & 1 == 1, objects, THRESHOLDS)


def _box_sums(images: Sequence[MatchedImage], folds: Array) -> tuple[float, ...]:
    """Sum the true boxes of each fold, scaled so that rounding errors do not grow with it."""
    counts = [len(image.truths) for image in images]
    edges = np.concatenate([image.truths[:, 1:5] for image in images])
    sizes = np.repeat([(*image.size, *image.size) for image in images], counts, axis=0)
    weighted = (edges / sizes).clip(0, 1) @ _EDGE_WEIGHTS
    sums = np.bincount(np.repeat(folds, counts), weighted, minlength=int(folds.max()) + 1)
    return tuple((sums / np.sqrt(np.bincount(folds, counts).clip(1))).round(6).tolist())
