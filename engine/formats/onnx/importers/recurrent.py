"""Importers of LSTM and GRU, and of ONNX Runtime's DynamicQuantizeLSTM."""

import numpy as np

from engine.formats.importing.operators.recurrent import (
    DIRECTIONS,
    InputWeights,
    by_gate,
    recur,
    require_whole_sequences,
)
from engine.formats.importing.values import Value, floats, transpose
from engine.formats.onnx.layer import Importer, OnnxLayer
from engine.graph import ops
from engine.graph.ops import Array
from engine.graph.ops.base import require

_PEEPHOLES = 7
"""The index of an LSTM's input of peephole weights."""


def _backward(layer: OnnxLayer, activations: list[bytes]) -> tuple[bool, ...]:
    """Return the layer's directions, after checking that it has the usual activations."""
    backward = DIRECTIONS[layer.choice("direction", *DIRECTIONS)]
    usual = activations * len(backward)
    stated = [name.lower() for name in layer.attributes.get("activations", usual)]
    require(stated == usual, "only its default activations are supported")
    return backward


def _biases(layer: OnnxLayer, recurrent_weight: Array) -> tuple[Array, Array]:
    """Return the biases of the input's products and of the hidden state's, by gate."""
    directions, gates, hidden, _ = recurrent_weight.shape
    stated = layer.integer("hidden_size", hidden)
    require(stated == hidden, f"hidden_size={stated} is not the size of its weights")
    both = np.zeros((directions, 2, gates, hidden), np.float32)
    if layer.optional(3) is not None:
        both = floats(layer.constant(3, "biases")).reshape(both.shape)
    return both[:, 0], both[:, 1]


def _run(layer: OnnxLayer, op: ops.Recurrent, given: InputWeights) -> list[Value]:
    """Apply the layer. Unless its `layout` is 1, its tensors have the batch after the steps."""
    is_batch_first = layer.flag("layout")

    def swapped(x: Value) -> Value:
        return x if is_batch_first else transpose(x, (1, 0, 2))

    x = swapped(layer.x)
    if layer.optional(4) is not None:
        require_whole_sequences(layer.constant(4, "sequence lengths"), x.shape[1])
    initial = [layer.optional(5 + index) for index in range(op.states)]
    y, *last = recur(op, x, given, [None if state is None else swapped(state) for state in initial])
    return [y if is_batch_first else transpose(y, (1, 2, 0, 3)), *map(swapped, last)]


def _lstm(layer: OnnxLayer, given: InputWeights, recurrent_weight: Array) -> list[Value]:
    require(not layer.flag("input_forget"), "input_forget is not supported")
    if layer.optional(_PEEPHOLES) is not None:
        require(not layer.constant(_PEEPHOLES, "peepholes").any(), "peepholes are not supported")
    op = ops.LSTM(recurrent_weight, _backward(layer, [b"sigmoid", b"tanh", b"tanh"]))
    return _run(layer, op, given)


def _float_lstm(layer: OnnxLayer) -> list[Value]:
    weight, recurrent_weight = (by_gate(layer.constant(at, "weights"), 4) for at in (1, 2))
    given = InputWeights(weight, np.add(*_biases(layer, recurrent_weight)))
    return _lstm(layer, given, recurrent_weight)


def _dynamic_lstm(layer: OnnxLayer) -> list[Value]:
    """Import an LSTM with 8-bit weights. Unlike in ONNX Runtime, the hidden state stays float."""

    def dequantised(at: int, scale_at: int) -> tuple[Array, Array]:
        """Return weights, which are stored transposed, and a scale for each of their rows."""
        stored = floats(layer.constant(at, "weights")).transpose(0, 2, 1)
        scale, zero = (
            floats(layer.constant(index, "scale")).reshape(len(stored), -1, 1)
            for index in (scale_at, scale_at + 1)
        )
        scales = np.broadcast_to(scale[..., 0], stored.shape[:2])
        return by_gate((stored - zero) * scale, 4), by_gate(scales, 4)

    weight, scales = dequantised(1, scale_at=8)
    recurrent_weight, _ = dequantised(2, scale_at=10)
    bias = np.add(*_biases(layer, recurrent_weight))
    return _lstm(layer, InputWeights(weight, bias, scales, is_dynamic=True), recurrent_weight)


def _gru(layer: OnnxLayer) -> list[Value]:
    weight, recurrent_weight = (by_gate(layer.constant(at, "weights"), 3) for at in (1, 2))
    input_bias, recurrent_bias = _biases(layer, recurrent_weight)
    bias = input_bias + recurrent_bias
    candidate_bias = None
    if layer.flag("linear_before_reset"):
        candidate_bias = recurrent_bias[:, 2]
        bias[:, 2] = input_bias[:, 2]
    op = ops.GRU(recurrent_weight, _backward(layer, [b"sigmoid", b"tanh"]), candidate_bias)
    return _run(layer, op, InputWeights(weight, bias))


IMPORTERS: dict[str, Importer] = {
    "GRU": _gru,
    "LSTM": _float_lstm,
    "com.microsoft.DynamicQuantizeLSTM": _dynamic_lstm,
}
