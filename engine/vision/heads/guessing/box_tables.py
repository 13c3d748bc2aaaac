"""Choose among the heads that read a plain table of boxes, such as `yolov5` and `yolov8`.

Several of them often fit one shape. They are ruled out in turn: by the values that the network's
last layers give for random features, by the number of labels, and by the network's structure.
"""

from dataclasses import replace

import numpy as np

from engine.errors import ModelError
from engine.graph.ops import show
from engine.model import Model
from engine.output_settings import HeadKind
from engine.vision.heads import misfits
from engine.vision.heads.base import Context, Misfit
from engine.vision.heads.detectors.tables import PARSERS, ParsedTable, in_columns, table_size
from engine.vision.heads.geometry import YOLO_ANCHORS, is_pyramid, strides
from engine.vision.heads.guessing.guess import Guess
from engine.vision.heads.guessing.last_layers import LastLayers, index_of_value
from engine.vision.preprocessing.evidence import range_in_first_weights

_MEANINGS = {
    "yolov8": "a box and each class's score",
    "yolov5": "a box, objectness and each class's score, for RGB pixels of 0 to 1",
    "yolox": "a box, objectness and each class's score, for BGR pixels of 0 to 255",
    "boxes": "a box, its score and its class's number",
    "boxes-scores": "boxes in one output, and each class's score in the other",
}
"""What a candidate consists of for each head, in the words of a message."""

_ParsedTables = dict[HeadKind, ParsedTable | None]
"""The table as each head parses it. It is None if there were no values to parse."""


def guess_box_table(
    model: Model, kinds: list[HeadKind], last_layers: LastLayers | None
) -> Guess | None:
    """Return the one table head among `kinds` that the evidence allows.

    If it allows several or none, the guess is `raw` and asks the user to choose. The result is
    None if the outputs do not look like a table of boxes at all.
    """
    context = Context.of(model)
    kinds = [kind for kind in kinds if kind in PARSERS and _has_typical_shape(context, kind)]
    if not kinds:
        return None

    tables, objections = _parse_with_each(model, kinds, last_layers)
    if last_layers:
        evidence = ["the values that its last layers give"]
    else:
        evidence = ["its number of candidates"]
    kinds = list(tables)

    fitting_labels = [kind for kind in kinds if not misfits(_with_head(model, kind))]
    if 0 < len(fitting_labels) < len(kinds):
        kinds = fitting_labels
        evidence.append("the labels' count")

    if len(kinds) > 1:
        kinds, further_evidence = _narrow_by_structure(context, kinds, tables, last_layers)
        evidence += further_evidence

    if len(kinds) != 1:
        return Guess("raw", _ask_user(context, kinds, objections), blocking=True)
    reason = " and ".join(evidence)
    table = tables[kinds[0]]
    return Guess(kinds[0], f"{reason} ({table.describe()})" if table else reason)


def _has_typical_shape(context: Context, kind: HeadKind) -> bool:
    """Return whether the shape is typical for a head, which could also read many other shapes."""
    shape = context.shapes[0]
    if kind == "boxes":
        return len(shape) == 3 or shape[:1] == (None,)
    return kind == "boxes-scores" or any(is_pyramid(length, context.size) for length in shape[1:])


def _with_head(model: Model, kind: HeadKind) -> Model:
    return replace(model, head=replace(model.head, kind=kind))


def _parse_with_each(
    model: Model, kinds: list[HeadKind], last_layers: LastLayers | None
) -> tuple[_ParsedTables, list[str]]:
    """Return the heads that accept the last layers' outputs, and the objections of the others."""
    if not last_layers:
        return dict.fromkeys(kinds), []
    tables: _ParsedTables = {}
    objections = []
    for kind in kinds:
        context = Context.of(_with_head(model, kind))
        try:
            table = PARSERS[kind](context, last_layers.outputs, 0.0)
            table.decoding(context)  # This checks that the boxes can be decoded.
            tables[kind] = table
        except Misfit as misfit:
            objections.append(str(misfit))
        except ModelError:  # The layers that run on the host cannot take random features.
            tables[kind] = None
    return tables, objections


def _narrow_by_structure(
    context: Context, kinds: list[HeadKind], tables: _ParsedTables, last_layers: LastLayers | None
) -> tuple[list[HeadKind], list[str]]:
    """Return those of several heads that the network's structure allows, and the evidence."""
    if "boxes-scores" in kinds:
        return ["boxes-scores"], []

    columns = in_columns(context, context.shapes[0], usual=False)
    if "boxes" in kinds and last_layers:
        # Class indices span 1 or more, which scores do not.
        sixth_values = last_layers.outputs[0][index_of_value(5, columns)]
        if np.ptp(sixth_values) >= 1:
            return ["boxes"], ["its last values being class indices"]
    kinds = [kind for kind in kinds if kind != "boxes"]

    count, _ = table_size(context.shapes[0], columns)
    if "yolov5" in kinds and strides(count, context.size, YOLO_ANCHORS):
        return ["yolov5"], ["its three anchors in each cell"]

    as_yolox = tables.get("yolox")
    if as_yolox and not as_yolox.table.decoded:  # Only YOLOX leaves its boxes undecoded.
        return ["yolox"], []

    evidence = []
    if "yolov8" in kinds and len(kinds) > 1:
        has_objectness = _has_objectness(last_layers, columns)
        if has_objectness is None:
            # Among these detectors, only YOLOv8 and its successors put candidates in columns.
            return (["yolov8"] if columns else kinds), []
        if not has_objectness:
            return ["yolov8"], ["its scores coming from one layer"]
        kinds = [kind for kind in kinds if kind != "yolov8"]
        evidence.append("its layer for objectness")

    if set(kinds) == {"yolov5", "yolox"}:
        takes_bytes = range_in_first_weights(context.graph, 3) in ("0-255", "centred 0-255")
        kinds = ["yolox" if takes_bytes else "yolov5"]
        evidence.append("the size of its first weights")
    return kinds, evidence


def _has_objectness(last_layers: LastLayers | None, columns: bool) -> bool | None:
    """Return whether a candidate's fifth value is an objectness, or None if nothing shows it.

    An objectness is computed by another layer than the class scores that follow it.
    """
    if not last_layers:
        return None
    fifth = index_of_value(4, columns)
    if (last_layers.outputs[0][fifth] == 1).all():  # YOLOv6 fills in an objectness of 1.
        return True
    is_one_layer = last_layers.share_a_layer(fifth, index_of_value(5, columns))
    return None if is_one_layer is None else not is_one_layer


def _ask_user(context: Context, kinds: list[HeadKind], objections: list[str]) -> str:
    """Return the message for a table that several heads can read, or that none can."""
    shapes = ", ".join(map(show, context.shapes))
    if kinds:
        choices = "; or ".join(f"--head {kind} if it is {_MEANINGS[kind]}" for kind in kinds)
        return f"A candidate of {shapes} can be read in more than one way. Pass {choices}."
    return (
        f"The outputs, {shapes}, are shaped like a detector's, but no head fits their values. "
        f"{objections[0]} Name one with --head; --head raw shows them as they are."
    )
