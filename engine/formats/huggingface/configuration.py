"""Read the input size and preprocessing that timm or transformers saved beside a network.

timm stores them in config.json, and transformers in the configuration of an image processor.
"""

import json
import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from engine.errors import ModelError
from engine.formats.huggingface import processors
from engine.formats.identify import read_text
from engine.graph.ops import Size
from engine.model import Model
from engine.origins import DEFAULT, Clue, Origin
from engine.vision.heads import class_count
from engine.vision.preprocessing.presets import with_clue

_CONFIG = "config.json"
_PROCESSOR_FILES = ("preprocessor_config.json", "processor_config.json")
_TIMM_FILTERS = {"bicubic": "bicubic", "bilinear": "bilinear-antialias"}
_TIMM_CROPS = {"center": "crop", "squash": "stretch-crop"}
_TIMM_DEFAULT_CROP = 0.875
_READ_ERRORS = (
    ModelError,
    ValueError,
    LookupError,
    TypeError,
    AttributeError,
    ArithmeticError,
    RecursionError,
)
"""The errors that come from reading a configuration that is absent, malformed or unrelated."""


def hub_config(network: Path, name: str = _CONFIG) -> Path | None:
    """Return the file of that name beside the network, or beside its `onnx` folder."""
    paths = [network.parent / name]
    if network.parent.name == "onnx":
        paths.append(network.parent.parent / name)
    return next(filter(os.path.isfile, paths), None)


def hub_size(network: Path) -> Size | None:
    """Return the input size that the network was trained on, if a configuration gives it."""
    with suppress(*_READ_ERRORS):
        file = _processor_file(network)
        if file:
            return processors.input_size(_read_processor(file))
    with suppress(*_READ_ERRORS):
        _, height, width = _read_config(network)["pretrained_cfg"]["input_size"]
        return int(width), int(height)
    return None


def with_hub_settings(model: Model, network: Path) -> Model:
    """Take the preprocessing from the configuration beside the network, if it is this model's."""
    file = _processor_file(network)
    name = file.name if file else _CONFIG
    stated_classes = _class_count(network)
    try:
        config = _read_processor(file) if file else _read_config(network)["pretrained_cfg"]
        values = processors.preprocessing_of(config) if file else _timm_preprocessing(config)
    except _READ_ERRORS as error:
        if not file:  # A config.json often has nothing to do with preprocessing.
            return model
        return _remark(model, f"{name} is not used: it cannot be read ({error}).")

    classes = class_count(replace(model, head=replace(model.head, kind="classify")))
    if classes and stated_classes and classes != stated_classes:
        problem = f"it is for {stated_classes} classes, and the model has {classes}"
        return _remark(model, f"{name} is not used: {problem}.")
    origin = Origin("file", name)
    if file and not processors.is_known(config):
        processor = processors.processor_name(config) or "an unnamed processor"
        text = f"{name} is for {processor:.60}, which Layerscope does not know."
        model = _remark(model, f"{text} Its keys are read as most processors read them.")
        origin = DEFAULT
    return with_clue(model, Clue(values, origin), overrides=False)


def _remark(model: Model, text: str) -> Model:
    return replace(model, remarks=(*model.remarks, text))


def _processor_file(network: Path) -> Path | None:
    for name in _PROCESSOR_FILES:
        file = hub_config(network, name)
        if file:
            return file
    return None


def _read_processor(file: Path) -> dict[str, Any]:
    config = json.loads(read_text(file))
    return dict(config.get("image_processor", config))


def _read_config(network: Path) -> dict[str, Any]:
    return dict(json.loads(read_text(hub_config(network) or network.with_name(_CONFIG))))


def _class_count(network: Path) -> int | None:
    """Return the number of classes that config.json states, if it does."""
    with suppress(*_READ_ERRORS):
        config = _read_config(network)
        count = config.get("num_classes") or len(config.get("id2label", ()))
        return count or config["pretrained_cfg"]["num_classes"]
    return None


def _timm_preprocessing(config: dict[str, Any]) -> dict[str, Any]:
    return {
        "resize": _TIMM_CROPS[config.get("crop_mode") or "center"],
        "filter": _TIMM_FILTERS[config.get("interpolation") or "bicubic"],
        "crop": processors.crop_fraction(config.get("crop_pct") or _TIMM_DEFAULT_CROP),
        "channels": "rgb",
        "scale": (1 / 255,),
        "mean": tuple(map(float, config["mean"])),
        "std": tuple(map(float, config["std"])),
    }
