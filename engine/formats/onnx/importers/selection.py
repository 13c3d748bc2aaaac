"""Choosing by the data in the middle of a network, and arithmetic on the indices that it gives."""

import math

import numpy as np

from engine.formats.importing.values import Symbol, Value, apply, apply_all, binary, reshape
from engine.formats.onnx.layer import Importer, Layer
from engine.graph import ops
from engine.graph.ops.base import require


def _top_k(n: Layer) -> list[Value]:
    assert isinstance(n.x, Symbol)
    (k,) = n.integers("k", at=1)
    return apply_all(ops.TopK(n.axis(-1), k, bool(n.integer("largest", 1))), n.x)


def _place_of_best(n: Layer, largest: bool) -> Value:
    assert isinstance(n.x, Symbol)
    require(not n.integer("select_last_index", 0), "select_last_index may only end a model")
    axis = n.axis(0)
    _, y = apply_all(ops.TopK(axis, 1, largest), n.x)
    return y if n.integer("keepdims", 1) else reshape(y, y.shape[:axis] + y.shape[axis + 1 :])


def _gather_elements(n: Layer) -> Value:
    x, indices, axis = n.x, n[1], n.axis(0)
    used = tuple(range(x.shape[a] if a == axis else size) for a, size in enumerate(indices.shape))
    x = x if tuple(map(len, used)) == x.shape else apply(ops.Slice(used), x)
    return apply(ops.GatherElements(axis), x, indices)


def gather(x: Value, indices: Value, axis: int, shared: int = 0) -> Value:
    """As Gather. The first `shared` axes are the same in both, as GatherND's batch axes are."""
    if shared < 0:
        shared += indices.ndim
    fits = 0 <= shared <= axis and x.shape[:shared] == indices.shape[:shared]
    require(fits, f"{shared} batch axes do not fit its inputs")
    if not isinstance(indices, Symbol):
        inside = (-x.shape[axis] <= indices) & (indices < x.shape[axis])
        require(inside.all(), f"its indices reach outside {ops.show(x.shape)}")
    before, after = math.prod(x.shape[:axis]), math.prod(x.shape[axis + 1 :])
    batch, count = math.prod(x.shape[:shared]), math.prod(indices.shape[shared:])
    if 1 < batch < before:
        indices_by_batch = reshape(indices, (batch, 1, count))
        flat = apply(ops.Expand((batch, before // batch, count)), indices_by_batch)
        flat = reshape(flat, (before, count, 1))
    else:
        flat = reshape(indices, (batch, count, 1))
    spread = apply(ops.Expand((before, count, after)), flat)
    y = apply(ops.GatherElements(1), reshape(x, (before, x.shape[axis], after)), spread)
    return reshape(y, (*x.shape[:axis], *indices.shape[shared:], *x.shape[axis + 1 :]))


def _gather_nd(n: Layer) -> Value:
    x, indices, shared = n.x, n[1], n.integer("batch_dims", 0)
    lengths = x.shape[shared : shared + indices.shape[-1]]
    require(math.prod(lengths) <= 2**24, "it may choose among 2^24 rows at most")
    wrapped = binary("keep", np.array(lengths), binary("greater", np.array(0), indices))
    steps = np.array([math.prod(lengths[a + 1 :]) for a in range(len(lengths))])
    terms = binary("mul", binary("add", indices, wrapped), steps)
    flat = apply(ops.Reduce("sum", (indices.ndim - 1,), keep=False), terms)
    rows = reshape(x, (*x.shape[:shared], math.prod(lengths), *x.shape[shared + len(lengths) :]))
    return gather(rows, flat, shared, shared)


IMPORTERS: dict[str, Importer] = {
    "ArgMax": lambda n: _place_of_best(n, largest=True),
    "ArgMin": lambda n: _place_of_best(n, largest=False),
    "GatherElements": _gather_elements,
    "GatherND": _gather_nd,
    "Mod": lambda n: binary("fmod" if n.integer("fmod", 0) else "mod", n.x, n[1]),
    "TopK": _top_k,
}
