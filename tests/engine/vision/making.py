"""Small models, pictures and results for the tests of `engine.vision`."""

import numpy as np
from PIL import Image

from engine.graph import GraphBuilder
from engine.graph.ops import Expand, Reduce, Reshape
from engine.input_settings import Preprocessing
from engine.model import Model
from engine.output_settings import Head
from engine.vision.inputs.sources import Source, kind_of
from engine.vision.parts import Boxes, Classes
from engine.vision.predictions import Prediction
from engine.vision.results import Result

RED, GREY = (255, 0, 0), (128, 128, 128)


def graph_of(input_shape, *output_shapes):
    """A graph with these shapes, whose values mean nothing."""
    builder = GraphBuilder()
    x = builder.input("x", input_shape)
    mean = builder.add("mean", Reduce("mean", tuple(range(len(input_shape)))), x)
    mean = builder.add("scalar", Reshape((1,)), mean)
    return builder.build(
        [builder.add(f"y{n}", Expand(shape), mean) for n, shape in enumerate(output_shapes)]
    )


def model_of(input_shape=(1, 3, 32, 32), *output_shapes, head=None, **preprocessing):
    graph = graph_of(input_shape, *output_shapes or [(1, 3)])
    return Model("test", graph, Preprocessing(**preprocessing), head or Head())


def red_corner():
    """60x40, grey, with a red square of 16 pixels at the top left."""
    picture = np.full((40, 60, 3), GREY, np.uint8)
    picture[:16, :16] = RED
    return picture


def save(path, picture=None, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(red_corner() if picture is None else picture).save(path, **options)
    return path


def save_oriented(path, orientation, upright):
    """A picture as a camera would store it with this EXIF orientation."""
    turned = upright.transpose(1, 0, 2)
    stored = (
        upright, upright[:, ::-1], upright[::-1, ::-1], upright[::-1],
        turned, turned[::-1], turned[::-1, ::-1], turned[:, ::-1],
    )[orientation - 1]  # fmt: skip
    exif = Image.Exif()
    exif[0x0112] = orientation
    return save(path, np.ascontiguousarray(stored), exif=exif, quality=98, subsampling=0)


def save_video(path, frames, codec="FFV1"):
    """Frame n is 64x48, with a red of 4n."""
    import cv2

    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*codec), 10, (64, 48))
    for number in range(frames):
        writer.write(np.full((48, 64, 3), (0, 0, 4 * number), np.uint8))
    writer.release()
    return path


def result_of(path, labels, *found, number=None, origin=None):
    """A result for a 60x40 picture. Each of `found` is (index, score) or (index, score, box)."""
    indices, scores, *boxes = map(np.array, zip(*found, strict=True))
    part = (
        Boxes(labels, indices, scores, boxes[0], (60, 40))
        if boxes
        else Classes(labels, indices, scores)
    )
    prediction = Prediction((part,))
    return Result(Source(path, kind_of(path), number, origin), (60, 40), prediction)
