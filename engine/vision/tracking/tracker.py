"""Add track ids to the results of successive frames."""

from collections.abc import Hashable
from dataclasses import replace

import numpy as np

from engine.model import Selection
from engine.vision.inputs.sources import Source
from engine.vision.parts import Boxes, Tracks
from engine.vision.results import FLOOR, Result
from engine.vision.tracking.bytetrack import ByteTrack

_LOWEST_SCORE = 0.1
"""Boxes from this score up to the threshold keep tracks alive, as in the ByteTrack paper."""


def tracking_floor(selection: Selection) -> float:
    """Return the score down to which a tracker needs the candidates."""
    threshold = selection.floor
    return min(_LOWEST_SCORE, max(threshold / 2, FLOOR), threshold)


def sequence_of(source: Source) -> Hashable:
    """Return a value that is equal for the frames of one video, or the images of one folder."""
    return source.file if source.kind in ("video", "live") else source.path.parent


class Tracker:
    """Follows objects through results that come in order. Only one thread may use it.

    It starts again with each video or folder, at another image size, and at an earlier frame.
    """

    def __init__(self) -> None:
        self._tracks = ByteTrack()
        self._sequence: Hashable = None
        self._number: int | None = None

    def follow(self, result: Result, selection: Selection) -> Result:
        """Return the result with an id for each of its boxes that belongs to a track."""
        part = result.prediction.part(Boxes) if result.prediction else None
        if not (result.prediction and part):
            return result
        number = result.source.number
        frames = 1 if number is None or self._number is None else number - self._number
        sequence = sequence_of(result.source), result.size
        if sequence != self._sequence or frames < 1:
            self._tracks = ByteTrack()
        self._sequence = sequence
        self._number = number

        lenient = replace(selection, threshold=tracking_floor(selection), thresholds=())
        candidates, boxes = part.kept(lenient)
        classes = part.indices[candidates]
        limits = (
            part.thresholds(classes, selection) if selection.thresholds else selection.threshold
        )
        is_confident = part.scores[candidates] > limits
        ids = self._tracks.update(boxes.astype(np.float64), classes, is_confident, max(frames, 1))
        pairs = zip(candidates[ids > 0].tolist(), ids[ids > 0].tolist(), strict=True)
        return replace(result, prediction=result.prediction.with_part(Tracks(dict(pairs))))
