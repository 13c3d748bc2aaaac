"""Remember which device was in use when a process crashed inside a driver.

While a process uses devices, it lists them in a record file of its own, to which `faulthandler`
appends the stacks on a fatal signal. Ctrl-C or a kill appends nothing, and a clean exit removes
the file. What a record blames is called its subject: a device, or the loading of drivers.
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
from typing import IO, NamedTuple

from engine.devices.device import Device
from engine.machine import is_running, shortage
from engine.storage import cache_file, cache_folder, write_checked

_FORMAT = 1
_REPORTED_SUFFIX = ".told"
"""The suffix of a record that the user has been told about."""
_KEEP_SECONDS = 24 * 3600
"""How long a record is kept if it shows no crash in a driver."""
_SIGACTION_BYTES = 512
"""More than any system's `struct sigaction`."""
_HEADLINE = re.compile(r"^(?:Fatal Python error|Windows fatal exception): .*", re.MULTILINE)
_WINDOWS_SOFTWARE_EXCEPTION = re.compile(r"Windows fatal exception: code 0x(?!c000)", re.IGNORECASE)
"""Matches an exception that COM or a library raised. Hardware faults have names or 0xC000 codes."""
_CURRENT_STACK = re.compile(r"^Current thread .*\n((?:  File .*\n)+)", re.MULTILINE)
_CALLS_DRIVERS = re.compile(r"engine[/\\]+devices[/\\]+(?:opencl|in_process)")


class _Record(NamedTuple):
    """The record file of one process."""

    file: Path
    subjects: list[str]
    log: str
    """What `faulthandler` has written."""


class _Recorder:
    """Keeps this process's record. There is only one, as there is only one `faulthandler`."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._subjects: list[str] = []
        self._file: IO[str] | None = None
        self._process_id = os.getpid()

    def add(self, subject: str) -> None:
        with self._lock, suppress(OSError):
            self._subjects.append(subject)
            self._process_id = os.getpid()
            # A program that enabled the handler itself wants the stacks where it sent them.
            # Short of memory or disk, a working driver may crash, and must not be blamed.
            if not (faulthandler.is_enabled() or shortage()):
                _folder().mkdir(parents=True, exist_ok=True)
                path = _folder() / f"{os.getpid()}-{uuid.uuid4().hex}.txt"
                self._file = path.open("a", encoding="utf-8", buffering=1)
                with _keeping_sigfpe_handler():
                    faulthandler.enable(self._file)
            self._write()

    def remove(self, subject: str) -> None:
        if os.getpid() != self._process_id:  # This is a forked child, and the file is its parent's.
            return
        with self._lock, suppress(OSError):
            self._subjects.remove(subject)
            if self._subjects:
                self._write()
            elif self._file:
                with _keeping_sigfpe_handler():
                    faulthandler.disable()
                file = self._file
                self._file = None
                file.close()
                Path(file.name).unlink()

    def _write(self) -> None:
        if self._file:
            self._file.truncate(0)
            self._file.write(json.dumps({"format": _FORMAT, "in_use": self._subjects}) + "\n")


_recorder = _Recorder()
_newly_reported: set[str] = set()
"""The keys of the devices whose crashes this process was the first to report."""


@contextmanager
def watching(subject: str) -> Iterator[None]:
    """Blame `subject` for a crash in this block. Finishing the block clears earlier crashes."""
    earlier = _crash_reports(subject)
    _recorder.add(subject)
    try:
        yield
    finally:
        _recorder.remove(subject)
    _remove(earlier)


def in_use(device: Device) -> AbstractContextManager[None]:
    """Blame the device for a crash in this block. Hold it for as long as the device is open."""
    return watching(_subject(device))


def was_interrupted(subject: str) -> bool:
    """Return whether a process has ended, in any way, while watching `subject`, and forget it."""
    files = [each.file for each in _records() if subject in each.subjects and _has_ended(each.file)]
    _remove(files)
    return bool(files)


def crash_report(device: Device) -> str:
    """Return the stacks of a crash on this device and driver, if it has not worked since."""
    return next(iter(_crash_reports(_subject(device)).values()), "")


def crashed(device: Device) -> bool:
    """Return whether the device's driver crashed when it was last used."""
    return bool(crash_report(device))


