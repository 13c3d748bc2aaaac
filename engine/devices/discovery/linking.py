"""Look at Linux's shared libraries without loading them."""

from __future__ import annotations

import os
import re
import subprocess
from contextlib import suppress
from pathlib import Path

from engine.machine import LINUX

_MACHINES = {3: "x86", 8: "MIPS", 21: "PowerPC", 40: "Arm", 62: "x86-64", 183: "Arm", 243: "RISC-V"}


def search_folders() -> list[Path]:
    """The user's LD_LIBRARY_PATH, less the folder that importing OpenCV adds to it."""
    parts = os.environ.get("LD_LIBRARY_PATH", "").split(":")
    return [Path(part) for part in parts if part and "/cv2/../" not in part]


def known_libraries() -> list[Path]:
    """The libraries in the dynamic linker's cache."""
    return [Path(path) for path in re.findall(r" => (/.*)", _output("/sbin/ldconfig", "-p"))]


def mapped() -> set[str]:
    """The libraries in this process. Kernels that a driver built have other names."""
    if not LINUX:
        return set()
    lines = os.fsdecode(Path("/proc/self/maps").read_bytes()).splitlines()
    paths = {line.split(maxsplit=5)[-1] for line in lines}
    return {path for path in paths if Path(path).match("lib*.so*")}


def locate(library: str) -> Path | None:
    """The file that the dynamic linker would open, or else one of that name that it rejects."""
    places = [Path(library)]
    if "/" not in library:
        places = [folder / library for folder in search_folders()]
        places += [path for path in known_libraries() if path.name == library]
    present = [path for path in places if os.path.isfile(path)]
    return min(present, key=lambda path: architecture(path) != own_architecture(), default=None)


def architecture(path: Path) -> str:
    """As in "64-bit Arm". Empty if the file is no ELF file or cannot be read."""
    with suppress(OSError), path.open("rb") as file:
        header = file.read(20)
        if len(header) == 20 and header.startswith(b"\x7fELF"):
            machine = int.from_bytes(header[18:], "little" if header[5] == 1 else "big")
            return f"{32 * header[4]}-bit {_MACHINES.get(machine, f'machine type {machine}')}"
    return ""


def own_architecture() -> str:
    return architecture(Path("/proc/self/exe"))


def dependencies(path: Path) -> tuple[list[str], str]:
    """The libraries that it needs and the linker cannot find, and the linker's whole account."""
    account = _output("ldd", str(path.absolute()))
    return list(dict.fromkeys(re.findall(r"(\S+) => not found", account))), account


def _output(*command: str) -> str:
    with suppress(OSError, subprocess.TimeoutExpired):
        done = subprocess.run(command, capture_output=True, timeout=20)
        return os.fsdecode(done.stdout + done.stderr).strip()
    return ""
