"""Recognise a family of detectors by its anchors."""

from engine.errors import ModelError
from engine.graph import Graph, Node, ops
from engine.graph.ops.movement import Movement
from engine.vision.heads.base import Context, are_scores
from engine.vision.heads.detectors.anchor_layout import Layout
from engine.vision.heads.detectors.anchored import fitting_families, holds_scores
from engine.vision.heads.detectors.families import FAMILIES
from engine.vision.heads.guessing.guess import Guess
from engine.vision.heads.guessing.last_layers import LastLayers


def guess_family(context: Context) -> Guess | None:
    """Return the `anchors` head if the outputs are those of a family, and are not decoded yet."""
    for name, layouts in fitting_families(context):
        if any(_has_raw_boxes(context, layout) for layout in layouts):
            count = sum(level.count for level in layouts[0])
            width, height = context.size
            title = FAMILIES[name].title
            reason = f"its {count:,} anchors, which are those of {title} at {width}x{height}"
            return Guess("anchors", reason, family=name)
    return None


def _has_raw_boxes(context: Context, layout: Layout) -> bool:
    """Return whether the boxes come straight from convolutions, without anchors added to them."""
    first = layout[0]
    follows_scores = first.boxes.output == first.scores.output and not first.objectness
    passing = ("identity", "relu", "sigmoid") if follows_scores else ("identity", "relu")
    names = {context.output_name(level.boxes.output) for level in layout}
    if not _come_from_weights(context.graph, names, passing):
        return False
    if not follows_scores:
        return True
    # YOLOX's table has this shape too, but there it is the last values that are scores.
    last_layers = LastLayers.of(context.graph)
    if not last_layers:
        return False
    try:
        outputs = last_layers.outputs
    except ModelError:  # The layers that run on the host cannot take random features.
        return False
    boxes = first.values(outputs, first.boxes, 4 * first.coding.bins)
    return holds_scores(layout, outputs) and not are_scores(boxes)


def _come_from_weights(graph: Graph, tensors: set[str], passing: tuple[str, ...]) -> bool:
    """Return whether every path back from the tensors reaches a layer with weights.

    A path may pass layers that move values, that scale or shift whole channels, or whose kind is
    in `passing`.
    """
    pending = set(tensors)
    for node in reversed(graph.nodes):
        if pending.isdisjoint(node.outputs):
            continue
        pending.difference_update(node.outputs)
        if isinstance(node.op, ops.Weighted):
            continue
        moves = isinstance(node.op, Movement | ops.Quantize | ops.BatchNorm)
        if not (moves or node.op.kind in passing or _adjusts_channels(graph, node)):
            return False
        pending.update(name for name in node.inputs if name not in graph.constants)
    return not pending


def _adjusts_channels(graph: Graph, node: Node) -> bool:
    """Return whether a layer adds or multiplies by one number, or by one for each channel."""
    shape = graph.shapes[node.output]
    sizes = (1, shape[1], shape[3]) if len(shape) == 4 else (1,)
    constants = [graph.constants[name] for name in node.inputs if name in graph.constants]
    return node.op.kind in ("add", "mul") and len(constants) == 1 and constants[0].size in sizes
