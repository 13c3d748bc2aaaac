"""Small detectors with random weights, and plain loops that decode each family."""

import itertools
import math
from dataclasses import dataclass

import numpy as np

from tests.engine.formats.onnx.models import save

WIDTH, HEIGHT = 96, 64


@dataclass
class Design:
    anchors: dict
    """The number of anchors in a cell, by stride."""
    outputs: list
    """The name, the number of values and the activation of each output."""
    decode: object
    """Yields (class, score, box, points) from a table for each output."""
    per_level: bool = False
    batch_axis: bool = True


def build(folder, design, size=f"{HEIGHT},{WIDTH}", activation="Relu"):
    random = np.random.default_rng(0)
    weights = {"dw": np.ones((3, 1, 1, 1), np.float32)}
    lines = [f"d = Conv<group = 3>(x, dw) e = Conv(d, stem) f = {activation}(e)"]
    weights["stem"] = random.normal(size=(8, 3, 1, 1)).astype(np.float32)
    names = []
    for name, width, function in design.outputs:
        weights[f"shape_{name}"] = np.int64([1, -1, width][not design.batch_axis :])
        for stride, count in design.anchors.items():
            at = f"{name}_{stride}"
            weights[f"w{at}"] = random.normal(0, 0.1, (count * width, 8, 1, 1)).astype(np.float32)
            weights[f"b{at}"] = random.normal(0, 1, count * width).astype(np.float32)
            if function == "Relu":  # Boxes without a width or a height would all be dropped.
                weights[f"b{at}"] = abs(weights[f"b{at}"])
            lines.append(
                f"c{at} = Conv<strides = [{stride}, {stride}]>(f, w{at}, b{at})"
                f" t{at} = Transpose<perm = [0, 2, 3, 1]>(c{at})"
                f" r{at} = Reshape(t{at}, shape_{name}) {at} = {function}(r{at})"
            )
        levels = [f"{name}_{stride}" for stride in design.anchors]
        if design.per_level:
            names += levels
        else:
            lines.append(f"{name} = Concat<axis = 1>({', '.join(levels)})")
            names.append(name)
    declared = ", ".join(f"float[] {name}" for name in names)
    return save(folder, f"(float[1,3,{size}] x) => ({declared}) {{ {' '.join(lines)} }}", **weights)


def tables(design, outputs):
    """Join the levels, so that each output has a row for each anchor."""
    return [
        np.concatenate([y.reshape(-1, width) for key, y in outputs.items() if key.startswith(name)])
        for name, width, _ in design.outputs
    ]


def cells(anchors):
    for stride, count in anchors.items():
        columns, rows = math.ceil(WIDTH / stride), math.ceil(HEIGHT / stride)
        for y, x, n in itertools.product(range(rows), range(columns), range(count)):
            yield stride, x, y, columns, rows, n


def by_anchor(anchors, *tables):
    return zip(cells(anchors), *tables, strict=True)


def centred(x, y, w, h):
    return x - w / 2, y - h / 2, x + w / 2, y + h / 2


def logistic(x):
    return 1 / (1 + np.exp(-x))


def mediapipe(anchors, points):
    def decode(regressors, logits):
        for (_, x, y, columns, rows, _), v, s in by_anchor(anchors, regressors, logits):
            at = v.reshape(-1, 2) + np.array(
                [(x + 0.5) / columns * WIDTH, (y + 0.5) / rows * HEIGHT]
            )
            yield 0, logistic(s[0]), centred(*at[0], *v[2:4]), at[2:]

    return Design(anchors, [("a", 4 + 2 * points, "Relu"), ("b", 1, "Identity")], decode)


def scrfd(anchors):
    def decode(scores, boxes, points):
        for (stride, x, y, *_), s, d, p in by_anchor(anchors, scores, boxes, points):
            box = np.array([x - d[0], y - d[1], x + d[2], y + d[3]]) * stride
            yield 0, s[0], box, (p.reshape(5, 2) + np.array([x, y])) * stride

    outputs = [("a", 1, "Sigmoid"), ("b", 4, "Relu"), ("c", 10, "Identity")]
    return Design(anchors, outputs, decode, per_level=True, batch_axis=False)


