"""ByteTrack (Zhang et al., 2022), which gives the boxes in successive frames their ids.

Confident boxes are matched first. Boxes with low scores, such as those of half-hidden objects, then
keep the remaining tracks alive, but never start one.

It is built on `lap`, because the `trackers` library would bring SciPy and a second OpenCV.
"""

import numpy as np

from engine.graph.ops import Array
from engine.graph.suppression import overlaps
from engine.vision.tracking import motion

MAX_MISSED_FRAMES = 30
"""A track ends once this many frames in a row have been run without finding its object."""

# The minimum IoU of a track's predicted box and a detection, as in the paper's code.
_CONFIDENT_IOU = 0.2
_DOUBTFUL_IOU = 0.5
_CONFIRMING_IOU = 0.3
_OTHER_CLASS_IOU = 0.6
"""A detection of another class continues a track only if their IoU is above this."""
_OTHER_CLASS_WEIGHT = 0.85
"""The IoU with such a detection is multiplied by this, so that the track's own class wins."""
_LOST_WEIGHT = 0.9
"""A lost track's IoU is multiplied by this, so that it does not take a visible track's box."""

_TRACK = np.dtype([("motion", motion.MOTION), ("id", "i8"), ("class", "i8"), ("missed", "i8")])


class ByteTrack:
    """Tracks the objects of one sequence of frames. Ids count from 1, and are never reused."""

    def __init__(self) -> None:
        self._tracks = np.zeros(0, _TRACK)
        """The tracks that are alive. The id of one that is not confirmed yet is 0."""
        self._last_id = 0
        self._is_first_frame = True

    def update(self, boxes: Array, classes: Array, is_confident: Array, frames: int = 1) -> Array:
        """Return the id of each box, or 0 for none. `frames` have passed since the last update.

        A track is confirmed in its second frame, or at once in the sequence's first.
        """
        tracks = self._tracks
        tracks["motion"]["velocity"][tracks["missed"] > 0, 2:] = 0  # A lost box keeps its size.
        motion.predict(tracks["motion"], frames)
        predicted = motion.boxes_of(tracks["motion"])
        matches = self._match(predicted, boxes, classes, is_confident)

        found = np.flatnonzero(matches >= 0)
        tracks["motion"][found] = motion.corrected(tracks["motion"][found], boxes[matches[found]])
        tracks["class"][found] = classes[matches[found]]
        tracks["missed"] += 1
        tracks["missed"][found] = 0
        self._confirm(tracks, found[tracks["id"][found] == 0])
        ids = np.zeros(len(boxes), int)
        ids[matches[found]] = tracks["id"][found]

        unmatched = np.flatnonzero(is_confident & (ids == 0))
        allowed_misses = np.where(tracks["id"] > 0, MAX_MISSED_FRAMES, 0)
        self._tracks = tracks[tracks["missed"] <= allowed_misses]
        if len(unmatched):
            ids[unmatched] = self._start(boxes[unmatched], classes[unmatched])
        self._is_first_frame = False
        return ids

    def _match(self, predicted: Array, boxes: Array, classes: Array, is_confident: Array) -> Array:
        """Return the index of each track's box in this frame, or -1 if it has none."""
        import lap

        tracks = self._tracks
        ious = np.nan_to_num(overlaps(predicted[:, None], boxes[None]))
        across_classes = np.where(ious > _OTHER_CLASS_IOU, _OTHER_CLASS_WEIGHT * ious, 0)
        ious = np.where(tracks["class"][:, None] == classes, ious, across_classes)
        ious[tracks["missed"] > 0] *= _LOST_WEIGHT
        is_confirmed = tracks["id"] > 0
        rounds = (
            (is_confirmed, is_confident, _CONFIDENT_IOU),
            (is_confirmed & (tracks["missed"] == 0), ~is_confident, _DOUBTFUL_IOU),
            (~is_confirmed, is_confident, _CONFIRMING_IOU),
        )
        matches = np.full(len(tracks), -1)
        is_free = np.ones(len(boxes), bool)
        for track_mask, box_mask, least_iou in rounds:
            rows = np.flatnonzero(track_mask & (matches < 0))
            columns = np.flatnonzero(box_mask & is_free)
            if len(rows) and len(columns):
                costs = 1 - ious[rows][:, columns]
                _, chosen, _ = lap.lapjv(costs, extend_cost=True, cost_limit=1 - least_iou)
                matches[rows[chosen >= 0]] = columns[chosen[chosen >= 0]]
                is_free[columns[chosen[chosen >= 0]]] = False
        return matches

    def _start(self, boxes: Array, classes: Array) -> Array:
        """Start a track for each box, and return their ids."""
        new = np.zeros(len(boxes), _TRACK)
        new["motion"] = motion.start(boxes)
        new["class"] = classes
        if self._is_first_frame:
            self._confirm(new, np.arange(len(new)))
        self._tracks = np.concatenate([self._tracks, new])
        return new["id"]

    def _confirm(self, tracks: Array, positions: Array) -> None:
        tracks["id"][positions] = self._last_id + 1 + np.arange(len(positions))
        self._last_id += len(positions)
