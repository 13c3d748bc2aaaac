"""Mean IoU of semantic segmentation, over the pixels of all images together."""

import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from engine.colours import VERMILION, class_colours, rgb
from engine.errors import InputError
from engine.graph.ops import Array, Shape, Size, show
from engine.vision.datasets.dataset import Item
from engine.vision.datasets.layouts.masks import read_mask
from engine.vision.display.figures import Area, Figure, Legend
from engine.vision.inputs.sources import Source
from engine.vision.metrics.confusion import confusion_of
from engine.vision.metrics.errors.mistakes import (
    FALSE_ALARM,
    MISSED,
    POORLY_PLACED,
    WRONG_CLASS,
    Diagnosis,
    Mistake,
)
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
_GOOD_IOU = 0.5
_SMALLEST_FALSE_ALARM = 0.01
"""An absent class is a false alarm if it is predicted on this fraction of an image."""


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

    def diagnose(self, tally: Tally) -> Diagnosis:
        mistakes = [each for index in range(len(self.images)) for each in self._mistakes(index)]
        counts = []
        for image in self.images:
            ious = _ious(image.pairs)
            counts.append((sum(ious.values()), len(ious)))
        kinds = MISSED, FALSE_ALARM, WRONG_CLASS, POORLY_PLACED
        return Diagnosis(kinds, mistakes, "IoU", np.array(counts))

    def _mistakes(self, index: int) -> Iterator[Mistake]:
        """Yield a mistake for each class of an image whose IoU is below `_GOOD_IOU`."""
        image = self.images[index]
        truths, predicted, pixels = image.pairs.T
        mistake = partial(Mistake, image.item.path, index)
        taken_for = set()
        ious = {n: iou for n, iou in _ious(image.pairs).items() if not is_background(self.name(n))}
        for number, iou in ious.items():
            is_own = truths == number
            if iou >= _GOOD_IOU or not is_own.any():
                continue
            name = self.name(number)
            fraction = float(pixels[is_own].sum() / pixels.sum())
            commonest = int(predicted[is_own][pixels[is_own].argmax()])
            if commonest == number:
                kind, summary, other = POORLY_PLACED, f"{name}, IoU {iou:.2f}", name
            elif commonest in ious:
                other = self.name(commonest)
                kind, summary = WRONG_CLASS, f"{name} taken for {other}"
                taken_for.add(commonest)
            else:
                kind, summary, other = MISSED, name, ""
            yield mistake(kind, summary, name, other, fraction, commonest if other else None)
        for number in sorted(ious.keys() - taken_for - set(truths.tolist())):
            name = self.name(number)
            fraction = float(pixels[predicted == number].sum() / pixels.sum())
            if fraction >= _SMALLEST_FALSE_ALARM:
                summary = f"{name} on {fraction:.0%} of the image"
                yield mistake(FALSE_ALARM, summary, "", name, fraction, number)

    def marked(self, index: int) -> list[Figure]:
        """Draw the pixels that have the wrong class."""
        import cv2

        image = self.images[index]
        truth, predicted = self._maps(image)
        left, top, right, bottom = map(round, image.box)
        seen = truth[top:bottom, left:right]
        if not seen.size:
            return []
        resized = cv2.resize(predicted, seen.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
        rings = rings_of((seen >= 0) & (seen != resized), image.box)
        return [Area(rings, rgb(VERMILION), 0), Legend("wrong pixels", rgb(VERMILION))]

    def _maps(self, image: SegmentedImage) -> tuple[Array, Array]:
        """Return an image's true classes, and the predicted ones at the network's resolution."""
        assert image.item.mask
        predicted = np.frombuffer(zlib.decompress(image.packed), np.uint16).reshape(image.shape)
        try:
            return self._classes[read_mask(image.item.mask)], predicted
        except InputError:  # The file was removed after it was scored.
            return np.full((1, 1), -1), predicted

    def figures(self, index: int) -> tuple[list[Figure], list[Figure]]:
        image = self.images[index]
        truth, predicted = self._maps(image)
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
