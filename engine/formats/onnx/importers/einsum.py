"""Einsum, as sums, transposes and matrix products."""

import math
from collections.abc import Sequence

from engine.formats.importing.values import Value, apply, binary, reshape, transpose
from engine.formats.onnx.importers.linear import product
from engine.formats.onnx.layer import Importer, Layer
from engine.graph import ops
from engine.graph.ops.base import require

_UNNAMED = "01234567"
"""Letters for the axes that `...` stands for, counted from the last."""


def _einsum(n: Layer) -> Value:
    left, arrow, right = n.attributes["equation"].decode().replace(" ", "").partition("->")
    operands = [
        (x, term.replace("...", _UNNAMED[: x.ndim + 3 - len(term)][::-1]))
        for x, term in zip(n.all(), left.split(","), strict=True)
    ]
    for x, term in operands:
        require(len(term) == x.ndim, f"'{term}' does not fit a tensor of {x.ndim} axes")
        require(len(set(term)) == len(term), "diagonals are not supported")
    letters = "".join(term for _, term in operands)
    unnamed = "".join(digit for digit in reversed(_UNNAMED) if digit in letters)
    once = sorted(letter for letter in letters if letters.count(letter) == 1 and letter.isalpha())
    goal = right.replace("...", unnamed) if arrow else unnamed + "".join(once)
    y, term = operands.pop(0)
    while operands:
        other = operands.pop(0)
        y, term = _contracted((y, term), other, goal + "".join(each for _, each in operands))
    y, term = _summed(y, term, goal)
    return _ordered(y, term, goal)


def _summed(x: Value, term: str, needed: str) -> tuple[Value, str]:
    axes = tuple(axis for axis, letter in enumerate(term) if letter not in needed)
    kept = "".join(letter for letter in term if letter in needed)
    return apply(ops.Reduce("sum", axes, keep=False), x) if axes else x, kept


def _ordered(x: Value, term: str, goal: Sequence[str]) -> Value:
    return transpose(x, [term.index(letter) for letter in goal])


def _contracted(
    first: tuple[Value, str], second: tuple[Value, str], needed: str
) -> tuple[Value, str]:
    (a, left), (b, right) = _summed(*first, needed + second[1]), _summed(*second, needed + first[1])
    shared = [letter for letter in left if letter in right and letter in needed]
    summed = [letter for letter in left if letter not in needed]
    rows, columns = [c for c in left if c not in right], [c for c in right if c not in left]
    a, b = _ordered(a, left, shared + rows + summed), _ordered(b, right, shared + summed + columns)
    leading, depth = len(shared), len(summed)
    down, across = a.shape[leading : a.ndim - depth], b.shape[leading + depth :]
    a = reshape(a, (*a.shape[:leading], math.prod(down), math.prod(a.shape[a.ndim - depth :])))
    b = reshape(
        b, (*b.shape[:leading], math.prod(b.shape[leading : leading + depth]), math.prod(across))
    )
    y = product(a, b) if summed else binary("mul", a, b)
    return reshape(y, (*y.shape[:leading], *down, *across)), "".join(shared + rows + columns)


IMPORTERS: dict[str, Importer] = {"Einsum": _einsum}
