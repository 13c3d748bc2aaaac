"""Generate the OpenCL C of an epilogue: the elementwise layers that are fused to a kernel's end."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from engine.graph import Node
from engine.graph.ops import Array, Unary
from engine.kernels import sources
from engine.kernels.constant import padded
from engine.kernels.tensor import Tensor

# The expression for each kind of layer. {0} and {1} are its inputs, and {a} and {b} are its alpha
# and beta. The functions that OpenCL C lacks are in functions.cl.
EXPRESSIONS = {
    "identity": "{0}",
    "relu": "at_least({0}, 0.0f)",
    "relu6": "between({0}, 0.0f, 6.0f)",
    "clip": "between({0}, {a}, {b})",
    "leakyrelu": "{0} > 0.0f ? {0} : {a} * {0}",
    "elu": "{0} > 0.0f ? {0} : {a} * expm1(at_most({0}, 0.0f))",
    "selu": "{b} * ({0} > 0.0f ? {0} : {a} * expm1(at_most({0}, 0.0f)))",
    "celu": "{0} > 0.0f ? {0} : {a} * expm1(at_most({0}, 0.0f) / {a})",
    "sigmoid": "times_sigmoid(1.0f, {0})",
    "hardsigmoid": "between({a} * {0} + {b}, 0.0f, 1.0f)",
    "silu": "times_sigmoid({0}, {0})",
    "hardswish": "{0} * between({0} * (1.0f / 6.0f) + 0.5f, 0.0f, 1.0f)",
    "tanh": "tanh(between({0}, -10.0f, 10.0f))",
    "softplus": "at_least({0}, 0.0f) + log1p(bounded_exp(-fabs({0})))",
    "softsign": "{0} / (1.0f + fabs({0}))",
    "mish": "mish({0})",
    "erf": "quick_erf({0})",
    "gelu": "quick_gelu({0})",
    "gelu_tanh": "times_sigmoid({0}, {0} * (1.59576912f + 0.0713548163f * {0} * {0}))",
    "exp": "exp({0})",
    "log": "log({0})",
    "sqrt": "sqrt({0})",
    "reciprocal": "1.0f / {0}",
    "sin": "sin({0})",
    "cos": "cos({0})",
    "neg": "-{0}",
    "abs": "fabs({0})",
    "sign": "sign({0})",
    "floor": "floor({0})",
    "ceil": "ceil({0})",
    "round": "rint({0})",
    "trunc": "trunc({0})",
    "add": "{0} + {1}",
    "sub": "{0} - {1}",
    "mul": "{0} * {1}",
    "div": "{0} / {1}",
    "pow": "pow({0}, {1})",
    "mod": "fmod({0}, {1}) + (fmod({0}, {1}) * sign({1}) < 0.0f ? {1} : (vec)0.0f)",
    "fmod": "fmod({0}, {1})",
    "max": "at_least({0}, {1})",
    "min": "at_most({0}, {1})",
    "prelu": "{0} > 0.0f ? {0} : {1} * {0}",
    "greater": "{0} > {1} ? (vec)1.0f : (vec)0.0f",
    "equal": "{0} == {1} ? (vec)1.0f : (vec)0.0f",
    "keep": "{1} != 0.0f ? {0} : (vec)0.0f",
}
# The operations that quantisation.py generates, with their inputs.
QUANTISATION_EXPRESSIONS = {
    "dequantise": "({0} - {1}) * {2}",  # value, zero point, scale
    "mad": "MAD({0}, {1}, {2})",  # factor, factor, addend
    "round_clamped": "nearest(clamped({0}, {1}, {2}))",  # value, low, high
    "quantise": "quantised_bits(clamped({0}, {1}, {2}), {3})",  # value, low, high, zero point
    "copy_quantised": "quantised_bits({0}, 0.0f)",  # value
    # value, low, high
    "lookup": "table_lookup(table, quantised_bits(clamped({0}, {1}, {2}), -{1}))",
    "byte_lookup": "byte_lookup(table, quantised_bits(clamped({0}, {1}, {2}), -{1}))",
}
_SMALL_POWERS = {2.0: "{0} * {0}", 3.0: "{0} * {0} * {0}"}

EXPENSIVE_KINDS = (
    "sigmoid", "silu", "hardswish", "gelu", "gelu_tanh", "mish", "erf", "exp", "tanh",
)  # fmt: skip
_EXPENSIVE_COST = 6
"""An expensive layer or a table lookup costs as much as this many additions. It is an estimate."""

_LARGEST_FLOAT = float(np.finfo(np.float32).max)


def literal(value: float) -> str:
    """Return a float as OpenCL C. Infinities become the largest float, as fast math has none."""
    if math.isnan(value):
        return "NAN"
    finite = min(max(value, -_LARGEST_FLOAT), _LARGEST_FLOAT)
    return f"({float(np.float32(finite)):.9e}f)"


def float_bits(value: float) -> int:
    """Return the bits of a float as an integer, so that it can be passed among a launch's sizes."""
    finite = np.clip(value, -_LARGEST_FLOAT, _LARGEST_FLOAT) + 0.0  # Adding turns -0.0 into 0.0.
    return int(np.float32(finite).view(np.int32))


