"""Translate the configuration of a transformers image processor into preprocessing settings.

A saved configuration may leave out any key, and each processor has its own defaults and its own
reading of `size`. The table below records those, as of transformers 5.
"""

import re
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from engine.graph.ops import Size
from engine.input_settings import IMAGENET_MEAN, IMAGENET_STD
from engine.vision.preprocessing.presets import PRESETS

Config = dict[str, Any]
_PILLOW_BILINEAR = 2
_PILLOW_BICUBIC = 3
_FILTERS = {_PILLOW_BILINEAR: "bilinear-antialias", _PILLOW_BICUBIC: "bicubic"}
_HALF = {"image_mean": 0.5, "image_std": 0.5}
_IMAGENET = {"image_mean": IMAGENET_MEAN, "image_std": IMAGENET_STD}
_CLIP = {"image_mean": PRESETS["clip"]["mean"], "image_std": PRESETS["clip"]["std"]}
_BICUBIC = {"resample": _PILLOW_BICUBIC}
_CROP_224 = {"do_center_crop": True, "crop_size": 224}
_UNNORMALISED = {"do_normalize": False}
_CONVNEXT_STRETCHES_FROM = 384
"""From this size on, ConvNeXt's processor stretches the image and does not crop it."""


@dataclass(frozen=True)
class _Processor:
    """The defaults and the peculiarities of one class of image processor."""

    defaults: Config = field(default_factory=dict)
    number_means: Literal["square", "shortest_edge"] = "square"
    """The meaning of a `size` that is a single number."""
    pad_fill: int | Literal["mean"] | None = None
    """The colour with which `do_pad` fills the image up to the input's size, if it does that."""


_DETR = _Processor(_IMAGENET | {"size": {"shortest_edge": 800, "longest_edge": 1333}})
_CLIP_LIKE = _Processor(_CLIP | _BICUBIC | _CROP_224 | {"size": 224}, "shortest_edge")
_MOBILENET = _Processor(_HALF | _CROP_224 | {"size": 256}, "shortest_edge")
_PROCESSORS = {
    "beit": _Processor(_HALF | _BICUBIC | {"size": 224, "crop_size": 224}),
    "bit": _CLIP_LIKE,
    "blip": _Processor(_CLIP | _BICUBIC | {"size": 384}),
    "chineseclip": _CLIP_LIKE,
    "clip": _CLIP_LIKE,
    "conditionaldetr": _DETR,
    "convnext": _Processor(_HALF | _BICUBIC | {"size": 384, "crop_pct": 0.875}, "shortest_edge"),
    "deformabledetr": _DETR,
    "deit": _Processor(_HALF | _BICUBIC | _CROP_224 | {"size": 256}),
    "depthpro": _Processor(_HALF | {"size": 1536}),
    "detr": _DETR,
    "dinov3vit": _Processor(_IMAGENET | {"size": 224}),
    "dpt": _Processor(_HALF | _BICUBIC | {"size": 384}),
    "efficientnet": _Processor(
        _HALF | _BICUBIC | {"size": 346, "crop_size": 289, "include_top": True}
    ),
    "glpn": _Processor(_UNNORMALISED),
    "levit": _Processor(
        _IMAGENET | _BICUBIC | _CROP_224 | {"size": 224, "crop_pct": 224 / 256}, "shortest_edge"
    ),
    "mask2former": _DETR,
    "maskformer": _DETR,
    "mobilenetv1": _MOBILENET,
    "mobilenetv2": _MOBILENET,
    "mobilevit": _Processor(
        _UNNORMALISED
        | _BICUBIC
        | {"size": 224, "do_center_crop": True, "crop_size": 256, "do_flip_channel_order": True},
        "shortest_edge",
    ),
    "owlv2": _Processor(_CLIP | {"size": 960, "do_pad": True}, pad_fill=0),
    "owlvit": _Processor(_CLIP | _BICUBIC | {"size": 768, "crop_size": 768}),
    "poolformer": _Processor(
        _IMAGENET | _BICUBIC | _CROP_224 | {"size": 224, "crop_pct": 0.9}, "shortest_edge"
    ),
    "pvt": _Processor(_IMAGENET | _BICUBIC | {"size": 224}),
    "rtdetr": _Processor(_IMAGENET | _UNNORMALISED | {"size": 640}),
    "sam": _Processor(
        _IMAGENET | {"size": {"longest_edge": 1024}, "do_pad": True}, pad_fill="mean"
    ),
    "sam2": _Processor(_IMAGENET | {"size": 1024}),
    "segformer": _Processor(_IMAGENET | {"size": 512}),
    "siglip": _Processor(_HALF | _BICUBIC | {"size": 224}),
    "swin2sr": _Processor(_UNNORMALISED),
    "vit": _Processor(_HALF | {"size": 224}),
    "yolos": _DETR,
}


