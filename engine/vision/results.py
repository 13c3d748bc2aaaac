"""What became of an input: a network's outputs, read by its head."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from time import perf_counter

import numpy as np

from engine.errors import ModelError
from engine.graph.ops import Array, Shape, Size
from engine.model import Model, Selection
from engine.vision.heads import decode
from engine.vision.inputs.samples import Sample
from engine.vision.inputs.sources import Source
from engine.vision.parts import Finding, Record
from engine.vision.predictions import Prediction

FLOOR = 0.01
"""The lowest threshold that a result can be asked for, unless it was made with another floor."""


@dataclass(frozen=True, eq=False, slots=True)
class Result:
    """What became of one input."""

    source: Source
    size: Size | None = None
    """The upright picture's width and height."""
    prediction: Prediction | None = None
    """None for the raw head, for a model that is timing only, and after an error."""
    shapes: Mapping[str, Shape] = field(default_factory=dict)
    outputs: Mapping[str, Array] = field(default_factory=dict)
    layers: Mapping[str, Array] = field(default_factory=dict)
    """The tensors of the layers that the network was compiled to keep."""
    sample: Sample | None = None
    error: str | None = None
    warning: str | None = None
    network_ms: float = 0.0
    head_ms: float = 0.0
    selection: Selection = Selection()
    """What `as_dict` lists."""

    def findings(self, selection: Selection) -> list[Finding]:
        return self.prediction.select(selection) if self.prediction else []

    def slim(self, selection: Selection, *others: Selection) -> "Result":
        """Without picture, tensors and unselected classes: small enough to keep thousands."""
        kept = self.prediction and self.prediction.slim(selection, *others)
        return replace(self, prediction=kept, outputs={}, layers={}, sample=None)

    def as_dict(self) -> Record:
        """The object that `layerscope run --json` prints."""
        return self.record(self.selection)

    def record(self, selection: Selection) -> Record:
        """The object that stands for it in JSON."""
        record: Record = {"input": self.source.file}
        if self.source.number is not None:
            record[self.source.part] = self.source.number
        if self.error:
            record["error"] = self.error
        elif found := self.prediction and self.prediction.record(self.findings(selection)):
            record |= found
        else:
            record["outputs"] = [{"name": n, "shape": list(s)} for n, s in self.shapes.items()]
        return record | ({"warning": self.warning} if self.warning else {})


def interpret(
    model: Model, sample: Sample, outputs: Sequence[Array], floor: float = FLOOR
) -> Result:
    """Turn the outputs for a sample into a result: the host's work after a run."""
    start = perf_counter()
    named = dict(zip(model.graph.results, outputs, strict=True))
    named = of_item(named, sample.item, model)
    prediction, error, warning = None, None, _non_finite(named)
    if model.timing_only:
        warning = "The model is timing only: its weights are random, so it predicts nothing."
    elif model.head.kind != "raw" and warning:
        error, warning = warning, None
    else:
        try:
            first = named if sample.item is not None else of_item(named, 0, model)
            prediction = decode(model, list(first.values()), sample.placement, floor, sample.image)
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


def of_item(tensors: Mapping[str, Array], item: int | None, model: Model) -> dict[str, Array]:
    """One item's share of those tensors whose first axis is the batch."""
    batch, declared = model.graph.input_shape[:1], model.graph.results
    if item is None or not batch:
        return dict(tensors)
    return {
        name: tensor[item : item + 1] if declared.get(name, tensor.shape)[:1] == batch else tensor
        for name, tensor in tensors.items()
    }


def _non_finite(outputs: Mapping[str, Array]) -> str | None:
    for name, output in outputs.items():
        if not np.isfinite(output).all():
            return (
                f"Output '{name}' holds {np.isnan(output).sum():,} NaN and "
                f"{np.isinf(output).sum():,} infinite values among {output.size:,}. Check the "
                "weights, input and precision; `verify` finds the layer where they start."
            )
    return None
