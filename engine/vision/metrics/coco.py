"""pycocotools' matching and average precision, fed a picture at a time.

Its own loop wants every detection as a dictionary, which for 5,000 pictures takes gigabytes.
"""

import io
from collections.abc import Mapping
from contextlib import redirect_stdout
from typing import Any

import numpy as np
from pycocotools.cocoeval import COCOeval

from engine.graph.ops import Array
from engine.vision.datasets.dataset import CROWD, PLAIN

IOUS = 10
_ANY_AREA = [0, 1e10]


class Coco(COCOeval):
    def __init__(self) -> None:
        super().__init__(iouType="bbox")

    def match(self, truths: Array, classes: Array, ious: Array) -> tuple[Array, Array, Array]:
        """For answers that are sorted best first.

        At each IoU, whether each is a hit and whether it is ignored. Then the row of `truths` that
        each hits at 0.5, or -1.
        """
        hits, ignored = np.zeros((2, IOUS, len(classes)), bool)
        partners, crowds = np.full(len(classes), -1), truths[:, 5] == CROWD
        ious = ious * (classes[:, None] == truths[:, 0])
        near = ious >= self.params.iouThrs[0]  # No other pair can match.
        for index in np.unique(classes[near.any(axis=1)]):
            own = near & (classes == index)[:, None]
            rows, columns = np.flatnonzero(own.any(axis=1)), np.flatnonzero(own.any(axis=0))
            self._dts[0, 0] = [{"id": n + 1, "score": -n, "area": 1} for n in rows.tolist()]
            self._gts[0, 0] = [
                {"id": n + 1, "iscrowd": crowds[n], "ignore": truths[n, 5] != PLAIN, "area": 1}
                for n in columns.tolist()
            ]
            self.ious = {(0, 0): ious[np.ix_(rows, columns)]}
            found = self.evaluateImg(0, 0, _ANY_AREA, len(rows))
            ignored[:, rows] = found["dtIgnore"]
            hits[:, rows] = (found["dtMatches"] > 0) & ~ignored[:, rows]
            partners[rows] = np.where(hits[0, rows], found["dtMatches"][0] - 1, -1)
        return hits, ignored, partners

    def precisions(self, scores: Array, hits: Array, ignored: Array, truths: int) -> Array:
        """One class's average precision at each IoU, from all pictures' matches."""
        entry: Mapping[str, Any] = {
            "dtScores": scores,
            "dtMatches": hits,
            "dtIgnore": ignored,
            "gtIgnore": np.zeros(truths),
        }
        settings = self._paramsEval = self.params
        settings.imgIds, settings.catIds, settings.areaRng = [0], [0], [_ANY_AREA]
        settings.maxDets, self.evalImgs = [len(scores)], [entry]
        with redirect_stdout(io.StringIO()):
            self.accumulate()
        return self.eval["precision"].mean(axis=1).ravel()
