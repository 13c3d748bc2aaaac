"""The NMS operator, against plain loops and against ONNX Runtime on its export."""

from dataclasses import replace

import numpy as np
import pytest

from engine.errors import ModelError
from engine.formats import write_onnx
from engine.graph import GraphBuilder, ops
from engine.graph.passes.placement import with_host_layers
from engine.model import Model
from tests.engine.formats.onnx.models import onnx_runtime

USUAL = ops.NonMaxSuppression(12, 5, iou_threshold=0.3, score_threshold=0.4)
VARIANTS = {
    "per class": USUAL,
    "sorted by class": replace(USUAL, by_class=True),
    "class agnostic": replace(USUAL, class_agnostic=True, max_per_class=12),
    "few candidates": replace(USUAL, candidates=3),
    "more rows than boxes": replace(USUAL, max_boxes=200),
    "nothing found": replace(USUAL, score_threshold=2.0),
}


def random_boxes(batch):
    """Return 30 boxes that often overlap, and their scores for 3 classes."""
    random = np.random.default_rng(0)
    corners = random.uniform(0, 0.5, (batch, 30, 2))
    boxes = np.concatenate([corners, corners + random.uniform(0.2, 0.5, corners.shape)], axis=2)
    return boxes.astype(np.float32), random.random((batch, 3, 30), np.float32)


def iou(a, b):
    common = np.maximum(np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]), 0).prod()
    return common / ((a[2:] - a[:2]).prod() + (b[2:] - b[:2]).prod() - common)


def by_loops(op, boxes, scores):
    """Return the class and the index of each box that one item keeps."""
    if op.class_agnostic:
        contests = [[(scores[:, index].argmax(), index) for index in range(len(boxes))]]
    else:
        contests = [[(label, index) for index in range(len(boxes))] for label in range(len(scores))]
    found = []
    for contest in contests:
        kept = []
        for entry in sorted(contest, key=lambda entry: -scores[entry])[: op.candidates]:
            is_free = all(iou(boxes[entry[1]], boxes[i]) <= op.iou_threshold for _, i in kept)
            if is_free and scores[entry] > op.score_threshold:
                kept.append(entry)
        found += kept[: op.max_per_class]
    found = sorted(found, key=lambda entry: -scores[entry])[: op.max_boxes]
    return sorted(found, key=lambda entry: entry[0]) if op.by_class else found


@pytest.mark.parametrize("name", VARIANTS)
def test_it_keeps_what_plain_loops_keep(name):
    op = VARIANTS[name]
    all_boxes, all_scores = random_boxes(batch=2)
    outputs = op.references(all_boxes, all_scores)
    assert tuple(y.shape for y in outputs) == op.shapes(all_boxes.shape, all_scores.shape)
    for item in range(2):
        boxes, classes, scores, count, indices = (y[item] for y in outputs)
        expected = by_loops(op, all_boxes[item], all_scores[item])
        assert count == len(expected)
        assert bool(expected) == (name != "nothing found")
        for row, (label, index) in enumerate(expected):
            assert (classes[row], indices[row]) == (label, index)
            assert scores[row] == all_scores[item, label, index]
            assert boxes[row].tolist() == all_boxes[item, index].tolist()
        assert not any(table[len(expected) :].any() for table in (boxes, classes, scores, indices))


@pytest.mark.parametrize("name", VARIANTS)
def test_onnx_runtime_gives_the_same_for_its_export(name, tmp_path):
    op = VARIANTS[name]
    boxes, scores = random_boxes(batch=1)
    builder = GraphBuilder()
    inputs = builder.input("boxes", boxes.shape), builder.input("scores", scores.shape)
    graph = with_host_layers(builder.build(builder.layer("nms", op, inputs).outputs))
    write_onnx(Model("nms", graph), tmp_path / "nms.onnx")
    exported = onnx_runtime(tmp_path / "nms.onnx", boxes, scores).values()
    for actual, expected in zip(exported, op.references(boxes, scores), strict=True):
        assert actual.tolist() == expected.tolist()


def test_boxes_and_scores_must_go_together():
    with pytest.raises(ModelError, match="boxes of 1x30x4 do not go with scores of 1x30x3"):
        USUAL.shapes((1, 30, 4), (1, 30, 3))
