"""The driver seam on a device that an agent holds. What comes back from it is not trusted."""

import hashlib
import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from functools import cache, partial
from typing import Any, TypeVar, cast

from engine.devices.device import Device
from engine.devices.interface import Built, Commands, Condition, Memory, Program, Timing
from engine.devices.opencl.buffers import size_of
from engine.devices.remote.connection import Connection, printable
from engine.errors import DeviceError
from engine.progress import Progress, silent

T = TypeVar("T")
_BUSY, _BUILDS = 30, 6
"""How many times its patience a driver gets while it computes, and for a build."""


@cache
def _adapter(kind: Any) -> Any:
    from pydantic import TypeAdapter

    return TypeAdapter(kind)


def checked(kind: type[T], answer: object) -> T:
    """An agent's answer as the type that it should have."""
    try:
        return _adapter(cast(Any, kind)).validate_python(_cleaned(answer))
    except (ValueError, RecursionError) as error:
        raise DeviceError("The agent's answer cannot be understood.") from error


def _cleaned(answer: Any) -> Any:
    if isinstance(answer, dict):
        return {printable(key): _cleaned(value) for key, value in answer.items()}
    if isinstance(answer, list):
        return [*map(_cleaned, answer)]
    return printable(answer) if isinstance(answer, str) else answer


def _expect(condition: bool) -> None:
    if not condition:
        raise DeviceError("The agent's answer does not fit the question.")


class RemoteDriver:
    """`patience` is the seconds that it waits for one run.

    Kernels that are `trusted` to end get longer while the driver uses the processor.
    """

    def __init__(
        self, connection: Connection, device: Device, patience: float, trusted: bool
    ) -> None:
        self._connection, self._patience, self._keeps = connection, patience, bool(device.board)
        self._call = partial(connection.call, timeout=max(patience, 20), busy_factor=_BUSY)
        self._run = partial(connection.call, busy_factor=_BUSY if trusted else 1)
        self._lengths: dict[str, int] = {}
        self.in_agent, self.link_ms = True, 0.0
        self._call("open", asdict(replace(device, host="")))

    def condition(self) -> Condition:
        found = checked(Condition, self._call("condition"))
        _expect(all(each is None or abs(each) < 1e12 for each in found))
        return found

    def build(self, programs: Sequence[Program], progress: Progress = silent) -> list[Built]:
        def building(message: str, share: float | None) -> None:
            progress("Building kernels", share)

        patience = max(self._patience, 20) * _BUILDS
        built = checked(
            list[Built], self._call("build", programs, progress=building, timeout=patience)
        )
        _expect(len(built) == len(programs))
        return built

    def binary(self, program: str) -> bytes:
        return checked(bytes, self._call("binary", program))

    def allocate(self, sizes: Mapping[str, int]) -> None:
        self._call("allocate", dict(sizes))

    def store(self, contents: Mapping[str, Memory], progress: Progress = silent) -> None:
        """A board is sent only what its cache lacks."""
        names, digests = list(contents), {}
        if self._keeps:
            digests = {name: hashlib.sha256(data).hexdigest() for name, data in contents.items()}
            names = checked(list[str], self._call("recall", digests))
            _expect(contents.keys() >= set(names) and len(names) <= len(contents))
        blocks, start = [contents[name] for name in names], self._connection.bytes_sent

        def sending(message: str, share: float | None) -> None:
            progress("", min((self._connection.bytes_sent - start) / sum(map(size_of, blocks)), 1))

        if names:
            self._call(
                "store", names, blocks, [digests[n] for n in names if digests], progress=sending
            )

    def release(self, names: Sequence[str]) -> None:
        self._call("release", list(names))

    def write(self, buffer: str, data: Memory, offset: int = 0) -> None:
        self._call("write", buffer, data, offset)

    def read(self, buffer: str, into: Memory, offset: int = 0) -> None:
        _expect(self._call("read", buffer, size_of(into), offset, into=[into]) is into)

    def pinned(self, size: int, buffer: str = "") -> Memory:
        return bytearray(size)

    def bind(self, name: str, commands: Commands) -> None:
        self._call("bind", name, commands)
        self._lengths[name] = sum(map(len, commands[:3]))

    def launch(self, name: str, first: int, end: int) -> None:
        self._run("launch", name, first, end, timeout=self._patience)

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
        request, began = (name, list(inputs), repeats, events, gated), time.perf_counter()
        answer = self._run("time", *request, into=outputs, timeout=self._patience * repeats)
        timings, filled = checked(tuple[list[Timing], list[Any]], answer)
        _expect(len(timings) == repeats and [*map(id, filled)] == [*map(id, outputs)])
        _expect(all(len(each.events) == self._lengths[name] * events for each in timings))
        _expect(all(0 < each.ms < 1e12 and abs(each.began_ms) < 1e18 for each in timings))
        _expect(all(0 <= n < 2**64 for each in timings for event in each.events for n in event))
        self.link_ms += max((time.perf_counter() - began) * 1e3 - sum(t.ms for t in timings), 0)
        return timings

    def close(self) -> None:
        self._connection.close()
