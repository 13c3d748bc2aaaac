"""Turn a network's outputs for one input into a result, which holds a prediction or an error."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from time import perf_counter

import numpy as np

from engine.errors import ModelError
from engine.graph.ops import Array, Shape, Size
from engine.model import Model, Selection
from engine.vision.heads import decode, decode_likely
from engine.vision.heads.levels import Decoding, Likely
from engine.vision.inputs.samples import Sample
from engine.vision.inputs.sources import Source
from engine.vision.parts import Finding, Record
from engine.vision.predictions import Prediction

FLOOR = 0.01
"""By default, candidates that score no more than this are dropped while outputs are decoded.

A lower threshold than the floor therefore finds nothing more.
"""


@dataclass(frozen=True, eq=False, slots=True)
class Result:
    """The outcome of running one input through a model."""

    source: Source
    size: Size | None = None
    """The width and height of the upright image, if the input is an image."""
    prediction: Prediction | None = None
    """The decoded outputs, or None for the raw head, for random weights, and after an error."""
    shapes: Mapping[str, Shape] = field(default_factory=dict)
    """The shape of each output. A slim result keeps these, although it drops the outputs."""
    outputs: Mapping[str, Array] = field(default_factory=dict)
    """The raw output tensors. A detector may lack them unless it was run with `keep_outputs`."""
    layers: Mapping[str, Array] = field(default_factory=dict)
    """The tensors of the layers that the network was compiled to keep."""
    sample: Sample | None = None
    error: str | None = None
    warning: str | None = None
    network_ms: float = 0.0
    """The time of the device's run, with whatever preprocessing the device did."""
    head_ms: float = 0.0
    selection: Selection = Selection()
    """The selection that `as_dict` applies."""

    def findings(self, selection: Selection) -> list[Finding]:
        """Return the classes, objects or regions that pass the selection's thresholds."""
        return self.prediction.select(selection) if self.prediction else []

    def slim(self, selection: Selection, *others: Selection) -> "Result":
        """Return a copy that is small enough to keep for thousands of inputs.

        It has no image and no tensors, and only the classes and masks that are selected.
        """
        prediction = self.prediction and self.prediction.slim(selection, *others)
        return replace(self, prediction=prediction, outputs={}, layers={}, sample=None)

    def as_dict(self) -> Record:
        """Return the object that `layerscope run --json` prints."""
        return self.record(self.selection)

    def record(self, selection: Selection) -> Record:
        """Return the result as a JSON object, with the findings that pass `selection`."""
        record: Record = {"input": self.source.file}
        if self.source.number is not None:
            record[self.source.part] = self.source.number
        if self.source.companions:
            record["with"] = {each.input: each.file for each in self.source.companions}
        if self.error:
            record["error"] = self.error
        else:
            predicted = self.prediction.record(self.findings(selection)) if self.prediction else {}
            record |= predicted or {"outputs": self._output_records()}
        if self.warning:
            record["warning"] = self.warning
        return record

    def _output_records(self) -> list[Record]:
        return [{"name": name, "shape": list(shape)} for name, shape in self.shapes.items()]


def interpret(
    model: Model, sample: Sample, outputs: Sequence[Array], floor: float = FLOOR
) -> Result:
    """Decode the network's outputs for a sample. A failure is reported in the result's `error`."""
    start = perf_counter()
    named = dict(zip(model.graph.results, outputs, strict=True))
    named = of_item(named, sample.item, model)
    prediction = None
    error = None
    warning = None
    non_finite = _describe_non_finite(named)
    if model.timing_only:
        warning = "The model is timing only: its weights are random, so it predicts nothing."
    elif non_finite and model.head.kind != "raw":
        error = non_finite
    else:
        warning = non_finite
        one_item = named if sample.item is not None else of_item(named, 0, model)
        try:
            prediction = decode(
                model, list(one_item.values()), sample.placement, floor, sample.image
            )
        except ModelError as misfit:
            error = str(misfit)
    return Result(
        sample.source,
        sample.placement.image_size if sample.placement else None,
        prediction,
        shapes={name: output.shape for name, output in named.items()},
        outputs=named,
        sample=sample,
        error=error,
        warning=" ".join(filter(None, (sample.warning, warning))) or None,
        head_ms=(perf_counter() - start) * 1e3,
    )


def interpret_candidates(
    model: Model, sample: Sample, decoding: Decoding, by_level: Sequence[Likely], floor: float
) -> Result:
    """Decode the candidates that a device has gathered for an image. The result has no outputs."""
    start = perf_counter()
    assert sample.placement
    return Result(
        sample.source,
        sample.placement.image_size,
        decode_likely(model, decoding, by_level, sample.placement, floor),
        shapes={name: model.graph.shapes[name] for name in model.graph.results},
        sample=sample,
        warning=sample.warning,
        head_ms=(perf_counter() - start) * 1e3,
    )


def of_item(tensors: Mapping[str, Array], item: int | None, model: Model) -> dict[str, Array]:
    """Slice one item out of each tensor whose first axis is the batch. None keeps every item."""
    batch_axis = model.graph.input_shape[:1]
    if item is None or not batch_axis:
        return dict(tensors)
    declared_shapes = model.graph.results
    sliced = {}
    for name, tensor in tensors.items():
        has_batch_axis = declared_shapes.get(name, tensor.shape)[:1] == batch_axis
        sliced[name] = tensor[item : item + 1] if has_batch_axis else tensor
    return sliced


def _describe_non_finite(outputs: Mapping[str, Array]) -> str | None:
    """Return a message about the first output that holds NaN or infinity, if there is one."""
    for name, output in outputs.items():
        if not np.isfinite(output).all():
            return (
                f"Output '{name}' holds {np.isnan(output).sum():,} NaN and "
                f"{np.isinf(output).sum():,} infinite values among {output.size:,}. Check the "
                "weights, input and precision; `verify` finds the layer where they start."
            )
    return None
