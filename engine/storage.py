"""Where Layerscope keeps its files, and how it writes them."""

import hashlib
import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import platformdirs

from engine.errors import OutputError


def cache_folder() -> Path:
    """Downloads, built programs, tuning and probe results. `LAYERSCOPE_CACHE` moves it."""
    return Path(os.environ.get("LAYERSCOPE_CACHE") or platformdirs.user_cache_dir("layerscope"))


def cache_file(kind: str, identity: object, suffix: str = "") -> Path:
    """The file of that kind for whatever `identity` describes, by its `repr`."""
    return cache_folder() / kind / f"{hashlib.sha256(repr(identity).encode()).hexdigest()}{suffix}"


def settings_folder() -> Path:
    """What the user chose and expects to find again. `LAYERSCOPE_SETTINGS` moves it."""
    return Path(os.environ.get("LAYERSCOPE_SETTINGS") or platformdirs.user_config_dir("layerscope"))


@contextmanager
def replacing(path: Path, *, make_folder: bool = False) -> Iterator[Path]:
    """Yield a draft beside `path` that takes its place on success. A failure keeps the old file."""
    draft = path.parent / f".{uuid.uuid4().hex}{path.suffix}"
    try:
        if make_folder:
            path.parent.mkdir(parents=True, exist_ok=True)
        yield draft
        draft.replace(path)
    except OSError as error:
        raise OutputError(f"Cannot write {path}: {error.strerror or error}.") from error
    finally:
        with suppress(OSError):
            draft.unlink()


def store_json(path: Path, value: object) -> None:
    """Write one of Layerscope's own files, which no user named."""
    with replacing(path, make_folder=True) as draft:
        draft.write_text(json.dumps(value, indent=1), encoding="utf-8")
