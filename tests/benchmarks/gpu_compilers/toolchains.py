"""Unpack the open compilers for GPUs from Debian's sid into a folder. Nothing is installed.

Debian builds Mesa's compilers for Mali and VideoCore only for Arm, so those run under qemu.
"""

import os
import shutil
import subprocess
import tempfile
from functools import cache
from pathlib import Path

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
_KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"


@cache
def root_of(name):
    """Return the folder that holds a toolchain's `usr`, after unpacking it on the first use."""
    root = HOME / name
    if not root.exists():
        HOME.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=HOME) as scratch:
            unpacked = Path(scratch, "root")
            for package in _download(*_PACKAGES[name], Path(scratch)):
                subprocess.run(["dpkg-deb", "--extract", package, unpacked], check=True)
            if not (unpacked / "lib").exists():
                (unpacked / "lib").symlink_to("usr/lib")
            shutil.move(unpacked, root)
    return root


def with_own_libraries(root, program, preload=None):
    """Return the command that runs one of sid's x86 programs with sid's C library."""
    libraries = root / "usr/lib/x86_64-linux-gnu"
    command = [libraries / "ld-linux-x86-64.so.2", "--library-path", libraries]
    if preload:
        command += ["--preload", libraries / preload]
    return [*command, program]


def _download(architecture, packages, scratch):
    """Fetch packages and all that they depend on, from the mirror that this machine uses."""
    query = ["apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI)"]
    mirrors = subprocess.check_output(query, text=True).split()
    mirror = next(uri for uri in mirrors if uri.rstrip("/").endswith("/debian"))
    for folder in "lists/partial", "archives/partial", "empty":
        (scratch / folder).mkdir(parents=True)
    (scratch / "status").touch()
    (scratch / "sid.list").write_text(f"deb [signed-by={_KEYRING}] {mirror} sid main\n")
    (scratch / "apt.conf").write_text(f"""
        Dir::Etc {{ SourceList "{scratch}/sid.list"; SourceParts "{scratch}/empty"; }};
        Dir::State {{ Lists "{scratch}/lists"; status "{scratch}/status"; }};
        Dir::Cache "{scratch}";
        #clear APT::Architectures;
        APT {{ Architecture "{architecture}"; Install-Recommends "false"; Sandbox::User "root"; }};
        Acquire::Languages "none";
    """)
    apt = ["apt-get", "-qq", "--config-file", scratch / "apt.conf"]
    subprocess.run([*apt, "update"], check=True)
    subprocess.run([*apt, "install", "--download-only", *packages], check=True)
    return sorted((scratch / "archives").glob("*.deb"))
