"""The driver seam on a device that an agent holds. What comes back from it is not trusted."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from functools import cache
from typing import Any, TypeVar, cast

from engine.devices.connection import Connection
from engine.devices.device import Device
from engine.devices.opencl.buffers import size_of
from engine.devices.seam import Built, Commands, Memory, Program, Timing
from engine.errors import DeviceError
from engine.progress import Progress, silent

T = TypeVar("T")


@cache
def _adapter(kind: Any) -> Any:
    from pydantic import TypeAdapter

    return TypeAdapter(kind)


def checked(kind: type[T], answer: object) -> T:
    """An agent's answer as the type that it should have."""
    try:
        return _adapter(cast(Any, kind)).validate_python(answer)
    except ValueError as error:
        raise DeviceError("The agent's answer cannot be understood.") from error


def _expect(condition: bool) -> None:
    if not condition:
        raise DeviceError("The agent's answer does not fit the question.")


class RemoteDriver:
    """`patience` is the seconds that it waits for one run."""

    def __init__(self, connection: Connection, device: Device, patience: float) -> None:
        self._connection, self._call, self._patience = connection, connection.call, patience
        self._lengths: dict[str, int] = {}
        self._call("open", asdict(device))

    def build(self, programs: Sequence[Program], progress: Progress = silent) -> list[Built]:
        def building(message: str, share: float | None) -> None:
            progress("Building kernels", share)

        built = checked(list[Built], self._call("build", programs, progress=building))
        _expect(len(built) == len(programs))
        return built

    def binary(self, program: str) -> bytes:
        return checked(bytes, self._call("binary", program))

    def allocate(self, sizes: Mapping[str, int]) -> None:
        self._call("allocate", dict(sizes))

    def store(self, contents: Mapping[str, Memory]) -> None:
        self._call("store", list(contents), list(contents.values()))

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
        self._call("launch", name, first, end, patience=self._patience)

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
        request = name, list(inputs), repeats, events, gated
        answer = self._call("time", *request, into=outputs, patience=self._patience * repeats)
        timings, filled = checked(tuple[list[Timing], list[Any]], answer)
        _expect(len(timings) == repeats and [*map(id, filled)] == [*map(id, outputs)])
        _expect(all(len(each.events) == self._lengths[name] * events for each in timings))
        _expect(all(0 < each.ms < 1e12 and abs(each.began_ms) < 1e18 for each in timings))
        return timings

    def close(self) -> None:
        self._connection.close()
