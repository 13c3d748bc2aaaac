"""Tracks, and the counts of a video, from detections that are written out by hand."""

import tracemalloc
from pathlib import Path

import numpy as np
import pytest

from engine.model import Selection
from engine.vision import Frames, Result, Source, Timeline, Tracker
from engine.vision.parts import Boxes
from engine.vision.predictions import Prediction
from engine.vision.tracking.bytetrack import MAX_MISSED_FRAMES

SELECTION = Selection(threshold=0.5)


def frame(number, *found, name="clip.mp4"):
    """Each of `found` is the left edge of a box of 40x40, and may have a score and a class."""
    rows = [(*np.atleast_1d(each), 0.9, 0)[:3] if np.size(each) == 1 else each for each in found]
    lefts, scores, classes = np.reshape(sorted(rows, key=lambda row: -row[1]), (-1, 3)).T
    boxes = np.float32([(left, 10, left + 40, 50) for left in lefts]).reshape(-1, 4)
    part = Boxes(("cat", "dog"), classes.astype(np.int32), np.float32(scores), boxes, (2000, 100))
    return Result(Source(Path(name), "video", number), (2000, 100), Prediction((part,)))


def ids(*frames):
    tracker = Tracker()
    results = (tracker.follow(frame(n, *found), SELECTION) for n, found in enumerate(frames))
    return [[each.track for each in result.findings(SELECTION)] for result in results]


def test_a_new_object_has_no_id_until_its_second_frame():
    assert ids([0], [0, 200], [0, 200], [0, 400], [0]) == [[1], [1, None], [1, 2], [1, None], [1]]


@pytest.mark.parametrize(("gap", "last"), [(3, 1), (MAX_MISSED_FRAMES, 1), (40, None)])
def test_an_id_survives_missed_frames_while_its_object_moves_on(gap, last):
    frames = [[] if 20 <= n < 20 + gap else [15 * n] for n in range(21 + gap)]
    assert ids(*frames)[-1] == [last]


def test_low_scores_keep_a_track_alive_and_start_none():
    hidden = [[(100, 0.2, 0), (300, 0.2, 0)]] * (MAX_MISSED_FRAMES + 5)
    assert ids([100], *hidden, [100, 300])[-2:] == [[], [1, None]]


def test_objects_that_cross_keep_their_ids():
    frames = [[(10 * n, 0.9, 0), (405 - 10 * n, 0.8, 0)] for n in range(40)]
    assert ids(*frames)[-1] == [1, 2]


def test_each_video_starts_from_the_first_id():
    tracker = Tracker()
    for name, left in ("a.mp4", 0), ("b.mp4", 500):
        (found,) = tracker.follow(frame(0, left, name=name), SELECTION).findings(SELECTION)
        assert found.caption == "#1 cat 0.90"


def timeline_of(frames, selection=SELECTION, track=False):
    stored = Frames()
    for number, found in enumerate(frames):
        stored.add(frame(number, *found))
    timeline = Timeline(stored, selection, track)
    timeline.advance()
    return timeline


def test_a_timeline_answers_as_a_table_of_all_counts_would():
    rng = np.random.default_rng(0)
    counts = np.repeat(rng.choice([0, 0, 1, 3], 30), rng.integers(1, 5, 30))
    timeline = timeline_of([range(0, 100 * count, 100) for count in counts])
    present = np.flatnonzero(counts)
    changes = np.flatnonzero(np.diff(counts, prepend=0))
    for number, count in enumerate(counts):
        assert timeline.count_at(0, number) == count
        for find, frames in (timeline.next_frame, present), (timeline.next_change, changes):
            assert find(0, number) == min(frames[frames > number], default=None)
            assert find(0, number, True) == max(frames[frames < number], default=None)
    for columns in 7, 300:
        edges = np.arange(columns + 1) * len(counts) // columns
        np.testing.assert_array_equal(
            timeline.peaks(0, edges), np.maximum.reduceat(counts, edges[:-1])
        )


def test_an_object_whose_class_flickers_counts_once_and_a_threshold_needs_no_new_run():
    frames = [[(0, 0.9, n != 0 and n != 4), (200, 0.4, 0)] for n in range(9)]
    timeline = timeline_of(frames, track=True)
    assert timeline.summary.text == "1 distinct: 1 dog"
    lenient = Timeline(timeline.frames, Selection(threshold=0.3), track=True)
    lenient.advance()
    assert lenient.summary.text == "2 distinct: 1 cat, 1 dog"


def test_a_frame_takes_a_few_bytes_of_memory_however_many_boxes_it_has(monkeypatch):
    monkeypatch.setattr("engine.vision.videos.spool._MAX_BYTES_IN_MEMORY", 1)
    crowded = frame(0, *range(0, 1900, 10))
    stored = Frames()
    stored.add(crowded)
    tracemalloc.start()
    for _ in range(1000):
        stored.add(crowded)
    used, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert used < 50 * 1000
    assert stored.result(1000).findings(SELECTION) == crowded.findings(SELECTION)
