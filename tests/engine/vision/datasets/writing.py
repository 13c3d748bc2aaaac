"""Write one small data set, with a training and a validation subset, as each tool writes it.

The subsets use the same file names and have different boxes, so any mixing shows.
"""

import io
import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

WIDTH, HEIGHT = 40, 20
NAMES = ["star", "circle", "square"]
COUNTS = {"val": 4, "train": 6, "test": 3}


def truth(subset):
    """Return each image's stem with its objects, as a class name and four edges in pixels."""
    shift = {"val": 0, "train": 5, "test": 9}[subset]
    return {
        f"p {n}.v1": [(NAMES[n % 3], 2 + n + shift, 2, 12 + n + shift, 12), ("star", 20, 4, 30, 18)]
        for n in range(COUNTS[subset])
    }


def write(path, content=""):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def _encoded(suffix):
    file = io.BytesIO()
    Image.new("RGB", (WIDTH, HEIGHT)).save(file, Image.registered_extensions()[suffix])
    return file.getvalue()


def image(path):
    return write(path, _encoded(Path(path).suffix.lower()))


def images(folder, subset, prefix="", suffix=".jpg"):
    for stem in truth(subset):
        image(Path(folder, f"{prefix}{stem}{suffix}"))


def yolo_line(name, left, top, right, bottom):
    numbers = (left + right) / 2 / WIDTH, (top + bottom) / 2 / HEIGHT
    numbers += (right - left) / WIDTH, (bottom - top) / HEIGHT
    return " ".join([str(NAMES.index(name)), *(f"{number:.6f}" for number in numbers)])


def yolo(folder, subset, prefix="", suffix=".txt"):
    for stem, objects in truth(subset).items():
        write(Path(folder, prefix + stem + suffix), "\n".join(yolo_line(*o) for o in objects))


def names(path):
    return write(path, "\n".join(NAMES) + "\n")


def data_yaml(path, text):
    return write(path, f"{text}\nnames: {NAMES}\n")


def voc(folder, subset, prefix="", root="annotation"):
    for stem, objects in truth(subset).items():
        elements = "".join(
            f"<object><name>{name}</name><bndbox><xmin>{left + 1}</xmin><ymin>{top + 1}</ymin>"
            f"<xmax>{right}</xmax><ymax>{bottom}</ymax></bndbox></object>"
            for name, left, top, right, bottom in objects
        )
        text = f"<{root}><filename>{prefix}{stem}.jpg</filename>{elements}</annotation>"
        write(Path(folder, f"{prefix}{stem}.xml"), text)


def listing(path, subset, pattern="{}"):
    return write(path, "".join(pattern.format(stem) + "\n" for stem in truth(subset)))


def coco_document(subset, pattern="{}.jpg", first_id=1):
    document = {"images": [], "annotations": []}
    document["categories"] = [{"id": n + 1, "name": name} for n, name in enumerate(NAMES)]
    for number, (stem, objects) in enumerate(truth(subset).items(), first_id):
        entry = {"id": number, "file_name": pattern.format(stem), "width": WIDTH, "height": HEIGHT}
        document["images"].append(entry)
        for name, left, top, right, bottom in objects:
            box = [left, top, right - left, bottom - top]
            entry = {"image_id": number, "category_id": NAMES.index(name) + 1, "bbox": box}
            document["annotations"].append(entry)
    return document


def coco(path, subset, pattern="{}.jpg"):
    return write(path, json.dumps(coco_document(subset, pattern)))


def masks(folder, subset, prefix="", ending=".png", values=(0, 1, 2)):
    """Each mask has the second value in as many columns as its first box's left edge."""
    for stem, objects in truth(subset).items():
        pixels = np.full((HEIGHT, WIDTH), values[0], np.uint8)
        pixels[:, : objects[0][1]] = values[1]
        pixels[:, -1] = values[2]
        Image.fromarray(pixels).save(write(Path(folder, prefix + stem + ending)))


def assert_is(dataset, subset, without=()):
    """Assert that a data set holds exactly a subset's images and truth, under the right names."""
    expected = {stem: rows for stem, rows in truth(subset).items() if stem not in without}
    stems = [item.path.stem[item.path.stem.index("p ") :] for item in dataset.items]
    assert sorted(stems) == list(expected)
    for stem, item in zip(stems, dataset.items, strict=True):
        if dataset.task == "regions":
            assert item.rows[item.classes == 1, 4] == HEIGHT * expected[stem][0][1]
            continue
        assert [dataset.classes[n] for n in item.classes] == [row[0] for row in expected[stem]]
        scale = np.divide((WIDTH, HEIGHT), item.size or (WIDTH, HEIGHT))
        boxes = np.array([row[1:] for row in expected[stem]])
        assert item.rows[:, 1:5] * [*scale, *scale] == pytest.approx(boxes, abs=1e-3)
