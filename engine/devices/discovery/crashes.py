"""Remember which device was in use when a process died inside a driver.

While a process uses devices it names them in a file of its own, to which `faulthandler` adds the
stacks on a fatal signal. Ctrl-C or a kill adds nothing, and a clean end removes the file.
"""

from __future__ import annotations

import ctypes
import faulthandler
import json
import os
import re
import signal
import sys
import threading
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import IO

from engine.devices.device import Device
from engine.machine import is_running, shortage
from engine.storage import cache_file, cache_folder, write_checked

_FORMAT = 1
_TOLD = ".told"
_SWEEP_SECONDS = 24 * 3600
_HEADLINE = re.compile(r"^(?:Fatal Python error|Windows fatal exception): .*", re.MULTILINE)
_WINDOWS_SOFTWARE_EXCEPTION = re.compile(r"Windows fatal exception: code 0x(?!c000)", re.IGNORECASE)
"""Matches an exception that COM or a library raised. Hardware faults have names or 0xC000 codes."""
_CURRENT_STACK = re.compile(r"^Current thread .*\n((?:  File .*\n)+)", re.MULTILINE)
_CALLS_DRIVERS = re.compile(r"engine[/\\]+devices[/\\]+opencl")


class _Watch:
    """This process's file. There is one, as there is one `faulthandler`."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._subjects: list[str] = []
        self._file: IO[str] | None = None
        self._process = os.getpid()

    def add(self, subject: str) -> None:
        with self._lock, suppress(OSError):
            self._subjects.append(subject)
            self._process = os.getpid()
            # A program that enabled the handler itself wants the stacks where it sent them.
            # Under a shortage a sound driver may crash, which must not be held against it.
            if not (faulthandler.is_enabled() or shortage()):
                _folder().mkdir(parents=True, exist_ok=True)
                path = _folder() / f"{os.getpid()}-{uuid.uuid4().hex}.txt"
                self._file = path.open("a", encoding="utf-8", buffering=1)
                with _sparing_sigfpe():
                    faulthandler.enable(self._file)
            self._write()

    def remove(self, subject: str) -> None:
        if os.getpid() != self._process:  # The file is the parent's.
            return
        with self._lock, suppress(OSError):
            self._subjects.remove(subject)
            if self._subjects:
                self._write()
            elif self._file:
                with _sparing_sigfpe():
                    faulthandler.disable()
                file, self._file = self._file, None
                file.close()
                Path(file.name).unlink()

    def _write(self) -> None:
        if self._file:
            self._file.truncate(0)
            self._file.write(json.dumps({"format": _FORMAT, "in_use": self._subjects}) + "\n")


_watch = _Watch()
_news: set[str] = set()


@contextmanager
def _sparing_sigfpe() -> Iterator[None]:
    """Keep the handler by which PoCL lets a kernel divide by zero, as OpenCL allows."""
    if sys.platform == "win32":
        yield
        return
    libc, action = ctypes.CDLL(None), ctypes.create_string_buffer(512)
    libc.sigaction(signal.SIGFPE, None, action)
    yield
    libc.sigaction(signal.SIGFPE, action, None)


@contextmanager
def watching(subject: str) -> Iterator[None]:
    """Blame `subject` for a crash in this block. Getting through it clears earlier blame."""
    earlier = reports(subject)
    _watch.add(subject)
    try:
        yield
    finally:
        _watch.remove(subject)
    _remove(earlier)


def reports(subject: str) -> dict[Path, str]:
    """The stacks of each crash that is blamed on `subject`, by the file that holds them."""
    found = {}
    for file, subjects, stacks in _records():
        stacks = _fatal_entry(file, stacks)
        if not _inside_driver(stacks):
            with suppress(OSError):
                if time.time() - file.stat().st_mtime > _SWEEP_SECONDS and _ended(file):
                    file.unlink()
        elif subject in subjects:
            found[file] = stacks.partition("\nExtension modules:")[0].strip()
    return found


def cut_short(subject: str) -> bool:
    """Whether a process has ended in any way while watching `subject`. It is told only once."""
    files = [file for file, subjects, _ in _records() if subject in subjects and _ended(file)]
    _remove(files)
    return bool(files)


def in_use(device: Device) -> AbstractContextManager[None]:
    """Hold this for as long as the device has work or memory of ours."""
    return watching(_subject(device))


def crash_report(device: Device) -> str:
    """The stacks of a crash on this device and driver, if it has not worked since."""
    return next(iter(reports(_subject(device)).values()), "")


def crashed(device: Device) -> bool:
    return bool(crash_report(device))


def lasting_mark(device: Device) -> Path:
    return cache_file("crashed", _subject(device))


def has_ever_crashed(device: Device) -> bool:
    """With this driver. Unlike `crashed`, it stays so after the device has worked again."""
    mark = lasting_mark(device)
    if now := crashed(device):
        write_checked(mark, b"crashed")
    return now or os.path.exists(mark)


def crash_is_news(device: Device) -> bool:
    """True throughout the first start that asks after a crash."""
    for file in reports(_subject(device)):
        if file.suffix != _TOLD:
            _news.add(device.key)
            with suppress(OSError):
                file.rename(file.with_suffix(_TOLD))
    return device.key in _news


def _subject(device: Device) -> str:
    return f"{device.key} with driver {device.driver}"


def _folder() -> Path:
    return cache_folder() / "crashes"


def _records() -> list[tuple[Path, list[str], str]]:
    """Each file, with what its process was watching and the stacks that it left."""
    records = []
    with suppress(OSError):
        for file in sorted(_folder().glob("[0-9]*-*")):
            with suppress(OSError, ValueError, KeyError, TypeError):
                header, _, stacks = file.read_text(encoding="utf-8").partition("\n")
                records.append((file, list(json.loads(header)["in_use"]), stacks))
    return records


def _ended(file: Path) -> bool:
    return not is_running(int(file.name.partition("-")[0]))


def _remove(files: Iterable[Path]) -> None:
    for file in files:
        with suppress(OSError):
            file.unlink()


def _fatal_entry(file: Path, log: str) -> str:
    """Return the entry of faulthandler's log that ended the process, or nothing.

    On Windows, faulthandler logs each exception before any handler sees it, so most entries are
    harmless. Only a hardware fault that is the last entry of a process that is gone counts.
    """
    headlines = list(_HEADLINE.finditer(log))
    if not headlines:
        return ""
    last = headlines[-1]
    if last[0].startswith("Windows") and (
        _WINDOWS_SOFTWARE_EXCEPTION.match(last[0]) or not _ended(file)
    ):
        return ""
    return log[last.start() :]


def _inside_driver(stacks: str) -> bool:
    """Whether a thread died that was calling OpenCL, or one that Python did not start."""
    current = _CURRENT_STACK.search(stacks)
    return bool(stacks and (not current or _CALLS_DRIVERS.search(current[1])))
