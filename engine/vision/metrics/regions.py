"""Mean IoU over all pictures' pixels together."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from engine.colours import class_colours
from engine.errors import InputError
from engine.graph.ops import Array, Shape, show
from engine.vision.accuracy import confusion_of
from engine.vision.datasets.dataset import Item
from engine.vision.datasets.masks import IGNORED, read_mask
from engine.vision.figures import Area, Figure, Legend
from engine.vision.metrics.score import FOLDS, Case, ClassScore, Scorer, Tally
from engine.vision.outlines import rings_of
from engine.vision.parts import Regions
from engine.vision.parts.regions import MOST_DRAWN, is_background
from engine.vision.placement import Box
from engine.vision.results import Result
from engine.vision.sources import Source

_MANY = 2**16


@dataclass(frozen=True, slots=True)
class _Picture:
    item: Item
    pairs: Array
    """Rows of a true class, a predicted one, and their pixels."""
    answer: tuple[bytes, Shape, Box]
    """Its cells, compressed."""
    size: tuple[int, int]


class RegionScorer(Scorer):
    """`values` are those that the masks have for the data set's classes, if not their numbers."""

    def __init__(
        self, names: Mapping[int, str], indices: Sequence[int], values: Sequence[int]
    ) -> None:
        super().__init__(names, indices)
        self._pictures: list[_Picture] = []
        self._classes = np.full(_MANY, -1)
        self._classes[list(values or range(len(indices)))] = indices
        self._classes[IGNORED] = self._classes[IGNORED] if values else -1

    def add(self, item: Item, result: Result) -> None:
        part = result.prediction.part(Regions) if result.prediction else None
        assert part and item.mask
        truth, said = self._classes[read_mask(item.mask)], part.pictures()["mask"]
        if truth.shape != said.shape:
            sizes = show(truth.shape[::-1]), show(part.size)
            raise InputError("{} is {}, and its picture {}.".format(item.mask.name, *sizes))
        said = np.where(said == np.iinfo(said.dtype).max, _MANY - 1, said.astype(int))
        codes, counts = np.unique((truth * _MANY + said)[truth >= 0], return_counts=True)
        answer = (
            zlib.compress(part.cells.astype(np.uint16).tobytes(), 1),
            part.cells.shape,
            part.box,
        )
        pairs = np.column_stack([*np.divmod(codes, _MANY), counts])
        self._pictures.append(_Picture(item, pairs, answer, part.size))

    def tally(self) -> Tally:
        pictures = self._pictures
        whole = _ious(np.concatenate([picture.pairs for picture in pictures]))
        if not whole:
            raise InputError("None of the masks that ran has a class that the model has.")
        folds = min(FOLDS, len(pictures)) * (len(pictures) > 1)
        rests = ([p.pairs for n, p in enumerate(pictures) if n % FOLDS != f] for f in range(folds))
        cells = [
            (truth, int(own[own[:, 2].argmax(), 1]), Source(picture.item.path))
            for picture in pictures
            for truth in np.unique(picture.pairs[:, 0]).tolist()
            for own in [picture.pairs[picture.pairs[:, 0] == truth]]
        ]
        counts = np.bincount([truth for truth, *_ in cells], minlength=_MANY)
        return Tally(
            {"miou": _mean(whole)},
            tuple(ClassScore(self.name(n), int(counts[n]), {"miou": x}) for n, x in whole.items()),
            tuple(_mean(_ious(np.concatenate(rest))) for rest in rests),
            confusion_of(cells, lambda n: self.name(n) if n < _MANY - 1 else "(cropped off)"),
            sorted(map(self._case, range(len(pictures))), key=lambda case: -case.badness),
        )

    def figures(self, place: int) -> tuple[list[Figure], list[Figure]]:
        picture = self._pictures[place]
        (packed, shape, box), path = picture.answer, picture.item.mask
        assert path
        said = np.frombuffer(zlib.decompress(packed), np.uint16).reshape(shape)
        try:
            truth = self._classes[read_mask(path)]
        except InputError:  # It has gone since.
            truth = np.full((1, 1), -1)
        present = [
            [n for n in np.unique(cells).tolist() if n >= 0 and not is_background(self.name(n))]
            for cells in (truth, said)
        ]
        colours = class_colours([*present[0], *present[1]])

        def drawn(cells: Array, where: Box, classes: list[int]) -> list[Figure]:
            classes = classes[:MOST_DRAWN]
            areas = (Area(rings_of(cells == n, where), colours[n], n) for n in classes)
            return [*areas, *(Legend(self.name(n), colours[n]) for n in classes)]

        return drawn(truth, (0, 0, *picture.size), present[0]), drawn(said, box, present[1])

    def _case(self, place: int) -> Case:
        pairs = self._pictures[place].pairs
        wrong = pairs[pairs[:, 0] != pairs[:, 1], 2].sum() / max(pairs[:, 2].sum(), 1)
        text = f"{wrong:.1%} of the pixels wrong, mIoU {_mean(_ious(pairs)):.2f}"
        return Case(self._pictures[place].item.path, float(wrong), text, place)


def _ious(pairs: Array) -> dict[int, float]:
    """Of every class that is true or predicted somewhere."""
    truths, said, pixels = pairs.T
    common, true, predicted = (
        np.bincount(classes, weights, _MANY)[:-1]
        for classes, weights in (
            (truths, pixels * (truths == said)),
            (truths, pixels),
            (said, pixels),
        )
    )
    union = true + predicted - common
    return {n: float(common[n] / union[n]) for n in np.flatnonzero(union).tolist()}


def _mean(ious: Mapping[int, float]) -> float:
    return sum(ious.values()) / max(len(ious), 1)
