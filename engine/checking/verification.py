"""Verify a network: compare the kernels that are timed with the NumPy reference, step by step."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from engine.checking.rounding import exact_reference, rounds_to_8_bits
from engine.checking.verdict import InputCheck, StepCheck, Verdict
from engine.errors import InputError
from engine.graph.ops import Array, is_dynamic
from engine.graph.reference import compute, evaluate_layers, given_values, relative_error
from engine.model import Selection, stores_halves
from engine.progress import Progress, silent
from engine.runtime.execution.records import Visit
from engine.runtime.inputs import InputLike, arrays_for, sample_of
from engine.runtime.network import Network
from engine.tolerances import SAME_ARITHMETIC, TOLERANCES, TensorAgreement, compare_step_outputs
from engine.vision.agreement import compare_answers
from engine.vision.inputs.samples import Sample
from engine.vision.results import interpret
from engine.wording import listed, precision_name

_LARGEST_HALF = float(np.finfo(np.float16).max)


def verify(network: Network, *given: InputLike, progress: Progress = silent) -> Verdict:
    """Check a network on images, tensor files, arrays or, by default, seeded noise."""
    model = network.model
    given = given or (None,)
    step_count = len(network.steps)
    worst_checks: list[StepCheck] = []
    input_checks = []
    unread = []
    for number, each in enumerate(given):
        try:
            sample = sample_of(model, each)
        except InputError as error:
            unread.append(str(error))
            continue
        arrays = arrays_for(network, sample)
        outputs = network.run_unchecked(*arrays)
        reference = _Reference(network, arrays)
        checks: list[StepCheck] = []
        for check in _check_steps(network, arrays, reference):
            fraction = (number + len(checks) / step_count) / len(given)
            progress(f"Verifying {sample.source.name}", fraction)
            checks.append(check)
        input_checks.append(_check_input(network, sample, outputs, reference.outputs(), checks))
        worst_checks = list(map(_worse_of, worst_checks or checks, checks))
    if not input_checks:
        raise InputError("\n".join(unread))

    precision = network.options.precision
    devices = " and ".join(part.device.label for part in network.parts)
    title = (
        f"{model.name} on {devices}, {precision_name(precision, model.graph.quantised)}, "
        "against the NumPy reference"
    )
    return Verdict(
        title, TOLERANCES[precision], tuple(worst_checks), tuple(input_checks), tuple(unread)
    )


class _Reference:
    """The reference's run from the network's input, computed only as far as it is asked for."""

    def __init__(self, network: Network, arrays: Sequence[Array]) -> None:
        graph = network.graph
        inputs = [
            array if graph.type(name).quantised else np.asarray(array, np.float32)
            for name, array in zip(graph.inputs, arrays, strict=True)
        ]
        self.from_device: dict[str, Array] = {}
        """The device's tensors, by name, that the reference uses in place of its own."""
        self._graph = graph
        self._layers = evaluate_layers(graph, *inputs, known=self.from_device)
        self._values = given_values(graph, inputs)
        self._uses_left = Counter([*graph.outputs, *(step.output for step in network.steps)])

    def take(self, name: str) -> Array:
        """Return a step's or the graph's output tensor, and free it after its last use."""
        while name not in self._values:
            computed_name, value = next(self._layers)
            if computed_name in self._uses_left:
                self._values[computed_name] = value
        self._uses_left[name] -= 1
        return self._values[name] if self._uses_left[name] else self._values.pop(name)

    def continue_from(self, visit: Visit) -> None:
        """Use the device's output of a step in place of the reference's own."""
        self.from_device[visit.step.output] = visit.output
        self.take(visit.step.output)

    def outputs(self) -> list[Array]:
        """Return the model's outputs, after any layers that run on the host."""
        outputs = [self.take(name) for name in self._graph.outputs]
        return self._graph.tail(outputs) if self._graph.tail else outputs


def _check_steps(
    network: Network, arrays: Sequence[Array], reference: _Reference
) -> Iterator[StepCheck]:
    """Run the network one step at a time, and yield each step's check."""
    has_gone_wrong = False
    for visit in network.walk(*arrays):
        if visit.step.custom:
            check = _check_custom_step(visit, reference)
        elif rounds_to_8_bits(visit.step):
            check = _check_rounding_step(network, visit, reference)
        else:
            check = _check_float_step(network, visit, reference)
        # Only the step where NaN or infinity starts is to blame, not all those that it reaches.
        if has_gone_wrong and not all(np.isfinite(x).all() for x in visit.inputs.values()):
            check = replace(check, problem=None)
        has_gone_wrong |= not math.isfinite(check.local_error)
        yield check


def _check_float_step(network: Network, visit: Visit, reference: _Reference) -> StepCheck:
    step = visit.step
    precision = network.options.precision
    values = dict(visit.inputs)
    for node in step.nodes:
        compute(node, values)
    expected = values[step.output]

    with np.errstate(all="ignore"):
        agreement = compare_step_outputs(visit.output, expected, precision)
        error = agreement.error
        for name in visit.outputs.keys() - {step.output}:
            error = max(error, relative_error(visit.outputs[name], values[name]))
            # A further output holds indices, such as TopK's. Rounding reorders near ties, so the
            # reference continues from the device's choice.
            reference.from_device[name] = visit.outputs[name]
        if stores_halves(precision) and np.abs(expected).max() <= _LARGEST_HALF:
            # No kernel can store what is too small for a half. That shows in the cumulative error.
            error = min(error, relative_error(visit.output, expected.astype(np.float16)))
    problem = _float_problem(visit.output, expected, replace(agreement, error=error), precision)
    cumulative_error = relative_error(visit.output, reference.take(step.output))
    return StepCheck(step.name, step.kind, step.candidate.label, error, cumulative_error, problem)


