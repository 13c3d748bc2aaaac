"""The one rule for every file that is written for the user.

A result may replace an earlier result of its own kind. Any other file, and one that is
write-protected, needs `overwrite`. An input, or a file of the model, is never replaced.
"""

import os
import re
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from engine.errors import OutputError, WouldReplace
from engine.storage import existing_file, replacing
from engine.wording import listed

_MARK_BYTES = 2**16


@dataclass(frozen=True)
class FileKind:
    """A kind of result, and how a file of that kind is known."""

    name: str
    """With its article: "a trace"."""
    suffixes: tuple[str, ...]
    recognises: Callable[[Path], object]

    def check(self, path: Path, overwrite: bool = False, *, make_folder: bool = False) -> None:
        """Refuse now what `writing` would refuse."""
        if path.suffix.lower() not in self.suffixes:
            endings = listed(self.suffixes, "or")
            raise OutputError(f"Cannot write {path}: the name of {self.name} ends in {endings}.")
        real = Path(os.path.realpath(path)) if os.path.islink(path) else path
        check_folder(real.parent, path, must_exist=not make_folder)
        if not (status := existing_file(path)) or overwrite:
            return
        if not (status.st_mode & stat.S_IWUSR and os.access(path, os.W_OK)):
            raise WouldReplace(f"{path} is write-protected.")
        if status.st_size and not (os.access(path, os.R_OK) and self.recognises(path)):
            raise WouldReplace(f"{path} exists, and is not {self.name} from Layerscope.")

    @contextmanager
    def writing(
        self, path: Path, overwrite: bool = False, *, make_folder: bool = False
    ) -> Iterator[Path]:
        """Yield a draft that takes the file's place on success."""
        self.check(path, overwrite, make_folder=make_folder)
        with replacing(path, make_folder=make_folder) as draft:
            yield draft


def marked(pattern: bytes) -> Callable[[Path], object]:
    """Knows a file by a regular expression that its first 64 KiB match."""

    def recognises(path: Path) -> object:
        with path.open("rb") as file:
            return re.match(pattern, file.read(_MARK_BYTES), re.DOTALL)

    return recognises


def check_folder(folder: Path, target: Path, *, must_exist: bool = False) -> None:
    """Refuse a `target` whose folder cannot be written, or made."""
    if not must_exist:
        folder = next(filter(os.path.lexists, (folder.absolute(), *folder.absolute().parents)))
    if not os.path.isdir(folder):
        raise OutputError(f"Cannot write {target}: there is no folder {folder}.")
    if not os.access(folder, os.W_OK):
        raise OutputError(f"Cannot write {target}: the folder is read-only.")


class Originals:
    """The files that results come from, known by identity, so under any name or link."""

    def __init__(self, paths: Iterable[Path]) -> None:
        self._identities = set(map(_identity, set(paths))) - {None}

    def __contains__(self, path: Path) -> bool:
        return _identity(path) in self._identities

    def protect(self, target: Path) -> None:
        if target in self:
            raise OutputError(f"{target} is one of the inputs. Choose another name.")

    def check(self, outputs: Iterable[tuple[Path | None, FileKind]], overwrite: bool) -> None:
        """Refuse before the work what would fail after it. None was not asked for."""
        kinds: dict[str, FileKind] = {}
        for path, kind in outputs:
            if path:
                self.protect(path)
                if kinds.setdefault(os.path.realpath(path), kind) is not kind:
                    raise OutputError(f"{path} is named twice. Give each result a file of its own.")
                kind.check(path, overwrite)


def _identity(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino
