"""Explain why a driver's library does not open, and find Linux's drivers without an ICD file."""

from __future__ import annotations

import mmap
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from engine.devices.discovery import linking
from engine.devices.discovery.installed import CPU_EXTRA, SYSTEM_VENDORS, icd_files_in, read_icd
from engine.devices.discovery.probe import Probe
from engine.devices.doctor import windows
from engine.devices.doctor.checks import Check, how_to_remove
from engine.machine import LINUX, WINDOWS

VENDOR_FOLDERS = (
    "/usr/lib", "/usr/lib64", "/usr/lib/*-linux-gnu*", "/usr/lib/*-linux-gnu*/mali",
    "/usr/lib/*-linux-gnu*/intel-opencl", "/usr/local/lib", "/usr/local/nvidia/lib64",
    "/opt/rocm*/lib", "/vendor/lib64", "/vendor/lib64/egl", "/system/vendor/lib64",
)  # fmt: skip
_DRIVER_NAME = re.compile(
    r"lib(OpenCL|[Mm]ali.*|GLES_mali|PVROCL|VivanteOpenCL|nvidia-opencl|amdocl64|igdrcl|pocl"
    r"|RusticlOpenCL)\.so[.\d]*"
)


def why_not_opened(probe: Probe) -> Check:
    """Return the real cause behind the dynamic linker's message, which is often misleading."""
    details = ""
    if LINUX:
        message, fix, details = _cause_on_linux(probe)
    elif WINDOWS:
        message, fix = windows.cause(probe)
    else:  # The message of macOS's linker names the cause.
        message, fix = "fails to open.", f"Reinstall the driver. {how_to_remove(probe.driver)}"
    if probe.driver.origin == CPU_EXTRA:
        fix = "Run `pip install --force-reinstall intel-opencl-rt intel-cmplr-lib-rt`."
    output = "\n".join(filter(None, [probe.load_error, probe.output, details]))
    return Check("error", "Driver", f"{probe.driver.name} {message}", fix, output)


def _cause_on_linux(probe: Probe) -> tuple[str, str, str]:
    """Return what is wrong with the library, the fix, and any output of ldd."""
    origin = probe.driver.origin
    reinstall = f"Reinstall the driver, or correct or remove it in {origin}."
    path = linking.locate(probe.driver.library)
    if path is None:
        elsewhere = _find(Path(probe.driver.library).name)
        if elsewhere:
            reinstall = f"There is one at {elsewhere}. Put that path in {origin}."
        return f"is named in {origin}, but does not exist.", reinstall, ""
    if not os.access(path, os.R_OK):
        return "exists, but you may not read it.", f"Run `sudo chmod a+r {path}`.", ""
    built_for = linking.architecture(path)
    wanted = linking.own_architecture()
    if not built_for:
        return "exists, but is not a shared library.", reinstall, ""
    if built_for != wanted:
        message = f"has the wrong architecture: it is for {built_for}, and Python for {wanted}."
        return message, f"Install the driver's {wanted} build.", ""
    missing, ldd_output = linking.missing_dependencies(path)
    if missing:
        fix = f"Install the package that holds it: `apt-file search {missing[0]}` names it."
        elsewhere = _find(missing[0], path.parent)
        if elsewhere:
            fix = f"There is one at {elsewhere}. Add {elsewhere.parent} to LD_LIBRARY_PATH."
            built_for = linking.architecture(elsewhere)
            if built_for != wanted:
                fix = f"{elsewhere} is for {built_for or 'no machine'}. Install a {wanted} build."
        return f"needs {', '.join(missing)}, which cannot be found.", fix, ldd_output
    if "is not an OpenCL driver" in probe.load_error:
        return "opens, but is not an OpenCL driver.", reinstall, ""
    if re.search("undefined symbol|version .* not found", probe.load_error):
        fix = (
            "A library that it needs is of another version. Look for an old copy in "
            "LD_LIBRARY_PATH or in a conda environment, or install a driver built for this system."
        )
        return "is there with all that it needs, yet the versions do not fit.", fix, ldd_output
    return f"is there, but fails to open: {probe.load_error}.", reinstall, ldd_output


def unregistered_driver_checks(probes: Sequence[Probe]) -> Iterator[Check]:
    """Yield a finding for each driver that is on the disk but was not probed."""
    used = [name for probe in probes for name in (probe.driver.library, *probe.files)]
    for path in unregistered_drivers(used):
        fix = f"Name it with OCL_ICD_FILENAMES={path}."
        if _contains(path, b"clIcdGetPlatformIDsKHR"):
            icd = SYSTEM_VENDORS / f"{path.name.partition('.')[0][3:]}.icd"
            fix = (
                f"Try it with OCL_ICD_FILENAMES={path}. To keep it, run "
                f"`sudo mkdir -p {icd.parent} && echo {path} | sudo tee {icd}`."
            )
        message = f"{path} is a vendor's OpenCL library, but no ICD file in use names it."
        yield Check("warning", "Driver", message, fix)


def unregistered_drivers(used: Sequence[str]) -> Iterator[Path]:
    """Yield the drivers on the disk that are not `used` and that no ICD file names."""
    # A variable may hide the system's drivers, which another finding reports.
    hidden = map(read_icd, icd_files_in(SYSTEM_VENDORS))
    seen = {path.resolve() for path in map(linking.locate, [*used, *hidden]) if path}
    seen |= {path.resolve() for path in _library_files() if path.name in used}
    for path in _library_files():
        if not _DRIVER_NAME.fullmatch(path.name):
            continue
        real = Path(os.path.realpath(path))
        if real in seen:
            continue
        seen.add(real)
        if linking.architecture(path) != linking.own_architecture():
            continue
        if _contains(path, b"OCL_ICD_VENDORS") or _contains(path, b"/etc/OpenCL/vendors"):
            continue  # It is a loader.
        if _contains(path, b"clIcdGetPlatformIDsKHR") or _contains(path, b"clGetPlatformIDs"):
            yield path


def _library_files(*first: Path) -> list[Path]:
    """Return the libraries in the `first` folders and in all usual places."""
    usual = [folder for pattern in VENDOR_FOLDERS for folder in Path("/").glob(pattern[1:])]
    files = []
    for folder in [*first, *linking.search_folders(), *usual]:
        with suppress(OSError):
            files += sorted(folder.glob("*.so*"))
    return files + linking.known_libraries()


def _find(name: str, *first: Path) -> Path | None:
    files = _library_files(*first)
    return next((path for path in files if path.name == name and os.path.isfile(path)), None)


def _contains(path: Path, text: bytes) -> bool:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return content.find(text) >= 0
