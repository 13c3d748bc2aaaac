"""Locate Layerscope's cache and settings, and write files atomically."""

from __future__ import annotations

import errno
import hashlib
import json
import os
import stat
import sys
import time
import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from engine.errors import InUse, OutputError

_SHARING_VIOLATION = 32
"""Windows' error number for a file that another program has open."""
_WINDOWS_MAX_PATH = 260
"""Unless long paths are enabled, Windows says that a path of this length does not exist."""
_RELEASE_SECONDS = 1.0
"""How long to wait for such a file. Virus scanners and indexers hold each new file for a moment."""


def cache_folder() -> Path:
    """Return the folder of downloads, built programs, tuning and probe results.

    `LAYERSCOPE_CACHE` moves it. On a board, that variable is always set.
    """
    named = os.environ.get("LAYERSCOPE_CACHE")
    if named:
        return Path(named)
    import platformdirs

    return Path(platformdirs.user_cache_dir("layerscope"))


def cache_file(kind: str, identity: object, suffix: str = "") -> Path:
    """Return a path in the cache's subfolder `kind`, named after the `repr` of `identity`."""
    return cache_folder() / kind / f"{hashlib.sha256(repr(identity).encode()).hexdigest()}{suffix}"


def settings_folder() -> Path:
    """Return the folder of the user's settings. `LAYERSCOPE_SETTINGS` moves it."""
    import platformdirs

    return Path(os.environ.get("LAYERSCOPE_SETTINGS") or platformdirs.user_config_dir("layerscope"))


class Transaction:
    """Changes to several files, of which either all or none take effect.

    New contents wait in hidden drafts beside their files until `commit`. A link is written
    through, and a replaced file's mode and owner stay. Always `close` a transaction.
    """

    def __init__(self) -> None:
        self._drafts: dict[Path, Path | None] = {}
        """The draft of each file that will change, or None for a file that will be removed."""
        self._new_folders: list[Path] = []

    def draft(self, path: Path, *, make_folder: bool = False) -> Path:
        """Create the empty draft of a file. Its suffix is the file's, as it sets the format."""
        self.withdraw(path)
        folder = _real(path).parent
        with output_errors(path):
            if make_folder and not os.path.isdir(folder):
                missing = [each for each in (folder, *folder.parents) if not os.path.lexists(each)]
                self._new_folders += reversed(missing)
                folder.mkdir(parents=True, exist_ok=True)
            mode = 0o600 if existing_file(path) else 0o666
            draft = self._drafts[path] = _hidden_name(folder, path.suffix)
            draft.touch(mode)
        return draft

    def remove(self, path: Path) -> None:
        """Have `commit` remove a file."""
        self.withdraw(path)
        self._drafts[path] = None

    def withdraw(self, path: Path) -> None:
        """Give up the change to one file."""
        _delete(self._drafts.get(path))
        self._drafts.pop(path, None)

    def commit(self) -> None:
        """Put every draft in its file's place. After a failure, all files are as they were."""
        backups: dict[Path, Path | None] = {}
        try:
            for path, draft in self._drafts.items():
                with output_errors(path):
                    target = _real(path) if draft else path
                    old = existing_file(path)
                    if old and draft:
                        _copy_permissions(old, draft)
                    # A single rename is atomic, so a lone draft needs no backup.
                    if len(self._drafts) > 1 or not draft:
                        backup = _hidden_name(target.parent, path.suffix) if old else None
                        backups[target] = backup
                        if backup:
                            _move(target, backup)
                    if draft:
                        _move(draft, target)
        except BaseException:
            _roll_back(backups)
            raise
        self._drafts.clear()
        self._new_folders.clear()
        for backup in backups.values():
            _delete(backup)

    def close(self) -> None:
        """Delete the drafts that were not committed, and the folders that were made for them."""
        for path in list(self._drafts):
            self.withdraw(path)
        while self._new_folders:
            with suppress(OSError):
                self._new_folders.pop().rmdir()


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))


def _hidden_name(folder: Path, suffix: str) -> Path:
    return folder / f".{uuid.uuid4().hex}{suffix}"


def _delete(path: Path | None) -> None:
    if path:
        with suppress(OSError):
            _allow_removal(path)
            path.unlink()


