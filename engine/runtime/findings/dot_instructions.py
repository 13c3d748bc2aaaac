"""Which int8 and bf16 instructions a device may have, and which of them passed their check."""

from pathlib import Path

from engine.devices import POCL, Device
from engine.kernels import sources
from engine.kernels.architectures import architecture_of, is_nvidia
from engine.kernels.target import PORTABLE, is_x86, uses_cpu_kernels
from engine.storage import cache_file, read_checked, write_checked

_INSTRUCTIONS_BY_EXTENSION = {
    "cl_qcom_dot_product8": "qualcomm",
    "cl_arm_integer_dot_product_accumulate_int8": "arm",
    "cl_arm_integer_dot_product_int8": "arm_plain",
    "cl_khr_integer_dot_product": "khronos",
}
_AVX2_FLOATS = 8
_FILES_WITH_INSTRUCTIONS = ("dots", "tile_x86", "ptx", "conv_bf16")
"""When one of these kernel files changes, the check is made again."""

_checked_in_this_process: dict[Path, str] = {}
"""The results by their cache file, so that an unwritable cache does not cause repeated checks."""


def possible_dot_instructions(device: Device) -> list[str]:
    """Return the names of the instructions to try, fastest first, as `dots.cl` knows them."""
    if uses_cpu_kernels(device):
        return ["vnni", "avx2"] if takes_x86_assembly(device) else []
    if is_nvidia(device):
        return ["mma", "dp4a"]
    names = [
        name
        for extension, name in _INSTRUCTIONS_BY_EXTENSION.items()
        if extension in device.extensions
    ]
    if architecture_of(device).name.startswith("amd"):  # No extension announces these.
        names.insert(0, "amd")
    return names


def stored_dot_instructions(device: Device) -> str | None:
    """Return the instructions to use, or None if this device and driver have not been checked."""
    possible = possible_dot_instructions(device)
    if not possible:
        return PORTABLE
    file = _cache_file(device)
    name = read_checked(file).decode()
    return name if name in (*possible, PORTABLE) else _checked_in_this_process.get(file)


def store_dot_instructions(device: Device, name: str) -> None:
    file = _cache_file(device)
    _checked_in_this_process[file] = name
    write_checked(file, name.encode())


def stored_bf16_speed(device: Device) -> float | None:
    """Return `DeviceFindings.bf16_speed`, or None if this device has not been checked."""
    if not takes_x86_assembly(device):
        return 0.0
    file = _cache_file(device).with_suffix(".bf16")
    text = read_checked(file).decode() or _checked_in_this_process.get(file)
    return float(text) if text else None


def store_bf16_speed(device: Device, speed: float) -> None:
    file = _cache_file(device).with_suffix(".bf16")
    _checked_in_this_process[file] = str(speed)
    write_checked(file, str(speed).encode())


def takes_x86_assembly(device: Device) -> bool:
    """Say whether the device is an x86 CPU with AVX2 or more, whose driver compiles assembly."""
    accepts_assembly = device.platform.startswith(POCL)  # Intel's compiler does not.
    wide_enough = device.vector_width >= _AVX2_FLOATS
    return uses_cpu_kernels(device) and accepts_assembly and is_x86(device) and wide_enough


def _cache_file(device: Device) -> Path:
    identity = device.key, device.driver, device.version, possible_dot_instructions(device)
    texts = [sources.kernel_text(name) for name in _FILES_WITH_INSTRUCTIONS]
    return cache_file("drivers", (identity, texts), ".dots")