def retinaface():
    sides = {8: (16, 32), 16: (64, 128), 32: (256, 512)}
    anchors = dict.fromkeys(sides, 2)

    def decode(boxes, scores, points):
        for (stride, x, y, *_, n), v, s, p in by_anchor(anchors, boxes, scores, points):
            side, centre = sides[stride][n], np.array([x + 0.5, y + 0.5]) * stride
            box = centred(*(centre + v[:2] * 0.1 * side), *(side * np.exp(v[2:] * 0.2)))
            yield 1, s[1], box, centre + p.reshape(5, 2) * 0.1 * side

    return Design(
        anchors, [("a", 4, "Identity"), ("b", 2, "Softmax"), ("c", 10, "Identity")], decode
    )


def picodet():
    anchors = dict.fromkeys((8, 16, 32, 64), 1)

    def decode(scores, bins):
        for (stride, x, y, *_), s, v in by_anchor(anchors, scores, bins):
            weights = np.exp(v.reshape(4, 8))
            d = (weights * np.arange(8)).sum(1) / weights.sum(1)
            box = (np.array([x - d[0], y - d[1], x + d[2], y + d[3]]) + 0.5) * stride
            yield s.argmax(), s.max(), box, ()

    # With 32 classes, only the values tell the scores from the bins, which come first here.
    outputs = [("a", 32, "Identity"), ("b", 32, "Sigmoid")]
    return Design(anchors, outputs, lambda bins, scores: decode(scores, bins), per_level=True)


def tensorflow_ssd():
    anchors = {16: 3, **dict.fromkeys((32, 64, 128, 256, 512), 6)}
    scales = dict(zip((*anchors, 1024), (0.2, 0.35, 0.5, 0.65, 0.8, 0.95, 1), strict=True))

    def decode(boxes, logits):
        for (stride, x, y, columns, rows, n), v, s in by_anchor(anchors, boxes, logits):
            scale = scales[stride]
            specs = [(scale, aspect) for aspect in (1, 2, 0.5, 3, 1 / 3)]
            specs.append((math.sqrt(scale * scales[2 * stride]), 1))
            scale, aspect = ([(0.1, 1), (scale, 2), (scale, 0.5)] if stride == 16 else specs)[n]
            w, h = scale * aspect**0.5 * HEIGHT, scale / aspect**0.5 * HEIGHT
            cx, cy = (x + 0.5) / columns * WIDTH + v[1] / 10 * w, (y + 0.5) / rows * HEIGHT
            box = centred(cx, cy + v[0] / 10 * h, w * math.exp(v[3] / 5), h * math.exp(v[2] / 5))
            yield s[1:].argmax() + 1, logistic(s[1:].max()), box, ()

    return Design(anchors, [("a", 4, "Identity"), ("b", 5, "Identity")], decode)


def efficientdet_lite():
    anchors = dict.fromkeys((8, 16, 32, 64, 128), 9)

    def decode(scores, boxes):
        for (_, x, y, columns, rows, n), s, v in by_anchor(anchors, scores, boxes):
            step_x, step_y = WIDTH / columns, HEIGHT / rows
            scale, aspect = 3 * 2 ** (n // 3 / 3), (1, 2, 0.5)[n % 3] ** 0.5
            w, h = scale * step_x * aspect, scale * step_y / aspect
            centre = (x + 0.5) * step_x + v[1] * w, (y + 0.5) * step_y + v[0] * h
            yield s.argmax(), s.max(), centred(*centre, w * math.exp(v[3]), h * math.exp(v[2])), ()

    return Design(anchors, [("a", 3, "Sigmoid"), ("b", 4, "Identity")], decode)


def tiny_yolov2():
    sizes = (1.08, 1.19), (3.42, 4.41), (6.63, 11.38), (9.42, 5.11), (16.62, 10.52)

    def decode(grid):
        for (_, x, y, *_, n), v in by_anchor({32: 5}, grid):
            box = centred(x + logistic(v[0]), y + logistic(v[1]), *(np.exp(v[2:4]) * sizes[n]))
            score = logistic(v[4]) * np.exp(v[5:].max()) / np.exp(v[5:]).sum()
            yield v[5:].argmax(), score, np.array(box) * 32, ()

    return Design({32: 5}, [("a", 25, "Identity")], decode)


DESIGNS = {
    "blazeface": mediapipe({4: 1}, 6),
    "blazepose": mediapipe({8: 2, 16: 2, 32: 6}, 4),
    "palm-256": mediapipe({8: 2, 16: 2, 32: 6}, 7),
    "scrfd": scrfd({8: 2, 16: 2, 32: 2}),
    "retinaface": retinaface(),
    "picodet": picodet(),
    "ssd-mobilenet": tensorflow_ssd(),
    "efficientdet-lite": efficientdet_lite(),
    "yolov2-tiny-voc": tiny_yolov2(),
}
