from pathlib import Path

import pytest

from engine.model import Selection
from engine.output_settings import Head
from engine.vision.accuracy import FolderClasses, confusion
from engine.vision.inputs.sources import Source, find_sources
from engine.vision.metrics.classes import NOTHING
from engine.vision.results import Result
from tests.engine.vision.datasets.writing import image
from tests.engine.vision.making import result_of

LABELS = ("free", "busy", "great white shark, man-eater")
HEAD = Head(labels=LABELS)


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
    source = Source(Path(path), origin=origin and Path(origin))
    assert FolderClasses([source], HEAD, 3).of(source) == (expected and LABELS.index(expected))


def judged(head, guesses):
    results = [
        result_of(Path(f"{name}/a.jpg"), head.labels, (n, 0.9)) for name, n in guesses.items()
    ]
    return confusion(results, head, 3, Selection())


def test_classes_of_one_name_are_told_apart():
    head = Head(labels=("crane", "crane", "cat"))
    matrix = judged(head, {"0": 1, "crane": 0})
    assert (matrix.accuracy, matrix.columns, matrix.skipped) == (0, ("crane (0)", "crane (1)"), 1)
    assert "all called 'crane'" in matrix.notes[0]


def test_folders_that_count_from_one():
    matrix = judged(Head(), {"1": 0, "2": 1, "3": 2})
    assert (matrix.correct, matrix.skipped) == (3, 0)
    assert "from 1" in matrix.notes[0]


def test_folders_named_by_wordnet_id():
    head = Head(labels=LABELS, label_ids=("n01440764", "n01443537", "n01484850"))
    assert judged(head, {"n01443537": 1, "n01484850": 0}).counts == [[1, 0, 0], [0, 0, 1]]


def test_confusion():
    guesses = {"busy/a": 1, "busy/b": 1, "busy/c": 0, "free/d": 0, "free/e": 2, "other/f": 0}
    results = [result_of(Path(f"{name}.jpg"), LABELS, (n, 0.9)) for name, n in guesses.items()]
    results.append(Result(Source(Path("free/broken.jpg")), error="It is empty."))
    matrix = confusion(results, HEAD, 3, Selection())
    assert (matrix.rows, matrix.columns) == (LABELS[:2], LABELS)
    assert matrix.counts == [[1, 0, 1], [1, 2, 0]]
    assert (matrix.correct, matrix.total, matrix.accuracy, matrix.skipped) == (3, 5, 0.6, 2)
    assert matrix.cells["busy", "free"] == [Source(Path("busy/c.jpg"))]
    assert confusion(results[-2:], HEAD, 3, Selection()) is None


def test_a_detector_is_judged_by_its_best_box():
    results = [result_of(Path("busy/a.jpg"), LABELS, (1, 0.5, (0, 0, 9, 9)))]
    assert confusion(results, HEAD, 3, Selection()).accuracy == 1
    assert confusion(results, HEAD, 3, Selection(threshold=0.6)).columns == ("busy", NOTHING)


def test_names_are_matched_as_evaluate_matches_them():
    assert judged(Head(labels=("couch", "hot dog", "tv")), {"Sofa": 0, "hotdog": 1}).correct == 2


def test_of_several_subsets_only_validation_counts(tmp_path):
    for name in "train/free", "train/busy", "val/free", "val/busy", "val/busy/@eaDir":
        image(tmp_path / name / "a.jpg")
    sources = find_sources([tmp_path])
    truths = FolderClasses(sources, HEAD, 3)
    counted = [source.path.parent for source in sources if truths.of(source) is not None]
    assert counted == [tmp_path / "val/busy", tmp_path / "val/free"]
    assert "only val counts" in truths.notes[0]
