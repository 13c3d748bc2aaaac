"""The supported TFLite operators, and the steps that importing any of them takes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from engine.formats.importing.values import Value
from engine.formats.tflite import arithmetic, detectors, images, movement, recurrent, weights
from engine.formats.tflite.layer import TfliteLayer, real_values, stored_values
from engine.formats.tflite.layout import elementwise
from engine.formats.tflite.options import HARMLESS, read_options
from engine.formats.tflite.tensors import Tensor
from engine.graph.ops import Array
from engine.graph.ops.base import require

IMPORTERS = (
    arithmetic.IMPORTERS
    | detectors.IMPORTERS
    | images.IMPORTERS
    | movement.IMPORTERS
    | recurrent.IMPORTERS
    | weights.IMPORTERS
)

_COPY_STORED_VALUES = {
    *movement.IMPORTERS.keys() - {"CONCATENATION", "PACK", "RANK", "SHAPE", "ZEROS_LIKE"},
    "AVERAGE_POOL_2D", "MAX_POOL_2D", "MAXIMUM", "MINIMUM", "NEG", "REDUCE_MAX", "REDUCE_MIN",
    "RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR", "SELECT", "SELECT_V2", "TOPK_V2",
}  # fmt: skip
"""LiteRT does not requantise in these operators, even if their output has another scale."""


def import_operator(
    kind: str,
    operator: Any,
    reads: Sequence[Tensor | None],
    writes: Sequence[Tensor],
    inputs: list[Value | None],
    weight_scales: Array | None,
) -> list[Value]:
    """Compute the outputs of one of the flatbuffer's operators, which `reads` and `writes`."""
    for tensor in filter(None, (*reads, *writes)):
        require(not tensor.problem, tensor.problem)
    if kind in _COPY_STORED_VALUES:
        inputs = [_as_copied(x, tensor, writes[0]) for x, tensor in zip(inputs, reads, strict=True)]
    layer = TfliteLayer(inputs, read_options(operator, kind), weight_scales, reads, writes)
    computed = IMPORTERS[kind](layer)
    results = computed if isinstance(computed, list) else [computed]
    results = [layer.finished(y, tensor) for y, tensor in zip(results, writes, strict=False)]
    layer.require_consumed(HARMLESS, "option")
    return results


def _as_copied(x: Value | None, source: Tensor | None, target: Tensor) -> Value | None:
    """Return what an input means once its stored integers are copied into the output."""
    if x is None or source is None or not source.is_quantised:
        return x
    if source.scale.size > 1:  # These are weights on their way to a DEQUANTIZE.
        return x
    if source.scale.shape == target.scale.shape:
        same_scale = np.allclose(source.scale, target.scale, rtol=1e-5, atol=0)
        if same_scale and np.array_equal(source.zero, target.zero):
            return x
    return elementwise(lambda x: real_values(stored_values(x, source), target), x)
