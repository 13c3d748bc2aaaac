"""Find the machine's GPUs, even if OpenCL does not list them, and say which driver each needs."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from engine.devices.discovery import registry
from engine.machine import WINDOWS

DEV = Path("/dev")
PCI = Path("/sys/bus/pci/devices")

_NODES = ("dri/renderD*", "nvidia[0-9]*", "nvidiactl", "nvidia-uvm", "kfd", "dxg")
_PCI_DISPLAY_CLASS = "0x03"


@dataclass(frozen=True)
class Vendor:
    """A maker of GPUs."""

    name: str
    keywords: tuple[str, ...]
    """One of these is in the vendor or the name of each of its OpenCL devices."""
    driver: str
    """Advice on how to get its OpenCL driver on Linux."""

    @property
    def advice(self) -> str:
        """How to get its OpenCL driver on this system."""
        if not WINDOWS:
            return self.driver
        return (
            f"Install the graphics driver from {self.name}'s website, and restart. The one that "
            "Windows installs by itself may lack OpenCL."
        )


_BOARD_ADVICE = "Install the board vendor's OpenCL library, or Mesa's `mesa-opencl-icd` and set {}."
_BY_PCI_VENDOR = {
    "0x10de": Vendor(
        "NVIDIA",
        ("nvidia",),
        "Install NVIDIA's driver with its OpenCL part (`nvidia-opencl-icd` on Debian, "
        "`libnvidia-compute-VERSION` on Ubuntu) and restart. A container needs the `compute` "
        "driver capability.",
    ),
    "0x1002": Vendor(
        "AMD",
        ("amd", "advanced micro"),
        "Install ROCm's OpenCL runtime, or `mesa-opencl-icd` and set RUSTICL_ENABLE=radeonsi.",
    ),
    "0x8086": Vendor("Intel", ("intel",), "Install `intel-opencl-icd`."),
}
_BY_NODE = {
    "mali[0-9]*": Vendor(
        "Arm Mali", ("arm", "mali"), _BOARD_ADVICE.format("RUSTICL_ENABLE=panfrost")
    ),
    "kgsl-3d0": Vendor(
        "Adreno", ("qualcomm", "adreno"), _BOARD_ADVICE.format("RUSTICL_ENABLE=freedreno")
    ),
    "galcore": Vendor("Vivante", ("vivante",), "Install the board vendor's OpenCL library."),
}


def device_nodes() -> list[Path]:
    """Return the device files through which drivers reach GPUs."""
    return sorted(node for pattern in (*_NODES, *_BY_NODE) for node in DEV.glob(pattern))


def gpu_vendors() -> list[Vendor]:
    """Return the vendor of each kind of GPU in this machine."""
    vendors = [vendor for pattern, vendor in _BY_NODE.items() if any(DEV.glob(pattern))]
    for card in sorted(PCI.glob("*")):
        with suppress(OSError, KeyError):
            if (card / "class").read_text().startswith(_PCI_DISPLAY_CLASS):
                vendors.append(_BY_PCI_VENDOR[(card / "vendor").read_text().strip()])
    vendors += [_BY_PCI_VENDOR[id_] for id_ in registry.gpu_vendor_ids() if id_ in _BY_PCI_VENDOR]
    return list(dict.fromkeys(vendors))
