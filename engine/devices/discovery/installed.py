"""Find the installed drivers from files and variables alone, without loading any."""

from __future__ import annotations

import ctypes
import importlib.util
import os
import site
import sys
from dataclasses import dataclass
from pathlib import Path

from engine.devices.discovery import registry
from engine.devices.discovery.linking import search_folders
from engine.machine import LINUX, WINDOWS

SYSTEM_VENDORS = Path("/etc/OpenCL/vendors")
CPU_EXTRA = "the cpu extra"
_LONGEST_WINDOWS_PATH = 32768
_DRIVER_VARIABLE_PREFIXES = (
    "OCL_", "OPENCL_", "LD_PRELOAD", "RUSTICL_", "POCL_", "OCLGRIND_", "CL_CONFIG_", "ZE_", "HSA_",
    "ROCR_", "GPU_DEVICE_", "CUDA_VISIBLE_",
)  # fmt: skip
_SET_BY_US = ("POCL_AFFINITY", "POCL_WORK_GROUP_SPECIALIZATION")
"""Opening PoCL sets these variables, so they must not count as a change of environment."""


@dataclass(frozen=True)
class Library:
    """A driver's library."""

    library: str
    """A path, or a name for the dynamic linker to find. Empty for all that the system offers."""
    origin: str
    """The ICD file, the registry key or the setting that names it."""

    @property
    def name(self) -> str:
        """What to call the driver in a message."""
        return self.library or self.origin


SYSTEM_LOADER = Library("", "the system's OpenCL")
"""OpenCL.dll on Windows and Apple's framework on macOS, which load all of the system's drivers."""

chosen_on_board: list[Library] = []
"""In an agent on a board, the library that the user named. It replaces all others."""
found_on_board: list[Library] = []
"""In an agent on a board, the vendors' libraries that no ICD file names."""


def installed() -> list[Library]:
    """Return each driver once, with those of the system before those that pip installed."""
    if chosen_on_board:
        return chosen_on_board
    if preloaded():
        return [Library("", "the OpenCL library in LD_PRELOAD")]
    if "LAYERSCOPE_DRIVERS" in os.environ:
        drivers = _named_in("LAYERSCOPE_DRIVERS")
    else:
        drivers = of_the_system()
        drivers += _named_in("OCL_ICD_FILENAMES") + found_on_board + _in_pyopencl_wheel()
        drivers += [Library(library, CPU_EXTRA) for library in cpu_extra()]
    return _unique(drivers)


def of_the_system() -> list[Library]:
    """Return the drivers that an ICD loader loads unless it is told otherwise."""
    if LINUX:
        return _from_icd_files()
    if not WINDOWS:
        return [SYSTEM_LOADER]
    entries = registry.registrations()
    drivers = [Library(entry.library, entry.key) for entry in entries if entry.is_enabled]
    # The loader also finds drivers that the Microsoft Store installed, which have no key.
    if os.path.isfile(registry.system_folder() / "OpenCL.dll"):
        drivers.append(SYSTEM_LOADER)
    return _unique(drivers)


def icd_files() -> list[Path]:
    """Return the files that name drivers, by the rules of the ocl-icd loader."""
    folder = Path(os.environ.get("OPENCL_VENDOR_PATH") or SYSTEM_VENDORS)
    vendors = os.environ.get("OCL_ICD_VENDORS")
    if vendors and vendors.endswith(".icd"):
        return [folder / vendors if os.path.exists(folder / vendors) else Path(vendors)]
    folders = [Path(vendors or folder)]
    if not vendors and Path(sys.prefix, "conda-meta").exists():
        folders.append(Path(sys.prefix, "etc/OpenCL/vendors"))
    return [file for folder in folders for file in icd_files_in(folder)]


def icd_files_in(folder: Path) -> list[Path]:
    """Return the ICD files in a folder, which need not exist."""
    try:
        return sorted(folder.glob("*.icd"))
    except OSError:
        return []


def read_icd(file: Path) -> str:
    """Return the library that an ICD file names, or nothing if it is empty or cannot be read."""
    try:
        library = file.read_text(encoding="utf-8-sig").strip().partition("\n")[0].strip()
    except (OSError, UnicodeError):
        return ""
    return library if library.isprintable() else ""


def cpu_extra() -> list[str]:
    """Return Intel's CPU runtime, if pip has installed it. Its own ICD file names a wrong path."""
    name = "Library/bin/intelocl64.dll" if WINDOWS else "lib/libintelocl.so"
    prefixes = [sys.prefix, site.getuserbase()] if site.ENABLE_USER_SITE else [sys.prefix]
    found = [Path(prefix, name) for prefix in prefixes if Path(prefix, name).exists()]
    return [str(Path(_ascii_name(path.parent), path.name)) for path in found[:1]]


def _ascii_name(folder: Path) -> str:
    """Return Windows' short name for a folder whose own is not ASCII, if the disk keeps one.

    Under any other name, Intel's runtime lists its device but cannot open it.
    """
    if sys.platform == "win32" and not str(folder).isascii():
        short = ctypes.create_unicode_buffer(_LONGEST_WINDOWS_PATH)
        if ctypes.windll.kernel32.GetShortPathNameW(str(folder), short, len(short)):
            return short.value
    return str(folder)


def preloaded() -> bool:
    """Return whether LD_PRELOAD puts an OpenCL library, such as Oclgrind's, before all others."""
    return bool(os.environ.get("LD_PRELOAD")) and hasattr(ctypes.CDLL(None), "clGetPlatformIDs")


def variables(*more_prefixes: str) -> dict[str, str]:
    """Return the environment variables that affect drivers, or that begin with `more_prefixes`."""
    prefixes = (*_DRIVER_VARIABLE_PREFIXES, *more_prefixes)
    names = sorted(name for name in os.environ if name.startswith(prefixes))
    found = {name: os.environ[name] for name in names if name not in _SET_BY_US}
    if search_folders():
        found["LD_LIBRARY_PATH"] = ":".join(map(str, search_folders()))
    return found


def _unique(drivers: list[Library]) -> list[Library]:
    unique: dict[str, Library] = {}
    for driver in drivers:
        is_path = Path(driver.library).name != driver.library
        unique.setdefault(os.path.realpath(driver.library) if is_path else driver.library, driver)
    return list(unique.values())


def _from_icd_files() -> list[Library]:
    drivers = [Library(read_icd(file), str(file)) for file in icd_files() if read_icd(file)]
    vendors = os.environ.get("OCL_ICD_VENDORS", "")
    if not vendors.endswith(".icd") and not os.path.isdir(vendors):  # Then it names a library.
        drivers += _named_in("OCL_ICD_VENDORS")
    return drivers


def _in_pyopencl_wheel() -> list[Library]:
    """Return the drivers that extras such as `pyopencl[pocl]` put beside pyopencl's own loader."""
    package = importlib.util.find_spec("pyopencl")
    if package is None or package.origin is None:
        return []
    folder = Path(package.origin).with_name(".libs")
    files = [file for file in icd_files_in(folder) if read_icd(file)]
    return [Library(str(folder / read_icd(file)), str(file)) for file in files]


def _named_in(variable: str) -> list[Library]:
    libraries = os.environ.get(variable, "").split(os.pathsep)
    return [Library(library, variable) for library in libraries if library]
