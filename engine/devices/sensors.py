"""Read a device's temperature and clock, and its machine's load, where the system reports them."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from engine.devices.device import Device
from engine.devices.interface import Condition
from engine.machine import LINUX

SYS = Path("/sys")
_SENSOR_NAMES = {
    "gpu": re.compile(r"gpu|mali|kgsl|g3d|g[apv]1\db", re.IGNORECASE),
    "cpu": re.compile(r"cpu|core|pkg|soc|k10temp", re.IGNORECASE),
}
"""What Linux calls the sensors of each kind of device."""


def condition(device: Device) -> Condition:
    """Read the device's sensors, and the processor time that its machine has used."""
    total, idle = _processor_seconds()
    others = max(total - idle - time.process_time(), 0)
    return Condition(_celsius(device), _mhz(device), others, total)


def _processor_seconds() -> tuple[float, float]:
    """Return the total and the idle time of all cores, or zeros if the system does not tell."""
    if LINUX:
        # The columns are user, nice, system, idle, iowait, irq, softirq and steal.
        ticks = [float(count) for count in _read(Path("/proc/stat")).split()[1:9]]
        ticks_per_second = os.sysconf("SC_CLK_TCK")
        return sum(ticks) / ticks_per_second, sum(ticks[3:5]) / ticks_per_second
    try:
        import psutil
    except ImportError:  # A board has no packages.
        return 0, 0
    times = psutil.cpu_times()
    return sum(times), times.idle


def _celsius(device: Device) -> float | None:
    """Return the reading of the device's hottest sensor."""
    sensors = [(at / "type", at / "temp") for at in SYS.glob("class/thermal/thermal_zone*")]
    sensors += [(at / "name", at / "temp1_input") for at in SYS.glob("class/hwmon/hwmon*")]
    kinds = [device.kind]
    if device.shares_host_memory:  # A GPU without a sensor may be on the processor's chip.
        kinds.append("cpu")
    for kind in kinds:
        if kind in _SENSOR_NAMES:
            own = [value for name, value in sensors if _SENSOR_NAMES[kind].search(_read(name))]
            hottest = _largest(own, divisor=1e3)
            if hottest:
                return hottest
    return None


def _mhz(device: Device) -> float | None:
    if device.kind == "cpu":
        files = SYS.glob("devices/system/cpu/cpufreq/policy*/scaling_cur_freq")
        return _largest(files, divisor=1e3)
    if "intel" in device.vendor.lower():
        return _largest(SYS.glob("class/drm/card*/gt_cur_freq_mhz"), divisor=1)
    folders = [at for at in SYS.glob("class/devfreq/*") if _SENSOR_NAMES["gpu"].search(at.name)]
    in_hertz = [*(at / "cur_freq" for at in folders), *SYS.glob("class/kgsl/*/gpuclk")]
    return _largest(in_hertz, divisor=1e6)


def _largest(files: Iterable[Path], divisor: float) -> float | None:
    """Return the largest of the numbers in these files, divided by `divisor`."""
    readings = [int(text) / divisor for text in map(_read, files) if text.isdecimal()]
    return max(readings, default=None)


def _read(file: Path) -> str:
    with suppress(OSError, UnicodeError):
        return file.read_text().strip()
    return ""
