"""The settings that Layerscope stores in the metadata of the ONNX files that it writes."""

import json
from dataclasses import asdict, dataclass, replace
from typing import Annotated, Literal

from annotated_types import Interval

from engine.errors import ModelError
from engine.input_settings import Preprocessing
from engine.model import MAX_TILE_OVERLAP, MIN_TILE, USUAL_TILE_OVERLAP, Model
from engine.origins import DEFAULT, FILE, Origin, Setting
from engine.output_settings import Head
from engine.vision.heads.conventions import usual_selection

KEY = "layerscope"
_TileLength = Annotated[int, Interval(ge=MIN_TILE)]


@dataclass(frozen=True)
class _Stored:
    """What is stored under `KEY`, as JSON. A new field needs a default."""

    format: Literal[1]
    preprocessing: Preprocessing
    head: Head
    timing_only: bool
    notes: tuple[str, ...]
    origins: dict[Setting, Origin] | None = None
    tile: tuple[_TileLength, _TileLength] | None = None
    tile_overlap: Annotated[float, Interval(ge=0, le=MAX_TILE_OVERLAP)] = USUAL_TILE_OVERLAP
    track: bool = False


def metadata_of(model: Model) -> dict[str, str]:
    """Return the metadata of the model's own file, brought up to date, with our settings."""
    origins = dict(model.origins)
    origins.pop("input_size", None)  # An export has a fixed size.
    stored = _Stored(1, model.preprocessing, model.head, model.timing_only, model.remarks, origins)
    stored = replace(stored, tile=model.tile, tile_overlap=model.tile_overlap, track=model.track)
    kept = dict(model.metadata)
    if "names" in kept and model.head.labels:
        kept["names"] = repr(dict(enumerate(model.head.labels)))
    if "imgsz" in kept and model.image_shape:
        width, height, _ = model.image_shape
        kept["imgsz"] = repr([height, width])
    return kept | {KEY: json.dumps(asdict(stored), ensure_ascii=False)}


def with_stored_settings(model: Model, text: str) -> Model:
    from pydantic import TypeAdapter, ValidationError

    try:
        stored = TypeAdapter(_Stored).validate_json(text)
    except ValidationError as error:
        raise ModelError(
            f"The settings stored in {model.name} are damaged, or come from a newer Layerscope."
        ) from error
    if stored.origins is None:
        stored = _migrated(stored)
    stated: dict[Setting, Origin] = {
        "head": FILE, "resize": FILE, "channels": FILE, "normalisation": FILE,
    }  # fmt: skip
    model = replace(
        model,
        preprocessing=stored.preprocessing,
        head=stored.head,
        timing_only=stored.timing_only,
        tile=stored.tile,
        tile_overlap=stored.tile_overlap,
        track=stored.track,
        remarks=stored.notes + model.remarks,
        origins={**model.origins, **stated, **(stored.origins or {})},
    )
    return replace(model, selection=usual_selection(model))


def _migrated(stored: _Stored) -> _Stored:
    """Files from releases up to 30988ea have no origins. Their notes say what was guessed."""
    origins: dict[Setting, Origin] = {}
    remarks = []
    for note in stored.notes:
        if note.startswith("The head is a guess"):
            origins["head"] = Origin("evidence", "the outputs' shapes")
            if "So is the preprocessing" in note:
                origins |= {"resize": DEFAULT, "channels": DEFAULT, "normalisation": DEFAULT}
        elif note.startswith("Nothing says how pixels are normalised"):
            origins["normalisation"] = DEFAULT
        elif note.startswith("The labels are a guess"):
            origins["labels"] = Origin("default", "the usual ones for its number of classes")
        else:
            remarks.append(note)
    return replace(stored, notes=tuple(remarks), origins=origins)