def _check_rounding_step(network: Network, visit: Visit, reference: _Reference) -> StepCheck:
    """Check a step that quantises.

    One value that rounds the other way would change every later tensor, so the reference
    continues from the device's output.
    """
    step = visit.step
    output = visit.output
    precision = network.options.precision
    output_type = network.graph.type(step.output)
    expected, saturated = exact_reference(step, visit.inputs, output)
    reference.continue_from(visit)

    agreement = compare_step_outputs(output, expected, precision, output_type)
    quantises_its_input = step.task.integer and is_dynamic(step.task.op)
    problem = None
    if output_type.quantised:
        if not agreement.passed:
            problem = (
                f"it is off by {agreement.error:.0f} units of its scale, and the limit is "
                f"{agreement.limit:.0f}"
            )
    elif not (quantises_its_input and compare_step_outputs(output, expected, "int8").passed):
        problem = _float_problem(output, expected, agreement, precision)
    error = relative_error(output, expected)
    return StepCheck(
        step.name,
        step.kind,
        step.candidate.label,
        local_error=error,
        cumulative_error=error,
        problem=problem,
        units_off=agreement.error if output_type.quantised else None,
        saturated=saturated,
        size=output.size,
    )


def _check_custom_step(visit: Visit, reference: _Reference) -> StepCheck:
    """Check that a custom kernel, which has no reference, wrote its whole output and no more."""
    reference.continue_from(visit)
    size = visit.output.size
    unwritten = np.count_nonzero(np.isnan(visit.output))
    problem = None
    if visit.overrun:
        problem = f"it wrote past the end of its {size:,} values"
    elif unwritten:
        problem = f"{unwritten:,} of its {size:,} values are NaN or were not written"
    error = math.nan if problem else 0.0
    return StepCheck(visit.step.name, visit.step.kind, "custom", error, error, problem)


def _float_problem(
    output: Array, expected: Array, agreement: TensorAgreement, precision: str
) -> str | None:
    """Return the likeliest reason why a step's output fails, or None if it passes."""
    if agreement.passed:
        return None
    if np.isnan(expected).any():
        return "NaN, in the reference too; check the weights and the input"
    largest = np.abs(expected).max()
    if stores_halves(precision) and largest > _LARGEST_HALF:
        return f"fp16 overflow: it reaches {largest:.3g}, and a half ends at 65504; use fp32"
    nans = np.count_nonzero(np.isnan(output))
    if nans:
        return f"{nans:,} of its {output.size:,} values are NaN"
    infinities = np.count_nonzero(np.isinf(output) & np.isfinite(expected))
    if infinities:
        return f"{infinities:,} of its {output.size:,} values are infinite"
    return f"its error is {agreement.error:.1e}, and the limit is {agreement.limit:.0e}"


def _worse_of(a: StepCheck, b: StepCheck) -> StepCheck:
    """Combine one step's checks on two inputs. NumPy's maximum keeps a NaN."""
    return replace(
        a,
        local_error=float(np.maximum(a.local_error, b.local_error)),
        cumulative_error=float(np.maximum(a.cumulative_error, b.cumulative_error)),
        problem=a.problem or b.problem,
        units_off=None if a.units_off is None else max(a.units_off, b.units_off or 0),
        saturated=None if a.saturated is None else max(a.saturated, b.saturated or 0),
    )


def _check_input(
    network: Network,
    sample: Sample,
    outputs: Sequence[Array],
    expected: Sequence[Array],
    checks: Sequence[StepCheck],
) -> InputCheck:
    """Compare a whole run's outputs, and the prediction made from them, with the reference's."""
    if network.graph.tail:
        # TopK and NMS put near ties in any order, so their inputs are judged in their place.
        last_tensors = _last_device_tensors(network)
        pairs = zip(network.steps, checks, strict=True)
        errors = [check.cumulative_error for step, check in pairs if step.output in last_tensors]
    else:
        errors = list(map(relative_error, outputs, expected))
    error = float(np.max(errors, initial=0))

    actual = interpret(network.model, sample, outputs)
    reference = interpret(network.model, sample, expected)
    prediction = reference.prediction
    if not (actual.prediction and prediction and prediction.parts):
        return InputCheck(sample.source.name, error, None)
    agreement = compare_answers(reference, actual, SAME_ARITHMETIC, Selection())
    return InputCheck(
        sample.source.name,
        error,
        agreement.differences if agreement else None,
        noun=listed([part.noun for part in prediction.parts]),
        has_findings=prediction.parts[0].dense or bool(prediction.select(Selection())),
    )


def _last_device_tensors(network: Network) -> set[str]:
    """Return the names of the graph's outputs, and of the tensors that those are views of."""
    computed_layers = {layer for step in network.steps for layer in step.layers}
    names = set(network.graph.outputs)
    for node in reversed(network.graph.nodes):
        if node.output in names and node.name not in computed_layers:
            names.update(node.inputs)
    return names
