"""The elementwise layers at the end of a kernel, as OpenCL C."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from engine.graph import Node
from engine.graph.ops import Unary
from engine.kernels.tensor import Tensor

# {0} and {1} are the inputs, {a} and {b} alpha and beta. The functions are in functions.cl.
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
# The parts of quantising: a code's real value, the nearest step between two bounds, its code,
# and its entry in a table.
CODING = {
    "decode": "({0} - {1}) * {2}",
    "mad": "MAD({0}, {1}, {2})",
    "nearest": "nearest(clamped({0}, {1}, {2}))",
    "encode": "quantised_bits(clamped({0}, {1}, {2}), {3})",
    "recode": "quantised_bits({0}, 0.0f)",
    "look up": "table_lookup(table, quantised_bits(clamped({0}, {1}, {2}), -{1}))",
}
SMALL_POWERS = {2.0: "{0} * {0}", 3.0: "{0} * {0} * {0}"}

SLOW = ("sigmoid", "silu", "hardswish", "gelu", "gelu_tanh", "mish", "erf", "exp", "tanh")


def literal(value: float) -> str:
    """A float in OpenCL C. Infinities become the largest float, as fast math allows none."""
    if math.isnan(value):
        return "NAN"
    largest = float(np.finfo(np.float32).max)
    return f"({float(np.float32(min(max(value, -largest), largest))):.9e}f)"


def float_bits(value: float) -> int:
    largest = float(np.finfo(np.float32).max)
    return int(np.float32(np.clip(value, -largest, largest) + 0.0).view(np.int32))


@dataclass(frozen=True)
class Epilogue:
    """Statements that turn `v0` and the operands into `v{len(lines)}`."""

    statements: tuple[str, ...] = ()
    kinds: tuple[str, ...] = ()
    operands: tuple[Tensor, ...] = ()
    """Each is broadcast to the output's shape."""
    scalars: tuple[float, ...] = ()
    """Those of a quantised layer come as sizes, so that layers with other scales share a build."""
    table: tuple[float, ...] = ()
    """What a run of slow layers gives for each step of the grid before it."""

    @classmethod
    def of(
        cls,
        value: str,
        links: Sequence[Node],
        operands: Mapping[str, Tensor | float],
        table: Sequence[float] = (),
    ) -> "Epilogue":
        tensors = {name: t for name, t in operands.items() if isinstance(t, Tensor)}
        numbers = {name: x for name, x in operands.items() if not isinstance(x, Tensor)}
        names = {value: "v0"} | {name: f"o{index}" for index, name in enumerate(tensors)}
        passed = numbers if any(link.op.kind in CODING for link in links) else {}
        names |= {name: f"(vec){literal(number)}" for name, number in numbers.items()}
        names |= {name: f"(vec)n{index}" for index, name in enumerate(passed)}
        lines = []
        for index, link in enumerate(links, 1):
            op, template = link.op, (EXPRESSIONS | CODING)[link.op.kind]
            if op.kind == "pow":
                template = SMALL_POWERS.get(numbers.get(link.inputs[1], 0.0), template)
            a, b = (op.alpha, op.beta) if isinstance(op, Unary) else (0.0, 0.0)
            inputs = (names[name] for name in link.inputs)
            lines.append(f"vec v{index} = {template.format(*inputs, a=literal(a), b=literal(b))};")
            names[link.output] = f"v{index}"
        kinds = tuple(link.op.kind for link in links)
        return cls(
            tuple(lines), kinds, tuple(tensors.values()), tuple(passed.values()), tuple(table)
        )

    @property
    def sizes(self) -> dict[str, int]:
        """The bits of its `numbers`."""
        return {f"number{index}": float_bits(x) for index, x in enumerate(self.scalars)}

    @property
    def cost(self) -> int:
        """In simple layers."""
        return sum(6 if kind in (*SLOW, "look up") else 1 for kind in self.kinds)

    def arguments(self, name: str = "epilogue") -> dict[str, Tensor]:
        return {f"{name}{index}": tensor for index, tensor in enumerate(self.operands)}

    def source(self, name: str = "epilogue") -> str:
        """The function `name`, and a macro in capitals that calls it with operands from `FETCH`."""
        parameters = "".join(f", vec o{index}" for index in range(len(self.operands)))
        fetches = "".join(f", FETCH({operand}, p, q)" for operand in self.arguments(name))
        parameters += "".join(f", float n{index}" for index in range(len(self.scalars)))
        fetches += "".join(f", as_float({number})" for number in self.sizes)
        if self.table:
            parameters, fetches = (
                f"{parameters}, global const float* table",
                f"{fetches}, epilogue_table",
            )
        body = "".join(
            f"  {line}\n" for line in (*self.statements, f"return v{len(self.statements)};")
        )
        return (
            f"INLINE vec {name}(vec v0{parameters}) {{\n{body}}}\n"
            f"#define {name.upper()}(v, FETCH, p, q) {name}(v{fetches})\n"
        )
