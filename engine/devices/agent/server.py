"""The agent: it serves the driver seam over its standard input and output, and ends with them."""

from __future__ import annotations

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
from dataclasses import asdict
from typing import Any, BinaryIO, NoReturn

from engine.devices.agent import board
from engine.devices.agent.selftest import tested
from engine.devices.device import Device
from engine.devices.discovery.linking import mapped
from engine.devices.doctor.diagnosis import diagnose
from engine.devices.interface import Call, Commands, Memory, Program, Transfer
from engine.devices.opencl import pocl
from engine.devices.opencl.buffers import pages
from engine.devices.opencl.describing import devices_in, platforms_in
from engine.devices.opencl.driver import OpenCLDriver
from engine.devices.remote import wire
from engine.errors import Error
from engine.machine import LINUX, shortage
from engine.progress import Progress

_HEARTBEAT_SECONDS = 0.2


class Requests:
    """Each public method is one that the other side may call."""

    def __init__(self, progress: Progress) -> None:
        self._progress, self._ours = progress, mapped()
        self._driver: OpenCLDriver
        self.link_timeout = float("inf")
        """The seconds after which a silent link counts as dropped."""
        self._ends: dict[str, tuple[list[Memory], list[Memory]]] = {}

    def ping(self) -> None:
        """Nothing but the round trip."""

    def set_up_board(self, library: str, link_timeout: float) -> tuple[dict[int, str], str]:
        """Prepare an agent on a board, and return what the caller needs to explain its end.

        That is the names of this system's signals by number, and any shortage of memory or disk.
        """
        self.link_timeout = link_timeout
        board.settle(library)
        return {each.value: each.name for each in signal.Signals}, shortage()

    def survey(self) -> dict[str, Any]:
        return asdict(board.survey(self._progress))

    def diagnose(self) -> dict[str, Any]:
        board.find_libraries()
        return asdict(diagnose(self._progress))

    def condition(self) -> Any:
        return self._driver.condition()

    def load(self, library: str) -> str:
        """Why the library does not open, or nothing."""
        try:
            with pocl.configured(library):
                platforms_in(library)
        except OSError as error:
            return str(error.__cause__ or error)  # A bundle wraps the linker's words in its own.
        return ""

    def describe(self, library: str) -> list[dict[str, Any]]:
        return [asdict(listed.device) for listed in devices_in(library)]

    def self_test(self, device: dict[str, Any]) -> dict[str, Any]:
        return asdict(tested(Device.from_dict(device)))

    def libraries(self) -> list[str]:
        """Those that drivers have brought into the process."""
        return sorted(mapped() - self._ours)

    def open(self, device: dict[str, Any]) -> None:
        self._driver = OpenCLDriver(Device.from_dict(device), holding=False)

    def help_build(self, device: dict[str, Any]) -> None:
        if hasattr(os, "nice"):
            os.nice(5)  # The window goes first.
        self.open(device)

    def build(self, programs: list[list[Any]]) -> Any:
        built = self._driver.build([Program(*each) for each in programs], self._progress)
        if self.link_timeout < float("inf") and not all(each.from_cache for each in built):
            board.make_room(0)
        return built

    def build_together(self, programs: list[list[Any]]) -> None:
        self._driver.programs.build([Program(*each) for each in programs])

    def binary(self, program: str) -> bytes:
        return self._driver.binary(program)

    def allocate(self, sizes: dict[str, int]) -> None:
        self._driver.allocate(sizes)

    def recall(self, digests: dict[str, str]) -> list[str]:
        """Store the buffers whose contents the cache has, and name the others."""
        found = {name: board.recall(digest) for name, digest in digests.items()}
        self._driver.store({name: data for name, data in found.items() if data is not None})
        return [name for name, data in found.items() if data is None]

    def store(self, names: list[str], contents: list[Memory], digests: list[str]) -> None:
        self._driver.store(dict(zip(names, contents)))
        if digests:
            board.keep(dict(zip(digests, contents)))

    def release(self, names: list[str]) -> None:
        self._driver.release(names)
        for name in names:
            self._ends.pop(name, None)

    def write(self, buffer: str, data: Memory, offset: int) -> None:
        self._driver.write(buffer, data, offset)

    def read(self, buffer: str, size: int, offset: int) -> Memory:
        self._driver.read(buffer, data := bytearray(size), offset)
        return data

    def bind(self, name: str, commands: list[list[Any]]) -> None:
        uploads, calls, downloads, waves = commands
        ups, downs = (tuple(Transfer(*each) for each in part) for part in (uploads, downloads))
        whole, *parts = (tuple(Call(*each) for each in part) for part in (calls, *waves))
        self._driver.bind(name, Commands(ups, whole, downs, tuple(parts)))
        inputs = [self._driver.pinned(size, buffer) for buffer, size in ups]
        self._ends[name] = inputs, [self._driver.pinned(size, buffer) for buffer, size in downs]

    def launch(self, name: str, first: int, end: int) -> None:
        self._driver.launch(name, first, end)

    def time(self, name: str, given: list[Memory], repeats: int, events: bool, gated: bool) -> Any:
        inputs, outputs = self._ends[name]
        for own, data in zip(inputs, given):
            memoryview(own).cast("B")[:] = data
        return self._driver.time(name, inputs, outputs, repeats, events, gated), outputs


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
    import ctypes

    process = ctypes.CDLL(None)
    process.setbuf(ctypes.c_void_p.in_dll(process, "stdout"), None)


def _memory_for_block(index: int, size: int) -> Memory:
    """Return aligned memory for a large block, which a CPU device can then use in place."""
    return pages(size) if size >= mmap.PAGESIZE else bytearray(size)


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
