"""Operators whose output elements each depend on one element of every input. They can be fused."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from engine.errors import ModelError
from engine.graph.ops.base import Array, Op, Shape, require, show
from engine.graph.types import FLOAT, INT32, TensorType


def _sigmoid(x: Array) -> Array:
    return np.exp(-np.logaddexp(0, -x))


def _erf(x: Array) -> Array:
    return np.vectorize(math.erf, otypes=[x.dtype])(x)


def _elu(x: Array, alpha: float) -> Array:
    return np.where(x > 0, x, alpha * np.expm1(np.minimum(x, 0)))


UNARY: dict[str, Callable[[Array, float, float], Array]] = {
    "identity": lambda x, a, b: x,
    "relu": lambda x, a, b: np.maximum(x, 0),
    "relu6": lambda x, a, b: np.clip(x, 0, 6),
    "clip": lambda x, a, b: np.minimum(np.maximum(x, a), b),
    "leakyrelu": lambda x, a, b: np.where(x > 0, x, a * x),
    "elu": lambda x, a, b: _elu(x, a),
    "selu": lambda x, a, b: b * _elu(x, a),
    "celu": lambda x, a, b: np.where(x > 0, x, a * np.expm1(np.minimum(x, 0) / a)),
    "sigmoid": lambda x, a, b: _sigmoid(x),
    "hardsigmoid": lambda x, a, b: np.clip(a * x + b, 0, 1),
    "silu": lambda x, a, b: x * _sigmoid(x),
    "hardswish": lambda x, a, b: x * np.clip(x / 6 + 0.5, 0, 1),
    "tanh": lambda x, a, b: np.tanh(x),
    "softplus": lambda x, a, b: np.logaddexp(0, x),
    "softsign": lambda x, a, b: x / (1 + np.abs(x)),
    "mish": lambda x, a, b: x * np.tanh(np.logaddexp(0, x)),
    "erf": lambda x, a, b: _erf(x),
    "gelu": lambda x, a, b: x / 2 * (1 + _erf(x / math.sqrt(2))),
    "gelu_tanh": lambda x, a, b: x / 2 * (1 + np.tanh(0.7978845608 * (x + 0.044715 * x**3))),
    "exp": lambda x, a, b: np.exp(x),
    "log": lambda x, a, b: np.log(x),
    "sqrt": lambda x, a, b: np.sqrt(x),
    "reciprocal": lambda x, a, b: 1 / x,
    "sin": lambda x, a, b: np.sin(x),
    "cos": lambda x, a, b: np.cos(x),
    "neg": lambda x, a, b: -x,
    "abs": lambda x, a, b: np.abs(x),
    "sign": lambda x, a, b: np.sign(x),
    "floor": lambda x, a, b: np.floor(x),
    "ceil": lambda x, a, b: np.ceil(x),
    "round": lambda x, a, b: np.rint(x),
    "trunc": lambda x, a, b: np.trunc(x),
}
_KEEP_INTEGERS = ("neg", "abs", "sign")
"""The unary functions that turn integers into integers."""

BINARY: dict[str, Callable[[Array, Array], Array]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "pow": np.power,
    "mod": np.mod,
    "fmod": np.fmod,
    "max": np.maximum,
    "min": np.minimum,
    "prelu": lambda x, slope: np.where(x > 0, x, slope * x),
    "greater": lambda a, b: (a > b).astype(a.dtype),
    "equal": lambda a, b: (a == b).astype(a.dtype),
    "keep": lambda x, mask: np.where(mask != 0, x, 0),
}


@dataclass(frozen=True, eq=False)
class Unary(Op):
    """Applies a function in `UNARY`. `alpha` and `beta` are its ONNX attributes, or a clip's
    bounds.
    """

    function: str
    alpha: float = 0.0
    beta: float = 0.0

    @property
    def kind(self) -> str:
        return self.function

    @property
    def exact_inputs(self) -> tuple[int, ...]:
        return (0,) if self.function in ("floor", "ceil", "round", "trunc", "sin", "cos") else ()

    def shape(self, *inputs: Shape) -> Shape:
        (x,) = inputs
        return x

    def types(self, *inputs: TensorType) -> tuple[TensorType, ...]:
        if self.function == "identity" or (self.function in _KEEP_INTEGERS and inputs == (INT32,)):
            return inputs
        return (INT32 if self.function == "trunc" else FLOAT,)

    def reference(self, *inputs: Array) -> Array:
        return UNARY[self.function](inputs[0], self.alpha, self.beta)


@dataclass(frozen=True, eq=False)
class Binary(Op):
    """Applies a function in `BINARY` to two tensors, which broadcast as in NumPy."""

    function: str

    @property
    def kind(self) -> str:
        return self.function

    @property
    def exact_inputs(self) -> tuple[int, ...]:
        return (0, 1) if self.function in ("mod", "fmod") else ()

    def shape(self, *inputs: Shape) -> Shape:
        a, b = inputs
        try:
            return np.broadcast_shapes(a, b)
        except ValueError:
            raise ModelError(f"its inputs differ in shape: {show(a)} and {show(b)}") from None

    def types(self, *inputs: TensorType) -> tuple[TensorType, ...]:
        if self.function == "keep":
            return (inputs[0].dequantised,)
        closed = self.function in ("add", "sub", "mul", "mod", "fmod", "max", "min")
        is_integer = closed and inputs == (INT32, INT32)
        return (INT32 if is_integer else FLOAT,)

    def reference(self, *inputs: Array) -> Array:
        return BINARY[self.function](*inputs)


@dataclass(frozen=True, eq=False)
class BatchNorm(Op):
    """Batch normalisation at inference, over axis 1."""

    gamma: Array
    beta: Array
    mean: Array
    variance: Array
    eps: float = 1e-5

    @property
    def parameters(self) -> int:
        return 4 * self.gamma.size

    def affine(self) -> tuple[Array, Array]:
        """Return the factor and the shift that it applies to each channel."""
        factor = self.gamma / np.sqrt(self.variance.astype(np.float64) + self.eps)
        return factor.astype(np.float32), (self.beta - self.mean * factor).astype(np.float32)

    def shape(self, *inputs: Shape) -> Shape:
        (x,) = inputs
        fits = all(a.shape == x[1:2] for a in (self.gamma, self.beta, self.mean, self.variance))
        problem = f"it has {self.gamma.size} channels, but its input is {show(x)}"
        require(len(x) > 1 and fits, problem)
        return x

    def flops(self, *inputs: Shape) -> int:
        return 2 * math.prod(inputs[0])

    def reference(self, *inputs: Array) -> Array:
        x = np.moveaxis(inputs[0], 1, -1)
        y = (x - self.mean) / np.sqrt(self.variance + self.eps) * self.gamma + self.beta
        return np.moveaxis(y, -1, 1)
