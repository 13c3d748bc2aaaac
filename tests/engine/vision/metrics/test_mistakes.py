"""The error analysis of predictions that are written by hand, so that every mistake is known."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from engine.vision import Boxes, Result, Source
from engine.vision.datasets.dataset import CROWD, PLAIN, Item, Shape
from engine.vision.metrics.boxes import BoxScorer
from engine.vision.metrics.confusion import confusion_of
from engine.vision.metrics.errors.mistakes import WRONG_CLASS, Mistake, with_suspects
from engine.vision.predictions import Prediction

NAMES = "cat", "dog"
SIZE = 4000, 4000


def diagnosed(*images):
    """Score images, each a list of truths and a list of (class, score, box)."""
    scorer = BoxScorer(dict(enumerate(NAMES)), range(len(NAMES)))
    for number, (truths, detections, *shapes) in enumerate(images):
        item = Item.of(Path(f"{number}.jpg"), truths, shapes=shapes[0] if shapes else ())
        detections = sorted(detections, key=lambda each: -each[1])
        rows = np.float32([(index, score, *box) for index, score, box in detections]).reshape(-1, 6)
        boxes = Boxes(NAMES, rows[:, 0].astype(int), rows[:, 1], rows[:, 2:], SIZE, nms="none")
        scorer.add(item, Result(Source(item.path), SIZE, Prediction((boxes,))))
    tally = scorer.tally(np.arange(len(images)))
    return tally, scorer.diagnose(tally)


def box(place, shift=0):
    return 200 * place + shift, 0, 200 * place + 100 + shift, 100


def truth(index, place, kind=PLAIN):
    return index, *box(place), kind


RIGHT = [(place % 2, 0.6, box(place)) for place in range(8)]
TRUTHS = [truth(place % 2, place) for place in range(8)]
FAULTS = {
    "missed": ([truth(0, 8)], [], [(0, 0.6, box(8))]),
    "false alarm": ([], [(0, 0.9, box(9))], []),
    "wrong class": ([truth(0, 10)], [(1, 0.8, box(10))], [(0, 0.8, box(10))]),
    "poorly placed": ([truth(1, 11)], [(1, 0.7, box(11, 60))], [(1, 0.7, box(11))]),
    "duplicate": (
        [truth(0, 12)],
        [(0, 0.95, box(12)), (0, 0.85, box(12, 20))],
        [(0, 0.95, box(12))],
    ),
}
"""For each kind: the truths, the detections that make the mistake, and the corrected ones."""


def with_faults(corrected=""):
    truths, detections = list(TRUTHS), list(RIGHT)
    for kind, (objects, wrong, right) in FAULTS.items():
        truths += objects
        detections += right if kind == corrected else wrong
    return diagnosed((truths, detections))


def test_each_mistake_has_one_kind():
    _, diagnosis = with_faults()
    assert {(each.kind, each.truth, each.predicted) for each in diagnosis.mistakes} == {
        ("missed", "cat", ""),
        ("false alarm", "", "cat"),
        ("wrong class", "cat", "dog"),
        ("poorly placed", "dog", "dog"),
        ("duplicate", "cat", "cat"),
    }
    assert len(diagnosis.mistakes) == 5


@pytest.mark.parametrize("kind", FAULTS)
def test_a_cost_is_what_correcting_that_kind_gains(kind):
    tally, diagnosis = with_faults()
    gain = with_faults(corrected=kind)[0].metrics["map50"] - tally.metrics["map50"]
    assert gain > 0.005 and diagnosis.costs[kind] == pytest.approx(gain, abs=1e-9)


def test_a_crowd_is_never_missed_and_a_box_on_it_is_no_mistake():
    truths = [*TRUTHS, truth(0, 8, CROWD), truth(0, 9, CROWD)]
    _, diagnosis = diagnosed((truths, [*RIGHT, (0, 0.9, box(8))]))
    assert not diagnosis.mistakes and not any(diagnosis.costs.values())


@pytest.mark.parametrize("seed", range(4))
def test_map_by_size_is_pycocotools_own(seed):
    """Many areas lie exactly on a bound, and a stated area may differ from the box's."""
    rng = np.random.default_rng(seed)
    images, annotations, rows = [], [], []
    for image in range(10):
        truths, detections, shapes = [], [], []
        for _ in range(rng.integers(1, 9)):
            index, is_crowd = int(rng.integers(2)), rng.random() < 0.1
            bbox = [
                *rng.integers(20, 80, 2).tolist(),
                *[int(rng.choice([28, 32, 36, 96, 104]))] * 2,
            ]
            area = bbox[2] * bbox[3] * float(rng.choice([1, 0.7]))
            corners = *bbox[:2], bbox[0] + bbox[2], bbox[1] + bbox[3]
            truths.append((index, *corners, CROWD if is_crowd else PLAIN))
            shapes.append(Shape(area=area))
            common = {"image_id": image, "category_id": index}
            extra = {"id": len(annotations) + 1, "area": area, "iscrowd": is_crowd}
            annotations.append(common | extra | {"bbox": bbox})
            for _ in range(rng.integers(3)):
                found = (corners + rng.integers(-1, 2, 4) * 4).tolist()
                score = float(np.float32(rng.uniform(0.01, 1)))
                detections.append((index, score, found))
                extent = found[2] - found[0], found[3] - found[1]
                rows.append(common | {"bbox": [*found[:2], *extent], "score": score})
        images.append((truths, detections, shapes))

    known = COCO()
    known.dataset = {"images": [{"id": n} for n in range(10)], "annotations": annotations}
    known.dataset |= {"categories": [{"id": 0}, {"id": 1}], "info": {}}
    known.createIndex()
    reference = COCOeval(known, known.loadRes(rows), "bbox")
    reference.evaluate(), reference.accumulate(), reference.summarize()
    metrics = diagnosed(*images)[0].metrics
    by_size = [metrics[key] for key in ("map_small", "map_medium", "map_large")]
    assert by_size == pytest.approx(reference.stats[3:6], abs=1e-9) and min(by_size) > 0


