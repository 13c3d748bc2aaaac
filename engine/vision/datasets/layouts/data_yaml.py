"""Ultralytics' `data.yaml`, which names a data set's classes and the images of each subset."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from engine.errors import InputError
from engine.vision.datasets.dataset import MOST_CLASSES
from engine.vision.datasets.files import absolute, is_within, read_file, start_of
from engine.vision.datasets.naming import is_structural, role_of

SUFFIXES = ".yaml", ".yml"
MAX_BYTES = 2**22
IGNORED = -1
"""The class in `label_mapping` of a pixel value that is not scored."""
_IGNORED_VALUES = "ignore_label", "255"
_USUAL_STEMS = "data", "dataset"
_NOTHING = "", "~", "null", "none"
_KEY = rb"""(?i)(?:^|[\r\n{,])[ \t]*["']?(?:%b)["']?\s*:"""
_SUBSET_KEY = re.compile(_KEY % rb"val|valid|validation|test|train" + rb"(?![ \t]*(true|false)\b)")
_NAMES_KEY = re.compile(_KEY % rb"names")
_COUNT_KEY = re.compile(_KEY % rb"nc")


@dataclass(frozen=True)
class DataYaml:
    file: Path
    names: tuple[str, ...]
    subsets: Mapping[str, tuple[str, ...]]
    """For each subset, its folders or lists of images as they are written."""
    stated_root: str
    """The value of `path`."""
    keypoint_shape: tuple[int, int] | None
    """The number of keypoints, and of numbers for each."""
    sigmas: tuple[float, ...]
    masks_dir: str
    label_mapping: Mapping[int, int]
    """The class of each pixel value of the masks, where that is not the value itself."""

    @property
    def stated_folder(self) -> Path:
        return absolute(self.file.parent / self.stated_root)

    def resolve(self, entry: str) -> Path | None:
        """Return the folder or list that an entry of a subset means, if it is there.

        A copied data set's `path` still names the original, so the file's own folder comes before
        a `path` that leads out of it. Ultralytics counts a relative `path` from a folder called
        `datasets`, and Roboflow starts each entry with a needless `../`.
        """
        home = self.file.parent
        roots = [self.stated_folder, home]
        if not is_within(self.stated_folder, [home]) and Path(entry).parts:
            roots.reverse()
        roots += [home / Path(self.stated_root).name, home / "datasets" / self.stated_root]
        candidates = [root / entry for root in roots]
        if entry.startswith("../"):
            within = [root / entry.removeprefix("../") for root in roots]
            is_roboflow = all(map(is_structural, Path(entry).parts[1:]))
            candidates = within + candidates if is_roboflow else candidates + within
        candidates.append(
            home.joinpath(*Path(entry).parts[-2:])
        )  # It may be another computer's path.
        return next(
            (absolute(candidate) for candidate in candidates if os.path.exists(candidate)), None
        )


def lists_subsets(file: Path) -> bool:
    """Return whether a YAML file has the keys of a data set's subsets."""
    return bool(_SUBSET_KEY.search(start_of(file)))


def is_data_yaml(file: Path) -> bool:
    """Return whether a YAML file describes a data set, or by its name is meant to."""
    start = start_of(file)
    has_count = _COUNT_KEY.search(start) and _SUBSET_KEY.search(start)
    return has_usual_name(file) or bool(_NAMES_KEY.search(start) or has_count)


def has_usual_name(file: Path) -> bool:
    return file.stem.casefold() in _USUAL_STEMS


def usual_first(files: list[Path]) -> list[Path]:
    """Return only the files with the usual name, if there are any."""
    return list(filter(has_usual_name, files)) or files


def read_data_yaml(file: Path) -> DataYaml:
    import yaml

    text = read_file(file)
    try:
        if len(text) > MAX_BYTES:
            raise ValueError(f"it is over {MAX_BYTES >> 20} MB")
        # The base loader keeps every value as text, so that a class may be called `no` or `1.0`.
        document = yaml.load(text, yaml.BaseLoader)
        if not document:
            raise ValueError("it is empty")
        if not isinstance(document, dict):
            raise ValueError("it has no keys such as 'names' and 'val'")
        return _interpret(file, document)
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        cause = " ".join(str(error).split())
        raise InputError(f"{file} cannot be read as a data set's YAML file: {cause}.") from None


def _interpret(file: Path, document: dict[str, Any]) -> DataYaml:
    given = {key.strip(): value for key, value in document.items() if not _is_nothing(value)}
    values = {key.casefold(): value for key, value in given.items()}
    subsets = {key: _entries(key, value) for key, value in given.items() if _is_subset(key, value)}
    names = _names(values.get("names", []))
    if not names and not subsets:
        raise ValueError("it has neither 'names' nor a subset such as 'val'")
    keypoint_shape = _keypoint_shape(values.get("kpt_shape"))
    return DataYaml(
        file=file,
        names=names,
        subsets=subsets,
        stated_root=_path("path", values.get("path", ".")),
        keypoint_shape=keypoint_shape,
        sigmas=_sigmas(values.get("kpt_oks_sigmas"), keypoint_shape),
        masks_dir=_path("masks_dir", values.get("masks_dir", "")),
        label_mapping=_label_mapping(values.get("label_mapping", {})),
    )


def _is_nothing(value: Any) -> bool:
    return value.strip().casefold() in _NOTHING if isinstance(value, str) else not value


def _is_subset(key: str, value: Any) -> bool:
    """CVAT allows a subset any name, and gives it a list of images with that name."""
    if is_structural(key) and role_of(key):
        return True
    return isinstance(value, str) and Path(value).name == f"{key}.txt" and key != "names"


def _entries(key: str, value: Any) -> tuple[str, ...]:
    return tuple(_path(key, entry) for entry in (value if isinstance(value, list) else [value]))


def _path(key: str, value: Any) -> str:
    if not isinstance(value, str) or "\0" in value:
        raise ValueError(f"'{key}' is not a path")
    return os.path.expanduser(value.strip().replace("\\", "/"))  # noqa: PTH111


def _names(names: Any) -> tuple[str, ...]:
    if isinstance(names, dict):
        if not all(key.isdecimal() and int(key) < MOST_CLASSES for key in names):
            raise ValueError(f"the keys of 'names' are not class numbers below {MOST_CLASSES:,}")
        by_number = {int(key): name for key, name in names.items()}
        names = [by_number.get(number, str(number)) for number in range(max(by_number) + 1)]
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise ValueError("'names' is not a list of names")
    return tuple(name or str(number) for number, name in enumerate(names))


def _keypoint_shape(shape: Any) -> tuple[int, int] | None:
    match shape:
        case None:
            return None
        case [str(count), "2" | "3" as numbers] if count.isdecimal() and int(count):
            return int(count), int(numbers)
    raise ValueError("'kpt_shape' must be the number of keypoints, and then 2 or 3")


def _sigmas(given: Any, keypoint_shape: tuple[int, int] | None) -> tuple[float, ...]:
    if given is None or keypoint_shape is None:
        return ()
    try:
        sigmas = tuple(map(float, given)) if isinstance(given, list) else ()
    except (ValueError, TypeError):
        sigmas = ()
    count = keypoint_shape[0]
    if len(sigmas) != count or not all(0 < sigma < float("inf") for sigma in sigmas):
        raise ValueError(
            f"'kpt_oks_sigmas' must be {count} positive numbers, one for each keypoint"
        )
    return sigmas


def _label_mapping(given: Any) -> dict[int, int]:
    mapping = {}
    try:
        for value, target in given.items():
            is_ignored = _is_nothing(target) or target in _IGNORED_VALUES
            mapping[int(value)] = IGNORED if is_ignored else int(target)
        if all(IGNORED <= target < MOST_CLASSES for target in mapping.values()):
            return mapping
    except (AttributeError, ValueError, TypeError):
        pass
    raise ValueError(
        "'label_mapping' must give a class number or ignore_label for each pixel value"
    )
