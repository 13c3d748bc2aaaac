"""Pascal VOC: an XML file for each picture."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from xml.etree import ElementTree

from engine.errors import InputError
from engine.progress import Progress
from engine.vision.datasets.dataset import (
    DIFFICULT,
    Dataset,
    Item,
    Pictures,
    Row,
    read_file,
    read_text,
    require_box,
)


def read_voc(files: Sequence[Path], folder: Path, progress: Progress) -> Dataset:
    """Where `folder` has VOC's lists of splits, it is those of val, or else of test."""
    splits = (folder / "ImageSets" / "Main" / f"{name}.txt" for name in ("val", "test"))
    home, notes = files[0].parent, []
    if split := next(filter(Path.is_file, splits), None):
        files = [home / f"{stem}.xml" for stem in read_text(split).split()]
        notes.append(f"The pictures are those in {split.relative_to(folder)}.")
    pictures = Pictures([folder, home, folder / "JPEGImages", folder / "images"])
    classes, items, problems = dict[str, int](), [], list[str]()
    for done, file in enumerate(files):
        progress("Reading annotations", done / len(files))
        try:
            root = ElementTree.fromstring(read_file(file).lstrip())
        except (ElementTree.ParseError, InputError, ValueError, LookupError) as error:
            problems.append(f"{file.name} cannot be read: {error}")
            continue
        # Files are renamed more often than the name inside them is.
        beside = (file.with_suffix(suffix) for suffix in (".jpg", ".png", ".jpeg"))
        path = next(filter(Path.is_file, beside), None) or pictures.find(file.stem, any_suffix=True)
        if not (path := path or pictures.find(root.findtext("filename", "").strip() or file.stem)):
            problems.append(f"The picture of {file.name} is missing.")
            continue
        rows = []
        for number, element in enumerate(root.findall("object"), 1):
            try:
                rows.append(_row(element, classes))
            except ValueError:
                problems.append(f"{file.name}, object {number}: it lacks a name or a sound box.")
        items.append(Item.of(path, rows, _size(root)))
    names = sorted(classes)
    places = [names.index(name) for name in classes]
    for item in items:
        item.rows[:, 0] = [places[number] for number in item.classes]
    return Dataset(
        folder.name, folder, "boxes", tuple(names), tuple(items), tuple(problems), tuple(notes)
    )


def _row(element: ElementTree.Element, classes: dict[str, int]) -> Row:
    """VOC counts pixels from 1, and includes the last."""
    keys = "xmin", "ymin", "xmax", "ymax"
    left, top, right, bottom = (float(element.findtext(f"bndbox/{key}", "")) for key in keys)
    require_box(left, top, right, bottom)
    if not (name := element.findtext("name", "").strip()):
        raise ValueError("it has no name")
    difficult = DIFFICULT * (element.findtext("difficult", "").strip().lower() in ("1", "true"))
    return classes.setdefault(name, len(classes)), left - 1, top - 1, right, bottom, difficult


def _size(root: ElementTree.Element) -> tuple[int, int] | None:
    with suppress(ValueError, OverflowError):
        width, height = (
            int(float(root.findtext(f"size/{key}", ""))) for key in ("width", "height")
        )
        return (width, height) if min(width, height) > 1 else None
    return None
