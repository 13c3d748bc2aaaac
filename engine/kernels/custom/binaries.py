"""The `.clbin` format of precompiled custom kernels: a JSON header line, then a driver's binary."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from engine.devices import Device
from engine.devices.interface import Kernel
from engine.errors import ModelError
from engine.graph.ops import Custom

FORMAT = 1
MAGIC = b"Layerscope kernel binary "
SUFFIX = ".clbin"


def pack(binary: bytes, device: Device, kernels: Mapping[str, Kernel]) -> bytes:
    """Return a file's contents. The header lists each kernel's parameters, which drivers forget."""
    parameters = {name: kernel.parameters for name, kernel in kernels.items()}
    header = {"format": FORMAT, **_device_fields(device), "parameters": parameters}
    header["sha256"] = hashlib.sha256(binary).hexdigest()
    return MAGIC + json.dumps(header).encode() + b"\n" + binary


def unpack(op: Custom, device: Device) -> bytes:
    """Return the bytes for the driver, after checking that they were made for this device.

    A file from a vendor's own compiler has no header, and is returned as it is.
    """
    if not op.code.startswith(MAGIC):
        return op.code
    header, binary = _header_and_binary(op.code)
    name = op.file.name
    advice = "Save it again from its source with `layerscope precompile`."
    if header.get("format", FORMAT) != FORMAT:
        raise ModelError(f"{name} was saved by a newer Layerscope. {advice}")
    if header.get("sha256") != hashlib.sha256(binary).hexdigest():
        raise ModelError(f"{name} is damaged or cut short. {advice}")
    here = _device_fields(device)
    differing = [key for key in here if header.get(key) != here[key]]
    if differing:
        raise ModelError(
            f"{name} was made for another {differing[0]}: {header.get('device')}, driver "
            f"{header.get('driver')}. This is {here['device']}, driver {here['driver']}. {advice}"
        )
    return binary


def saved_parameters(op: Custom) -> list[tuple[str, str]]:
    """Return the type and name of each of the kernel's parameters, if its file records them."""
    try:
        parameters = _header_and_binary(op.code)[0]["parameters"][op.kernel]
        return [(str(kind), str(name)) for kind, name in parameters]
    except (LookupError, TypeError, ValueError):
        return []


def is_intact(path: Path) -> bool:
    """Say whether a file is a saved binary that still matches its checksum."""
    code = path.read_bytes()
    header, binary = _header_and_binary(code)
    return code.startswith(MAGIC) and header.get("sha256") == hashlib.sha256(binary).hexdigest()


def _header_and_binary(code: bytes) -> tuple[dict[str, Any], bytes]:
    line, _, binary = code.removeprefix(MAGIC).partition(b"\n")
    try:
        return dict(json.loads(line)), binary
    except (ValueError, TypeError, RecursionError):
        return {}, binary


def _device_fields(device: Device) -> dict[str, str]:
    return {"device": f"{device.name} ({device.platform})", "driver": device.driver}
