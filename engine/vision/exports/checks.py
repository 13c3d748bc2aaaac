"""What can be known to fail before an export starts, so that a long run is not in vain."""

import os
from collections.abc import Iterable
from pathlib import Path

from engine.errors import InputError, OutputError
from engine.model import Model
from engine.vision.sources import Source


class Originals:
    """The files that results came from, known by identity, so under any name or link."""

    def __init__(
        self, model: Model | None, sources: Iterable[Source], more: Iterable[Path] = ()
    ) -> None:
        paths = {path for source in sources for path in (source.path, source.origin) if path}
        paths.update(more, model.files.paths if model else ())
        self._identities = set(map(_identity, paths)) - {None}

    def __contains__(self, path: Path) -> bool:
        return _identity(path) in self._identities

    def protect(self, *targets: Path) -> None:
        """Refuse to go on if writing a target would replace one of them."""
        for target in filter(self.__contains__, targets):
            raise OutputError(f"{target} is one of the inputs. Choose another name.")


def check_file_target(path: Path, originals: Originals, suffixes: tuple[str, ...]) -> None:
    originals.protect(path)
    if path.suffix.lower() not in suffixes:
        raise OutputError(f"Cannot write {path}: its name must end in {' or '.join(suffixes)}.")
    _check_writable(path.parent, path)


def check_folder_target(folder: Path) -> None:
    """The folder need not exist yet."""
    folders = folder.absolute(), *folder.absolute().parents
    _check_writable(next(filter(_identity, folders)), folder)


def check_predicts(model: Model, purpose: str, boxes: bool = False) -> None:
    if model.timing_only:
        raise InputError(f"{purpose} needs predictions, but {model.name} has no weights.")
    if not model.predicts or (boxes and model.predicts != "boxes"):
        needed = "boxes" if boxes else "classes or boxes"
        raise InputError(f"{purpose} needs {needed}, but the model's head is {model.head.kind}.")


def _check_writable(folder: Path, target: Path) -> None:
    if not (_identity(folder) and folder.is_dir()):
        raise OutputError(f"Cannot write {target}: there is no folder {folder}.")
    if not os.access(folder, os.W_OK):
        raise OutputError(f"Cannot write {target}: the folder is read-only.")


def _identity(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino
