"""The usual ways to normalise pixels, and how clues to a model's preprocessing are applied."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from engine.input_settings import IMAGENET_MEAN, IMAGENET_STD
from engine.model import Model
from engine.origins import Clue, origins_of

_CAFFE_MEAN = 103.939, 116.779, 123.68
"""ImageNet's mean pixel as bytes, in BGR order."""
_CAFFE_SCALED_STD = (58.82,)
"""Some Caffe networks multiply by 0.017 after subtracting the mean. This is its reciprocal."""
_CLIP_MEAN = 0.48145466, 0.4578275, 0.40821073
_CLIP_STD = 0.26862954, 0.26130258, 0.27577711


def _preset(
    scale: float, mean: Sequence[float] = (0,), std: Sequence[float] = (1,), channels: str = ""
) -> dict[str, Any]:
    preset: dict[str, Any] = {"scale": (scale,), "mean": tuple(mean), "std": tuple(std)}
    if channels:
        preset["channels"] = channels
    return preset


PRESETS: dict[str, dict[str, Any]] = {
    "imagenet": _preset(1 / 255, IMAGENET_MEAN, IMAGENET_STD, "rgb"),
    "0-1": _preset(1 / 255),
    "signed": _preset(1 / 255, (0.5,), (0.5,)),
    "0-255": _preset(1),
    "caffe": _preset(1, _CAFFE_MEAN, channels="bgr"),
    "caffe-scaled": _preset(1, _CAFFE_MEAN, _CAFFE_SCALED_STD, "bgr"),
    "clip": _preset(1 / 255, _CLIP_MEAN, _CLIP_STD, "rgb"),
}
"""The fields of `Preprocessing` that each value of `--preset` sets."""


def with_clue(model: Model, clue: Clue, overrides: bool = True) -> Model:
    """Return the model with a clue recorded and applied.

    Where the clue contradicts an earlier one, `overrides` says whether it wins.
    """
    if not clue.values:
        return model
    if overrides:
        return apply_clues(replace(model, clues=(*model.clues, clue)), [clue])
    clues = (clue, *model.clues)
    return apply_clues(replace(model, clues=clues), clues)


def apply_clues(model: Model, clues: Iterable[Clue]) -> Model:
    """Return the model with each clue applied in turn to its preprocessing and its origins."""
    preprocessing = model.preprocessing
    origins = dict(model.origins)
    for clue in clues:
        preprocessing = replace(preprocessing, **clue.values)
        origins |= origins_of(clue.values, clue.origin)
    return replace(model, preprocessing=preprocessing, origins=origins)
