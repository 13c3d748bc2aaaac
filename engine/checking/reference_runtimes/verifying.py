"""Compare the device's tensors with those of the file's own runtime, or of the user's framework."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from pathlib import Path
from typing import Literal

import numpy as np

from engine.checking.features import feature_map
from engine.checking.reference_runtimes.runtimes import RUNTIMES, read_saved, start_runtime
from engine.errors import InputError
from engine.graph import Graph
from engine.graph.ops import Array, TopK, show
from engine.graph.reference import relative_error
from engine.model import Selection
from engine.progress import Progress, silent
from engine.runtime.inputs import Given, arrays_for, sample_of
from engine.runtime.network import Network
from engine.tables import NUMBER, Column, Table
from engine.tolerances import (
    OTHER_ROUNDING,
    QUANTISED_NOISE_LIMIT,
    SAME_ARITHMETIC,
    TOLERANCES,
    AnswerTolerance,
)
from engine.vision.agreement import compare_answers
from engine.vision.inputs.samples import Sample
from engine.vision.inputs.sources import Source
from engine.vision.predictions import Prediction
from engine.vision.results import Result, interpret
from engine.wording import counted, listed

INPUT = "the preprocessed input"
RESAMPLING = 0.02
"""The error that two libraries' resizing of one picture may make."""


@dataclass(frozen=True)
class Agreement:
    other: str
    limit: float
    errors: Mapping[str, float]
    """The worst relative L2 error of each layer that both have, in the order of the run."""
    outputs: tuple[str, ...]
    """Those of them that decide."""
    changes: tuple[str, ...] = ()
    """In the classes or boxes."""
    notes: tuple[str, ...] = ()
    limits: Mapping[str, float] = field(default_factory=dict)
    """Of the layers that have their own."""

    def limit_of(self, layer: str) -> float:
        return RESAMPLING if layer == INPUT else self.limits.get(layer, self.limit)

    def is_off(self, layer: str) -> bool:
        return not self.errors[layer] <= self.limit_of(layer)

    @property
    def first_off(self) -> str | None:
        return next(filter(self.is_off, self.errors), None)

    @property
    def passed(self) -> bool:
        return self.verdict == "Passed"

    @property
    def verdict(self) -> Literal["Passed", "Failed", "Inconclusive"]:
        if self.changes or any(map(self.is_off, self.outputs)):
            return "Failed"
        return "Inconclusive" if self._undecided else "Passed"

    @property
    def _undecided(self) -> list[str]:
        """The outputs that are within their limit only because that is too wide to mean much."""
        return [
            name
            for name in self.outputs
            if self.limit_of(name) > QUANTISED_NOISE_LIMIT and self.errors[name] > self.limit
        ]

    def sentences(self) -> list[str]:
        tensors = counted(len(self.errors), "tensor")
        deciding = [name for name in self.outputs if name != INPUT or len(self.outputs) == 1]
        worst = max(deciding, key=lambda name: self.errors[name] / self.limit_of(name))
        if self.passed:
            how = (
                f"the error is {self.errors[worst]:.1e} (limit {self.limit_of(worst):.1e}), "
                f"with {tensors} compared"
            )
            said = f"It agrees with {self.other}: {how}."
            return [said, *self.notes]
        if self.verdict == "Inconclusive":
            name = self._undecided[0]
            return [
                f"The comparison is inconclusive: on {name}, the two paths of {self.other} differ "
                f"from each other by {self.limit_of(name) / 2:.2g}, and we differ by "
                f"{self.errors[name]:.2g}. `verify` without --against checks each step exactly."
            ]
        said, first = f"It differs from {self.other}.", self.first_off
        if first == INPUT:
            said += f" The preprocessing does: the inputs differ by {self.errors[INPUT]:.1e}."
        elif first:
            before = [
                name
                for name in list(self.errors)[: list(self.errors).index(first)]
                if name != INPUT
            ]
            error = self.errors[first]
            size = (
                f"by {error:.1e} (limit {self.limit_of(first):.1e})"
                if np.isfinite(error)
                else "in its shape, or by NaN"
            )
            said += f" The first layer that differs is {first}, {size}."
            said += f" {before[-1]} still agrees." if before else " No earlier one was compared."
        return [said, *self.changes, *self.notes]

    def table(self) -> Table:
        columns = NUMBER, Column("Layer"), Column("Error", ".1e", "Relative L2 error"), Column("")
        rows = [
            (n, name, self.errors[name], "differs" * self.is_off(name))
            for n, name in enumerate(self.errors, 1)
        ]
        return Table(columns, rows)


