"""The agent's main loop: it answers requests on its standard input, and exits when that ends."""

from __future__ import annotations

import ctypes
import logging
import mmap
import os
import queue
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable
from typing import Any, BinaryIO, NoReturn

from engine.devices.agent.requests import Requests
from engine.devices.host_memory import zeroed_pages
from engine.devices.interface import Memory
from engine.devices.opencl import pocl
from engine.devices.remote import wire
from engine.errors import Error
from engine.machine import LINUX, shortage

_HEARTBEAT_SECONDS = 0.2
_NO_ERROR_DIALOGS = 0x0001 | 0x0002
"""SEM_FAILCRITICALERRORS and SEM_NOGPFAULTERRORBOX. Without them, Windows answers a damaged DLL or
a crash with a dialog, and the agent seems to hang."""


class _Server(logging.Handler):
    """Answers one request at a time, and forwards the engine's log records."""

    def __init__(self) -> None:
        super().__init__(logging.INFO)
        requests, answers = _take_standard_streams()
        self._input = wire.CountingStream(requests, self._on_read)
        self._output = wire.CountingStream(answers)
        self._send_lock = threading.Lock()
        self._progress: tuple[str, float | None] | None = None
        """What the current request last reported, or None between requests."""
        self._requests = Requests(self._on_progress)
        self._last_heard = time.monotonic()
        self._inbox: queue.SimpleQueue[list[Any] | None] = queue.SimpleQueue()
        """Requests that have arrived. None stands for one that did not fit in memory."""

    def serve(self) -> NoReturn:
        self._output.write(wire.GREETING)
        self._output.flush()
        for task in self._receive_requests, self._send_heartbeats, self._watch_link:
            threading.Thread(target=_exit_on_error, args=(task,), daemon=True).start()
        while True:
            self._send(self._answer(self._inbox.get()), last=True)

    def emit(self, record: logging.LogRecord) -> None:
        self._send(["log", record.levelno, record.getMessage()])

    def _answer(self, request: list[Any] | None) -> list[Any]:
        self._progress = ("", None)
        try:
            if request is None:
                raise MemoryError
            method, *arguments = request
            return ["result", getattr(self._requests, method)(*arguments)]
        except (Error, OSError) as error:
            return ["error", type(error).__name__, str(error)]
        except MemoryError:
            return ["error", "", f"The device's machine ran out of memory. {shortage()}"]

    def _on_progress(self, message: str, fraction: float | None) -> None:
        self._progress = (message, fraction)

    def _on_read(self, count: int) -> None:
        self._last_heard = time.monotonic()

    def _receive_requests(self) -> None:
        """Queue requests, and exit when the input ends, even while a driver hangs."""
        try:
            while True:
                message = wire.receive(self._input, _memory_for_block)
                if message != wire.KEEP_ALIVE:
                    self._inbox.put(message)
                del message
        except MemoryError:
            self._inbox.put(None)
            time.sleep(1)  # This lets the answer get out.
        except (EOFError, OSError):
            pass
        _exit(0)

    def _watch_link(self) -> None:
        """Exit once the link has been silent for too long, since a cut cable closes no pipe."""
        while time.monotonic() - self._last_heard < self._requests.link_timeout:
            time.sleep(1)
        _exit(0)

    def _send_heartbeats(self) -> None:
        while True:
            time.sleep(_HEARTBEAT_SECONDS)
            progress = self._progress
            if progress:
                self._send(["busy", *progress, time.process_time()])

    def _send(self, message: list[Any], last: bool = False) -> None:
        """Send a message if a request is being answered. Nobody reads at other times."""
        with self._send_lock:
            try:
                if self._progress:
                    wire.send(self._output, message)
            except OSError:
                _exit(0)
            if last:
                self._progress = None


def main() -> NoReturn:
    """Serve requests until the input ends."""
    _exit_on_error(_serve)


def _serve() -> NoReturn:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The caller handles Ctrl-C.
    if LINUX:
        _unbuffer_c_output()
    if sys.platform == "win32":
        ctypes.windll.kernel32.SetErrorMode(_NO_ERROR_DIALOGS)
    server = _Server()
    logger = logging.getLogger("engine")
    logger.setLevel(logging.INFO)
    logger.addHandler(server)
    server.serve()


def _take_standard_streams() -> tuple[BinaryIO, BinaryIO]:
    """Move the pipes for messages off standard input and output, and return them.

    What a driver or a kernel prints then goes to standard error, and not among the messages.
    Standard input becomes the null device: on Windows, a library that inspects it while loading
    would wait for as long as our thread is blocked in a read of the same pipe.
    """
    requests = os.fdopen(os.dup(0), "rb")
    answers = os.fdopen(os.dup(1), "wb")
    null = os.open(os.devnull, os.O_RDONLY)
    os.dup2(null, 0)
    os.close(null)
    os.dup2(2, 1)
    return requests, answers


def _unbuffer_c_output() -> None:
    """Turn off the buffer of C's `stdout`, or what a driver prints before it aborts is lost."""
    process = ctypes.CDLL(None)
    process.setbuf(ctypes.c_void_p.in_dll(process, "stdout"), None)


def _memory_for_block(index: int, size: int) -> Memory:
    """Return aligned memory for a large block, which a CPU device can then use in place."""
    return zeroed_pages(size) if size >= mmap.PAGESIZE else bytearray(size)


def _exit_on_error(task: Callable[[], object]) -> NoReturn:
    """Run a task that never returns. On an exception, print the traceback for the caller."""
    try:
        task()
    except BaseException:
        traceback.print_exc()
        sys.stderr.flush()
    finally:
        _exit(wire.PYTHON_ERROR_STATUS)


def _exit(status: int) -> NoReturn:
    pocl.remove_scratch_folder()
    os._exit(status)  # Some drivers crash or hang in an orderly exit.
