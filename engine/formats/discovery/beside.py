"""Find the weights and labels that lie beside a model, and the model that lies beside weights."""

import logging
import os
import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from engine.errors import ModelError
from engine.formats import labels, weights
from engine.formats.identify import is_other_xml
from engine.formats.labels.assigning import with_labels, with_usual_labels
from engine.formats.registry import (
    DARKNET,
    DEFINITION,
    FORMATS,
    MODELS,
    format_for_weights,
    format_of,
)
from engine.formats.weights.slots import Slots
from engine.model import Model
from engine.origins import FILE
from engine.vision.heads import class_count, misfits
from engine.vision.inputs.sources import is_input_list

log = logging.getLogger(__name__)

_LABEL_FILE = re.compile(
    r"(?i).*(label|class|names|synset|categor|dict|keys|alphabet|charset).*"
    r"|(data|metadata|config|coco)\..*"
)
"""Matches the usual names of label files."""
_NOT_MODELS = ("pyproject.toml", "setup.cfg")
_MAX_FILES_TRIED = 50
"""At most this many files are opened to see whether they fit, so that a full folder stays quick."""


def neighbours(folder: Path, suffixes: Collection[str]) -> list[Path]:
    """Return a folder's visible files with these suffixes, ignoring case, ordered by suffix."""
    try:
        names = sorted(name for name in os.listdir(folder) if not name.startswith("."))  # noqa: PTH208
    except OSError:
        return []
    paths = [
        folder / name for suffix in suffixes for name in names if name.lower().endswith(suffix)
    ]
    return [path for path in paths if os.path.isfile(path)]


def models_in(folder: Path) -> list[Path]:
    """Return the model files in a folder.

    A Hugging Face export has quantised copies beside `model.onnx`, so then only that is returned.
    """
    models = [
        path
        for path in neighbours(folder, MODELS)
        if not (path.name in _NOT_MODELS or is_other_xml(path))
    ]
    if os.path.isfile(folder / "config.json"):
        models = models or neighbours(folder / "onnx", MODELS)
        return [path for path in models if path.name == "model.onnx"] or models
    return models


def find_model(weight_file: Path) -> Path | None:
    """Return the model that a weight file belongs to.

    That is the model with the longest name that starts the file's name, as `yolo.cfg` does for
    `yolo_final.weights`. For Darknet, a folder's only model is taken whatever its name.
    """
    model_format = format_for_weights(weight_file)
    models = [path for path in models_in(weight_file.parent) if format_of(path) is model_format]
    related = [path for path in models if weight_file.stem.startswith(path.stem)]
    if related:
        return max(related, key=lambda path: len(path.stem))
    return models[0] if len(models) == 1 and model_format is DARKNET else None


def find_weights(model_files: Iterable[Path], slots: Slots) -> tuple[Path | None, list[str]]:
    """Return the weight file beside a model's files, and notes that explain the choice.

    A file with the model's own name is taken at once. Otherwise exactly one file must fit `slots`,
    the weight arrays that the model needs. Files that are named after other models do not count.
    """
    weight_suffixes = (DARKNET if slots.darknet else DEFINITION).weights
    model_suffixes = [each.suffix for each in FORMATS if each.weights]
    unclaimed: list[Path] = []
    for model in model_files:
        files = neighbours(model.parent, weight_suffixes)
        for file in files:
            if file.stem == model.stem:
                return file, []
        model_names = {other.stem for other in neighbours(model.parent, model_suffixes)}
        unclaimed += [f for f in files if f.stem not in model_names and f not in unclaimed]
    if not unclaimed:
        return None, []

    fitting = [file for file in unclaimed[:_MAX_FILES_TRIED] if _fits(file, slots)]
    if not fitting:
        return None, [f"The weights beside it do not fit: {_names(unclaimed)}."]
    if len(fitting) > 1:
        return None, [f"Several weight files fit: {_names(fitting)}. Choose one."]
    return fitting[0], [f"The weights are {fitting[0].name}, the only file beside it that fits."]


def _fits(file: Path, slots: Slots) -> bool:
    try:
        weights.check_weights(file, slots)
    except ModelError:
        return False
    return True


def find_labels(model: Model, model_files: Iterable[Path]) -> Model:
    """Return the model with the labels from a file beside one of its own files.

    A label file with the model's name comes first. Otherwise, the label files that fit the model's
    classes are used if they all agree. If there are none, a well-known data set's labels are
    assumed if their number fits.
    """
    if misfits(model):
        return model
    rejected_file = None
    for path in model_files:
        files = neighbours(path.parent, labels.LABELS)
        same_name = [file for file in files if file.stem == path.stem]
        # These suffixes mean labels for certain, so a file that does not fit is an error.
        if same_name and same_name[0].suffix.lower() in (".names", ".labels"):
            return with_labels(model, same_name[0], FILE)
        if model.head.kind == "raw":
            continue
        likely = [file for file in files if _LABEL_FILE.fullmatch(file.name)][:_MAX_FILES_TRIED]
        labelled = _with_each_fitting_list(model, same_name)
        if not labelled:
            labelled = _with_each_fitting_list(model, likely)
        if len(labelled) == 1:
            log.info("Labels: %s", labelled[0].files.labels)
            return labelled[0]
        if labelled:
            names = _names(each.files.labels for each in labelled if each.files.labels)
            return _with_remark(model, f"Several label files fit: {names}. Choose one.")
        if not rejected_file:
            rejected_file = next((file for file in likely if file.suffix == ".names"), None)
    if rejected_file:
        remark = f"{rejected_file.name} is not used: it does not hold {class_count(model)} labels."
        model = _with_remark(model, remark)
    return with_usual_labels(model)


def _with_each_fitting_list(model: Model, files: Iterable[Path]) -> list[Model]:
    """Return a copy of the model for each distinct list of labels in `files` that fits it."""
    by_labels: dict[tuple[str, ...], Model] = {}
    for file in files:
        with suppress(ModelError):
            # A list that is too long is cut only if the user names it.
            labelled = with_labels(replace(model, takes_first_labels=False), file, FILE)
            labelled = replace(labelled, takes_first_labels=model.takes_first_labels)
            if not misfits(labelled) and not is_input_list(file):
                by_labels.setdefault(labelled.head.labels, labelled)
    return list(by_labels.values())


def _with_remark(model: Model, remark: str) -> Model:
    return replace(model, remarks=(*model.remarks, remark))


def _names(files: Iterable[Path]) -> str:
    return ", ".join(file.name for file in files)
