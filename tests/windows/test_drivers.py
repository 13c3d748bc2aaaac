"""Drivers that the registry names, good and bad, and what the doctor says of them.

These change the machine's registry, so they run under wine only.
"""

import json
import os
import re
import shutil
import winreg
from contextlib import ExitStack
from pathlib import Path

import pytest

from engine.devices.discovery import registry
from engine.devices.discovery.installed import cpu_extra, installed
from engine.devices.doctor.checks import missing_gpus
from tests.app.window import files
from tests.engine.devices import standins
from tests.windows.programs import LAYERSCOPE, finish, mingw, needs_wine

pytestmark = [
    needs_wine,
    pytest.mark.skipif("PYTEST_XDIST_WORKER" in os.environ, reason="other tests would see them"),
]
MACHINE = winreg.HKEY_LOCAL_MACHINE
DISPLAY = "{4d36e968-e325-11ce-bfc1-08002be10318}"
LINUX_WORDS = r"sudo|apt|\.so\b|ICD file|LD_LIBRARY_PATH|kernel module|device node"


@pytest.fixture
def register(layerscope, monkeypatch):
    """Set a value in the registry for the length of a test."""
    monkeypatch.delenv("PYOPENCL_CTX")
    with ExitStack() as stack:

        def set_value(name, data=0, path=registry.VENDORS_KEY):
            key = stack.enter_context(winreg.CreateKey(MACHINE, path))
            kind = {int: winreg.REG_DWORD, str: winreg.REG_SZ, list: winreg.REG_MULTI_SZ}
            winreg.SetValueEx(key, str(name), 0, kind[type(data)], data)
            stack.callback(winreg.DeleteValue, key, str(name))

        yield set_value


@pytest.fixture
def loader():
    """Khronos' ICD loader in Windows' own folder, as a graphics driver installs it."""
    target = registry.system_folder() / "OpenCL.dll"
    shutil.copy(Path(cpu_extra()[0]).with_name("OpenCL.dll"), target)
    yield
    target.unlink()


def build(fault):
    shutil.copy(Path(standins.__file__).with_name("standin.c"), "standin.c")
    names = f'-DFAULT="{fault}"', '-DLOADS="loads"'
    mingw("-shared", "-o", f"{fault}.dll", "standin.c", *names, *standins.FAULTS[fault])
    return Path(f"{fault}.dll").absolute()


def test_a_good_driver_works_beside_bad_ones(register, loader):
    for library in build("abort"), build("builds-nothing"):
        register(library)
    done = finish(*LAYERSCOPE, "devices", "--json")
    usable = {device["name"]: device["usable"] for device in json.loads(done.stdout)}
    assert usable.pop("Stand-in device") is False and list(usable.values()) == [True]
    assert re.search(r"abort\.dll crashed .* while being loaded, so it is left out", done.stderr)
    assert "the system's OpenCL" not in done.stderr
    photo = files.picture(Path("a.png"), "blue")
    done = finish(*LAYERSCOPE, "run", files.classifier(Path()), photo, "--json", "--verbose")
    assert json.loads(done.stdout)[0]["classes"][0]["label"] == "blue"
    assert "runs in a child process" in done.stderr


def test_with_good_drivers_alone_the_network_runs_in_this_process(register, loader):
    register(build("abort"), 1)
    done = finish(*LAYERSCOPE, "run", files.classifier(Path()), "ones", "--verbose")
    assert done.returncode == 0 and "runs in a child process" not in done.stderr, done.stderr
    assert not Path("loads").exists()


def test_the_doctor_names_each_cause_and_its_advice_works(register):
    Path("text.dll").write_text("This is no DLL.")
    Path("needed.c").write_text("void needed(void) {}")
    mingw("-shared", "-o", "needed.dll", "needed.c")
    shutil.copy("needed.dll", "no-driver.dll")
    Path("needs.c").write_text("void needed(void); void call(void) { needed(); }")
    mingw("-shared", "-o", "needs.dll", "needs.c", "needed.dll")
    Path("needed.dll").unlink()
    data = Path("no-driver.dll").read_bytes()
    Path("x86.dll").write_bytes(data.replace(b"PE\0\0\x64\x86", b"PE\0\0\x4c\x01"))
    causes = {
        "absent.dll": r"is named in HKLM\SOFTWARE\Khronos\OpenCL\Vendors, but does not exist",
        "text.dll": "exists, but is not a DLL",
        "x86.dll": "has the wrong architecture: it is for 32-bit x86, and Python for 64-bit x86",
        "needs.dll": "needs another DLL",
        "no-driver.dll": "opens, but is not an OpenCL driver",
        build("no-device").name: "opens, but lists no device",
        build("abort").name: "crashed",
    }
    for name in causes:
        register(Path(name).absolute())
    register("off.dll", 1)
    report = finish(*LAYERSCOPE, "doctor").stdout
    for name, cause in causes.items():
        assert f"{name} {cause}" in report
    assert "off.dll is disabled" in report and "1 OpenCL device works" in report
    assert not re.search(LINUX_WORDS, report)
    assert os.system(re.search(r"`(reg add [^`]*abort\.dll[^`]*)`", report)[1]) == 0
    assert not [each for each in installed() if each.library.endswith("abort.dll")]


def test_without_a_driver_the_advice_is_about_windows():
    done = finish(*LAYERSCOPE, "doctor", LAYERSCOPE_DRIVERS=";")
    assert "graphics driver" in done.stdout and not re.search(LINUX_WORDS, done.stdout)


def test_a_graphics_driver_is_found_through_its_adapter(register):
    device = r"SYSTEM\CurrentControlSet\Enum\PCI\VEN_10DE&DEV_2684\1"
    register("ClassGUID", DISPLAY, device)
    register("Class", "Display", device)
    register("Driver", rf"{DISPLAY}\0042", device)
    driver = rf"SYSTEM\CurrentControlSet\Control\Class\{DISPLAY}\0042"
    register("OpenCLDriverName", [r"C:\store\nvopencl64.dll"], driver)
    assert (installed()[0].library, installed()[0].origin) == (
        r"C:\store\nvopencl64.dll",
        rf"HKLM\{driver}",
    )
    (finding,) = missing_gpus([])
    assert "NVIDIA's website" in finding.fix
