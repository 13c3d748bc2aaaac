"""List and read the files of a data set."""

import os
import re
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from engine.errors import InputError, why_unreadable
from engine.progress import Progress

MAX_BYTES = 2**30
"""The largest annotation file that is read."""
SYSTEM_FOLDERS = {"@eadir", "@recycle", "#recycle", "#snapshot", "$recycle.bin", "__macosx"}
"""Folders in which file servers and archivers keep thumbnails and deleted files, in lower case."""
_START_BYTES = 2**20


class Tree:
    """Lists each folder once, and only when it is needed. Hidden files are left out."""

    def __init__(self, progress: Progress) -> None:
        self.progress = progress
        self.system_folders: list[Path] = []
        """The folders of `SYSTEM_FOLDERS` that were skipped."""
        self.unreadable: dict[Path, str] = {}
        """The folders that could not be listed, each with the cause."""
        self._listings: dict[Path, tuple[list[str], list[Path]]] = {}

    def subfolders(self, folder: Path) -> list[Path]:
        return self._listing(folder)[1]

    def files(self, folder: Path, suffixes: Collection[str] | None = None) -> list[Path]:
        """Return the files directly in a folder. `suffixes` are in lower case."""
        return [folder / name for name in self._names(folder, suffixes)]

    def has_files(self, folder: Path, suffixes: Collection[str]) -> bool:
        return any(self._names(folder, suffixes))

    def walk(self, top: Path, skipped: Collection[Path] = ()) -> Iterator[Path]:
        """Yield a folder and those below it. Links are followed, but never in a circle."""
        waiting = [top]
        seen = set()
        while waiting:
            folder = waiting.pop()
            real = os.path.realpath(folder)
            if folder not in skipped and real not in seen:
                seen.add(real)
                yield folder
                waiting += reversed(self.subfolders(folder))

    def files_below(
        self, tops: Iterable[Path], suffixes: Collection[str] | None, skipped: Collection[Path] = ()
    ) -> list[Path]:
        folders = dict.fromkeys(folder for top in tops for folder in self.walk(top, skipped))
        return [file for folder in folders for file in self.files(folder, suffixes)]

    def holds(self, top: Path, suffixes: Collection[str]) -> bool:
        """Return whether there is such a file in a folder or below it."""
        return any(self.has_files(folder, suffixes) for folder in self.walk(top))

    def _names(self, folder: Path, suffixes: Collection[str] | None) -> Iterator[str]:
        endings = ("",) if suffixes is None else tuple(suffixes)
        return (name for name in self._listing(folder)[0] if name.lower().endswith(endings))

    def _listing(self, folder: Path) -> tuple[list[str], list[Path]]:
        if folder not in self._listings:
            self.progress(f"Looking through {folder.name}", None)
            self._listings[folder] = self._list(folder)
        return self._listings[folder]

    def _list(self, folder: Path) -> tuple[list[str], list[Path]]:
        def remember(error: OSError) -> None:
            self.unreadable[folder] = str(error.strerror)

        _, folders, files = next(os.walk(folder, onerror=remember), ("", [], []))
        subfolders = []
        for name in sorted(folders):
            if name.casefold() in SYSTEM_FOLDERS:
                self.system_folders.append(folder / name)
            elif not name.startswith("."):
                subfolders.append(folder / name)
        return sorted(name for name in files if not name.startswith(".")), subfolders


def absolute(path: Path | str) -> Path:
    """Keep links in the path, since a folder of images is often one, with the labels beside it."""
    return Path(os.path.normpath(Path(path).absolute()))


def is_within(path: Path, folders: Iterable[Path]) -> bool:
    return any(path.parts[: len(folder.parts)] == folder.parts for folder in folders)


def common_folder(files: Iterable[Path]) -> Path:
    """Return the innermost folder that holds all of these files."""
    folders = sorted({file.parent for file in files})
    try:
        return Path(os.path.commonpath(folders))
    except ValueError:  # They are on several of Windows' drives.
        return folders[0]


def read_file(path: Path) -> bytes:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is over {MAX_BYTES >> 20:,} MB, the limit for annotations.")
        if not path.is_file():
            raise InputError(f"{path} is not a file.")
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {why_unreadable(error)}.") from None


def read_text(path: Path) -> str:
    try:
        text = read_file(path).decode("utf-8-sig")
        if "\0" not in text:
            return text
    except UnicodeDecodeError:
        pass
    raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.")


def meaningful_lines(path: Path) -> list[str]:
    """Return a file's lines without comments, quotes and a spreadsheet's empty cells."""
    lines = []
    for line in read_text(path).splitlines():
        if not line.lstrip().startswith("#"):
            cell = re.split(r"\s#(?:\s|$)", line)[0].strip().rstrip(",;\t ")
            is_quoted = (
                len(cell) > 1 and cell[0] in "\"'" and cell.find(cell[0], 1) == len(cell) - 1
            )
            lines.append(cell[1:-1] if is_quoted else cell)
    return lines


def start_of(path: Path) -> bytes:
    """Return the ASCII characters at the start of a file, which tell its kind in any encoding."""
    if not os.path.isfile(path):
        return b""
    try:
        with path.open("rb") as file:
            return file.read(_START_BYTES).translate(None, bytes([0, *range(128, 256)]))
    except OSError:
        return b""
