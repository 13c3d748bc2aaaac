"""What the metadata of an ONNX, TFLite or OpenVINO file says of its input, head and labels."""

from collections.abc import Mapping
from dataclasses import replace

from engine.formats import own_metadata
from engine.formats.labels import alphabets
from engine.formats.ultralytics import with_ultralytics_metadata
from engine.model import Model
from engine.origins import FILE, Clue, Origin
from engine.output_settings import Head
from engine.vision.heads import misfits
from engine.vision.preprocessing.evidence import quantised_input_clue
from engine.vision.preprocessing.presets import PRESETS, with_clue

Metadata = Mapping[str, str]
_PIXEL_RANGES = {"nominalrange_0_255": "0-255", "normalized_0_1": "0-1", "normalized_1_1": "signed"}
"""The preset for each value of ONNX's Image.NominalPixelRange."""
_PIXEL_FORMATS = {"rgb8": "rgb", "bgr8": "bgr", "gray8": "gray"}


def with_input_clues(model: Model, metadata: Metadata, takes_floats: bool) -> Model:
    """Return the model with what its input's type and ONNX's image metadata say of a pixel."""
    stated = {key.lower(): value.lower() for key, value in metadata.items()}  # ONNX ignores case.
    pixel_range = _PIXEL_RANGES.get(stated.get("image.nominalpixelrange", ""))
    if model.graph.type(model.graph.inputs[0]).per_tensor:
        model = with_clue(model, quantised_input_clue(model.graph))
    elif not takes_floats:
        model = with_clue(model, Clue(PRESETS["0-255"], Origin("evidence", "its integer input")))
    elif pixel_range:
        model = with_clue(model, Clue(PRESETS[pixel_range], FILE))
    if order := _PIXEL_FORMATS.get(stated.get("image.bitmappixelformat", "")):
        model = with_clue(model, Clue({"channels": order}, FILE))
    return model


def with_metadata(model: Model, metadata: Metadata) -> Model:
    """Return the model with the settings that Layerscope, Ultralytics or RapidAI stored in it."""
    model = replace(model, metadata=metadata)
    if own_metadata.KEY in metadata:
        return own_metadata.with_stored_settings(model, metadata[own_metadata.KEY])
    model = with_ultralytics_metadata(model, metadata)
    if alphabets.METADATA_KEY in metadata and not model.head.labels:
        labels = alphabets.parse_alphabet(metadata[alphabets.METADATA_KEY])
        model = replace(model, head=replace(model.head, labels=labels))
    return model


def with_classes(model: Model, ssd_classes: int | None, labels: tuple[str, ...]) -> Model:
    """Return the model with the file's own labels, and an SSD's head if it ends in such a layer."""
    if ssd_classes:
        head = Head("ssd", classes=ssd_classes)
        detector = replace(model, head=head, origins={**model.origins, "head": FILE})
        model = model if misfits(detector) else detector
        if len(labels) == ssd_classes + 1:
            labels = labels[1:]  # The last layer does not count the background.
    labelled = replace(model, head=replace(model.head, labels=model.head.labels or labels))
    if misfits(labelled) and not misfits(model):
        remark = f"Its own {len(labels):,} labels do not fit its classes."
        return replace(model, remarks=(*model.remarks, remark))
    return labelled
