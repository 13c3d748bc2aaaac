"""A device as kernel families see it: its limits, and the rates from which times are predicted."""

import math
from dataclasses import dataclass

from engine.devices import INTEL, POCL, RUSTICL, Device, Peaks
from engine.kernels.tensor import WIDEST_VECTOR, Storage

UNIT_LANES = 128
"""A GPU's compute unit is reckoned as this many multiply-adds a cycle, at whatever clock fits."""
PORTABLE = "portable"
"""As `dots`: plain OpenCL C."""
MIN_PERSISTENT_CORES = 3
"""Two of PoCL's threads wake soon enough for joining launches not to be worth its build."""


def uses_cpu_kernels(device: Device) -> bool:
    """Mesa's llvmpipe is a CPU that runs work-items as a vector's lanes, and so is like a GPU.

    It also cuts a work-item's loops off after 65,535 turns, which the CPU kernels exceed.
    """
    return device.kind == "cpu" and device.platform != RUSTICL


@dataclass(frozen=True)
class Rates:
    gflops: float
    memory_gbps: float
    launch_us: float
    upload_gbps: float = 25.0

    @classmethod
    def of(cls, device: Device, peaks: Peaks | None) -> "Rates":
        """Measured ones are rounded coarsely, so that measuring again seldom changes a plan."""
        if peaks and peaks.steady:
            measured = peaks.gflops, peaks.memory_gbps, peaks.launch_us, peaks.upload_gbps
            return cls(*(2 ** (round(2 * math.log2(figure)) / 2) for figure in measured))
        units = device.compute_units
        if uses_cpu_kernels(device):
            return cls(
                units * min(device.vector_width, WIDEST_VECTOR) * 10, 8 + 4 * units, 5 * units
            )
        if device.shares_host_memory:  # Some of these report one compute unit, whatever they have.
            return cls(max(400, 20 * units), 25, 20)
        return cls(450 * units, 20 * units, 7, max(12, units / 2.5))


def is_x86(device: Device) -> bool:
    return any(maker in device.vendor for maker in ("Intel", "AMD"))


def is_nvidia(device: Device) -> bool:
    return device.kind == "gpu" and "cl_nv_device_attribute_query" in device.extensions


@dataclass(frozen=True)
class Target:
    device: Device
    rates: Rates
    storage: Storage = "float"
    tensor_cores: bool = False
    """Whether products may use them: of halves, or of floats rounded to tf32."""
    dot_instructions: str = PORTABLE
    """The instructions that multiply 8-bit numbers; see integer/dots.cl."""

    @property
    def nvidia(self) -> bool:
        return is_nvidia(self.device)

    @property
    def cpu(self) -> bool:
        return uses_cpu_kernels(self.device)

    @property
    def lanes(self) -> int:
        """The channels of one vector: a register on a CPU, a 16-byte load on a GPU."""
        if not self.cpu:
            return 8 if self.storage == "half" else 4
        return max(n for n in (4, 8, WIDEST_VECTOR) if n <= max(4, self.device.vector_width))

    @property
    def registers(self) -> int:
        """A CPU's vector registers: 16 with SSE and AVX2, 32 with AVX-512 and NEON."""
        return 16 if self.lanes == 8 or (self.lanes == 4 and is_x86(self.device)) else 32

    @property
    def prefetches(self) -> bool:
        """Whether its compiler is known to turn clang's prefetch builtin into an instruction."""
        return self.cpu and self.device.platform.startswith((POCL, INTEL))

    @property
    def threads_sleep(self) -> bool:
        """Whether its driver's threads go to sleep between two launches."""
        return self.cpu and self.device.platform.startswith(POCL)

    @property
    def uses_persistent_kernels(self) -> bool:
        """Whether many launches run faster as the stages of one."""
        return (
            self.units >= MIN_PERSISTENT_CORES
            if self.threads_sleep
            else self.device.capability >= 7
        )

    @property
    def units(self) -> int:
        return max(1, self.device.compute_units)

    @property
    def max_group(self) -> int:
        return min(self.device.max_work_group, self.device.max_work_items[0])

    @property
    def cycles_per_us(self) -> float:
        """Of a compute unit. A CPU's core is reckoned as two vectors of multiply-adds a cycle."""
        return (
            self.rates.gflops
            * 1e3
            / (self.units * 2 * (2 * self.lanes if self.cpu else UNIT_LANES))
        )
