"""Reduce a pipeline's results to its final answers, which are scored like those of one model."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from engine.model import Model, Selection
from engine.vision.heads import class_count, predicted_parts
from engine.vision.parts import Boxes, Classes, Embedding, Finding, Landmarks, Part, Text
from engine.vision.parts.base import EVALUATION, named_classes
from engine.vision.predictions import Prediction
from engine.vision.results import Result
from engine.vision.stages.crops import cropped_classes
from engine.vision.stages.part import CropResult, NextStage

_Crops = Sequence[tuple[Finding, CropResult, Prediction]]
"""Detections, each with its crop's result and the final answer of the later stages for it."""


@dataclass(frozen=True)
class FinalAnswers:
    """Converts a model's results to the answers that are compared with the ground truth."""

    to_run: Model
    """The model with the selection that scoring needs, and without stages that do not count."""
    labelled: Model
    """The model whose head and labels describe the answers."""
    parts: tuple[type[Part], ...]
    """The types of the parts in an answer."""
    convert: Callable[[Result], Result] = lambda result: result
    notes: tuple[str, ...] = ()

    @property
    def class_count(self) -> int | None:
        """The number of classes, with any that the first stage adds to the last one's."""
        count = class_count(self.labelled)
        return count and max(count, len(self.labelled.head.labels))


def final_answers(model: Model, task: str, has_keypoints: bool = False) -> FinalAnswers:
    """Return how to score a model on a data set's task. A single model is scored as it is."""
    if not (model.then and predicted_parts(model)):
        return FinalAnswers(model, model, predicted_parts(model))
    inner = final_answers(model.then.model, task, has_keypoints)
    name = inner.labelled.name
    usual = replace(model.selection, most=1)
    usual = replace(usual, classes=model.cropping.classes or usual.classes)
    best = replace(EVALUATION, classes=usual.classes, most=1)
    names_objects = any(issubclass(part, Classes | Boxes) for part in inner.parts)

    def answers(
        selection: Selection, part: type[Part], make: Callable[[Result, _Crops], Part | None]
    ) -> FinalAnswers:
        convert = partial(_converted, selection, inner, make)
        return FinalAnswers(replace(model, selection=selection), inner.labelled, (part,), convert)

    if task == "text" and Text in inner.parts:
        note = f"An image's text is all the lines that {name} reads, in reading order."
        return replace(answers(model.selection, Text, _joined_text), notes=(note,))
    if task == "classes" and Classes in inner.parts:
        note = f"An image's class is the one that {name} gives to its best detection."
        return replace(answers(usual, Classes, partial(_of_best, Classes)), notes=(note,))
    if task == "classes" and Embedding in inner.parts:
        note = f"An image's embedding is the one that {name} gives to its best detection."
        return replace(answers(best, Embedding, partial(_of_best, Embedding)), notes=(note,))
    if task == "boxes" and has_keypoints and Landmarks in inner.parts:
        note = f"An image's landmarks are those that {name} finds in its best detection."
        return replace(answers(best, Landmarks, _best_landmarks), notes=(note,))
    if task in ("boxes", "classes") and names_objects:
        labelled, kept = _with_uncropped_classes(model, inner.labelled)
        relabel = partial(_relabelled, labelled.head.labels, kept)
        note = f"The labels are those of {name}. A score is the product of the stages' scores."
        selection = EVALUATION if task == "boxes" else model.selection
        return replace(answers(selection, Boxes, relabel), labelled=labelled, notes=(note,))
    first = replace(model, then=None)
    note = f"The data set has no truth for what {name} gives, so {model.name} is scored alone."
    return FinalAnswers(first, first, predicted_parts(first), notes=(note,))


def _converted(
    selection: Selection,
    inner: FinalAnswers,
    make: Callable[[Result, _Crops], Part | None],
    result: Result,
) -> Result:
    if not result.prediction:
        return result
    part = make(result, list(_crops(result, selection, inner)))
    if not part:
        return replace(result, prediction=None, error=f"Nothing is found in {result.source.name}.")
    return replace(result, prediction=Prediction((part,)))


def _crops(
    result: Result, selection: Selection, inner: FinalAnswers
) -> Iterator[tuple[Finding, CropResult, Prediction]]:
    """Yield the detections whose crops have an answer, best first."""
    stage = result.prediction.part(NextStage) if result.prediction else None
    for finding in result.findings(selection):
        crop = stage.of(finding) if stage else None
        if crop and (prediction := inner.convert(crop.result).prediction):
            yield finding, crop, prediction


def _of_best(kind: type[Part], result: Result, crops: _Crops) -> Part | None:
    if not crops and kind is Classes:  # That is a wrong answer, and not a failure.
        return Classes((), np.empty(0, np.int32), np.empty(0, np.float32))
    return crops[0][2].part(kind) if crops else None


def _best_landmarks(result: Result, crops: _Crops) -> Part | None:
    for _, crop, prediction in crops[:1]:
        landmarks = prediction.part(Landmarks)
        if landmarks and crop.transform:
            return replace(landmarks, points=crop.transform.points(landmarks.points[:, :2]))
    return None


def _joined_text(result: Result, crops: _Crops) -> Part:
    """Join the lines from top to bottom, and those that are side by side from left to right."""
    lines = []
    for finding, _, prediction in crops:
        text = prediction.part(Text)
        if text and text.text and finding.box:
            lines.append((finding.box, text))
    rows: list[list[tuple[tuple[float, ...], Text]]] = []
    for box, text in sorted(lines, key=lambda line: line[0][1] + line[0][3]):
        if not rows or (box[1] + box[3]) / 2 > rows[-1][0][0][3]:  # It starts a new row.
            rows.append([])
        rows[-1].append((box, text))
    ordered = [text for row in rows for _, text in sorted(row, key=lambda line: line[0][0])]
    score = min((text.score for text in ordered), default=0.0)
    return Text(" ".join(text.text.strip() for text in ordered), score)


def _with_uncropped_classes(first: Model, last: Model) -> tuple[Model, dict[int, int]]:
    """Add the first stage's classes that are not cropped to the last one's labels.

    Also return the index that each of those classes has there.
    """
    labels = list(last.head.labels)
    kept: dict[int, int] = {}
    cropped = cropped_classes(first)
    if not (cropped and labels):
        return last, kept
    for index, label in enumerate(first.head.labels):
        if index not in cropped:
            same = [] if label.isdecimal() else named_classes(last.head.labels, label)
            if len(same) != 1:
                labels.append(label)
            kept[index] = same[0] if len(same) == 1 else len(labels) - 1
    return replace(last, head=replace(last.head, labels=tuple(labels))), kept


def _relabelled(
    labels: tuple[str, ...], kept: dict[int, int], result: Result, crops: _Crops
) -> Part:
    """Return each box with its crop's best class, or the boxes within the crops."""
    assert result.prediction and result.size
    rows = []
    for finding in result.findings(EVALUATION) if kept else ():
        if finding.index in kept and finding.box:
            rows.append((kept[finding.index], finding.score, *finding.box))
    for finding, crop, prediction in crops:
        for found in prediction.select(replace(crop.result.selection, top=1)):
            box = crop.transform.box(found.box) if found.box and crop.transform else finding.box
            assert box
            rows.append((found.index, finding.score * found.score, *box))
    table = np.array(sorted(rows, key=lambda row: -row[1]), np.float32).reshape(-1, 6)
    indices = table[:, 0].astype(np.int32)
    return Boxes(labels, indices, table[:, 1], table[:, 2:], result.size, nms="none")
