"""Saved binaries of custom kernels: a line that says what made them, then the driver's bytes."""

import hashlib
import json
from itertools import count
from pathlib import Path
from typing import Any

from engine.devices import Device
from engine.errors import InputError, ModelError
from engine.graph.ops import Custom
from engine.kernels.custom import CustomLaunch
from engine.model import Model
from engine.overwriting import FileKind, marked
from engine.runtime.network import Network

FORMAT = 1
MAGIC = b"Layerscope kernel binary "
SUFFIX = ".clbin"
BINARY = FileKind("a kernel binary", (SUFFIX,), marked(MAGIC))


def check_has_source(model: Model) -> None:
    if all(op.binary for op in model.graph.custom.values()):
        raise InputError(f"{model.name} has no custom kernel that comes as source.")


def save_binaries(
    network: Network, folder: Path | str, overwrite: bool = False
) -> dict[Path, Path]:
    """Write NAME.clbin for each NAME.cl that the network built. Returns each one's source."""
    check_has_source(network.model)
    programs = {
        (launch.op.file, part.device): part.programs.binary(launch)
        for part in network.parts
        for step in part.plan.steps
        for launch in step.launches
        if isinstance(launch, CustomLaunch) and not launch.op.binary
    }
    saved: dict[Path, Path] = {}
    in_use = {path.resolve() for path in network.model.files.paths}
    for (source, device), (binary, parameters) in programs.items():
        paths = (Path(folder, f"{source.stem}{f'-{n}' * (n > 1)}{SUFFIX}") for n in count(1))
        path = next(p for p in paths if p not in saved and p.resolve() not in in_use)
        header = {"format": FORMAT, **_maker(device), "parameters": parameters}
        header["sha256"] = hashlib.sha256(binary).hexdigest()
        with BINARY.writing(path, overwrite, make_folder=True) as draft:
            draft.write_bytes(MAGIC + json.dumps(header).encode() + b"\n" + binary)
        saved[path] = source
    return saved


def unpack(op: Custom, device: Device) -> bytes:
    """The bytes for the driver. A file from a vendor's own compiler is all of them."""
    if not op.code.startswith(MAGIC):
        return op.code
    header, binary = _parts(op)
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
        return [(str(kind), str(name)) for kind, name in _parts(op)[0]["parameters"][op.kernel]]
    except (LookupError, TypeError, ValueError):
        return []


def _parts(op: Custom) -> tuple[dict[str, Any], bytes]:
    line, _, binary = op.code.removeprefix(MAGIC).partition(b"\n")
    try:
        return dict(json.loads(line)), binary
    except (ValueError, TypeError, RecursionError):
        return {}, binary


def _maker(device: Device) -> dict[str, str]:
    return {"device": f"{device.name} ({device.platform})", "driver": device.driver}
