"""The raw OpenCL 1.2 calls that a backend provides, and the queries that are made through them.

`in_process/pyopencl_backend.py` and `agent/ctypes_backend.py` implement this. A call that OpenCL
refuses raises `CallFailed`. The objects that a backend returns are opaque, and each is released
with its last reference.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

from engine.devices.interface import Memory, Texel

DeviceHandle = Any
Queue = Any
Buffer = Any
ProgramHandle = Any
KernelHandle = Any
Launch = Any
Event = Any


class Query(NamedTuple):
    """A parameter of one of OpenCL's `clGet...Info` functions."""

    code: int
    default: Any
    """The answer to assume if a driver refuses the query. Its type is that of every answer: a
    `str` without surrounding spaces, an `int`, or a `tuple` for an array of `size_t`."""


class PlatformQuery:
    """The `CL_PLATFORM_...` parameters."""

    VERSION = Query(0x0901, "")
    NAME = Query(0x0902, "Unnamed platform")
    VENDOR = Query(0x0903, "")


class DeviceQuery:
    """The `CL_DEVICE_...` parameters, and `CL_DRIVER_VERSION`."""

    TYPE = Query(0x1000, 0)
    MAX_COMPUTE_UNITS = Query(0x1002, 1)
    MAX_WORK_GROUP_SIZE = Query(0x1004, 1)
    MAX_WORK_ITEM_SIZES = Query(0x1005, (1, 1, 1))
    MAX_CLOCK_FREQUENCY = Query(0x100C, 0)
    MAX_MEM_ALLOC_SIZE = Query(0x1010, 0)
    IMAGE_SUPPORT = Query(0x1016, 0)
    SINGLE_FP_CONFIG = Query(0x101B, 0)
    GLOBAL_MEM_CACHE_SIZE = Query(0x101E, 0)
    GLOBAL_MEM_SIZE = Query(0x101F, 0)
    LOCAL_MEM_TYPE = Query(0x1022, 1)
    LOCAL_MEM_SIZE = Query(0x1023, 0)
    PROFILING_TIMER_RESOLUTION = Query(0x1025, 0)
    COMPILER_AVAILABLE = Query(0x1028, 1)
    NAME = Query(0x102B, "Unnamed device")
    VENDOR = Query(0x102C, "")
    DRIVER_VERSION = Query(0x102D, "")
    VERSION = Query(0x102F, "")
    EXTENSIONS = Query(0x1030, "")
    HOST_UNIFIED_MEMORY = Query(0x1035, 0)
    NATIVE_VECTOR_WIDTH_FLOAT = Query(0x103A, 1)
    OPENCL_C_VERSION = Query(0x103D, "")
    IMAGE_MAX_BUFFER_SIZE = Query(0x1040, 0)
    COMPUTE_CAPABILITY_MAJOR_NV = Query(0x4000, 0)


class KernelQuery:
    """The `CL_KERNEL_...` parameters of a kernel, its work-groups and its arguments."""

    FUNCTION_NAME = Query(0x1190, "")
    NUM_ARGS = Query(0x1191, 0)
    WORK_GROUP_SIZE = Query(0x11B0, 1)
    COMPILE_WORK_GROUP_SIZE = Query(0x11B1, (0, 0, 0))
    PRIVATE_MEM_SIZE = Query(0x11B4, 0)
    SPILL_MEM_SIZE_INTEL = Query(0x4109, 0)
    ARG_ADDRESS_QUALIFIER = Query(0x1196, 0)
    ARG_TYPE_NAME = Query(0x1198, "")
    ARG_NAME = Query(0x119A, "")


class ProfilingQuery:
    """The `CL_PROFILING_COMMAND_...` parameters."""

    START = Query(0x1282, 0)
    END = Query(0x1283, 0)


class Compiled(NamedTuple):
    """The outcome of creating and building a program."""

    program: ProgramHandle | None
    status: int
    """OpenCL's status, which is 0 on success."""
    log: str


class Platform(Protocol):
    """An OpenCL platform."""

    def info(self, query: Query) -> Any:
        """Answer a `PlatformQuery`."""

    def devices(self) -> Sequence[DeviceHandle]:
        """List the devices. A driver without hardware has none."""

    def device_info(self, device: DeviceHandle, query: Query) -> Any:
        """Answer a `DeviceQuery`."""

    def create_context(self, device: DeviceHandle) -> Context:
        """Create a context that holds this one device."""


