"""Make a plan for a model on a device.

A plan depends only on the arguments of these functions: the planner calls no driver, and reads
neither the cache nor the settings.
"""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from engine.devices import Device
from engine.errors import InputError
from engine.graph import Graph
from engine.graph.passes.batching import with_batch
from engine.graph.passes.editing import cut, find_layer
from engine.graph.passes.fusion import fuse
from engine.graph.passes.patterns import with_patterns
from engine.graph.passes.patterns.branches import with_grouped_convolutions
from engine.graph.passes.pixels import with_pixel_input
from engine.kernels import families
from engine.kernels.tensor import Storage, Tensor
from engine.model import Model
from engine.planning import overlap
from engine.planning.findings import DeviceFindings
from engine.planning.layout.placing import Layout
from engine.planning.memory import assign_slots
from engine.planning.merging import merge_steps
from engine.planning.pins import Pins, parse_pins
from engine.planning.plan import GUARD_BYTES, OVERFLOW_FLAG_BYTES, Options, Placed, Plan
from engine.planning.ranking import ranked_step
from engine.planning.targets import target_for

log = logging.getLogger(__name__)

_NOTHING_KNOWN = DeviceFindings()


def make_plan(
    model: Model,
    device: Device,
    options: Options = Options(),
    findings: DeviceFindings = _NOTHING_KNOWN,
) -> Plan:
    """Plan a whole model for one device."""
    pins = parse_pins(model.pins)
    plan = plan_graph(whole_graph(model, options), device, options, findings, pins)
    _warn_of_unused_pins(pins, [plan])
    return plan


def make_plans(
    model: Model, devices: Sequence[Device], options: Options, findings: Sequence[DeviceFindings]
) -> list[Plan]:
    """Return a plan for each device: one plan, or two if `options.split` is set."""
    pins = parse_pins(model.pins)
    plans = _plan_parts(model, devices, options, findings, pins)
    _warn_of_unused_pins(pins, plans)
    return plans


def pins_for_tuned(model: Model, options: Options, plans: Sequence[Plan]) -> dict[str, str]:
    """Return the labels, by step name, with which the model gets these plans' tuned kernels.

    The result includes the model's own pins. It reproduces the plans without any stored tuning.
    """
    steps = [step for plan in plans for step in plan.steps]
    devices = [plan.target.device for plan in plans]
    findings = [replace(plan.findings, tuned_labels={}) for plan in plans]
    labels = dict(model.pins)
    added = [step for step in steps if step.tuned]
    while added:
        labels |= {step.name: step.candidate.label for step in added}
        # A pinned kernel absorbs a neighbouring step if it is able to, unless that is pinned too.
        replanned = _plan_parts(model, devices, options, findings, parse_pins(labels))
        remaining = {step.name for plan in replanned for step in plan.steps}
        added = [step for step in steps if step.name not in remaining and step.name not in labels]
    return labels


def whole_graph(model: Model, options: Options) -> Graph:
    """Return the model's graph at the requested batch size.

    With `options.pixels`, the graph takes bytes and starts with layers that normalise them.
    """
    graph = with_batch(model.graph, options.batch)
    if not options.pixels:
        return graph
    return with_pixel_input(graph, *model.gain_and_bias, model.preprocessing.channels_last)


