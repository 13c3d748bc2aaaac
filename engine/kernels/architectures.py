"""Describe GPU architectures as data, and recognise them from what their drivers report.

The limits come from the vendors' optimisation guides and from their open compilers. The typical
rates are those of public benchmark dumps, or estimates. No GPU but NVIDIA's has been timed for this
project, so the planner uses the rates only until a device's own have been measured.
"""

import re
from dataclasses import dataclass, replace
from typing import Literal

from engine.devices import Device
from engine.errors import InputError
from engine.wording import listed

ConvolutionFamily = Literal["direct", "image", "sub-group", "tiled"]
"""The portable convolutions: in registers alone, the same through images, with weights that a
sub-group shares, and with tiles in local memory."""

HALF_EXTENSION = "cl_khr_fp16"
SUB_GROUP_EXTENSION = "cl_intel_subgroups"
_NVIDIA_REGISTERS = 255


@dataclass(frozen=True)
class Architecture:
    """What the planner needs to know about a kind of GPU, beyond what its driver reports."""

    name: str
    title: str
    convolution: ConvolutionFamily
    """The family that suits it best, until a calibration on the device says otherwise."""
    registers: int
    """The 32-bit registers that a work-item may use before it spills or too few are resident."""
    simd_width: int
    """The work-items that execute one instruction together."""
    lanes_per_unit: int
    """The float multiply-adds in one cycle of what its driver calls a compute unit."""
    registers_per_unit: int
    items_per_unit: int
    """The most work-items that are resident on a compute unit at once."""
    load_bytes_per_cycle: int
    """The bytes that a compute unit's cache delivers in one cycle."""
    work_group: int = 64
    """The work-group size for kernels that allow any."""
    half_rate: int = 2
    """How many times as fast it multiplies halves as floats."""
    flush_interval: int = 0
    """If not 0, its driver starts work only on a flush, which follows every so many launches."""

    # These describe a typical device, and are used for one that is absent or reports nonsense.
    units: int = 4
    ghz: float = 0.8
    memory_gbps: float = 25
    """The bandwidth if it shares the host's memory."""
    max_work_group: int = 256
    local_memory: int = 32 << 10
    has_fma: bool = False
    """False if `fma()` is emulated by any of its drivers. All of them still fuse `a * b + c`."""
    extensions: tuple[str, ...] = (HALF_EXTENSION,)
    dot_instructions: str = "portable"
    """Its int8 dot product, as named in `integer/dots.cl`."""

    @property
    def has_few_registers(self) -> bool:
        return self.registers < _NVIDIA_REGISTERS


NVIDIA = Architecture(
    "nvidia", "NVIDIA", "tiled",
    registers=_NVIDIA_REGISTERS, simd_width=32, lanes_per_unit=128, registers_per_unit=65536,
    items_per_unit=2048, load_bytes_per_cycle=64, work_group=128, half_rate=1,
    units=132, ghz=450 / 256, max_work_group=1024, local_memory=48 << 10, has_fma=True,
    extensions=(),
)  # fmt: skip
"""Its clock gives 450 GFLOP/s a compute unit, a little below an H100's measured rate."""

UNKNOWN = Architecture(
    "unknown", "an unknown GPU", "direct",
    registers=64, simd_width=32, lanes_per_unit=64, registers_per_unit=32768,
    items_per_unit=1024, load_bytes_per_cycle=64, flush_interval=24,
    max_work_group=64, local_memory=16 << 10, extensions=(),
)  # fmt: skip
"""The cautious description: few registers, no local memory worth using, and no extension."""