def test_each_class_gets_the_threshold_that_parts_its_hits_from_its_false_alarms():
    scores = {0: (0.9, 0.7), 1: (0.4, 0.2)}
    detections = [(index, hit, box(index)) for index, (hit, _) in scores.items()]
    detections += [(index, alarm, box(5 + index)) for index, (_, alarm) in scores.items()]
    image = [truth(0, 0), truth(1, 1)], detections
    tally, diagnosis = diagnosed(*[image] * 10)
    cat, dog = diagnosis.thresholds
    assert 0.7 <= cat.threshold < 0.9 and 0.2 <= dog.threshold < 0.4
    assert (cat.f1, dog.f1, diagnosis.thresholds_f1, tally.best_f1) == pytest.approx((1, 1, 1, 0.8))
    assert not diagnosed(*[image] * 9)[1].thresholds  # So few objects give none.


def test_a_confident_box_without_a_label_is_suspect_but_a_doubtful_one_is_not():
    right = [(index, 0.8, place) for index, _, place in RIGHT[:-1]] + [(1, 0.3, box(7))]
    _, diagnosis = diagnosed((TRUTHS, [*right, (0, 0.95, box(9)), (0, 0.4, box(10))]))
    suspects = {round(each.severity, 2): each.is_suspect for each in diagnosis.mistakes}
    assert suspects == {0.95: True, 0.4: False}


def test_a_model_that_is_mostly_confident_and_wrong_blames_no_label():
    wrong = Mistake(Path(), 0, WRONG_CLASS, "", "cat", "dog", 0.99)
    for count, expected in (2, 2), (20, 0):
        mistakes = [replace(wrong, image=number) for number in range(count)]
        marked = with_suspects(mistakes, [("dog", 0.95)] * 10, [WRONG_CLASS])
        assert sum(each.is_suspect for each in marked) == expected


def test_a_matrix_of_many_classes_keeps_the_confused_pairs():
    counts = Counter({(index, index): 5 for index in range(80)})
    counts.update({(70, 3): 4, (3, 70): 1, (11, 12): 3, (40, 41): 2, (20, -1): 9})
    cells = ((*pair, Source(Path())) for pair in counts.elements())
    confusion = confusion_of(cells, lambda index: f"c{index}" if index >= 0 else "(background)")
    assert confusion.pairs()[:2] == [("c70", "c3", 4), ("c11", "c12", 3)]
    assert confusion.most_confused(4).columns == ("c70", "c3", "c11", "c12", "(background)")
