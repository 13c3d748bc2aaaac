"""A device as plain data."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any, Literal

# How the names of these drivers' platforms begin.
POCL = "Portable Computing Language"
INTEL = "Intel(R) OpenCL"
NVIDIA = "NVIDIA CUDA"
RUSTICL = "rusticl"

DRIVER_RAISED = "Its driver raised an error"
"""How a device's `problem` begins if its driver is not safe to load into this process."""

LOCAL = "local"
"""The host that is an agent in a child process."""


def is_board(host: str | None) -> bool:
    """Whether that host is another machine."""
    return (host or "").strip() not in ("", LOCAL)


@dataclass(frozen=True)
class Device:
    """What planning, choosing and reporting need to know. Sizes are in bytes."""

    id: str
    """`PLATFORM:DEVICE` by number. It changes with the drivers present, so store `key`."""
    platform: str
    name: str
    vendor: str
    kind: Literal["gpu", "cpu", "other"]
    version: str
    driver: str
    compute_units: int
    vector_width: int
    """The floats in one native vector."""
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
    """What the compiler said when the self-test failed."""
    platform_vendor: str = ""
    platform_version: str = ""
    language: str = ""
    has_compiler: bool = True
    has_fma: bool = True
    """Whether `fma()` is an instruction. Elsewhere it is emulated, many times more slowly."""
    has_local_memory: bool = True
    """Whether local memory is a memory of its own. On a Mali it is a part of the global one."""
    capability: int = 0
    """The major number of NVIDIA's compute capability."""
    cache_size: int = 0
    clock_mhz: int = 0
    timer_ns: int = 0
    """The tick of its event clock."""
    library: str = ""
    """The driver's file, where it is known."""
    ordinal: int = 1
    """2 for the second device with these names, as in a machine with two equal GPUs."""
    host: str = ""
    """As `--host` names it. Empty for this process."""
    host_memory: int = field(default=0, compare=False)
    """What was free on its board when that was reached."""

    @property
    def board(self) -> str:
        """Its host, if that is another machine."""
        return self.host if is_board(self.host) else ""

    @property
    def key(self) -> str:
        """The same from one start to the next."""
        return f"{self.board}: " * bool(self.board) + f"{self.platform}/{self.name}{self._suffix}"

    @property
    def label(self) -> str:
        return f"{self.name}{self._suffix} ({self.platform})" + f" on {self.board}" * bool(
            self.board
        )

    @property
    def usable(self) -> bool:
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
        """The inverse of `dataclasses.asdict` by way of JSON."""
        device = cls(**fields)
        items, extensions = tuple(device.max_work_items), tuple(device.extensions)
        return replace(device, max_work_items=items, extensions=extensions)


def facts(device: Device) -> dict[str, str]:
    """Versions and limits as the driver reports them, worded for people."""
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
        "Local memory": size_text(device.local_memory)
        + " (global)" * (not device.has_local_memory),
        "Cache": size_text(device.cache_size),
        "Shares host memory": "Yes" if device.shares_host_memory else "No",
        "Fused multiply-add": "Yes" if device.has_fma else "No",
        "Half arithmetic": "Yes" if "cl_khr_fp16" in device.extensions else "No",
        "Double arithmetic": "Yes" if "cl_khr_fp64" in device.extensions else "No",
    }
    return {name: value for name, value in rows.items() if value}


def size_text(size: int) -> str:
    power = min(max(size.bit_length() - 1, 0) // 10, 3)
    return f"{size / 1024**power:.4g} {('bytes', 'KiB', 'MiB', 'GiB')[power]}"
