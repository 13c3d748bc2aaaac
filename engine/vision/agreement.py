"""Decide whether two runs give the same answer for one input. This needs no true labels.

Verification, the comparison with other runtimes and the comparison of variants all use
`compare_answers`. They differ only in the row of `engine.tolerances` that they pass.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from engine.graph.suppression import overlaps
from engine.model import Selection
from engine.tolerances import (
    RUINED_OUTPUT_LIMIT,
    SAME_OUTPUT_LIMIT,
    AnswerTolerance,
    largest_error,
)
from engine.vision.datasets.matching import plain
from engine.vision.parts import Boxes, Classes, Finding
from engine.vision.parts.base import own_thresholds
from engine.vision.predictions import Prediction
from engine.vision.results import Result

CONFIDENT_BOX_SCORE = 0.5
CONFIDENT_CLASS_RATIO = 2.0
"""A top class is confident if it scores at least this many times as much as the second."""
_RIVAL_IOU = 0.7
"""Candidates that overlap by more than this are taken to describe the same object."""


@dataclass(frozen=True)
class Agreement:
    """How a run's answer differs from the reference's."""

    differences: tuple[str, ...]
    """A phrase for each difference, such as "loses dog 0.81". It is empty if they agree."""
    confident: int
    """The number of the reference's confident answers.

    An answer is a box, a top class, or for other tasks the whole output.
    """
    retained: int
    """How many of those confident answers the other run also gives."""


def compare_answers(
    reference: Result, other: Result, tolerance: AnswerTolerance, selection: Selection
) -> Agreement | None:
    """Compare two results for one input. Return None if they are not of the same kind."""
    if reference.error and other.error:
        return None
    if reference.error or other.error:
        return Agreement(("it fails in one of them",), 0 if reference.error else 1, 0)

    expected = reference.prediction
    actual = other.prediction
    if not (expected and actual and expected.parts):
        return _compare_raw_outputs(reference, other)
    if not actual.parts or expected.parts[0].noun != actual.parts[0].noun:
        return None

    differences = actual.differences(expected, tolerance)
    if expected.part(Boxes):
        agreement = _compare_boxes(expected, actual, tolerance, selection)
    elif expected.part(Classes):
        agreement = _compare_top_class(expected, actual, tolerance, selection)
    else:
        error = _output_error(reference, other)
        is_ruined = bool(differences) if error is None else error > RUINED_OUTPUT_LIMIT
        agreement = Agreement((), 1, 0 if is_ruined else 1)
    return replace(agreement, differences=(*agreement.differences, *differences))


def match_boxes(
    wanted: Sequence[Finding],
    offered: Sequence[Finding],
    tolerance: AnswerTolerance,
    same_labels: bool,
) -> list[Finding | None]:
    """Return the offered box that is the same object as each wanted box, or None if none is.

    The wanted boxes choose in their order, and an offered box is used only once.
    """
    offered_boxes = _corners(offered)
    is_free = np.ones(len(offered), bool)
    matches: list[Finding | None] = []
    for finding in wanted:
        box = np.array(finding.box)
        ious = overlaps(box, offered_boxes)
        shifts = np.abs(offered_boxes - box).max(axis=1)
        is_close = (ious >= tolerance.box_iou) | (shifts <= tolerance.box_pixels)
        indices = [
            index
            for index in np.flatnonzero(is_close & is_free).tolist()
            if _is_same_class(finding, offered[index], same_labels)
        ]
        if indices:
            best = max(indices, key=ious.__getitem__)
            is_free[best] = False
            matches.append(offered[best])
        else:
            matches.append(None)
    return matches


def _compare_boxes(
    expected: Prediction, actual: Prediction, tolerance: AnswerTolerance, selection: Selection
) -> Agreement:
    lenient = selection.with_thresholds_mapped(lambda x: max(x - tolerance.threshold_margin, 0))
    must_match_margin = 0.0
    if tolerance.any_candidate:
        lenient = replace(lenient, iou=1)
        must_match_margin = tolerance.threshold_margin
    own = own_thresholds(_labels(expected), selection)

    def passes(finding: Finding, margin: float = 0.0) -> bool:
        return finding.score > own.get(finding.index, selection.threshold) + margin

    same_labels = _labels(expected) == _labels(actual)

    expected_boxes = expected.select(selection)
    actual_boxes = actual.select(selection)
    expected_candidates = expected.select(lenient)
    expected_matches = match_boxes(expected_boxes, actual.select(lenient), tolerance, same_labels)
    actual_matches = match_boxes(actual_boxes, expected_candidates, tolerance, same_labels)
    expected_pairs = list(zip(expected_boxes, expected_matches, strict=True))
    actual_pairs = list(zip(actual_boxes, actual_matches, strict=True))

    differences = [
        f"{verb} {finding.caption}"
        for verb, pairs in (("loses", expected_pairs), ("adds", actual_pairs))
        for finding, match in pairs
        if match is None and passes(finding, must_match_margin)
    ]

    # Either run may prefer another of an object's candidates, so a mask or a pose has changed
    # only if it differs from that of every such candidate.
    listed = [candidate for candidate in expected_candidates if passes(candidate)]
    listed_boxes = _corners(listed)
    for finding, match in actual_pairs:
        nearby = np.flatnonzero(overlaps(np.array(finding.box), listed_boxes) > _RIVAL_IOU)
        rivals = [listed[i] for i in nearby if _is_same_class(finding, listed[i], same_labels)]
        if match and not rivals:
            rivals = [match]
        phrases = (actual.object_difference(finding, expected, each, tolerance) for each in rivals)
        first_phrase = next(phrases, "")
        if first_phrase and all(phrases):
            differences.append(f"{finding.caption} {first_phrase}")

    confident = [match for finding, match in expected_pairs if finding.score >= CONFIDENT_BOX_SCORE]
    retained = [match for match in confident if match and passes(match)]
    return Agreement(tuple(differences), len(confident), len(retained))


def _compare_top_class(
    expected: Prediction, actual: Prediction, tolerance: AnswerTolerance, selection: Selection
) -> Agreement:
    leaders = expected.select(replace(selection, top=2))
    actual_leaders = actual.select(replace(selection, top=1))
    if not (leaders and actual_leaders):
        return Agreement((), 0, 0)
    best = leaders[0]
    actual_best = actual_leaders[0]
    second_score = leaders[1].score if len(leaders) > 1 else 0.0
    confident = 1 if best.score >= CONFIDENT_CLASS_RATIO * second_score else 0
    same_labels = _labels(expected) == _labels(actual)
    if _is_same_class(best, actual_best, same_labels):
        return Agreement((), confident, confident)

    classes = expected.part(Classes)
    assert classes
    near_ties = [
        finding
        for finding in expected.select(replace(selection, top=len(classes.scores)))
        if finding.score > best.score - tolerance.top_class_margin
    ]
    if any(_is_same_class(finding, actual_best, same_labels) for finding in near_ties):
        return Agreement((), confident, 0)
    return Agreement((f"{best.label} becomes {actual_best.label}",), confident, 0)


def _compare_raw_outputs(reference: Result, other: Result) -> Agreement | None:
    error = _output_error(reference, other)
    if error is None:
        return None
    differences = () if error <= SAME_OUTPUT_LIMIT else (f"the outputs differ by {error:.1%}",)
    return Agreement(differences, 1, 1 if error <= RUINED_OUTPUT_LIMIT else 0)


def _output_error(reference: Result, other: Result) -> float | None:
    """Return the error of the worst output, or None if the outputs are gone or of other shapes."""
    shapes = [output.shape for output in reference.outputs.values()]
    if not shapes or shapes != [output.shape for output in other.outputs.values()]:
        return None
    return largest_error(other.outputs.values(), reference.outputs.values())


def _corners(findings: Sequence[Finding]) -> np.ndarray:
    return np.array([finding.box for finding in findings], float).reshape(-1, 4)


def _labels(prediction: Prediction) -> tuple[str, ...]:
    part = prediction.part(Boxes) or prediction.part(Classes)
    return part.labels if part else ()


def _is_same_class(a: Finding, b: Finding, same_labels: bool) -> bool:
    """Compare by index, or by name if the two models have different lists of labels."""
    is_unlabelled = a.label == str(a.index) or b.label == str(b.index)
    if same_labels or is_unlabelled:
        return a.index == b.index
    return plain(a.label.split(",")[0]) == plain(b.label.split(",")[0])
