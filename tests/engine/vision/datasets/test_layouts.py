"""Each reader takes its format as people save it, or names the real cause."""

import json
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest

from engine.errors import InputError
from engine.vision import read_dataset
from engine.vision.datasets.dataset import Counts
from tests.engine.vision.datasets import writing as w
from tests.engine.vision.datasets.writing import assert_is


def coco_with(change=lambda document: None, encoding="utf-8"):
    w.images("set/images", "val")
    document = w.coco_document("val")
    change(document)
    w.write("set/annotations.json", json.dumps(document).encode(encoding))
    return read_dataset("set")


def each(key, **changes):
    def change(document):
        for entry in document[key]:
            entry |= {k: v(entry) if callable(v) else v for k, v in changes.items()}

    return change


def text_categories(document):
    each("categories", id=lambda entry: entry["name"])(document)
    each("annotations", category_id=lambda entry: w.NAMES[entry["category_id"] - 1])(document)


def polygon_of(entry):
    left, top, width, height = entry["bbox"]
    return [left, top, left + width, top, left + width, top + height]


@pytest.mark.parametrize(
    "change",
    [
        each("images", id=lambda entry: float(entry["id"])),
        each("annotations", image_id=lambda entry: str(entry["image_id"])),
        each("annotations", category_id=lambda entry: float(entry["category_id"])),
        each("annotations", segmentation=None, iscrowd=None, keypoints=[]),
        each("annotations", segmentation=lambda entry: [polygon_of(entry)], bbox=[]),
        each("images", file_name=lambda entry: f"D:\\photos\\{entry['file_name'].upper()}"),
        text_categories,
    ],
)
def test_coco_as_tools_write_it(change):
    dataset = coco_with(change)
    assert_is(dataset, "val")
    assert not dataset.problems


@pytest.mark.parametrize("encoding", ["utf-16", "utf-8-sig"])
def test_coco_in_another_encoding(encoding):
    assert_is(coco_with(encoding=encoding), "val")


def test_a_flat_segmentation_is_one_polygon_and_a_damaged_one_keeps_its_box():
    dataset = coco_with(each("annotations", segmentation=polygon_of))
    assert dataset.items[0].shapes[0].outline[0].tolist() == [[2, 2], [12, 2], [12, 12]]
    dataset = coco_with(each("annotations", segmentation=[[1, 2, 3]]))
    assert_is(dataset, "val")
    assert "8 objects have a damaged segmentation" in dataset.notes[0]


def concatenate(document):
    other = w.coco_document("train", "t{}.jpg")
    for key in other:
        document[key] += other[key]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (concatenate, "repeats 4 image ids, such as 1, 2, 3 and 4"),
        (each("images", file_name="p 0.v1.jpg"), r"repeats 1 file name, such as p 0\.v1\.jpg"),
        (each("categories", id=1), "repeats 1 category id"),
        (each("annotations", iscrowd=1), "8 of the 8 objects have iscrowd = 1"),
        (each("annotations", image_id=99), "no image has its image_id, 99"),
        (each("annotations", category_id=99), "no category has its category_id, 99"),
        (each("annotations", bbox=[1, 2]), "no bbox of four numbers"),
        (lambda document: document["annotations"].clear(), "empty list of 'annotations'"),
        (lambda document: document["images"].clear(), "empty list of 'images'"),
        (lambda document: document.pop("categories"), "no list of 'categories'"),
    ],
)
def test_coco_that_cannot_be_scored_names_the_cause(change, cause):
    with pytest.raises(InputError, match=cause):
        coco_with(change)


def test_crowds_are_counted():
    dataset = coco_with(each("annotations", iscrowd=lambda entry: entry["image_id"] % 2))
    assert "4 of the 8 objects have iscrowd = 1" in dataset.notes[0]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("annotations.json", "", r"annotations\.json is empty"),
        ("Annotations/a.xml", "", r"a\.xml is empty"),
        ("Annotations/a.xml", "<annotation></annotation>", "no object to find"),
        ("Annotations/a.xml", "<annotation><object>", "not well-formed"),
        ("annotations.xml", '<annotations><image name="a.jpg"/></annotations>', "CVAT's own XML"),
        ("images/a.json", '{"shapes": []}', r"no format that is read: images.a\.json"),
        ("labels/a.txt", "", "no object to find"),
        ("labels/a.txt", "0 0,5 0,5 0,1 0,1", "points for decimals"),
        ("labels/a.txt", "0 20 10 8 8", "not fractions"),
        ("labels/a.txt", "0 .5 .5 .1 .1".encode("utf-16"), "not UTF-8"),
        ("labels/b.txt", "0 .5 .5 .1 .1", r"b\.txt is missing"),
        ("labels/a.txt", "0 .5 .5 .2 .2 .45 .5 2 0 0 0", r"kpt_shape: \[2, 3\]"),
        ("labels/a.txt", "0 .5 .5 .2 .2 .45 .5 1 .55 .5 1 .5 .5 1", r"kpt_shape: \[3, 3\]"),
        ("labels/a.txt", "0 .5 .5 .2 .2 .42 .5 .58 .5 .5 .55", r"kpt_shape: \[3, 2\]"),
    ],
)
def test_a_file_that_gives_no_truth_names_the_cause(name, content, cause):
    w.image("set/images/a.jpg")
    file = w.write(f"set/{name}", content)
    for path in "set", file:
        with pytest.raises(InputError, match=cause if path == "set" else file.parent.name):
            read_dataset(path)


