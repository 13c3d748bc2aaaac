"""The doctor's findings about drivers, devices and GPUs, each with its fix."""

from __future__ import annotations

import os
import platform
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from engine.devices.device import Device
from engine.devices.discovery.crashes import crash_report, is_new_crash
from engine.devices.discovery.hardware import device_nodes, gpu_vendors
from engine.devices.discovery.installed import Library
from engine.devices.discovery.inventory import inventory, rank
from engine.devices.discovery.probe import Probe
from engine.devices.discovery.registry import VENDORS_KEY
from engine.machine import LINUX, MACOS, shortage


@dataclass(frozen=True)
class Check:
    """One finding of the doctor."""

    level: Literal["ok", "note", "warning", "error"]
    subject: str
    message: str
    fix: str = ""
    output: str = ""
    """What the driver, its compiler or the dynamic linker printed."""


@dataclass(frozen=True)
class Survey:
    """One machine's devices, usable or not."""

    devices: tuple[Device, ...]
    notices: tuple[Check, ...]
    """What the user should be told at start-up, even if some device works."""
    system: str = ""
    """A board's operating system and processor."""

    @property
    def obstacles(self) -> str:
        """The notices that may explain why a device is not listed, as one text."""
        return " ".join(f"{n.message} {n.fix}" for n in self.notices if n.subject != "Crash")


def notices() -> list[Check]:
    """Return the findings about this machine that the user should be told at start-up."""
    found = inventory()
    failures = [failure_check(probe) for probe in found.probes if probe.failure]
    left_out = {probe.driver.library for probe in found.probes if probe.failure}
    loaded = [device for device in found.devices if device.library not in left_out]
    broken = [
        device_check(d) for d in loaded if d.driver_raised or (d.kind == "gpu" and not d.usable)
    ]
    has_gpu = any(device.kind == "gpu" and device.usable for device in found.devices)
    missing = [] if has_gpu else missing_gpus(found.devices)
    forbidden = [] if has_gpu else [check for check in node_checks() if check.fix]
    return [*crash_notices(found.devices), *failures, *broken, *forbidden, *missing]


def failure_check(probe: Probe) -> Check:
    """Return the finding for a driver that crashed, hung or raised an error in its probe."""
    reason = ", as its kernel module and its library must match" if LINUX else ""
    fix = f"Reinstall or update this driver and restart the machine{reason}. "
    fix += how_to_remove(probe.driver)
    if MACOS and not probe.driver.library:
        fix = "Restart the machine, and update macOS, which this driver is a part of."
    if probe.hung:
        fix += " If it is merely slow, set LAYERSCOPE_PROBE_SECONDS=300."
    fix = probe.obstacle or shortage() or fix
    message = f"The OpenCL driver {probe.driver.name} {probe.failure}, so it is left out."
    return Check("error", "Driver", message, fix, probe.output)


def how_to_remove(driver: Library) -> str:
    """Say how to be rid of a driver that is not needed."""
    if driver.origin.endswith(VENDORS_KEY):
        return (
            f"If you do not need it, disable it as an administrator: `reg add {driver.origin} "
            f'/v "{driver.library}" /t REG_DWORD /d 1 /f`.'
        )
    if driver.origin.startswith("HKLM"):
        return "It belongs to a graphics driver, which Device Manager can also roll back."
    if not driver.library:
        return "LAYERSCOPE_DRIVERS names the libraries to use in its place."
    return f"If you do not need it, remove it from {driver.origin}."


def device_check(device: Device) -> Check:
    """Return the finding for a device's self-test."""
    if device.usable:
        message = f"{device.label} passed the self-test: {device.version}, driver {device.driver}."
        return Check("ok", "Device", message)
    message = f"{device.label} cannot run networks. {device.problem}"
    if not device.has_compiler:
        fix = "Name it with --device to run a definition made of its vendor's kernel binaries."
        return Check("warning", "Device", message, fix)
    fix = "Update its driver, or use another device. A full disk or a busy device also causes this."
    if "older than" in message:
        fix = "Update its driver, or use another device."
    elif sys.platform == "win32" and not device.library.isascii():
        fix = "Install the driver in a folder whose path is ASCII. Intel's runtime needs that."
    elif "unknown target CPU" in device.log:
        fix = "This PoCL is older than the processor. Install a newer one, or the `cpu` extra."
    return Check("error", "Device", message, fix, device.log)


def crash_check(device: Device) -> Check | None:
    """Return the finding for a device that crashed when it was last used, if it did."""
    stacks = crash_report(device)
    if not stacks:
        return None
    message = (
        f"Layerscope crashed inside the driver when it last used {device.label}, "
        "so it does not choose that device by itself."
    )
    fix = "To try it again, pick it in the window or name it with --device."
    return Check("warning", "Crash", message, fix, stacks)


def crash_notices(devices: Sequence[Device]) -> list[Check]:
    """Report each crash once, and after that only while it changes which device is chosen."""
    findings = []
    better_device_works = False
    for device in sorted(devices, key=rank):
        finding = crash_check(device)
        if not finding:
            better_device_works |= device.usable
        elif is_new_crash(device) or not better_device_works:
            findings.append(finding)
    return findings


def missing_gpus(devices: Sequence[Device]) -> list[Check]:
    """Return a finding for each GPU that this machine has and that no driver lists."""
    listed = " ".join(f"{d.vendor} {d.name}" for d in devices if d.kind == "gpu").lower()
    return [
        Check(
            "warning",
            "GPU",
            f"This machine's {vendor.name} GPU is unusable: no working OpenCL driver offers it.",
            vendor.advice,
        )
        for vendor in gpu_vendors()
        if not any(word in listed for word in vendor.keywords)
    ]


def node_checks() -> Iterator[Check]:
    """Check that the user may open the device files of the GPUs."""
    for node in device_nodes():
        if os.access(node, os.R_OK | os.W_OK):
            yield Check("ok", "Permission", f"You may use {node}.")
            continue
        try:
            group = node.group()
        except (KeyError, OSError):
            group = "root"
        fix = f"Run `sudo usermod -aG {group} $USER` and log in again."
        if group == "root":
            fix = "Give it to the `video` group by a udev rule, or to a container by --group-add."
        yield Check("warning", "Permission", f"You may not open {node}.", fix)


def no_driver_fix() -> str:
    """Say what to install on a machine where no device works."""
    if MACOS:
        return (
            "OpenCL is a part of macOS, but a virtual machine may lack it. For the CPU, install "
            "PoCL (`brew install pocl`), and name its libpocl.dylib in OCL_ICD_FILENAMES."
        )
    options = ["your GPU's OpenCL driver"]
    if sys.platform == "win32":
        options[0] += ", which is a part of the graphics driver on its maker's website"
    if sys.platform == "linux":
        options.append("PoCL for the CPU (`sudo apt install pocl-opencl-icd`)")
    has_pip = not getattr(sys, "frozen", False)
    if has_pip and platform.machine() in ("x86_64", "AMD64"):
        options.append("Intel's CPU runtime (`pip install intel-opencl-rt intel-cmplr-lib-rt`)")
    return f"Install {', or '.join(options)}."
