"""Unpack the open compilers for GPUs from Debian's sid into a folder. Nothing is installed.

Debian builds Mesa's compilers for Mali and VideoCore only for Arm, so those run under qemu.
"""

import os
from pathlib import Path

from tests import debian

HOME = Path(os.environ.get("GPU_COMPILERS") or Path.home() / ".cache" / "layerscope-gpu-compilers")
_MESA = "mesa-opencl-icd", "mesa-drm-shim", "python3-minimal", "libpython3-stdlib"
_PACKAGES = {
    "mesa": ("amd64", _MESA),
    "mesa-arm": ("arm64", _MESA),
    "qemu": ("amd64", ("qemu-user",)),
    "intel": (
        "amd64",
        ("intel-ocloc", "intel-ocloc-legacy", "libigc1", "libigdfcl1", "libigc2", "libigdfcl2"),
    ),
    "amd": ("amd64", ("clang-21", "rocm-device-libs-21")),
}


def root_of(name):
    """Return the folder that holds a toolchain's `usr`, after unpacking it on the first use."""
    return debian.unpacked(HOME / name, *_PACKAGES[name])
