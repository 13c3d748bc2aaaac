"""How hot, fast and busy a device is, where Linux's files tell."""

from __future__ import annotations

import os
import re
import time
from contextlib import suppress
from pathlib import Path

from engine.devices.device import Device
from engine.devices.interface import Condition
from engine.machine import LINUX

SYS = Path("/sys")
_NAMES = {
    "gpu": re.compile(r"gpu|mali|kgsl|g3d|g[apv]1\db", re.IGNORECASE),
    "cpu": re.compile(r"cpu|core|pkg|soc|k10temp", re.IGNORECASE),
}


def condition(device: Device) -> Condition:
    """Read the device's sensors, and the processor time that its machine has used."""
    total, idle = _processor_seconds()
    others = max(total - idle - time.process_time(), 0)
    return Condition(_celsius(device), _mhz(device), others, total)


def _processor_seconds() -> tuple[float, float]:
    """Return the total and the idle time of all cores, or zeros if the system does not tell."""
    if LINUX:
        ticks = [float(count) for count in _text(Path("/proc/stat")).split()[1:9]]
        ticks_per_second = os.sysconf("SC_CLK_TCK")
        return sum(ticks) / ticks_per_second, sum(ticks[3:5]) / ticks_per_second
    try:
        import psutil
    except ImportError:  # A board has no packages.
        return 0, 0
    times = psutil.cpu_times()
    return sum(times), times.idle


def _celsius(device: Device) -> float | None:
    """The hottest of its own sensors. A GPU that has none may share the processor's chip."""
    zones = [(at / "type", at / "temp") for at in SYS.glob("class/thermal/thermal_zone*")]
    zones += [(at / "name", at / "temp1_input") for at in SYS.glob("class/hwmon/hwmon*")]
    for kind in (device.kind, "cpu") if device.shares_host_memory else (device.kind,):
        own = [file for name, file in zones if kind in _NAMES and _NAMES[kind].search(_text(name))]
        if hottest := _largest(own, 1e3):
            return hottest
    return None


def _mhz(device: Device) -> float | None:
    if device.kind == "cpu":
        return _largest([*SYS.glob("devices/system/cpu/cpufreq/policy*/scaling_cur_freq")], 1e3)
    if "intel" in device.vendor.lower():
        return _largest([*SYS.glob("class/drm/card*/gt_cur_freq_mhz")], 1)
    governed = [at for at in SYS.glob("class/devfreq/*") if _NAMES["gpu"].search(at.name)]
    return _largest([*(at / "cur_freq" for at in governed), *SYS.glob("class/kgsl/*/gpuclk")], 1e6)


def _largest(files: list[Path], unit: float) -> float | None:
    return max((int(text) / unit for text in map(_text, files) if text.isdecimal()), default=None)


def _text(file: Path) -> str:
    with suppress(OSError, UnicodeError):
        return file.read_text().strip()
    return ""
