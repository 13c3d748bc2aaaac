"""What the user names as input, expanded into single files."""

# ruff: noqa: PTH111 (Path's own methods raise on a name too long or of an unknown user)

import logging
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from engine.addresses import check_input_name, is_live, is_url, shown
from engine.errors import InputError
from engine.progress import Progress, silent
from engine.wording import counted

log = logging.getLogger(__name__)

Kind = Literal["picture", "video", "tensor", "ones", "live"]

IMAGE_SUFFIXES = {
    ".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".bmp", ".tif", ".tiff", ".gif", ".heic",
    ".heif", ".avif", ".ppm", ".pgm", ".pbm", ".pnm", ".mpo", ".hif", ".dib", ".apng",
}  # fmt: skip
VIDEO_SUFFIXES = {
    ".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".wmv", ".flv", ".mts", ".ts",
    ".m2ts", ".h264", ".264", ".h265", ".265", ".hevc", ".3gp", ".ogv", ".asf", ".mjpeg", ".mjpg",
}  # fmt: skip
TENSOR_SUFFIXES = {".npy", ".raw"}
_COMPANIONS = {
    ".txt", ".json", ".xml", ".yaml", ".yml", ".csv", ".tsv", ".md", ".names", ".cache", ".npz",
    ".html", ".db", ".ini", ".py",
}  # fmt: skip
"""The suffixes of files that often lie among images, and are passed over without a message."""
_RESULT = re.compile(r"(?i).*\.(annotated\.(jpg|png)|(filtered|mask|depth)\.png)")
MAX_LIST_BYTES = 2**28


@dataclass(frozen=True, slots=True)
class Source:
    """One input: a file, or one frame of a video, or one item of a tensor."""

    path: Path
    kind: Kind = "picture"
    number: int | None = None
    """The frame or item, from 0."""
    origin: Path | None = field(default=None, compare=False)
    """The folder or list that it was found through."""
    address: str = field(default="", repr=False)
    """The address of a camera or stream. It may hold secrets, so only `file` is ever shown."""

    @classmethod
    def live(cls, address: str) -> "Source":
        return cls(Path("live"), "live", address=address)

    @property
    def file(self) -> str:
        return shown(self.address) or str(self.path)

    @property
    def part(self) -> str:
        """The word for what `number` counts."""
        return "frame" if self.kind in ("video", "live") else "item"

    @property
    def root(self) -> Path:
        """The folder that the user named it through, or else its own."""
        return self.origin if self.origin and self.origin in self.path.parents else self.path.parent

    @property
    def name(self) -> str:
        return self.file if self.number is None else f"{self.file} {self.part} {self.number}"


def kind_of(path: Path) -> Kind | None:
    """Return the kind of input that a file's suffix stands for."""
    suffix = path.suffix.lower()
    if suffix in IMAGE_SUFFIXES:
        return "picture"
    return "video" if suffix in VIDEO_SUFFIXES else "tensor" if suffix in TENSOR_SUFFIXES else None


def find_sources(
    names: Iterable[str | Path], progress: Progress = silent, exports: Iterable[Path] = ()
) -> list[Source]:
    """Expand folders and `.txt` lists, in order. Other files are not opened, and may be absent.

    Earlier results are left out of a folder, and so are those of its subfolders that are `exports`.
    """
    skipped = set(map(os.path.realpath, exports))
    sources: list[Source] = []
    for name in names:
        path = Path(name)
        if not name:
            raise InputError("An input's name is empty.")
        check_input_name(str(name))
        if name == "ones":
            sources.append(Source(path, "ones"))
        elif is_live(name):
            sources.append(Source.live(str(name)))
        elif path.suffix.lower() == ".txt" and not os.path.isdir(path):
            for entry in read_list(path):
                sources += _expand(entry, path, progress, skipped)
        else:
            sources += _expand(path, None, progress, skipped)
    return sources


def is_input_list(path: Path) -> bool:
    """Say whether a text file lists inputs, as opposed to labels."""
    try:
        return any(kind_of(entry) for entry in read_list(path))
    except InputError:
        return False


def _expand(path: Path, origin: Path | None, progress: Progress, skipped: set[str]) -> list[Source]:
    if not os.path.isdir(path):
        return [Source(path, kind_of(path) or "picture", origin=origin)]
    found: dict[Kind | None, list[Path]] = {}
    files = list(walk(path, progress, skipped))
    originals = [file for file in files if not _RESULT.fullmatch(file.name)]
    if not any(map(kind_of, originals)):
        originals = files
    elif results := len(files) - len(originals):
        log.warning("Passing over %s in %s.", counted(results, "earlier result"), path)
    for file in originals:
        found.setdefault(kind_of(file), []).append(file)
    unknown = [
        f
        for f in found.get(None, ())
        if f.suffix.lower() not in _COMPANIONS and f.name != "LICENSE"
    ]
    if unknown:
        message = "Passing over %s of another type in %s, such as %s."
        log.warning(message, counted(len(unknown), "file"), path, min(unknown).name)
    kinds: list[Kind] = [kind for kind in ("picture", "video", "tensor") if kind in found]
    if not kinds:
        raise InputError(f"There are no pictures, videos or tensors in {path} or its subfolders.")
    for other in kinds[1:]:
        message = "Taking the %ss in %s and not its %s; name those to run them."
        log.warning(message, kinds[0], path, counted(len(found[other]), other))
    return [Source(file, kinds[0], origin=origin or path) for file in sorted(found[kinds[0]])]


def walk(root: Path, progress: Progress, skipped: set[str]) -> Iterator[Path]:
    """Yield the visible files below a folder. It follows links, which data sets often use."""

    def warn(error: OSError) -> None:
        log.warning("Cannot look into %s: %s.", error.filename, error.strerror)

    seen: set[str] = set()
    for folder, subfolders, files in os.walk(root, onerror=warn, followlinks=True):
        progress(f"Looking through {root.name}", None)
        if (real := os.path.realpath(folder)) in seen:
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
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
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
    readings = folder / line, folder / name, Path(line), Path(name)
    return next(filter(os.path.lexists, readings), folder / name)