def _allow_removal(path: Path) -> None:
    """Lift a file's write protection on Windows, where it forbids deleting and replacing too."""
    if sys.platform == "win32" and os.path.isfile(path) and not os.path.islink(path):
        path.chmod(stat.S_IWRITE)


def _move(source: Path, target: Path) -> None:
    """Rename a file, in the place of any that has the new name."""
    _wait_for_release(source)
    _wait_for_release(target)
    _allow_removal(target)
    source.replace(target)


def _wait_for_release(path: Path) -> None:
    """Wait a moment for other programs to close a file, and raise the system's error otherwise.

    Only Windows refuses to rename or replace a file that is open.
    """
    if sys.platform != "win32":
        return
    deadline = time.monotonic() + _RELEASE_SECONDS
    while True:
        try:
            path.rename(path)  # This changes nothing, but needs the same access.
            return
        except OSError as error:
            if error.winerror != _SHARING_VIOLATION:
                return
            if time.monotonic() > deadline:
                raise
        time.sleep(_RELEASE_SECONDS / 20)


def check_not_in_use(path: Path) -> None:
    """Raise `InUse` if another program keeps a file from being replaced."""
    with output_errors(path):
        _wait_for_release(_real(path))


def _copy_permissions(old: os.stat_result, draft: Path) -> None:
    with suppress(OSError, AttributeError):  # Windows has no chown.
        os.chown(draft, old.st_uid, old.st_gid)
    draft.chmod(stat.S_IMODE(old.st_mode))


def _roll_back(backups: dict[Path, Path | None]) -> None:
    """Put each file's backup in its place. A file without a backup is new, and is deleted."""
    for target, backup in backups.items():
        if backup:
            with suppress(OSError):
                _move(backup, target)
        else:
            _delete(target)


@contextmanager
def output_errors(path: Path) -> Iterator[None]:
    """Turn an `OSError` into an `OutputError` that names `path` and the system's reason."""
    try:
        yield
    except OSError as error:
        if getattr(error, "winerror", None) == _SHARING_VIOLATION:
            raise InUse(f"Cannot write {path}: another program has it open.") from error
        is_long = sys.platform == "win32" and len(str(path.absolute())) >= _WINDOWS_MAX_PATH
        if is_long and error.errno in (errno.ENOENT, errno.EINVAL):
            raise OutputError(f"Cannot write {path}: the path is too long for Windows.") from error
        raise OutputError(f"Cannot write {path}: {error.strerror or error}.") from error


@contextmanager
def replacing(path: Path, *, make_folder: bool = False) -> Iterator[Path]:
    """Yield a draft that takes the file's place on success. A failure keeps the old file.

    This is for Layerscope's own files. The user's files go through `engine.overwriting`.
    """
    with closing(Transaction()) as transaction, output_errors(path):
        yield transaction.draft(path, make_folder=make_folder)
        transaction.commit()


def existing_file(path: Path) -> os.stat_result | None:
    """Return the status of the file that writing to `path` would replace, if there is one.

    Anything but a regular file is refused.
    """
    with output_errors(path):
        try:
            status = path.stat()
        except FileNotFoundError:
            return None
    if not stat.S_ISREG(status.st_mode):
        raise OutputError(f"Cannot write {path}: it is a folder, a pipe or a device, not a file.")
    return status


def write_checked(path: Path, data: bytes) -> None:
    """Write a cache file that starts with the SHA-256 digest of `data`. A failure is ignored."""
    with suppress(OutputError), replacing(path, make_folder=True) as draft, draft.open(
        "wb"
    ) as file:
        file.writelines([hashlib.sha256(data).digest(), data])


def read_checked(path: Path) -> bytes:
    """Return the data that `write_checked` stored, and mark the file as recently used.

    An absent or damaged file gives no bytes, because a driver may crash on a damaged binary.
    """
    with suppress(OSError), path.open("rb") as file:
        digest = file.read(hashlib.sha256().digest_size)
        data = file.read()
        if digest == hashlib.sha256(data).digest():
            with suppress(OSError):
                os.utime(path)
            return data
    return b""


def store_json(path: Path, value: object) -> None:
    """Write one of Layerscope's own JSON files, whose name the user did not choose."""
    with replacing(path, make_folder=True) as draft:
        draft.write_text(json.dumps(value, indent=1), encoding="utf-8")
