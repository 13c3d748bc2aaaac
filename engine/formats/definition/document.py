"""A definition's text, checked key by key."""

import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, Field, ValidationError

from engine.anchors import Background
from engine.errors import ModelError
from engine.formats.definition.anchors import AnchorTable
from engine.formats.definition.custom import Custom
from engine.formats.definition.layers import INPUT, LAYERS, Layer
from engine.formats.definition.stage import Then
from engine.formats.definition.values import (
    Classes,
    Count,
    Names,
    Numbers,
    Table,
    Text,
    WidthAndHeight,
    explain,
)
from engine.formats.identify import read_text
from engine.formats.problems import refuse
from engine.formats.registry import DEFINITION, format_of, model_suffixes
from engine.graph.graph import MAX_LAYERS
from engine.input_settings import Channels, Filter, ResizeMode, Role
from engine.model import Precision, Selection
from engine.output_settings import (
    Arrangement,
    BoxFormat,
    BoxUnits,
    CellLayout,
    HeadKind,
    Score,
    Suppression,
)
from engine.wording import suggest

FORMAT = 1
TYPES: dict[str, type[Layer]] = {**LAYERS, "custom": Custom}

Assumable = Literal["resize", "channels", "normalisation", "labels", "anchors"]
T = TypeVar("T", bound=Table)


class Top(Table):
    format: Literal[1] = 1
    name: Text | None = None
    notes: Names = ()
    assumed: tuple[Assumable, ...] = ()
    network: Text | None = None
    weights: Text | None = None
    tile: WidthAndHeight | None = None
    tile_overlap: float | None = None
    track: bool | None = None
    then: Any = None
    layers: tuple[dict[str, Any], ...] = ()
    input: dict[str, Any] = Field({})
    inputs: dict[str, dict[str, Any]] = Field({})
    output: dict[str, Any] = Field({})
    results: dict[str, Any] = Field({})
    run: dict[str, Any] = Field({})
    kernels: dict[str, str] = Field({})


def _check_fill(fill: object) -> object:
    if fill != "mean" and not (isinstance(fill, int) and 0 <= fill <= 255):
        raise ValueError('a grey level from 0 to 255, or "mean"')
    return fill


class Pixels(Table):
    """The fields of `Preprocessing`."""

    resize: ResizeMode | None = None
    filter: Filter | None = None
    channels: Channels | None = None
    scale: Numbers | None = None
    mean: Numbers | None = None
    std: Numbers | None = None
    crop: Annotated[float, Field(ge=0.1, le=1)] | None = None
    fill: Annotated[Any, AfterValidator(_check_fill)] = None
    white_level: Annotated[float, Field(gt=0)] | None = None


class Input(Pixels):
    shape: tuple[Count, ...] | None = None


class FurtherInputTable(Pixels):
    """An `[inputs.NAME]` table, with the fields of `FurtherInput`."""

    role: Role | None = None
    file: Text | None = None
    value: float | None = None


class Output(Table):
    sources: Names = Field((), alias="from")
    head: HeadKind | None = None
    family: Text | None = None
    anchors: dict[str, Any] | None = None
    labels: tuple[str, ...] | Text | None = None
    probabilities: bool | None = None
    layout: CellLayout | None = None
    classes: Count | None = None
    boxes: Count | None = None
    squared: bool | None = None
    candidates: Arrangement | None = None
    box_units: BoxUnits | None = None
    box_format: BoxFormat | None = None
    decoded: bool | None = None
    score: Score | None = None
    background: Background | None = None
    nms: Suppression | None = None
    nms_beta: Annotated[float, Field(ge=0)] | None = None
    keypoints: tuple[Count, ...] | Count | None = None


class Results(Table):
    """Fields of `Selection`."""

    top: Count | None = None
    threshold: Annotated[float, Field(ge=0, le=1)] | None = None
    iou: Annotated[float, Field(ge=0, le=1)] | None = None
    classes: Classes | None = None
    agnostic: bool | None = None
    thresholds: dict[str, Annotated[float, Field(ge=0, le=1)]] | None = None

    def applied_to(self, selection: Selection) -> Selection:
        """Return a selection with the values that this table states."""
        stated = self.model_dump(exclude_none=True)
        if self.thresholds is not None:
            stated["thresholds"] = tuple(self.thresholds.items())
        return replace(selection, **stated)


class Run(Table):
    """The fields of `RunSettings`."""

    precision: Precision | None = None
    batch: Count | None = None


@dataclass(frozen=True)
class Definition:
    path: Path
    top: Top
    input: Input
    output: Output
    results: Results
    run: Run
    layers: Mapping[str, Layer]
    """By name. One that has none is named after its type and place: `relu_3`."""
    anchors: AnchorTable | None
    further_inputs: Mapping[str, FurtherInputTable]
    then: Then


