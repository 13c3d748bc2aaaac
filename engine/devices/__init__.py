"""OpenCL devices: finding them, choosing one, and learning what is wrong with the others."""

from engine.devices.device import Device
from engine.devices.discovery import discover, handle, select

__all__ = ["Device", "discover", "handle", "select"]
