"""The changes that a network's model and this computer allow."""

import math

from engine.analysis.profile import Change
from engine.devices import crashed, discover
from engine.graph import ops
from engine.graph.ops import Size
from engine.model import Model
from engine.runtime.network import Network

BATCH = 8
SMALLER, STRIDE, SMALLEST = 0.7, 32, 96
"""A side of 0.7 halves the arithmetic. Most networks halve their maps five times."""


def possible_changes(network: Network) -> tuple[Change, ...]:
    model, options, device = network.model, network.options, network.device
    changes = [Change("fused layers", fuse=True)] * (not options.fuse)
    if options.precision != "fp16" and not model.graph.custom:
        changes.append(Change("fp16", precision="fp16"))
    if size := _smaller(model):
        changes.append(Change(f"an input of {ops.show(size)}", input_size=size))
    varies = any(None in shape for shape in model.graph.results.values())
    if network.graph.input_shape[:1] == (1,) and not (varies or model.graph.custom):
        changes.append(Change(f"a batch of {BATCH}", batch=BATCH))
    others = [d for d in discover() if d.usable and d.key != device.key and not crashed(d)]
    for other in sorted(others, key=lambda d: d.kind != "gpu")[: 0 if options.split else 1]:
        changes.append(
            Change(f"{other.label}{', a GPU' * (other.kind == 'gpu')}", device=other.key)
        )
    return (*changes, *[Change("tuning", tune=True)] * (not network.tuned_steps))


def _smaller(model: Model) -> Size | None:
    if not (shape := model.picture_shape) or model.own_size or not _takes_any_size(model):
        return None
    width, height = (max(round(side * SMALLER / STRIDE), 1) * STRIDE for side in shape[:2])
    return (width, height) if min(width, height) >= SMALLEST and width < shape[0] else None


def _takes_any_size(model: Model) -> bool:
    """Whether no weight is tied to a place in the picture."""
    graph = model.graph
    makers = {node.output: node for node in graph.nodes}
    for node in graph.nodes:
        maker = makers.get(node.inputs[0]) if node.inputs else None
        if isinstance(node.op, ops.Dense) and maker and isinstance(maker.op, ops.Reshape):
            source = graph.shapes[maker.inputs[0]]
            if (
                len(source) == 4
                and graph.shapes[maker.output][-1] == math.prod(source[1:]) > source[1]
            ):
                return False
        if node.op.kind in ("localconv", "attention", "layernorm"):
            return False
    return True
