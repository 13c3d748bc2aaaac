"""A device as the kernel families see it: its limits, and the rates that predict a time."""

import math
from dataclasses import dataclass

from engine.devices import INTEL, POCL, RUSTICL, Device, Peaks
from engine.kernels.architectures import SUB_GROUP_EXTENSION, Architecture, is_nvidia
from engine.kernels.tensor import WIDEST_VECTOR, Storage

PORTABLE = "portable"
"""The value of `Target.dot_instructions` that stands for plain OpenCL C."""
WARP_ITEMS = 32
"""The work-items of one of NVIDIA's warps."""
CPU_INSTRUCTIONS_PER_CYCLE = 2
"""The vector instructions of a core in one cycle, as recent cores have two FMA units."""
MIN_PERSISTENT_CORES = 2
"""A single thread never has to be woken, so a persistent kernel would gain nothing."""
_MIN_PERSISTENT_CAPABILITY = 7
"""NVIDIA's acquire and release instructions need this compute capability."""

# These rates are estimates. They serve until a device's peaks have been measured.
_CPU_GFLOPS_PER_LANE = 10
_CPU_BASE_GBPS = 8
_CPU_GBPS_PER_CORE = 4
_CPU_LAUNCH_US_PER_CORE = 5
_INTEGRATED_LAUNCH_US = 20
_SHARED_MEMORY_UPLOAD_GBPS = 25.0
_DISCRETE_MIN_UPLOAD_GBPS = 12
# These ratios are those of an H100, which was measured at 65 TFLOP/s, 3.0 TB/s and 7 µs a launch.
_DISCRETE_FLOPS_PER_BYTE = 22.5
_DISCRETE_FLOPS_PER_UPLOADED_BYTE = 1125
_DISCRETE_LAUNCH_US = 7


def uses_cpu_kernels(device: Device) -> bool:
    """Say whether the device gets the kernels for CPUs, in which one work-item does much work.

    Mesa's llvmpipe is a CPU, but it runs work-items in the lanes of a vector, as a GPU does. It
    also ends a work-item's loops after 65,535 iterations, which the CPU kernels exceed.
    """
    return device.kind == "cpu" and device.platform != RUSTICL


def is_x86(device: Device) -> bool:
    return any(maker in device.vendor for maker in ("Intel", "AMD"))


def compute_units(device: Device, architecture: Architecture) -> int:
    """Return the device's compute units. Some drivers report one, however many the GPU has."""
    reports_one = device.kind == "gpu" and device.compute_units <= 1
    return (
        architecture.units
        if reports_one and architecture.has_few_registers
        else max(1, device.compute_units)
    )


@dataclass(frozen=True)
class Rates:
    """How fast a device computes, moves memory, launches a kernel and receives an upload."""

    gflops: float
    memory_gbps: float
    launch_us: float
    upload_gbps: float = _SHARED_MEMORY_UPLOAD_GBPS

    @classmethod
    def of(cls, device: Device, architecture: Architecture, peaks: Peaks | None) -> "Rates":
        """Return the measured rates if the device was idle for them, and estimates otherwise."""
        if peaks and peaks.steady:
            measured = peaks.gflops, peaks.memory_gbps, peaks.launch_us, peaks.upload_gbps
            return cls(*map(_rounded_coarsely, measured))
        units = compute_units(device, architecture)
        if uses_cpu_kernels(device):
            return cls(
                gflops=units * min(device.vector_width, WIDEST_VECTOR) * _CPU_GFLOPS_PER_LANE,
                memory_gbps=_CPU_BASE_GBPS + _CPU_GBPS_PER_CORE * units,
                launch_us=_CPU_LAUNCH_US_PER_CORE * units,
            )
        gflops = units * architecture.lanes_per_unit * 2 * architecture.ghz
        if device.shares_host_memory:
            return cls(gflops, architecture.memory_gbps, _INTEGRATED_LAUNCH_US)
        return cls(
            gflops=gflops,
            memory_gbps=gflops / _DISCRETE_FLOPS_PER_BYTE,
            launch_us=_DISCRETE_LAUNCH_US,
            upload_gbps=max(_DISCRETE_MIN_UPLOAD_GBPS, gflops / _DISCRETE_FLOPS_PER_UPLOADED_BYTE),
        )


