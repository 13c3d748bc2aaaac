"""The evidence that Layerscope wrote a file, and that nobody has changed it since.

A stamp names a file's kind and history, and holds a digest of its contents. It is embedded at the
end of the file, in a place that the format's readers ignore, so that it survives a copy or a
checkout. Where a format has no such place, the stamp is recorded outside the file: in an extended
attribute, which follows the file to other users, and in a database in the settings folder, which
serves file systems that have no such attributes.
"""

import hashlib
import os
import re
import sys
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Self

from engine.storage import settings_folder

CSV_COLUMN = "Checksum"
"""A CSV file that has this as its last, empty column gets its stamp in the last cell."""

_DIGEST_DIGITS = 32
_CHUNK_BYTES = 2**20
_TEXT_PROBE_BYTES = 8000
"""Git takes a file for text if this many of its first bytes hold no zero."""
_TAIL_BYTES = 2048
"""An embedded stamp is looked for this far from a file's end."""
_ATTRIBUTE = "user.layerscope"
_PNG_END = b"\0\0\0\0IEND\xaeB`\x82"
_JPEG_END = b"\xff\xd9"
_ONNX_KEY = b"layerscope_checksum"


class History(StrEnum):
    """How a file's contents came about, which decides what may replace them."""

    REPEATABLE = "repeatable"
    """They were computed from files, so the same command gives them again."""
    FAILED = "failed"
    """They come from a run in which every input failed."""
    LIVE = "live"
    """They come from a camera or a stream, so they cannot be made again."""
    AUTHORED = "authored"
    """They are the user's own work, which Layerscope only saved."""


_STAMP = re.compile(rf"layerscope:([a-z-]+):({'|'.join(History)}):([0-9a-f]{{{_DIGEST_DIGITS}}})")


@dataclass(frozen=True)
class Stamp:
    """The kind, history and digest that a file had when Layerscope wrote it."""

    kind: str
    history: History
    digest: str

    def __str__(self) -> str:
        return f"layerscope:{self.kind}:{self.history}:{self.digest}"

    @classmethod
    def find(cls, text: str) -> Self | None:
        """Return the last stamp in a text."""
        matches = _STAMP.findall(text)
        if not matches:
            return None
        kind, history, digest = matches[-1]
        return cls(kind, History(history), digest)


def digest_of(path: Path, size: int | None = None) -> str:
    """Return the digest of a file, or of its first `size` bytes.

    Carriage returns in text do not count, because Git adds and removes them at a checkout.
    """
    remaining = path.stat().st_size if size is None else size
    digest = hashlib.sha256()
    with path.open("rb") as file:
        is_text = b"\0" not in file.read(min(remaining, _TEXT_PROBE_BYTES))
        file.seek(0)
        while chunk := file.read(min(remaining, _CHUNK_BYTES)):
            remaining -= len(chunk)
            digest.update(chunk.replace(b"\r", b"") if is_text else chunk)
    return digest.hexdigest()[:_DIGEST_DIGITS]


def stamps_of(path: Path) -> Iterator[tuple[Stamp, bool]]:
    """Yield each stamp that a file has, and whether the file still matches it."""
    yield from _embedded_stamps(path)
    for stamp in filter(None, map(Stamp.find, _records(path))):
        yield stamp, stamp.digest == digest_of(path)


# Stamps inside files.


@dataclass(frozen=True)
class _Slot:
    """The place for a stamp at the end of a file of one format."""

    ending: bytes
    """A regular expression for the bytes at the file's end that the trailer replaces."""
    trailer: Callable[[bytes], bytes]
    """Returns the file's new last bytes, given the stamp."""


def _png_text(stamp: bytes) -> bytes:
    data = b"Checksum\0" + stamp
    chunk = b"tEXt" + data
    return len(data).to_bytes(4) + chunk + zlib.crc32(chunk).to_bytes(4) + _PNG_END


def _jpeg_comment(stamp: bytes) -> bytes:
    return b"\xff\xfe" + (2 + len(stamp)).to_bytes(2) + stamp + _JPEG_END


def _zip_comment(stamp: bytes) -> bytes:
    return len(stamp).to_bytes(2, "little") + stamp


def _mp4_free_box(stamp: bytes) -> bytes:
    return (8 + len(stamp)).to_bytes(4) + b"free" + stamp


def _onnx_metadata(stamp: bytes) -> bytes:
    """Return one more entry of `ModelProto.metadata_props`, which is field 14, as protobuf.

    Every length is below 128, so it takes one byte.
    """
    entry = b"\x0a%c%s\x12%c%s" % (len(_ONNX_KEY), _ONNX_KEY, len(stamp), stamp)
    return b"\x72%c%s" % (len(entry), entry)


def _json_whitespace(stamp: bytes) -> bytes:
    """Return the stamp's bits as spaces and tabs, the only thing that may follow a JSON list."""
    bits = "".join(f"{byte:08b}" for byte in stamp)
    return b"]" + bits.replace("0", " ").replace("1", "\t").encode() + b"\n"


