from dataclasses import replace

import pytest

from engine.devices import Device, select, selection
from engine.devices.discovery import inventory
from engine.errors import DeviceError


def described(id, platform, name, vendor, kind, **more):
    limits = (1, 4, 256, (256, 256, 256), 1 << 15, 1 << 30, 1 << 28)
    return replace(Device(id, platform, name, vendor, kind, "", "1", *limits, True, ()), **more)


EXTRA = described("0:0", "Intel(R) OpenCL", "Intel(R) Xeon", "Intel", "cpu", library="extra.so")
POCL = described(
    "1:0", "Portable Computing Language", "cpu-Intel(R) Xeon", "GenuineIntel", "cpu",
    platform_vendor="The pocl project",
)  # fmt: skip
INTEGRATED = described("2:0", "AMD APP", "gfx90c:xnack-", "Advanced Micro Devices", "gpu")
RTX = described("3:0", "NVIDIA CUDA", "RTX 4090", "NVIDIA", "gpu", shares_host_memory=False)
TWIN = replace(RTX, id="3:1", ordinal=2)
BROKEN = described("4:0", "Clover", "Radeon", "AMD", "gpu", problem="It builds nothing.")
FPGA = described("5:0", "Altera", "de10", "", "other", has_compiler=False, problem="No compiler.")
ALL = (EXTRA, POCL, INTEGRATED, RTX, TWIN, BROKEN, FPGA)


@pytest.fixture(autouse=True)
def machine(monkeypatch, empty_cache):
    """Choosing is a function of plain data, so these tests describe machines."""
    monkeypatch.delenv("PYOPENCL_CTX", raising=False)
    monkeypatch.setattr(inventory, "cpu_extra", lambda: ["extra.so"])

    def has(*devices):
        monkeypatch.setattr(selection, "discover", lambda host=None: devices)

    has(*ALL)
    return has


@pytest.mark.parametrize(
    ("wanted", "expected"),
    [
        (None, RTX), ("gpu", RTX), ("CPU", POCL), ("3:1", TWIN), ("1", POCL), ("4090", RTX),
        ("intel", EXTRA), ("pocl", POCL), ("Portable", POCL), ("genuine", POCL), ("xeon", POCL),
        ("amd", INTEGRATED), ("gfx90c:xnack", INTEGRATED), ("nvidia:1", TWIN), (" cuda ", RTX),
        (TWIN.key, TWIN), (RTX.key, RTX), (TWIN.label, TWIN), (EXTRA, EXTRA),
    ],
)  # fmt: skip
def test_names(wanted, expected):
    assert select(wanted) == expected


@pytest.mark.parametrize(
    ("context", "expected"),
    [("0", EXTRA), ("3:1", TWIN), ("3:1,0", TWIN), ("portable:0", POCL), ("", RTX)],
)
def test_pyopencl_ctx_chooses_unless_a_device_is_named(monkeypatch, context, expected):
    monkeypatch.setenv("PYOPENCL_CTX", context)
    assert select() == expected
    assert select("amd") == INTEGRATED


@pytest.mark.parametrize("wanted", ["9:0", "0:1", "9", "mali", "nvidia:7", "0:0:0"])
def test_an_absent_device_is_an_error_that_lists_the_others(wanted):
    with pytest.raises(DeviceError, match=r"No OpenCL device matches .* 3:0 RTX 4090"):
        select(wanted)


def test_no_quiet_switch(machine, monkeypatch):
    machine(POCL, BROKEN)
    with pytest.raises(DeviceError, match="It builds nothing"):
        select("gpu")
    monkeypatch.setenv("PYOPENCL_CTX", "nvidia")
    with pytest.raises(DeviceError, match="PYOPENCL_CTX=nvidia"):
        select()


def test_a_system_driver_comes_before_the_extra_and_a_broken_gpu_is_mentioned(machine, caplog):
    machine(EXTRA, POCL, BROKEN)
    assert select() == POCL
    assert "Radeon (Clover) cannot be used" in caplog.text


def test_a_device_without_a_compiler_is_for_binaries_and_only_by_name(machine):
    machine(FPGA, BROKEN)
    assert select("de10", needs_compiler=False) == FPGA
    for wanted, needs_compiler in [("de10", True), (None, False), ("radeon", False)]:
        with pytest.raises(DeviceError):
            select(wanted, needs_compiler=needs_compiler)
