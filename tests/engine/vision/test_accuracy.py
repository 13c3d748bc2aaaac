from pathlib import Path

import pytest

from engine.vision.accuracy import NOTHING, confusion, true_class
from engine.vision.predictions import Selection
from engine.vision.results import Result
from engine.vision.sources import Source
from tests.engine.vision.making import result_of

LABELS = ("free", "busy", "great white shark, man-eater")


@pytest.mark.parametrize(
    ("path", "origin", "expected"),
    [
        ("set/Busy/a.jpg", "set", "busy"),
        ("set/busy/monday/a.jpg", "set", "busy"),
        ("set/busy/a.jpg", None, "busy"),
        ("set/1/a.jpg", "set", "busy"),
        ("set/busy/0/a.jpg", "set", "busy"),
        ("set/great_white_shark/a.jpg", "set", LABELS[2]),
        ("free/set/other/a.jpg", "free/set", None),
    ],
)
def test_true_class(path, origin, expected):
    assert true_class(Source(Path(path), origin=origin and Path(origin)), LABELS) == expected


def test_confusion():
    guesses = {"busy/a": 1, "busy/b": 1, "busy/c": 0, "free/d": 0, "free/e": 2, "other/f": 0}
    results = [result_of(Path(f"{name}.jpg"), LABELS, (n, 0.9)) for name, n in guesses.items()]
    results.append(Result(Source(Path("free/broken.jpg")), error="It is empty."))
    matrix = confusion(results, LABELS, Selection())
    assert (matrix.rows, matrix.columns) == (LABELS[:2], LABELS)
    assert matrix.counts == [[1, 0, 1], [1, 2, 0]]
    assert (matrix.correct, matrix.total, matrix.accuracy, matrix.skipped) == (3, 5, 0.6, 2)
    assert matrix.cells["busy", "free"] == [Source(Path("busy/c.jpg"))]
    assert confusion(results[-2:], LABELS, Selection()) is None


def test_a_detector_is_judged_by_its_best_box():
    results = [result_of(Path("busy/a.jpg"), LABELS, (1, 0.5, (0, 0, 9, 9)))]
    assert confusion(results, LABELS, Selection()).accuracy == 1
    assert confusion(results, LABELS, Selection(threshold=0.6)).columns == ("busy", NOTHING)
