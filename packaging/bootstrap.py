#!/usr/bin/env python3
"""Set Layerscope up in this checkout's .venv, with nothing but Python, and run it.

  bootstrap.py start [ARGS]      run `layerscope [ARGS]`
  bootstrap.py headless ARGS     the same, installing neither Qt nor system packages
  bootstrap.py test [ARGS]       run the tests; ARGS go to pytest
  bootstrap.py install [EXTRA]   only install, with extras: cpu, test, lint, bench, bundle
  bootstrap.py desktop           add Layerscope to a Linux desktop's menu

Standard output is left to the program that is run.
"""

import ctypes
import os
import platform
import re
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

if sys.version_info < (3, 11):  # noqa: UP036
    sys.exit(f"Layerscope needs Python 3.11 or newer, and this is {platform.python_version()}.")

ROOT = Path(__file__).resolve().parents[1]
CONSTRAINTS = ROOT / "packaging" / "constraints.txt"
VENV = ROOT / ".venv"
PROGRAMS = VENV / ("Scripts" if os.name == "nt" else "bin")
PYTHON = PROGRAMS / ("python.exe" if os.name == "nt" else "python")

ACTIONS = ("start", "headless", "test", "install", "desktop")
WINDOW_REQUIREMENTS = ("pyqtgraph", "pyside6", "qtawesome")
QT_LIBRARIES = {
    "libEGL.so.1": "libegl1",
    "libGL.so.1": "libgl1",
    "libX11-xcb.so.1": "libx11-xcb1",
    "libdbus-1.so.3": "libdbus-1-3",
    "libfontconfig.so.1": "libfontconfig1",
    "libglib-2.0.so.0": "libglib2.0-0",
    "libwayland-client.so.0": "libwayland-client0",
    "libwayland-cursor.so.0": "libwayland-cursor0",
    "libxcb-cursor.so.0": "libxcb-cursor0",
    "libxcb-icccm.so.4": "libxcb-icccm4",
    "libxcb-image.so.0": "libxcb-image0",
    "libxcb-keysyms.so.1": "libxcb-keysyms1",
    "libxcb-randr.so.0": "libxcb-randr0",
    "libxcb-render-util.so.0": "libxcb-render-util0",
    "libxcb-shape.so.0": "libxcb-shape0",
    "libxcb-sync.so.1": "libxcb-sync1",
    "libxcb-xfixes.so.0": "libxcb-xfixes0",
    "libxcb-xkb.so.1": "libxcb-xkb1",
    "libxkbcommon-x11.so.0": "libxkbcommon-x11-0",
}
"""The libraries that Qt's wheels need on Linux, with the Debian package of each."""
FONT_PACKAGE = "fonts-dejavu-core"
FONT_FOLDERS = ("/usr/share/fonts", "/usr/local/share/fonts", "~/.local/share/fonts")

OTHER_DRIVERS = {
    "win32": "Install the graphics driver from the website of your GPU's maker.",
    "darwin": "`bootstrap.py start doctor` says what to do.",
}.get(
    sys.platform,
    "Install your GPU's OpenCL driver, or PoCL for the CPU: `sudo apt install pocl-opencl-icd`.",
)

NO_DEVICE = 3
DEVICE_CHECK = f"""
from engine.devices import discover
raise SystemExit(0 if any(device.usable for device in discover()) else {NO_DEVICE})
"""


def main(arguments: list[str]) -> None:
    action, *rest = arguments or [""]
    if action not in ACTIONS:
        say(__doc__, prefix="")
        sys.exit(0 if action in ("-h", "--help") else 2)
    if action == "headless" and not rest:
        stop("Name a command, as in `bootstrap.py headless devices`.")
    if action == "desktop" and sys.platform in ("darwin", "win32"):
        stop("`desktop` writes a Linux menu entry. Here, use `bootstrap.py start`.")
    with installation_lock():
        set_up(action != "headless", {"test": ["test"], "install": rest}.get(action, []))
    if action in ("start", "headless"):
        exec_command(PROGRAMS / "layerscope", *rest)
    elif action == "test":
        os.chdir(ROOT)
        exec_command(
            PYTHON, "-m", "pytest", "-nlogical", "--maxprocesses=4", "--dist=worksteal", *rest
        )
    elif action == "desktop":
        add_to_menu()


