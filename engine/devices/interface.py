"""The driver interface: all that the engine asks of a device, in this process or through an agent.

Only plain data crosses it. The caller chooses a name for each program, buffer and command list,
and refers to it by that name.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from engine.progress import Progress, silent

_MACRO_DEFINITION = re.compile(r"^\s*#\s*define\s+(\w+)", re.MULTILINE)

MAX_PROGRAMS_PER_BUILD = 8
"""How many programs may be concatenated into one build, which shows no progress while it runs."""

Memory = Any
"""Host memory: any contiguous, writable object that has the buffer protocol."""


class Program(NamedTuple):
    """An OpenCL program to build."""

    name: str
    code: str | bytes
    """OpenCL C source, or a driver's binary."""
    options: str = ""
    cache: bool = True
    """Whether to keep its binary on disk. A cached program may lack its kernels' `parameters`."""
    symbols: Sequence[str] = ()
    """All names that the source defines, except macros. With them, it can share a build."""

    def renamed(self, suffix: str) -> str:
        """Return the source with its symbols renamed and its macros undefined at the end.

        Sources with different suffixes can then be concatenated.
        """
        assert isinstance(self.code, str)
        symbols = dict.fromkeys(self.symbols)
        macros = dict.fromkeys([*symbols, *_MACRO_DEFINITION.findall(self.code)])
        before = "".join(f"#define {name} {name}{suffix}\n" for name in symbols)
        after = "".join(f"#undef {name}\n" for name in macros)
        return f"{before}{self.code}\n{after}"


class Kernel(NamedTuple):
    """What the driver reports about a kernel once it is built."""

    max_group: int
    """The largest work-group size for this kernel, which is often below the device's limit."""
    required_group: tuple[int, ...]
    """The kernel's `reqd_work_group_size`, or zeros."""
    arguments: int
    """The number of arguments that it takes."""
    parameters: tuple[tuple[str, str], ...]
    """Each parameter's type and name, if the program was built with `-cl-kernel-arg-info`."""
    private_bytes: int = 0
    """The memory that each work-item needs beside its registers, for spills and for arrays."""


class Built(NamedTuple):
    """The result of building a program."""

    failure: str
    """The name of the OpenCL status if the build failed, and otherwise empty."""
    log: str
    from_cache: bool
    kernels: dict[str, Kernel]


class Texel(NamedTuple):
    """The format of an image's elements."""

    size: int
    """Its size in bytes."""
    channel_order: int
    channel_type: int


TEXELS = {
    "float4": Texel(16, 0x10B5, 0x10DE),  # CL_RGBA, CL_FLOAT
    "half4": Texel(8, 0x10B5, 0x10DD),  # CL_RGBA, CL_HALF_FLOAT
    "uint4": Texel(16, 0x10B5, 0x10DC),  # CL_RGBA, CL_UNSIGNED_INT32
    "uint": Texel(4, 0x10B0, 0x10DC),  # CL_R, CL_UNSIGNED_INT32
}
"""The formats in which kernels read images, by the OpenCL type that one texel holds."""


class ImageView(NamedTuple):
    """Says that a kernel takes the start of one of its buffers as an `image1d_buffer_t`."""

    argument: int
    """The index of the argument."""
    texel: str
    """A key of `TEXELS`."""
    texels: int


class Call(NamedTuple):
    """One launch of a kernel over a one-dimensional range."""

    program: str
    kernel: str
    arguments: tuple[str | tuple[int, ...], ...]
    """Each argument is a buffer's name, or the 32-bit words of a value."""
    items: int
    """The global work size."""
    group: int
    """The work-group size. 0 leaves it to the driver."""
    offset: int = 0
    """The global work offset."""
    images: tuple[ImageView, ...] = ()


class Transfer(NamedTuple):
    """A copy of the first `size` bytes of a buffer, from or to the host.

    A run may give less memory for an upload, and then only that much is copied.
    """

    buffer: str
    size: int


class Commands(NamedTuple):
    """The commands of one run: first the uploads, then the calls, then the downloads."""

    uploads: tuple[Transfer, ...]
    calls: tuple[Call, ...]
    downloads: tuple[Transfer, ...]
    waves: tuple[tuple[Call, ...], ...] = ()
    """Calls that overlap the upload, for a run that has one upload and is not profiled.

    The upload is split into one equal part for each wave. A wave's calls start when its part has
    arrived. Each wave has n calls, which use the kernels and arguments of the first n of `calls`
    over a range of their own, and together the waves replace those.
    """
    flush_interval: int = 0
    """If not 0, the queue is flushed after every so many calls, so that the device starts early."""


class Timing(NamedTuple):
    """The time of one run, by the clocks of the machine that has the device."""

    began_ms: float
    ms: float
    events: tuple[tuple[int, int], ...]
    """Each command's start and end in the device's nanoseconds, if events were asked for."""


class Condition(NamedTuple):
    """The state of a device and its machine at one moment. None means that it is not known."""

    celsius: float | None
    mhz: float | None
    others_seconds: float
    """The processor time that other programs have used so far."""
    total_seconds: float
    """The time that has passed so far, summed over all cores."""


class Driver(Protocol):
    """One context on one device. It serves one thread at a time, and raises `DeviceError`."""

    in_agent: bool
    """Whether another process holds the device."""
    link_ms: float
    """The time that all runs so far have spent on the way to an agent and back."""

    def condition(self) -> Condition:
        """Read the device's temperature and clock, and its machine's load."""

    def build(self, programs: Sequence[Program], progress: Progress = silent) -> list[Built]:
        """Build programs or load them from the cache, in parallel where the driver allows."""

    def binary(self, program: str) -> bytes:
        """Return a built program's binary, which is empty if the driver gives none."""

    def allocate(self, sizes: Mapping[str, int]) -> None:
        """Create buffers of these sizes in bytes. On a CPU they are filled with zeros."""

    def store(self, contents: Mapping[str, Memory], progress: Progress = silent) -> None:
        """Create buffers that kernels only read. A CPU may keep the memory, so never change it."""

    def release(self, names: Sequence[str]) -> None:
        """Release buffers or command lists. A list keeps alive the buffers that it was bound to."""

    def write(self, buffer: str, data: Memory, offset: int = 0) -> None:
        """Copy host memory into a buffer, and wait for the copy."""

    def read(self, buffer: str, into: Memory, offset: int = 0) -> None:
        """Fill host memory from a buffer, and wait for the copy."""

    def pinned(self, size: int, buffer: str = "") -> Memory:
        """Return host memory that the device copies directly, and that outlives the driver.

        If `buffer` is named and the device is a CPU, the result is that buffer's own memory.
        """

    def bind(self, name: str, commands: Commands) -> None:
        """Create a command list, with every kernel argument set once."""

    def launch(self, name: str, first: int, end: int) -> None:
        """Run the calls of a list from `first` to before `end`, without transfers, and wait."""

    def run(self, name: str, inputs: Sequence[Memory], outputs: Sequence[Memory]) -> None:
        """Run a whole command list, and wait for it."""

    def time(
        self,
        name: str,
        inputs: Sequence[Memory],
        outputs: Sequence[Memory],
        repeats: int,
        events: bool = False,
        gated: bool = False,
    ) -> list[Timing]:
        """Run a command list `repeats` times, and time each run.

        With `events`, the device also times each command. Such a run can be `gated`, which holds
        it back until all of it is queued, so that the host's speed does not count.
        """

    def close(self) -> None:
        """Release the context and all that was made in it."""