def processor_name(config: Config) -> str:
    """Return the class that the configuration names, or "" if it names none."""
    return str(config.get("image_processor_type") or config.get("feature_extractor_type") or "")


def is_known(config: Config) -> bool:
    """Return whether the configuration's meaning is certain."""
    if processor_name(config):
        return _key(config) in _PROCESSORS
    return isinstance(config.get("size"), dict)


def input_size(config: Config) -> Size:
    """Return the width and height of the tensor that the processor makes."""
    config = _with_defaults(config)
    if config.get("do_center_crop") and config.get("crop_size"):
        return _size(config["crop_size"])
    if config.get("do_pad") and isinstance(config.get("pad_size"), dict):
        return _size(config["pad_size"])
    return _size(config["size"])


def preprocessing_of(config: Config) -> dict[str, Any]:
    """Return the fields of `Preprocessing` that do what the processor does."""
    config = _with_defaults(config)
    scale = 1.0
    if config.get("do_rescale", True):
        scale = float(config.get("rescale_factor", 1 / 255))
    mean = np.zeros(1)
    std = np.ones(1)
    if config.get("do_normalize", "image_mean" in config):
        mean = np.ravel(config["image_mean"]).astype(float)
        std = np.ravel(config["image_std"]).astype(float)
    if config.get("rescale_offset"):
        mean = mean + 1
    if config.get("include_top"):  # EfficientNet's classifier divides by the deviation again.
        std = std * np.ravel(config["image_std"])
    flips = config.get("do_flip_channels", config.get("do_flip_channel_order"))
    return _geometry(config) | {
        "filter": _FILTERS.get(config.get("resample", _PILLOW_BILINEAR), "bilinear"),
        "channels": "bgr" if flips else "rgb",
        "scale": (scale,),
        "mean": tuple(mean.tolist()),
        "std": tuple(std.tolist()),
    }


def crop_fraction(fraction: float) -> float:
    """Return the fraction within the range that `Preprocessing.crop` allows."""
    return min(max(float(fraction), 0.1), 1.0)


def _key(config: Config) -> str:
    """Return the key in `_PROCESSORS` for the class that the configuration names."""
    suffix = r"(ImageProcessor|FeatureExtractor)(Fast|Pil)?$"
    return re.sub(suffix, "", processor_name(config)).lower()


def _processor(config: Config) -> _Processor:
    crops = config.get("do_center_crop") or "crop_pct" in config
    unknown = _Processor(number_means="shortest_edge" if crops else "square")
    return _PROCESSORS.get(_key(config), unknown)


def _with_defaults(config: Config) -> Config:
    stated = {key: value for key, value in config.items() if value is not None}
    return _processor(config).defaults | stated


def _geometry(config: Config) -> dict[str, Any]:
    """Return the resize mode, with the crop or the fill that it needs."""
    processor = _processor(config)
    size = config.get("size")
    stretch = {"resize": "stretch", "crop": 1.0}
    if not size:
        return stretch
    if config.get("do_pad") and processor.pad_fill is not None:
        return {"resize": "letterbox-corner", "fill": processor.pad_fill}
    keys = size if isinstance(size, dict) else {processor.number_means: size}
    if config.get("do_pad") and ("max_height" in keys or "longest_edge" in keys):
        # The padding is added after the normalisation. Without `pad_size`, one image gets none.
        return {"resize": "letterbox-corner", "fill": "mean"} if config.get("pad_size") else stretch
    if "longest_edge" in keys or "max_height" in keys or "max_size" in config:
        return stretch  # A detector must see the whole image.

    keeps_aspect = "shortest_edge" in keys
    shortest_edge = min(_size(size))
    if _key(config) == "convnext" and shortest_edge >= _CONVNEXT_STRETCHES_FROM:
        return stretch
    if "crop_pct" in config and (keeps_aspect or _key(config) == "poolformer"):
        keeps_aspect = True
        shortest_edge = int(shortest_edge / config["crop_pct"])
    fraction = crop_fraction(min(input_size(config)) / shortest_edge)
    if keeps_aspect:
        return {"resize": "crop", "crop": fraction}
    return {"resize": "stretch-crop", "crop": fraction} if fraction < 1 else stretch


def _size(size: Any) -> Size:
    """Return a width and height from any of the forms that `size` and `crop_size` take."""
    if not isinstance(size, dict):
        return int(size), int(size)
    edge: Any = size.get("shortest_edge") or size.get("longest_edge")
    width = size.get("width") or size.get("max_width") or edge
    height = size.get("height") or size.get("max_height") or edge
    return int(width), int(height)
