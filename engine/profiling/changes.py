"""The changes that a network's model and this computer allow."""

from engine.devices import crashed, discover
from engine.errors import ModelError
from engine.graph import ops, with_size
from engine.graph.ops import Conv, Dense, Size
from engine.model import Model
from engine.profiling.records import QUANTISE, Change
from engine.runtime.network import Network
from engine.vision.preprocessing.roles import roles

BATCH = 8
SMALLER, STRIDE, SMALLEST = 0.7, 32, 96
"""A side of 0.7 halves the arithmetic. Most networks halve their maps five times."""


def possible_changes(network: Network) -> tuple[Change, ...]:
    model, options, device = network.model, network.options, network.device
    changes = [Change("fused layers", fuse=True)] * (not options.fuse)
    if options.precision != "fp16" and not (model.graph.custom or model.graph.quantised):
        changes.append(Change("fp16", precision="fp16"))
    changes += [QUANTISE] * can_quantise(model)
    if size := _smaller(model):
        changes.append(Change(f"an input of {ops.show(size)}", input_size=size))
    varies = any(None in shape for shape in model.graph.results.values())
    if network.graph.input_shape[:1] == (1,) and not (varies or model.graph.custom):
        changes.append(Change(f"a batch of {BATCH}", batch=BATCH))
    found = discover(host=device.host)
    others = [d for d in found if d.usable and d.key != device.key and not crashed(d)]
    for other in sorted(others, key=lambda d: d.kind != "gpu")[: 0 if options.split else 1]:
        changes.append(
            Change(f"{other.label}{', a GPU' * (other.kind == 'gpu')}", device=other.key)
        )
    return (*changes, *[Change("tuning", tune=True)] * (not network.tuned_steps))


def can_quantise(model: Model) -> bool:
    graph = model.graph
    weighs = any(isinstance(node.op, Conv | Dense) for node in graph.nodes)
    return None not in roles(model).values() and weighs and not (graph.quantised or graph.custom)


def _smaller(model: Model) -> Size | None:
    if not (shape := model.image_shape) or model.own_size:
        return None
    width, height = (max(round(side * SMALLER / STRIDE), 1) * STRIDE for side in shape[:2])
    if min(width, height) < SMALLEST or width >= shape[0] or model.graph.custom:
        return None
    before, last = model.graph.input_shape, model.preprocessing.channels_last
    try:
        with_size(
            model.graph,
            (before[0], height, width, before[3]) if last else (*before[:-2], height, width),
        )
    except ModelError:
        return None
    return width, height
