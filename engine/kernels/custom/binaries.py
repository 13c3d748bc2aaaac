"""Saved binaries of custom kernels: a line that says what made them, then the driver's bytes."""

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
    """With each kernel's parameters, which a binary may forget."""
    parameters = {name: kernel.parameters for name, kernel in kernels.items()}
    header = {"format": FORMAT, **_maker(device), "parameters": parameters}
    header["sha256"] = hashlib.sha256(binary).hexdigest()
    return MAGIC + json.dumps(header).encode() + b"\n" + binary


def unpack(op: Custom, device: Device) -> bytes:
    """The bytes for the driver. A file from a vendor's own compiler is all of them."""
    if not op.code.startswith(MAGIC):
        return op.code
    header, binary = _parts(op.code)
    name, again = op.file.name, "Save it again from its source with `layerscope precompile`."
    if header.get("format", FORMAT) != FORMAT:
        raise ModelError(f"{name} was saved by a newer Layerscope. {again}")
    if header.get("sha256") != hashlib.sha256(binary).hexdigest():
        raise ModelError(f"{name} is damaged or cut short. {again}")
    here = _maker(device)
    if other := next((key for key in here if header.get(key) != here[key]), None):
        raise ModelError(
            f"{name} was made for another {other}: {header.get('device')}, driver "
            f"{header.get('driver')}. This is {here['device']}, driver {here['driver']}. {again}"
        )
    return binary


def saved_parameters(op: Custom) -> list[tuple[str, str]]:
    """The kernel's parameters, as type and name, if its file recorded them."""
    try:
        parameters = _parts(op.code)[0]["parameters"][op.kernel]
        return [(str(kind), str(name)) for kind, name in parameters]
    except (LookupError, TypeError, ValueError):
        return []


def is_intact(path: Path) -> bool:
    """Say whether a file is a saved binary that still matches its checksum."""
    code = path.read_bytes()
    header, binary = _parts(code)
    return code.startswith(MAGIC) and header.get("sha256") == hashlib.sha256(binary).hexdigest()


def _parts(code: bytes) -> tuple[dict[str, Any], bytes]:
    line, _, binary = code.removeprefix(MAGIC).partition(b"\n")
    try:
        return dict(json.loads(line)), binary
    except (ValueError, TypeError, RecursionError):
        return {}, binary


def _maker(device: Device) -> dict[str, str]:
    return {"device": f"{device.name} ({device.platform})", "driver": device.driver}
