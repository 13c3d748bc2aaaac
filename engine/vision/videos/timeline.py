"""The count of each class in each frame of a video, and the frames' track ids."""

import threading
from array import array
from bisect import bisect_left, bisect_right
from collections import defaultdict
from dataclasses import dataclass, replace
from time import perf_counter

import numpy as np

from engine.graph.ops import Array
from engine.graph.suppression import overlaps
from engine.model import Selection
from engine.vision.parts import Tracks
from engine.vision.results import Result
from engine.vision.tracking.tracker import Tracker
from engine.vision.videos.frames import Frames
from engine.vision.videos.spool import Spool
from engine.vision.videos.totals import ClassTotal, Totals, countable

_TRACKED_BOX = np.dtype([("class", "i4"), ("track", "i4"), ("box", "f4", 4)])
_SAME_BOX_IOU = 0.9
"""A box of a new run is one of the stored boxes if their IoU is above this."""


@dataclass(frozen=True)
class VideoSummary:
    """The totals of the frames that have been counted so far."""

    frames: int = 0
    text: str = ""
    classes: tuple[ClassTotal, ...] = ()
    distinct: int | None = None
    """The number of tracks, or None without tracking."""
    has_objects: bool = False


class _Changes:
    """The frames at which one class's count changes, and the count from each of them on."""

    def __init__(self) -> None:
        self.frames = array("i", [-1])
        self.counts = array("i", [0])


class Timeline:
    """Applies a selection to a video's frames. One thread may advance it while others read."""

    def __init__(self, frames: Frames, selection: Selection, track: bool) -> None:
        self.frames = frames
        self.selection = selection
        self.track = track
        self.summary = VideoSummary()
        self._totals = Totals()
        self._tracker = Tracker()
        self._tracked_boxes = Spool()
        self._changes: dict[int, _Changes] = defaultdict(_Changes)
        self._last_counts: dict[int, int] = {}
        self._lock = threading.Lock()

    @property
    def is_behind(self) -> bool:
        """Whether some stored frames have not been counted yet."""
        return self.summary.frames < len(self.frames)

    def advance(self, seconds: float = np.inf) -> None:
        """Count further frames, for about this long at most."""
        end = perf_counter() + seconds
        totals = self._totals
        while totals.frames < len(self.frames) and perf_counter() < end:
            self._count(self.frames.result(totals.frames))
        distinct = totals.distinct if self.track else None
        self.summary = VideoSummary(
            totals.frames, totals.summary(), tuple(totals.classes), distinct, totals.has_objects
        )

    def count_at(self, index: int, frame: int) -> int:
        """Return how many objects of a class a frame has. It is 0 if it has not been counted."""
        with self._lock:
            changes = self._changes[index]
            count = changes.counts[bisect_right(changes.frames, frame) - 1]
        return count if 0 <= frame < self.summary.frames else 0

    def peaks(self, index: int, edges: Array) -> Array:
        """Return a class's highest count between each two of the ascending frame numbers.

        An empty range gives the count of its first frame.
        """
        with self._lock:
            frames = np.array(self._changes[index].frames)
            counts = np.array(self._changes[index].counts)
        firsts = np.searchsorted(frames, edges[:-1], side="right") - 1
        lasts = np.searchsorted(frames, edges[1:] - 1, side="right") - 1
        # Each pair of bounds is a range to reduce. What lies between two pairs is dropped.
        bounds = np.column_stack([firsts, np.maximum(lasts, firsts) + 1]).ravel()
        peaks = np.maximum.reduceat(np.append(counts, 0), bounds)[::2]
        return np.where(edges[:-1] < self.summary.frames, peaks, 0)

    def next_frame(self, index: int, frame: int, backwards: bool = False) -> int | None:
        """Return the nearest frame after this one, or before it, that has a class."""
        start = min(frame, self.summary.frames) - 1 if backwards else frame + 1
        if self.count_at(index, start):
            return start
        # The count is 0 there, so the nearest change is the end or the start of an appearance.
        change = self.next_change(index, start + 1 if backwards else start, backwards)
        return change - 1 if backwards and change else change

    def next_change(self, index: int, frame: int, backwards: bool = False) -> int | None:
        """Return the nearest frame after this one, or before it, at which a count changes."""
        with self._lock:
            frames = self._changes[index].frames
            position = bisect_left(frames, frame) - 1 if backwards else bisect_right(frames, frame)
            change = frames[position] if 0 < position < len(frames) else None
        return change if change is not None and change < self.summary.frames else None

    def with_tracks(self, result: Result) -> Result:
        """Return a new result for a counted frame with the track ids that the timeline gave it."""
        number = result.source.number
        if not result.prediction or number is None or number >= len(self._tracked_boxes):
            return result
        if result.source.path != self.frames.result(number).source.path:
            return result
        stored = self._tracked_boxes.read(number, _TRACKED_BOX)
        ids = {}
        for finding in result.findings(self.selection) if len(stored) else ():
            ious = overlaps(np.array(finding.box), stored["box"]) * (
                stored["class"] == finding.index
            )
            if ious.max() > _SAME_BOX_IOU:
                ids[finding.candidate] = int(stored["track"][ious.argmax()])
        return replace(result, prediction=result.prediction.with_part(Tracks(ids)))

    def _count(self, result: Result) -> None:
        number = self._totals.frames
        if self.track:
            result = self._tracker.follow(result, self.selection)
        findings = countable(result, self.selection)
        if self.track:
            rows = [(each.index, each.track, each.box) for each in findings if each.track]
            self._tracked_boxes.append(np.array(rows, _TRACKED_BOX))
        counts = self._totals.add(findings)
        with self._lock:
            for index in counts.keys() | self._last_counts.keys():
                if counts[index] != self._last_counts.get(index, 0):
                    self._changes[index].frames.append(number)
                    self._changes[index].counts.append(counts[index])
        self._last_counts = counts
