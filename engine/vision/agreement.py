"""How two variants' answers to one input differ. It needs no true labels."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from engine.graph.reference import relative_error
from engine.graph.suppression import overlaps
from engine.model import Selection
from engine.vision.datasets.matching import plain
from engine.vision.parts.base import SCORE_MARGIN, Finding
from engine.vision.results import Result

SAME_OBJECT_IOU = 0.5
SAME_OUTPUT = 0.01
"""The relative L2 error up to which raw outputs count as the same."""
RUINED_OUTPUT = 0.5
"""The relative L2 error from which a map or a raw output no longer resembles the right one."""
CONFIDENT_BOX = 0.5
CONFIDENT_RATIO = 2.0
"""A top class is confident if it scores this many times as much as the next."""


def differences(a: Result, b: Result, selection: Selection) -> list[str] | None:
    """What `b` loses, adds or changes, as phrases. None if the two cannot be compared.

    Classes are matched by label. A box that only just crossed the threshold is no difference.
    """
    if a.error or b.error:
        return None if a.error and b.error else ["it fails in one of them"]
    if not (a.prediction and b.prediction and a.prediction.parts):
        return _of_outputs(a, b)
    if [part.noun for part in a.prediction.parts[:1]] != [p.noun for p in b.prediction.parts[:1]]:
        return None
    if a.prediction.parts[0].dense:
        return list(b.prediction.changes(a.prediction, rounded=True))
    lenient = replace(selection, threshold=max(selection.threshold - SCORE_MARGIN, 0))
    ours, theirs = a.findings(lenient), b.findings(lenient)
    if ours and theirs and not ours[0].box:
        same = _same_class(ours[0], theirs[0])
        return [] if same else [f"{ours[0].label} becomes {theirs[0].label}"]
    lost, new, pairs = _matched(ours, theirs)
    ways = ((f, a.prediction.difference(f, b.prediction, twin, True)) for f, twin in pairs)
    return [
        *_phrases("loses", lost, selection.threshold),
        *_phrases("adds", new, selection.threshold),
        *(f"{found.caption} {how}" for found, how in ways if how),
    ]


def retained(a: Result, b: Result, selection: Selection) -> tuple[int, int]:
    """Return how many of `a`'s confident answers `b` also gives, and how many there are.

    An answer is a top class, a box, or for other tasks the whole output.
    """
    if a.error or b.error:
        return 0, int(not a.error)
    if not (a.prediction and a.prediction.parts) or a.prediction.parts[0].dense:
        errors = map(relative_error, b.outputs.values(), a.outputs.values())
        return int(max(errors) <= RUINED_OUTPUT), 1
    ours, theirs = a.findings(selection), b.findings(selection)
    if ours and not ours[0].box:
        runner_up = ours[1].score if ours[1:] else 0.0
        if ours[0].score < CONFIDENT_RATIO * runner_up:
            return 0, 0
        return int(bool(theirs) and _same_class(ours[0], theirs[0])), 1
    confident = [found for found in ours if found.score >= CONFIDENT_BOX]
    return len(_matched(confident, theirs)[2]), len(confident)


def _same_class(a: Finding, b: Finding) -> bool:
    if a.label == str(a.index) or b.label == str(b.index):  # One has no labels.
        return a.index == b.index
    return plain(a.label.split(",")[0]) == plain(b.label.split(",")[0])


def _matched(
    ours: Sequence[Finding], theirs: Sequence[Finding]
) -> tuple[list[Finding], list[Finding], list[tuple[Finding, Finding]]]:
    """What only we have, what only they have, and the pairs."""
    pairs = []
    boxes, free, lost = np.array([f.box for f in theirs]), np.ones(len(theirs), bool), []
    for found in ours:
        overlap = overlaps(np.array(found.box), boxes) * free if theirs else np.zeros(0)
        near = np.flatnonzero(overlap >= SAME_OBJECT_IOU).tolist()
        if twins := [n for n in near if _same_class(found, theirs[n])]:
            free[best := max(twins, key=overlap.__getitem__)] = False
            pairs.append((found, theirs[best]))
        else:
            lost.append(found)
    return lost, [found for found, is_free in zip(theirs, free, strict=True) if is_free], pairs


def _phrases(verb: str, findings: Sequence[Finding], threshold: float) -> Iterator[str]:
    return (f"{verb} {found.caption}" for found in findings if found.score > threshold)


def _of_outputs(a: Result, b: Result) -> list[str] | None:
    shapes = [[output.shape for output in result.outputs.values()] for result in (a, b)]
    if not shapes[0] or shapes[0] != shapes[1]:
        return None
    error = max(map(relative_error, b.outputs.values(), a.outputs.values()))
    return [] if error <= SAME_OUTPUT else [f"the outputs differ by {error:.1%}"]
