"""The description of an OpenCL device, as plain data."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any, Literal

# The platform names of the drivers that get special treatment.
POCL = "Portable Computing Language"
INTEL = "Intel(R) OpenCL"
NVIDIA = "NVIDIA CUDA"
RUSTICL = "rusticl"

DRIVER_RAISED = "Its driver raised an error"
"""How a device's `problem` begins if its driver is not safe to load into this process."""

LOCAL = "local"
"""The name of the host that is an agent in a child process on this machine."""


def is_board(host: str | None) -> bool:
    """Return whether a host is another machine."""
    return (host or "").strip() not in ("", LOCAL)


@dataclass(frozen=True)
class Device:
    """What the planner, the choice of a device and reports need to know. Sizes are in bytes."""

    id: str
    """`PLATFORM:DEVICE` as numbers. They change with the installed drivers, so store `key`."""
    platform: str
    name: str
    vendor: str
    kind: Literal["gpu", "cpu", "other"]
    version: str
    driver: str
    """The driver's version."""
    compute_units: int
    vector_width: int
    """The number of floats in one native vector."""
    max_work_group: int
    max_work_items: tuple[int, ...]
    local_memory: int
    global_memory: int
    max_buffer: int
    shares_host_memory: bool
    extensions: tuple[str, ...]
    problem: str | None = None
    """Why it cannot run networks, if it cannot."""
    log: str = ""
    """The compiler's log, if the self-test did not build."""
    platform_vendor: str = ""
    platform_version: str = ""
    language: str = ""
    """The version of OpenCL C that it compiles."""
    has_compiler: bool = True
    has_fma: bool = True
    """Whether `fma()` is an instruction. Elsewhere it is emulated, many times more slowly."""
    has_local_memory: bool = True
    """Whether it has dedicated local memory. On a Mali, local memory is part of global memory."""
    max_image_texels: int = 0
    """The length of the longest image over a buffer. It is 0 if the device has no images."""
    architecture: str = ""
    """The name of a GPU architecture to plan for, with no calibration, whatever the device is."""
    capability: int = 0
    """The major number of NVIDIA's compute capability."""
    cache_size: int = 0
    clock_mhz: int = 0
    timer_ns: int = 0
    """The resolution of its profiling timer."""
    library: str = ""
    """The driver's library, where that is known."""
    ordinal: int = 1
    """Counts devices with the same names: it is 2 for the second of two identical GPUs."""
    host: str = ""
    """The host as `--host` names it, or empty for this process."""
    host_memory: int = field(default=0, compare=False)
    """The memory that was free on its board when the board was surveyed."""

    @property
    def board(self) -> str:
        """The host if that is another machine, and otherwise empty."""
        return self.host if is_board(self.host) else ""

    @property
    def key(self) -> str:
        """A name for the device that stays the same from one start to the next."""
        key = f"{self.platform}/{self.name}{self._suffix}"
        return f"{self.board}: {key}" if self.board else key

    @property
    def label(self) -> str:
        """The name that people read."""
        label = f"{self.name}{self._suffix} ({self.platform})"
        return f"{label} on {self.board}" if self.board else label

    @property
    def usable(self) -> bool:
        """Whether it can run networks."""
        return self.problem is None

    @property
    def driver_raised(self) -> bool:
        """Whether its driver raised an error, such as an access violation, when it was tested."""
        return (self.problem or "").startswith(DRIVER_RAISED)

    @property
    def _suffix(self) -> str:
        return f" #{self.ordinal}" if self.ordinal > 1 else ""

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> Device:
        """Rebuild a device from the result of `dataclasses.asdict` after a trip through JSON."""
        device = cls(**fields)
        return replace(
            device, max_work_items=tuple(device.max_work_items), extensions=tuple(device.extensions)
        )


def facts(device: Device) -> dict[str, str]:
    """Return the versions and limits that the driver reports, as the rows of a table."""
    local_memory = size_text(device.local_memory)
    if not device.has_local_memory:
        local_memory += " (global)"
    rows = {
        "Device": device.name,
        "Host": device.host,
        "Number": device.id,
        "Kind": {"gpu": "GPU", "cpu": "CPU", "other": "Accelerator"}[device.kind],
        "Self-test": device.problem or "Passed",
        "Vendor": device.vendor,
        "Platform": device.platform,
        "Platform vendor": device.platform_vendor,
        "Platform version": device.platform_version,
        "Device version": device.version,
        "Compiler": device.language if device.has_compiler else "None",
        "Driver version": device.driver,
        "Driver library": device.library,
        "Compute units": str(device.compute_units),
        "Reported clock": f"{device.clock_mhz} MHz" if device.clock_mhz else "",
        "Vector width": f"{device.vector_width} x float",
        "Largest work-group": str(device.max_work_group),
        "Largest work-item sizes": " x ".join(map(str, device.max_work_items)),
        "Global memory": size_text(device.global_memory),
        "Largest buffer": size_text(device.max_buffer),
        "Local memory": local_memory,
        "Cache": size_text(device.cache_size),
        "Shares host memory": "Yes" if device.shares_host_memory else "No",
        "Fused multiply-add": "Yes" if device.has_fma else "No",
        "Half arithmetic": "Yes" if "cl_khr_fp16" in device.extensions else "No",
        "Double arithmetic": "Yes" if "cl_khr_fp64" in device.extensions else "No",
    }
    return {name: value for name, value in rows.items() if value}


def size_text(size: int) -> str:
    """Format a size in bytes with a binary unit, such as `48 KiB`."""
    power = min(max(size.bit_length() - 1, 0) // 10, 3)
    return f"{size / 1024**power:.4g} {('bytes', 'KiB', 'MiB', 'GiB')[power]}"
