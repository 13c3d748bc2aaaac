"""One function for each kind of section, which adds the layer and returns its output tensor."""

from collections.abc import Callable
from functools import partial
from typing import Literal

import numpy as np

from engine.formats.darknet import detectors
from engine.formats.darknet.net import Net
from engine.graph import ops
from engine.graph.ops import Array, Pair, Window

MAX_KERNEL = 1024


def _stride(net: Net) -> Pair:
    both = net.section.integer("stride", 1)
    return net.section.integer("stride_y", both), net.section.integer("stride_x", both)


def _convolutional(net: Net) -> str:
    section = net.section
    channels = net.image(net.previous)[0]
    filters = section.integer("filters", 1)
    groups = section.integer("groups", 1)
    size = section.integer("size", 1, most=MAX_KERNEL)
    section.keys.ignore("dilation", "padding", "cbn")  # Other keys may override these.
    dilation = section.integer("dilation", 1, most=MAX_KERNEL) if size > 1 else 1
    pad = dilation * (size // 2 if section.flag("pad") else section.integer("padding", 0, least=0))
    if channels % groups or filters % groups:
        raise section.error(f"groups={groups} must divide {channels} inputs and {filters} filters")
    window = Window((size, size), _stride(net), (pad, pad, pad, pad), (dilation, dilation))
    shape = (filters, channels // groups, size, size)
    bias = net.slots.take(net.name, "bias", (filters,))
    norm = net.batch_norm(bias) if section.flag("batch_normalize") or section.flag("cbn") else None
    weight = net.slots.take(net.name, "weight", shape, fan_in=shape[1] * size * size)
    x = net.add(ops.Conv(weight, None if norm else bias, window, groups), net.previous)
    return net.activate(net.add(norm, x, step="bn") if norm else x, "logistic")


def _connected(net: Net) -> str:
    x = net.flatten(net.previous)
    units = net.section.integer("output", 1)
    bias = net.slots.take(net.name, "bias", (units,))
    weight = net.slots.take(net.name, "weight", (units, net.shape(x)[1]), fan_in=net.shape(x)[1])
    norm = net.batch_norm(bias) if net.section.flag("batch_normalize") else None
    x = net.add(ops.Dense(weight, None if norm else bias), x)
    return net.activate(net.add(norm, x, step="bn") if norm else x, "logistic")


def _local(net: Net) -> str:
    section = net.section
    (channels, height, width) = net.image(net.previous)
    filters = section.integer("filters", 1)
    size = section.integer("size", 1, most=MAX_KERNEL)
    # Here `pad` is a number of cells, and any at all keeps the input's size.
    before = section.integer("pad", 0, least=0, most=size - 1)
    after = size - 1 - before if before else 0
    window = Window((size, size), _stride(net), (before, before, after, after))
    if min(height, width) + before + after < size:
        raise section.error(f"size={size} is larger than its {height}x{width} input")
    positions = window.positions(height, width)
    bias = net.slots.take(net.name, "bias", (filters, *positions))
    shape = (*positions, filters, channels, size, size)
    weight = net.slots.take(net.name, "weight", shape, fan_in=channels * size * size)
    return net.activate(net.add(ops.LocalConv(weight, bias, window), net.previous), "logistic")


def _batchnorm(net: Net) -> str:
    bias = net.slots.take(net.name, "bias", net.shape(net.previous)[1:2])
    return net.add(net.batch_norm(bias), net.previous)


def _pool(net: Net, function: Literal["max", "avg"]) -> str:
    size = net.section.integer("size", net.section.integer("stride", 1), most=MAX_KERNEL)
    total = net.section.integer("padding", size - 1, least=0, most=2 * size - 2)
    before = total // 2
    after = total - total // 2
    window = Window((size, size), _stride(net), (before, before, after, after))
    return net.add(ops.Pool(function, window), net.previous)


def _upsample(net: Net) -> str:
    (_, height, width) = net.image(net.previous)
    stride = net.section.integer("stride", 2)
    x = net.add(ops.Resize((height * stride, width * stride)), net.previous)
    scale = net.section.number("scale", 1)
    return x if scale == 1 else net.apply("mul", x, scale, "scale")


def _crop(net: Net) -> str:
    channels, *sizes = net.image(net.previous)
    keys = ("crop_height", "crop_width")
    kept = [net.section.integer(key, 1, most=size) for key, size in zip(keys, sizes, strict=True)]
    centre = [range((size - n) // 2, (size + n) // 2) for size, n in zip(sizes, kept, strict=True)]
    x = net.add(ops.Slice((range(1), range(channels), *centre)), net.previous)
    if net.section.flag("noadjust"):
        return x
    return net.apply("sub", net.apply("mul", x, 2, "scale"), 1, "shift")


def _reorg(net: Net, scrambled: bool) -> str:
    """Add [reorg3d], which is SpaceToDepth, or with `scrambled`, [reorg].

    Darknet's [reorg] mistakes its input's shape, and models were trained with that mistake.
    """
    channels, height, width = net.image(net.previous)
    stride = net.section.integer("stride", 1)
    if height % stride or width % stride or (scrambled and channels % stride**2):
        shape = f"{channels}x{height}x{width}"
        raise net.section.error(f"stride={stride} does not divide its input, {shape}")
    if scrambled:
        blocks = channels // stride**2, height, stride, width, stride
    else:
        blocks = channels, height // stride, stride, width // stride, stride
    x = net.add(ops.Transpose((0, 3, 5, 1, 2, 4)), net.reshape(net.previous, *blocks))
    return net.reshape(x, channels * stride**2, height // stride, width // stride, step="merge")


def _route(net: Net) -> str:
    parts = net.layers("layers")
    groups = net.section.integer("groups", 1)
    group = net.section.integer("group_id", 0, least=0, most=groups - 1)

    def own_group(x: str) -> str:
        count, rest = divmod(net.shape(x)[1], groups)
        if rest:
            raise net.section.error(f"groups={groups} must divide {net.shape(x)[1]} channels")
        taken = ops.Slice.along(net.shape(x), 1, range(group * count, (group + 1) * count))
        return net.add(taken, x, step="group" if len(parts) > 1 else "")

    parts = [own_group(x) for x in parts] if groups > 1 else parts
    return net.add(ops.Concat(1), *parts) if len(parts) > 1 else parts[0]


def _shortcut(net: Net) -> str:
    net.section.keys.ignore("weights_normalization")  # It only applies to weights.
    terms = [net.previous, *(_conform(net, x, net.previous) for x in net.layers("from"))]
    if net.section.text("weights_type", "none") != "none":
        weights = _shortcut_weights(net, len(terms))
        terms = [net.apply("mul", x, w, "weight") for x, w in zip(terms, weights, strict=True)]
    total = terms[0]
    for term in terms[1:]:
        total = net.add(ops.Binary("add"), total, term)
    return net.activate(total, "linear")


def _conform(net: Net, x: str, goal: str) -> str:
    """Give `x` the shape of `goal`, as [shortcut] does.

    Cells are skipped or spread out, and then the rest is cut off or filled with zeros.
    """
    if net.shape(x) == net.shape(goal):
        return x
    have = net.image(x)
    want = net.image(goal)
    skip = max(have[2] // want[2], 1)
    spread = max(want[2] // have[2], 1)
    steps = (1, skip, skip)
    taken = [range(0, min(h, w * step), step) for h, w, step in zip(have, want, steps, strict=True)]
    if tuple(map(len, taken)) != have:
        x = net.add(ops.Slice((range(1), *taken)), x, step="slice")
    if spread > 1:
        channels, height, width = net.image(x)
        gap = (0, spread - 1)
        none = (0, 0)
        x = net.reshape(x, channels, height, 1, width, 1)
        x = net.add(ops.Pad((none, none, none, gap, none, gap)), x, step="spread")
        x = net.reshape(x, channels, height * spread, width * spread, step="merge")
    missing = tuple((0, w - h) for h, w in zip(net.shape(x), net.shape(goal), strict=True))
    return x if net.shape(x) == net.shape(goal) else net.add(ops.Pad(missing), x, step="pad")


def _shortcut_weights(net: Net, terms: int) -> Array:
    """Return the weights of a weighted [shortcut]. They are normalised once they are read."""
    kind = net.section.values["weights_type"]
    rule = net.section.values.get("weights_normalization", "none")
    if kind not in ("per_feature", "per_layer", "per_channel"):
        raise net.section.error(f"weights_type={kind} must be per_feature or per_channel")
    if rule not in ("none", "relu", "avg_relu", "softmax"):
        raise net.section.error(f"weights_normalization={rule} must be none, relu or softmax")
    channels = net.image(net.previous)[0]
    shape = (terms, 1, channels if kind == "per_channel" else 1, 1, 1)
    weights = net.slots.take(net.name, "weight", shape)

    def normalise() -> None:
        positive = np.exp(weights - weights.max(0)) if rule == "softmax" else weights.clip(1e-3)
        weights[:] = positive / (positive.sum(0) + 1e-4)

    if rule != "none":
        net.slots.finishers.append(normalise)
    return weights


def _multiply(net: Net) -> str:
    """Add [scale_channels] or [sam], which multiply an earlier layer by the previous one."""
    net.section.keys.ignore("scale_wh")  # The shapes show along which axes it scales.
    return net.activate(net.add(ops.Binary("mul"), net.layers("from")[0], net.previous), "linear")


def _softmax(net: Net) -> str:
    spatial = net.section.flag("spatial")
    groups = net.section.integer("groups", 1)
    x = net.previous if spatial else net.flatten(net.previous)
    temperature = net.section.number("temperature", 1)
    if temperature != 1:
        x = net.apply("div", x, temperature, "temperature")
    if spatial or groups == 1:
        return net.add(ops.Softmax((1,)), x)
    x = net.reshape(x, groups, net.shape(x)[1] // groups)
    return net.flatten(net.add(ops.Softmax((2,)), x))


LAYERS: dict[str, Callable[[Net], str | None]] = {
    "convolutional": _convolutional,
    "connected": _connected,
    "local": _local,
    "batchnorm": _batchnorm,
    "maxpool": partial(_pool, function="max"),
    "local_avgpool": partial(_pool, function="avg"),
    "avgpool": lambda net: net.add(ops.Reduce("mean", (2, 3)), net.previous),
    "upsample": _upsample,
    "crop": _crop,
    "reorg": partial(_reorg, scrambled=True),
    "reorg3d": partial(_reorg, scrambled=False),
    "route": _route,
    "shortcut": _shortcut,
    "scale_channels": _multiply,
    "sam": _multiply,
    "softmax": _softmax,
    "activation": lambda net: net.activate(net.previous, "linear"),
    "logistic": lambda net: net.add(ops.Unary("sigmoid"), net.previous),
    "dropout": lambda net: net.previous,
    "cost": lambda net: net.previous,
    "empty": lambda net: net.previous,
    "yolo": detectors.yolo,
    "region": detectors.region,
    "detection": detectors.detection,
}
