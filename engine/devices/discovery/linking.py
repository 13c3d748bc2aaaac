"""Inspect Linux's shared libraries without loading them."""

from __future__ import annotations

import os
import re
import subprocess
from contextlib import suppress
from pathlib import Path

from engine.machine import LINUX

_MACHINES = {3: "x86", 8: "MIPS", 21: "PowerPC", 40: "Arm", 62: "x86-64", 183: "Arm", 243: "RISC-V"}
"""Processor families by the `e_machine` field of an ELF header."""


def search_folders() -> list[Path]:
    """Return the folders in LD_LIBRARY_PATH, except the one that importing OpenCV adds."""
    parts = os.environ.get("LD_LIBRARY_PATH", "").split(":")
    return [Path(part) for part in parts if part and "/cv2/../" not in part]


def known_libraries() -> list[Path]:
    """Return the libraries in the dynamic linker's cache."""
    return [Path(path) for path in re.findall(r" => (/.*)", _output("/sbin/ldconfig", "-p"))]


def loaded_libraries() -> set[str]:
    """Return the libraries that this process has loaded, but not kernels that a driver built."""
    if not LINUX:
        return set()
    lines = os.fsdecode(Path("/proc/self/maps").read_bytes()).splitlines()
    paths = {line.split(maxsplit=5)[-1] for line in lines}
    return {path for path in paths if Path(path).match("lib*.so*")}


def locate(library: str) -> Path | None:
    """Return the file that the dynamic linker would open, or else one that it would reject."""
    candidates = [Path(library)]
    if "/" not in library:
        candidates = [folder / library for folder in search_folders()]
        candidates += [path for path in known_libraries() if path.name == library]
    present = [path for path in candidates if os.path.isfile(path)]
    return min(present, key=lambda path: architecture(path) != own_architecture(), default=None)


def architecture(path: Path) -> str:
    """Return what an ELF file was built for, such as "64-bit Arm", or nothing for other files."""
    with suppress(OSError), path.open("rb") as file:
        header = file.read(20)
        if len(header) == 20 and header.startswith(b"\x7fELF"):
            machine = int.from_bytes(header[18:], "little" if header[5] == 1 else "big")
            family = _MACHINES.get(machine, f"machine type {machine}")
            return f"{32 * header[4]}-bit {family}"
    return ""


def own_architecture() -> str:
    """Return what this Python was built for."""
    return architecture(Path("/proc/self/exe"))


def missing_dependencies(path: Path) -> tuple[list[str], str]:
    """Return the libraries that a library needs and that cannot be found, and the output of ldd."""
    report = _output("ldd", str(path.absolute()))
    return list(dict.fromkeys(re.findall(r"(\S+) => not found", report))), report


def _output(*command: str) -> str:
    with suppress(OSError, subprocess.TimeoutExpired):
        done = subprocess.run(command, capture_output=True, timeout=20)
        return os.fsdecode(done.stdout + done.stderr).strip()
    return ""
