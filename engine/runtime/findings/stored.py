"""Collect from the cache what the planner needs to know about a device."""

from engine.devices import Device, stored_peaks
from engine.kernels.target import PORTABLE
from engine.planning.findings import DeviceFindings
from engine.runtime.findings.dot_instructions import stored_bf16_speed, stored_dot_instructions
from engine.runtime.findings.gpu_calibration_store import stored_calibration
from engine.runtime.findings.tuning_store import stored_tuning


def stored_findings(device: Device) -> DeviceFindings:
    """Return the device's stored peaks, checks, calibration and tuning. Nothing is run."""
    return DeviceFindings(
        peaks=stored_peaks(device),
        dot_instructions=stored_dot_instructions(device) or PORTABLE,
        bf16_speed=stored_bf16_speed(device) or 0.0,
        calibration=stored_calibration(device),
        tuned_labels=stored_tuning(device).choices,
    )
