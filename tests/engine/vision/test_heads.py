import math
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest

from engine.errors import InputError
from engine.graph import GraphBuilder
from engine.graph.ops import Binary, Reduce, Reshape, Softmax, Unary
from engine.graph.suppression import suppress
from engine.input_settings import Preprocessing
from engine.model import Model
from engine.output_settings import Anchors, Cells, Head
from engine.vision.heads import fitting_heads, misfits
from engine.vision.heads.classify import ends_in_probabilities
from engine.vision.inputs.samples import Sample
from engine.vision.inputs.sources import Source
from engine.vision.parts import Boxes, Selection
from engine.vision.predictions import Prediction
from engine.vision.results import interpret
from tests.engine.vision.making import graph_of, model_of

ONES = Sample(Source(Path("ones"), "ones"))


def read(head, *outputs, size=(64, 32)):
    outputs = [np.asarray(output, np.float32) for output in outputs]
    model = model_of((1, 3, size[1], size[0]), *(o.shape for o in outputs), head=head)
    return interpret(model, ONES, outputs)


def found(head, *outputs, **keywords):
    result = read(head, *outputs, **keywords)
    assert result.error is None
    return [(f.index, f.score, *(f.box or ())) for f in result.findings(Selection())]


def approx(*findings):
    return [pytest.approx(finding, abs=1e-3) for finding in findings]


def test_softmax_is_applied_once():
    assert found(Head("classify"), [np.log([1, 5, 2])]) == approx((1, 0.625), (2, 0.25), (0, 0.125))
    assert found(Head("classify", probabilities=True), [[0.1, 0.9]]) == approx((1, 0.9), (0, 0.1))
    assert found(Head("classify"), [[-1e4, 1e4]]) == approx((1, 1), (0, 0))


def test_one_logit_decides_between_two_labels():
    assert found(Head("classify", ("no", "yes")), [[math.log(3)]]) == approx((1, 0.75), (0, 0.25))


def test_probabilities_are_recognised_behind_reshapes_and_when_spelt_out():
    builder = GraphBuilder()
    x = builder.input("x", (1, 4))
    reshaped = builder.add("reshape", Reshape((1, 4, 1)), builder.add("soft", Softmax((1,)), x))
    exponents = builder.add("exp", Unary("exp"), x)
    total = builder.add("sum", Reduce("sum", (1,)), exponents)
    spelt_out = builder.add("div", Binary("div"), exponents, total)
    logarithms = builder.add("log", Softmax((1,), log=True), x)
    ends = [
        ends_in_probabilities(Model("", builder.build([y])))
        for y in (reshaped, spelt_out, logarithms, x)
    ]
    assert ends == [True, True, False, False]


def test_new_coords_of_one_half_give_a_centred_box_of_the_anchors_size():
    head = Head("darknet", anchors=(Anchors(((20, 10),), scale_xy=2, new_coords=True),))
    (finding,) = read(head, np.full((1, 6, 1, 1), 0.5)).findings(Selection(threshold=0.2))
    assert (finding.score, finding.box) == (0.25, (22, 11, 42, 21))


@pytest.mark.parametrize(("softmax", "score"), [(False, 0.9 * 0.8), (True, 0.9 * 4 / 7)])
def test_darknet_grid(softmax, score):
    planes = np.full((2, 7, 2, 4), -20.0)
    planes[1, :, 1, 2] = np.log([3, 1, 2, 0.5, 9, 3, 4])
    head = Head("darknet", anchors=(Anchors(((1, 1), (5, 8)), softmax=softmax),))
    assert found(head, planes.reshape(1, 14, 2, 4))[:1] == approx((1, score, 39, 22, 49, 26))


def test_an_overflowing_box_is_clipped_to_the_picture():
    planes = np.array([0, 0, 1e3, 1e3, 20, 20]).reshape(1, 6, 1, 1)
    head = Head("darknet", anchors=(Anchors(((5, 5),)),))
    assert found(head, planes) == approx((0, 1, 0, 0, 64, 32))


