"""The settings that timm and Hugging Face save beside an exported network."""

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
_DAMAGE = (
    ModelError,
    ValueError,
    LookupError,
    TypeError,
    AttributeError,
    ArithmeticError,
    RecursionError,
)
"""What reading a configuration raises when it is absent, malformed or of another kind."""


def hub_config(network: Path, name: str = _CONFIG) -> Path | None:
    """Return the file of that name beside the network, or beside its `onnx` folder."""
    folders = network.parents[: 2 if network.parent.name == "onnx" else 1]
    return next(filter(os.path.isfile, (folder / name for folder in folders)), None)


def hub_size(network: Path) -> Size | None:
    """Return the input size that the network was trained on, if a configuration gives it."""
    with suppress(*_DAMAGE):
        if file := _processor_file(network):
            return processors.input_size(_read_processor(file))
    with suppress(*_DAMAGE):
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
    except _DAMAGE as error:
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
    return next(filter(None, (hub_config(network, name) for name in _PROCESSOR_FILES)), None)


def _read_processor(file: Path) -> dict[str, Any]:
    config = json.loads(read_text(file))
    return dict(config.get("image_processor", config))


def _read_config(network: Path) -> dict[str, Any]:
    return dict(json.loads(read_text(hub_config(network) or network.with_name(_CONFIG))))


def _class_count(network: Path) -> int | None:
    with suppress(*_DAMAGE):
        config = _read_config(network)
        count = config.get("num_classes") or len(config.get("id2label", ()))
        return count or config["pretrained_cfg"]["num_classes"]
    return None


def _timm_preprocessing(config: dict[str, Any]) -> dict[str, Any]:
    return {
        "resize": _TIMM_CROPS[config.get("crop_mode") or "center"],
        "filter": _TIMM_FILTERS[config.get("interpolation") or "bicubic"],
        "crop": processors.crop_fraction(config.get("crop_pct") or 0.875),
        "channels": "rgb",
        "scale": (1 / 255,),
        "mean": tuple(map(float, config["mean"])),
        "std": tuple(map(float, config["std"])),
    }
