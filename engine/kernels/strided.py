"""Index arithmetic for kernels that take tensors of any rank and strides."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from engine.kernels.tensor import Tensor


@dataclass(frozen=True)
class Axis:
    """One loop of a kernel: its length, and each tensor's stride along it, by the tensor's name."""

    length: int
    strides: Mapping[str, int]


def axes_of(tensors: Mapping[str, Tensor], axes: Iterable[int]) -> list[Axis]:
    """Return loops for these axes of equally shaped tensors, from the outermost to the innermost.

    Axes of length 1 are dropped. Two axes become one loop if every tensor is evenly spaced across
    both.
    """
    shape = next(iter(tensors.values())).shape
    merged: list[Axis] = []
    for index in axes:
        axis = Axis(shape[index], {name: t.strides[index] for name, t in tensors.items()})
        if axis.length == 1:
            continue
        if merged and all(
            merged[-1].strides[n] == s * axis.length for n, s in axis.strides.items()
        ):
            axis = Axis(merged.pop().length * axis.length, axis.strides)
        merged.append(axis)
    return merged


def single(tensors: Iterable[str]) -> Axis:
    """Return a loop of one iteration, for tensors that have no axis to loop over."""
    return Axis(1, dict.fromkeys(tensors, 0))


def count(axes: Iterable[Axis]) -> int:
    return math.prod(axis.length for axis in axes)


def locate(
    space: str, axes: list[Axis], tensors: Iterable[str]
) -> tuple[dict[str, int | str], dict[str, int]]:
    """Return the macros and sizes that turn a flat index over `axes` into each tensor's offset.

    For the tensor `x` and the space `row`, a kernel writes `x_row(i)`.
    """
    sizes = {f"{space}_length{n}": axis.length for n, axis in enumerate(axes)}
    indices = {}
    rest = "(uint)(i)"
    for n in reversed(range(len(axes))):
        indices[n] = f"(int)({rest} % {space}_length{n})" if n else f"(int)({rest})"
        rest += f" / {space}_length{n}"
    macros: dict[str, int | str] = {}
    for name in tensors:
        sizes |= {f"{name}_{space}{n}": axis.strides[name] for n, axis in enumerate(axes)}
        terms = (f"{index} * {name}_{space}{n}" for n, index in indices.items())
        macros[f"{name}_{space}(i)"] = f"({' + '.join(terms) or 0})"
    return macros, sizes


def lane_sizes(
    tensors: Mapping[str, Tensor], along: Axis, others: list[Axis], lanes: int
) -> dict[str, int]:
    """Return `NAME_stride` and `NAME_aligned`, which common.cl's READ and WRITE need.

    A vector's lanes run `along` one axis, and `others` are the remaining loops.
    """
    sizes: dict[str, int] = {}
    for name, tensor in tensors.items():
        starts = (tensor.offset, *(axis.strides[name] for axis in others))
        aligned = along.strides[name] == 1 and all(start % lanes == 0 for start in starts)
        sizes |= {f"{name}_stride": along.strides[name], f"{name}_aligned": int(aligned)}
    return sizes
