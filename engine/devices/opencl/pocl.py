"""Configure PoCL before it starts, and look after the folder in which it keeps its files."""

from __future__ import annotations

import atexit
import errno
import mmap
import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path

from engine.devices.status import CannotWrite
from engine.machine import DRIVER_DISK_BYTES, LINUX, cores, free_disk_space, temporary_folder
from engine.storage import cache_folder
from engine.variables import variables_set

_FOLDER_PREFIX = "layerscope-pocl-"
_THREAD_COUNT_VARIABLES = {"POCL_MAX_PTHREAD_COUNT", "POCL_CPU_MAX_CU_COUNT"}
"""PoCL reads the first of these before version 4, and the second since."""
_UNLOCKED_SECONDS = 60
"""A folder that is younger than this may belong to a process that is about to lock it."""
_COMPILER_BYTES = 2 * 2**20
"""Room for the preprocessed headers and the object files of one build from source."""
_MEMORY_DISK = Path("/dev/shm")
_MEMORY_DISK_BYTES = 2**30
"""The free space that /dev/shm must have. Small boards and most containers have less."""
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)

_scratch_folders: dict[int, str] = {}
"""The folder that PoCL was given, by the id of the process that must remove it."""


@contextmanager
def configured(library: str) -> Iterator[None]:
    """Set PoCL's environment variables while a library first lists its devices, if it is PoCL."""
    if not LINUX or "pocl" not in Path(library).name.lower():
        yield
        return
    _set_variables_for_speed()
    settings = {"POCL_CACHE_DIR": _scratch_folder()}
    if not _THREAD_COUNT_VARIABLES & os.environ.keys() and cores() != os.cpu_count():
        # PoCL would start a thread for each of the machine's cores.
        settings.update(dict.fromkeys(_THREAD_COUNT_VARIABLES, str(cores())))
    with variables_set(settings):
        yield


def check_disk_space(code: str | bytes) -> None:
    """Raise `CannotWrite` unless PoCL can write the files of a program, given as source or binary.

    PoCL unpacks even a finished binary into files. It ignores a failed write, and aborts the
    process when the kernel is launched. Reserving the space also detects a quota or `ulimit -f`.
    """
    folder = _scratch_folders.get(os.getpid())
    if folder is None:
        return
    size = 2 * len(code)
    if isinstance(code, str):
        size += _COMPILER_BYTES
    try:
        with tempfile.TemporaryFile(dir=folder) as file:
            os.posix_fallocate(file.fileno(), 0, size)
    except OSError as error:
        if error.errno in _NO_ROOM:
            raise _cannot_write(Path(folder).parent, error) from None


def remove_scratch_folder() -> None:
    """Delete this process's folder. A forked child leaves its parent's folder alone."""
    folder = _scratch_folders.get(os.getpid())
    if folder is not None:
        shutil.rmtree(folder, ignore_errors=True)


def _set_variables_for_speed() -> None:
    """Set the variables that PoCL reads whenever it first needs them, which must stay set."""
    # PoCL compiles a kernel for any work-group size when asked for its binary. Without this it
    # would compile it again at the first launch, for no gain.
    os.environ.setdefault("POCL_WORK_GROUP_SPECIALIZATION", "0")
    # Linux often wakes two of its threads on one core, which nearly doubles a small network's time.
    # Pinning puts thread n on core n, so it suits only a process that has exactly those cores.
    allowed = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else set()
    if allowed == set(range(cores())) and not _THREAD_COUNT_VARIABLES & os.environ.keys():
        os.environ.setdefault("POCL_AFFINITY", "1")


@lru_cache(maxsize=None)
def _scratch_folder() -> str:
    """Make an empty folder for PoCL's cache, in memory or else on a disk that has room.

    PoCL does not check its cache, and aborts on a file that a power cut has truncated. So each
    process gives it an empty one. Layerscope's own cache, which has checksums, makes starts quick.
    """
    import fcntl

    parents = [cache_folder() / "scratch", temporary_folder()]
    parents.sort(key=lambda parent: (free_disk_space(parent) or 0) < DRIVER_DISK_BYTES)
    if _can_use_memory_disk():
        parents.insert(0, _MEMORY_DISK)
    failures = []
    for parent in parents:
        try:
            parent.mkdir(parents=True, exist_ok=True)
            folder = tempfile.mkdtemp(prefix=_FOLDER_PREFIX, dir=parent.absolute())
        except OSError as error:
            failures.append(_cannot_write(parent, error))
            continue
        _scratch_folders[os.getpid()] = folder
        atexit.register(remove_scratch_folder)
        with suppress(OSError):  # The lock lasts as long as the process, and guards the folder.
            fcntl.flock(os.open(folder, os.O_RDONLY), fcntl.LOCK_EX)
            for each in parents:
                _remove_abandoned_folders(each)
        return folder
    raise failures[0]


def _can_use_memory_disk() -> bool:
    """Return whether /dev/shm has ample room, and lets PoCL load libraries from it.

    PoCL syncs each file that it unpacks. On a real disk that doubles the time to load a program.
    """
    if (free_disk_space(_MEMORY_DISK) or 0) < _MEMORY_DISK_BYTES:
        return False
    try:
        with tempfile.TemporaryFile(dir=_MEMORY_DISK) as file:
            file.truncate(1)
            mmap.mmap(file.fileno(), 1, mmap.MAP_PRIVATE, mmap.PROT_READ | mmap.PROT_EXEC).close()
    except OSError:  # It is mounted with `noexec`, or a security policy forbids this.
        return False
    return True


def _cannot_write(folder: Path, error: OSError) -> CannotWrite:
    advice = "Make room on that disk, or name another folder with LAYERSCOPE_CACHE."
    if error.errno == errno.EFBIG:
        advice = "Raise the limit on the size of files (ulimit -f)."
    elif error.errno not in _NO_ROOM:
        advice = "Name a folder that can be written with LAYERSCOPE_CACHE."
    return CannotWrite(
        f"PoCL cannot write its working files in {folder}: {error.strerror}. {advice}"
    )


def _remove_abandoned_folders(parent: Path) -> None:
    """Remove the folders of processes that were killed, which nobody holds a lock on."""
    import fcntl

    for folder in parent.glob(f"{_FOLDER_PREFIX}*"):
        with suppress(OSError):
            if time.time() - folder.stat().st_mtime > _UNLOCKED_SECONDS:
                descriptor = os.open(folder, os.O_RDONLY)
                try:
                    fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    shutil.rmtree(folder)
                finally:
                    os.close(descriptor)
