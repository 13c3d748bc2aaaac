"""The classes of the field's common data sets, under the names that they go by."""

import re
from pathlib import Path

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
_BY_ID = {n: name.strip() for n, name in enumerate(_COCO.split(","), 1) if name.strip()}
COCO, COCO_IDS = tuple(_BY_ID.values()), tuple(_BY_ID)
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
_SYNONYMS = {
    "motorbike": "motorcycle",
    "aeroplane": "airplane",
    "sofa": "couch",
    "tvmonitor": "tv",
    "hairdryer": "hairdrier",
    "doughnut": "donut",
}


def class_key(name: str) -> str:
    """Equal for two spellings of one class: `Hot_dog` and `hot dog`, `sofa` and `couch`."""
    letters = re.sub(r"[\W_]+", "", name).casefold() or name
    return _SYNONYMS.get(letters, letters)


_IDS = {class_key(name): number for number, name in _BY_ID.items()}


def coco_id(name: str) -> int | None:
    return _IDS.get(class_key(name))


def built_in(name: str, count: int | None = None) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Names and WordNet ids. For one class more than they are, a background comes first."""
    names, ids = {"coco": COCO, "voc": VOC}.get(name, ()), tuple[str, ...]()
    if name == "imagenet":
        lines = Path(__file__).with_name("imagenet.txt").read_text(encoding="utf-8").splitlines()
        ids, names = zip(*(line.split(" ", 1) for line in lines[1:]), strict=True)
    if name == "coco91":
        names, count = tuple(_BY_ID.get(n, f"unused {n}") for n in range(1, 91)), count or 91
        names += ("no object",) * (count == 92)
    if names and count == len(names) + 1:
        return ("background", *names), ("", *ids) if ids else ()
    return names, ids


def usual_labels(count: int | None, classifies: bool) -> str | None:
    """Those of the one well-known data set with that many classes."""
    detectors = {80: "coco", 90: "coco91", 91: "coco91", 20: "voc", 21: "voc"}
    return ({1000: "imagenet", 1001: "imagenet"} if classifies else detectors).get(count or 0)
