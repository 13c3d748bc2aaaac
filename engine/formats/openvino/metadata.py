"""What an IR says of its pixels and classes, itself or in Ultralytics' file beside it."""

from dataclasses import replace
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

import yaml

from engine.errors import ModelError
from engine.formats.identify import read_text
from engine.formats.onnx.metadata import with_classes, with_metadata, with_pixels
from engine.model import Model

_RESIZES = {
    "standard": "stretch",
    "fit_to_window": "letterbox-corner",
    "fit_to_window_letterbox": "letterbox",
    "crop": "crop",
}


def ultralytics_entries(path: Path) -> dict[str, str]:
    """As an ONNX file would have them."""
    file = path.with_name("metadata.yaml")
    if not file.is_file():
        return {}
    try:
        values = yaml.safe_load(read_text(file))
    except yaml.YAMLError as error:
        raise ModelError(f"Cannot read {file.name} beside {path.name}: {error}") from None
    return {str(k): str(v) for k, v in values.items()} if isinstance(values, dict) else {}


def with_what_it_says(
    model: Model, net: Element, entries: dict[str, str], ssd_classes: int | None
) -> Model:
    """`model_info` describes what the caller does to a BGR picture."""
    info = {each.tag: each.get("value", "") for each in net.findall("rt_info/model_info/*")}
    if "task" not in entries and (pixels := _pixels(info)):
        model = with_pixels(model, pixels)
    elif "task" not in entries and (ssd_classes or net.find(".//MO_version") is not None):
        model = _as_in_the_model_zoo(model, net)
    labels = tuple(name.replace("_", " ") for name in info.get("labels", "").split())
    return with_classes(with_metadata(model, entries), ssd_classes, labels)


def _pixels(info: dict[str, str]) -> dict[str, Any]:
    def numbers(key: str, default: float) -> tuple[float, ...]:
        return tuple(map(float, info.get(key, "").strip("[]").replace(",", " ").split())) or (
            default,
        )

    if not info.keys() & {"mean_values", "scale_values", "reverse_input_channels", "resize_type"}:
        return {}
    reversed_ = info.get("reverse_input_channels", "").lower() in ("yes", "true", "1")
    return {
        "scale": (1.0,), "mean": numbers("mean_values", 0), "std": numbers("scale_values", 1),
        "channels": "rgb" if reversed_ else "bgr", "fill": int(numbers("pad_value", 0)[0]),
        "resize": _RESIZES.get(info.get("resize_type", ""), "stretch"),
    }  # fmt: skip


def _as_in_the_model_zoo(model: Model, net: Element) -> Model:
    """Model Optimizer builds the normalising in if it is told it. Its samples feed BGR bytes."""

    def told(name: str) -> str:
        return next((each.get("value", "") for each in net.iter(name)), "").strip("(){} ")

    normalises = (
        any(map(told, ("mean_values", "scale_values", "scale")))
        or told("reverse_input_channels") == "True"
    )
    if not model.picture_shape or not (
        normalises or told("framework") in ("caffe", "mxnet", "") or model.graph.tail
    ):
        return model
    pixels = {
        "resize": "stretch",
        "filter": "bilinear",
        "scale": (1.0,),
        "mean": (0.0,),
        "std": (1.0,),
    }
    model = with_pixels(
        model, pixels | ({"channels": "bgr"} if model.picture_shape[2] == 3 else {})
    )
    note = "Its pixels are taken to be BGR from 0 to 255, stretched, as in OpenVINO's model zoo."
    return replace(model, notes=(*model.notes, note))
