"""The driver seam: all that the engine asks of a device, in this process or through an agent.

Only plain data crosses it. Programs, buffers and command lists go by names that the caller gives.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from engine.progress import Progress, silent

_MACRO = re.compile(r"^\s*#\s*define\s+(\w+)", re.MULTILINE)

MOST_TOGETHER = 8
"""Programs in one build, which cannot be cancelled and shows no progress."""

Memory = Any
"""The host's bytes: anything contiguous and writable that has the buffer protocol."""


class Program(NamedTuple):
    name: str
    code: str | bytes
    """Source, or a driver's binary."""
    options: str = ""
    cache: bool = True
    """Whether its binary is kept on disk. One that comes from there may forget its parameters."""
    symbols: Sequence[str] = ()
    """All the names that its source defines, macros apart. With them it can share a build."""

    def renamed(self, suffix: str) -> str:
        """Its source, which leaves nothing behind that another's could meet."""
        assert isinstance(self.code, str)
        names = dict.fromkeys(self.symbols)
        before = "".join(f"#define {name} {name}{suffix}\n" for name in names)
        macros = dict.fromkeys([*names, *_MACRO.findall(self.code)])
        return f"{before}{self.code}\n" + "".join(f"#undef {name}\n" for name in macros)


class Kernel(NamedTuple):
    """What a build tells of a kernel."""

    max_group: int
    """Often below the device's own limit."""
    required_group: tuple[int, ...]
    """Its `reqd_work_group_size`, or zeros."""
    arguments: int
    parameters: tuple[tuple[str, str], ...]
    """Each one's type and name, if it was built with `-cl-kernel-arg-info`."""


class Built(NamedTuple):
    failure: str
    """The status by name, if it did not build."""
    log: str
    from_cache: bool
    kernels: dict[str, Kernel]


class Call(NamedTuple):
    """One kernel over a range of one dimension."""

    program: str
    kernel: str
    arguments: tuple[str | tuple[int, ...], ...]
    """Each is a buffer's name, or the 32-bit words of a value."""
    items: int
    group: int
    """0 leaves it to the driver."""
    offset: int = 0


class Transfer(NamedTuple):
    """The first bytes of a buffer, on their way from or to the host."""

    buffer: str
    size: int


class Commands(NamedTuple):
    """What one run does, in this order."""

    uploads: tuple[Transfer, ...]
    calls: tuple[Call, ...]
    downloads: tuple[Transfer, ...]
    waves: tuple[tuple[Call, ...], ...] = ()
    """A run without events may send its one upload in equal parts. Each part then has its own
    calls in place of as many of the first `calls`, which work while the next part travels."""


class Timing(NamedTuple):
    """One run, by the clocks of the machine that has the device."""

    began_ms: float
    ms: float
    events: tuple[tuple[int, int], ...]
    """Each command's start and end in the device's nanoseconds, if they were asked for."""


class Condition(NamedTuple):
    """Of a device and its machine, at one moment. None is not known."""

    celsius: float | None
    mhz: float | None
    others_seconds: float
    """Of processor time that other programs have taken so far."""
    whole_seconds: float
    """Of all cores together."""


class Driver(Protocol):
    """One context on one device. It serves one thread at a time, and raises `DeviceError`."""

    in_agent: bool
    link_ms: float
    """What its runs so far have spent on the way to an agent and back."""

    def condition(self) -> Condition: ...

    def build(self, programs: Sequence[Program], progress: Progress = silent) -> list[Built]:
        """Several at once, where the driver can."""

    def binary(self, program: str) -> bytes:
        """Empty if the driver gives none."""

    def allocate(self, sizes: Mapping[str, int]) -> None:
        """New buffers. A CPU's start as zeros."""

    def store(self, contents: Mapping[str, Memory], progress: Progress = silent) -> None:
        """New buffers that are only read. A CPU may keep the very memory, so leave it alone."""

    def release(self, names: Sequence[str]) -> None:
        """Forget buffers or command lists. A list keeps the buffers that it was bound to."""

    def write(self, buffer: str, data: Memory, offset: int = 0) -> None: ...

    def read(self, buffer: str, into: Memory, offset: int = 0) -> None: ...

    def pinned(self, size: int, buffer: str = "") -> Memory:
        """Host memory that the device reaches without a detour, and that outlives the driver.

        On a CPU it is the very memory of `buffer`, if one is named.
        """

    def bind(self, name: str, commands: Commands) -> None:
        """Set every argument, once and for all."""

    def launch(self, name: str, first: int, end: int) -> None:
        """Run some of a list's calls, without its transfers, and wait for them."""

    def run(self, name: str, inputs: Sequence[Memory], outputs: Sequence[Memory]) -> None:
        """Run a whole list, and wait for it."""

    def time(
        self,
        name: str,
        inputs: Sequence[Memory],
        outputs: Sequence[Memory],
        repeats: int,
        events: bool = False,
        gated: bool = False,
    ) -> list[Timing]:
        """Run it many times. `gated` holds back a run with `events` until all of it is queued."""

    def close(self) -> None: ...
