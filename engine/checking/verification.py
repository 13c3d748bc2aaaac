"""Compare the very kernels that are timed with the NumPy reference, step by step."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from engine.checking import rounding
from engine.checking.verdict import InputCheck, StepCheck, Verdict
from engine.errors import InputError
from engine.graph import Graph
from engine.graph.ops import Array, is_dynamic
from engine.graph.reference import compute, evaluate_layers, given_values, relative_error
from engine.model import Selection
from engine.progress import Progress, silent
from engine.runtime.inputs import Given, arrays_for, sample_of
from engine.runtime.network import Network
from engine.runtime.records import Visit
from engine.tolerances import SAME_ARITHMETIC, TOLERANCES
from engine.vision.agreement import compare_answers
from engine.vision.inputs.samples import Sample
from engine.vision.results import interpret
from engine.wording import listed, precision_name

HALF_MAX = float(np.finfo(np.float16).max)


def verify(network: Network, *given: Given, progress: Progress = silent) -> Verdict:
    """Check a network on pictures, tensor files, arrays or, by default, seeded noise."""
    model, options = network.model, network.options
    steps, given = network.steps, given or (None,)
    worst: list[StepCheck] = []
    inputs, unread = [], []
    for number, each in enumerate(given):
        try:
            sample = sample_of(model, each)
        except InputError as error:
            unread.append(str(error))
            continue
        arrays = arrays_for(network, sample)
        outputs = network.run_unchecked(*arrays)
        reference = _Reference(
            network,
            [
                _as_floats(network.graph, *pair)
                for pair in zip(network.graph.inputs, arrays, strict=True)
            ],
        )
        checks: list[StepCheck] = []
        spoilt = False
        for index, visit in enumerate(network.walk(*arrays)):
            step, read = visit.step, visit.inputs
            progress(f"Verifying {sample.source.name}", (number + index / len(steps)) / len(given))
            if step.custom:
                check = _check_custom(visit, reference)
            elif rounding.rounds(step):
                check = _check_rounding(network, visit, reference)
            else:
                check = _check_step(network, visit, reference)
            # Only the step where NaN or infinity starts is to blame, not all those that it reaches.
            inherited = spoilt and not all(np.isfinite(array).all() for array in read.values())
            checks.append(replace(check, problem=None) if inherited else check)
            spoilt |= not math.isfinite(check.alone)
        inputs.append(_check_input(network, sample, outputs, reference.results(), checks))
        worst = list(map(_worse, worst or checks, checks))
    if not inputs:
        raise InputError("\n".join(unread))
    where = " and ".join(part.device.label for part in network.parts)
    precision = precision_name(options.precision, model.graph.quantised)
    title = f"{model.name} on {where}, {precision}, against the NumPy reference"
    return Verdict(title, TOLERANCES[options.precision], tuple(worst), tuple(inputs), tuple(unread))


def _as_floats(graph: Graph, name: str, array: Array) -> Array:
    return array if graph.type(name).quantised else np.asarray(array, np.float32)


class _Reference:
    """The reference's run from the input, advanced only as far as the walk has come."""

    def __init__(self, network: Network, inputs: Sequence[Array]) -> None:
        self._graph = graph = network.graph
        self.known: dict[str, Array] = {}
        """What custom kernels and roundings gave on the device, from which the reference goes on.
        """
        self._layers = evaluate_layers(graph, *inputs, known=self.known)
        self._values = given_values(graph, inputs)
        self._wanted = Counter([*graph.outputs, *(step.output for step in network.steps)])

    def take(self, name: str) -> Array:
        while name not in self._values:
            made, value = next(self._layers)
            if made in self._wanted:
                self._values[made] = value
        self._wanted[name] -= 1
        return self._values[name] if self._wanted[name] else self._values.pop(name)

    def results(self) -> list[Array]:
        outputs = [self.take(name) for name in self._graph.outputs]
        return self._graph.tail(outputs) if self._graph.tail else outputs


def _check_step(network: Network, visit: Visit, reference: _Reference) -> StepCheck:
    step, output, values = visit.step, visit.output, dict(visit.inputs)
    for node in step.nodes:
        compute(node, values)
    for name in visit.outputs.keys() - {step.output}:
        # Rounding reorders near ties, so the reference goes on from the device's own choice.
        reference.known[name] = visit.outputs[name]
    with np.errstate(all="ignore"):
        expected, half = values[step.output], network.options.precision == "fp16"
        alone = relative_error(output, expected)
        for name in visit.outputs.keys() - {step.output}:
            alone = max(alone, relative_error(visit.outputs[name], values[name]))
        if half and np.abs(expected).max() <= HALF_MAX:
            # No kernel can store what is too small for a half. What that costs accumulates.
            alone = min(alone, relative_error(output, expected.astype(np.float16)))
    problem = _problem(output, expected, alone, network.options.precision)
    accumulated = relative_error(output, reference.take(step.output))
    return StepCheck(step.name, step.kind, step.candidate.label, alone, accumulated, problem)


