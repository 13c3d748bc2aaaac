"""The requests that an agent answers.

An agent compiles each module from source as it imports it. So the modules that only a board needs
are imported when they are used, which lets the agents that build or probe start sooner.
"""

from __future__ import annotations

import math
import os
import signal
from dataclasses import asdict
from typing import Any

from engine.devices.agent import weight_cache
from engine.devices.agent.ctypes_backend import devices_in, open_driver, platforms_in
from engine.devices.agent.selftest import self_test
from engine.devices.device import Device
from engine.devices.discovery.linking import loaded_libraries
from engine.devices.interface import (
    Built,
    Call,
    Commands,
    Condition,
    ImageView,
    Memory,
    Program,
    Transfer,
)
from engine.devices.opencl.driver import OpenCLDriver
from engine.errors import DeviceError
from engine.machine import shortage
from engine.progress import Progress

_BUILDER_NICENESS = 5


class Requests:
    """Each public method is a request. Its arguments and its result are JSON data and blocks."""

    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._own_libraries = loaded_libraries()
        self._on_board = False
        self._driver: OpenCLDriver
        self._transfer_memory: dict[str, tuple[list[Memory], list[Memory]]] = {}
        """The pinned inputs and outputs of each command list."""
        self.link_timeout = math.inf
        """The seconds of silence after which the link counts as dropped."""

    def ping(self) -> None:
        """Do nothing, which shows that the agent has started."""

    # Requests to an agent on a board.

    def set_up_board(self, library: str, link_timeout: float) -> tuple[dict[int, str], str]:
        """Prepare an agent on a board, and return what the caller needs to explain its end.

        That is the names of this system's signals by number, and any shortage of memory or disk.
        """
        from engine.devices.agent import board

        self._on_board = True
        self.link_timeout = link_timeout
        board.set_up(library)
        return {each.value: each.name for each in signal.Signals}, shortage()

    def survey(self) -> dict[str, Any]:
        """Find and test the board's devices."""
        from engine.devices.agent import board

        return asdict(board.survey(self._progress))

    def diagnose(self) -> dict[str, Any]:
        """Run the doctor on the board."""
        from engine.devices.agent import board
        from engine.devices.doctor.diagnosis import diagnose

        board.find_vendor_libraries()
        return asdict(diagnose(self._progress))

    def store_cached(self, digests: dict[str, str]) -> list[str]:
        """Create the buffers whose contents are in the cache, and return the others' names."""
        found = {name: weight_cache.load(digest) for name, digest in digests.items()}
        self._driver.store({name: data for name, data in found.items() if data is not None})
        return [name for name, data in found.items() if data is None]

    # The steps of a driver's probe.

    def load(self, library: str) -> str:
        """Load a driver, and return why it does not open, or nothing."""
        try:
            platforms_in(library)
        except OSError as error:
            return str(error.__cause__ or error)  # A bundle wraps the linker's message in its own.
        return ""

    def describe(self, library: str) -> list[dict[str, Any]]:
        """Return the driver's devices."""
        return [asdict(listed.device) for listed in devices_in(library)]

    def self_test(self, device: dict[str, Any]) -> dict[str, Any]:
        """Return the device with the result of its self-test."""
        return asdict(self_test(Device.from_dict(device)))

    def libraries(self) -> list[str]:
        """Return the libraries that drivers have loaded into this process."""
        return sorted(loaded_libraries() - self._own_libraries)

    # Requests to an agent that only builds.

    def open_for_building(self, device: dict[str, Any]) -> None:
        """Open a device at a low priority, so that a window stays responsive."""
        if hasattr(os, "nice"):
            os.nice(_BUILDER_NICENESS)
        self.open(device)

    def build_into_cache(self, programs: list[list[Any]]) -> None:
        """Build programs as one, and leave the binary in the cache."""
        self._driver.programs.build([Program(*fields) for fields in programs])

    # The driver interface, which `engine.devices.interface.Driver` documents.

    def open(self, device: dict[str, Any]) -> None:
        self._driver = open_driver(Device.from_dict(device))

    def condition(self) -> Condition:
        return self._driver.condition()

    def build(self, programs: list[list[Any]]) -> list[Built]:
        built = self._driver.build([Program(*fields) for fields in programs], self._progress)
        if self._on_board and not all(each.from_cache for each in built):
            weight_cache.make_room(0)
        return built

    def binary(self, program: str) -> bytes:
        return self._driver.binary(program)

    def allocate(self, sizes: dict[str, int]) -> None:
        self._driver.allocate(sizes)

    def store(self, names: list[str], contents: list[Memory], digests: list[str]) -> None:
        """Create buffers. If their digests are given, also keep the contents in the cache."""
        self._driver.store(dict(zip(names, contents)))
        if digests:
            weight_cache.save(dict(zip(digests, contents)))

    def release(self, names: list[str]) -> None:
        self._driver.release(names)
        for name in names:
            self._transfer_memory.pop(name, None)

    def write(self, buffer: str, data: Memory, offset: int) -> None:
        self._driver.write(buffer, data, offset)

    def read(self, buffer: str, size: int, offset: int) -> Memory:
        data = bytearray(size)
        self._driver.read(buffer, data, offset)
        return data

    def bind(self, name: str, fields: list[Any]) -> None:
        uploads, calls, downloads, waves, flush_interval = fields
        commands = Commands(
            uploads=tuple(Transfer(*each) for each in uploads),
            calls=tuple(map(_call, calls)),
            downloads=tuple(Transfer(*each) for each in downloads),
            waves=tuple(tuple(map(_call, wave)) for wave in waves),
            flush_interval=flush_interval,
        )
        self._driver.bind(name, commands)
        inputs = [self._driver.pinned(size, buffer) for buffer, size in commands.uploads]
        outputs = [self._driver.pinned(size, buffer) for buffer, size in commands.downloads]
        self._transfer_memory[name] = (inputs, outputs)

    def launch(self, name: str, first: int, end: int) -> None:
        self._driver.launch(name, first, end)

    def time(self, name: str, given: list[Memory], repeats: int, events: bool, gated: bool) -> Any:
        """Run a command list on the given inputs, and return the timings and the outputs."""
        inputs, outputs = self._transfer_memory[name]
        if len(given) != len(inputs) or any(len(a) > len(b) for a, b in zip(given, inputs)):
            raise DeviceError("The host's memory does not fit the command list.")
        filled = [memoryview(pinned).cast("B")[: len(data)] for pinned, data in zip(inputs, given)]
        for memory, data in zip(filled, given):
            memory[:] = data
        return self._driver.time(name, filled, outputs, repeats, events, gated), outputs


def _call(fields: list[Any]) -> Call:
    """Rebuild a call after its trip through JSON."""
    call = Call(*fields)
    return call._replace(images=tuple(ImageView(*view) for view in call.images))
