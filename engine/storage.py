"""Where Layerscope keeps its files, and how it writes them."""

from __future__ import annotations

import hashlib
import json
import os
import stat
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from engine.errors import OutputError


def cache_folder() -> Path:
    """Downloads, built programs, tuning and probe results. `LAYERSCOPE_CACHE` moves it."""
    if named := os.environ.get("LAYERSCOPE_CACHE"):  # On a board it always is.
        return Path(named)
    import platformdirs

    return Path(platformdirs.user_cache_dir("layerscope"))


def cache_file(kind: str, identity: object, suffix: str = "") -> Path:
    """The file of that kind for whatever `identity` describes, by its `repr`."""
    return cache_folder() / kind / f"{hashlib.sha256(repr(identity).encode()).hexdigest()}{suffix}"


def settings_folder() -> Path:
    """What the user chose and expects to find again. `LAYERSCOPE_SETTINGS` moves it."""
    import platformdirs

    return Path(os.environ.get("LAYERSCOPE_SETTINGS") or platformdirs.user_config_dir("layerscope"))


@contextmanager
def replacing(path: Path, *, make_folder: bool = False) -> Iterator[Path]:
    """Yield a draft that takes the file's place on success. A failure keeps the old file.

    A link is written through, and the old file's mode and owner stay.
    """
    real = Path(os.path.realpath(path))
    draft = real.parent / f".{uuid.uuid4().hex}{path.suffix}"
    try:
        if make_folder:
            real.parent.mkdir(parents=True, exist_ok=True)
        old = existing_file(path)
        draft.touch(0o600 if old else 0o666)
        yield draft
        if old:
            with suppress(OSError, AttributeError):
                os.chown(draft, old.st_uid, old.st_gid)
            draft.chmod(stat.S_IMODE(old.st_mode))
        draft.replace(real)
    except OSError as error:
        raise OutputError(f"Cannot write {path}: {error.strerror or error}.") from error
    finally:
        with suppress(OSError):
            draft.unlink()


def existing_file(path: Path) -> os.stat_result | None:
    """The status of what writing to `path` would replace. Anything but a plain file is refused."""
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    except OSError as error:
        raise OutputError(f"Cannot write {path}: {error.strerror}.") from error
    if not stat.S_ISREG(status.st_mode):
        raise OutputError(f"Cannot write {path}: it is a folder, a pipe or a device, not a file.")
    return status


def write_checked(path: Path, data: bytes) -> None:
    """Into the cache, after its SHA-256 digest. One that cannot be written is done without."""
    with suppress(OutputError), replacing(path, make_folder=True) as draft, draft.open(
        "wb"
    ) as file:
        file.writelines([hashlib.sha256(data).digest(), data])


def read_checked(path: Path) -> bytes:
    """Empty if it is absent or damaged: a driver may crash on a torn binary. It counts as a use."""
    with suppress(OSError), path.open("rb") as file:
        if file.read(32) == hashlib.sha256(data := file.read()).digest():
            with suppress(OSError):
                os.utime(path)
            return data
    return b""


def store_json(path: Path, value: object) -> None:
    """Write one of Layerscope's own files, which no user named."""
    with replacing(path, make_folder=True) as draft:
        draft.write_text(json.dumps(value, indent=1), encoding="utf-8")
