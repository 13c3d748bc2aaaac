"""Einstein summation, as sums, transposes and matrix products."""

import math
from collections.abc import Sequence

from engine.formats.importing.operators.linear import matmul
from engine.formats.importing.values import Value, apply, binary, reshape, transpose
from engine.graph import ops
from engine.graph.ops.base import require

_UNNAMED = "01234567"
"""The letters for the axes that `...` stands for, counted from the last axis."""

Term = tuple[Value, str]
"""A tensor with a letter for each of its axes."""


def einsum(equation: str, *inputs: Value) -> Value:
    left, arrow, right = equation.replace(" ", "").partition("->")
    terms = [
        (x, letters.replace("...", _UNNAMED[: x.ndim + len("...") - len(letters)][::-1]))
        for x, letters in zip(inputs, left.split(","), strict=True)
    ]
    for x, letters in terms:
        require(len(letters) == x.ndim, f"'{letters}' does not fit a tensor of {x.ndim} axes")
        require(len(set(letters)) == len(letters), "diagonals are not supported")
    used = "".join(letters for _, letters in terms)
    unnamed = "".join(digit for digit in reversed(_UNNAMED) if digit in used)
    used_once = sorted(letter for letter in used if used.count(letter) == 1 and letter.isalpha())
    output = right.replace("...", unnamed) if arrow else unnamed + "".join(used_once)
    result = terms.pop(0)
    while terms:
        other = terms.pop(0)
        result = _contracted(result, other, output + "".join(letters for _, letters in terms))
    return _ordered(*_summed(*result, output), output)


def _summed(x: Value, letters: str, needed: str) -> Term:
    """Sum over the axes whose letters are not needed."""
    axes = tuple(axis for axis, letter in enumerate(letters) if letter not in needed)
    kept = "".join(letter for letter in letters if letter in needed)
    return apply(ops.Reduce("sum", axes, keep=False), x) if axes else x, kept


def _ordered(x: Value, letters: str, order: Sequence[str]) -> Value:
    return transpose(x, [letters.index(letter) for letter in order])


def _contracted(first: Term, second: Term, needed: str) -> Term:
    """Multiply two terms, and sum over the letters that are not needed afterwards."""
    a, left = _summed(*first, needed + second[1])
    b, right = _summed(*second, needed + first[1])
    batch = [letter for letter in left if letter in right and letter in needed]
    summed = [letter for letter in left if letter not in needed]
    rows = [letter for letter in left if letter not in right]
    columns = [letter for letter in right if letter not in left]
    a = _ordered(a, left, batch + rows + summed)
    b = _ordered(b, right, batch + summed + columns)
    leading = len(batch)
    row_shape = a.shape[leading : leading + len(rows)]
    column_shape = b.shape[leading + len(summed) :]
    a_depth = math.prod(a.shape[leading + len(rows) :])
    b_depth = math.prod(b.shape[leading : leading + len(summed)])
    a = reshape(a, (*a.shape[:leading], math.prod(row_shape), a_depth))
    b = reshape(b, (*b.shape[:leading], b_depth, math.prod(column_shape)))
    y = matmul(a, b) if summed else binary("mul", a, b)
    y = reshape(y, (*y.shape[:leading], *row_shape, *column_shape))
    return y, "".join(batch + rows + columns)