def test_yolov1_layouts():
    """One box in the lower left of 2x2 cells: the second of its cell, of class 2."""
    classes, box = [0.1, 0.2, 0.5], (8, 18, 24, 22)
    classes_first, boxes_first = np.zeros((2, 1, 4, 13))
    classes_first[0, 2] = [*classes, 0.7, 0.1, 0.1, 0.1, 0.1, 0.8, 0.5, 0.25, -0.5, 0.25]
    boxes_first[0, 2] = [0, 0, 0, 0, 0, 0.5, 0.25, 0.25, 0.125, 0.8, *classes]
    blocks = np.zeros((4, 3)), np.zeros((4, 2)), np.zeros((4, 2, 4))
    blocks[0][2], blocks[1][2, 1], blocks[2][2, 1] = classes, 0.8, (0.5, 0.25, 0.5, 0.125**0.5)
    for cells, vector, score in (
        (Cells("classes-first", 3), classes_first, 0.8),
        (Cells("boxes-first", 3), boxes_first, 0.4),
        (Cells("darknet", 3, squared=True), np.concatenate(blocks, axis=None), 0.4),
    ):
        assert found(Head("yolov1", cells=cells), vector.reshape(1, 52)) == approx((2, score, *box))


@pytest.mark.parametrize("unit", [(1, 1, 1, 1), (64, 32, 64, 32)])
def test_exported_tables_in_pixels_or_in_shares(unit):
    centred, expected = np.divide((30, 20, 20, 8), unit), approx((1, 0.4, 20, 16, 40, 24))
    v5, v8, boxes = np.zeros((1, 126, 7)), np.zeros((1, 6, 42)), np.zeros((1, 300, 6))
    v5[0, 9] = [*centred, 0.8, 0.1, 0.5]
    v8[0, :, 9] = [*centred, 0.3, 0.4]
    boxes[0, 0] = [*np.divide((20, 16, 40, 24), unit), 0.4, 1]
    assert found(Head("yolov5"), v5) == expected
    assert found(Head("yolov8"), v8) == expected
    assert found(Head("yolov8"), v8.transpose(0, 2, 1)) == expected
    assert found(Head("boxes"), boxes) == expected
    assert found(Head("boxes"), [[0, *boxes[0, 0, :4], 1, 0.4]]) == expected
    assert found(Head("boxes"), np.zeros((1, 1, 6))) == []


def test_a_segmentation_exports_mask_weights_are_not_classes():
    table = np.zeros((1, 4 + 2 + 3, 42))
    table[0, :, 0] = [30, 20, 20, 8, 0.3, 0.4, 5, -5, 5]
    assert found(Head("yolov8"), table, np.zeros((1, 3, 8, 16))) == approx((1, 0.4, 20, 16, 40, 24))


def test_yolox_cells_follow_a_wide_input():
    table = np.zeros((1, 32 + 8 + 2, 7))
    table[0, 32 + 4 + 2] = [0.5, 0.25, 0, math.log(0.5), 0.8, 0.5, 0.1]
    assert found(Head("yolox"), table) == approx((0, 0.4, 32, 16, 48, 24))


@pytest.mark.parametrize(
    ("kind", "row", "cause"),
    [
        ("yolov5", [0.5, 0.5, -1, 1, 0.9, 0.9], "try the yolox head"),
        ("yolov5", [30, 20, 25, 25, 7, 0.9], "Scores run from 0 to 7"),
        ("boxes", [30, 20, 25, 25, 0.9, 0.9], "not whole numbers"),
        ("boxes", [30, 20, 25, 25, 0.9, 4], "Class 4 has no label"),
    ],
)
def test_values_that_belie_the_head_give_no_boxes(kind, row, cause):
    result = read(Head(kind, ("a",)), np.tile(row, (1, 42, 1)))
    assert result.prediction is None
    assert cause in result.error


def test_of_a_batch_that_repeats_a_sample_one_item_is_read():
    result = interpret(model_of(head=Head("classify")), ONES, [np.zeros((4, 3))])
    assert [f.score for f in result.findings(Selection())] == pytest.approx([1 / 3] * 3)


