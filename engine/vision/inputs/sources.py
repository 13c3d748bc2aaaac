"""Expand the inputs that a user names, such as folders and lists, into single sources."""

# ruff: noqa: PTH111 (Path's own methods raise on a name too long or of an unknown user)

import logging
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from engine.addresses import check_input_name, is_live, is_url, shown
from engine.errors import InputError, why_unreadable
from engine.progress import Progress, silent
from engine.wording import counted

log = logging.getLogger(__name__)

Kind = Literal["picture", "video", "tensor", "ones", "live"]
"""The kinds of input. `picture` is an image file, `ones` a tensor full of ones, and `live` a camera
or stream. These values are stored in the user's settings, so they must not change."""

IMAGE_SUFFIXES = {
    ".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".bmp", ".tif", ".tiff", ".gif", ".heic",
    ".heif", ".avif", ".ppm", ".pgm", ".pbm", ".pnm", ".mpo", ".hif", ".dib", ".apng",
}  # fmt: skip
VIDEO_SUFFIXES = {
    ".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".wmv", ".flv", ".mts", ".ts",
    ".m2ts", ".h264", ".264", ".h265", ".265", ".hevc", ".3gp", ".ogv", ".asf", ".mjpeg", ".mjpg",
}  # fmt: skip
TENSOR_SUFFIXES = {".npy", ".raw"}
ARCHIVE_SUFFIX = ".npz"
"""Such a file holds a tensor for each input. Results have it too, so folders are not searched."""
_NOUNS: dict[Kind, str] = {"picture": "image", "video": "video", "tensor": "tensor"}
"""The word for each kind of file in messages, in the order in which a folder prefers them."""
_COMPANIONS = {
    ".txt", ".json", ".xml", ".yaml", ".yml", ".csv", ".tsv", ".md", ".names", ".cache", ".npz",
    ".html", ".db", ".ini", ".py",
}  # fmt: skip
"""The suffixes of files that often lie among images, and are skipped without a message."""
_RESULT = re.compile(
    r"(?i).*\.(annotated\.(jpg|png)|(mistakes|explained)\.jpg|(filtered|mask|depth)\.png)"
)
"""Matches the names of the images that Layerscope itself saves as results."""
MAX_LIST_BYTES = 2**28


@dataclass(frozen=True, slots=True)
class Source:
    """One input that has not been read yet: a file, a stream, a frame or an item of a tensor."""

    path: Path
    kind: Kind = "picture"
    number: int | None = None
    """The index of the frame or item, or None for the whole file."""
    origin: Path | None = field(default=None, compare=False)
    """The folder or list in which the file was found, if the user did not name it directly."""
    address: str = field(default="", repr=False)
    """The address of a camera or stream. It may hold secrets, so only `file` is ever shown."""
    input: str = ""
    """The model's input that it is for, if the model has several and one was named."""
    companions: tuple["Source", ...] = ()
    """The files for the model's other inputs in the same run."""

    @classmethod
    def live(cls, address: str) -> "Source":
        return cls(Path("live"), "live", address=address)

    @property
    def file(self) -> str:
        """The path as text, or a stream's address without its secrets."""
        return shown(self.address) or str(self.path)

    @property
    def fills_every_input(self) -> bool:
        return self.kind == "ones" or self.path.suffix.lower() == ARCHIVE_SUFFIX

    @property
    def part(self) -> str:
        """The word for what `number` counts."""
        return "frame" if self.kind in ("video", "live") else "item"

    @property
    def root(self) -> Path:
        """The folder that the user named, if the file lies in it, or else the file's own folder."""
        return self.origin if self.origin and self.origin in self.path.parents else self.path.parent

    @property
    def name(self) -> str:
        """The source's name in messages, such as "clip.mp4 frame 3"."""
        return self.file if self.number is None else f"{self.file} {self.part} {self.number}"


def kind_of(path: Path) -> Kind | None:
    """Return the kind of input that a file's suffix stands for."""
    suffix = path.suffix.lower()
    if suffix in IMAGE_SUFFIXES:
        return "picture"
    if suffix in VIDEO_SUFFIXES:
        return "video"
    return "tensor" if suffix in TENSOR_SUFFIXES else None


def find_sources(
    names: Iterable[str | Path], progress: Progress = silent, exports: Iterable[Path] = ()
) -> list[Source]:
    """Expand folders and `.txt` lists, in order. Other files are not opened, and may be absent.

    Within a folder, the result images of earlier runs are skipped, and so are the subfolders in
    `exports`, to which this run writes.
    """
    skipped = set(map(os.path.realpath, exports))
    sources: list[Source] = []
    for name in names:
        path = Path(name)
        if not name:
            raise InputError("An input's name is empty.")
        check_input_name(str(name))
        input_name, _, rest = str(name).partition("=")
        if _names_an_input(name):
            found = find_sources([rest], progress, exports)
            sources += [replace(source, input=input_name) for source in found]
        elif name == "ones":
            sources.append(Source(path, "ones"))
        elif is_live(name):
            sources.append(Source.live(str(name)))
        elif path.suffix.lower() == ".txt" and not os.path.isdir(path):
            for entry in read_list(path):
                sources += _expand(entry, path, progress, skipped)
        else:
            sources += _expand(path, None, progress, skipped)
    return sources


