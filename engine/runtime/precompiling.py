"""Save the binaries of a network's custom kernels."""

from contextlib import closing
from itertools import chain, count
from pathlib import Path

from engine.errors import DeviceError, InputError
from engine.kernels.custom import CustomLaunch
from engine.kernels.custom.binaries import SUFFIX, is_intact, pack
from engine.model import Model
from engine.overwriting import FileKind, OutputFiles
from engine.planning.binding import program_name
from engine.runtime.network import Network

BINARY = FileKind("kernel-binary", "a kernel binary", (SUFFIX,), checks_itself=is_intact)


def check_has_source(model: Model) -> None:
    if all(op.binary for op in model.graph.custom.values()):
        raise InputError(f"{model.name} has no custom kernel that comes as source.")


def save_binaries(
    network: Network, folder: Path | str, overwrite: bool = False
) -> dict[Path, Path]:
    """Write NAME.clbin for each NAME.cl that the network built, either all of them or none.

    Returns the source of each binary.
    """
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
    with closing(OutputFiles(overwrite)) as files:
        for (source, device), (part, name) in programs.items():
            binary = part.driver.binary(name)
            if not binary:
                raise DeviceError(f"The driver of {device.label} gives no binaries.")
            stems = chain([source.stem], (f"{source.stem}-{number}" for number in count(2)))
            paths = (Path(folder, stem + SUFFIX) for stem in stems)
            path = next(p for p in paths if p not in saved and p.resolve() not in in_use)
            with files.writing(path, BINARY) as draft:
                draft.write_bytes(pack(binary, device, part.programs.built[name].kernels))
            saved[path] = source
        files.commit()
    return saved
