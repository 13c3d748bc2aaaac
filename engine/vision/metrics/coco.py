"""COCO's rules for matching detections to true objects, and its average precision.

pycocotools wants every detection of a data set as a dictionary, which takes gigabytes for 5,000
images. These functions take one image or one class at a time. Tests hold them to pycocotools.
"""

from typing import NamedTuple

import numpy as np

from engine.graph.ops import Array

IOU_THRESHOLDS = np.linspace(0.5, 0.95, 10)
RECALL_LEVELS = np.linspace(0, 1, 101)
SIZE_RANGES = {"small": (0, 32**2), "medium": (32**2, 96**2), "large": (96**2, 1e10)}
"""The least and the greatest area in pixels. An area on a bound belongs to both ranges."""
_EVERY_THRESHOLD = (1 << len(IOU_THRESHOLDS)) - 1


class Matches(NamedTuple):
    """The outcome of each detection. Bit n of a mask stands for `IOU_THRESHOLDS[n]`."""

    hits: Array
    """A mask of the thresholds at which the detection matches an object that counts."""
    ignored: Array
    """A mask of the thresholds at which it matches an ignored object instead."""
    partners: Array
    """The index of the object that it hits at the lowest threshold, or -1."""


def match(ious: Array, ignored: Array, crowds: Array) -> Matches:
    """Match the detections of one image to its true objects, at every threshold at once.

    `ious` has a row for each detection, best score first, and a column for each object. It is 0
    where their classes differ. `ignored` and `crowds` mark objects. Each detection takes the free
    object that it overlaps most, and an ignored one only if there is no other. A crowd stays free.
    """
    detections, objects = np.nonzero(ious >= IOU_THRESHOLDS[0])
    overlaps = ious[detections, objects]
    # Of two objects with equal overlap, pycocotools takes the later one.
    order = np.lexsort((-objects, -overlaps, ignored[objects], detections))
    reached = (1 << np.searchsorted(IOU_THRESHOLDS, overlaps, "right")) - 1
    pairs = np.column_stack([detections, objects, reached])[order]

    found = Matches(
        hits=np.zeros(len(ious), np.uint16),
        ignored=np.zeros(len(ious), np.uint16),
        partners=np.full(len(ious), -1, np.int32),
    )
    free_detections = [_EVERY_THRESHOLD] * len(ious)
    free_objects = [_EVERY_THRESHOLD] * len(ignored)
    for detection, truth, thresholds in pairs.tolist():
        thresholds &= free_detections[detection] & free_objects[truth]
        if not thresholds:
            continue
        free_detections[detection] &= ~thresholds
        if not crowds[truth]:
            free_objects[truth] &= ~thresholds
        if ignored[truth]:
            found.ignored[detection] |= thresholds
        else:
            found.hits[detection] |= thresholds
            if thresholds & 1:
                found.partners[detection] = truth
    return found


def match_by_size(
    ious: Array, ignored: Array, crowds: Array, areas: Array, detection_areas: Array
) -> tuple[Array, Array]:
    """Return the `hits` and the `ignored` of `Matches`, with a column for each size range.

    Objects of other sizes are ignored, and so is a detection of another size that matches nothing.
    """
    hits = np.zeros((len(ious), len(SIZE_RANGES)), np.uint16)
    skipped = np.zeros_like(hits)
    for column, size in enumerate(SIZE_RANGES):
        found = match(ious, ignored | ~has_size(areas, size), crowds)
        unmatched = _EVERY_THRESHOLD & ~found.hits
        hits[:, column] = found.hits
        skipped[:, column] = np.where(has_size(detection_areas, size), found.ignored, unmatched)
    return hits, skipped


def has_size(areas: Array, size: str) -> Array:
    """Return which areas lie in one of the `SIZE_RANGES`."""
    least, greatest = SIZE_RANGES[size]
    return (least <= areas) & (areas <= greatest)


def size_range_of(areas: Array) -> Array:
    """Return the index of the first of the `SIZE_RANGES` that holds each area."""
    return np.searchsorted(SIZE_RANGES["medium"], areas)


def unpack(masks: Array) -> Array:
    """Turn the masks of `Matches` into truth values, with a row for each threshold."""
    bits = 1 << np.arange(len(IOU_THRESHOLDS), dtype=np.uint16)
    return (masks & bits[:, None]) > 0


def average_precisions(hits: Array, ignored: Array, objects: int) -> Array:
    """Return the average precision of one class at each threshold.

    `hits` and `ignored` are unpacked, with the detections of all images sorted best score first.
    """
    averages = []
    for hit, skipped in zip(hits, ignored, strict=True):
        ranks = np.flatnonzero(hit[~skipped]) + 1
        found = np.arange(1, len(ranks) + 1)
        averages.append(_area_under(found / objects, found / ranks))
    return np.array(averages)


def without_each_fold(hits: Array, ignored: Array, folds: Array, objects: Array) -> Array:
    """Return one class's AP over all thresholds, with each fold of images left out in turn.

    `folds` gives each detection's fold, and `objects` counts the true objects in each fold. The
    result is NaN for a fold that holds all of them.
    """
    fold_count = len(objects)
    remaining = objects.sum() - objects
    total = np.zeros(fold_count)
    for hit, skipped in zip(hits, ignored, strict=True):
        hit_count = np.count_nonzero(hit)
        if not hit_count:
            continue
        # Precision matters only at the hits, so count each fold's detections up to each hit.
        cells = (np.cumsum(hit) - hit) * fold_count + folds
        table = np.bincount(cells[~skipped], minlength=(hit_count + 1) * fold_count)
        in_fold = table.reshape(-1, fold_count)[:hit_count].cumsum(axis=0)
        outside_fold = in_fold.sum(axis=1, keepdims=True) - in_fold
        found = (folds[hit, None] != np.arange(fold_count)).cumsum(axis=0)
        envelope = _envelope(found / outside_fold.clip(1))
        for fold in np.flatnonzero(remaining):
            levels = np.searchsorted(found[:, fold] / remaining[fold], RECALL_LEVELS)
            total[fold] += envelope[levels, fold].mean()
    return np.where(remaining, total / len(IOU_THRESHOLDS), np.nan)


def _area_under(recall: Array, precision: Array) -> float:
    return float(_envelope(precision)[np.searchsorted(recall, RECALL_LEVELS)].mean())


def _envelope(precision: Array) -> Array:
    """Return the best precision at or after each hit, and then 0 for a recall that is never met."""
    best = np.maximum.accumulate(precision[::-1])[::-1]
    return np.concatenate([best, np.zeros((1, *precision.shape[1:]))])