def yolo_with(text):
    w.image("set/images/a.jpg")
    w.write("set/labels/a.txt", text)
    return read_dataset("set")


def test_polygons_with_one_box_are_two_objects_and_a_repeated_line_is_one():
    lower = "0 .1 .1 .9 .9 .1 .9\n"
    dataset = yolo_with(lower + "0 .1 .1 .9 .1 .9 .9\n" + lower)
    assert dataset.scope.objects == Counts(2, 1, 0)


def test_regular_polygons_are_not_taken_for_keypoints():
    rng = np.random.default_rng(0)
    for corners in 3, 4, 5, 8, 32:
        angles = np.linspace(0, 2 * np.pi, corners, endpoint=False) + rng.uniform(0, 6, (20, 1))
        circles = np.stack([np.cos(angles), np.sin(angles)], axis=-1)
        points = rng.uniform(0.3, 0.7, (20, 1, 2)) + rng.uniform(0.02, 0.3, (20, 1, 1)) * circles
        lines = ("0 " + " ".join(map(str, polygon.ravel())) for polygon in points)
        assert yolo_with("\n".join(lines)).scope.objects.used == 20


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffstar\r\ncircle\r\nsquare\r\n\r\n",
        "# The classes\nstar  # The commonest\ncircle\nsquare",
        "0 star\n1 circle\n2 square",
        '"star",\n"circle",\n"square"',
    ],
)
def test_class_names_as_people_type_them(text):
    w.images("set", "val")
    w.yolo("set", "val")
    w.write("set/classes.txt", text)
    assert_is(read_dataset("set"), "val")


def test_class_names_that_are_unclear_are_refused():
    w.images("set", "val")
    w.yolo("set", "val")
    w.write("set/classes.txt", "star\n\ncircle")
    with pytest.raises(InputError, match="empty line after 'star'"):
        read_dataset("set")
    w.names("set/classes.txt")
    w.write("set/obj.names", "cat\ndog")
    with pytest.raises(InputError, match=r"classes\.txt and .*obj\.names name the classes differ"):
        read_dataset("set")


@pytest.mark.parametrize(
    ("values", "names", "classes", "mask_classes"),
    [
        ((0, 1, 255), None, ("0", "1"), {0: 0, 1: 1}),
        ((0, 255, 0), None, ("0", "1"), {0: 0, 255: 1}),
        ((0, 255, 0), ("classes.txt", "crack"), ("background", "crack"), {0: 0, 255: 1}),
        ((0, 1, 1), ("labelmap.txt", "# label:color\nsky:0,0,0::\nsea:9,9,9::"), ("sky", "sea"),
         {0: 0, 1: 1}),
    ],
)  # fmt: skip
def test_the_values_and_names_of_masks(values, names, classes, mask_classes):
    w.images("set/images", "val")
    w.masks("set/masks", "val", values=values)
    if names:
        w.write(Path("set", names[0]), names[1])
    dataset = read_dataset("set")
    assert (dataset.classes, dataset.mask_classes) == (classes, mask_classes)


def test_roboflows_table_of_classes_after_a_spreadsheet_has_saved_it():
    w.images("set/images", "val")
    w.masks("set/masks", "val")
    w.write(
        "set/_classes.csv", 'sep=;\r\nClass;Pixel Value;Done\r\n" sky";0;x\r\n"a; b";2.0;\r\n;;'
    )
    assert read_dataset("set").classes == ("sky", "1", "a; b")
    w.write("set/_classes.csv", "Pixel Value, Class\n0, sky\n#REF!, sea")
    with pytest.raises(InputError, match="line 3"):
        read_dataset("set")


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_a_mask_past_the_limit_is_refused_by_its_header():
    """The file has no pixels, so decoding it would give another error."""

    def chunk(data):
        return struct.pack(">I", len(data) - 4) + data + struct.pack(">I", zlib.crc32(data))

    header = chunk(b"IHDR" + struct.pack(">IIBBBBB", 17_000, 17_000, 8, 0, 0, 0, 0))
    w.image("set/images/a.jpg")
    w.write("set/masks/a.png", b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT"))
    with pytest.raises(InputError, match="more than 250,000,000 pixels"):
        read_dataset("set")