@dataclass(frozen=True)
class Epilogue:
    """Statements that compute a result from the operator's value `v0` and from operands.

    Statement N defines the vector `vN`, and the last of those is the result.
    """

    statements: tuple[str, ...] = ()
    kinds: tuple[str, ...] = ()
    """The kind of layer behind each statement."""
    operands: tuple[Tensor, ...] = ()
    """The other tensors that it reads, as `o0`, `o1` and so on. Each has the output's shape."""
    scalars: tuple[float, ...] = ()
    """The numbers that it reads at run time, as `n0`, `n1` and so on.

    Only an epilogue with quantisation has them, so that layers with different scales share a
    build. Any other has its numbers as literals.
    """
    lookup_table: tuple[float, ...] = ()
    """The result of a run of expensive layers for each quantised value that can enter it."""

    @classmethod
    def of(
        cls,
        value: str,
        layers: Sequence[Node],
        operands: Mapping[str, Tensor | float],
        lookup_table: Sequence[float] = (),
    ) -> "Epilogue":
        """Translate layers that read the tensor named `value`, the operands and one another."""
        tensors = {name: x for name, x in operands.items() if isinstance(x, Tensor)}
        numbers = {name: x for name, x in operands.items() if not isinstance(x, Tensor)}
        kinds = tuple(layer.op.kind for layer in layers)
        has_quantisation = any(kind in QUANTISATION_EXPRESSIONS for kind in kinds)

        c_names = {value: "v0"}
        c_names |= {name: f"o{index}" for index, name in enumerate(tensors)}
        for index, (name, number) in enumerate(numbers.items()):
            c_names[name] = f"(vec)n{index}" if has_quantisation else f"(vec){literal(number)}"

        statements = []
        for index, layer in enumerate(layers, 1):
            op = layer.op
            template = (EXPRESSIONS | QUANTISATION_EXPRESSIONS)[op.kind]
            if op.kind == "pow":
                template = _SMALL_POWERS.get(numbers.get(layer.inputs[1], 0.0), template)
            alpha, beta = (op.alpha, op.beta) if isinstance(op, Unary) else (0.0, 0.0)
            inputs = (c_names[name] for name in layer.inputs)
            expression = template.format(*inputs, a=literal(alpha), b=literal(beta))
            statements.append(f"vec v{index} = {expression};")
            c_names[layer.output] = f"v{index}"
        scalars = tuple(numbers.values()) if has_quantisation else ()
        return cls(tuple(statements), kinds, tuple(tensors.values()), scalars, tuple(lookup_table))

    @property
    def sizes(self) -> dict[str, int]:
        """The bits of the scalars, which a launch passes among its sizes."""
        return {f"scalar{index}": float_bits(x) for index, x in enumerate(self.scalars)}

    @property
    def cost(self) -> int:
        """The work for one vector, in units of one cheap layer such as an addition."""
        expensive = (*EXPENSIVE_KINDS, "lookup", "byte_lookup")
        return sum(_EXPENSIVE_COST if kind in expensive else 1 for kind in self.kinds)

    @property
    def table(self) -> Array:
        """The argument `epilogue_table`. A table of bytes has four of them in each float."""
        if "byte_lookup" not in self.kinds:
            return np.array(self.lookup_table, np.float32)
        return padded(np.array(self.lookup_table, np.uint8), (256,)).view(np.float32)

    def arguments(self, name: str = "epilogue") -> dict[str, Tensor]:
        """Return the operands under the names that they have as a kernel's arguments."""
        return {f"{name}{index}": tensor for index, tensor in enumerate(self.operands)}

    def source(self, name: str = "epilogue") -> str:
        """Return the function `name`, and a macro of that name in capitals that calls it.

        The macro is `NAME(v, FETCH, p, q)`. It reads each operand with `FETCH(operand, p, q)`.
        """
        parameters = ["vec v0"]
        call_arguments = ["v"]
        for index, operand in enumerate(self.arguments(name)):
            parameters.append(f"vec o{index}")
            call_arguments.append(f"FETCH({operand}, p, q)")
        for index, scalar in enumerate(self.sizes):
            parameters.append(f"float n{index}")
            call_arguments.append(f"as_float({scalar})")
        if self.lookup_table:
            parameters.append("global const float* table")
            call_arguments.append("epilogue_table")
        lines = (*self.statements, f"return v{len(self.statements)};")
        body = "".join(f"  {line}\n" for line in lines)
        helpers = sources.kernel_text("byte_table") if "byte_lookup" in self.kinds else ""
        return (
            f"{helpers}INLINE vec {name}({', '.join(parameters)}) {{\n{body}}}\n"
            f"#define {name.upper()}(v, FETCH, p, q) {name}({', '.join(call_arguments)})\n"
        )
