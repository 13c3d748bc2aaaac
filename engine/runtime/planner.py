"""Make a plan for a model on a device, without touching OpenCL."""

from collections import Counter
from dataclasses import replace
from difflib import get_close_matches
from typing import get_args

from engine.devices import Device
from engine.errors import DeviceError, InputError, ModelError
from engine.graph import Graph
from engine.graph.batching import with_batch
from engine.graph.fusion import fuse
from engine.kernels import families
from engine.kernels.launch import Candidate
from engine.kernels.task import Target
from engine.kernels.tensor import Tensor
from engine.model import Model
from engine.runtime import tuning
from engine.runtime.choice import named_candidate, obstacle
from engine.runtime.layout import Layout, Placed
from engine.runtime.memory import assign_slots
from engine.runtime.merging import merge_steps
from engine.runtime.pixels import taking_pixels
from engine.runtime.plan import Options, Plan, Precision, Step

__all__ = ["Options", "Plan", "Step", "make_plan"]


def make_plan(
    model: Model, device: Device, options: Options = Options(), tensor_cores: bool = True
) -> Plan:
    """`tensor_cores` is false once a device that should have them has failed their check."""
    if options.precision not in get_args(Precision):
        raise InputError(f"There is no precision '{options.precision}'. Use fp32 or fp16.")
    if options.batch < 1:
        raise InputError(f"The batch must be at least 1, not {options.batch}.")
    half = options.precision == "fp16"
    nvidia = device.kind == "gpu" and "cl_nv_device_attribute_query" in device.extensions
    target = Target(device, "half" if half else "float", half and nvidia and tensor_cores)
    graph = with_batch(model.graph, options.batch)
    if options.pixels:
        graph = taking_pixels(graph, model.preprocessing)

    kept = {layer: _tensor_of(graph, layer) for layer in options.keep}
    fused = fuse(graph, kept.values(), options.fuse)
    layout = Layout(graph, fused, target, options.fuse, "uchar" if options.pixels else "float")
    inputs = tuple(layout.tensors[name] for name in graph.inputs)
    kept_tensors = {layer: layout.tensors[name] for layer, name in kept.items()}

    def changing(tensors: list[Tensor]) -> list[Tensor]:
        return [tensor for tensor in tensors if tensor.buffer not in layout.constants]

    seen_by_host = [*inputs, *layout.outputs, *kept_tensors.values()]
    work = merge_steps(layout.steps, seen_by_host) if options.fuse else layout.steps
    uses = [changing([*placed.inputs.values(), placed.result]) for placed in work]
    slots = assign_slots(uses, changing(seen_by_host))
    tuned = tuning.choices(device)
    steps = tuple(_step(graph, placed, model, tuned) for placed in _uniquely_named(work))
    return Plan(
        graph, target, options, steps, tuple(layout.views), inputs, tuple(layout.outputs),
        kept_tensors, layout.constants, *slots,
    )  # fmt: skip


def _tensor_of(graph: Graph, layer: str) -> str:
    names = {node.output: node.output for node in graph.nodes}
    names |= {node.name: node.output for node in graph.nodes}
    if layer not in names:
        near = " or ".join(f"'{name}'" for name in get_close_matches(layer, names, 2))
        hint = f"Did you mean {near}?" if near else "`layerscope summary` lists the layers."
        raise InputError(f"The model has no layer '{layer}'. {hint}")
    return names[layer]


def _uniquely_named(steps: list[Placed]) -> list[Placed]:
    seen: Counter[str] = Counter()
    renamed = []
    for step in steps:
        seen[step.name] += 1
        number = seen[step.name]
        renamed.append(replace(step, name=f"{step.name} #{number}") if number > 1 else step)
    return renamed


def _step(graph: Graph, placed: Placed, model: Model, tuned: dict[str, str]) -> Step:
    offers = families.candidates(placed.task)
    chosen: Candidate | None = None
    if placed.name in model.pins:
        try:
            chosen = named_candidate(offers, model.pins[placed.name])
        except InputError as error:
            raise ModelError(
                f"The kernel pinned for '{placed.name}' cannot be used. {error}"
            ) from None
    else:
        favourite = tuned.get(placed.task.signature)
        offers.sort(key=lambda offer: offer.label != favourite)
        chosen = next((offer for offer in offers if not obstacle(offer)), None)
    if not chosen:
        reason = obstacle(offers[0])
        raise DeviceError(
            f"'{placed.name}' does not fit {placed.task.target.device.name}: {reason}."
        )
    flops = sum(graph.flops(node) for node in placed.nodes)
    return Step(
        placed.name, placed.kind, placed.nodes, placed.inputs, placed.output, placed.result,
        flops, tuple(offers), chosen,
    )  # fmt: skip
