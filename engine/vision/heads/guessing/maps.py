"""Choose a head for an output that covers the image: segmentation, heat maps, depth or an image."""

import re

from engine.graph import ops
from engine.model import Model
from engine.output_settings import HeadKind
from engine.vision.heads.base import Context
from engine.vision.heads.dense import map_layout
from engine.vision.heads.evidence import last_layer
from engine.vision.heads.guessing.guess import Guess
from engine.vision.heads.points.pose import BODY_KEYPOINTS

_SEGMENTATION_NAME = re.compile(r"(?i)logit|seg|mask|class")
_HEAT_MAP_NAME = re.compile(r"(?i)heat|keypoint|kpt|joint")
_MIN_WEIGHTED_LAYERS = 3
"""A network with fewer layers that have weights is more likely a test than a trained model."""
_MAX_CLASSES = 200
"""A map with more channels is taken for a backbone's features. ADE20K has 150 classes."""
_MAX_STRIDE = 8
"""A coarser map is taken for a backbone's features too."""


def guess_map(model: Model, context: Context, kinds: list[HeadKind]) -> Guess | None:
    """Return the head for an output that covers the image, or None if no evidence names one.

    `kinds` are the heads that fit the outputs' shapes.
    """
    weighted_layers = sum(isinstance(node.op, ops.Weighted) for node in model.graph.nodes)
    if "semantic" not in kinds or weighted_layers < _MIN_WEIGHTED_LAYERS or not model.image_shape:
        return None
    layout = map_layout(context)
    channels = layout.channels
    scale = layout.width / context.size[0]
    name = context.output_name(layout.output)
    node = last_layer(model.graph, name)
    last_operator = node.op.kind if node else ""

    if context.is_integer[layout.output] or last_operator == "topk":
        return Guess("semantic", "its map of class indices")
    if channels > _MAX_CLASSES or scale < 1 / _MAX_STRIDE or len(set(context.shapes)) > 1:
        return None
    if channels in (1, 3) and scale >= 2:
        return Guess("picture", "its output being larger than its input")
    if "softmax" in last_operator and "centroids" in kinds and _is_fomo(context, scale):
        return Guess("centroids", "its softmax on the cells of a backbone that is cut short")
    if channels > 1 and len(context.head.labels) == channels:
        return Guess("semantic", "its map for each of its labels")
    if "pose" in kinds and channels > 1 and _HEAT_MAP_NAME.search(name):
        return Guess("pose", f"the name of its output, '{name:.40}'")
    if "softmax" in last_operator:
        return Guess("semantic", "its final softmax over a map")

    is_linear = last_operator == "add" or (node and isinstance(node.op, ops.Weighted))
    if channels not in (1, 3) and is_linear:
        # Heat maps stay smaller than the input, whereas segmentation is usually enlarged to it.
        if scale >= 1 or _SEGMENTATION_NAME.search(name):
            return Guess("semantic", "its last layer, which scores every pixel")
        if channels == BODY_KEYPOINTS:
            return Guess("pose", "its last layer, which makes a heat map for 17 keypoints")

    input_channels = model.image_shape[2]
    if channels == 1 and last_operator == "sigmoid":
        return Guess("semantic", "its one map of probabilities")
    if channels == 1 and input_channels > 1 and last_operator == "relu":
        return Guess("depth", "its one map of values from 0 up")
    is_like_input = channels == input_channels and scale == 1
    if is_like_input and last_operator in ("tanh", "clip", "add", "sub"):
        return Guess("picture", "its output being shaped like its input")
    return None


def _is_fomo(context: Context, scale: float) -> bool:
    """Return whether a map comes straight from a plain backbone at a stride of 8.

    A segmentation network widens its view with dilations or pools, or enlarges coarser features.
    """
    for node in context.graph.nodes:
        if isinstance(node.op, ops.Resize | ops.ConvTranspose | ops.Pool | ops.Reduce):
            return False
        if isinstance(node.op, ops.Conv) and max(node.op.window.dilation) > 1:
            return False
    return scale <= 1 / _MAX_STRIDE
