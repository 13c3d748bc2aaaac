"""Run `bootstrap.py ARGS` in Windows' Python, under wine, on a copy of this checkout.

  python3 -m tests.windows.wine test [ARGS]     the test suite, less what is POSIX by nature
  python3 -m tests.windows.wine start [ARGS]    the window, or a command

It needs Debian on x86-64 and micromamba, and installs nothing outside one folder, which WINE_HOME
moves. wine and MinGW come from Debian's sid, Python from conda-forge, and the rest from PyPI.
"""

import os
import shlex
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path, PureWindowsPath

from tests import debian

ROOT = Path(__file__).parents[2]
HOME = Path(os.environ.get("WINE_HOME") or Path.home() / ".cache" / "layerscope-wine").absolute()
WINE = HOME / "wine" / debian.LIBRARIES / "wine"
MINGW = HOME / "mingw/usr/bin/x86_64-w64-mingw32-gcc-win32"
PREFIX = HOME / "prefix"
SYSTEM = PREFIX / "drive_c/windows/system32"
PYTHON = PureWindowsPath(r"C:\Program Files\Python\python.exe")
CHECKOUT = PureWindowsPath(r"C:\Zoë's projects\layerscope")
"""Every test meets a space, an apostrophe and a letter that is not ASCII in its path."""

_FROM_THIS_MACHINE = ("PYTHONPATH", "PYTHONHOME", "PYOPENCL_CTX", "XDG_CACHE_HOME", "TMPDIR")
"""Variables that would mislead a Windows program."""
_REGISTER_DRIVER = """
import winreg
from engine.devices.discovery import installed, registry
key = winreg.CreateKey(winreg.HKEY_LOCAL_MACHINE, registry.VENDORS_KEY)
winreg.SetValueEx(key, installed.cpu_extra()[0], 0, winreg.REG_DWORD, 0)
"""
_ICU_FUNCTIONS = """UCNV_FROM_U_CALLBACK_SUBSTITUTE UCNV_TO_U_CALLBACK_SUBSTITUTE ucnv_close
    ucnv_cbFromUWriteUChars ucnv_cbToUWriteUChars ucnv_countAvailable ucnv_fromUCountPending
    ucnv_fromUnicode ucnv_getAvailableName ucnv_getFromUCallBack ucnv_getMaxCharSize ucnv_getName
    ucnv_getStandardName ucnv_getToUCallBack ucnv_open ucnv_reset ucnv_setFromUCallBack
    ucnv_setToUCallBack ucnv_toUCountPending ucnv_toUnicode"""
_COLOUR_FUNCTIONS = """CloseColorProfile GetColorProfileFromHandle OpenColorProfileW
    WcsCreateIccProfile"""


def main(arguments):
    set_up()
    copy_checkout()
    with first_time("driver") as is_needed:
        if is_needed:
            install_driver()
    if arguments[:1] == ["test"]:  # Some tests change the registry, so they run one at a time.
        arguments.insert(1, "-n0")
    return bootstrap(*arguments)


def bootstrap(*arguments, **options):
    return run(PYTHON, r"packaging\bootstrap.py", *arguments, cwd=on_linux(CHECKOUT), **options)


def set_up():
    with first_time("wine") as is_needed:
        if is_needed:
            unpack_wine()
    with first_time("mingw") as is_needed:
        if is_needed:
            unpack_mingw()
    with first_time("prefix") as is_needed:
        if is_needed:
            run("wineboot", "--init", check=True)
            (SYSTEM / "opencl.dll").unlink()  # Like a Windows that has no graphics driver.
            install_python()
            install_stubs()
            add_drives()


@contextmanager
def first_time(step):
    done = HOME / f"{step}.done"
    yield not done.exists()
    done.touch()


def unpack_wine():
    root = debian.unpacked(HOME / "wine", "amd64", ["wine64", "patchelf"])
    debian.bind_to_own_libraries(root, [WINE / "wine", WINE / "wineserver"])
    # Relative to itself, the server looks for its code pages one folder too deep.
    if not (root / "usr/share/wine/wine").exists():
        (root / "usr/share/wine/wine").symlink_to(".")
    # wine takes a DLL for one of its own if this text replaces the 32 bytes after the DOS header.
    zlib = bytearray((root / "usr/x86_64-w64-mingw32/lib/zlib1.dll").read_bytes())
    zlib[64:96] = b"Wine builtin DLL".ljust(32, b"\0")
    (WINE / "x86_64-windows/zlib1.dll").write_bytes(zlib)


