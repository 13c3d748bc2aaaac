"""The recurrent part of an LSTM or a GRU.

The products of a layer's inputs with its input weights do not depend on the state, so a dense layer
computes them for all steps at once. These operators take those products, with the biases added.
"""

import math
from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from engine.graph.ops.base import Array, Op, Shape, require, show
from engine.graph.types import FLOAT, TensorType


@dataclass(frozen=True, eq=False)
class Recurrent(Op):
    """Runs one or two directions over a sequence.

    Its first input is batch x steps x directions x gates x hidden. The others are the initial
    states, each batch x directions x hidden. Its first output is the hidden state after each step,
    batch x steps x directions x hidden.
    """

    weight: Array
    """The weights of the hidden state, as directions x gates x hidden outputs x hidden inputs."""
    backward: tuple[bool, ...]
    """Whether each direction starts at the last step."""

    gates: ClassVar[int]
    states: ClassVar[int]

    @property
    def parameters(self) -> int:
        return self.weight.size

    def shape(self, *inputs: Shape) -> Shape:
        x, *states = inputs
        directions = len(self.backward)
        hidden = self.weight.shape[-1]
        fits = self.weight.shape == (directions, self.gates, hidden, hidden)
        require(fits, f"its recurrent weights of {show(self.weight.shape)} do not fit together")
        fits = len(x) == 5 and x[2:] == self.weight.shape[:3]
        require(fits, f"its recurrent weights do not fit its input of {show(x)}")
        fits = states == [(x[0], directions, hidden)] * self.states
        require(fits, f"its initial states must be {x[0]}x{directions}x{hidden}")
        return x[0], x[1], directions, hidden

    def flops(self, *inputs: Shape) -> int:
        return 2 * math.prod(inputs[0][:2]) * self.weight.size

    def reference(self, *inputs: Array) -> Array:
        return self.references(*inputs)[0]

    def references(self, *inputs: Array) -> tuple[Array, ...]:
        x, *initial = inputs
        y = np.empty(self.shape(*(each.shape for each in inputs)), x.dtype)
        final = [np.empty(each.shape, x.dtype) for each in initial]
        for direction, is_backward in enumerate(self.backward):
            states = [each[:, direction] for each in initial]
            for step in range(x.shape[1])[:: -1 if is_backward else 1]:
                states = self._step(direction, x[:, step, direction].transpose(1, 0, 2), *states)
                y[:, step, direction] = states[0]
            for tensor, state in zip(final, states, strict=True):
                tensor[:, direction] = state
        return y, *final[1:]

    @abstractmethod
    def _step(self, direction: int, x: Array, *states: Array) -> list[Array]:
        """Return the next states. `x` is gates x batch x hidden."""


@dataclass(frozen=True, eq=False)
class LSTM(Recurrent):
    """Its gates are input, output, forget and cell. Its second output is the last cell state."""

    cell_clip: float = 0.0
    """If it is not 0, the cell state is clipped to this magnitude after each step."""

    gates: ClassVar[int] = 4
    states: ClassVar[int] = 2

    def shapes(self, *inputs: Shape) -> tuple[Shape, ...]:
        return self.shape(*inputs), inputs[2]

    def types(self, *inputs: TensorType) -> tuple[TensorType, ...]:
        return FLOAT, FLOAT

    def _step(self, direction: int, x: Array, *states: Array) -> list[Array]:
        hidden, cell = states
        entry, exit_, forget, candidate = x + hidden @ self.weight[direction].transpose(0, 2, 1)
        cell = _sigmoid(forget) * cell + _sigmoid(entry) * np.tanh(candidate)
        if self.cell_clip:
            cell = cell.clip(-self.cell_clip, self.cell_clip)
        return [_sigmoid(exit_) * np.tanh(cell), cell]


@dataclass(frozen=True, eq=False)
class GRU(Recurrent):
    """Its gates are update, reset and candidate."""

    candidate_bias: Array | None = None
    """If it is set, the reset gate multiplies the candidate's product plus this bias.

    That is PyTorch's form, and ONNX's `linear_before_reset`. Otherwise the gate multiplies the
    hidden state before the product. The bias is directions x hidden.
    """

    gates: ClassVar[int] = 3
    states: ClassVar[int] = 1

    def _step(self, direction: int, x: Array, *states: Array) -> list[Array]:
        (hidden,) = states
        weight = self.weight[direction].transpose(0, 2, 1)
        update, reset = _sigmoid(x[:2] + hidden @ weight[:2])
        if self.candidate_bias is None:
            product = (reset * hidden) @ weight[2]
        else:
            product = reset * (hidden @ weight[2] + self.candidate_bias[direction])
        return [(1 - update) * np.tanh(x[2] + product) + update * hidden]


def _sigmoid(x: Array) -> Array:
    return 0.5 + 0.5 * np.tanh(x / 2)
