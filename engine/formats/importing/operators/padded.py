"""Tensors whose length depends on the data, held at their greatest possible length.

The device needs fixed shapes. So the rows that exist come first, and padding follows them. The
padding holds copies of other rows or what layers compute from those, and must never reach a result.
"""

from dataclasses import dataclass

import numpy as np

from engine.formats.importing.operators.detection import suppress
from engine.formats.importing.operators.elementwise import logical_not, where
from engine.formats.importing.operators.indexing import gather
from engine.formats.importing.operators.movement import part
from engine.formats.importing.operators.reductions import reduce_axes
from engine.formats.importing.values import LARGEST, Symbol, Value, apply_all, binary, reshape
from engine.graph import ops
from engine.graph.ops.base import require

_MAX_SCATTERED_PAIRS = 2**25
"""A scatter compares every row with every update."""


@dataclass(frozen=True, eq=False)
class Length:
    """The real length of a padded tensor."""

    axis: int
    count: Value
    """A scalar that is computed at run time."""


def real_rows(x: Value, length: Length) -> Value:
    """Return 1 for each real row of `x` and 0 for its padding, shaped to broadcast against it."""
    positions = np.arange(x.shape[length.axis]).reshape(-1, *[1] * (x.ndim - length.axis - 1))
    return binary("greater", length.count, positions)


def with_repeated_padding(x: Value, length: Length) -> Value:
    """Replace the padding with the first row, so that it changes no maximum or minimum."""
    return where(real_rows(x, length), x, part(x, 0, 1, length.axis))


def non_zero(x: Value, length: Length | None) -> tuple[Value, Value]:
    """Return the indices at which a vector is not 0, as 1 x its length, and their number."""
    require(x.ndim == 1, "before other layers, it takes only a vector")
    if length:
        x = binary("keep", x, real_rows(x, length))
    indices, count = apply_all(ops.NonZeroIndices(), reshape(x, (1, *x.shape)))
    return indices, reshape(count, ())


def suppress_padded(
    op: ops.NonMaxSuppression, boxes: Value, scores: Value, length: Length | None
) -> tuple[Value, Value]:
    """Return the indices of the boxes that one image and class keep, and their number."""
    if length:
        scores = where(real_rows(scores, length), scores, np.array(-LARGEST, np.float32))
    found = suppress(op, boxes, scores)
    return reshape(found.indices, (op.max_boxes,)), reshape(found.total, ())


def scatter_rows(x: Value, rows: Value, updates: Value, length: Length | None) -> Value:
    """Replace the rows of `x` that a vector of computed indices names. `length` is the vector's."""
    pairs = x.shape[0] * rows.shape[0]
    require(pairs <= _MAX_SCATTERED_PAIRS, "it has too many rows to run before other layers")
    is_target = binary("equal", np.arange(x.shape[0])[:, None], rows)
    if length:
        is_target = binary("keep", is_target, real_rows(rows, length))
    # Updates are numbered from 1, so that 0 means none. Of several for one row, the last counts.
    numbers = binary("keep", np.arange(1, rows.shape[0] + 1), is_target)
    sources = reduce_axes("max", numbers, (1,), keep=False)
    is_updated = reshape(binary("greater", sources, 0), (x.shape[0], *[1] * (x.ndim - 1)))
    updated = binary("keep", gather(updates, binary("sub", sources, 1), axis=0), is_updated)
    if not isinstance(x, Symbol) and not x.any():
        return updated
    return binary("add", updated, binary("keep", x, logical_not(is_updated)))
