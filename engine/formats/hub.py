"""The settings that timm and Hugging Face save beside an exported network."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

from engine.errors import ModelError
from engine.formats.identify import read_text
from engine.formats.settings import describe
from engine.model import Model
from engine.vision.heads import class_count

_FILTERS = {"bicubic": "bicubic", "bilinear": "bilinear-antialias"}
_CROPS = {"center": "crop", "squash": "stretch-crop"}


def with_hub_settings(model: Model, folder: Path) -> Model:
    """Take the preprocessing in the folder's timm `config.json`, if that is of this model."""
    try:
        config = json.loads(read_text(folder / "config.json"))
        pixels = _timm(config["pretrained_cfg"])
        classes = config.get("num_classes", config["pretrained_cfg"].get("num_classes"))
    except (ModelError, ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return model
    found = class_count(replace(model, head=replace(model.head, kind="classify")))
    if found and classes and found != classes:
        note = f"config.json is not used: it is for {classes} classes, and the model has {found}."
        return replace(model, notes=(*model.notes, note))
    pixels |= model.stated_pixels
    settings = replace(model.preprocessing, **pixels)
    note = f"The preprocessing is from config.json: {describe(settings)}."
    return replace(model, preprocessing=settings, stated_pixels=pixels, notes=(*model.notes, note))


def _timm(config: dict[str, Any]) -> dict[str, Any]:
    return {
        "resize": _CROPS[config.get("crop_mode") or "center"],
        "filter": _FILTERS[config.get("interpolation") or "bicubic"],
        "crop": min(max(float(config.get("crop_pct") or 0.875), 0.1), 1.0),
        "scale": (1 / 255,),
        "mean": tuple(map(float, config["mean"])),
        "std": tuple(map(float, config["std"])),
    }
