"""Calibrate a float model once, and make int8 models from the result."""

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from itertools import islice

from engine.checking.calibration_images import CALIBRATION_KEY, image_digest
from engine.devices import Device
from engine.errors import InputError, ModelError
from engine.graph import Graph
from engine.graph.passes.quantising.layers import Product, folded, products
from engine.graph.passes.quantising.rewriting import quantised
from engine.graph.passes.quantising.scheme import Scheme, make_scheme, tensors_to_observe
from engine.model import Model
from engine.profiling.changes import can_quantise
from engine.progress import Progress, silent
from engine.runtime.inputs import InputLike
from engine.variants.quantising.images import random_crops, read_samples
from engine.variants.quantising.observing import observe
from engine.variants.quantising.sensitivity import (
    Sensitivity,
    default_float_layers,
    growing_float_sets,
    measure_sensitivities,
)
from engine.vision.inputs.samples import Sample
from engine.wording import counted, suggest

FEW_SAMPLES = 10
WANTED_SAMPLES = 96
"""With fewer images than this, crops of them are added, as far as the work budget allows."""
_SENSITIVITY_SAMPLES = 2, 16
"""The fewest and the most images on which the sensitivities are measured."""
_FLOPS_PER_ELEMENT = 100
"""Writing and reading one element of a tensor takes a CPU about as long as this many FLOPs."""
_OBSERVING_WORK = 150e9
_SENSITIVITY_WORK = 600e9
"""These two budgets are in the unit of `work_of`. Each takes two CPU cores under ten seconds."""


@dataclass(frozen=True, eq=False)
class Calibration:
    """The quantisation parameters and the sensitivities of a model's layers.

    They are kept under the names of tensors and layers, so they serve the model at any input size.
    """

    scheme: Scheme
    layers: tuple[Sensitivity, ...]
    """Every layer that can run in int8, with the most harmful first."""
    input_count: int
    """The number of inputs that were used, without their crops."""
    left_out: tuple[str, ...]
    """A sentence about each input that was not used."""
    digests: tuple[str, ...]
    """The digests of the images, by which an evaluation recognises them."""

    @property
    def has_few_inputs(self) -> bool:
        return self.input_count < FEW_SAMPLES

    def describe_inputs(self) -> str:
        """Return a sentence that counts the inputs, and says so if they are few."""
        sentence = f"It was calibrated on {counted(self.input_count, 'input')}"
        if self.has_few_inputs:
            sentence += f", which is few: give {FEW_SAMPLES} or more"
        return f"{sentence}."

    def float_sets(self, always: Collection[str] = ()) -> list[tuple[str, ...]]:
        """Return choices of layers to leave in float. Each also has the layers in `always`.

        The first is the default. Each later one adds layers that halve the squared error.
        """
        first = {*default_float_layers(self.layers), *always}
        if len(first) == len(self.layers):
            first = set(always)
        return [
            tuple(layer.name for layer in self.layers if layer.name in chosen)
            for chosen in growing_float_sets(self.layers, first)
        ]

    def grown(self, float_layers: Collection[str]) -> tuple[str, ...]:
        """Return these float layers and more that halve the squared error, if any can be added."""
        *_, chosen = islice(growing_float_sets(self.layers, float_layers), 2)
        return tuple(layer.name for layer in self.layers if layer.name in chosen)

    def expected_error(self, float_layers: Collection[str]) -> float:
        """Return the error of all the layers in int8 together, taking theirs to be independent."""
        return math.hypot(*(layer.error for layer in self.layers if layer.name not in float_layers))

    def int8_fraction(self, float_layers: Collection[str]) -> float:
        """Return the fraction of the arithmetic of the layers with weights that is in int8."""
        in_int8 = sum(layer.flops for layer in self.layers if layer.name not in float_layers)
        return in_int8 / sum(layer.flops for layer in self.layers)

    def apply(self, model: Model, float_layers: Collection[str] | None = None) -> Model:
        """Return the model in int8, apart from `float_layers`. None stands for the default.

        `model` is the one that was calibrated, at any input size. The result can be compiled as it
        is, or written with `write_onnx`.
        """
        graph = folded(model.graph)
        found = products(graph)
        if not tensors_to_observe(graph, found).keys() <= self.scheme.tensors.keys():
            raise ModelError(f"{model.name} has other layers than the model that was calibrated.")
        if float_layers is None:
            float_layers = self.float_sets()[0]
        in_float = _layer_names(model.graph, found, float_layers)
        in_int8 = {each.node.name for each in found} - in_float
        metadata = {**model.metadata, CALIBRATION_KEY: " ".join(self.digests)}
        graph = quantised(graph, in_int8, self.scheme)
        return replace(model, graph=graph, metadata=metadata, pins={})


