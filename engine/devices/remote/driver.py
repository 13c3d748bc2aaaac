"""The driver interface on a device that an agent holds. Every answer is checked before use."""

import hashlib
import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from functools import cache
from typing import Any, TypeVar, cast

from engine.devices.device import Device
from engine.devices.host_memory import size_of
from engine.devices.interface import Built, Commands, Condition, Memory, Program, Timing
from engine.devices.remote.connection import Connection, printable
from engine.errors import DeviceError
from engine.progress import Progress, silent

T = TypeVar("T")

_MIN_CALL_SECONDS = 20
"""The timeout of calls that run no kernel, however short the timeout of a run is."""
_BUSY_FACTOR = 30
"""How many times its timeout a call may take while the agent is using the processor."""
_BUILD_FACTOR = 6
"""How many times the usual timeout a build gets."""
_MAX_PLAUSIBLE = 1e12
"""No real duration in milliseconds, and no sensor's reading, is this large."""
_MAX_CLOCK_MS = 1e18


def checked(kind: type[T], answer: object) -> T:
    """Convert an agent's answer to the type that it should have, or raise `DeviceError`."""
    try:
        return _adapter(cast(Any, kind)).validate_python(_printable_throughout(answer))
    except (ValueError, RecursionError) as error:
        raise DeviceError("The agent's answer cannot be understood.") from error


class RemoteDriver:
    """Implements `engine.devices.interface.Driver`, which documents the methods.

    It waits `run_timeout` seconds for one run. Kernels that are `trusted` to end get longer for as
    long as the agent is using the processor.
    """

    in_agent = True

    def __init__(
        self, connection: Connection, device: Device, run_timeout: float, trusted: bool
    ) -> None:
        self.link_ms = 0.0
        self._connection = connection
        self._run_timeout = run_timeout
        self._call_timeout = max(run_timeout, _MIN_CALL_SECONDS)
        self._run_busy_factor = _BUSY_FACTOR if trusted else 1
        self._caches_weights = bool(device.board)
        self._command_counts: dict[str, int] = {}
        self._call("open", asdict(replace(device, host="")))

    def condition(self) -> Condition:
        condition = checked(Condition, self._call("condition"))
        _expect(all(value is None or abs(value) < _MAX_PLAUSIBLE for value in condition))
        return condition

    def build(self, programs: Sequence[Program], progress: Progress = silent) -> list[Built]:
        def report(message: str, fraction: float | None) -> None:
            progress("Building kernels", fraction)

        timeout = self._call_timeout * _BUILD_FACTOR
        answer = self._call("build", programs, progress=report, timeout=timeout)
        built = checked(list[Built], answer)
        _expect(len(built) == len(programs))
        return built

    def binary(self, program: str) -> bytes:
        return checked(bytes, self._call("binary", program))

    def allocate(self, sizes: Mapping[str, int]) -> None:
        self._call("allocate", dict(sizes))

    def store(self, contents: Mapping[str, Memory], progress: Progress = silent) -> None:
        names = list(contents)
        digests = []
        if self._caches_weights:  # A board is sent only what its cache lacks.
            by_name = {name: hashlib.sha256(data).hexdigest() for name, data in contents.items()}
            names = checked(list[str], self._call("store_cached", by_name))
            _expect(contents.keys() >= set(names) and len(names) <= len(contents))
            digests = [by_name[name] for name in names]
        blocks = [contents[name] for name in names]
        total_bytes = sum(map(size_of, blocks))
        sent_before = self._connection.bytes_sent

        def report(message: str, fraction: float | None) -> None:
            progress("", min((self._connection.bytes_sent - sent_before) / total_bytes, 1))

        if names:
            self._call("store", names, blocks, digests, progress=report)

    def release(self, names: Sequence[str]) -> None:
        self._call("release", list(names))

    def write(self, buffer: str, data: Memory, offset: int = 0) -> None:
        self._call("write", buffer, data, offset)

    def read(self, buffer: str, into: Memory, offset: int = 0) -> None:
        _expect(self._call("read", buffer, size_of(into), offset, into=[into]) is into)

    def pinned(self, size: int, buffer: str = "") -> Memory:
        return bytearray(size)  # The agent has the pinned memory.

    def bind(self, name: str, commands: Commands) -> None:
        self._call("bind", name, commands)
        transfers = len(commands.uploads) + len(commands.downloads)
        self._command_counts[name] = len(commands.calls) + transfers

    def launch(self, name: str, first: int, end: int) -> None:
        self._call_running_kernels(1, "launch", name, first, end)

    def run(self, name: str, inputs: Sequence[Memory], outputs: Sequence[Memory]) -> None:
        self.time(name, inputs, outputs, 1)

    def time(
        self,
        name: str,
        inputs: Sequence[Memory],
        outputs: Sequence[Memory],
        repeats: int,
        events: bool = False,
        gated: bool = False,
    ) -> list[Timing]:
        began = time.perf_counter()
        answer = self._call_running_kernels(
            repeats, "time", name, list(inputs), repeats, events, gated, into=outputs
        )
        timings, filled = checked(tuple[list[Timing], list[Any]], answer)
        _expect(len(timings) == repeats and list(map(id, filled)) == list(map(id, outputs)))
        for timing in timings:
            _expect(len(timing.events) == (self._command_counts[name] if events else 0))
            _expect(0 < timing.ms < _MAX_PLAUSIBLE and abs(timing.began_ms) < _MAX_CLOCK_MS)
            _expect(all(0 <= ns < 2**64 for event in timing.events for ns in event))
        elapsed_ms = (time.perf_counter() - began) * 1e3
        self.link_ms += max(elapsed_ms - sum(timing.ms for timing in timings), 0)
        return timings

    def close(self) -> None:
        self._connection.close()

    def _call(self, *request: Any, **options: Any) -> Any:
        options.setdefault("timeout", self._call_timeout)
        return self._connection.call(*request, busy_factor=_BUSY_FACTOR, **options)

    def _call_running_kernels(self, runs: int, *request: Any, into: Sequence[Memory] = ()) -> Any:
        return self._connection.call(
            *request, into=into, timeout=self._run_timeout * runs, busy_factor=self._run_busy_factor
        )


@cache
def _adapter(kind: Any) -> Any:
    from pydantic import TypeAdapter

    return TypeAdapter(kind)


def _printable_throughout(answer: Any) -> Any:
    """Remove the control characters from every string in JSON data."""
    if isinstance(answer, dict):
        return {printable(key): _printable_throughout(value) for key, value in answer.items()}
    if isinstance(answer, list):
        return [_printable_throughout(value) for value in answer]
    return printable(answer) if isinstance(answer, str) else answer


def _expect(condition: bool) -> None:
    if not condition:
        raise DeviceError("The agent's answer does not fit the request.")