def _check_rounding(network: Network, visit: Visit, reference: _Reference) -> StepCheck:
    """One value that rounds the other way changes all after it, so the reference takes ours."""
    step, output, kind = visit.step, visit.output, network.graph.type(visit.step.output)
    expected, saturated = rounding.exactly(step, visit.inputs, output)
    reference.known[step.output] = output
    reference.take(step.output)
    error, steps = relative_error(output, expected), None
    if kind.quantised:
        steps = float(np.rint(np.abs(output - expected) / kind.broadcast_scale(output.ndim)).max())
        wrong = (
            f"it is {steps:.0f} steps of its scale off, and the limit is {rounding.STEPS_LIMIT:.0f}"
        )
        problem = None if steps <= rounding.STEPS_LIMIT else wrong
    elif step.task.integer and is_dynamic(step.task.op) and error <= rounding.DYNAMIC_LIMIT:
        problem = None
    else:
        problem = _problem(output, expected, error, network.options.precision)
    return StepCheck(
        step.name,
        step.kind,
        step.candidate.label,
        error,
        error,
        problem,
        steps,
        saturated,
        output.size,
    )


def _check_custom(visit: Visit, reference: _Reference) -> StepCheck:
    """It has no reference, so all that can be seen is whether it wrote its output and no more."""
    step, output = visit.step, visit.output
    reference.known[step.output] = output
    reference.take(step.output)
    missing = int(np.count_nonzero(np.isnan(output)))
    problem = f"{missing:,} of its {output.size:,} values are NaN or were not written"
    if visit.overrun:
        missing, problem = visit.overrun, f"it wrote past the end of its {output.size:,} values"
    error = math.nan if missing else 0.0
    return StepCheck(step.name, step.kind, "custom", error, error, problem if missing else None)


def _problem(output: Array, expected: Array, error: float, precision: str) -> str | None:
    limit, largest = TOLERANCES[precision].step, np.abs(expected).max()
    if error <= limit:
        return None
    if np.isnan(expected).any():
        return "NaN, in the reference too; check the weights and the input"
    if precision == "fp16" and largest > HALF_MAX:
        return f"fp16 overflow: it reaches {largest:.3g}, and a half ends at 65504; use fp32"
    if count := np.count_nonzero(np.isnan(output)):
        return f"{count:,} of its {output.size:,} values are NaN"
    if count := np.count_nonzero(np.isinf(output) & np.isfinite(expected)):
        return f"{count:,} of its {output.size:,} values are infinite"
    return f"its error is {error:.1e}, and the limit is {limit:.0e}"


def _worse(a: StepCheck, b: StepCheck) -> StepCheck:
    errors = np.maximum((a.alone, a.accumulated), (b.alone, b.accumulated)).tolist()
    steps = None if a.steps is None else max(a.steps, b.steps or 0)
    saturated = None if a.saturated is None else max(a.saturated, b.saturated or 0)
    return replace(
        a,
        alone=errors[0],
        accumulated=errors[1],
        problem=a.problem or b.problem,
        steps=steps,
        saturated=saturated,
    )


def _check_input(
    network: Network,
    sample: Sample,
    outputs: Sequence[Array],
    expected: Sequence[Array],
    checks: Sequence[StepCheck],
) -> InputCheck:
    if network.graph.tail:
        # TopK and NMS put near ties in any order, so it is what they are given that is judged.
        last = _last_tensors(network)
        errors = [
            c.accumulated for s, c in zip(network.steps, checks, strict=True) if s.output in last
        ]
    else:
        errors = list(map(relative_error, outputs, expected))
    actual, reference = (interpret(network.model, sample, o) for o in (outputs, expected))
    ours, right = actual.prediction, reference.prediction
    agreement = compare_answers(reference, actual, SAME_ARITHMETIC, Selection())
    error = float(np.max(errors, initial=0))
    if not (ours and right and network.model.head.kind != "raw"):
        return InputCheck(sample.source.name, error, None)
    found = len(right.select(Selection())) or right.parts[0].dense
    return InputCheck(
        sample.source.name,
        error,
        agreement.differences if agreement else (),
        listed([part.noun for part in right.parts]),
        found,
    )


def _last_tensors(network: Network) -> set[str]:
    """The graph's outputs, and the tensors that those are views of."""
    graph, computed = network.graph, {layer for step in network.steps for layer in step.layers}
    last = set(graph.outputs)
    for node in reversed(graph.nodes):
        if node.output in last and node.name not in computed:
            last.update(node.inputs)
    return last
