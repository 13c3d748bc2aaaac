from pathlib import Path

import numpy as np
import pytest

from engine.model import Selection
from engine.tolerances import OTHER_ROUNDING, OTHER_VARIANT, SAME_ARITHMETIC
from engine.vision.agreement import compare_answers
from engine.vision.inputs.sources import Source
from engine.vision.parts import Boxes, Classes
from engine.vision.predictions import Prediction
from engine.vision.results import Result

SOURCE = Source(Path("a"))
PETS = "cat", "dog"


def detections(*rows, labels=PETS):
    """Each row is a class, a score, and the left edge of a box of 100 by 100 pixels."""
    indices, scores, lefts = np.array(rows).reshape(-1, 3).T
    corners = np.stack([lefts, 0 * lefts, lefts + 100, 0 * lefts + 100], 1)
    boxes = Boxes(labels, indices.astype(int), scores, corners, (999, 999))
    return Result(SOURCE, prediction=Prediction((boxes,)))


def classes(*scores, labels=PETS):
    part = Classes.ranked(labels, np.arange(len(scores)), np.array(scores))
    return Result(SOURCE, prediction=Prediction((part,)))


def differences(reference, other, tolerance):
    return list(compare_answers(reference, other, tolerance, Selection()).differences)


@pytest.mark.parametrize(
    ("rows", "phrases"),
    [
        ([(1, 0.7, 10), (0, 0.24, 500)], []),
        ([(1, 0.7, 0)], ["loses dog 0.26"]),
        ([(0, 0.8, 0), (0, 0.3, 500)], ["loses cat 0.90", "adds Dog 0.80"]),
        ([], ["loses cat 0.90", "loses dog 0.26"]),
    ],
)
def test_variants_match_boxes_by_label_with_a_margin_at_the_threshold(rows, phrases):
    before = detections((0, 0.9, 0), (1, 0.26, 500))
    after = detections(*rows, labels=("Dog", "Cat"))
    assert differences(before, after, OTHER_VARIANT) == phrases


@pytest.mark.parametrize(
    ("tolerance", "largest_shift"),
    [(SAME_ARITHMETIC, 5), (OTHER_ROUNDING, 17), (OTHER_VARIANT, 33)],
)
def test_each_tolerance_lets_a_box_move_so_far(tolerance, largest_shift):
    before = detections((0, 0.9, 0))
    assert differences(before, detections((0, 0.9, largest_shift)), tolerance) == []
    moved = detections((0, 0.9, largest_shift + 1))
    assert differences(before, moved, tolerance) == ["loses cat 0.90", "adds cat 0.90"]


def test_verifying_ignores_a_box_at_the_threshold_and_which_candidate_survives():
    before = detections((0, 0.9, 0), (0, 0.89, 20), (1, 0.26, 500))
    after = detections((0, 0.9, 20), (0, 0.89, 0), (1, 0.1, 500))
    assert differences(before, after, SAME_ARITHMETIC) == []
    assert differences(before, after, OTHER_VARIANT) == ["loses dog 0.26"]


def test_one_box_cannot_stand_for_two():
    two = detections((0, 0.9, 0), (0, 0.8, 60))
    assert differences(two, detections((0, 0.9, 30)), OTHER_VARIANT) == ["loses cat 0.80"]


def test_a_near_tie_of_top_classes_counts_only_between_variants():
    dog = classes(0.4, 0.6)
    assert differences(classes(0.505, 0.495), dog, SAME_ARITHMETIC) == []
    assert differences(classes(0.6, 0.4), dog, SAME_ARITHMETIC) == ["cat becomes dog"]
    assert differences(classes(0.5, 0.5), dog, OTHER_VARIANT) == ["cat becomes dog"]


def test_two_classes_with_one_name_are_told_apart():
    cranes = "crane", "crane"
    before, after = classes(0.9, 0.1, labels=cranes), classes(0.1, 0.9, labels=cranes)
    assert differences(before, after, SAME_ARITHMETIC) == ["crane becomes crane"]


def test_only_confident_answers_are_counted_as_retained():
    def counts(reference, other):
        agreement = compare_answers(reference, other, OTHER_VARIANT, Selection())
        return agreement.retained, agreement.confident

    before = detections((0, 0.9, 0), (1, 0.6, 200), (1, 0.3, 500))
    assert counts(before, detections((0, 0.4, 0), (1, 0.24, 200))) == (1, 2)
    assert counts(classes(0.9, 0.1), classes(0.1, 0.9)) == (0, 1)
    assert counts(classes(0.6, 0.4), classes(0.1, 0.9)) == (0, 0)


def test_a_nan_in_any_raw_output_is_a_difference():
    ones = np.ones(3, np.float32)
    before = Result(SOURCE, outputs={"a": ones, "b": ones})
    after = Result(SOURCE, outputs={"a": ones, "b": ones * np.nan})
    assert differences(before, before, OTHER_VARIANT) == []
    assert differences(before, after, OTHER_VARIANT) != []


def test_answers_of_different_kinds_are_not_compared():
    assert compare_answers(classes(1, 0), detections(), OTHER_VARIANT, Selection()) is None