def read_definition(path: Path, text: str | None = None) -> Definition:
    """Refuses with every mistake that can be seen without working out the shapes.

    `text` takes the place of the file's.
    """
    try:
        document = tomllib.loads(read_text(path) if text is None else text)
    except (ValueError, RecursionError) as error:
        raise ModelError(f"{path.name} is not valid TOML: {error}.") from None
    if isinstance(version := document.get("format"), int) and version > FORMAT:
        reads = f"this Layerscope reads format = {FORMAT}"
        raise ModelError(f"{path.name} has format = {version}, and {reads}. Update Layerscope.")
    problems: list[str] = []

    def checked(table: type[T], values: Any, place: str) -> T | None:
        try:
            return table.model_validate(values)
        except ValidationError as error:
            problems.extend(f"{path.name}{place}: {text}" for text in explain(error, table))
            if table in (Input, Output, Results, Run) and (
                misplaced := values.keys() & Top.model_fields
            ):
                problems.append(f"{path.name}: '{min(misplaced)}' belongs above the first [table].")
            return None

    def part(key: str, kind: type) -> Any:
        return document[key] if isinstance(document.get(key), kind) else kind()

    if len(part("layers", list)) > MAX_LAYERS:
        raise ModelError(f"{path.name} has more than {MAX_LAYERS:,} layers, which is the limit.")
    top = checked(Top, document, "")
    source = checked(Input, part("input", dict), ", [input]")
    output = checked(Output, part("output", dict), ", [output]")
    further = {
        name: checked(FurtherInputTable, values, f", [inputs.{name}]")
        for name, values in (top.inputs if top else {}).items()
    }
    anchors = None
    if output and output.anchors is not None:
        anchors = checked(AnchorTable, output.anchors, ", [output.anchors]")
    if anchors:
        problems.extend(f"{path.name}, [output.anchors]: {text}" for text in anchors.mistakes())
    results = checked(Results, part("results", dict), ", [results]")
    run = checked(Run, part("run", dict), ", [run]")
    then = checked(Then, _then_keys(document.get("then", {})), ", [then]")
    if part("run", dict).keys() & {"device", "host"}:
        problems.append(f"{path.name}: only --device and --host choose where a model runs.")
    layers: dict[str, Layer | None] = {}
    for number, values in enumerate(part("layers", list), 1):
        if not isinstance(values, dict):
            continue
        kind = str(values.get("type", ""))
        name = str(values.get("name", f"{kind}_{number}"))
        place = f", layer {number} ({values.get('name', kind) or 'no type'})"
        layer = checked(TYPES[kind], values, place) if kind in TYPES else None
        mistakes = [*_layer_mistakes(kind, name, layer, layers)]
        if isinstance(layer, Custom):
            mistakes += _custom_mistakes(layer, "network" in document)
        problems.extend(f"{path.name}{place}: {text}" for text in mistakes)
        layers[name] = layer
    if top and source and output:
        problems.extend(f"{path.name}: {text}" for text in _mistakes(top, source, output, layers))
    refuse(problems)
    assert top and source and output and results and run and then
    valid_layers = {name: layer for name, layer in layers.items() if layer}
    valid_inputs = {name: table for name, table in further.items() if table}
    return Definition(
        path, top, source, output, results, run, valid_layers, anchors, valid_inputs, then
    )


def _then_keys(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {"model": value}


def _layer_mistakes(
    kind: str, name: str, layer: Layer | None, earlier: Mapping[str, object]
) -> Iterator[str]:
    if kind not in TYPES:
        hint = suggest(kind.lower(), TYPES) or f" The types: {', '.join(TYPES)}."
        yield f"'type' {f'cannot be {kind!r}' if kind else 'is missing'}.{hint}"
    if name in earlier or name == INPUT:
        yield f"'name' cannot be '{name}', which is taken."
    if layer:
        yield from _unknown(layer.sources, earlier)
        if layer.joins and not layer.sources:
            yield "'from' is missing. It names the layers to join."
        if not (layer.joins or layer.reads_many) and len(layer.sources) > 1:
            yield "'from' must name one layer."


def _custom_mistakes(layer: Custom, around_network: bool) -> Iterator[str]:
    if bool(layer.source) == bool(layer.binary):
        yield "it needs either 'source' or 'binary', and not both."
    if around_network and (layer.sources or not layer.after):
        yield "with a 'network', 'after' alone says where it goes: 'input', 'output' or a layer."
    if layer.after and not around_network:
        yield "'after' is for a 'network'. Here its place in 'layers' says where it goes."


def _mistakes(
    top: Top, source: Input, output: Output, layers: Mapping[str, object]
) -> Iterator[str]:
    only_custom = all(layer.get("type") == "custom" for layer in top.layers)
    if not (top.network or top.layers) or (top.network and not only_custom):
        yield "it needs either 'layers' or 'network', not both. Only custom layers may join one."
    if top.network and format_of(Path(top.network)) is DEFINITION:
        yield f"'network' must be a {model_suffixes(definitions=False)} file, or an example's name."
    if source.shape is None and not (only_custom or top.network):
        yield "[input] needs 'shape', such as [3, 224, 224]."
    if source.shape is not None and len(source.shape) not in ((3,) if top.network else (1, 3)):
        yield "[input] 'shape' must be [channels, height, width], without the batch."
    yield from (
        f"[output] {text}" for text in _unknown(output.sources, {} if top.network else layers)
    )


def _unknown(names: tuple[str, ...], layers: Mapping[str, object]) -> Iterator[str]:
    for name in names:
        if name not in layers and name != INPUT:
            hint = suggest(name, list(layers)[-200:])
            yield f"'from' names '{name}', which is no earlier layer.{hint}"
