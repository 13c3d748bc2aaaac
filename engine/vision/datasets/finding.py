"""Tell which layout a path is of, and find its other half."""

import os
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from engine.errors import InputError
from engine.progress import Progress, silent
from engine.vision.datasets import yolo
from engine.vision.datasets.coco import read_coco
from engine.vision.datasets.dataset import PLAIN, Dataset, Item, pictures_in
from engine.vision.datasets.masks import holds_masks, read_masks
from engine.vision.datasets.voc import read_voc
from engine.wording import listed

_MARKS = {
    ".json": rb'"(images|annotations)"\s*:\s*\[\s*\{',
    ".xml": rb"<annotation[\s>]",
    **dict.fromkeys((".yaml", ".yml"), rb"(?m)^(\xef\xbb\xbf)?(val|valid|test|train)\s*:"),
    ".txt": rb"\A(\xef\xbb\xbf)?\s*\d+([ \t]+[01]?\.\d+){4}",
}
_VALIDATION = re.compile(r"(?i)(?<![a-z])val(id|idation)?(?![a-z])")
_MASKS = "masks?|labels?|annotations?|ann_dir|gt|segmentations?|SegmentationClass"
_SPLITS = "val", "valid", "validation", "test"


def is_annotation(path: Path) -> bool:
    """By its first megabyte."""
    try:
        with path.open("rb") as file:
            mark = _MARKS.get(path.suffix.lower())
            return bool(mark and re.search(mark, file.read(2**20)))
    except OSError:
        return False


def read_dataset(
    path: Path | str, annotations: Path | str | None = None, progress: Progress = silent
) -> Dataset:
    """`path` is a folder, or a file of annotations. `annotations` says which a folder has."""
    path, named = _absolute(path), _absolute(annotations) if annotations else None
    for each in filter(None, (path, named)):
        if not os.path.exists(each):
            raise InputError(f"{each} does not exist.")
    progress(f"Looking through {path.name}", None)
    if path.is_dir():
        found = _read(named, path, progress) if named else _of_folder(path, progress)
    else:
        found = _read(path, None, progress)
    if not found.items:
        cause = found.problems[0] if found.problems else "It lists none."
        raise InputError(
            f"None of the pictures of {found.name} can be used. {cause} Give the folder of "
            "pictures, and with it --annotations."
        )
    return found


def _absolute(path: Path | str) -> Path:
    """Links stay, since a folder of pictures is often one and its labels lie beside the link."""
    return Path(os.path.normpath(Path(path).absolute()))


def _read(annotations: Path, folder: Path | None, progress: Progress) -> Dataset:
    """Without `folder`, the pictures are near the annotations."""
    home = annotations if annotations.is_dir() else annotations.parent
    above = home.parent if re.match("(?i)annotation|label|xml", home.name) else home
    suffix = annotations.suffix.lower() if annotations.is_file() else ""
    if suffix == ".json":
        return read_coco(annotations, folder or above)
    if suffix in (".yaml", ".yml"):
        within = folder if folder and folder not in (home, *home.parents) else None
        return yolo.read_yaml(annotations, progress, within)
    if suffix in (".png", "") and holds_masks(home) and not _files(home, ".txt", ".xml")[1:]:
        return read_masks(home, folder or home.parent, progress)
    if suffix in (".xml", "") and (files := _files(home, ".xml")):
        return read_voc(files, folder or above, progress)
    if suffix in (".txt", "") and folder:
        return yolo.read_folder(folder, home, progress)
    if suffix == ".txt":
        twin = Path(*("images" if part == "labels" else part for part in home.parts))
        return _of_folder(twin if twin.is_dir() else home, progress)
    raise InputError(
        f"{annotations.name} is not COCO JSON, a data.yaml, VOC XML, YOLO labels or masks."
    )


