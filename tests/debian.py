"""Unpack programs from Debian's sid into a folder, and run them there. Nothing is installed."""

import shutil
import subprocess
import tempfile
from pathlib import Path

LIBRARIES = "usr/lib/x86_64-linux-gnu"
LINKER = f"{LIBRARIES}/ld-linux-x86-64.so.2"
_KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"


def unpacked(root, architecture, packages):
    """Return `root`, which holds the packages' `usr`, after filling it on the first use."""
    if not root.exists():
        root.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=root.parent) as scratch:
            draft = Path(scratch, "root")
            for package in _download(architecture, packages, Path(scratch)):
                subprocess.run(["dpkg-deb", "--extract", package, draft], check=True)
            if not (draft / "lib").exists():
                (draft / "lib").symlink_to("usr/lib")
            shutil.move(draft, root)
    return root


def with_own_libraries(root, program, preload=None):
    """Return the command that runs one of sid's x86 programs with sid's C library."""
    command = [root / LINKER, "--library-path", root / LIBRARIES]
    if preload:
        command += ["--preload", root / LIBRARIES / preload]
    return [*command, program]


def bind_to_own_libraries(root, programs):
    """Make programs use sid's C library whoever starts them, as some start one another.

    The folder must hold the package `patchelf`.
    """
    patchelf = with_own_libraries(root, root / "usr/bin/patchelf")
    for program in programs:
        for change in (
            ["--set-interpreter", root / LINKER],
            ["--force-rpath", "--set-rpath", root / LIBRARIES],
        ):
            subprocess.run([*patchelf, *change, program], check=True)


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