def _names_an_input(name: str | Path) -> bool:
    """Return whether a name is NAME=FILE, and no file or address that merely has an equals sign."""
    input_name, _, rest = str(name).partition("=")
    if not (input_name and rest) or is_live(name) or os.path.lexists(name):
        return False
    return is_live(rest) or os.path.lexists(rest)


def is_input_list(path: Path) -> bool:
    """Say whether a text file lists inputs, as opposed to labels."""
    try:
        return any(kind_of(entry) for entry in read_list(path))
    except InputError:
        return False


def _expand(path: Path, origin: Path | None, progress: Progress, skipped: set[str]) -> list[Source]:
    """Return a file as one source, or the files in a folder and its subfolders.

    A folder gives only one kind of input: its images, or else its videos, or else its tensors.
    """
    if not os.path.isdir(path):
        usual: Kind = "tensor" if path.suffix.lower() == ARCHIVE_SUFFIX else "picture"
        return [Source(path, kind_of(path) or usual, origin=origin)]
    files_by_kind: dict[Kind | None, list[Path]] = {}
    for file in _without_results(list(walk(path, progress, skipped)), path):
        files_by_kind.setdefault(kind_of(file), []).append(file)
    _warn_of_unknown_files(files_by_kind.get(None, []), path)

    kinds = [kind for kind in _NOUNS if kind in files_by_kind]
    if not kinds:
        raise InputError(f"There are no images, videos or tensors in {path} or its subfolders.")
    kind, *other_kinds = kinds
    for other in other_kinds:
        message = "Taking the %ss in %s and not its %s; name those to run them."
        log.warning(message, _NOUNS[kind], path, counted(len(files_by_kind[other]), _NOUNS[other]))
    return [Source(file, kind, origin=origin or path) for file in sorted(files_by_kind[kind])]


def _without_results(files: list[Path], folder: Path) -> list[Path]:
    """Drop the result images of earlier runs, unless the folder has no other inputs."""
    originals = [file for file in files if not _RESULT.fullmatch(file.name)]
    if not any(map(kind_of, originals)):
        return files
    result_count = len(files) - len(originals)
    if result_count:
        log.warning("Passing over %s in %s.", counted(result_count, "earlier result"), folder)
    return originals


def _warn_of_unknown_files(files: list[Path], folder: Path) -> None:
    unknown = [
        file for file in files if file.suffix.lower() not in _COMPANIONS and file.name != "LICENSE"
    ]
    if unknown:
        message = "Passing over %s of another type in %s, such as %s."
        log.warning(message, counted(len(unknown), "file"), folder, min(unknown).name)


def walk(root: Path, progress: Progress, skipped: set[str]) -> Iterator[Path]:
    """Yield the visible files below a folder. It follows links, which data sets often use."""

    def warn(error: OSError) -> None:
        log.warning("Cannot look into %s: %s.", error.filename, error.strerror)

    seen: set[str] = set()
    for folder, subfolders, files in os.walk(root, onerror=warn, followlinks=True):
        progress(f"Looking through {root.name}", None)
        real = os.path.realpath(folder)
        if real in seen:
            subfolders.clear()
            continue
        if real in skipped and seen:
            log.warning("Passing over %s, to which results are written.", folder)
            subfolders.clear()
            continue
        seen.add(real)
        subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
        yield from (Path(folder, name) for name in files if not name.startswith("."))


def read_list(path: Path) -> list[Path]:
    """Return the paths that a text file lists."""
    try:
        if path.stat().st_size > MAX_LIST_BYTES:
            raise InputError(f"{path} is over {MAX_LIST_BYTES >> 20} MB, the limit for a list.")
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"Cannot read {path}: {why_unreadable(error)}.") from None
    except UnicodeDecodeError:
        text = None
    if text is None or "\0" in text:
        raise InputError(f"{path} is not UTF-8 text. Save the list as UTF-8.")
    entries = []
    for line in map(str.strip, text.splitlines()):
        if line and not line.startswith("#"):
            entry = _entry(line, path.parent)
            if is_live(line) or (is_url(line.partition(" #")[0]) and not os.path.lexists(entry)):
                raise InputError(f"{path} lists a camera or a URL. A list may name only files.")
            entries.append(entry)
    if not entries:
        raise InputError(f"{path} lists no files. Write one path on each line.")
    return entries


def _entry(line: str, folder: Path) -> Path:
    """Return the path on a list's line: as it stands, or without a comment, quotes and backslashes.

    The path starts from the list's folder, or else from the working folder, as in Darknet's lists.
    """
    quoted = re.match(r"""(["'])(.+?)\1\s*(#.*)?$""", line)
    name = quoted[2] if quoted else re.split(r"\s#", line)[0].rstrip()
    name = os.path.expanduser(name.replace("\\", "/"))
    candidates = folder / line, folder / name, Path(line), Path(name)
    return next(filter(os.path.lexists, candidates), folder / name)