def _of_folder(folder: Path, progress: Progress) -> Dataset:
    near = [folder, *_subfolders(folder, "annotations")]
    for suffixes in (".yaml", ".yml"), (".json",):
        if found := _one(folder, [file for home in near for file in _annotations(home, *suffixes)]):
            return _with_twin(_read(found, folder, progress), folder)
    for home in [
        *near,
        *_subfolders(folder, "xml|xmls|labels"),
        *_subfolders(folder.parent, "annotations"),
    ]:
        if (files := _files(home, ".xml")) and is_annotation(files[0]):
            return replace(read_voc(files, folder, progress), for_regions=_masks_of(folder))
    if masks := _masks_of(folder):
        return masks(progress)
    if split := next((each for name in _SPLITS for each in _subfolders(folder, name)), None):
        inner = _of_folder(split, progress)
        return replace(inner, notes=(f"The pictures are those in {split.name}/.", *inner.notes))
    pictures = pictures_in(folder)
    if any(is_annotation(yolo.label_of(p)) for p in pictures[:: len(pictures) // 200 + 1]):
        above = (
            file for home in folder.parents[:2] for file in _annotations(home, ".yaml", ".yml")
        )
        if file := next(above, None):
            return yolo.read_yaml(file, progress, folder)
        return yolo.read_folder(folder, None, progress)
    classes = _class_folders(folder, pictures)
    if not classes or len(classes.classes) < 2:
        homes = [h for up in folder.parents[:2] for h in (up, *_subfolders(up, "annotations"))]
        files = [file for home in homes[:4] for file in _annotations(home, ".json")]
        if found := _one(folder, [f for f in files if folder.name in f.name] or files):
            return _with_twin(read_coco(found, folder), folder)
    if not classes:
        raise InputError(
            f"{folder} has no labels that can be found: no folder for each class, COCO JSON, "
            "data.yaml, YOLO labels, VOC XML or masks. Name them with --annotations."
        )
    return classes


def _with_twin(found: Dataset, folder: Path) -> Dataset:
    twin = found.path.with_name(found.path.name.replace("instances", "person_keypoints"))
    has_twin = twin != found.path and os.path.isfile(twin)
    return replace(found, for_poses=cache(lambda _: read_coco(twin, folder))) if has_twin else found


def _masks_of(folder: Path) -> Callable[[Progress], Dataset] | None:
    """`folder` has the pictures' folder and the masks', or is one of them."""
    for home in folder, folder.parent:
        pictures = next(iter(_subfolders(home, "images?|imgs?|JPEGImages|img_dir")), None)
        for masks in _subfolders(home, _MASKS) if pictures else ():
            if folder in (home, pictures, masks) and holds_masks(masks):
                split = next((each for name in _SPLITS for each in _subfolders(masks, name)), masks)
                return partial(read_masks, split, pictures or home)
    return None


def _class_folders(folder: Path, pictures: list[Path]) -> Dataset | None:
    """The classes are the first folders in which the pictures differ."""
    parents = {picture.parent for picture in pictures} - {folder}
    if not parents:
        return None
    root = Path(os.path.commonpath(parents))
    root = root.parent if root in parents else root
    sorted_in = [(p, p.relative_to(root).parts[0]) for p in pictures if root in p.parent.parents]
    places = {name: n for n, name in enumerate(sorted({name for _, name in sorted_in}))}
    items = tuple(Item.of(path, [(places[name], 0, 0, 0, 0, PLAIN)]) for path, name in sorted_in)
    loose = tuple(
        f"{p.name} is in no class's folder." for p in pictures if root not in p.parent.parents
    )
    return Dataset(folder.name, folder, "classes", tuple(places), items, loose)


def _one(folder: Path, files: list[Path]) -> Path | None:
    """Boxes before keypoints and captions, and validation before the other splits."""
    for better in re.compile("instances|^data[.]").search, _VALIDATION.search:
        files = [file for file in files if better(file.name)] or files
    if len(files) > 1:
        names = listed([file.name for file in files[:6]])
        raise InputError(f"{folder} has several annotations: {names}. Name one with --annotations.")
    return next(iter(files), None)


def _annotations(folder: Path, *suffixes: str) -> Iterator[Path]:
    return filter(is_annotation, _files(folder, *suffixes)[:50])


def _files(folder: Path, *suffixes: str) -> list[Path]:
    files = (path for path in folder.glob("[!.]*") if path.suffix.lower() in suffixes)
    return sorted(files)


def _subfolders(folder: Path, pattern: str) -> list[Path]:
    return [p for p in folder.glob("*") if re.fullmatch(pattern, p.name, re.I) and os.path.isdir(p)]
