"""The importer of TFLite's UNIDIRECTIONAL_SEQUENCE_LSTM, which Keras' LSTM layers become.

It may be float, have 8-bit weights, or be wholly quantised. The recurrence is computed in floats
from the real values of the weights. The states are variables of the model, which start at 0 in
every run.
"""

import numpy as np

from engine.formats.importing.operators.recurrent import InputWeights, recur
from engine.formats.importing.values import Value, floats, reshape, transpose
from engine.formats.tflite.layer import Importer, TfliteLayer
from engine.graph import ops
from engine.graph.ops import Array
from engine.graph.ops.base import require

_GATES = (0, 3, 1, 2)
"""TFLite's gates are input, forget, cell and output. These are our operator's among them."""
_TANH = 4
"""The number of tanh among the fused activations."""

# The index of the first input of each kind.
_INPUT_WEIGHTS = 1
_RECURRENT_WEIGHTS = 5
_BIASES = 12
_STATES = 18
_UNSUPPORTED = {"peepholes": (9, 10, 11), "a projection": (16, 17), "layer norms": (20, 21, 22, 23)}


def _stacked(layer: TfliteLayer, first: int) -> Array:
    """Return the four gates' tensors from an input on, with a first axis for the direction."""
    return np.stack([floats(layer.constant(first + gate, "weights")) for gate in _GATES])[None]


def _lstm(layer: TfliteLayer) -> Value:
    for feature, indices in _UNSUPPORTED.items():
        is_absent = all(layer.optional(at) is None or 0 in layer[at].shape for at in indices)
        require(is_absent, f"an LSTM with {feature} is not supported")
    # This option is the cell's activation, so it must not be applied to the result as well.
    activation = layer.take_option("fused_activation_function")
    require(activation == _TANH, "only tanh is supported as its activation")
    layer.option("proj_clip")  # It is for a projection.

    bias = _stacked(layer, _BIASES)
    if layer.tensor(_BIASES).holds_integers:  # A bias has the scale of the sum that it is added to.
        scales = [layer.tensor(0).scale * layer.tensor(_INPUT_WEIGHTS + g).scale for g in _GATES]
        bias = floats(bias * np.array(scales))
    given = InputWeights(_stacked(layer, _INPUT_WEIGHTS), bias)
    op = ops.LSTM(_stacked(layer, _RECURRENT_WEIGHTS), (False,), layer.option("cell_clip", 0.0))

    order = (1, 0, 2) if layer.option("time_major", False) else (0, 1, 2)
    x = transpose(layer.x, order)
    state_shape = x.shape[0], 1, bias.shape[2]
    states = [reshape(layer[_STATES + index], state_shape) for index in range(2)]
    y, *_ = recur(op, x, given, states)
    return transpose(reshape(y, (*y.shape[:2], y.shape[3])), order)


IMPORTERS: dict[str, Importer] = {"UNIDIRECTIONAL_SEQUENCE_LSTM": _lstm}
