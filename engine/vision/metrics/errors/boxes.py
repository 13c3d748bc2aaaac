"""Sort a detector's mistakes into kinds, and work out what each kind costs.

The kinds and their limits on overlap are those of TIDE (Bolya et al., 2020). Only the mistakes at
one score threshold count here, so that each cost belongs to mistakes that can be looked at.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from engine.graph.ops import Array
from engine.vision.datasets.dataset import PLAIN
from engine.vision.metrics import coco
from engine.vision.metrics.errors.mistakes import (
    DUPLICATE,
    FALSE_ALARM,
    MISSED,
    POORLY_PLACED,
    WRONG_CLASS,
    Mistake,
)
from engine.vision.metrics.matched import MatchedImage, box_areas
from engine.vision.parts import Box, Finding

KINDS = MISSED, FALSE_ALARM, WRONG_CLASS, POORLY_PLACED, DUPLICATE
_MATCH_IOU = coco.IOU_THRESHOLDS[0]
_NEAR_IOU = 0.1
"""A detection whose IoU with every object of its class is below this is not poorly placed."""


class Fault(NamedTuple):
    """One mistake in a `MatchedImage`. A row of -1 means that there is none."""

    kind: str
    detection: int
    truth: int
    is_unfound: bool = False
    """Whether no correct detection matches the true object, so that a fix would find it."""


def nearest_objects(ious: Array, same_class: Array, counts: Array) -> tuple[Array, Array]:
    """Return the object that each detection was probably meant for or -1, and their IoU.

    That is the one that it overlaps most if they could match, and otherwise a near one of its own
    class. `counts` marks the objects that are not ignored.
    """
    if not counts.any():
        return np.full(len(ious), -1, np.int32), np.zeros(len(ious))
    ious = ious * counts
    can_match = ious.max(axis=1, keepdims=True) >= _MATCH_IOU
    ious = np.where(can_match, ious, ious * same_class)
    best = ious.max(axis=1)
    return np.where(best >= _NEAR_IOU, ious.argmax(axis=1), -1).astype(np.int32), best


def faults_of(image: MatchedImage, threshold: float) -> list[Fault]:
    """List an image's mistakes. An object with a wrong detection on it is not also missed."""
    detected, unfound = image.at_threshold(threshold)
    faults = []
    for row in detected:
        if image.partners[row] >= 0:
            continue
        truth = int(image.nearest[row])
        if truth < 0:
            kind = FALSE_ALARM
        elif image.nearest_ious[row] < _MATCH_IOU:
            kind = POORLY_PLACED
        elif image.truths[truth, 0] != image.detections["class"][row]:
            kind = WRONG_CLASS
        else:
            kind = DUPLICATE
        faults.append(Fault(kind, row, truth, truth in unfound))
    explained = {fault.truth for fault in faults}
    return faults + [Fault(MISSED, -1, row, True) for row in unfound if row not in explained]


def mistakes_of(
    image: MatchedImage, position: int, faults: Sequence[Fault], name: Callable[[int], str]
) -> Iterator[Mistake]:
    """Describe an image's faults. `position` is the image's, and `name` names a class."""
    for number, (kind, detection, truth, _) in enumerate(faults):
        true_name = predicted_name = ""
        true_box: Box | None = None
        predicted_box: Box | None = None
        if truth >= 0:
            index, *edges, _ = image.truths[truth].tolist()
            true_name = name(int(index))
            true_box = tuple(edges)
            area = image.areas[truth]
            severity = float(area / (image.size[0] * image.size[1]))
            summary = true_name
        if detection >= 0:
            index = int(image.detections["class"][detection])
            predicted_name = name(index)
            predicted_box = tuple(image.boxes[detection].tolist())
            severity = float(image.detections["score"][detection])
            summary = Finding(index, predicted_name, severity).caption
            if truth < 0:
                area = box_areas(image.boxes[detection, None])[0]
        if kind == WRONG_CLASS:
            summary = f"{true_name} taken for {summary}"
        elif kind == POORLY_PLACED:
            summary += f", IoU {image.nearest_ious[detection]:.2f}"
        yield Mistake(
            path=image.item.path,
            image=position,
            kind=kind,
            summary=summary,
            truth=true_name,
            predicted=predicted_name,
            severity=severity,
            class_index=int(index),
            true_box=true_box,
            predicted_box=predicted_box,
            image_size=image.size,
            figure=number,
            size_range=int(coco.size_range_of(area)),
        )


