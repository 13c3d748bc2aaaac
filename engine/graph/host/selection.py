"""Host operators that select according to the data. They follow ONNX's opset 20."""

from collections.abc import Callable

import numpy as np

from engine.graph.host.arithmetic import Operator
from engine.graph.ops import Array
from engine.graph.ops.selection import top_k
from engine.graph.suppression import select_per_class


def _index_of(best: Callable[..., Array]) -> Operator:
    def apply(x: Array, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Array:
        if select_last_index:
            return x.shape[axis] - 1 - apply(np.flip(x, axis), axis, keepdims)
        return best(x, axis, keepdims=bool(keepdims))

    return apply


def _top_k(x: Array, k: Array, axis: int = -1, largest: int = 1) -> list[Array]:
    return list(top_k(x, int(k.item()), axis, bool(largest)))


def _non_max_suppression(
    boxes: Array,
    scores: Array,
    max_per_class: Array | None = None,
    iou_threshold: Array | None = None,
    score_threshold: Array | None = None,
    center_point_box: int = 0,
) -> Array:
    """Return a row of batch index, class and box index for each box, however many there are."""
    if center_point_box:
        centres, sizes = np.split(boxes, 2, axis=-1)
        boxes = np.concatenate([centres - sizes / 2, centres + sizes / 2], axis=-1)
    limits = (
        _number(iou_threshold, 0.0),
        _number(score_threshold, -np.inf),
        int(_number(max_per_class, 0)),
    )
    rows = [np.empty((0, 3), np.int64)]
    for item in range(len(boxes)):
        classes, indices = select_per_class(boxes[item], scores[item], *limits)
        rows.append(np.column_stack([np.full_like(classes, item), classes, indices]))
    return np.concatenate(rows)


def _number(given: Array | None, default: float) -> float:
    return given.item() if given is not None and given.size else default


OPERATORS: dict[str, Operator] = {
    "ArgMax": _index_of(np.argmax),
    "ArgMin": _index_of(np.argmin),
    "Compress": lambda x, condition, axis=None: np.compress(condition, x, axis),
    "NonMaxSuppression": _non_max_suppression,
    "NonZero": lambda x: np.argwhere(x).T,
    "TopK": _top_k,
}
