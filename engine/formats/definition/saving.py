"""Write a model's settings as a definition that opens again."""

import os
from dataclasses import asdict
from pathlib import Path
from typing import Any, get_args

from engine.errors import OutputError
from engine.examples import EXAMPLES, example_of
from engine.formats.definition.anchors import table_of
from engine.formats.definition.document import FORMAT, Assumable, Results, read_definition
from engine.formats.definition.stage import then_table
from engine.formats.definition.values import relative, resolve
from engine.formats.identify import read_text
from engine.formats.registry import DEFINITION, format_of
from engine.model import USUAL_TILE_OVERLAP, Model, RunSettings, Selection
from engine.overwriting import FileKind, Originals
from engine.stamps import History, digest_of, without_stamp
from engine.vision.heads.conventions import usual_selection
from engine.vision.known_labels import BUILT_IN, built_in

DEFINITION_FILE = FileKind("definition", "a definition", (DEFINITION.suffix,))


def check_definition_file(model: Model, path: Path, overwrite: bool) -> None:
    """Refuse before the work a path to which `save_definition` could not save the model."""
    source = None if example_of(model) else model.files.definition
    is_source = bool(source and os.path.exists(path) and path.samefile(source))
    if not is_source:
        Originals(model.files.paths).protect(path)
    DEFINITION_FILE.check(path, overwrite or is_source)


def save_definition(model: Model, path: Path | str, *, overwrite: bool = False) -> None:
    """Save the settings and the pinned kernels. The network is named, not copied.

    A model that came from a definition is saved as that definition, with its layers and comments.
    Without `overwrite`, it replaces only that definition or one that it saved before, and neither
    if it has been edited since.
    """
    import tomlkit

    path = Path(path)
    files = model.files
    if format_of(path) is not DEFINITION:
        raise OutputError(
            f"A definition's name must end in {DEFINITION.suffix}, and {path.name} does not."
        )
    source = None if example_of(model) else files.definition
    document = tomlkit.parse(without_stamp(read_text(source)) if source else "")
    network = _network(model, source, path.parent)
    gray = model.preprocessing.channels == "gray"
    channels = model.graph.input_shape[1:2]
    if model.own_size and not network and gray != (channels == (1,)):
        raise OutputError(
            "Without an input shape, 'channels' also sets how many channels the kernels get, so "
            "this change cannot be saved. Make it in the definition itself."
        )
    weights = files.weights[0] if files.weights else None
    example = EXAMPLES.get(network or "")
    own = example and any(weights in each.files for each in EXAMPLES.values())
    kind_of_network = format_of(Path(network or ""))
    if (kind_of_network and not kind_of_network.weights) or own:
        weights = None
    top = {
        "format": FORMAT,
        "name": model.name,
        "network": network,
        "weights": weights and relative(weights, path.parent),
    }
    document.update({key: value for key, value in top.items() if value})
    for key, value in _tiles_and_tracks(model).items():
        if value is None:
            document.pop(key, None)
        else:
            document[key] = value
    # Saving a default does not make it a fact, so the definition goes on warning of it.
    if assumed := [setting for setting in get_args(Assumable) if model.assumes(setting)]:
        document["assumed"] = assumed
    else:
        document.pop("assumed", None)
    for layer in document.get("layers", ()):
        for key in {"source", "binary"} & layer.keys():
            assert source
            layer[key] = relative(resolve(layer[key], source.parent), path.parent)
    for table in document.get("inputs", {}).values():
        if "file" in table:
            assert source
            table["file"] = relative(resolve(table["file"], source.parent), path.parent)
    tables = {"input": _input(model), "output": _output(model, path.parent)}
    usual = usual_selection(model)
    if model.selection != usual or "results" in document:
        tables["results"] = _results(model.selection, usual)
    if model.run != RunSettings() or "run" in document:
        tables["run"] = asdict(model.run)
    has_stage = bool(model.then or model.stated_cropping)
    if not (has_stage and isinstance(document.get("then"), dict)):
        document.pop("then", None)
    if has_stage:
        tables["then"] = then_table(model, path.parent)
    for table, values in tables.items():
        section = document.setdefault(table, tomlkit.table())
        section.update({key: value for key, value in values.items() if value is not None})
        for key in [key for key in section if key in values and values[key] is None]:
            del section[key]
    if isinstance(labels := document["output"]["labels"], tomlkit.items.Array):
        labels.multiline(len(labels) > 8)
    document.pop("kernels", None)
    if model.pins:
        document["kernels"] = dict(model.pins)
    text = tomlkit.dumps(document)
    is_source = source and os.path.exists(path) and path.samefile(source)
    if is_source and DEFINITION_FILE.objection(path):  # It holds the user's own work.
        stamp, is_intact = DEFINITION_FILE.evidence(path)
        is_as_saved = is_intact and stamp is not None and stamp.history is History.AUTHORED
        is_as_read = is_as_saved or digest_of(path) == files.definition_digest
        DEFINITION_FILE.update(path, text, is_as_read=is_as_read, overwrite=overwrite)
        return
    with DEFINITION_FILE.writing(path, overwrite) as draft:
        draft.write_text(text, encoding="utf-8")


