"""Compare a network's tensors with those of the file's own runtime, or with saved tensors."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest
from pathlib import Path

import numpy as np

from engine.checking.features import feature_map
from engine.checking.reference_runtimes.runtimes import RUNTIMES, start_runtime
from engine.checking.reference_runtimes.saved_tensors import (
    in_layout_of,
    input_key,
    layer_keys,
    output_key,
    read_saved,
)
from engine.checking.reference_runtimes.verdict import PREPROCESSED_INPUT, RuntimeVerdict
from engine.checking.verdict import answer_differs
from engine.errors import InputError
from engine.graph import Graph
from engine.graph.ops import Array, TopK, show
from engine.model import Selection
from engine.progress import Progress, silent
from engine.runtime.inputs import InputLike, arrays_for, sample_of
from engine.runtime.network import Network
from engine.tolerances import (
    OTHER_ROUNDING,
    RESIZING_LIMIT,
    SAME_ARITHMETIC,
    TOLERANCES,
    AnswerTolerance,
    TensorAgreement,
    largest_error,
    quantised_limit,
)
from engine.vision.agreement import compare_answers
from engine.vision.inputs.samples import Sample
from engine.vision.inputs.sources import Source
from engine.vision.results import Result, interpret
from engine.wording import listed

_MAX_KEYS_NAMED = 8


def verify_against(
    network: Network, against: str | Path, *given: InputLike, progress: Progress = silent
) -> RuntimeVerdict:
    """Compare a network with one of `RUNTIMES`, or with the tensors in a `.npz` file.

    The network must take floats, and have the batch of the model's file.
    """
    if network.model.timing_only:
        raise InputError(f"{network.model.name} has no weights, so there is nothing to compare.")
    if str(against) in RUNTIMES:
        compare = _compare_quantised if network.graph.quantised else _compare_float
        progress(f"Starting {RUNTIMES[str(against)].title}", None)
        return compare(network, str(against), given or (None,), progress)
    if Path(against).suffix.lower() != ".npz":
        raise InputError(
            f"--against takes {listed([*RUNTIMES, 'a .npz file'], 'or')}, not '{against}'."
        )
    if len(given) > 1:
        raise InputError("Saved tensors are of one input. Give that one alone.")
    return _compare_saved(network, Path(against), given[0] if given else None, progress)


def _compare_float(
    network: Network, runtime: str, inputs: Sequence[InputLike], progress: Progress
) -> RuntimeVerdict:
    """Compare every step's output, so that the first layer that differs can be named."""
    model = network.model
    graph = network.graph
    layer_names = {tensor: node.name for node in model.graph.nodes for tensor in node.outputs}
    for step in network.steps:
        if len(step.layers) > 1:
            layer_names[step.output] = f"{step.layers[0]} to {step.layers[-1]}"
    inner_tensors = [*(step.output for step in network.steps), *graph.outputs]
    session = start_runtime(runtime, model, inner_tensors)
    limit = _output_limit(network)

    layers: dict[str, TensorAgreement] = {}
    changes: list[str] = []
    for sample in _samples(network, inputs, session.title, progress):
        arrays = arrays_for(network, sample)
        expected = session.run(arrays)
        actual = {
            name: array
            for visit in network.walk(*arrays)
            for name, array in visit.outputs.items()
            if name in expected
        }
        outputs = network.run_unchecked(*arrays)
        if not graph.tail:
            actual.update(zip(graph.results, outputs, strict=True))
        for name, array in actual.items():
            _keep_worst(layers, layer_names.get(name, name), _error(array, expected[name]), limit)
        reference = interpret(model, sample, [expected[name] for name in graph.results])
        changes += _changes(reference, interpret(model, sample, outputs), SAME_ARITHMETIC)

    output_layers = (layer_names.get(name, name) for name in graph.outputs)
    deciding = [layer for layer in output_layers if layer in layers]
    return RuntimeVerdict(session.title, layers, tuple(deciding or layers), tuple(changes))


def _compare_quantised(
    network: Network, runtime: str, inputs: Sequence[InputLike], progress: Progress
) -> RuntimeVerdict:
    """Compare only the outputs, with limits that follow from the runtime's own two paths.

    Asking a runtime for an inner tensor would change how it computes a quantised model.
    """
    model = network.model
    graph = network.graph
    sessions = start_runtime(runtime, model), start_runtime(runtime, model, second_path=True)
    layers: dict[str, TensorAgreement] = {}
    changes: list[str] = []
    for sample in _samples(network, inputs, sessions[0].title, progress):
        arrays = arrays_for(network, sample)
        runs = [network.run_unchecked(*arrays)]
        for session in sessions:
            tensors = session.run(arrays)
            runs.append([tensors[name] for name in graph.results])
        results = [interpret(model, sample, outputs) for outputs in runs]
        for name, (actual, first_path, second_path) in _comparable(graph, runs, results).items():
            limit = quantised_limit(_error(second_path, first_path))
            _keep_worst(layers, name, _error(actual, first_path), limit)
        # It is enough to give the same answer as one of the two paths.
        by_path = [_changes(reference, results[0], OTHER_ROUNDING) for reference in results[1:]]
        fewest = min(by_path, key=len)
        changes += fewest
    note = (
        f"A quantised model's limit is {TOLERANCES['int8'].network:g}, or twice the distance "
        "between the runtime's own two paths."
    )
    return RuntimeVerdict(sessions[0].title, layers, tuple(layers), tuple(changes), (note,))


