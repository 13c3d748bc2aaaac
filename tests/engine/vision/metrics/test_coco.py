"""Our matching and average precision, held to pycocotools on cases made to be awkward."""

import numpy as np
import pytest
from pycocotools import mask
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from engine.vision.metrics import coco

IMAGES = 12


def boxes(rng, count):
    """Boxes on a coarse grid, which often have equal overlaps or ones exactly at a threshold."""
    return np.hstack([rng.integers(0, 4, (count, 2)), rng.integers(4, 11, (count, 2))]) * 1.0


def reference(truths, detections, images):
    annotations = [
        {"id": n + 1, "image_id": image, "category_id": 1, "bbox": box, "iscrowd": kind == 1,
         "area": 1e11 if kind == 2 else 1}  # pycocotools ignores so large an object.
        for n, (image, box, kind) in enumerate(truths)
    ]  # fmt: skip
    known = COCO()
    known.dataset = {"images": [{"id": n} for n in range(IMAGES)], "categories": [{"id": 1}]}
    known.dataset |= {"annotations": annotations, "info": {}}
    known.createIndex()
    rows = [{"image_id": n, "category_id": 1, "bbox": b, "score": s} for n, b, s in detections]
    scoring = COCOeval(known, known.loadRes(rows), "bbox")
    scoring.params.imgIds = images
    scoring.evaluate()
    scoring.accumulate()
    return scoring.eval["precision"][:, :, 0, 0, -1].mean(axis=1)


@pytest.mark.parametrize("seed", range(6))
def test_precisions_are_pycocotools_own(seed):
    rng = np.random.default_rng(seed)
    truths, detections, matches, objects = [], [], [], []
    for image in range(IMAGES):
        true = boxes(rng, rng.integers(0, 8))
        kinds = rng.choice(3, len(true), p=[0.7, 0.1, 0.2])
        found = boxes(rng, rng.integers(1, 15))
        scores = np.sort(rng.integers(1, 10, len(found)))[::-1] / 10
        ious = np.reshape(mask.iou(found, true, (kinds == 1).tolist()), (len(found), len(true)))
        matches.append(coco.match(ious, kinds != 0, kinds == 1))
        objects.append(np.count_nonzero(kinds == 0))
        truths += [(image, *each) for each in zip(true.tolist(), kinds, strict=True)]
        detections += [(image, *each) for each in zip(found.tolist(), scores, strict=True)]
    order = np.argsort([-score for *_, score in detections], kind="stable")
    hits = coco.unpack(np.concatenate([each.hits for each in matches])[order])
    ignored = coco.unpack(np.concatenate([each.ignored for each in matches])[order])

    expected = reference(truths, detections, list(range(IMAGES)))
    assert coco.average_precisions(hits, ignored, sum(objects)) == pytest.approx(expected, abs=1e-9)
    assert expected[0] > expected[5] > 0
    folds = np.array([image for image, *_ in detections])[order]
    left_out = coco.without_each_fold(hits, ignored, folds, np.array(objects))
    for fold in 0, 7:
        others = [image for image in range(IMAGES) if image != fold]
        assert left_out[fold] == pytest.approx(reference(truths, detections, others).mean())
