"""Top-1 and top-5."""

from collections.abc import Mapping, Sequence

import numpy as np

from engine.colours import GREEN, VERMILION, rgb
from engine.model import Selection
from engine.vision.accuracy import NOTHING, confusion_of
from engine.vision.datasets.dataset import Item
from engine.vision.figures import Figure, Legend
from engine.vision.metrics.score import FOLDS, Case, ClassScore, Scorer, Tally, curve_of
from engine.vision.results import Result
from engine.vision.sources import Source

THRESHOLDS = np.linspace(0, 1, 101)[:-1]


class ClassScorer(Scorer):
    """A detector is judged by its best boxes."""

    def __init__(self, names: Mapping[int, str], indices: Sequence[int]) -> None:
        super().__init__(names, indices)
        self._seen: list[tuple[Item, int, list[tuple[int, float]]]] = []

    def add(self, item: Item, result: Result) -> None:
        best = [(found.index, found.score) for found in result.findings(Selection())[:5]]
        self._seen.append((item, int(self.indices[item.classes[0]]), best or [(-1, 0.0)]))

    def tally(self) -> Tally:
        truths = np.array([truth for _, truth, _ in self._seen])
        firsts, scores = map(np.array, zip(*(best[0] for *_, best in self._seen), strict=True))
        hits = {"top1": firsts == truths}
        hits["top5"] = np.array([truth in dict(best) for _, truth, best in self._seen])
        right, classes, curves = hits["top1"], [], {}
        for index in np.unique(truths).tolist():
            own = truths == index
            metrics = {key: float(hit[own].mean()) for key, hit in hits.items()}
            classes.append(ClassScore(self.name(index), int(own.sum()), metrics))
            said = firsts == index
            curves[self.name(index)] = curve_of(scores[said], right[said], own.sum(), THRESHOLDS)
        folds = np.arange(len(right)) % FOLDS
        left_out = [float(right[folds != n].mean()) for n in np.unique(folds) if len(right) > 1]
        pairs = zip(truths.tolist(), firsts.tolist(), self._seen, strict=True)
        cells = ((truth, first, Source(item.path)) for truth, first, (item, *_) in pairs)
        return Tally(
            {key: float(hit.mean()) for key, hit in hits.items()},
            tuple(classes),
            tuple(left_out),
            confusion_of(cells, lambda index: self.name(index) if index >= 0 else NOTHING),
            sorted(map(self._case, range(len(right))), key=lambda case: -case.badness),
            {"": curve_of(scores, right, len(right), THRESHOLDS)} | curves,
        )

    def figures(self, place: int) -> tuple[list[Figure], list[Figure]]:
        _, truth, best = self._seen[place]
        said = [
            Legend(f"{self.name(index)} {score:.2f}", rgb(GREEN if index == truth else VERMILION))
            for index, score in best[:3]
            if index >= 0
        ]
        return [Legend(self.name(truth), rgb(GREEN))], [*said]

    def _case(self, place: int) -> Case:
        """The surer a mistake is, the worse. After the mistakes come the closest calls."""
        item, truth, ((first, score), *_) = self._seen[place]
        if first == truth:
            return Case(item.path, -score, f"{self.name(truth)} {score:.2f}, right", place)
        said = f"{self.name(first)} {score:.2f}" if first >= 0 else "nothing"
        return Case(item.path, score, f"{self.name(truth)} taken for {said}", place)