def lasting_mark(device: Device) -> Path:
    """Return the file whose presence says that the device has once crashed with this driver."""
    return cache_file("crashed", _subject(device))


def has_ever_crashed(device: Device) -> bool:
    """Return whether the device has crashed with this driver, even if it has worked since."""
    if crashed(device):
        write_checked(lasting_mark(device), b"crashed")
        return True
    return os.path.exists(lasting_mark(device))


def is_new_crash(device: Device) -> bool:
    """Return True throughout the first process that asks after the device has crashed."""
    for file in _crash_reports(_subject(device)):
        if file.suffix != _REPORTED_SUFFIX:
            _newly_reported.add(device.key)
            with suppress(OSError):
                file.rename(file.with_suffix(_REPORTED_SUFFIX))
    return device.key in _newly_reported


@contextmanager
def _keeping_sigfpe_handler() -> Iterator[None]:
    """Restore the handler by which PoCL lets a kernel divide by zero, as OpenCL allows."""
    if sys.platform == "win32":
        yield
        return
    libc = ctypes.CDLL(None)
    action = ctypes.create_string_buffer(_SIGACTION_BYTES)
    libc.sigaction(signal.SIGFPE, None, action)
    yield
    libc.sigaction(signal.SIGFPE, action, None)


def _crash_reports(subject: str) -> dict[Path, str]:
    """Return the stacks of each crash that is blamed on `subject`, by the file that holds them."""
    found = {}
    for record in _records():
        stacks = _fatal_entry(record)
        if not _is_inside_driver(stacks):
            with suppress(OSError):
                age = time.time() - record.file.stat().st_mtime
                if age > _KEEP_SECONDS and _has_ended(record.file):
                    record.file.unlink()
        elif subject in record.subjects:
            found[record.file] = stacks.partition("\nExtension modules:")[0].strip()
    return found


def _fatal_entry(record: _Record) -> str:
    """Return the entry of faulthandler's log that ended the process, or nothing.

    On Windows, faulthandler logs each exception before any handler sees it, so most entries are
    harmless. Only a hardware fault that is the last entry of a process that is gone counts.
    """
    headlines = list(_HEADLINE.finditer(record.log))
    if not headlines:
        return ""
    last = headlines[-1]
    if last[0].startswith("Windows") and (
        _WINDOWS_SOFTWARE_EXCEPTION.match(last[0]) or not _has_ended(record.file)
    ):
        return ""
    return record.log[last.start() :]


def _is_inside_driver(stacks: str) -> bool:
    """Return whether the thread that crashed was calling OpenCL, or was not started by Python."""
    current = _CURRENT_STACK.search(stacks)
    return bool(stacks and (not current or _CALLS_DRIVERS.search(current[1])))


def _subject(device: Device) -> str:
    return f"{device.key} with driver {device.driver}"


def _folder() -> Path:
    return cache_folder() / "crashes"


def _records() -> list[_Record]:
    records = []
    with suppress(OSError):
        for file in sorted(_folder().glob("[0-9]*-*")):
            with suppress(OSError, ValueError, KeyError, TypeError):
                header, _, log = file.read_text(encoding="utf-8").partition("\n")
                records.append(_Record(file, list(json.loads(header)["in_use"]), log))
    return records


def _has_ended(file: Path) -> bool:
    """Return whether the process that a record file is named after is gone."""
    return not is_running(int(file.name.partition("-")[0]))


def _remove(files: Iterable[Path]) -> None:
    for file in files:
        with suppress(OSError):
            file.unlink()
