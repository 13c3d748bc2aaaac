"""Mean IoU of semantic segmentation, over the pixels of all images together."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from engine.colours import class_colours
from engine.errors import InputError
from engine.graph.ops import Array, Shape, Size, show
from engine.vision.datasets.dataset import Item
from engine.vision.datasets.layouts.masks import read_mask
from engine.vision.display.figures import Area, Figure, Legend
from engine.vision.inputs.sources import Source
from engine.vision.metrics.confusion import confusion_of
from engine.vision.metrics.score import Case, ClassScore, Scorer, Tally
from engine.vision.outlines import rings_of
from engine.vision.parts import Regions
from engine.vision.parts.regions import MAX_DRAWN_CLASSES, is_background
from engine.vision.preprocessing.placement import Box
from engine.vision.results import Result

_VALUES = 2**16
"""The number of values that a pixel of a mask can have."""
_CROPPED_OFF = _VALUES - 1
"""The predicted class of a pixel that the network did not see."""


@dataclass(frozen=True, slots=True)
class SegmentedImage:
    item: Item
    size: Size
    pairs: Array
    """Rows of a true class, a predicted class, and the number of pixels that have both."""
    packed: bytes
    """The predicted classes at the network's resolution, compressed."""
    shape: Shape
    box: Box
    """The part of the image that the prediction covers."""


class RegionScorer(Scorer):
    """`mask_classes` gives the data set's class for each pixel value. Other values are ignored."""

    def __init__(
        self, names: Mapping[int, str], indices: Sequence[int], mask_classes: Mapping[int, int]
    ) -> None:
        super().__init__(names, indices)
        self.images: list[SegmentedImage] = []
        self._classes = np.full(_VALUES, -1)
        self._classes[list(mask_classes)] = self.indices[list(mask_classes.values())]

    def add(self, item: Item, result: Result) -> None:
        part = result.prediction.part(Regions) if result.prediction else None
        assert part and item.mask
        truth = self._classes[read_mask(item.mask)]
        predicted = part.images()["mask"]
        if truth.shape != predicted.shape:
            raise InputError(
                f"{item.mask.name} is {show(truth.shape[::-1])}, and its image {show(part.size)}."
            )
        unseen = predicted == np.iinfo(predicted.dtype).max
        predicted = np.where(unseen, _CROPPED_OFF, predicted.astype(int))
        codes, counts = np.unique((truth * _VALUES + predicted)[truth >= 0], return_counts=True)
        pairs = np.column_stack([*np.divmod(codes, _VALUES), counts])
        packed = zlib.compress(part.cells.astype(np.uint16).tobytes(), 1)
        self.images.append(
            SegmentedImage(item, part.size, pairs, packed, part.cells.shape, part.box)
        )

    def tally(self, folds: Array) -> Tally:
        images = self.images
        pairs = np.concatenate([image.pairs for image in images])
        ious = _ious(pairs)
        if not ious:
            raise InputError("None of the masks that could be scored has a class of the model's.")
        left_out = []
        if len(images) > 1:
            pair_folds = np.repeat(folds, [len(image.pairs) for image in images])
            left_out = [_mean(_ious(pairs[pair_folds != fold])) for fold in np.unique(folds)]
        cells = []
        for image in images:
            for truth in np.unique(image.pairs[:, 0]).tolist():
                own = image.pairs[image.pairs[:, 0] == truth]
                commonest = int(own[own[:, 2].argmax(), 1])
                cells.append((truth, commonest, Source(image.item.path)))
        counts = np.bincount([truth for truth, _, _ in cells], minlength=_VALUES)
        classes = (
            ClassScore(self.name(index), int(counts[index]), {"miou": iou})
            for index, iou in ious.items()
        )
        return Tally(
            metrics={"miou": _mean(ious)},
            classes=tuple(classes),
            left_out=tuple(left_out),
            confusion=confusion_of(
                cells, lambda index: "(cropped off)" if index == _CROPPED_OFF else self.name(index)
            ),
            cases=sorted(map(self._case, range(len(images))), key=lambda case: -case.badness),
        )

    def figures(self, index: int) -> tuple[list[Figure], list[Figure]]:
        image = self.images[index]
        assert image.item.mask
        predicted = np.frombuffer(zlib.decompress(image.packed), np.uint16).reshape(image.shape)
        try:
            truth = self._classes[read_mask(image.item.mask)]
        except InputError:  # The file was removed after it was scored.
            truth = np.full((1, 1), -1)
        colours = class_colours([*self._foreground(truth), *self._foreground(predicted)])

        def draw(cells: Array, box: Box) -> list[Figure]:
            classes = self._foreground(cells)[:MAX_DRAWN_CLASSES]
            areas = (Area(rings_of(cells == n, box), colours[n], n) for n in classes)
            return [*areas, *(Legend(self.name(n), colours[n]) for n in classes)]

        return draw(truth, (0, 0, *image.size)), draw(predicted, image.box)

    def _foreground(self, cells: Array) -> list[int]:
        return [n for n in np.unique(cells).tolist() if n >= 0 and not is_background(self.name(n))]

    def _case(self, index: int) -> Case:
        pairs = self.images[index].pairs
        wrong = pairs[pairs[:, 0] != pairs[:, 1], 2].sum() / max(pairs[:, 2].sum(), 1)
        text = f"{wrong:.1%} of the pixels wrong, mIoU {_mean(_ious(pairs)):.2f}"
        return Case(self.images[index].item.path, float(wrong), text, index)


def _ious(pairs: Array) -> dict[int, float]:
    """Return the IoU of every class that is true or predicted somewhere."""

    def per_class(classes: Array, pixels: Array) -> Array:
        return np.bincount(classes, pixels, _VALUES)[:_CROPPED_OFF]

    truths, predicted, pixels = pairs.T
    common = per_class(truths, np.where(truths == predicted, pixels, 0))
    union = per_class(truths, pixels) + per_class(predicted, pixels) - common
    return {n: float(common[n] / union[n]) for n in np.flatnonzero(union).tolist()}


def _mean(ious: Mapping[int, float]) -> float:
    return sum(ious.values()) / max(len(ious), 1)