class Context(Protocol):
    """An OpenCL context on one device."""

    binary_holds_gil: bool
    """Whether `program_binary` stops all other Python threads until it returns."""

    def create_queue(self, profiling: bool) -> Queue:
        """Create an in-order command queue."""

    def create_buffer(self, size: int, host: Memory | None = None) -> Buffer:
        """Create a buffer. With `host`, it uses that memory and keeps it alive."""

    def create_image(self, buffer: Buffer, texel: Texel, texels: int) -> Buffer:
        """Create a read-only one-dimensional image over the start of a buffer."""

    def create_pinned_memory(self, queue: Queue, size: int) -> Memory:
        """Map a buffer of page-locked host memory for as long as the result is referenced."""

    def address_of(self, memory: Memory) -> int:
        """Return the address of host memory."""

    def build_program(self, code: str | bytes, options: str) -> Compiled:
        """Create a program from source or a binary, and build it. Threads may call this at once."""

    def program_binary(self, program: ProgramHandle) -> bytes:
        """Return the binary of a built program."""

    def kernels_in(self, program: ProgramHandle) -> Sequence[KernelHandle]:
        """Create a kernel object for each kernel of a program."""

    def create_kernel(self, program: ProgramHandle, name: str) -> KernelHandle:
        """Create a kernel object, which has arguments of its own."""

    def kernel_info(self, kernel: KernelHandle, query: Query) -> Any:
        """Call `clGetKernelInfo`."""

    def work_group_info(self, kernel: KernelHandle, query: Query) -> Any:
        """Call `clGetKernelWorkGroupInfo`."""

    def parameter_info(self, kernel: KernelHandle, index: int, query: Query) -> Any:
        """Call `clGetKernelArgInfo`."""

    def set_argument(self, kernel: KernelHandle, index: int, value: Buffer | bytes) -> None:
        """Set an argument to a buffer or an image, which the caller keeps alive, or to bytes."""

    def prepare_launch(self, kernel: KernelHandle, items: int, group: int, offset: int) -> Launch:
        """Convert a launch's sizes, once, to the form in which they are enqueued fastest."""

    def enqueue_launches(self, queue: Queue, launches: Sequence[Launch]) -> None:
        """Enqueue launches as cheaply as possible. A small network's speed depends on this."""

    def enqueue_launch(self, queue: Queue, launch: Launch) -> Event:
        """Enqueue one launch, and return its event."""

    def enqueue_write(
        self, queue: Queue, buffer: Buffer, data: Memory, offset: int = 0, event: bool = False
    ) -> Event:
        """Enqueue a copy from the host. Keep the result and `data` until the copy is done.

        The result is the copy's event if `event` is set, and may otherwise be anything.
        """

    def enqueue_read(
        self, queue: Queue, buffer: Buffer, into: Memory, offset: int = 0, event: bool = False
    ) -> Event:
        """Enqueue a copy to the host, on the same terms as `enqueue_write`."""

    def read(self, queue: Queue, buffer: Buffer, into: Memory, offset: int = 0) -> None:
        """Copy to the host, and wait for that and for all earlier commands of the queue."""

    def enqueue_copy(
        self,
        queue: Queue,
        source: Buffer,
        target: Buffer,
        target_offset: int,
        size: int,
        after: Event,
    ) -> None:
        """Enqueue a copy from the start of one buffer into another, which waits for an event."""

    def enqueue_gate(self, queue: Queue) -> Event:
        """Enqueue a barrier that holds back later commands until `open_gate` is called."""

    def open_gate(self, gate: Event) -> None:
        """Let the commands behind a gate start."""

    def flush(self, queue: Queue) -> None:
        """Submit the queue's commands to the device."""

    def finish(self, queue: Queue) -> None:
        """Wait until the queue's commands are done."""

    def wait_for(self, events: Sequence[Event]) -> None:
        """Wait for commands, and raise `CallFailed` if one of them failed."""

    def event_time(self, event: Event, query: Query) -> int:
        """Answer a `ProfilingQuery`, in the device's nanoseconds."""
