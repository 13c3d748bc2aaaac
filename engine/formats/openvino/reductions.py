"""Importers of OpenVINO's reductions, softmax and normalisations."""

from functools import partial

from engine.formats.importing.operators import integers
from engine.formats.importing.operators.elementwise import square
from engine.formats.importing.operators.reductions import (
    affine,
    batch_norm,
    normalised_groups,
    per_channel,
    reduce_axes,
    sorted_axes,
)
from engine.formats.importing.values import Value, apply, binary, positive_axis, reshape, unary
from engine.formats.openvino.layer import Importer, IrLayer
from engine.graph import ops
from engine.graph.ops.base import require

_REDUCTIONS = {
    "ReduceL1": "l1", "ReduceL2": "l2", "ReduceLogicalAnd": "min", "ReduceLogicalOr": "max",
    "ReduceMax": "max", "ReduceMean": "mean", "ReduceMin": "min", "ReduceProd": "prod",
    "ReduceSum": "sum",
}  # fmt: skip


def _axes(layer: IrLayer) -> tuple[int, ...]:
    return sorted_axes(layer.integer_input(1, "axes"), layer.x.ndim)


def _reduce(layer: IrLayer, function: str) -> Value:
    keep = layer.flag("keep_dims")
    if layer.takes_integers and function == "mean":
        return integers.truncated_mean(layer.x, _axes(layer), keep)
    require(not (layer.takes_integers and function == "l2"), "it is not supported on integers")
    return reduce_axes(function, layer.x, _axes(layer), keep)


def _softmax(layer: IrLayer, log: bool = False) -> Value:
    axis = positive_axis(layer.integer("axis", 1), layer.x.ndim)
    return apply(ops.Softmax((axis,), log), layer.x)


def _mean_variance_norm(layer: IrLayer) -> Value:
    x = layer.x
    epsilon = layer.number("eps")
    normalises_variance = layer.flag("normalize_variance")
    is_inside_root = layer.choice("eps_mode", "inside_sqrt", "outside_sqrt") == "inside_sqrt"
    if layer.optional(1) is not None:
        axes = _axes(layer)
    else:
        across_channels = layer.flag("across_channels")
        listed = layer.integers("reduction_axes")
        if listed:  # OpenVINO only looks for the channels in this list.
            across_channels = 1 in listed
        axes = tuple(range(1 if across_channels else 2, x.ndim))
    require(axes, "it has no axes")
    if normalises_variance and is_inside_root:
        return apply(ops.Normalize(axes, epsilon), x)
    centred = binary("sub", x, reduce_axes("mean", x, axes))
    if not normalises_variance:
        return centred
    deviation = unary("sqrt", reduce_axes("mean", square(centred), axes))
    return binary("div", centred, binary("add", deviation, epsilon))


def _unit_length(x: Value, axes: tuple[int, ...], function: str, epsilon: float) -> Value:
    """Divide by the L2 norm. `function` combines the sum of squares with `epsilon`."""
    require(axes, "it has no axes")
    squares = reduce_axes("sum", square(x), axes)
    return binary("div", x, unary("sqrt", binary(function, squares, epsilon)))


def _normalize_l2(layer: IrLayer) -> Value:
    function = layer.choice("eps_mode", "add", "max")
    return _unit_length(layer.x, _axes(layer), function, layer.number("eps"))


def _batch_norm(layer: IrLayer) -> Value:
    inputs = layer.all()
    x = inputs.pop(0 if layer.opset >= 5 else 2)  # At first, it came after the scale and shift.
    return batch_norm(x, inputs, layer.number("epsilon"))


def _group_norm(layer: IrLayer) -> Value:
    x, scale, shift = layer.all()
    y = normalised_groups(x, layer.integer("num_groups"), layer.number("epsilon"))
    return affine(reshape(y, x.shape), per_channel(scale, x), per_channel(shift, x))


def _local_response_norm(layer: IrLayer) -> Value:
    size = layer.integer("size")
    require(size % 2, "an even size has no agreed meaning")
    layer.choice("region", "across")
    is_across_channels = layer.optional(1) is None or _axes(layer) == (1,)
    require(is_across_channels, "only LRN across channels is supported")
    op = ops.LRN(size, layer.number("alpha"), layer.number("beta"), layer.number("bias", 1))
    return apply(op, layer.x)


IMPORTERS: dict[str, Importer] = {
    **{name: partial(_reduce, function=function) for name, function in _REDUCTIONS.items()},
    "BatchNormInference": _batch_norm,
    "GRN": lambda layer: _unit_length(layer.x, (1,), "add", layer.number("bias")),
    "GroupNormalization": _group_norm,
    "LRN": _local_response_norm,
    "LogSoftmax": partial(_softmax, log=True),
    "MVN": _mean_variance_norm,
    "NormalizeL2": _normalize_l2,
    "SoftMax": _softmax,
    "Softmax": _softmax,
}
