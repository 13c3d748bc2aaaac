"""Tiny models and pictures for pipelines, whose right answers follow from how they are made."""

import numpy as np
import onnx

from tests.engine.formats.onnx import models

COLOURS = "red", "green", "blue"
SIZE = 16
"""The width and height of every model's input."""
_IMAGE = f"float[1,3,{SIZE},{SIZE}] x"
_MEAN = "pooled = GlobalAveragePool(x)  mean = Flatten(pooled)"


def _define(folder, name, graph, output, more="", **weights):
    onnx.save(models.parse(graph, **weights), folder / f"{name}.onnx")
    (path := folder / f"{name}.toml").write_text(
        f'name = "{name}"\nnetwork = "{name}.onnx"\n'
        '[input]\nresize = "stretch"\nfilter = "bilinear"\nchannels = "rgb"\n'
        f"scale = {1 / 255}\nmean = 0\nstd = 1\n[output]\n{output}\n{more}"
    )
    return path


def colours(folder, more=""):
    """A classifier whose logits are ten times the mean red, green and blue, from 0 to 1."""
    graph = f"({_IMAGE}) => (float[1,3] y) {{ {_MEAN}  y = MatMul(mean, gain) }}"
    output = f'head = "classify"\nprobabilities = false\nlabels = {list(COLOURS)}'
    return _define(folder, "colours", graph, output, more, gain=10 * np.eye(3, dtype=np.float32))


def colour_scores(pixels):
    """What `colours` gives for a crop, but for the rounding of its resizing."""
    weights = np.exp(10 * pixels.mean(axis=(0, 1)) / 255)
    return weights / weights.sum()


def centroids(folder):
    """A model whose landmarks are the centres of red, green and blue. A missing one gives NaN."""
    graph = f"""({_IMAGE}) => (float[1,6] y) {{
        planes = Reshape(x, flat)  sums = MatMul(planes, grid)  masses = MatMul(planes, ones)
        centres = Div(sums, masses)  y = Flatten(centres) }}"""
    rows, columns = np.mgrid[:SIZE, :SIZE].reshape(2, -1) + 0.5
    grid = np.column_stack([columns, rows]).astype(np.float32)
    output = 'head = "landmarks"\nkeypoints = [3, 2]\nbox_units = "pixels"'
    flat = np.array([1, 3, SIZE * SIZE])
    return _define(
        folder, "centroids", graph, output, flat=flat, grid=grid, ones=np.ones_like(grid)
    )


def detector(folder, boxes, more="", name="fixed"):
    """A detector that always finds these boxes, in fractions, best first.

    They are of the classes `even` and `odd` in turn.
    """
    count = len(boxes)
    scores = np.zeros((count, 2), np.float32)
    scores[range(count), np.arange(count) % 2] = np.linspace(0.9, 0.5, count)
    graph = f"""({_IMAGE}) => (float[1,{count},4] boxes, float[1,{count},2] scores) {{ {_MEAN}
        a = Gemm(mean, no_boxes, corners)  boxes = Reshape(a, box_shape)
        b = Gemm(mean, no_scores, chances)  scores = Reshape(b, score_shape) }}"""
    output = (
        'head = "boxes-scores"\nbox_units = "shares"\nbox_format = "corners"\n'
        'background = "none"\nlabels = ["even", "odd"]'
    )
    return _define(
        folder, name, graph, output, more,
        no_boxes=np.zeros((3, 4 * count), np.float32), corners=np.float32(boxes).ravel(),
        no_scores=np.zeros((3, 2 * count), np.float32), chances=scores.ravel(),
        box_shape=np.array([1, count, 4]), score_shape=np.array([1, count, 2]),
    )  # fmt: skip


def patches(columns, rows, cell=40):
    """A picture of squares on black that are red, green and blue in turn, and their boxes."""
    picture = np.zeros((rows * cell, columns * cell, 3), np.uint8)
    boxes = []
    for number in range(rows * columns):
        top, left = (cell * place + cell // 4 for place in divmod(number, columns))
        picture[top : top + cell // 2, left : left + cell // 2, number % 3] = 255 - 5 * number
        boxes.append((left, top, left + cell // 2, top + cell // 2))
    return picture, np.array(boxes)


def fractions(boxes, picture):
    return np.divide(boxes, picture.shape[1::-1] * 2)