_MALI_G52 = Architecture(
    "mali-g52", "Arm Mali, Bifrost or Midgard", "direct",
    # It has 64 registers, but needs a few more than Valhall does for the same kernel.
    registers=62, simd_width=8, lanes_per_unit=24, registers_per_unit=24576,
    items_per_unit=768, load_bytes_per_cycle=32, flush_interval=8,
    units=2, memory_gbps=10, dot_instructions="arm_plain",
)  # fmt: skip
_MALI_G610 = Architecture(
    "mali-g610", "Arm Mali, Valhall or later", "direct",
    registers=64, simd_width=16, lanes_per_unit=64, registers_per_unit=65536,
    items_per_unit=2048, load_bytes_per_cycle=64, flush_interval=24,
    units=4, ghz=0.9, memory_gbps=27, dot_instructions="arm",
)  # fmt: skip
_ADRENO_630 = Architecture(
    "adreno-630", "Qualcomm Adreno 6xx or earlier", "image",
    registers=80, simd_width=64, lanes_per_unit=128, registers_per_unit=49152,
    items_per_unit=2048, load_bytes_per_cycle=64, work_group=128,
    units=2, ghz=0.7, memory_gbps=25,
)  # fmt: skip
_ADRENO_740 = replace(
    _ADRENO_630, name="adreno-740", title="Qualcomm Adreno 7xx or later",
    units=6, ghz=0.9, memory_gbps=50, dot_instructions="qualcomm",
)  # fmt: skip
_INTEL_GEN9 = Architecture(
    "intel-gen9", "Intel HD, UHD or Iris Graphics, up to Gen11", "sub-group",
    # An execution unit has 7 threads of 4 KiB, which is 64 registers for each of 16 work-items.
    registers=64, simd_width=16, lanes_per_unit=8, registers_per_unit=7168,
    items_per_unit=112, load_bytes_per_cycle=8,
    units=24, ghz=1.1, memory_gbps=30, local_memory=64 << 10, has_fma=True,
    extensions=(HALF_EXTENSION, SUB_GROUP_EXTENSION),
)  # fmt: skip
_INTEL_XE = replace(
    _INTEL_GEN9, name="intel-xe", title="Intel Xe or Arc",
    units=96, ghz=1.3, memory_gbps=50, dot_instructions="khronos",
)  # fmt: skip
_AMD_GCN = Architecture(
    "amd-gcn", "AMD Radeon, GCN or Vega", "tiled",
    # A SIMD has 256 registers for each lane, so 84 leave room for three waves.
    registers=84, simd_width=64, lanes_per_unit=64, registers_per_unit=65536,
    items_per_unit=2560, load_bytes_per_cycle=64,
    units=8, ghz=1.7, memory_gbps=40,
)  # fmt: skip
_AMD_RDNA = Architecture(
    "amd-rdna", "AMD Radeon, RDNA", "tiled",
    # Its driver reports a work-group processor, which is two compute units, as one.
    registers=128, simd_width=32, lanes_per_unit=128, registers_per_unit=131072,
    items_per_unit=2048, load_bytes_per_cycle=128,
    units=4, ghz=2.5, memory_gbps=70, dot_instructions="amd",
)  # fmt: skip
_APPLE_M1 = Architecture(
    "apple-m1", "Apple M series", "direct",
    registers=96, simd_width=32, lanes_per_unit=128, registers_per_unit=53248,
    items_per_unit=1024, load_bytes_per_cycle=64, half_rate=1,
    units=8, ghz=1.3, memory_gbps=60, extensions=(),  # Apple's own driver has no cl_khr_fp16.
)  # fmt: skip
_VIDEOCORE_7 = Architecture(
    "videocore-7", "Broadcom VideoCore", "direct",
    registers=56, simd_width=16, lanes_per_unit=24, registers_per_unit=12288,
    items_per_unit=768, load_bytes_per_cycle=16, work_group=32, half_rate=1,
    units=1, memory_gbps=10, max_work_group=32, local_memory=16 << 10, extensions=(),
)  # fmt: skip