def unpack_mingw():
    root = debian.unpacked(HOME / "mingw", "amd64", ["gcc-mingw-w64-x86-64-win32"])
    names = "gcc-win32", "as", "ld.bfd", "ar", "ranlib", "windres"
    programs = [root / f"usr/bin/x86_64-w64-mingw32-{name}" for name in names]
    for name in "cc1", "collect2":
        programs += root.glob(f"usr/lib/gcc/x86_64-w64-mingw32/*/{name}")
    for program in programs:  # They start one another, and patchelf spoils `cc1`.
        real = program.with_name(f"{program.name}.real")
        if not real.exists():
            program.rename(real)
        command = shlex.join(map(str, debian.with_own_libraries(root, real)))
        program.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
        program.chmod(0o755)


def install_python():
    folder = on_linux(PYTHON.parent)
    channel = ["--override-channels", "--channel", "conda-forge", "--platform", "win-64"]
    subprocess.run(["micromamba", "create", "-qyp", folder, *channel, "python=3.12"], check=True)
    shutil.rmtree(folder / "lib")  # It is Linux's place for packages, and would hide `Lib`.
    # NumPy needs functions that wine's own C runtime lacks.
    shutil.copy(folder / "ucrtbase.dll", SYSTEM)


def install_stubs():
    """Stand in for two DLLs of which Qt needs what wine lacks. Every function reports failure."""
    for library, names in ("icuuc", _ICU_FUNCTIONS), ("mscms", _COLOUR_FUNCTIONS):
        source = "".join(f"void *{name}(void) {{ return 0; }}\n" for name in names.split())
        command = [MINGW, "-shared", "-xc", "-", "-o", SYSTEM / f"{library}.dll"]
        subprocess.run(command, input=source, text=True, check=True)


def add_drives():
    """Add a drive D:, and the share of drive C: that every Windows has."""
    for name, folder in ("d:", "drive_d"), ("unc/localhost/c$", "drive_c"):
        link = PREFIX / "dosdevices" / name
        link.parent.mkdir(parents=True, exist_ok=True)
        link.unlink(missing_ok=True)
        (PREFIX / folder).mkdir(exist_ok=True)
        link.symlink_to(PREFIX / folder)


def install_driver():
    """Let the script install Intel's CPU runtime, and register that as its own installer would.

    Under wine everyone is an administrator, for whom the ICD loader reads only the registry.
    """
    bootstrap("install", input=b"", check=True)
    run(CHECKOUT / ".venv/Scripts/python.exe", "-c", _REGISTER_DRIVER, check=True)


def copy_checkout():
    """Copy the files that git does not ignore. The copy keeps its `.venv` and its caches."""
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    names = subprocess.check_output(listing, cwd=ROOT, text=True).split("\0")
    names = {name for name in names if (ROOT / name).is_file()}
    copy = on_linux(CHECKOUT)
    for package in "app", "engine", "tests":
        for file in (copy / package).rglob("*.*"):
            if file.suffix != ".pyc" and str(file.relative_to(copy)) not in names:
                file.unlink()
    for name in names:
        (copy / name).parent.mkdir(parents=True, exist_ok=True)
        data = (ROOT / name).read_bytes()
        if b"\0" not in data and b"\r" not in data:  # Git for Windows checks text out like this.
            data = data.replace(b"\n", b"\r\n")
        if not (copy / name).exists() or (copy / name).read_bytes() != data:
            (copy / name).write_bytes(data)
    shared = copy.parent / "shared"
    shared.unlink(missing_ok=True)
    if (ROOT.parent / "shared").exists():
        shared.symlink_to(ROOT.parent / "shared")


def on_linux(path):
    return PREFIX.joinpath("drive_c", *path.parts[1:])


def run(*command, **options):
    """Run a Windows program, and return its exit status."""
    variables = {key: value for key, value in os.environ.items() if key not in _FROM_THIS_MACHINE}
    variables |= {
        "WINEPREFIX": str(PREFIX),
        "WINEDEBUG": os.environ.get("WINEDEBUG", "-all"),
        "WINEDLLOVERRIDES": "ucrtbase=n,b;opencl,mscms=n;"
        "mscoree,mshtml,winedbg.exe,winemenubuilder.exe=",
        "LC_ALL": "C.UTF-8",  # Windows' own code pages are then 1252 and 437.
        "XDG_RUNTIME_DIR": os.environ.get("XDG_RUNTIME_DIR", str(HOME)),
        "LINUX_PYTHON": os.path.realpath(sys.executable),
        "LINUX_MINGW": str(MINGW),
    }
    return subprocess.run([WINE / "wine", *command], env=variables, **options).returncode


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