def plan_graph(
    graph: Graph,
    device: Device,
    options: Options,
    findings: DeviceFindings,
    pins: Pins,
    taken_names: Sequence[str] = (),
) -> Plan:
    """Plan a model's graph, or one part of a split graph. No step gets one of `taken_names`."""
    target = target_for(device, options.precision, findings)
    kept_names = {layer: find_layer(graph, layer).output for layer in options.keep}
    simplified = graph
    if options.fuse:
        # A layer that is pinned to a kernel of its own must not disappear into a pattern.
        unmatchable = [
            name
            for name, pin in pins.items()
            if not families.computes_pattern(pin.family, pin.knob_names)
        ]
        simplified = with_patterns(graph, kept_names.values(), unmatchable)
        simplified = with_grouped_convolutions(simplified, kept_names.values(), unmatchable)
    fused = fuse(simplified, kept_names.values(), options.fuse)
    input_storage: Storage = "uchar" if options.pixels else "float"
    layout = Layout(simplified, fused, target, options.fuse, input_storage, pins)

    inputs = tuple(layout.tensors[name] for name in graph.inputs)
    kept = {layer: layout.tensors[name] for layer, name in kept_names.items()}
    host_tensors = [*inputs, *layout.outputs, *kept.values()]
    placed = merge_steps(layout.steps, host_tensors, pins) if options.fuse else layout.steps
    steps = tuple(
        ranked_step(graph, step, pins.get(step.name), findings.tuned_labels)
        for step in _uniquely_named(placed, taken_names)
    )

    def without_constants(tensors: list[Tensor]) -> list[Tensor]:
        return [tensor for tensor in tensors if tensor.buffer not in layout.constants]

    # An operand may be a view that reaches past its tensor's channels.
    uses = [
        without_constants(
            [*step.inputs.values(), *step.task.epilogue.operands, *step.results.values()]
        )
        for step in steps
    ]
    min_bytes = {
        step.result.buffer: step.result.buffer_bytes + GUARD_BYTES for step in steps if step.custom
    }
    overflow_at = None
    if any(step.task.may_overflow for step in steps):
        # The flag goes behind everything else in the first output's buffer.
        buffer = layout.outputs[0].buffer
        tensors = [tensor for used in (*uses, host_tensors) for tensor in used]
        ends = [tensor.buffer_bytes for tensor in tensors if tensor.buffer == buffer]
        overflow_at = max(min_bytes.get(buffer, 0), *ends)
        min_bytes[buffer] = overflow_at + OVERFLOW_FLAG_BYTES
    early_steps = overlap.early_steps(steps, inputs, layout.constants)
    unshared = [*host_tensors, *(tensor for used in uses[:early_steps] for tensor in used)]
    slots, slot_bytes = assign_slots(uses, without_constants(unshared), min_bytes)
    return Plan(
        graph=graph,
        target=target,
        options=options,
        findings=findings,
        pins=pins,
        steps=steps,
        inputs=inputs,
        outputs=tuple(layout.outputs),
        kept=kept,
        constants=layout.constants,
        slots=slots,
        slot_bytes=slot_bytes,
        overflow_at=overflow_at,
        early_steps=early_steps,
    )


def _plan_parts(
    model: Model,
    devices: Sequence[Device],
    options: Options,
    findings: Sequence[DeviceFindings],
    pins: Pins,
) -> list[Plan]:
    graph = whole_graph(model, options)
    if not options.split:
        return [plan_graph(graph, devices[0], options, findings[0], pins)]
    layer = options.split[0]
    first_graph, second_graph = cut(graph, find_layer(model.graph, layer).name)
    layers_before = cut(model.graph, layer)[0].nodes
    if not (layers_before and second_graph.inputs):
        raise InputError(
            f"A split at '{layer}' leaves nothing to hand from one device to the other. Name a "
            "later layer, or run the whole model on the second device."
        )
    kept_second = tuple(x for x in options.keep if find_layer(graph, x) in second_graph.nodes)
    kept_first = tuple(x for x in options.keep if x not in kept_second)
    first_options = replace(options, keep=kept_first)
    second_options = replace(options, keep=kept_second, pixels=False)
    first = plan_graph(first_graph, devices[0], first_options, findings[0], pins)
    names = [step.name for step in first.steps]
    return [first, plan_graph(second_graph, devices[1], second_options, findings[1], pins, names)]


def _uniquely_named(steps: Sequence[Placed], taken_names: Sequence[str]) -> list[Placed]:
    """Add ` #2`, ` #3` and so on to each name that an earlier step has."""
    counts = Counter(name.partition(" #")[0] for name in taken_names)
    renamed = []
    for step in steps:
        counts[step.name] += 1
        number = counts[step.name]
        renamed.append(replace(step, name=f"{step.name} #{number}") if number > 1 else step)
    return renamed


def _warn_of_unused_pins(pins: Pins, plans: Sequence[Plan]) -> None:
    step_names = {step.name for plan in plans for step in plan.steps}
    for name in pins:
        if name not in step_names:
            log.warning("The kernel pinned for '%s' is not used: no step has that name.", name)