def _decode_whitespace(tail: bytes) -> bytes:
    whitespace = tail.rpartition(b"]")[2].rstrip(b"\r\n")
    if not whitespace or whitespace.strip(b" \t"):
        return b""
    bits = whitespace.replace(b" ", b"0").replace(b"\t", b"1")
    return int(bits, 2).to_bytes(len(bits) // 8 + 1)


_XML_COMMENT = _Slot(rb"\s*", lambda stamp: b"\n<!-- %s -->\n" % stamp)
_SLOTS = {
    ".json": [
        _Slot(rb"\s*\}\s*", lambda stamp: b',\n "checksum": "%s"\n}\n' % stamp),
        _Slot(rb"\]\s*", _json_whitespace),
    ],
    ".csv": [_Slot(rb"(?<=,)\r\n", lambda stamp: stamp + b"\r\n")],
    ".toml": [_Slot(rb"\s*", lambda stamp: b"\n\n# %s\n" % stamp)],
    ".html": [_XML_COMMENT],
    ".htm": [_XML_COMMENT],
    ".svg": [_XML_COMMENT],
    ".png": [_Slot(re.escape(_PNG_END), _png_text)],
    ".jpg": [_Slot(_JPEG_END, _jpeg_comment)],
    ".npz": [_Slot(rb"\0\0", _zip_comment)],
    ".mp4": [_Slot(b"", _mp4_free_box)],
    ".onnx": [_Slot(b"", _onnx_metadata)],
}


def embed(path: Path, kind: str, history: History) -> bool:
    """Put a stamp into a finished file. Return False if its format has no place for one."""
    suffix = path.suffix.lower()
    if suffix not in _SLOTS or (suffix == ".csv" and not _has_stamp_column(path)):
        return False
    tail = _tail(path)
    for slot in _SLOTS[suffix]:
        ending = re.search(slot.ending + rb"\Z", tail)
        if ending:
            size = path.stat().st_size - len(ending[0])
            stamp = Stamp(kind, history, digest_of(path, size))
            with path.open("r+b") as file:
                file.seek(size)
                file.write(slot.trailer(str(stamp).encode()))
                file.truncate()
            return True
    return False


def without_stamp(toml: str) -> str:
    """Return a TOML document without the comment that `embed` added."""
    return re.sub(rf"(?:\r?\n)?# {_STAMP.pattern}\s*?(?:\n|\Z)", "", toml)


def _embedded_stamps(path: Path) -> Iterator[tuple[Stamp, bool]]:
    slots = _SLOTS.get(path.suffix.lower(), [])
    tail = _tail(path) if slots else b""
    stamp = Stamp.find((tail + _decode_whitespace(tail)).decode("latin-1"))
    if not stamp:
        return
    for slot in slots:
        written = slot.trailer(str(stamp).encode())
        with_lf = written.replace(b"\r\n", b"\n")
        for trailer in written, with_lf.replace(b"\n", b"\r\n"), with_lf:
            if tail.endswith(trailer):
                yield stamp, stamp.digest == digest_of(path, path.stat().st_size - len(trailer))
                return
    yield stamp, False


def _has_stamp_column(path: Path) -> bool:
    with path.open("rb") as file:
        return file.readline().rstrip().endswith(f",{CSV_COLUMN}".encode())


def _tail(path: Path) -> bytes:
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - _TAIL_BYTES, 0))
        return file.read()


# Stamps outside files.


def record(stamps: Mapping[Path, Stamp]) -> None:
    """Store the stamps of files that cannot hold their own.

    A failure is ignored. Its only effect is that the files are later taken for the user's.
    """
    if not stamps:
        return
    import sqlite3

    if sys.platform == "linux":
        for path, stamp in stamps.items():
            with suppress(OSError):
                os.setxattr(path, _ATTRIBUTE, str(stamp).encode())
    rows = [(_database_key(path), str(stamp)) for path, stamp in stamps.items()]
    with suppress(OSError, sqlite3.Error):
        _database().parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(_database())) as database, database:
            database.execute(
                "CREATE TABLE IF NOT EXISTS stamps (file BLOB PRIMARY KEY, stamp TEXT)"
            )
            database.executemany("REPLACE INTO stamps VALUES (?, ?)", rows)


def _records(path: Path) -> Iterator[str]:
    if sys.platform == "linux":
        with suppress(OSError):
            yield os.getxattr(path, _ATTRIBUTE).decode("latin-1")
    if os.path.isfile(_database()):
        import sqlite3

        rows = []
        with suppress(sqlite3.Error), closing(sqlite3.connect(_database())) as database:
            query = "SELECT stamp FROM stamps WHERE file = ?"
            rows = database.execute(query, [_database_key(path)]).fetchall()
        yield from (str(stamp) for (stamp,) in rows)


def _database() -> Path:
    return settings_folder() / "written.sqlite"


def _database_key(path: Path) -> bytes:
    return hashlib.sha256(os.fsencode(os.path.realpath(path))).digest()