def set_up(window: bool, extras: list[str]) -> None:
    import tomllib

    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    optional = project["optional-dependencies"]
    if not set(extras) <= set(optional):
        stop(f"The extras are {', '.join(optional)}, not {', '.join(extras)}.")
    make_environment(may_use_apt=window)
    wanted = [r for r in project["dependencies"] if window or not r.startswith(WINDOW_REQUIREMENTS)]
    wanted += [requirement for extra in extras for requirement in optional[extra]]
    if not install(wanted):
        stop("The dependencies could not be installed. pip's message above says why.")
    if not is_done("project", project):
        if not pip("--no-deps", "--editable", ROOT):
            stop("Layerscope could not be installed. pip's message above says why.")
        mark_done("project", project)
    if window and sys.platform == "linux" and not is_done("qt") and install_qt_libraries():
        mark_done("qt")
    ensure_device(optional["cpu"])


def make_environment(may_use_apt: bool) -> None:
    if not PYTHON.exists():
        if (VENV / ("bin" if os.name == "nt" else "Scripts")).is_dir():
            stop(f"{VENV} was made on another system, such as WSL. Use a checkout for each.")
        say(f"Making a virtual environment in {VENV}")
        if not run(sys.executable, "-m", "venv", "--clear", "--without-pip", VENV):
            stop(f"Cannot make {VENV}.")
    if is_done("pip"):
        return
    ensurepip = (PYTHON, "-m", "ensurepip", "--default-pip")
    if not run(*ensurepip, quietly=True):  # Debian packages that part separately.
        package = "python{}.{}-venv".format(*sys.version_info)
        if not (may_use_apt and apt([package]) and run(*ensurepip)):
            stop(f"This Python cannot set up pip. Install the package {package}.")
    mark_done("pip")


def install(requirements: list[str]) -> bool:
    """Install the requirements that are not yet installed at the current pinned versions."""
    pins = CONSTRAINTS.read_text(encoding="utf-8")
    missing = {name_of(r): r for r in requirements if not is_done(name_of(r), r, pins)}
    if not missing:
        return True
    say(f"Installing {', '.join(missing)}. This happens once.")
    if not pip("--only-binary=:all:", "--constraint", CONSTRAINTS, *missing.values()):
        say("The pinned versions could not be installed. Trying any that fit this machine.")
        if not pip("--prefer-binary", *missing.values()):
            return False
    for name, requirement in missing.items():
        mark_done(name, requirement, pins)
    return True


def name_of(requirement: str) -> str:
    return re.split(r"[^\w.-]", requirement)[0]


def install_qt_libraries() -> bool:
    packages = [package for library, package in QT_LIBRARIES.items() if not can_load(library)]
    if not any(any(Path(folder).expanduser().rglob("*.[ot]t[cf]")) for folder in FONT_FOLDERS):
        packages.append(FONT_PACKAGE)
    if not packages or apt(packages):
        return True
    say(f"The window may not open without these (Debian's names): {' '.join(packages)}")
    return False


def can_load(library: str) -> bool:
    try:
        ctypes.CDLL(library)
    except OSError:
        return False
    return True


def apt(packages: list[str]) -> bool:
    if not shutil.which("apt-get"):
        return False
    sudo = [] if os.geteuid() == 0 else ["sudo"]
    command = [*sudo, "apt-get", "install", "-y", "--no-install-recommends", *packages]
    say(f"System packages are missing. They are installed by:\n  {' '.join(command)}")
    if sudo and not (shutil.which("sudo") and on_terminal() and agrees("Run that now?")):
        return False
    run(*sudo, "apt-get", "update", "-q")
    return run(*command, DEBIAN_FRONTEND="noninteractive")


def ensure_device(cpu_extra: list[str]) -> None:
    """Install Intel's CPU runtime if nothing else works. Look again only when drivers change."""
    settings = sorted(item for item in os.environ.items() if re.match("OCL_|OPENCL_", item[0]))
    situation = (settings, sorted(Path("/etc/OpenCL/vendors").glob("*")))
    if "LAYERSCOPE_DRIVERS" in os.environ or is_done("device", situation):
        return
    say("Looking for a working OpenCL device")
    check = subprocess.run([PYTHON, "-P", "-c", DEVICE_CHECK], capture_output=True)
    if check.returncode == NO_DEVICE:
        if sys.platform == "darwin" or platform.machine() not in ("x86_64", "AMD64"):
            say(f"No OpenCL device works. {OTHER_DRIVERS}")
            return
        say(
            "No OpenCL device works, so Layerscope needs the `cpu` extra: Intel's OpenCL runtime "
            "for x86-64 processors, AMD's too. It is not open source, is a download of about "
            f"270 MB and takes about 800 MB in {VENV}."
        )
        if on_terminal() and not agrees("Install it?"):
            say("`bootstrap.py install cpu` installs it later.")
        elif not install(cpu_extra):
            say(f"It could not be installed. {OTHER_DRIVERS}")
            return
    if check.returncode in (0, NO_DEVICE):
        mark_done("device", situation)


