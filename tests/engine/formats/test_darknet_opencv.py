"""Darknet models with seeded weights against OpenCV 4.13, the last line of it that reads them.

It needs an environment of its own, whose Python `OPENCV4_PYTHON` names: see docs/models.md.
"""

import os
import re
import subprocess

import numpy as np
import pytest

import engine
from engine.graph.reference import evaluate, relative_error
from engine.vision.heads.detectors.darknet import level_of
from engine.vision.heads.detectors.decoding import find_candidates
from engine.vision.heads.levels import Decoding
from tests.engine.formats.darknet_files import seeded_weights, write_cfg, write_weights

PYTHON = os.environ.get("OPENCV4_PYTHON")
pytestmark = pytest.mark.skipif(not PYTHON, reason="OPENCV4_PYTHON is not set")

ORACLE = """
import sys, cv2, numpy as np
net = cv2.dnn.readNetFromDarknet(sys.argv[1] + ".cfg", sys.argv[1] + ".weights")
net.enableWinograd(False)
net.setInput(np.load(sys.argv[1] + ".npy"))
np.savez(sys.argv[1] + "-opencv.npz", *net.forward(net.getUnconnectedOutLayersNames()))
"""
FILES = [
    "cfg/alexnet.cfg", "cfg/darknet19.cfg", "cfg/efficientnet_b0.cfg",
    "cfg/vgg-16.cfg", "cfg/yolov1.cfg", "cfg/yolov1-tiny.cfg", "cfg/yolov2.cfg",
    "cfg/yolov2-tiny.cfg", "cfg/yolov3.cfg", "cfg/yolov3-tiny.cfg", "cfg/yolov4.cfg",
    "cfg/yolov4-csp.cfg", "cfg/yolov4-tiny.cfg", "yolo-fastest/yolo-fastest-1.1.cfg",
    "mobilenet-yolov3-nano/MobileNetV2-YOLOv3-Nano-coco.cfg",
]  # fmt: skip
"""All but resnet18.cfg, whose strided shortcuts OpenCV refuses."""
CONV = "[convolutional] batch_normalize=1 size=3 stride=1 pad=1"
LAYERS = {
    "sam": f"{CONV} filters=4 activation=mish {CONV} filters=4 activation=logistic [sam] from=-2",
    "wider shortcut": f"{CONV} filters=4 activation=relu {CONV} filters=6 activation=swish "
    "[shortcut] from=-2 activation=leaky",
    "narrower shortcut": f"{CONV} filters=6 activation=tanh {CONV} filters=4 activation=leaky "
    "[shortcut] from=-2 activation=linear",
    "route groups": f"{CONV} filters=8 activation=leaky {CONV} filters=8 activation=leaky "
    "[route] layers=-2,-1 groups=2 group_id=1",
    "region": f"{CONV} filters=14 activation=linear "
    "[region] num=2 classes=2 softmax=1 anchors=1,2,3.5,1.5",
    "odd pools": f"{CONV} filters=4 activation=linear [maxpool] size=3 stride=2 "
    "[maxpool] size=2 stride=2 [maxpool] size=2 stride=1",
}


def assert_matches_opencv(cfg):
    slots, x = seeded_weights(cfg)
    write_weights(cfg, *(slot.array for slot in slots))
    model, stem = engine.load(cfg), cfg.with_suffix("")
    # OpenCV adds 1e-6 to a variance where Darknet adds 1e-5.
    write_weights(cfg, *(slot.array + 9e-6 * (slot.role == "running_var") for slot in slots))
    np.save(f"{stem}.npy", x)
    subprocess.run([PYTHON, "-c", ORACLE, stem], check=True)
    expected, outputs = np.load(f"{stem}-opencv.npz").values(), evaluate(model.graph, x)
    assert relative_error(evaluate(model.graph, 1 - x)[0], outputs[0]) > 0.01, (
        "it ignores its input"
    )
    for index, (ours, theirs) in enumerate(zip(outputs, expected, strict=True)):
        if model.head.kind == "darknet":
            assert_boxes_match(model, model.head.anchors[index], ours, theirs)
        else:
            assert relative_error(ours.ravel(), theirs.ravel()) < 1e-3


def assert_boxes_match(model, anchors, output, table):
    """OpenCV gives a row a box, by cell and then anchor, with weak or overlapped scores zeroed."""
    size = model.graph.input_shape[:1:-1]
    decoding = Decoding((level_of(anchors, 0, output.shape, size),))
    _, scores, boxes, *_ = find_candidates(decoding, [output], -1.0)
    table = table.reshape(-1, table.shape[-1])
    boxes = boxes.reshape(len(table), -1, 4)[:, 0]
    assert relative_error((boxes[:, :2] + boxes[:, 2:]) / 2 / size, table[:, :2]) < 1e-3
    assert relative_error((boxes[:, 2:] - boxes[:, :2]) / size, table[:, 2:4]) < 1e-3
    theirs = table[:, 5:].ravel()
    assert np.allclose(scores[theirs > 0], theirs[theirs > 0], atol=1e-3)
    assert theirs.any() or scores.max() < 0.2


@pytest.mark.rotating(1)
@pytest.mark.parametrize("name", FILES)
def test_published_networks(shared, tmp_path, name):
    text = shared(f"darknet/{name}").read_text()
    # OpenCV rounds an unpadded pool up, so AlexNet gets a size at which nothing is rounded.
    width, height = (131, 99) if "alexnet" in name else (128, 96)
    text = re.sub(r"(?m)^(width|height)=.*", "", text)
    text = text.replace("[net]", f"[net]\nwidth={width}\nheight={height}")
    text = re.sub(r"\[(crop|local|detection)\][^[]*", "", text)  # OpenCV has none of these.
    cfg = tmp_path / "net.cfg"
    cfg.write_text(text)
    assert_matches_opencv(cfg)


@pytest.mark.parametrize("name", LAYERS)
def test_layers(tmp_path, name):
    assert_matches_opencv(write_cfg(tmp_path, LAYERS[name], shape=(3, 9, 13)))
