"""Save the binaries of a network's custom kernels."""

from itertools import count
from pathlib import Path

from engine.errors import DeviceError, InputError
from engine.kernels.custom import CustomLaunch
from engine.kernels.custom.binaries import MAGIC, SUFFIX, pack
from engine.model import Model
from engine.overwriting import FileKind, marked
from engine.planning.binding import program_name
from engine.runtime.network import Network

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
        (launch.op.file, part.device): (part, program_name(launch))
        for part in network.parts
        for step in part.plan.steps
        for launch in step.launches
        if isinstance(launch, CustomLaunch) and not launch.op.binary
    }
    saved: dict[Path, Path] = {}
    in_use = {path.resolve() for path in network.model.files.paths}
    for (source, device), (part, name) in programs.items():
        if not (binary := part.driver.binary(name)):
            raise DeviceError(f"The driver of {device.label} gives no binaries.")
        paths = (Path(folder, f"{source.stem}{f'-{n}' * (n > 1)}{SUFFIX}") for n in count(1))
        path = next(p for p in paths if p not in saved and p.resolve() not in in_use)
        with BINARY.writing(path, overwrite, make_folder=True) as draft:
            draft.write_bytes(pack(binary, device, part.programs.built[name].kernels))
        saved[path] = source
    return saved