def test_nan_is_said_and_never_ranked():
    result = read(Head("classify"), [[1, np.nan, np.inf]])
    assert "1 NaN and 1 infinite" in result.error
    assert not result.findings(Selection())
    raw = read(Head(), [[1, np.nan]])
    assert raw.error is None
    assert "1 NaN" in raw.record(Selection())["warning"]


def test_a_model_with_random_weights_predicts_nothing():
    model = replace(model_of(head=Head("classify")), timing_only=True)
    record = interpret(model, ONES, [np.ones((1, 3))]).record(Selection())
    assert "classes" not in record
    assert "timing only" in record["warning"]


def test_darknet_keeps_every_class_of_a_box():
    planes = np.array([0, 0, 0, 0, 20, math.log(9), -20, math.log(1.5)]).reshape(1, 8, 1, 1)
    head = Head("darknet", anchors=(Anchors(((8, 4),)),))
    assert found(head, planes) == approx((0, 0.9, 28, 14, 36, 18), (2, 0.6, 28, 14, 36, 18))


@pytest.mark.parametrize(
    ("nms", "beta", "count"), [("iou", 0.6, 1), ("diou", 0.6, 2), ("diou", 2, 1)]
)
def test_diou_spares_boxes_whose_centres_lie_apart(nms, beta, count):
    boxes = np.array([[0, 0, 30, 30], [10, 0, 40, 30]], float)
    part = Boxes((), np.zeros(2, int), np.array([0.9, 0.8]), boxes, (64, 64), nms, beta)
    assert len(part.select([], Selection())) == count


def test_check_lists_every_problem():
    graph = graph_of((1, 3, 64, 64), (1, 10))
    problems = misfits(
        Model("bad", graph, Preprocessing(mean=(1, 2), std=(0,)), Head("classify", ("a", "b")))
    )
    for problem, cause in zip(problems, ("mean has 2", "std cannot", "2 labels"), strict=True):
        assert cause in problem
    assert fitting_heads(Model("raw", graph)) == [
        "classify",
        "landmarks",
        "embedding",
        "values",
        "raw",
    ]
    for kind in "yolov1", "darknet", "yolov5", "yolov8", "yolox", "boxes", "boxes-scores":
        (problem,) = misfits(Model(kind, graph, head=Head(kind)))
        assert f"The {kind} head does not fit" in problem
        assert "1x10" in problem


@pytest.mark.parametrize("iou", [0.1, 0.45, 0.8])
def test_suppression_equals_opencv(iou):
    random = np.random.default_rng(0)
    origins, sizes = random.uniform(0, 100, (2, 400, 2))
    classes, scores = random.integers(0, 3, 400), np.linspace(1, 0.5, 400)
    expected = cv2.dnn.NMSBoxesBatched(np.hstack([origins, sizes]), scores, classes, 0, iou)
    assert suppress(np.hstack([origins, origins + sizes]), classes, iou) == sorted(expected)


def test_selecting_again_needs_only_the_candidates():
    boxes = np.array([[0, 0, 10, 10], [0, 0, 10, 6], [-5, 5, 5, 30], [30, 0, 40, 9]], float)
    scores = np.array([0.9, 0.5, 0.2, 0.2])
    prediction = Prediction((Boxes((), np.array([7, 7, 3, 3]), scores, boxes, (20, 20)),))
    assert len(prediction.select(Selection())) == 1
    assert len(prediction.select(Selection(iou=0.7))) == 2
    last = prediction.select(Selection(threshold=0.1))[-1]
    assert (last.label, last.box) == ("3", (0, 5, 5, 20))


@pytest.mark.parametrize("wrong", [{"top": 0}, {"threshold": 25}, {"iou": math.nan}])
def test_impossible_selection(wrong):
    with pytest.raises(InputError, match=next(iter(wrong))):
        Selection(**wrong)


def test_a_table_may_have_fewer_candidates_than_columns():
    box = (1, 0.5, 16, 8, 24, 12)
    assert found(Head("yolov5"), [[[20, 10, 8, 4, 1, 0.1, 0.5]]]) == approx(box)
    assert found(Head("yolov8"), [[[20], [10], [8], [4], [0.1], [0.5]]]) == approx(box)
