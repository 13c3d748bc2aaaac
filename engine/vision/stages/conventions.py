"""Choose how detections are cropped for the next stage, and check that the two stages fit.

A known pair of models is recognised by their heads and families, and never by their files' names.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from engine.model import Alignment, Cropping, Model, Selection
from engine.vision.heads import family_of, predicted_parts
from engine.vision.heads.base import Context, Misfit
from engine.vision.heads.detectors.anchored import point_count
from engine.vision.heads.points.landmarks import FACE_MESH, HANDS
from engine.vision.parts import Boxes, Embedding, Keypoints, OrientedBoxes, Part, Text
from engine.vision.selecting import unknown_classes
from engine.wording import counted

_ARCFACE_SIZE = 112
_ARCFACE_POINTS = (
    (38.2946, 51.6963), (73.5318, 51.5014), (56.0252, 71.7366), (41.5493, 92.3655),
    (70.7299, 92.2041),
)  # fmt: skip
"""Where ArcFace and its successors expect the eyes, the nose and the corners of the mouth."""
_PALM_POINTS = 7


class Convention(NamedTuple):
    cropping: Cropping
    basis: str = ""
    """The convention's name, such as "ArcFace". It is empty for the plain crop of a box."""


def with_cropping(model: Model) -> Model:
    """Return the model with the usual crop for its two stages, and any stated crop settings."""
    usual, basis = _convention(model)
    stated = model.stated_cropping
    if "keypoints" in stated or "angle" in stated:
        usual = replace(usual, template=())
    if stated.keys() & {"keypoints", "angle", "template"}:
        usual = replace(usual, align="keypoints")
    cropping = replace(usual, **stated)
    is_usual = replace(cropping, classes=()) == usual
    then = model.then and replace(model.then, basis=basis if is_usual else "")
    return replace(model, cropping=cropping, then=then)


def stage_misfits(model: Model) -> Iterator[str]:
    """Yield a sentence for each reason why the model's detections cannot go to its next stage."""
    if not (model.then or model.stated_cropping):
        return
    if not _gives(model, Boxes):
        purpose = f"{model.then.model.name} would run on" if model.then else "[then] describes"
        advice = "Put the detector first"
        if model.head.kind == "raw":
            advice = "If it is a detector, choose its head"
        yield (
            f"{purpose} the crop of each detection, but {model.name} gives no boxes: its head is "
            f"{model.head.kind}. {advice}, or remove the second stage."
        )
        return
    yield from unknown_classes(model, Selection(classes=model.cropping.classes)).values()
    yield from _alignment_misfits(model)
    if model.then:
        second = model.then.model
        if not second.image_shape:
            yield f"{second.name} takes no image, so it cannot run on the crops of {model.name}."
        if second.undecided:
            yield f"The second stage needs a definition that names its head. {second.undecided}"


def alignments(model: Model) -> list[Alignment]:
    """Return the ways in which a model's detections can be aligned. Without boxes there is none."""
    needs: dict[Alignment, type[Part]] = {
        "none": Boxes,
        "corners": OrientedBoxes,
        "keypoints": Keypoints,
    }
    return [name for name, part in needs.items() if _gives(model, Boxes) and _gives(model, part)]


def _alignment_misfits(model: Model) -> Iterator[str]:
    cropping = model.cropping
    if cropping.align == "corners" and not _gives(model, OrientedBoxes):
        yield f"Crops cannot be aligned by corners, because {model.name} gives upright boxes."
    if cropping.align != "keypoints":
        return
    if not _gives(model, Keypoints):
        yield f"Crops cannot be aligned by keypoints, because {model.name} gives none."
        return
    count = _keypoint_count(model)
    needed = cropping.keypoints_needed
    if count and needed > count:
        yield (
            f"Aligning the crops needs {counted(needed, 'keypoint')}, and {model.name} gives "
            f"{count}. They are numbered from 0."
        )


def _convention(model: Model) -> Convention:
    second = model.then.model if model.then else None
    is_text = model.head.kind == "text-boxes" or (second and _gives(second, Text))
    if is_text and _gives(model, OrientedBoxes):
        return Convention(Cropping(align="corners", turn_tall=True), "text recognisers")
    if not second:
        return Convention(Cropping())

    family = family_of(second)
    own_family = family_of(model)
    points = _keypoint_count(model)
    # Every known face detector lists the eye on the image's left first, and then the other.
    has_eyes = bool(points and own_family and "face" in own_family.labels)
    if family is FACE_MESH:
        align: Alignment = "keypoints" if has_eyes else "none"
        return Convention(Cropping(margin=0.25, square=True, align=align), FACE_MESH.title)
    if family is HANDS and points == _PALM_POINTS:
        # The line from the wrist to the middle finger points up, and the crop holds the fingers.
        hand = Cropping(
            margin=0.8, square=True, shift=(0, -0.5), align="keypoints", keypoints=(0, 2), angle=90
        )
        return Convention(hand, HANDS.title)
    takes_arcface_size = (second.image_shape or ())[:2] == (_ARCFACE_SIZE, _ARCFACE_SIZE)
    has_arcface_points = has_eyes and points == len(_ARCFACE_POINTS)
    if takes_arcface_size and has_arcface_points and _gives(second, Embedding):
        template = tuple((x / _ARCFACE_SIZE, y / _ARCFACE_SIZE) for x, y in _ARCFACE_POINTS)
        return Convention(Cropping(align="keypoints", template=template), "ArcFace")
    return Convention(Cropping())


def _gives(model: Model, kind: type[Part]) -> bool:
    """Return whether the model's head gives this part. A model without weights counts too."""
    parts = predicted_parts(replace(model, timing_only=False))
    return any(issubclass(part, kind) for part in parts)


def _keypoint_count(model: Model) -> int:
    """Return the number of keypoints in a detection, or 0 if only a run would show it."""
    if model.head.kind != "anchors":
        return next(iter(model.head.keypoints), 0)
    try:
        return point_count(Context.of(model))
    except Misfit:
        return 0