def verify_against(
    network: Network, against: str | Path, *given: Given, progress: Progress = silent
) -> Agreement:
    """`against` is one of `RUNTIMES`, or a `.npz` file. The network must take floats."""
    if network.model.timing_only:
        raise InputError(f"{network.model.name} has no weights, so there is nothing to compare.")
    if str(against) in RUNTIMES:
        return _with_runtime(network, str(against), given or (None,), progress)
    if Path(against).suffix.lower() != ".npz":
        raise InputError(
            f"--against takes {listed([*RUNTIMES, 'a .npz file'], 'or')}, not '{against}'."
        )
    if len(given) > 1:
        raise InputError("Saved tensors are of one input. Give that one alone.")
    return _with_saved(network, Path(against), next(iter(given), None), progress)


def _with_runtime(
    network: Network, name: str, given: Sequence[Given], progress: Progress
) -> Agreement:
    model, graph = network.model, network.graph
    if graph.quantised:
        return _with_both_paths(network, name, given, progress)
    makers = {tensor: node.name for node in model.graph.nodes for tensor in node.outputs}
    makers |= {s.output: f"{s.layers[0]} to {s.layers[-1]}" for s in network.steps if s.layers[1:]}
    progress(f"Starting {RUNTIMES[name].title}", None)
    title, oracle = start_runtime(
        name, model, [*(step.output for step in network.steps), *graph.outputs]
    )
    errors, changes = dict[str, float](), list[str]()
    for number, each in enumerate(given):
        progress(f"Comparing with {title}", number / len(given))
        sample = sample_of(model, each)
        arrays = arrays_for(network, sample)
        theirs = oracle(arrays)
        ours = {
            t: y for visit in network.walk(*arrays) for t, y in visit.outputs.items() if t in theirs
        }
        results = network.run_unchecked(*arrays)
        ours |= {} if graph.tail else dict(zip(graph.results, results, strict=True))
        for tensor, array in ours.items():
            layer = makers.get(tensor, tensor)
            errors[layer] = max(_error(array, theirs[tensor]), errors.get(layer, 0))
        right = [np.asarray(theirs[tensor], np.float32) for tensor in graph.results]
        a, b = (interpret(model, sample, outputs) for outputs in (results, right))
        changes += _differences(b, a, SAME_ARITHMETIC)
    outputs = [layer for tensor in graph.outputs if (layer := makers.get(tensor, tensor)) in errors]
    return Agreement(title, _limit(network), errors, tuple(outputs or errors), tuple(changes))


def _with_both_paths(
    network: Network, name: str, given: Sequence[Given], progress: Progress
) -> Agreement:
    """For a quantised model. Showing an inner tensor would change how its runtime computes it."""
    model, graph = network.model, network.graph
    progress(f"Starting {RUNTIMES[name].title}", None)
    (title, oracle), other = start_runtime(name, model, ()), start_runtime(name, model, (), True)[1]
    errors, limits, changes = dict[str, float](), dict[str, float](), list[str]()
    for number, each in enumerate(given):
        progress(f"Comparing with {title}", number / len(given))
        sample = sample_of(model, each)
        arrays = arrays_for(network, sample)
        paths = ([found[y] for y in graph.results] for found in (oracle(arrays), other(arrays)))
        runs = [network.run_unchecked(*arrays), *paths]
        answers = [interpret(model, sample, outputs).prediction for outputs in runs]
        for layer, (ours, theirs, second) in _comparable(graph, runs, answers).items():
            spread = np.nan_to_num(_error(second, theirs), posinf=0)
            errors[layer] = max(_error(ours, theirs), errors.get(layer, 0))
            limits[layer] = max(TOLERANCES["int8"].network, 2 * float(spread), limits.get(layer, 0))
        a, *others = (interpret(model, sample, outputs) for outputs in runs)
        fewest = min((_differences(b, a, OTHER_ROUNDING) for b in others), key=len)
        changes += fewest
    limit = TOLERANCES["int8"].network
    note = (
        f"A quantised model's limit is {limit:g}, or twice the distance between the "
        "runtime's own two paths."
    )
    return Agreement(title, limit, errors, tuple(errors), tuple(changes), (note,), limits)


def _differences(reference: Result, ours: Result, tolerance: AnswerTolerance) -> list[str]:
    if not (reference.prediction and reference.prediction.parts and ours.prediction):
        return []
    found = compare_answers(reference, ours, tolerance, Selection())
    return [f"On {ours.source.name}: {how}." for how in (found.differences if found else ())]


