"""Host operators that choose by the data: ONNX's of opset 20."""

from collections.abc import Callable

import numpy as np

from engine.graph.host.arithmetic import Operator
from engine.graph.ops import Array
from engine.graph.ops.selection import top_k
from engine.graph.suppression import suppress


def _place_of(best: Callable[..., Array]) -> Operator:
    def apply(x: Array, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Array:
        if select_last_index:
            return x.shape[axis] - 1 - apply(np.flip(x, axis), axis, keepdims)
        return best(x, axis, keepdims=bool(keepdims))

    return apply


def _top_k(x: Array, k: Array, axis: int = -1, largest: int = 1, sorted: int = 1) -> list[Array]:
    return list(top_k(x, int(k.item()), axis, bool(largest)))


def _suppression(
    boxes: Array, scores: Array, *limits: Array | None, center_point_box: int = 0
) -> Array:
    given = {i: x.item() for i, x in enumerate(limits) if x is not None and x.size}
    most = given.get(0, 0)
    overlap = given.get(1, 0.0)
    floor = given.get(2, -np.inf)
    selected = []
    for item, category in np.argwhere((scores > floor).any(axis=2)).tolist():
        score = scores[item, category]
        order = np.flatnonzero(score > floor)
        order = order[np.argsort(-score[order], kind="stable")]
        first, second = np.split(boxes[item].take(order, 0), 2, axis=-1)
        if center_point_box:
            first, second = first - second / 2, first + second / 2
        corners = np.hstack([np.minimum(first, second), np.maximum(first, second)])
        kept = suppress(corners, order * 0, overlap, most=max(most, 0))
        selected += [(item, category, order[place]) for place in kept]
    return np.array(selected, np.int64).reshape(-1, 3)


OPERATORS: dict[str, Operator] = {
    "ArgMax": _place_of(np.argmax),
    "ArgMin": _place_of(np.argmin),
    "Compress": lambda x, condition, axis=None: np.compress(condition, x, axis),
    "NonMaxSuppression": _suppression,
    "NonZero": lambda x: np.argwhere(x).T,
    "TopK": _top_k,
}