# The first pattern that occurs in a device's vendor, name or version decides. Qualcomm's driver has
# its model only in the version, and rusticl calls an Adreno FD630.
_RECOGNISED_BY = (
    (r"Mali-(T\d|G(31|51|52|71|72|76)\b)", _MALI_G52),
    (r"Mali|Immortalis", _MALI_G610),
    (r"Adreno\D*([78]\d\d|X\d)|\bFD[78]\d\d", _ADRENO_740),
    (r"Adreno|\bFD\d\d\d", _ADRENO_630),
    (
        r"Intel.*\b(Xe|Arc|UHD Graphics 7\d\d|TGL|RKL|ADL|RPL|DG[12]|MTL|ARL|LNL|BMG|PTL)\b",
        _INTEL_XE,
    ),
    (r"Intel.*\b(Gen(8|9|11)|U?HD Graphics|Iris)", _INTEL_GEN9),
    (r"Intel", _INTEL_XE),
    (
        r"gfx1\d\d\d|navi|RX [5679]\d\d\d|Radeon\D* [678]\d0M|Radeon Pro [WV]?[567]\d00"
        r"|vangogh|rembrandt|raphael|mendocino|phoenix|strix",
        _AMD_RDNA,
    ),
    (r"Radeon|gfx[6-9]|\bAMD\b|Advanced Micro Devices", _AMD_GCN),
    (r"Apple", _APPLE_M1),
    (r"V3D|VideoCore", _VIDEOCORE_7),
)

ARCHITECTURES = {
    each.name: each
    for each in (
        _MALI_G52, _MALI_G610, _ADRENO_630, _ADRENO_740, _INTEL_GEN9, _INTEL_XE, _AMD_GCN,
        _AMD_RDNA, _APPLE_M1, _VIDEOCORE_7, NVIDIA, UNKNOWN,
    )
}  # fmt: skip

_IMAGE_TEXELS = 2**27
"""The longest image over a buffer, on Qualcomm's drivers and on Mesa's."""
_UNLIMITED_BYTES = 1 << 40
"""An absent device's memory is not known. A C export checks it where it runs."""


def is_nvidia(device: Device) -> bool:
    """Say whether the device has NVIDIA's own driver, which accepts PTX."""
    return device.kind == "gpu" and "cl_nv_device_attribute_query" in device.extensions


def architecture_of(device: Device) -> Architecture:
    """Return the description of a GPU, which is the cautious one if it is not recognised."""
    if device.architecture:
        return named_architecture(device.architecture)
    if is_nvidia(device):
        return NVIDIA
    if device.kind == "gpu":
        text = f"{device.vendor} {device.name} {device.version}"
        for pattern, architecture in _RECOGNISED_BY:
            if re.search(pattern, text, re.IGNORECASE):
                return architecture
    return UNKNOWN


def named_architecture(name: str) -> Architecture:
    """Return the architecture that a user has named, in any case and with any separator."""
    key = re.sub(r"[\s_]+", "-", name.strip().lower())
    if key not in ARCHITECTURES:
        raise InputError(f"There is no GPU '{name}'. The names are {listed(list(ARCHITECTURES))}.")
    return ARCHITECTURES[key]


def absent_device(name: str) -> Device:
    """Return a typical device of an architecture, to plan for a GPU that is not at hand."""
    architecture = named_architecture(name)
    limit = architecture.max_work_group
    return Device(
        id="",
        platform="not present",
        name=architecture.name,
        vendor="",
        kind="gpu",
        version="OpenCL 1.2",
        driver="",
        compute_units=architecture.units,
        vector_width=4,
        max_work_group=limit,
        max_work_items=(limit, limit, limit),
        local_memory=architecture.local_memory,
        global_memory=_UNLIMITED_BYTES,
        max_buffer=_UNLIMITED_BYTES,
        shares_host_memory=architecture is not NVIDIA,
        extensions=architecture.extensions,
        has_fma=architecture.has_fma,
        has_local_memory=architecture.convolution == "tiled",
        max_image_texels=_IMAGE_TEXELS if architecture.convolution == "image" else 0,
        architecture=architecture.name,
    )


LARGE_TILES = "large tiles"
"""The outcome of a calibration in which an unknown GPU ran fastest when planned like NVIDIA's."""


def corrected(architecture: Architecture, winner: str) -> Architecture:
    """Return a description that prefers a calibration's winner: a family, or `LARGE_TILES`."""
    if winner == LARGE_TILES:
        return replace(NVIDIA, name=architecture.name, title=architecture.title, half_rate=2)
    for family in ("direct", "image", "sub-group", "tiled"):
        if winner == family:
            return replace(architecture, convolution=family)
    return architecture
