"""The class labels of COCO, Pascal VOC and ImageNet, and a way to match their spellings."""

import re
from pathlib import Path

from engine.wording import folded

_COCO = """
person, bicycle, car, motorcycle, airplane, bus, train, truck, boat, traffic light, fire hydrant, ,
stop sign, parking meter, bench, bird, cat, dog, horse, sheep, cow, elephant, bear, zebra, giraffe,
, backpack, umbrella, , , handbag, tie, suitcase, frisbee, skis, snowboard, sports ball, kite,
baseball bat, baseball glove, skateboard, surfboard, tennis racket, bottle, , wine glass, cup, fork,
knife, spoon, bowl, banana, apple, sandwich, orange, broccoli, carrot, hot dog, pizza, donut, cake,
chair, couch, potted plant, bed, , dining table, , , toilet, , tv, laptop, mouse, remote, keyboard,
cell phone, microwave, oven, toaster, sink, refrigerator, , book, clock, vase, scissors, teddy bear,
hair drier, toothbrush
"""
"""COCO's categories in the order of their ids, from 1. An empty entry is an unused id."""
_COCO_BY_ID = {
    number: name.strip() for number, name in enumerate(_COCO.split(","), 1) if name.strip()
}
COCO = tuple(_COCO_BY_ID.values())
COCO_IDS = tuple(_COCO_BY_ID)
VOC = (
    "aeroplane", "bicycle", "bird", "boat", "bottle", "bus", "car", "cat", "chair", "cow",
    "diningtable", "dog", "horse", "motorbike", "person", "pottedplant", "sheep", "sofa", "train",
    "tvmonitor",
)  # fmt: skip
BUILT_IN = {
    "coco": "COCO",
    "coco91": "COCO by id",
    "voc": "Pascal VOC",
    "imagenet": "ImageNet",
    "none": "",
}
"""The title of each list that `--labels` accepts by name."""
_CLASSIFIER_LISTS = {1000: "imagenet", 1001: "imagenet"}
_DETECTOR_LISTS = {80: "coco", 90: "coco91", 91: "coco91", 20: "voc", 21: "voc"}
_SYNONYMS = {
    "motorbike": "motorcycle",
    "aeroplane": "airplane",
    "sofa": "couch",
    "tvmonitor": "tv",
    "hairdryer": "hairdrier",
    "doughnut": "donut",
}


def class_key(name: str) -> str:
    """Return a key that is equal for spellings of one class, such as `Sofa` and `couch`."""
    letters = re.sub(r"[\W_]+", "", folded(name)) or name
    return _SYNONYMS.get(letters, letters)


_COCO_ID_BY_KEY = {class_key(name): number for number, name in _COCO_BY_ID.items()}


def coco_id(name: str) -> int | None:
    """Return the id of the COCO category that a label names, if there is one."""
    return _COCO_ID_BY_KEY.get(class_key(name))


def built_in(name: str, count: int | None = None) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Return the labels of a list in `BUILT_IN`, and their WordNet ids if they have any.

    `count` is the model's number of classes. If that is one more than the list has, the first
    class is taken for the background.
    """
    labels: tuple[str, ...] = ()
    ids: tuple[str, ...] = ()
    if name == "coco":
        labels = COCO
    elif name == "voc":
        labels = VOC
    elif name == "imagenet":
        lines = Path(__file__).with_name("imagenet.txt").read_text(encoding="utf-8").splitlines()
        ids, labels = zip(*(line.split(" ", 1) for line in lines[1:]), strict=True)
    elif name == "coco91":
        count = count or 91
        labels = tuple(_COCO_BY_ID.get(number, f"unused {number}") for number in range(1, 91))
        if count == 92:  # DETR adds a last class.
            labels += ("no object",)
    if labels and count == len(labels) + 1:
        labels = ("background", *labels)
        if ids:
            ids = ("", *ids)
    return labels, ids


def usual_labels(count: int | None, classifies: bool) -> str | None:
    """Return the name of the built-in list for a model with this many classes, if there is one."""
    lists = _CLASSIFIER_LISTS if classifies else _DETECTOR_LISTS
    return lists.get(count or 0)
