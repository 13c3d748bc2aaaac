"""What is known of one layer or block of a diagram, in words."""

from collections import Counter

from engine.graph import Graph, weights_of
from engine.graph.ops import show
from engine.profiling.blocks import Group, Tree
from engine.profiling.records import Profile
from engine.profiling.roofline import headroom
from engine.wording import duration, quantity


def layer_facts(
    tree: Tree, place: int, profile: Profile | None = None, graph: Graph | None = None
) -> dict[str, str]:
    """The profile has its kernel and time, and the graph its weights."""
    layer = tree.listing[place]
    inputs = (tree.listing[read] for read in layer.reads)
    facts = {
        "Type": layer.kind + ", on the host" * layer.on_host,
        "Input": "\n".join(f"{show(x.shape) if x.shape else '?'} from {x.name}" for x in inputs),
        "Output": show(layer.shape) if layer.shape else "",
        "Output type": layer.type,
        "Runs in": layer.dtype,
        "Attributes": layer.attributes,
        **_costs(layer.parameters or 0, layer.flops or 0),
        **{k.capitalize(): v for k, v in (weights_of(graph, layer.name) if graph else {}).items()},
    }
    rooms = zip(profile.layers, headroom(profile), strict=True) if profile else ()
    for step, room in (pair for pair in rooms if layer.name in pair[0].source_layers):
        facts |= {
            "Fused with": ", ".join(name for name in step.source_layers if name != layer.name),
            "Runs in": step.dtype if profile and profile.quantised else "",
            "Kernel": step.kernel,
            "Step's time": _time(tree, step.known_ms),
            "Headroom": f"{duration(room.could_win_ms)}, {room.bound}-bound" if room else "",
        }
    return {name: text for name, text in facts.items() if text}


def block_facts(tree: Tree, block: Group) -> dict[str, str]:
    layers = [tree.listing[place] for place in block.layers]
    kinds = Counter(layer.kind for layer in layers).most_common()
    last = tree.listing[max(block.layers)]
    facts = {
        "Layers": ", ".join(f"{count} {kind}" for kind, count in kinds),
        "Steps": f"{len(block.steps):,}" * bool(block.steps),
        "Time": _time(tree, tree.ms(block)),
        "Last output": show(last.shape) if last.shape else "",
        **_costs(sum(x.parameters or 0 for x in layers), sum(x.flops or 0 for x in layers)),
    }
    return {name: text for name, text in facts.items() if text}


def _costs(parameters: int, flops: int) -> dict[str, str]:
    return {
        "Parameters": f"{parameters:,}" * bool(parameters),
        "Arithmetic": quantity(flops, "FLOP") * bool(flops),
    }


def _time(tree: Tree, ms: float) -> str:
    return f"{duration(ms)}, {ms / tree.ms(tree.root):.1%} of the kernels' time" if ms else ""
