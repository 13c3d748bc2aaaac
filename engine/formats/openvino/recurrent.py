"""Importers of OpenVINO's LSTMSequence and GRUSequence."""

from engine.formats.importing.operators.recurrent import (
    DIRECTIONS,
    InputWeights,
    by_gate,
    recur,
    require_whole_sequences,
)
from engine.formats.importing.values import Value, transpose
from engine.formats.openvino.layer import Importer, IrLayer
from engine.graph import ops
from engine.graph.ops.base import require

_LSTM_GATES = [1, 3, 0, 2]
"""OpenVINO's gates are forget, input, cell and output. These are our operator's among them."""


def _backward(layer: IrLayer, activations: str) -> tuple[bool, ...]:
    """Return the layer's directions, after checking that it has the usual activations."""
    stated = layer.text("activations", activations).replace(" ", "")
    require(stated == activations, "only its default activations are supported")
    layer.attributes.ignore("activations_alpha", "activations_beta")  # The defaults take none.
    require(not layer.number("clip"), "clip is not supported")
    return DIRECTIONS[layer.choice("direction", *DIRECTIONS)]


def _run(layer: IrLayer, op: ops.Recurrent, given: InputWeights) -> list[Value]:
    hidden = op.weight.shape[-1]
    require(layer.integer("hidden_size", hidden) == hidden, "hidden_size does not fit its weights")
    require_whole_sequences(layer.constant(1 + op.states, "sequence lengths"), layer.x.shape[1])
    y, *last = recur(op, layer.x, given, [layer[1 + index] for index in range(op.states)])
    return [transpose(y, (0, 2, 1, 3)), *last]


def _lstm(layer: IrLayer) -> list[Value]:
    weight, recurrent_weight, bias = (
        by_gate(layer.constant(at, "weights"), 4)[:, _LSTM_GATES] for at in (4, 5, 6)
    )
    op = ops.LSTM(recurrent_weight, _backward(layer, "sigmoid,tanh,tanh"))
    return _run(layer, op, InputWeights(weight, bias))


def _gru(layer: IrLayer) -> list[Value]:
    weight, recurrent_weight = (by_gate(layer.constant(at, "weights"), 3) for at in (3, 4))
    resets_product = layer.flag("linear_before_reset")
    bias = by_gate(layer.constant(5, "biases"), 4 if resets_product else 3)
    candidate_bias = bias[:, 3] if resets_product else None
    op = ops.GRU(recurrent_weight, _backward(layer, "sigmoid,tanh"), candidate_bias)
    return _run(layer, op, InputWeights(weight, bias[:, :3]))


IMPORTERS: dict[str, Importer] = {"GRUSequence": _gru, "LSTMSequence": _lstm}
