"""Choose a score threshold for each of a detector's classes."""

from dataclasses import replace

import numpy as np

from engine.graph.ops import Array
from engine.model import Model, Selection
from engine.vision.metrics.errors.analysis import Analysis
from engine.vision.parts.base import label_of, named_classes

FEWEST_OBJECTS = 10
"""The best threshold of a class with fewer objects would be mostly chance."""


def best_position(f1: Array, common: int) -> int:
    """Return the position of the best F1 on a curve.

    Among equally good ones, `common` is preferred. Otherwise it is the middle one, which leaves the
    most room for other images.
    """
    best = np.flatnonzero(np.isclose(f1, f1.max(), rtol=0, atol=1e-9))
    return common if common in best else int(best[len(best) // 2])


def with_best_thresholds(model: Model, common: float, analysis: Analysis) -> Selection:
    """Return the model's selection with each class's best threshold, and `common` for the rest."""
    labels = model.head.labels
    thresholds = []
    for each in analysis.thresholds:
        label = label_of(labels, each.index)
        is_unique = named_classes(labels, label) == [each.index]
        thresholds.append((label if is_unique else str(each.index), each.threshold))
    return replace(model.selection, threshold=common, thresholds=tuple(thresholds))