def f1_counts(image: MatchedImage, faults: Sequence[Fault], threshold: float) -> Array:
    """Return the numerator and the denominator of an image's F1, for each size range.

    A detection that is meant for an object has that object's size.
    """
    _, unfound = image.at_threshold(threshold)
    is_found = image.truths[:, 5] == PLAIN
    is_found[unfound] = False
    wrong_areas = image.areas[unfound].tolist()
    for _, detection, truth, _ in faults:
        if detection >= 0:
            own_area = box_areas(image.boxes[detection, None])[0]
            wrong_areas.append(own_area if truth < 0 else image.areas[truth])
    ranges = len(coco.SIZE_RANGES)
    found = 2 * np.bincount(coco.size_range_of(image.areas[is_found]), minlength=ranges)
    wrong = np.bincount(coco.size_range_of(np.array(wrong_areas)), minlength=ranges)
    return np.column_stack([found, found + wrong])


def costs_of(
    images: Sequence[MatchedImage], faults: Sequence[Sequence[Fault]], threshold: float
) -> dict[str, float]:
    """Return the mAP50 that would be gained by correcting each kind of fault alone.

    A wrong detection is removed. If it was the best one for an object that is not found, it becomes
    a hit with the same score. A missed object becomes a hit at the threshold.
    """
    detections = np.concatenate([image.detections for image in images])
    starts = np.cumsum([0, *(len(image.detections) for image in images)]).tolist()
    removed = {kind: np.zeros(len(detections), bool) for kind in KINDS}
    added: dict[tuple[str, int], list[float]] = defaultdict(list)
    for image, start, own_faults in zip(images, starts, faults, strict=False):
        corrected = set()
        for kind, detection, truth, is_unfound in own_faults:
            if detection >= 0:
                removed[kind][start + detection] = True
            if is_unfound and (kind, truth) not in corrected:
                corrected.add((kind, truth))
                score = image.detections["score"][detection] if detection >= 0 else threshold
                added[kind, int(image.truths[truth, 0])].append(score)
                if image.finders[truth] >= 0:  # It was found, but below the threshold.
                    removed[kind][start + image.finders[truth]] = True

    counting = [image.truths[image.truths[:, 5] == PLAIN, 0].astype(int) for image in images]
    classes, objects = np.unique(np.concatenate(counting), return_counts=True)
    is_counted = detections["ignored"] & 1 == 0
    gains = dict.fromkeys(KINDS, 0.0)
    for index, count in zip(classes.tolist(), objects.tolist(), strict=True):
        rows = np.flatnonzero((detections["class"] == index) & is_counted)
        rows = rows[np.argsort(-detections["score"][rows], kind="stable")]
        scores = detections["score"][rows]
        hits = detections["hits"][rows] & 1 == 1
        before = _average_precision(scores, hits, count)
        for kind in KINDS:
            is_kept = ~removed[kind][rows]
            new = np.array(added[kind, index], np.float32)
            new_hits = np.append(hits[is_kept], np.ones(len(new), bool))
            after = _average_precision(np.append(scores[is_kept], new), new_hits, count)
            gains[kind] += (after - before) / len(classes)
    return gains


def _average_precision(scores: Array, hits: Array, objects: int) -> float:
    ranked = hits[None, np.argsort(-scores, kind="stable")]
    return float(coco.average_precisions(ranked, np.zeros_like(ranked), objects)[0])
