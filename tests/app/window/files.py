"""Small models and inputs whose right answers are plain to see."""

import numpy as np
from PIL import Image

COLOURS = {"red": (200, 20, 20), "green": (20, 200, 20), "blue": (20, 20, 200)}

_DEFINITION = """format = 1
layers = [{{ type = "globalavg" }}, {{ type = "dense", units = 3 }}]
[input]
shape = [3, 16, 16]
resize = "stretch"
scale = "1/255"
mean = 0
std = 1
[output]
head = "classify"
{labels}
"""


def definition(path, labelled=True):
    """A classifier of a picture's mean colour. Without weights it is timing only."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(_DEFINITION.format(labels=f"labels = {list(COLOURS)}" * labelled))
    return path


def weights(path, shift=0):
    """Weights that name the strongest channel, or the one `shift` places after it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    matrix = np.roll(10 * np.eye(3), shift, axis=0)
    np.concatenate([matrix.ravel(), np.zeros(3)]).astype(np.float32).tofile(path)
    return path


def classifier(folder, name="colours", shift=0):
    weights(folder / f"{name}.bin", shift)
    return definition(folder / f"{name}.toml")


def picture(path, colour, size=(40, 30)):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", size, COLOURS.get(colour, colour)).save(path)
    return path


def pictures(folder, count):
    """Red, green and blue in turn, each with its colour in its name."""
    names = [list(COLOURS)[n % 3] for n in range(count)]
    return [picture(folder / f"{n:05}-{name}.png", name) for n, name in enumerate(names)]


def dim_set(folder):
    """Class folders with six dark images and one wrong label. Return those mistakes' paths."""
    for name, colour in COLOURS.items():
        for number in range(8):
            picture(folder / name / f"{number}.png", tuple(c + 5 * number for c in colour))
    dim = [picture(folder / "red" / f"dim{n}.png", (8, 8, 12 + n)) for n in range(6)]
    return [picture(folder / "red" / "mislabelled.png", (20, 250, 20)), *dim]


def video(path, frames, fps):
    """A third of it is red, then green, then blue."""
    import cv2

    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"MJPG"), fps, (64, 48))
    for n in range(frames):
        writer.write(np.full((48, 64, 3), list(COLOURS.values())[3 * n // frames][::-1], np.uint8))
    writer.release()
    return path


def segmenter(path):
    """An ONNX model of any input size whose four output channels are 0.3, red, green and blue."""
    import onnx
    from onnx import helper, numpy_helper

    kernel = np.eye(4, 3, -1, np.float32).reshape(4, 3, 1, 1)
    constants = {"kernel": kernel, "bias": np.float32([0.3, 0, 0, 0])}
    graph = helper.make_graph(
        [helper.make_node("Conv", ["image", *constants], ["mask"])],
        "segmenter",
        [helper.make_tensor_value_info("image", onnx.TensorProto.FLOAT, [1, 3, "h", "w"])],
        [helper.make_tensor_value_info("mask", onnx.TensorProto.FLOAT, [1, 4, "h", "w"])],
        [numpy_helper.from_array(array, name) for name, array in constants.items()],
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)]), path)
    return path
