"""Make a plan for a model on a device, without touching OpenCL."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import get_args

import numpy as np

from engine.devices import Device, stored_peaks
from engine.errors import DeviceError, InputError, ModelError
from engine.graph import Graph
from engine.graph.passes.batching import with_batch
from engine.graph.passes.editing import cut, find_layer
from engine.graph.passes.fusion import fuse
from engine.graph.passes.patterns import with_patterns
from engine.graph.passes.pixels import with_pixel_input
from engine.kernels import families
from engine.kernels.launch import Candidate
from engine.kernels.target import PORTABLE, Rates, Target, is_nvidia
from engine.kernels.tensor import Storage, Tensor
from engine.model import Model
from engine.planning import overlap, timings
from engine.planning.dots import stored_dots
from engine.planning.layout import Layout
from engine.planning.memory import assign_slots
from engine.planning.merging import merge_steps
from engine.planning.plan import GUARD_BYTES, Options, Placed, Plan, Precision, Step
from engine.planning.ranking import named_candidate, obstacle

log = logging.getLogger(__name__)


def make_plan(
    model: Model,
    device: Device,
    options: Options = Options(),
    tensor_cores: bool = True,
    dots: str | None = None,
) -> Plan:
    """`tensor_cores` is false once a device that should have them has failed their check.

    `dots` are instructions for integers, in place of those that have passed theirs.
    """
    graph = whole_graph(model, options)
    return plan_graph(graph, model, device, options, tensor_cores, dots=dots)


def make_plans(
    model: Model, devices: Sequence[Device], options: Options, tensor_cores: bool = True
) -> list[Plan]:
    """A plan for each device: one, or two with `options.split`."""
    if not options.split:
        return [make_plan(model, devices[0], options, tensor_cores)]
    layer, graph = options.split[0], whole_graph(model, options)
    first, second = cut(graph, find_layer(model.graph, layer).name)
    if not (cut(model.graph, layer)[0].nodes and second.inputs):
        raise InputError(
            f"A split at '{layer}' leaves nothing to hand from one device to the other. Name a "
            "later layer, or run the whole model on the second device."
        )
    late = tuple(name for name in options.keep if find_layer(graph, name) in second.nodes)
    early = replace(options, keep=tuple(name for name in options.keep if name not in late))
    plan = plan_graph(first, model, devices[0], early, tensor_cores)
    rest, taken = replace(options, keep=late, pixels=False), [step.name for step in plan.steps]
    return [plan, plan_graph(second, model, devices[1], rest, tensor_cores, taken)]


def whole_graph(model: Model, options: Options) -> Graph:
    """At the batch asked for, after the layers that normalise pixels."""
    graph = with_batch(model.graph, options.batch)
    if not options.pixels:
        return graph
    given = model.preprocessing
    scale, mean, std = map(np.array, (given.scale, given.mean, given.std))
    return with_pixel_input(graph, scale, mean, std, given.channels_last)


def plan_graph(
    graph: Graph,
    model: Model,
    device: Device,
    options: Options,
    tensor_cores: bool,
    taken: Sequence[str] = (),
    dots: str | None = None,
) -> Plan:
    """For the whole graph or a part of it. No step gets one of the names `taken`."""
    if options.precision not in get_args(Precision):
        raise InputError(f"There is no precision '{options.precision}'. Use fp32, fp16 or tf32.")
    tensor_cores = tensor_cores and options.precision != "fp32" and is_nvidia(device)
    storage: Storage = "half" if options.precision == "fp16" else "float"
    target = Target(
        device,
        Rates.of(device, stored_peaks(device)),
        storage,
        tensor_cores,
        dots or stored_dots(device) or PORTABLE,
    )
    kept = {layer: find_layer(graph, layer).output for layer in options.keep}
    fixed = [name for name, label in model.pins.items() if not families.serves_patterns(label)]
    simpler = with_patterns(graph, kept.values(), fixed) if options.fuse else graph
    fused = fuse(simpler, kept.values(), options.fuse)
    layout = Layout(
        simpler, fused, target, options.fuse, "uchar" if options.pixels else "float", model.pins
    )
    inputs = tuple(layout.tensors[name] for name in graph.inputs)
    kept_tensors = {layer: layout.tensors[name] for layer, name in kept.items()}

    def changing(tensors: list[Tensor]) -> list[Tensor]:
        return [tensor for tensor in tensors if tensor.buffer not in layout.constants]

    seen_by_host = [*inputs, *layout.outputs, *kept_tensors.values()]
    work = merge_steps(layout.steps, seen_by_host, model.pins) if options.fuse else layout.steps
    uses = [changing([*placed.inputs.values(), *placed.results.values()]) for placed in work]
    guarded = (placed.result for placed in work if placed.kind == "custom")
    room = {tensor.buffer: tensor.buffer_bytes + GUARD_BYTES for tensor in guarded}
    overflow_at = None
    if any(placed.task.may_overflow for placed in work):
        first = layout.outputs[0].buffer
        sizes = (
            t.buffer_bytes for used in (*uses, seen_by_host) for t in used if t.buffer == first
        )
        overflow_at = max(room.get(first, 0), *sizes)
        room[first] = overflow_at + 4
    tuned = timings.stored_tuning(device).choices
    steps = tuple(_step(graph, placed, model, tuned) for placed in _uniquely_named(work, taken))
    early = overlap.early_steps(steps, inputs, layout.constants)
    lasting = [*seen_by_host, *(tensor for used in uses[:early] for tensor in used)]
    slots = assign_slots(uses, changing(lasting), room)
    for name in model.pins.keys() - {step.name for step in steps} if not options.split else ():
        log.warning("The kernel pinned for '%s' is not used: no step has that name.", name)
    outputs = tuple(layout.outputs)
    return Plan(
        graph,
        target,
        options,
        steps,
        inputs,
        outputs,
        kept_tensors,
        layout.constants,
        *slots,
        overflow_at,
        early,
    )


def _uniquely_named(steps: list[Placed], taken: Sequence[str]) -> list[Placed]:
    seen = Counter(name.partition(" #")[0] for name in taken)
    renamed = []
    for step in steps:
        seen[step.name] += 1
        number = seen[step.name]
        renamed.append(replace(step, name=f"{step.name} #{number}") if number > 1 else step)
    return renamed


def _step(graph: Graph, placed: Placed, model: Model, tuned: dict[str, str]) -> Step:
    offers = families.candidates(placed.task)
    chosen: Candidate | None = None
    by_tuning = False
    if placed.name in model.pins:
        try:
            chosen = named_candidate(offers, model.pins[placed.name])
        except InputError as error:
            raise ModelError(
                f"The kernel pinned for '{placed.name}' cannot be used. {error}"
            ) from None
    else:
        fitting = (offer for offer in offers if not obstacle(offer))
        chosen, label = next(fitting, None), tuned.get(placed.task.signature)
        if favourite := next((o for o in offers if o.label == label and not obstacle(o)), None):
            chosen, by_tuning = favourite, favourite is not chosen
    if not chosen:
        reason = obstacle(offers[0])
        raise DeviceError(
            f"'{placed.name}' does not fit {placed.task.target.device.name}: {reason}."
        )
    flops = sum(graph.flops(node) for node in placed.nodes)
    return Step(
        **vars(placed), flops=flops, candidates=tuple(offers), candidate=chosen, tuned=by_tuning
    )
