"""LSTM and GRU layers: a dense layer for all steps at once, and then the recurrence."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from engine.formats.importing.operators.linear import gemm, with_dynamic_quantisation
from engine.formats.importing.operators.movement import concat, take
from engine.formats.importing.values import Symbol, Value, apply_all, binary, floats, reshape
from engine.graph import ops
from engine.graph.ops import Array, show
from engine.graph.ops.base import require

DIRECTIONS = {"forward": (False,), "reverse": (True,), "bidirectional": (False, True)}
"""Whether each direction runs backward, by the names that ONNX and OpenVINO share."""


class InputWeights(NamedTuple):
    """What a recurrent layer applies to each step's input, with the operator's order of gates."""

    weight: Array
    """The weights as directions x gates x hidden x inputs."""
    bias: Array
    """The sum of all biases that the gates get, as directions x gates x hidden."""
    scales: Array | None = None
    """If the weights are quantised, their scales, which broadcast against the bias."""
    is_dynamic: bool = False
    """Whether the input is quantised at run time."""


def by_gate(array: Array, gates: int) -> Array:
    """Split the second axis of weights or biases, which holds one gate after another."""
    require(array.ndim > 1 and array.shape[1] % gates == 0, f"its weights do not fit {gates} gates")
    return floats(array).reshape(len(array), gates, -1, *array.shape[2:])


def require_whole_sequences(lengths: Array, steps: int) -> None:
    require((lengths == steps).all(), "sequences that are shorter than its input are not supported")


def recur(
    op: ops.Recurrent, x: Value, given: InputWeights, initial: Sequence[Value | None]
) -> list[Value]:
    """Run a layer over batch x steps x inputs.

    Return the hidden states as batch x steps x directions x hidden, and then each last state as
    batch x directions x hidden. `initial` has states of that shape, or None for zeros.
    """
    require(x.ndim == 3, f"it needs a batch of sequences, but its input is {show(x.shape)}")
    batch, steps, _ = x.shape
    directions, gates, hidden = given.bias.shape
    products = reshape(_input_products(x, given), (batch, steps, directions, gates, hidden))
    zeros = np.zeros((batch, directions, hidden), np.float32)
    y, *others = apply_all(op, products, *(zeros if state is None else state for state in initial))
    last_steps = []
    for direction, is_backward in enumerate(op.backward):
        step = 0 if is_backward else steps - 1
        last_steps.append(take(y, {1: range(step, step + 1), 2: range(direction, direction + 1)}))
    return [y, reshape(concat(last_steps, 2), zeros.shape), *others]


def _input_products(x: Value, given: InputWeights) -> Value:
    matrix = given.weight.reshape(given.bias.size, -1)
    bias = given.bias.ravel()
    # Our own exports have their products in a layer before, and an identity matrix here.
    if (
        np.count_nonzero(matrix) == len(matrix) == matrix.shape[1]
        and (matrix.diagonal() == 1).all()
    ):
        return binary("add", x, bias) if bias.any() else x
    scales = None if given.scales is None else np.broadcast_to(given.scales, given.bias.shape)
    y = gemm(x, matrix.T, bias, scales=scales)
    return with_dynamic_quantisation(y) if given.is_dynamic and isinstance(y, Symbol) else y
