"""Nearest-neighbour accuracy: how often the most similar other image has the same class."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from engine.errors import InputError
from engine.graph.ops import Array
from engine.graph.ops.selection import top_k
from engine.vision.datasets.dataset import Item
from engine.vision.metrics.classes import ClassifiedImage, ClassScorer
from engine.vision.metrics.errors.mistakes import Mistake
from engine.vision.metrics.score import Tally
from engine.vision.parts import Embedding
from engine.vision.results import Result
from engine.wording import counted

_NEIGHBOURS = 5
_MAX_PAIRS = 2**24
"""This many similarities are held at a time."""


class NeighbourScorer(ClassScorer):
    """Gives each image the classes of its nearest other images, by cosine similarity."""

    def __init__(self, names: Mapping[int, str], indices: Sequence[int]) -> None:
        super().__init__(names, indices)
        self._directions: list[Array] = []

    def add(self, item: Item, result: Result) -> None:
        embedding = result.prediction.part(Embedding) if result.prediction else None
        if not embedding:
            raise InputError(f"{item.path.name} gave no embedding.")
        self._directions.append(embedding.direction)
        truth = int(self.indices[item.classes[0]])
        self.images.append(ClassifiedImage(result.source, truth, [(-1, 0.0)]))

    def tally(self, folds: Array) -> Tally:
        directions = np.array(self._directions)
        truths = np.array([image.truth for image in self.images])
        count = len(truths)
        rows_at_once = max(_MAX_PAIRS // count, 1)
        for start in range(0, count if count > 1 else 0, rows_at_once):
            similarities = directions[start : start + rows_at_once] @ directions.T
            own = np.arange(len(similarities))
            similarities[own, start + own] = -np.inf
            scores, nearest = top_k(similarities, min(_NEIGHBOURS, count - 1), 1, largest=True)
            for row in own.tolist():
                best = list(zip(truths[nearest[row]].tolist(), scores[row].tolist(), strict=True))
                self.images[start + row] = self.images[start + row]._replace(best=best)

        notes = ["Each image is given the class of the most similar other one, by cosine."]
        alone = int((np.unique(truths, return_counts=True)[1] == 1).sum())
        if alone:
            classes = counted(alone, "class has", "classes have")
            notes.append(f"{classes} only one image, which can never be right.")
        return replace(super().tally(folds), notes=tuple(notes))

    def _with_suspects(
        self, mistakes: list[Mistake], right: list[tuple[str, float]]
    ) -> list[Mistake]:
        """Suspect a label if all neighbours agree on another class. A cosine is no confidence."""
        marked = []
        for mistake in mistakes:
            classes = [index for index, _ in self.images[mistake.image].best]
            is_unanimous = classes.count(classes[0]) == _NEIGHBOURS
            is_suspect = is_unanimous and len(right) > len(mistakes)
            marked.append(replace(mistake, is_suspect=is_suspect, class_index=None))
        return marked