@dataclass(frozen=True)
class Target:
    """The device that a plan is made for, with the precision and instructions that it may use."""

    device: Device
    architecture: Architecture
    """The description of a GPU. The kernels for CPUs ignore it."""
    rates: Rates
    storage: Storage = "float"
    """The type in which weights and activations are stored. Kernels always sum in float."""
    tensor_cores: bool = False
    """Whether products may use tensor cores, on halves or on floats that are rounded to tf32."""
    dot_instructions: str = PORTABLE
    """The instructions for int8 dot products, as named in `integer/dots.cl`."""
    half_products: bool = False
    """Whether convolutions multiply in halves, and add a few products at a time in halves."""
    bf16_speed: float = 0.0
    """If a CPU may multiply in bfloat16, its speed then as a multiple of that in fp32. Else 0."""
    failed_families: frozenset[str] = frozenset()
    """The families that did not build, or gave wrong results, in the device's calibration."""

    def offers(self, family: str) -> bool:
        """Say whether the device has what the family `image` or `sub-group` needs."""
        if self.cpu or self.nvidia or family in self.failed_families:
            return False
        if family == "image":
            return self.device.max_image_texels > 0
        return SUB_GROUP_EXTENSION in self.device.extensions

    @property
    def nvidia(self) -> bool:
        return is_nvidia(self.device)

    @property
    def cpu(self) -> bool:
        return uses_cpu_kernels(self.device)

    @property
    def itemsize(self) -> int:
        """The bytes of one stored weight or activation."""
        return 2 if self.storage == "half" else 4

    @property
    def lanes(self) -> int:
        """The channels in one vector, which is a register on a CPU and a 16-byte load on a GPU."""
        if not self.cpu:
            return 8 if self.storage == "half" else 4
        return max(n for n in (4, 8, WIDEST_VECTOR) if n <= max(4, self.device.vector_width))

    def byte_lanes(self, channels: int) -> int:
        """Return the multiple to which an 8-bit tensor of so many channels pads them."""
        fills_most_of_a_load = channels > WIDEST_VECTOR // 2
        return WIDEST_VECTOR if fills_most_of_a_load and not self.cpu else self.lanes

    @property
    def registers(self) -> int:
        """The number of a CPU's vector registers: 16 with SSE or AVX2, 32 with AVX-512 or NEON."""
        return 16 if self.lanes == 8 or (self.lanes == 4 and is_x86(self.device)) else 32

    @property
    def prefetches(self) -> bool:
        """Whether the compiler is known to turn clang's prefetch builtin into an instruction."""
        return self.cpu and self.device.platform.startswith((POCL, INTEL))

    @property
    def threads_sleep(self) -> bool:
        """Whether the driver's threads go to sleep between two launches, as PoCL's do."""
        return self.cpu and self.device.platform.startswith(POCL)

    @property
    def uses_persistent_kernels(self) -> bool:
        """Whether short launches run faster here as the stages of one persistent kernel."""
        if self.threads_sleep:
            return self.units >= MIN_PERSISTENT_CORES
        return self.device.capability >= _MIN_PERSISTENT_CAPABILITY

    @property
    def units(self) -> int:
        """The number of compute units, which on a CPU are its cores."""
        return compute_units(self.device, self.architecture)

    @property
    def max_group(self) -> int:
        """The largest one-dimensional work-group. A built kernel may have a lower limit."""
        return min(self.device.max_work_group, self.device.max_work_items[0])

    @property
    def work_group(self) -> int:
        """The work-group size for a kernel that allows any."""
        return 1 if self.cpu else min(self.architecture.work_group, self.max_group)

    def team_sizes(self, wanted: int) -> list[int]:
        """Return the sizes to offer for work-items that share a job, from the largest down.

        The smaller ones are for drivers that give a built kernel a lower limit than the device's.
        """
        largest = 1 if self.cpu else min(wanted, self.max_group)
        return [largest, *(size for size in (64, 32, 8) if size < largest)]

    @property
    def cycles_per_us(self) -> float:
        """The clock at which the model's compute units would reach the device's FLOP rate."""
        multiply_adds = self.architecture.lanes_per_unit
        if self.cpu:
            multiply_adds = CPU_INSTRUCTIONS_PER_CYCLE * self.lanes
        flops_per_cycle = self.units * 2 * multiply_adds
        return self.rates.gflops * 1e3 / flops_per_cycle


def _rounded_coarsely(rate: float) -> float:
    """Round to a power of the square root of 2, so that measuring again seldom changes a plan."""
    return 2 ** (round(2 * math.log2(rate)) / 2)
