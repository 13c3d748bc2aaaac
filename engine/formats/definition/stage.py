"""A definition's `then` key, which names the next stage and says how detections are cropped."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, Field, ValidationError

from engine.errors import ModelError, OutputError
from engine.examples import EXAMPLES
from engine.formats.definition.values import Classes, Table, Text, explain, relative, resolve
from engine.formats.huggingface.fetching import is_hub_name
from engine.model import Alignment, Model

_Index = Annotated[int, Field(ge=0, le=1000, strict=True)]
_Fraction = Annotated[float, Field(ge=-4, le=4)]


def _two_different(points: tuple[Any, ...]) -> tuple[Any, ...]:
    if len(set(points)) < 2:
        raise ValueError("It takes at least two different points")
    return points


class CroppingTable(Table):
    """The fields of `Cropping`."""

    classes: Classes | None = None
    margin: Annotated[float, Field(gt=-0.5, le=4)] | None = None
    square: bool | None = None
    shift: tuple[_Fraction, _Fraction] | None = None
    align: Alignment | None = None
    keypoints: Annotated[tuple[_Index, _Index], AfterValidator(_two_different)] | None = None
    angle: Annotated[float, Field(ge=-360, le=360)] | None = None
    template: (
        Annotated[tuple[tuple[_Fraction, _Fraction], ...], AfterValidator(_two_different)] | None
    ) = None
    turn_tall: bool | None = None

    @property
    def stated(self) -> dict[str, Any]:
        return self.model_dump(exclude_none=True, exclude={"model"})


class Then(CroppingTable):
    """The `[then]` table. `then = "FILE"` is short for one that has only the key `model`."""

    model: Text | None = None

    def source(self, folder: Path) -> str | None:
        """Return the next stage's path, or its name if it is an example or a repository."""
        if not self.model or self.model in (*EXAMPLES, "none") or is_hub_name(self.model):
            return self.model
        return str(resolve(self.model, folder))


def checked_cropping(values: Mapping[str, Any]) -> dict[str, Any]:
    """Return the crop settings that a caller has given, or refuse them as a definition's are."""
    plain = {key: list(value) if key == "classes" and isinstance(value, tuple) else value
             for key, value in values.items()}  # fmt: skip
    try:
        return CroppingTable.model_validate(plain).stated
    except ValidationError as error:
        mistakes = " ".join(explain(error, CroppingTable))
        raise ModelError(f"In the settings for crops, {mistakes}") from None


def then_table(model: Model, folder: Path) -> dict[str, Any]:
    """Return the `[then]` table for a definition in `folder`, with None for each absent key."""
    source = model.then.source if model.then else None
    if model.then and not source:
        raise OutputError(
            f"The second stage, {model.then.model.name}, was given as a loaded model, which a "
            "definition cannot name. Save it as a definition, and give that file as `then`."
        )
    if source and source not in EXAMPLES and not is_hub_name(source):
        source = relative(Path(source), folder)
        source = f"./{source}" if source in (*EXAMPLES, "none") else source
    return {"model": source, **dict.fromkeys(CroppingTable.model_fields), **model.stated_cropping}
