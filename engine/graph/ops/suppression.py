"""The non-maximum suppression operator."""

from dataclasses import dataclass

import numpy as np

from engine.graph.ops.base import Array, Op, Shape, require, show
from engine.graph.suppression import select_per_class
from engine.graph.types import FLOAT, INT32, TensorType

MAX_BOXES = 100_000


@dataclass(frozen=True, eq=False)
class NonMaxSuppression(Op):
    """Keeps the best boxes that no better box of the same class overlaps.

    Its inputs are corners of batch x N x 4 and scores of batch x classes x N. Its outputs have
    fixed shapes, so that any layer can follow it:

    - the boxes, batch x `max_boxes` x 4
    - their classes, batch x `max_boxes`
    - their scores, batch x `max_boxes`
    - how many boxes were found, one number for each item of the batch
    - their indices among the N inputs, batch x `max_boxes`

    The boxes are sorted by score. The rows after the last one are zeros.
    """

    max_boxes: int
    max_per_class: int
    iou_threshold: float
    score_threshold: float
    """Only boxes with a higher score compete."""
    candidates: int | None = None
    """If it is set, only this many of each class's best boxes compete."""
    by_class: bool = False
    """Whether the boxes that are kept are sorted by class first."""
    class_agnostic: bool = False
    """Whether each box has only its best class, and suppresses boxes of any class."""

    @property
    def exact_inputs(self) -> tuple[int, ...]:
        return 0, 1

    def has_kernel(self, *inputs: Shape) -> bool:
        """Return whether it has one class, as in the first stage of a two-stage detector."""
        return inputs[1][1] == 1 and not self.candidates

    def flops(self, *inputs: Shape) -> int:
        return 0

    def shape(self, *inputs: Shape) -> Shape:
        boxes, scores = inputs
        fits = len(scores) == 3 and boxes == (scores[0], scores[2], 4)
        require(fits, f"boxes of {show(boxes)} do not go with scores of {show(scores)}")
        require(0 < self.max_boxes <= MAX_BOXES, f"it may keep from 1 to {MAX_BOXES:,} boxes")
        require(not (self.by_class and self.class_agnostic), "it cannot sort such boxes by class")
        return scores[0], self.max_boxes, 4

    def shapes(self, *inputs: Shape) -> tuple[Shape, ...]:
        boxes = self.shape(*inputs)
        return boxes, boxes[:2], boxes[:2], boxes[:1], boxes[:2]

    def types(self, *inputs: TensorType) -> tuple[TensorType, ...]:
        return FLOAT, INT32, FLOAT, INT32, INT32

    def reference(self, *inputs: Array) -> Array:
        return self.references(*inputs)[0]

    def references(self, *inputs: Array) -> tuple[Array, ...]:
        all_boxes, all_scores = inputs
        shapes = self.shapes(all_boxes.shape, all_scores.shape)
        boxes, classes, scores, counts, indices = (np.zeros(s, all_boxes.dtype) for s in shapes)
        for item in range(len(all_boxes)):
            kept_classes, kept_indices = self._select(all_boxes[item], all_scores[item])
            count = len(kept_indices)
            counts[item] = count
            boxes[item, :count] = all_boxes[item, kept_indices]
            classes[item, :count] = kept_classes
            scores[item, :count] = all_scores[item, kept_classes, kept_indices]
            indices[item, :count] = kept_indices
        return boxes, classes, scores, counts, indices

    def _select(self, boxes: Array, scores: Array) -> tuple[Array, Array]:
        """Return the classes and indices of one item's boxes, in the order of the outputs."""
        classes, indices = select_per_class(
            boxes,
            scores.max(axis=0, keepdims=True) if self.class_agnostic else scores,
            self.iou_threshold,
            self.score_threshold,
            min(self.max_per_class, self.max_boxes),
            self.candidates,
        )
        if self.class_agnostic:
            classes = scores[:, indices].argmax(axis=0)
        best = np.argsort(-scores[classes, indices], kind="stable")[: self.max_boxes]
        if self.by_class:
            best = np.sort(best)
        return classes[best], indices[best]
