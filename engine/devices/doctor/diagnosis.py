"""Check everything that a working device depends on, from variables to the self-test."""

from __future__ import annotations

import os
import platform
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from engine.devices.discovery import installed, linking
from engine.devices.discovery.inventory import numbered
from engine.devices.discovery.probe import Probe
from engine.devices.discovery.probe_cache import probe_installed
from engine.devices.doctor import libraries, windows
from engine.devices.doctor.checks import (
    Check,
    crash_check,
    device_check,
    failure_check,
    missing_gpus,
    no_driver_fix,
    node_checks,
)
from engine.machine import LINUX, WINDOWS, shortage
from engine.progress import Progress, silent
from engine.version import VERSION


@dataclass(frozen=True)
class Diagnosis:
    """All of the doctor's findings about one machine."""

    findings: tuple[Check, ...]
    usable: bool
    """Whether a device passed its self-test. A running program sees a new one after a restart."""

    def text(self) -> str:
        """Return the findings as plain text that can be pasted into a bug report."""
        lines = []
        for finding in self.findings:
            lines.append(f"{f'[{finding.level}]':10}{finding.subject}: {finding.message}")
            if finding.output:
                lines.append(textwrap.indent(finding.output, " " * 10 + "| ", lambda _: True))
            if finding.fix:
                lines.append(f"{'':10}Fix: {finding.fix}")
        return "\n".join(lines)


def diagnose(progress: Progress = silent) -> Diagnosis:
    """Probe every driver again, in child processes. This process loads none of them."""
    probes = probe_installed(progress, afresh=True)
    devices = numbered([probe for probe in probes if not probe.failure])
    usable = sum(device.usable for device in devices)
    findings = [_system_check(), *_environment_checks()]
    lack = shortage()
    if lack:
        findings.append(Check("error", "System", "Even a working driver may fail here.", lack))
    if LINUX and not installed.preloaded():
        findings += [
            *_icd_file_checks(),
            *node_checks(),
            *libraries.unregistered_driver_checks(probes),
        ]
    if WINDOWS:
        findings += windows.registry_checks()
    findings += map(_driver_check, probes)
    findings += map(device_check, devices)
    findings += filter(None, map(crash_check, devices))
    findings += missing_gpus(devices)
    if usable:
        verb = "device works" if usable == 1 else "devices work"
        findings.append(Check("ok", "Result", f"{usable} OpenCL {verb}."))
    else:
        message = "No OpenCL device works." if probes else "No OpenCL driver was found."
        findings.append(Check("error", "Result", message, no_driver_fix()))
    return Diagnosis(tuple(findings), bool(usable))


def _system_check() -> Check:
    versions = f"Layerscope {VERSION}, Python {platform.python_version()}"
    return Check("ok", "System", f"{versions}, {platform.platform()}.")


def _environment_checks() -> Iterator[Check]:
    variables = installed.variables("PYOPENCL_CTX", "LAYERSCOPE_DRIVERS", "LAYERSCOPE_PROBE_")
    if not variables:
        yield Check("ok", "Environment", "No variable that affects OpenCL is set.")
    for name, value in variables.items():
        message = f"{name}={value}"
        fix = ""
        if name == "LAYERSCOPE_DRIVERS":
            message += " replaces the search for drivers."
            fix = "Unset it to use the installed drivers."
        elif name in ("OCL_ICD_VENDORS", "OPENCL_VENDOR_PATH") and value and LINUX:
            message += f" hides the drivers in {installed.SYSTEM_VENDORS}."
            if not any(os.path.exists(Path(at, value)) for at in (".", installed.SYSTEM_VENDORS)):
                message += " There is no such file or folder."
            fix = "Unset it to use them. OCL_ICD_FILENAMES adds a driver and hides none."
        elif name == "LD_LIBRARY_PATH":
            absent = [str(path) for path in linking.search_folders() if not os.path.isdir(path)]
            if absent:
                message += f" names folders that do not exist: {', '.join(absent)}."
                fix = "Correct them if a driver's libraries were meant to be there."
        elif name == "CUDA_VISIBLE_DEVICES" and value in ("", "-1"):
            message += " hides every NVIDIA GPU from OpenCL too."
            fix = "Unset it."
        yield Check("note", "Environment", message, fix)


def _icd_file_checks() -> Iterator[Check]:
    if "LAYERSCOPE_DRIVERS" in os.environ:
        return
    files = installed.icd_files()
    if not files:
        yield Check("note", "ICD file", "There is none. A system driver installs one.")
    for file in files:
        library = installed.read_icd(file)
        if library:
            yield Check("ok", "ICD file", f"{file} names {library}.")
        elif not os.path.isfile(file):
            yield Check("error", "ICD file", f"{file} leads to no file.", "Reinstall its driver.")
        elif not os.access(file, os.R_OK):
            fix = f"Run `sudo chmod a+r {file}`."
            yield Check("error", "ICD file", f"You may not read {file}.", fix)
        else:
            fix = "Reinstall its driver, or write the library's path in it as its only line."
            yield Check("error", "ICD file", f"{file} is empty or names no library.", fix)


def _driver_check(probe: Probe) -> Check:
    name = probe.driver.name
    if probe.failure:
        return failure_check(probe)
    if probe.load_error:
        return libraries.why_not_opened(probe)
    if probe.devices:
        names = ", ".join(device.name for device in probe.devices)
        source = f" (from {probe.driver.origin})" if probe.driver.library else ""
        return Check("ok", "Driver", f"{name}{source} lists {names}.", output=probe.output)
    fix = (
        "If this machine has its hardware, check that the kernel module is loaded and of the same "
        "version, and that you may open the device node. Otherwise it does no harm."
    )
    if not LINUX:
        fix = "If this machine has its hardware, update the driver. Otherwise it does no harm."
    if "rusticl" in name.lower():
        fix = "Set RUSTICL_ENABLE to your GPU's Mesa driver, such as radeonsi, iris or panfrost."
    return Check("warning", "Driver", f"{name} opens, but lists no device.", fix, probe.output)
