"""Which drivers are installed, learned from files alone."""

from __future__ import annotations

import ctypes
import os
import site
import sys
from dataclasses import dataclass
from pathlib import Path

from engine.devices.discovery.linking import search_folders
from engine.machine import LINUX

SYSTEM_VENDORS = Path("/etc/OpenCL/vendors")
CPU_EXTRA = "the cpu extra"
_SPEED_ONLY = ("POCL_AFFINITY", "POCL_WORK_GROUP_SPECIALIZATION")
"""Opening PoCL sets these, so they must not count as a change of environment."""
_VARIABLES = (
    "OCL_", "OPENCL_", "LD_PRELOAD", "RUSTICL_", "POCL_", "OCLGRIND_", "CL_CONFIG_", "ZE_", "HSA_",
    "ROCR_", "GPU_DEVICE_", "CUDA_VISIBLE_", "LAYERSCOPE_PROBE_",
)  # fmt: skip


@dataclass(frozen=True)
class Library:
    """A driver's library."""

    library: str
    """A path, or a name for the dynamic linker to find. Empty for all that the system offers."""
    origin: str
    """The ICD file or the setting that names it."""

    @property
    def name(self) -> str:
        return self.library or self.origin


named: list[Library] = []
"""On a board: the user's choice, in place of all others."""
found: list[Library] = []
"""On a board: vendors' libraries that no ICD file names."""


def installed() -> list[Library]:
    """Each driver once, those of the system before the `cpu` extra's."""
    if named:
        return named
    if preloaded():
        return [Library("", "the OpenCL library in LD_PRELOAD")]
    if "LAYERSCOPE_DRIVERS" in os.environ:
        drivers = _named_in("LAYERSCOPE_DRIVERS")
    elif not LINUX:
        drivers = [Library("", "the system's OpenCL"), *_named_in("OCL_ICD_FILENAMES")]
        drivers += [Library(library, CPU_EXTRA) for library in cpu_extra()]
    else:
        drivers = [Library(read_icd(file), str(file)) for file in icd_files() if read_icd(file)]
        vendors = os.environ.get("OCL_ICD_VENDORS", "")
        if vendors and not vendors.endswith(".icd") and not os.path.isdir(vendors):
            drivers += _named_in("OCL_ICD_VENDORS")
        drivers += _named_in("OCL_ICD_FILENAMES") + found
        drivers += [Library(library, CPU_EXTRA) for library in cpu_extra()]
    unique: dict[str, Library] = {}
    for driver in drivers:
        is_path = os.sep in driver.library
        unique.setdefault(os.path.realpath(driver.library) if is_path else driver.library, driver)
    return list(unique.values())


def icd_files() -> list[Path]:
    """The files that name drivers, by the rules of the ocl-icd loader."""
    folder = Path(os.environ.get("OPENCL_VENDOR_PATH") or SYSTEM_VENDORS)
    vendors = os.environ.get("OCL_ICD_VENDORS")
    if vendors and vendors.endswith(".icd"):
        return [folder / vendors if os.path.exists(folder / vendors) else Path(vendors)]
    folders = [Path(vendors or folder)]
    if not vendors and Path(sys.prefix, "conda-meta").exists():
        folders.append(Path(sys.prefix, "etc/OpenCL/vendors"))
    return [file for folder in folders for file in icd_files_in(folder)]


def icd_files_in(folder: Path) -> list[Path]:
    try:
        return sorted(folder.glob("*.icd"))
    except OSError:
        return []


def read_icd(file: Path) -> str:
    """The library that the file names, or nothing if it is empty or cannot be read."""
    try:
        library = file.read_text(encoding="utf-8-sig").strip().partition("\n")[0].strip()
    except (OSError, UnicodeError):
        return ""
    return library if library.isprintable() else ""


def cpu_extra() -> list[str]:
    """Intel's CPU runtime, if pip has installed it. Its own ICD file names a wrong path."""
    name = "Library/bin/intelocl64.dll" if sys.platform == "win32" else "lib/libintelocl.so"
    prefixes = [sys.prefix, site.getuserbase()] if site.ENABLE_USER_SITE else [sys.prefix]
    return [str(Path(prefix, name)) for prefix in prefixes if Path(prefix, name).exists()][:1]


def preloaded() -> bool:
    """Whether a library such as Oclgrind's or a board vendor's has been put before all others."""
    return bool(os.environ.get("LD_PRELOAD")) and hasattr(ctypes.CDLL(None), "clGetPlatformIDs")


def variables(*more: str) -> dict[str, str]:
    """The environment's variables that change what a driver does, and any `more`."""
    names = sorted(name for name in os.environ if name.startswith((*_VARIABLES, *more)))
    found = {name: os.environ[name] for name in names if name not in _SPEED_ONLY}
    if folders := search_folders():
        found["LD_LIBRARY_PATH"] = ":".join(map(str, folders))
    return found


def _named_in(variable: str) -> list[Library]:
    libraries = os.environ.get(variable, "").split(os.pathsep)
    return [Library(library, variable) for library in libraries if library]