def _network(model: Model, source: Path | None, folder: Path) -> str | None:
    if source:
        written = read_definition(source).top.network
        if not written or written in EXAMPLES:
            return written
        return relative(resolve(written, source.parent), folder)
    if example := example_of(model):
        return example.name
    if not model.files.network:
        raise OutputError(f"{model.name} was not read from a file, so no definition can name it.")
    if model.files.bundle:
        return f"{relative(model.files.bundle, folder)}/{model.files.network.name}"
    return relative(model.files.network, folder)


def _tiles_and_tracks(model: Model) -> dict[str, Any]:
    """Return the top-level keys for tiles and tracks, with None for each that is not set."""
    return {
        "tile": model.tile and "{}x{}".format(*model.tile),
        "tile_overlap": None if model.tile_overlap == USUAL_TILE_OVERLAP else model.tile_overlap,
        "track": model.track or None,
    }


def _input(model: Model) -> dict[str, Any]:
    settings = asdict(model.preprocessing)
    del settings["channels_last"]
    shape = model.graph.input_shape
    image = model.image_shape
    if settings["scale"] == (1 / 255,):
        settings["scale"] = "1/255"
    fixed = len(shape) == 4 and not model.own_size
    return {"shape": image[::-1], **settings} if image and fixed else settings


def _output(model: Model, folder: Path) -> dict[str, Any]:
    head = model.head
    file = model.files.labels
    downloaded = any(file in example.files for example in EXAMPLES.values())
    known = (n for n in BUILT_IN if head.labels and built_in(n, len(head.labels))[0] == head.labels)
    usual = next((name for name in known if not (folder / name).is_file()), None)
    labels = relative(file, folder) if file and not downloaded else usual or list(head.labels)
    scores = {"probabilities": head.probabilities}
    extras = {"classify": scores, "semantic": scores, "yolov1": asdict(head.cells)}
    boxes = {
        **asdict(head.table),
        "nms": head.nms,
        "keypoints": head.keypoints or None,
        "nms_beta": head.nms_beta if head.nms == "diou" else None,
    }
    if head.kind == "anchors":
        boxes |= scores
    return {
        "head": head.kind,
        "family": head.family or None,
        **extras.get(head.kind, boxes),
        "labels": labels,
        "anchors": head.scheme and table_of(head.scheme),
    }


def _results(selection: Selection, usual: Selection) -> dict[str, Any]:
    """Return the keys of `[results]`, with None for each that has its usual value."""
    own = asdict(selection)
    keys = {
        key: None if own[key] == getattr(usual, key) else own[key] for key in Results.model_fields
    }
    return keys | {"thresholds": dict(selection.thresholds) or None}
