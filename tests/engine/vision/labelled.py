"""One set of drawn pictures, written in each layout as its tools write it."""

import json

import numpy as np
from PIL import Image

from engine.examples.shapes.images import LABELS, draw_image

SIZE = 160, 120
NAMES = sorted(LABELS, reverse=True)
"""Not the model's order, so that only matching by name scores."""


def draw(folder, count, size=SIZE):
    """Each picture's name, with rows of a class's name and corners. Some truths are off."""
    folder.mkdir(parents=True, exist_ok=True)
    rng, truths = np.random.default_rng(0), {}
    for number in range(count):
        picture, shapes = draw_image(rng, *size)
        Image.fromarray(picture).save(folder / (name := f"p{number}.v1.png"))
        corners = (shapes[:, 1:] + rng.normal(0, 1, (len(shapes), 4))).round().clip(0, size * 2)
        rows = zip(shapes[:, 0].astype(int), corners.tolist(), strict=True)
        truths[name] = [(LABELS[(kind + (rng.random() < 0.1)) % 4], *box) for kind, box in rows]
    return truths


def coco(root, count, crowds=0, size=SIZE):
    truths, annotations = draw(root / "val2017", count, size), []
    for image, rows in enumerate(truths.values()):
        for name, left, top, right, bottom in rows:
            box = [left, top, right - left, bottom - top]
            annotations.append({
                "id": len(annotations) + 1, "image_id": image, "bbox": box, "area": box[2] * box[3],
                "category_id": 3 * NAMES.index(name) + 1, "iscrowd": int(len(annotations) < crowds),
            })  # fmt: skip
    images = [
        {"id": n, "file_name": name, "width": size[0], "height": size[1]}
        for n, name in enumerate(truths)
    ]
    categories = [{"id": 3 * n + 1, "name": name.title()} for n, name in enumerate(NAMES)]
    (file := root / "annotations" / "instances_val2017.json").parent.mkdir()
    file.write_text(
        json.dumps({"images": images, "annotations": annotations, "categories": categories})
    )
    file.with_name("instances_train2017.json").write_text(file.read_text().replace(".png", ".gone"))
    return file


def yolo(root, count):
    """As Roboflow exports it."""
    (root / "valid" / "labels").mkdir(parents=True)
    for name, rows in draw(root / "valid" / "images", count).items():
        lines = []
        for label, *box in rows:
            low, high = np.reshape(box, (2, 2)) / SIZE
            lines.append(" ".join(map(str, [NAMES.index(label), *(low + high) / 2, *(high - low)])))
        (root / "valid" / "labels" / name).with_suffix(".txt").write_bytes(
            "\r\n".join(lines).encode()
        )
    text = f"train: ../train/images\nval: ../valid/images\n\nnc: 4\nnames: {NAMES}\n"
    (file := root / "data.yaml").write_text(text, encoding="utf-8-sig")
    return file


def voc(root, count, difficult=0):
    (root / "Annotations").mkdir(parents=True)
    for name, rows in draw(root / "JPEGImages", count).items():
        objects = "".join(
            f"<object><name>{label}</name><difficult>{int(n < difficult)}</difficult>"
            "<part><name>corner</name><bndbox><xmin>1</xmin></bndbox></part>"
            f"<bndbox><xmin>{left + 1}</xmin><ymin>{top + 1}</ymin><xmax>{right}</xmax>"
            f"<ymax>{bottom}</ymax></bndbox></object>"
            for n, (label, left, top, right, bottom) in enumerate(rows)
        )
        text = f"<annotation><filename>old name.jpg</filename>{objects}</annotation>"
        (file := (root / "Annotations" / name).with_suffix(".xml")).write_text(text)
    return file


def mosaic(seed, columns, rows):
    """A picture of many small shapes, with a row of a class's index and corners for each."""
    rng, truths = np.random.default_rng(seed), []
    width, height = SIZE
    picture = np.zeros((rows * height, columns * width, 3), np.uint8)
    for row, column in np.ndindex(rows, columns):
        top, left = row * height, column * width
        picture[top : top + height, left : left + width], shapes = draw_image(rng, *SIZE)
        truths.append(shapes + np.array([0, left, top, left, top]))
    return picture, np.concatenate(truths)


def mosaics(root, count):
    """A YOLO data set of pictures of 480x360, whose shapes are too small without tiles."""
    for folder in "images", "labels":
        (root / folder).mkdir(parents=True)
    for number in range(count):
        picture, truths = mosaic(number, 3, 3)
        Image.fromarray(picture).save(root / "images" / f"{number}.png", compress_level=1)
        low, high = truths[:, 1:3] / (480, 360), truths[:, 3:] / (480, 360)
        rows = np.column_stack([truths[:, 0], (low + high) / 2, high - low])
        np.savetxt(root / "labels" / f"{number}.txt", rows, "%g")
    (file := root / "data.yaml").write_text(f"val: images\nnames: {list(LABELS)}\n")
    return file


def moving_shapes(path, frames, hidden=()):
    """A video in which shapes drift to the right, and their number. `hidden` frames are blank."""
    import cv2

    picture, shapes = draw_image(np.random.default_rng(1), 320, 240)
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"MJPG"), 10, (320, 240))
    for number in range(frames):
        moved = np.pad(picture, ((0, 0), (number, 0), (0, 0)), "edge")[:, :320, ::-1]
        writer.write(np.full_like(moved, 230) if number in hidden else moved.copy())
    writer.release()
    return path, len(shapes)
