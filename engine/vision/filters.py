"""A definition of custom kernels alone is an image filter: its output is shown as a picture."""

import numpy as np

from engine.graph.ops import Array
from engine.model import Model


def gives_picture(model: Model) -> bool:
    graph = model.graph
    alone = 0 < len(graph.custom) == len(graph.nodes)
    shape = graph.shapes[graph.outputs[0]]
    return alone and model.head.kind == "raw" and len(shape) == 4 and shape[1] in (1, 3)


def as_picture(output: Array, model: Model) -> Array:
    """The first item as RGB bytes. Preprocessing is undone, so a copy gives the picture back."""
    settings, planes = model.preprocessing, output[0]
    scale, mean, std = (
        np.array(values if len(values) == len(planes) else np.mean(values), np.float32, ndmin=3).T
        for values in (settings.scale, settings.mean, settings.std)
    )
    with np.errstate(all="ignore"):
        levels = np.nan_to_num((planes * std + mean) / scale, copy=False)
    planes = levels.clip(0, 255, out=levels).round(out=levels).astype(np.uint8)
    order = (0, 0, 0) if len(planes) == 1 else (2, 1, 0) if settings.channels == "bgr" else range(3)
    return np.dstack([planes[channel] for channel in order])
