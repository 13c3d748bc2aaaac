"""The classes of the field's common data sets, under the names that they go by."""

import re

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
