"""The settings that PoCL needs before it starts."""

from __future__ import annotations

import atexit
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path

from engine.errors import DeviceError
from engine.machine import cores
from engine.storage import cache_folder

_PREFIX = "layerscope-pocl-"
_COUNTS = {"POCL_MAX_PTHREAD_COUNT", "POCL_CPU_MAX_CU_COUNT"}
"""Of its threads, before PoCL 4 and since."""
_scratch: list[tuple[int, str]] = []


@contextmanager
def prepared(library: str) -> Iterator[None]:
    """For the time in which a library first lists its devices."""
    if sys.platform != "linux" or "pocl" not in Path(library).name.lower():
        yield
        return
    _set_for_speed()
    settings = {"POCL_CACHE_DIR": _folder()}
    if not _COUNTS & os.environ.keys() and cores() != os.cpu_count():
        settings.update(dict.fromkeys(_COUNTS, str(cores())))  # It would count the machine's.
    own = {name: os.environ[name] for name in settings if name in os.environ}
    os.environ.update(settings)
    try:
        yield
    finally:
        for name in settings:
            del os.environ[name]
        os.environ.update(own)


def _set_for_speed() -> None:
    """PoCL reads these whenever it first needs them, so they stay set."""
    # It compiles a kernel for any work-group size when asked for its binary. Without this it would
    # compile it again at the first launch, for no gain.
    os.environ.setdefault("POCL_WORK_GROUP_SPECIALIZATION", "0")
    # Linux often wakes two of its threads on one core, which nearly doubles a small network's time.
    # Pinning puts thread n on core n, so it suits only a process that has just those.
    if os.sched_getaffinity(0) == set(range(cores())) and not _COUNTS & os.environ.keys():
        os.environ.setdefault("POCL_AFFINITY", "1")


@lru_cache(maxsize=None)
def _folder() -> str:
    """PoCL trusts its cache blindly, and aborts on a file that a power cut tore.

    So each process gives it an empty one. Our own cache, which is checked, makes starts quick.
    """
    import fcntl

    for parent in cache_folder() / "scratch", Path(os.environ.get("TMPDIR") or "/tmp"):
        with suppress(OSError):
            parent.mkdir(parents=True, exist_ok=True)
            folder = tempfile.mkdtemp(prefix=_PREFIX, dir=parent.absolute())
            _scratch.append((os.getpid(), folder))
            atexit.register(remove_scratch)
            with suppress(OSError):  # The lock lasts as long as the process, and guards the folder.
                fcntl.flock(os.open(folder, os.O_RDONLY), fcntl.LOCK_EX)
                _sweep(parent)
            return folder
    raise DeviceError(
        f"PoCL needs a folder to work in, and neither {cache_folder()} nor the temporary folder "
        "can be written. Name one with LAYERSCOPE_CACHE."
    )


def _sweep(parent: Path) -> None:
    """Remove the folders of processes that were killed."""
    import fcntl

    for folder in parent.glob(f"{_PREFIX}*"):
        with suppress(OSError):
            if time.time() - folder.stat().st_mtime > 60:
                opened = os.open(folder, os.O_RDONLY)
                try:
                    fcntl.flock(opened, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    shutil.rmtree(folder)
                finally:
                    os.close(opened)


def remove_scratch() -> None:
    for process, folder in _scratch:
        if process == os.getpid():
            shutil.rmtree(folder, ignore_errors=True)
