"""Describe one layer or block of a diagram, for the panel that shows its details."""

from collections import Counter

from engine.graph import Graph, weights_of
from engine.graph.ops import show
from engine.profiling.blocks import Group, Tree
from engine.profiling.profile import Profile
from engine.profiling.roofline import headroom
from engine.wording import duration, quantity


def layer_facts(
    tree: Tree, index: int, profile: Profile | None = None, graph: Graph | None = None
) -> dict[str, str]:
    """Describe a layer by heading. A profile adds its kernel and time, and a graph its weights."""
    layer = tree.listing[index]
    inputs = (tree.listing[read] for read in layer.reads)
    conversions = (x for x in tree.listing if x.is_conversion and x.reads[0] == index)
    facts = {
        "Type": f"{layer.kind}, on the host" if layer.on_host else layer.kind,
        "Input": "\n".join(f"{show(x.shape) if x.shape else '?'} from {x.name}" for x in inputs),
        "Output": show(layer.shape) if layer.shape else "",
        "Output type": layer.type,
        "Quantised to": "\n".join(x.type for x in conversions),
        "Runs in": layer.dtype,
        "Attributes": layer.attributes,
        **_costs(layer.parameters or 0, layer.flops or 0),
    }
    if graph:
        facts |= {name.capitalize(): text for name, text in weights_of(graph, layer.name).items()}
    if profile:
        for step, room in zip(profile.layers, headroom(profile), strict=True):
            if layer.name in step.source_layers:
                others = [name for name in step.source_layers if name != layer.name]
                facts["Fused with"] = ", ".join(others)
                facts["Runs in"] = step.dtype if profile.quantised else ""
                facts["Kernel"] = step.kernel
                facts["Step's time"] = _time(tree, step.known_ms)
                if room:
                    facts["Headroom"] = f"{duration(room.could_win_ms)}, {room.bound}-bound"
    return {name: text for name, text in facts.items() if text}


def block_facts(tree: Tree, block: Group) -> dict[str, str]:
    """Describe a block's layers and totals by heading."""
    layers = [tree.listing[index] for index in block.layers]
    kinds = Counter(layer.kind for layer in layers).most_common()
    last = tree.listing[max(block.layers)]
    facts = {
        "Layers": ", ".join(f"{count} {kind}" for kind, count in kinds),
        "Steps": f"{len(block.steps):,}" if block.steps else "",
        "Time": _time(tree, tree.ms(block)),
        "Last output": show(last.shape) if last.shape else "",
        **_costs(sum(x.parameters or 0 for x in layers), sum(x.flops or 0 for x in layers)),
    }
    return {name: text for name, text in facts.items() if text}


def _costs(parameters: int, flops: int) -> dict[str, str]:
    return {
        "Parameters": f"{parameters:,}" if parameters else "",
        "Arithmetic": quantity(flops, "FLOP") if flops else "",
    }


def _time(tree: Tree, ms: float) -> str:
    return f"{duration(ms)}, {ms / tree.ms(tree.root):.1%} of the kernels' time" if ms else ""
