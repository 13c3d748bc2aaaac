"""Darknet's detection sections. Each makes its input an output, which the head then decodes."""

from engine.formats.darknet.net import Net
from engine.graph import ops
from engine.output_settings import Anchors, Cells


def yolo(net: Net) -> None:
    section = net.section
    sizes = _anchor_sizes(net)
    mask = section.integers("mask") or list(range(len(sizes)))
    if not all(0 <= index < len(sizes) for index in mask):
        raise section.error(f"mask={section.values['mask']} reaches past {len(sizes)} anchors")
    betas = {"greedynms": 0.6, "diounms": section.number("beta_nms", 0.6)}
    net.nms_beta = betas.get(section.text("nms_kind", "default"))
    used = tuple(sizes[index] for index in mask)
    _emit(net, Anchors(used, section.number("scale_x_y", 1.0), section.flag("new_coords")))


def region(net: Net) -> None:
    """Add a YOLOv2 output, whose anchors are measured in cells and not in pixels."""
    (_, height, width) = net.image(net.input)
    (_, rows, columns) = net.image(net.previous)
    sizes = tuple((w * width / columns, h * height / rows) for w, h in _anchor_sizes(net))
    _emit(net, Anchors(sizes, softmax=net.section.flag("softmax")))


def detection(net: Net) -> None:
    """Add a YOLOv1 output."""
    section = net.section
    x = net.flatten(net.previous)
    classes = section.integer("classes", 1)
    boxes = section.integer("num", 1)
    cells = section.integer("side", 7) ** 2
    length = net.shape(x)[1]
    needed = cells * (classes + 5 * boxes)
    if length != needed:
        raise section.error(f"side, classes and num need {needed} inputs, but it gets {length}")
    if section.flag("softmax"):
        scores = net.add(ops.Slice((range(1), range(cells * classes))), x, step="classes")
        scores = net.add(ops.Softmax((2,)), net.reshape(scores, cells, classes), step="softmax")
        rest = net.add(ops.Slice((range(1), range(cells * classes, length))), x, step="boxes")
        x = net.add(ops.Concat(1), net.flatten(scores), rest)
    net.outputs.append(x)
    net.cells = Cells("darknet", classes, boxes, squared=section.flag("sqrt"))


def _anchor_sizes(net: Net) -> list[tuple[float, float]]:
    count = net.section.integer("num", 1, most=1000)
    numbers = net.section.numbers("anchors") or [0.5] * 2 * count
    if len(numbers) < 2 * count and "mask" not in net.section.values:
        raise net.section.error(f"num={count} needs {2 * count} numbers in anchors")
    return list(zip(numbers[::2], numbers[1::2], strict=False))[:count]


def _emit(net: Net, anchors: Anchors) -> None:
    """Make the previous layer an output, after checking that its channels suit the anchors."""
    classes = net.section.integer("classes", 20)
    count = len(anchors.sizes)
    channels = net.image(net.previous)[0]
    if channels != count * (5 + classes):
        needs = f"{count} anchors and classes={classes} need filters={count * (5 + classes)}"
        raise net.section.error(f"{needs} in the layer before, which has {channels}")
    net.outputs.append(net.previous)
    net.anchors.append(anchors)
