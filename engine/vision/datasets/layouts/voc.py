"""Pascal VOC: an XML file for each image."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from xml.etree import ElementTree

from engine.errors import InputError
from engine.graph.ops import Size
from engine.progress import Progress
from engine.vision.datasets.dataset import (
    DIFFICULT,
    PLAIN,
    Dataset,
    Item,
    Omissions,
    Row,
    Shape,
    box_around,
    require_box,
    rotated_corners,
)
from engine.vision.datasets.files import read_file, start_of
from engine.vision.datasets.pairing import best_named
from engine.wording import counted

_ROOT_TAG = re.compile(rb"(?i)<(\w+:)?annotations?[\s>/]")
_EDGES = "xmin", "ymin", "xmax", "ymax"


def is_annotation_xml(file: Path) -> bool:
    """Return whether a file is VOC's XML, or CVAT's, which `parse` refuses by name."""
    return bool(_ROOT_TAG.search(start_of(file)))


def parse(file: Path) -> ElementTree.Element:
    """Return the root element, with every tag in lower case and without its namespace."""
    text = read_file(file).lstrip()
    if not text:
        raise InputError(f"{file.name} is empty.")
    try:
        root = ElementTree.fromstring(text)
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise InputError(f"{file.name} is not well-formed XML: {error}.") from None
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].lower()
    if root.tag == "annotations" and root.find("object") is None:
        raise InputError(
            f"{file.name} is in CVAT's own XML format, which Layerscope does not read. Export the "
            "task as COCO, YOLO or Pascal VOC."
        )
    if root.tag != "annotation" and root.find("object") is None:
        raise InputError(f"{file.name} is not a Pascal VOC annotation.")
    return root


def stated_image(file: Path) -> str:
    """Return the image name that is written in a file, or nothing."""
    try:
        return _filename(parse(file))
    except InputError:
        return ""


def read_voc(
    images: Mapping[Path, Sequence[Path]], omitted: Omissions, progress: Progress
) -> Dataset:
    """Read each XML file. `images` gives the images that have its stem, if there are any."""
    numbers: dict[str, int] = {}
    items = []
    for done, (file, candidates) in enumerate(images.items()):
        progress("Reading annotations", done / len(images))
        try:
            root = parse(file)
        except InputError as error:
            omitted.miss_image(str(error))
            continue
        elements = root.findall("object")
        image = best_named(candidates, _filename(root))
        if not image:
            cause = "could be any of several files" if candidates else "is missing"
            omitted.miss_image(f"The image of {file.name} {cause}.", len(elements))
            continue
        size = _size(root)
        objects = []
        for number, element in enumerate(elements, 1):
            try:
                objects.append(_object(element, size, numbers))
            except ValueError as error:
                omitted.miss_object(f"{file.name}, object {number}: {error}.")
        items.append(Item.of(image, [row for row, _ in objects], size, [s for _, s in objects]))
    names = sorted(numbers)
    sorted_numbers = [names.index(name) for name in numbers]
    for item in items:
        item.rows[:, 0] = [sorted_numbers[number] for number in item.classes]
    difficult = sum(int((item.rows[:, 5] == DIFFICULT).sum()) for item in items)
    if difficult:
        objects_are = counted(difficult, "object is", "objects are")
        omitted.notes.append(f"{objects_are} marked as difficult, and ignored.")
    return Dataset("boxes", tuple(names), tuple(items))


def _filename(root: ElementTree.Element) -> str:
    return root.findtext("filename", "").strip().replace("\\", "/").rpartition("/")[2]


def _object(
    element: ElementTree.Element, size: Size | None, numbers: dict[str, int]
) -> tuple[Row, Shape]:
    """Read one object, and give its class a number in `numbers` if it is new."""
    name = element.findtext("name", "").strip()
    if not name:
        raise ValueError("it has no name")
    try:
        left, top, right, bottom = (float(element.findtext(f"bndbox/{e}", "")) for e in _EDGES)
    except ValueError:
        raise ValueError("it has no bndbox with a number for xmin, ymin, xmax and ymax") from None
    require_box(left, top, right, bottom)
    box = left - 1, top - 1, right, bottom  # VOC counts pixels from 1, and includes the last.
    shape = Shape()
    rotation = float(element.findtext("attributes/attribute[name='rotation']/value") or 0)
    if rotation:
        corners = rotated_corners(box, rotation)
        box = box_around(corners, size)
        shape = Shape([corners])
    is_difficult = element.findtext("difficult", "").strip().lower() in ("1", "true")
    number = numbers.setdefault(name, len(numbers))
    return (number, *box, DIFFICULT if is_difficult else PLAIN), shape


def _size(root: ElementTree.Element) -> Size | None:
    try:
        width = int(float(root.findtext("size/width", "")))
        height = int(float(root.findtext("size/height", "")))
    except (ValueError, OverflowError):
        return None
    return (width, height) if min(width, height) > 1 else None
