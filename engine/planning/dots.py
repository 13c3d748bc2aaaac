"""Which instructions multiply 8-bit numbers on a device: those to try, and the one that passed."""

from pathlib import Path

from engine.devices import POCL, Device
from engine.kernels import sources
from engine.kernels.target import PORTABLE, is_nvidia, is_x86, takes_vectors
from engine.storage import cache_file, read_checked, write_checked

_EXTENSIONS = {
    "cl_qcom_dot_product8": "qualcomm",
    "cl_arm_integer_dot_product_accumulate_int8": "arm",
    "cl_arm_integer_dot_product_int8": "arm_plain",
    "cl_khr_integer_dot_product": "khronos",
}
_passed: dict[Path, str] = {}
"""Also where the cache cannot be written."""


def to_try(device: Device) -> list[str]:
    """The fastest first. integer/dots.cl has them by these names."""
    if takes_vectors(device):
        assembles = device.platform.startswith(POCL)  # Intel's compiler takes no assembly.
        return ["vnni", "avx2"] * (assembles and is_x86(device) and device.vector_width >= 8)
    if is_nvidia(device):
        return ["mma", "dp4a"]
    return [name for extension, name in _EXTENSIONS.items() if extension in device.extensions]


def stored_dots(device: Device) -> str | None:
    """None if none has been checked on this device and driver."""
    if not (options := to_try(device)):
        return PORTABLE
    name = read_checked(file := _file(device)).decode()
    return name if name in (*options, PORTABLE) else _passed.get(file)


def store_dots(device: Device, name: str) -> None:
    _passed[file := _file(device)] = name
    write_checked(file, name.encode())


def _file(device: Device) -> Path:
    identity = device.key, device.driver, device.version, to_try(device)
    return cache_file(
        "drivers", (identity, [*map(sources.kernel_text, ("dots", "tile_x86", "ptx"))]), ".dots"
    )