def calibrate(
    model: Model,
    device: Device,
    inputs: Sequence[InputLike],
    symmetric: bool = False,
    progress: Progress = silent,
) -> Calibration:
    """Run a float model on the inputs, choose its quantisation, and measure what each layer loses.

    Activations get uint8 with a scale and a zero point for each tensor, or if `symmetric`, int8
    with a zero point of 0. Weights get int8 with a scale for each filter.
    """
    check_quantisable(model)
    samples, left_out = read_samples(model, inputs, progress)
    plain = replace(model, graph=folded(model.graph))
    found = products(plain.graph)
    if not found:
        raise ModelError(f"{model.name} cannot be quantised: none of its layers can run in int8.")
    work = work_of(plain.graph)

    crop_count = min(WANTED_SAMPLES, int(_OBSERVING_WORK / work)) - len(samples)
    observed = [*samples, *random_crops(model, samples, crop_count, seed=0)]
    statistics = observe(plain, device, tensors_to_observe(plain.graph, found), observed, progress)
    progress("Choosing the ranges", None)
    scheme = make_scheme(plain.graph, found, statistics, symmetric)

    # New crops can exceed the ranges, as new images will, so the harm of clipping is measured too.
    fewest, most = _SENSITIVITY_SAMPLES
    count = min(max(int(_SENSITIVITY_WORK / work / len(found)), fewest), most)
    probes: Sequence[Sample] = random_crops(model, samples, count, seed=1) or samples[:count]
    layers = measure_sensitivities(plain, device, found, scheme, probes, progress)
    digests = {image_digest(sample.source) for sample in samples} - {""}
    return Calibration(scheme, layers, len(samples), tuple(left_out), tuple(sorted(digests)))


def check_quantisable(model: Model) -> None:
    """Refuse a model that cannot be quantised, and say why."""
    if model.graph.quantised:
        raise ModelError(f"{model.name} cannot be quantised: it is quantised already.")
    if not can_quantise(model):
        raise ModelError(
            f"{model.name} cannot be quantised: it needs one input, layers with weights and no "
            "custom kernel."
        )


def float_layer_names(model: Model, names: Iterable[str]) -> set[str]:
    """Check the layers that a user wants in float, and return their names as products."""
    return _layer_names(model.graph, products(folded(model.graph)), names)


def work_of(graph: Graph) -> float:
    """Estimate the cost of one run, in FLOPs. Unlike a timing, it is the same on every machine."""
    return sum(
        graph.flops(node) + _FLOPS_PER_ELEMENT * math.prod(graph.shapes[node.output])
        for node in graph.nodes
    )


def _layer_names(graph: Graph, found: Sequence[Product], names: Iterable[str]) -> set[str]:
    known = [each.node.name for each in found]
    chosen = set()
    for name in names:
        matches = [name] if name in known else [x for x in known if fnmatchcase(x, name)]
        if matches:
            chosen.update(matches)
        elif any(node.name == name for node in graph.nodes):
            raise InputError(
                f"'{name}' is not a layer that would run in int8. Name a convolution or a dense "
                "layer before the decoding."
            )
        else:
            hint = suggest(name, known) or " `layerscope summary` lists the layers."
            raise InputError(f"The model has no layer '{name}'.{hint}")
    if len(chosen) == len(known):
        raise InputError("With all those layers in float, nothing is left to quantise.")
    return chosen
