"""Give a model its next stage, which runs on the crop of each detection."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from engine.errors import ModelError
from engine.examples import EXAMPLES, as_path
from engine.formats.huggingface.fetching import is_hub_name
from engine.graph.ops import Size
from engine.model import Model, Stage
from engine.progress import Progress, silent

NO_STAGE = "none"
"""As the next stage, this word removes the one that a definition names."""
MAX_STAGES = 4

Load = Callable[[str, Size | None, Progress], Model]
"""Reads a stage's model from its source, at an input size or at its own."""


def with_stage(model: Model, then: Model | Path | str, load: Load, progress: Progress) -> Model:
    """Return the model with a next stage, which is read unless it is a loaded model."""
    if isinstance(then, Model):
        stage = Stage(then)
    elif not isinstance(then, Path | str) or then == "":
        raise ModelError(f"The second stage is a model or its file, and not {then!r}.")
    elif then == NO_STAGE:
        return model
    else:
        is_name = str(as_path(then)) in EXAMPLES or is_hub_name(then)
        source = str(then) if is_name else str(Path(then).absolute())
        second = load(source, None, progress)
        # The size has an origin only if the file leaves it open and nobody has stated one.
        takes_any_width = "input_size" in second.origins and second.head.kind == "text"
        is_line = second.preprocessing.resize == "fit-height"
        widen = partial(_widened, load, source, second) if takes_any_width and is_line else None
        stage = Stage(second, source, widen=widen)
    return replace(model, then=stage, files=replace(model.files, then=stage.model.files.paths))


def with_stated_cropping(model: Model, cropping: Mapping[str, Any] | None) -> Model:
    """Return the model with the caller's crop settings, which override its definition's."""
    if not cropping:
        return model
    from engine.formats.definition.stage import checked_cropping

    return replace(model, stated_cropping={**model.stated_cropping, **checked_cropping(cropping)})


def with_stage_of(model: Model, other: Model) -> Model:
    """Return `model` with the next stage and the crop settings of `other`."""
    return replace(
        model,
        then=other.then,
        cropping=other.cropping,
        stated_cropping=other.stated_cropping,
        files=replace(model.files, then=other.files.then),
    )


def _widened(load: Load, source: str, model: Model, factor: int) -> Model:
    assert model.image_shape
    width, height, _ = model.image_shape
    return load(source, (factor * width, height), silent)