def _comparable(
    graph: Graph, runs: Sequence[Sequence[Array]], answers: Sequence[Prediction | None]
) -> dict[str, Sequence[Array]]:
    """What is measured of each run, by its name.

    A graph that selects gives near ties in any order, and the last places to any of them. Its
    sorted scores are measured, or without a head its sorted values.
    """
    outputs = zip(graph.results, zip(*runs, strict=True), strict=True)
    if not (graph.tail or any(isinstance(n.op, TopK) and n.op.k > 1 for n in graph.nodes)):
        return {f"output {name}": each for name, each in outputs}
    everything = Selection(threshold=0, iou=1)
    scores = [[found.score for found in answer.select(everything)] for answer in answers if answer]
    if len(scores) < len(runs) or not any(scores):
        return {f"output {name}": [np.sort(y, None) for y in each] for name, each in outputs}
    return {"the scores": list(np.array([*zip_longest(*scores, fillvalue=0)]).T)}


def _with_saved(network: Network, file: Path, given: Given, progress: Progress) -> Agreement:
    """A saved input is what runs. If a picture is given too, its preprocessing is compared."""
    model, graph, saved = network.model, network.graph, read_saved(file)
    errors, notes = {}, []
    keys = [next((k for k in (name, "input", "x") if k in saved), None) for name in graph.inputs]
    if all(keys):
        inputs = [
            _like(saved.pop(key or ""), graph.shapes[x])
            for key, x in zip(keys, graph.inputs, strict=True)
        ]
        if given is not None:
            errors[INPUT] = _error(arrays_for(network, sample_of(model, given))[0], inputs[0])
        given = Sample(Source(file, "tensor"), tensors=tuple(inputs))
    elif given is None:
        raise InputError(
            f"{file.name} has no array called 'input'. Save it there, or give the input."
        )
    sample, layers = sample_of(model, given), _layers_of(saved, model.graph)
    results = dict(
        zip(graph.results, network.run_unchecked(*arrays_for(network, sample)), strict=True)
    )
    for done, (layer, key) in enumerate(layers.items()):
        progress(f"Comparing {layer}", done / len(layers))
        errors[layer] = _error(
            feature_map(network, layer, sample, progress=progress).array, saved.pop(key)
        )
    for name, array in results.items():
        fitting = (
            k
            for k, y in saved.items()
            if y.size == array.size
            and (k.startswith(("arr_", "out", "logits", "y")) or len(saved) == 1)
        )
        if key := name if name in saved else next(fitting, ""):
            errors[f"output {name}"] = _error(array, saved.pop(key))
    if not errors.keys() - {INPUT}:
        shapes = (
            listed([f"'{key}' ({show(y.shape)})" for key, y in list(saved.items())[:5]])
            or "no other array"
        )
        raise InputError(
            f"{file.name} has {shapes}. Name the arrays after outputs or layers, such as "
            f"'{next(iter(results))}'; `layerscope summary` lists them."
        )
    if saved:
        notes.append(f"No layer or output is called {listed(list(saved)[:8], 'or')}.")
    return Agreement(file.name, _limit(network), errors, tuple(errors), notes=tuple(notes))


def _layers_of(saved: Mapping[str, Array], graph: Graph) -> dict[str, str]:
    """The key of each layer that has one: its name, its tensor's, or its PyTorch module's."""
    owners = {}
    for node in graph.nodes:
        module = ""
        for part in node.name.strip("/").split("/")[:-1]:  # /layer1/layer1.0/conv1/Conv
            stem, _, rest = part.partition(".")
            module = f"{module}.{rest if rest and module.endswith(stem) else part}".lstrip(".")
            owners[module] = node.name
        parts = node.name.split(".")
        owners |= {".".join(parts[:n]): node.name for n in range(1, len(parts))}
    owners |= {name: node.name for node in graph.nodes for name in (node.name, node.output)}
    keys = {owners[key]: key for key in saved if key in owners and key not in graph.results}
    return {node.name: keys[node.name] for node in graph.nodes if node.name in keys}


def _like(array: Array, shape: tuple[int, ...]) -> Array:
    """With its batch axis, and its channels where ours are."""
    array = array[None] if array.ndim == len(shape) - 1 else array
    if array.shape != shape and array.ndim == 4:
        turned = (array.transpose(0, 3, 1, 2), array.transpose(0, 2, 3, 1))
        array = next((each for each in turned if each.shape == shape), array)
    return (
        array.reshape(shape)
        if np.squeeze(array).shape == tuple(n for n in shape if n != 1)
        else array
    )


def _error(ours: Array, theirs: Array) -> float:
    theirs = _like(np.asarray(theirs, np.float32), ours.shape)
    error = relative_error(ours, theirs) if ours.shape == theirs.shape else np.inf
    return float(np.nan_to_num(error, nan=np.inf, posinf=np.inf))


def _limit(network: Network) -> float:
    """A file in halves is computed in halves by its own runtime."""
    if network.graph.quantised:
        return TOLERANCES["int8"].network
    in_halves = "float16" in network.model.graph.declared.values()
    return TOLERANCES["fp16" if in_halves else network.options.precision].network
