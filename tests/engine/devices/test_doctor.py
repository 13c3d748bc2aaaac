import os
import sys
from dataclasses import replace

import pytest

from engine.devices import diagnose, notices
from engine.devices.discovery import hardware
from engine.devices.doctor.checks import missing_gpus
from tests.engine.devices.standins import build, compile_c, layerscope, working

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="these checks are Linux's")


@pytest.fixture(scope="module")
def sick(tmp_path_factory):
    """The diagnosis of one machine with every ailment."""
    folder = tmp_path_factory.mktemp("Größe")
    libraries = [
        build(folder, fault)
        for fault in ("abort", "builds-nothing", "old", "fpga", "undefined-symbol")
    ]
    libraries.append(build(folder, "no-device").rename(folder / "libRusticlOpenCL.so.1"))
    helper = compile_c("void needed(void) {}", folder / "libhelper.so")
    libraries.append(build(folder, "twins", "-DNEEDS", f"-L{folder}", "-lhelper"))
    libraries.append(compile_c("int x;", folder / "libplain.so"))
    foreign = bytearray(helper.read_bytes())
    foreign[18:20] = (243).to_bytes(2, "little")
    for name, content in [("libforeign.so", foreign), ("libpage.so", b"<html>" * 99)]:
        libraries.append(folder / name)
        libraries[-1].write_bytes(content)
    for number, library in enumerate([*libraries, "libgone.so.1"]):
        (folder / f"{number}.icd").write_text(f"{library}\n")
    (folder / "empty.icd").touch()
    (folder / "dangling.icd").symlink_to("nowhere")
    board = folder / "board"
    board.mkdir()
    compile_c("void clGetPlatformIDs(void) {}", board / "libOpenCL.so")
    build(board, "busy").rename(board / "libmali.so")
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("LAYERSCOPE_DRIVERS", raising=False)
        patch.delenv("OCL_ICD_FILENAMES", raising=False)
        patch.setenv("LAYERSCOPE_CACHE", str(folder / "cache"))
        patch.setenv("OCL_ICD_VENDORS", str(folder))
        patch.setenv("LD_LIBRARY_PATH", f"{board}:/no/such/folder")
        patch.setattr("engine.devices.discovery.installed.cpu_extra", lambda: [])
        return diagnose()


@pytest.mark.parametrize(
    ("cause", "fix", "output"),
    [
        ("libabort.so crashed (SIGABRT)", "Reinstall", "kernel module version mismatch"),
        ("CL_BUILD_PROGRAM_FAILURE", "newer", "unknown target CPU"),
        ("OpenCL 1.1, which is older than OpenCL 1.2", "Update", ""),
        ("no compiler, as with an FPGA", "binaries", ""),
        ("versions do not fit", "old copy", "undefined symbol: needed"),
        ("libRusticlOpenCL.so.1 opens, but lists no device", "RUSTICL_ENABLE", ""),
        ("needs libhelper.so, which cannot be found", "to LD_LIBRARY_PATH", "not found"),
        ("libplain.so opens, but is not an OpenCL driver", ".icd", ""),
        ("wrong architecture: it is for 64-bit RISC-V", "build", ""),
        ("libpage.so exists, but is not a shared library", "Reinstall", ""),
        ("libgone.so.1 is named in", "Reinstall", "No such file"),
        ("empty.icd is empty", "Reinstall", ""),
        ("dangling.icd leads to no file", "Reinstall", ""),
        ("libOpenCL.so is a vendor's OpenCL library, but no ICD file", "OCL_ICD_FILENAMES=", ""),
        ("libmali.so is a vendor's OpenCL library, but no ICD file", "mali.icd", ""),
        ("hides the drivers in /etc/OpenCL/vendors", "Unset", ""),
        ("folders that do not exist: /no/such/folder", "Correct", ""),
        ("No OpenCL device works", "Install", ""),
    ],
)
def test_each_cause_is_named_with_its_fix(sick, cause, fix, output):
    finding = next((found for found in sick.findings if cause in found.message), None)
    assert finding, sick.text()
    assert fix in finding.fix and output in finding.output
    assert all(part in sick.text() for part in (cause, fix, output))


def test_every_problem_has_a_fix(sick):
    assert not sick.usable
    assert all(found.fix for found in sick.findings if found.level in ("warning", "error"))


def test_exit_status(tmp_path):
    healthy = layerscope("doctor", drivers=[working()])
    assert (healthy.returncode, "passed the self-test" in healthy.stdout) == (0, True)
    assert layerscope("doctor", drivers=[working(), tmp_path / "gone.so"]).returncode == 1
    assert layerscope("doctor", drivers=[]).returncode == 3


@pytest.fixture
def amd_gpu(tmp_path, monkeypatch):
    for slot, kind, vendor in [("a", "0x030000", "0x1002"), ("b", "0x020000", "0x8086")]:
        (tmp_path / "pci" / slot).mkdir(parents=True)
        (tmp_path / "pci" / slot / "class").write_text(f"{kind}\n")
        (tmp_path / "pci" / slot / "vendor").write_text(f"{vendor}\n")
    (tmp_path / "kfd").touch()
    monkeypatch.setattr(hardware, "PCI", tmp_path / "pci")
    monkeypatch.setattr(hardware, "DEV", tmp_path)


def test_a_gpu_that_no_driver_offers_is_noticed_while_the_cpu_works(device, amd_gpu):
    cpu = replace(device, kind="cpu", vendor="AuthenticAMD")
    (finding,) = missing_gpus([cpu])
    assert "AMD GPU is unusable" in finding.message and "ROCm" in finding.fix
    assert not missing_gpus([replace(cpu, kind="gpu", vendor="Advanced Micro Devices, Inc.")])
    if device.kind == "cpu":
        assert finding in notices()


def test_a_device_node_that_may_not_be_opened_is_named(amd_gpu, monkeypatch):
    monkeypatch.setenv("LAYERSCOPE_DRIVERS", "")
    monkeypatch.setattr(os, "access", lambda path, mode: False)  # Root may open anything.
    (finding,) = [found for found in diagnose().findings if found.subject == "Permission"]
    assert "may not open" in finding.message and "kfd" in finding.message and finding.fix
