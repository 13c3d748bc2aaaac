"""The agent: it serves the driver seam over its standard input and output, and ends with them."""

from __future__ import annotations

import logging
import os
import queue
import signal
import sys
import threading
import time
from dataclasses import asdict
from typing import Any, NoReturn

from engine.devices import board, wire
from engine.devices.device import Device
from engine.devices.discovery.linking import mapped
from engine.devices.discovery.selftest import tested
from engine.devices.doctor.diagnosis import diagnose
from engine.devices.opencl import pocl
from engine.devices.opencl.buffers import pages
from engine.devices.opencl.driver import OpenCLDriver
from engine.devices.opencl.platforms import devices_in, platforms_in
from engine.devices.seam import Call, Commands, Memory, Program, Transfer
from engine.errors import Error
from engine.machine import shortage
from engine.progress import Progress

_BEAT_SECONDS = 0.2


class Requests:
    """Each public method is one that the other side may call."""

    def __init__(self, progress: Progress) -> None:
        self._progress, self._ours = progress, mapped()
        self._driver: OpenCLDriver
        self.lease = float("inf")
        """The seconds after which a silent link counts as dropped."""
        self._ends: dict[str, tuple[list[Memory], list[Memory]]] = {}

    def ping(self) -> None:
        """Nothing but the round trip."""

    def settle(self, library: str, lease: float) -> None:
        """The first call to an agent on a board."""
        self.lease = lease
        board.settle(library)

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
            with pocl.prepared(library):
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
        if self.lease < float("inf") and not all(each.from_cache for each in built):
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
    def __init__(self) -> None:
        super().__init__(logging.INFO)
        # What a driver or a kernel prints must not get among the messages.
        self._output = wire.Watched(os.fdopen(os.dup(1), "wb"), lambda _: None)
        os.dup2(2, 1)
        self._sending = threading.Lock()
        self._doing: tuple[str, float | None] | None = None
        self._requests, self._heard = Requests(self._report), time.monotonic()
        self._inbox: queue.SimpleQueue[list[Any] | None] = queue.SimpleQueue()

    def serve(self) -> NoReturn:
        self._output.write(wire.GREETING)
        self._output.flush()
        for helper in self._listen, self._beat, self._watch:
            threading.Thread(target=helper, daemon=True).start()
        while True:
            request = self._inbox.get()
            self._doing = "", None
            try:
                if request is None:
                    raise MemoryError
                answer = ["result", getattr(self._requests, request[0])(*request[1:])]
            except (Error, OSError) as error:
                answer = ["error", type(error).__name__, str(error)]
            except MemoryError:
                answer = ["error", "", f"The device's machine ran out of memory. {shortage()}"]
            self._send(answer, last=True)
            del request, answer

    def emit(self, record: logging.LogRecord) -> None:
        self._send(["log", record.levelno, record.getMessage()])

    def _report(self, message: str, share: float | None) -> None:
        self._doing = message, share

    def _listen(self) -> None:
        """It finds that the other side is gone, even while a driver has frozen."""

        def hear(count: int) -> None:
            self._heard = time.monotonic()

        try:
            while True:
                message = wire.receive(wire.Watched(sys.stdin.buffer, hear), _room)
                if message != wire.ALIVE:
                    self._inbox.put(message)
                del message
        except MemoryError:
            self._inbox.put(None)
            time.sleep(1)  # For the answer to get out.
        finally:
            _end()

    def _watch(self) -> None:
        """A link that is cut tells nobody."""
        while time.monotonic() - self._heard < self._requests.lease:
            time.sleep(1)
        _end()

    def _beat(self) -> None:
        while True:
            time.sleep(_BEAT_SECONDS)
            if doing := self._doing:
                self._send(["busy", *doing, time.process_time()])

    def _send(self, message: list[Any], last: bool = False) -> None:
        with self._sending:
            try:
                if self._doing:
                    wire.send(self._output, message)
            except OSError:
                _end()
            if last:
                self._doing = None


def _room(number: int, size: int) -> Memory:
    return pages(size) if size >= 4096 else bytearray(size)


def _end() -> NoReturn:
    pocl.remove_scratch()
    os._exit(0)  # Some drivers crash or hang on the way out.


def main() -> NoReturn:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the other side to answer.
    if sys.platform == "linux":
        _unbuffer_c_output()
    server, logger = _Server(), logging.getLogger("engine")
    logger.setLevel(logging.INFO)
    logger.addHandler(server)
    server.serve()


def _unbuffer_c_output() -> None:
    """Or what a driver prints before it aborts is lost."""
    import ctypes

    process = ctypes.CDLL(None)
    process.setbuf(ctypes.c_void_p.in_dll(process, "stdout"), None)
