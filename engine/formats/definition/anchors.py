"""A definition's `[output.anchors]` table, which spells out a detector that no family describes."""

from collections.abc import Iterator
from dataclasses import asdict, fields
from typing import Annotated, Any, Literal, get_args

from pydantic import BeforeValidator, Field

from engine import anchors
from engine.anchors import AnchorScheme
from engine.formats.definition.values import Names, Table, as_pair
from engine.wording import listed

_Positive = Annotated[float, Field(gt=0, le=1e6)]
_Anchor = Annotated[tuple[_Positive, _Positive], BeforeValidator(as_pair)]
_CellAnchors = Annotated[tuple[_Anchor, ...], Field(min_length=1, max_length=100)]
_Stride = Annotated[int, Field(ge=1, le=4096, strict=True)]


class AnchorTable(Table):
    """The fields of `AnchorScheme`. One that is left out has the default that it has there."""

    strides: Annotated[tuple[_Stride, ...], Field(min_length=1, max_length=16)]
    sizes: tuple[_CellAnchors, ...] | None = None
    size_unit: anchors.SizeUnit | None = None
    spacing: anchors.Spacing | None = None
    clip: bool | None = None
    offset: Annotated[float, Field(ge=-1, le=1)] | None = None
    outputs: Names | None = None
    box: anchors.BoxCoding | None = None
    y_first: bool | None = None
    bins: Annotated[int, Field(ge=1, le=256, strict=True)] | None = None
    shift: anchors.ShiftUnit | None = None
    box_sigmoid: anchors.BoxSigmoid | None = None
    size: anchors.SizeFunction | None = None
    variances: tuple[_Positive, _Positive] | None = None
    points: Annotated[int, Field(ge=0, le=1000, strict=True)] | None = None
    activation: anchors.Activation | None = None
    objectness: anchors.Objectness | None = None
    background: anchors.Background | None = None
    class_rule: Literal["best", "every"] | None = None

    def scheme(self) -> AnchorScheme:
        given = self.model_dump(exclude_none=True)
        if self.sizes is None:  # A detector without anchors measures its boxes in strides.
            given |= {"sizes": (((1.0, 1.0),),) * len(self.strides), "size_unit": "strides"}
        if self.outputs is not None:
            given["outputs"] = tuple(output.replace(" ", "") for output in self.outputs)
        return AnchorScheme(**given)

    def mistakes(self) -> Iterator[str]:
        """Yield a sentence for each way in which the keys contradict each other."""
        scheme = self.scheme()
        if len(scheme.sizes) != len(scheme.strides):
            yield f"'sizes' needs a list of anchors for each of the {len(scheme.strides)} strides."
        if self.sizes is None and self.size_unit not in (None, "strides"):
            yield "'size_unit' needs 'sizes'."
        named = [field for output in scheme.fields for field in output]
        known = get_args(anchors.Field)
        if len(set(named)) < len(named) or not {"boxes", "scores"} <= set(named) <= set(known):
            yield (
                f"'outputs' takes {listed(known)}, each at most once and joined by '+'. It needs "
                "boxes and scores."
            )
        elif ("points" in named) != bool(scheme.points):
            yield "'points' counts the keypoints, and 'outputs' must say where they are."


def table_of(scheme: AnchorScheme) -> dict[str, Any]:
    """Return the keys of the table that gives this scheme, without those at their defaults."""
    defaults = {field.name: field.default for field in fields(AnchorScheme)}
    values = asdict(scheme)
    return {key: values[key] for key in AnchorTable.model_fields if values[key] != defaults[key]}
