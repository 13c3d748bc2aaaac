"""OpenCL devices: finding them, choosing one, and learning what is wrong with the others."""

from engine.devices.device import INTEL, NVIDIA, POCL, Device, facts
from engine.devices.discovery.crashes import crashed, in_use
from engine.devices.discovery.inventory import discover, handle
from engine.devices.doctor.checks import Finding, notices
from engine.devices.doctor.diagnosis import Diagnosis, diagnose
from engine.devices.limits.peaks import Peaks, measure_peaks, stored_peaks
from engine.devices.selection import select

__all__ = [
    "INTEL",
    "NVIDIA",
    "POCL",
    "Device",
    "Diagnosis",
    "Finding",
    "Peaks",
    "crashed",
    "diagnose",
    "discover",
    "facts",
    "handle",
    "in_use",
    "measure_peaks",
    "notices",
    "select",
    "stored_peaks",
]
