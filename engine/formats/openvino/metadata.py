"""What an IR says of its input and classes, itself or in Ultralytics' file beside it."""

from dataclasses import replace
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

import yaml

from engine.errors import ModelError
from engine.formats.identify import read_text
from engine.formats.metadata import with_classes, with_metadata
from engine.model import Model
from engine.origins import FILE, Clue, Origin
from engine.vision.preprocessing.presets import PRESETS, with_clue

_RESIZE_MODES = {
    "standard": "stretch",
    "fit_to_window": "letterbox-corner",
    "fit_to_window_letterbox": "letterbox",
    "crop": "crop",
}


def ultralytics_entries(path: Path) -> dict[str, str]:
    """Return the entries of the `metadata.yaml` beside an IR, as text, as ONNX would hold them."""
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
    """Return the model with the settings in the IR's `rt_info` and in Ultralytics' entries."""
    info = {each.tag: each.get("value", "") for each in net.findall("rt_info/model_info/*")}
    if _converter_option(net, "framework") in ("tf", "tf2"):
        model = replace(model, producer="tensorflow")
    if "task" not in entries:
        if values := _stated_preprocessing(info):
            model = with_clue(model, Clue(values, FILE))
        elif ssd_classes or net.find(".//MO_version") is not None:
            model = _as_in_the_model_zoo(model, net)
    labels = tuple(name.replace("_", " ") for name in info.get("labels", "").split())
    return with_classes(with_metadata(model, entries), ssd_classes, labels)


def _stated_preprocessing(info: dict[str, str]) -> dict[str, Any]:
    """Read `model_info`, which describes what the caller must do to a BGR image."""

    def numbers(key: str, default: float) -> tuple[float, ...]:
        words = info.get(key, "").strip("[]").replace(",", " ").split()
        return tuple(map(float, words)) or (default,)

    if not info.keys() & {"mean_values", "scale_values", "reverse_input_channels", "resize_type"}:
        return {}
    reverses = info.get("reverse_input_channels", "").lower() in ("yes", "true", "1")
    return {
        "scale": (1.0,),
        "mean": numbers("mean_values", 0),
        "std": numbers("scale_values", 1),
        "channels": "rgb" if reverses else "bgr",
        "fill": int(numbers("pad_value", 0)[0]),
        "resize": _RESIZE_MODES.get(info.get("resize_type", ""), "stretch"),
    }


def _converter_option(net: Element, name: str) -> str:
    """Return the value of one of the options with which Model Optimizer made the IR."""
    return next((each.get("value", "") for each in net.iter(name)), "").strip("(){} ")


def _as_in_the_model_zoo(model: Model, net: Element) -> Model:
    """Model Optimizer builds in the normalisation that it is given, so the input is BGR bytes."""
    options = [_converter_option(net, name) for name in ("mean_values", "scale_values", "scale")]
    normalises = any(options) or _converter_option(net, "reverse_input_channels") == "True"
    takes_bytes = _converter_option(net, "framework") in ("caffe", "mxnet", "")
    if not model.image_shape or not (normalises or takes_bytes or model.graph.tail):
        return model
    values = {"resize": "stretch", "filter": "bilinear", **PRESETS["0-255"]}
    if model.image_shape[2] == 3:
        values["channels"] = "bgr"
    origin = Origin("evidence", "the convention of OpenVINO's model zoo")
    return with_clue(model, Clue(values, origin))