def add_to_menu() -> None:
    share = Path(os.environ.get("XDG_DATA_HOME") or "~/.local/share").expanduser()
    entry = share / "applications" / "layerscope.desktop"
    icon = share / "icons" / "hicolor" / "scalable" / "apps" / "layerscope.svg"
    for file in (entry, icon):
        file.parent.mkdir(parents=True, exist_ok=True)
    # The format unescapes the line first and the quoted argument second.
    quoted = re.sub(r'["`$\\]', r"\\\g<0>", str(PROGRAMS / "layerscope")).replace("\\", "\\\\")
    text = (ROOT / "packaging" / entry.name).read_text(encoding="utf-8")
    command = 'Exec="{}"'.format(quoted.replace("%", "%%"))
    entry.write_text(text.replace("Exec=layerscope", command), encoding="utf-8")
    shutil.copyfile(ROOT / "packaging" / icon.name, icon)
    say(f"Wrote {entry} and {icon}")


def is_done(step: str, *inputs: object) -> bool:
    """Return whether the step was finished with the same inputs, checkout and Python."""
    stamp = VENV / "bootstrap" / step
    return stamp.exists() and stamp.read_bytes() == fingerprint(inputs)


def mark_done(step: str, *inputs: object) -> None:
    (VENV / "bootstrap").mkdir(exist_ok=True)
    (VENV / "bootstrap" / step).write_bytes(fingerprint(inputs))


def fingerprint(inputs: object) -> bytes:
    return ascii((ROOT, PYTHON.resolve(), inputs)).encode()


@contextmanager
def installation_lock() -> Iterator[None]:
    """Hold a lock, so that a second start waits for the first one's installation."""
    with Path(__file__).open("rb") as file:
        if os.name == "nt":
            import msvcrt

            # Windows keeps others from reading a locked byte, so it is one far past the end.
            file.seek(2**30)
            while True:
                with suppress(OSError):
                    msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
                    break
                time.sleep(0.5)
        else:
            import fcntl

            fcntl.flock(file, fcntl.LOCK_EX)
        yield


def pip(*arguments: object) -> bool:
    options = ["--disable-pip-version-check", "--no-warn-conflicts"]
    if not on_terminal():
        options.append("--quiet")
    return run(PYTHON, "-P", "-m", "pip", "install", *options, *arguments)


def run(*command: object, quietly: bool = False, **variables: str) -> bool:
    output = subprocess.DEVNULL if quietly else sys.stderr
    done = subprocess.run(
        list(map(str, command)),
        stdin=subprocess.DEVNULL,
        stdout=output,
        stderr=output,
        env=os.environ | variables,
    )
    return done.returncode == 0


def exec_command(*command: object) -> None:
    """Replace this process with the command. On Windows, run it and exit with its status."""
    words = list(map(str, command))
    if os.name == "nt":
        # The command gets these too, and must be left the time to save its work.
        for number in signal.SIGINT, signal.SIGBREAK:
            signal.signal(number, lambda *_: None)
        status = subprocess.call(words)
        sys.exit(ctypes.c_int32(status).value)  # The code of a crash has its highest bit set.
    os.execv(words[0], words)


def on_terminal() -> bool:
    return os.isatty(0) and os.isatty(2)


def agrees(question: str) -> bool:
    print(f"{question} [Y/n] ", end="", file=sys.stderr, flush=True)
    answer = sys.stdin.readline()
    return bool(answer) and answer.strip().lower() in ("", "y", "yes")


def say(message: str, prefix: str = "bootstrap: ") -> None:
    print(prefix + message, file=sys.stderr, flush=True)


def stop(message: str) -> None:
    say(message)
    sys.exit(2)


if __name__ == "__main__":
    try:
        main(sys.argv[1:])
    except KeyboardInterrupt:
        sys.exit(130)
    except OSError as error:
        stop(str(error))