def _comparable(
    graph: Graph, runs: Sequence[Sequence[Array]], results: Sequence[Result]
) -> dict[str, Sequence[Array]]:
    """Return the arrays by which the runs can be compared, with one array a run under each name.

    They are usually the outputs. A graph that selects candidates lists near ties in any order, so
    its sorted scores are compared, or its sorted values if it has no head.
    """
    outputs = dict(zip(graph.results, zip(*runs, strict=True), strict=True))
    has_top_k = any(isinstance(node.op, TopK) and node.op.k > 1 for node in graph.nodes)
    if not (graph.tail or has_top_k):
        return {f"output {name}": arrays for name, arrays in outputs.items()}
    everything = Selection(threshold=0, iou=1)
    scores = [[finding.score for finding in result.findings(everything)] for result in results]
    if all(result.prediction for result in results) and any(scores):
        return {"the scores": list(np.array([*zip_longest(*scores, fillvalue=0)]).T)}
    return {
        f"output {name}": [np.sort(array, axis=None) for array in arrays]
        for name, arrays in outputs.items()
    }


def _compare_saved(
    network: Network, file: Path, given: InputLike, progress: Progress
) -> RuntimeVerdict:
    """Compare with saved tensors. A saved input is what runs, and `given` is compared with it."""
    model = network.model
    graph = network.graph
    saved = read_saved(file)
    limit = _output_limit(network)
    layers: dict[str, TensorAgreement] = {}

    input_keys = [input_key(saved, name) for name in graph.inputs]
    if all(input_keys):
        inputs = [
            in_layout_of(saved.pop(key or ""), graph.shapes[name])
            for key, name in zip(input_keys, graph.inputs, strict=True)
        ]
        if given is not None:
            preprocessed = arrays_for(network, sample_of(model, given))[0]
            _keep_worst(layers, PREPROCESSED_INPUT, _error(preprocessed, inputs[0]), RESIZING_LIMIT)
        given = Sample(Source(file, "tensor"), tensors=tuple(inputs))
    elif given is None:
        raise InputError(
            f"{file.name} has no array called 'input'. Save it there, or give the input."
        )

    sample = sample_of(model, given)
    outputs = network.run_unchecked(*arrays_for(network, sample))
    keys = layer_keys(saved, model.graph)
    for done, (layer, saved_key) in enumerate(keys.items()):
        progress(f"Comparing {layer}", done / len(keys))
        array = feature_map(network, layer, sample, progress=progress).array
        _keep_worst(layers, layer, _error(array, saved.pop(saved_key)), limit)
    for name, array in zip(graph.results, outputs, strict=True):
        key = output_key(saved, name, array.size)
        if key:
            _keep_worst(layers, f"output {name}", _error(array, saved.pop(key)), limit)

    unused = list(saved)[:_MAX_KEYS_NAMED]
    if not layers.keys() - {PREPROCESSED_INPUT}:
        arrays = listed([f"'{key}' ({show(saved[key].shape)})" for key in unused])
        raise InputError(
            f"{file.name} has {arrays or 'no other array'}. Name the arrays after outputs or "
            f"layers, such as '{next(iter(graph.results))}'; `layerscope summary` lists them."
        )
    notes = (f"No layer or output is called {listed(unused, 'or')}.",) if unused else ()
    return RuntimeVerdict(file.name, layers, tuple(layers), notes=notes)


def _samples(
    network: Network, inputs: Sequence[InputLike], title: str, progress: Progress
) -> Iterator[Sample]:
    for number, given in enumerate(inputs):
        progress(f"Comparing with {title}", number / len(inputs))
        yield sample_of(network.model, given)


def _changes(reference: Result, actual: Result, tolerance: AnswerTolerance) -> list[str]:
    """Return a sentence for each difference in the predictions. Raw outputs have none."""
    if not (reference.prediction and reference.prediction.parts and actual.prediction):
        return []
    agreement = compare_answers(reference, actual, tolerance, Selection())
    differences = agreement.differences if agreement else ()
    return [answer_differs(actual.source.name, difference) for difference in differences]


def _keep_worst(layers: dict[str, TensorAgreement], name: str, error: float, limit: float) -> None:
    """Record a layer's largest error and largest limit over all inputs."""
    earlier = layers.get(name, TensorAgreement(0.0, 0.0))
    layers[name] = TensorAgreement(max(error, earlier.error), max(limit, earlier.limit))


def _error(actual: Array, expected: Array) -> float:
    return largest_error([actual], [in_layout_of(np.asarray(expected, np.float32), actual.shape)])


def _output_limit(network: Network) -> float:
    precision: str = network.options.precision
    if network.graph.quantised:
        precision = "int8"
    elif "float16" in network.model.graph.declared.values():
        precision = "fp16"  # A file's own runtime computes a model of halves in halves.
    return TOLERANCES[precision].network
