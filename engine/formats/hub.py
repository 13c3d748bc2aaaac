"""The settings that timm and Hugging Face save beside an exported network."""

import json
import os
import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from engine.errors import ModelError
from engine.formats.identify import read_text
from engine.formats.settings import describe
from engine.graph.ops import Size
from engine.model import Model
from engine.vision.heads import class_count

_FILTERS = {
    "bicubic": "bicubic",
    "bilinear": "bilinear-antialias",
    3: "bicubic",
    2: "bilinear-antialias",
}
"""By timm's name and by Pillow's number."""
_CROPS = {"center": "crop", "squash": "stretch-crop"}
_PROCESSOR = "preprocessor_config.json"
_DAMAGE = (
    ModelError,
    ValueError,
    LookupError,
    TypeError,
    AttributeError,
    ArithmeticError,
    RecursionError,
)


def hub_config(network: Path, name: str = "config.json") -> Path | None:
    """Beside the network, or beside its `onnx` folder."""
    folders = network.parents[: 2 if network.parent.name == "onnx" else 1]
    return next(filter(os.path.isfile, (folder / name for folder in folders)), None)


def hub_size(network: Path) -> Size | None:
    """The input size that the network was trained on."""
    with suppress(*_DAMAGE):
        config = _read(network, _PROCESSOR)
        cropped = config.get("do_center_crop") and config.get("crop_size")
        return _size(cropped or config["size"])
    with suppress(*_DAMAGE):
        _, height, width = _read(network, "config.json")["pretrained_cfg"]["input_size"]
        return int(width), int(height)
    return None


def with_hub_settings(model: Model, network: Path) -> Model:
    """Take the preprocessing in the configuration beside it, if that is of this model."""
    name = _PROCESSOR if hub_config(network, _PROCESSOR) else "config.json"
    config, classes = {}, None
    with suppress(*_DAMAGE):
        config = dict(_read(network, "config.json"))
        classes = config.get("num_classes") or len(config.get("id2label", ()))
        classes = classes or config["pretrained_cfg"]["num_classes"]
    try:
        is_timm = name != _PROCESSOR
        pixels = _timm(config["pretrained_cfg"]) if is_timm else _transformers(_read(network, name))
    except _DAMAGE as error:
        note = f"{name} is not used: it cannot be read ({error})."
        return replace(model, notes=(*model.notes, *[note] * (name == _PROCESSOR)))
    found = class_count(replace(model, head=replace(model.head, kind="classify")))
    if found and classes and found != classes:
        note = f"{name} is not used: it is for {classes} classes, and the model has {found}."
        return replace(model, notes=(*model.notes, note))
    pixels |= model.stated_pixels
    settings = replace(model.preprocessing, **pixels)
    note = f"The preprocessing is from {name}: {describe(settings)}."
    return replace(model, preprocessing=settings, stated_pixels=pixels, notes=(*model.notes, note))


def _read(network: Path, name: str) -> Any:
    return json.loads(read_text(hub_config(network, name) or network.with_name(name)))


def _timm(config: dict[str, Any]) -> dict[str, Any]:
    return {
        "resize": _CROPS[config.get("crop_mode") or "center"],
        "filter": _FILTERS[config.get("interpolation") or "bicubic"],
        "crop": _share(config.get("crop_pct") or 0.875),
        "scale": (1 / 255,),
        "mean": tuple(map(float, config["mean"])),
        "std": tuple(map(float, config["std"])),
    }


def _transformers(config: dict[str, Any]) -> dict[str, Any]:
    """An older file's `size` is one number, which each processor reads in its own way."""
    size, crop = config["size"], config.get("do_center_crop") and config.get("crop_size")
    kind = config.get("image_processor_type") or config.get("feature_extractor_type") or ""
    keeps_shape = (
        "shortest_edge" in size if isinstance(size, dict) else not re.match("ViT|Beit|DeiT", kind)
    )
    resize, share = "crop" if keeps_shape else "stretch", 1.0
    if crop:
        resize, share = (
            "crop" if keeps_shape else "stretch-crop",
            min(_size(crop)) / min(_size(size)),
        )
    elif kind.startswith("ConvNext"):
        resize, share = (
            ("crop", config.get("crop_pct") or 0.875) if min(_size(size)) < 384 else ("stretch", 1)
        )
    elif "crop_pct" in config:
        resize, share = "crop", config["crop_pct"]
    elif "longest_edge" in str(size) or "max_size" in config:  # A detector sees all of a picture.
        resize = "stretch"
    normalised = config.get("do_normalize", "image_mean" in config)
    scale = float(config.get("rescale_factor", 1 / 255)) if config.get("do_rescale", True) else 1.0
    mean, std = (
        np.ravel(config[key]).astype(float) if normalised else np.array([plain])
        for key, plain in (("image_mean", 0.0), ("image_std", 1.0))
    )
    return {
        "resize": resize,
        "crop": _share(share),
        "filter": _FILTERS.get(config.get("resample", 2), "bilinear"),
        "channels": "bgr"
        if config.get("do_flip_channel_order") or config.get("do_flip_channels")
        else "rgb",
        "scale": (scale,),
        "mean": tuple((mean + bool(config.get("rescale_offset"))).tolist()),
        "std": tuple((std**2 if config.get("include_top") else std).tolist()),
    }


def _size(size: Any) -> Size:
    if isinstance(size, dict):
        return int(size.get("width") or size["shortest_edge"]), int(
            size.get("height") or size["shortest_edge"]
        )
    return int(size), int(size)


def _share(share: float) -> float:
    return min(max(float(share), 0.1), 1.0)
