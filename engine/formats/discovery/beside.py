"""Find the files that belong to a model without being named."""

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
    r"(?i).*(label|class|names|synset|categor).*|(data|metadata|config|coco)\..*"
)
_NOT_MODELS = ("pyproject.toml", "setup.cfg")
_MOST_TRIED = 50


def neighbours(folder: Path, suffixes: Collection[str]) -> list[Path]:
    """The files with these suffixes in any case, in the suffixes' order."""
    try:
        names = sorted(name for name in os.listdir(folder) if not name.startswith("."))  # noqa: PTH208
    except OSError:
        return []
    paths = [folder / n for suffix in suffixes for n in names if n.lower().endswith(suffix)]
    return [path for path in paths if os.path.isfile(path)]


def models_in(folder: Path) -> list[Path]:
    """Of a Hugging Face folder, the one that is not quantised."""
    models = [
        path
        for path in neighbours(folder, MODELS)
        if not (path.name in _NOT_MODELS or is_other_xml(path))
    ]
    if os.path.isfile(folder / "config.json"):
        models = models or neighbours(folder / "onnx", MODELS)
        return [path for path in models if path.name == "model.onnx"] or models
    return models


def find_model(file: Path) -> Path | None:
    """The model of these weights: the one of their name, or the one whose name theirs extends."""
    owner = format_for_weights(file)
    models = [path for path in models_in(file.parent) if format_of(path) is owner]
    related = [path for path in models if file.stem.startswith(path.stem)]
    only = models[0] if len(models) == 1 and owner is DARKNET else None
    return max(related, key=lambda path: len(path.stem), default=only)


def find_weights(near: Iterable[Path], slots: Slots) -> tuple[Path | None, list[str]]:
    """The file of a model's own name, else the only one that fits; and notes on the choice."""
    others: list[Path] = []
    for model in near:
        files = neighbours(model.parent, (DARKNET if slots.darknet else DEFINITION).weights)
        if own := [file for file in files if file.stem == model.stem]:
            return own[0], []
        owners = neighbours(model.parent, [each.suffix for each in FORMATS if each.weights])
        taken = {other.stem for other in owners}
        others += [file for file in files if file.stem not in taken and file not in others]
    match [file for file in others[:_MOST_TRIED] if _fits(file, slots)]:
        case []:
            return None, [f"The weights beside it do not fit: {_names(others)}."] if others else []
        case [file]:
            return file, [f"The weights are {file.name}, the only file beside it that fits."]
        case fitting:
            return None, [f"Several weight files fit: {_names(fitting)}. Choose one."]


def _fits(file: Path, slots: Slots) -> bool:
    try:
        weights.check_weights(file, slots)
    except ModelError:
        return False
    return True


def find_labels(model: Model, near: Iterable[Path]) -> Model:
    """Take the labels of a file's own name, else those beside it that fit, if they agree.

    Without any, assume those of a well-known data set if their number fits.
    """
    if misfits(model):
        return model
    misfit = None
    for path in near:
        files = neighbours(path.parent, labels.LABELS)
        own = [file for file in files if file.stem == path.stem]
        if own and own[0].suffix.lower() in (".names", ".labels"):
            return with_labels(model, own[0], FILE)
        if model.head.kind == "raw":
            continue
        likely = [file for file in files if _LABEL_FILE.fullmatch(file.name)][:_MOST_TRIED]
        found = _labelled(model, own) or _labelled(model, likely)
        if len(found) == 1:
            log.info("Labels: %s", found[0].files.labels)
            return found[0]
        if found:
            names = _names(each.files.labels for each in found if each.files.labels)
            return _noted(model, f"Several label files fit: {names}. Choose one.")
        misfit = misfit or next((file for file in likely if file.suffix == ".names"), None)
    if misfit:
        count = class_count(model)
        model = _noted(model, f"{misfit.name} is not used: it does not hold {count} labels.")
    return with_usual_labels(model)


def _labelled(model: Model, files: Iterable[Path]) -> list[Model]:
    """The model with each different list of labels that fits it."""
    found: dict[tuple[str, ...], Model] = {}
    for file in files:
        with suppress(ModelError):
            # A list that is too long is cut only if the user names it.
            labelled = with_labels(replace(model, takes_first_labels=False), file, FILE)
            labelled = replace(labelled, takes_first_labels=model.takes_first_labels)
            if not misfits(labelled) and not is_input_list(file):
                found.setdefault(labelled.head.labels, labelled)
    return list(found.values())


def _noted(model: Model, note: str) -> Model:
    return replace(model, remarks=(*model.remarks, note))


def _names(files: Iterable[Path]) -> str:
    return ", ".join(file.name for file in files)
