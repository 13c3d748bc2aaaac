"""The settings that say how an image becomes a model's input, and what fills its other inputs."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np

from engine.origins import Setting

ResizeMode = Literal[
    "stretch", "letterbox", "letterbox-corner", "fit-height", "crop", "stretch-crop"
]
Filter = Literal["bilinear", "area", "bicubic", "bilinear-antialias"]
Preset = Literal["imagenet", "0-1", "signed", "0-255", "caffe", "caffe-scaled", "clip"]
Channels = Literal["rgb", "bgr", "gray"]
Role = Literal["image", "tensor", "size", "scale", "constant"]
"""What fills a further input: a file, the image's size or resize factors, or a number."""

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)


@dataclass(frozen=True)
class Preprocessing:
    """How an image becomes the input. A pixel of 0 to 255 becomes (pixel x scale - mean) / std.

    `scale`, `mean` and `std` hold one number, or one for each channel in the model's order.
    """

    resize: ResizeMode = "stretch"
    filter: Filter = "bilinear"
    channels: Channels = "rgb"
    scale: tuple[float, ...] = (1 / 255,)
    mean: tuple[float, ...] = (0.0,)
    std: tuple[float, ...] = (1.0,)
    crop: float = 1.0
    """The fraction of the shorter edge that `crop` keeps, or of both edges for `stretch-crop`."""
    fill: int | Literal["mean"] = 114
    """The grey level of a letterbox's bars, or "mean" for the colour that is normalised to 0."""
    white_level: float | None = None
    """The value of white in an image of more than 8 bits. None infers it from the values."""
    channels_last: bool = False
    """Whether the model's own input layout is NHWC."""

    def fill_colour(self, channels: int) -> list[int]:
        """Return the bytes of a letterbox's bars, in the model's channel order."""
        if self.fill != "mean":
            return [self.fill] * channels
        levels = np.broadcast_to(np.divide(self.mean, self.scale), channels)
        return levels.clip(0, 255).round().astype(int).tolist()

    def describe(self) -> dict[Setting, str]:
        """Return the resize mode, the channel order and the normalisation in a few words each."""
        if self.mean == IMAGENET_MEAN:
            normalisation = "ImageNet's mean and std"
        elif len(self.mean) == len(self.std) == 1:
            black = -self.mean[0] / self.std[0] + 0.0  # Adding zero drops the sign of -0.0.
            white = black + 255 * max(self.scale) / self.std[0]
            normalisation = f"{black:.3g} to {white:.3g}"
        else:
            mean = ", ".join(f"{value:g}" for value in self.mean)
            std = ", ".join(f"{value:g}" for value in self.std)
            normalisation = f"mean {mean} and std {std}"
        return {
            "resize": self.resize,
            "channels": self.channels.upper(),
            "normalisation": normalisation,
        }


@dataclass(frozen=True)
class FurtherInput:
    """What a definition's `[inputs.NAME]` says of an input other than the first."""

    role: Role | None = None
    file: Path | None = None
    """The image or tensor that it gets unless the user gives another, such as a template."""
    value: float | None = None
    """The number that fills a constant input."""
    preprocessing: Mapping[str, Any] = field(default_factory=dict)
    """The fields of `Preprocessing` in which it differs from the first input."""
