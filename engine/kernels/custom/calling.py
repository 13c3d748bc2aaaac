"""Call the user's own kernel, or explain whatever keeps it from being built or called."""

import logging
import re
import struct

from engine.devices import Device
from engine.devices.interface import Built, Call, Kernel, Program
from engine.errors import ModelError
from engine.kernels.custom import CustomLaunch
from engine.kernels.custom.binaries import saved_parameters, unpack

ACCEPTS = {"global float*": r"(global|constant) float\d*\*", "int": "u?int", "float": "float"}
"""The parameter types that may take each kind of argument."""
DRIVERS_FILE_NAME = re.compile(r"(?<!\S)(<\w+>|\S+\.cl|\d+)(?=:\d+:\d+)")
"""What compilers call the source in their messages."""
log = logging.getLogger(__name__)


def program_of(launch: CustomLaunch, name: str, device: Device, flags: str) -> Program:
    """Source is never cached: a program that comes from a binary may not know its parameters."""
    if launch.op.binary:
        return Program(name, unpack(launch.op, device), cache=False)
    return Program(name, launch.source, f"-cl-kernel-arg-info {flags}", cache=False)


def find_kernel(launch: CustomLaunch, built: Built, device: Device, flags: str) -> Kernel:
    op = launch.op
    text = DRIVERS_FILE_NAME.sub(lambda _: op.file.name, built.log)
    if built.failure and op.binary:
        raise ModelError(
            f"{device.label}, driver {device.driver}, refused {op.file.name}: {built.failure}. "
            "A binary runs only on the device and driver that it was made for. Make it again "
            "for this one, or name its source."
        )
    if built.failure:
        given = f" with the options '{flags}'" if flags else ""
        headline = f"{op.file.name} did not build on {device.label}{given}: {built.failure}."
        raise ModelError(f"{headline}\n{text}".strip())
    log.info("Built %s. %s", op.file.name, text)
    if op.kernel not in built.kernels:
        names = ", ".join(sorted(built.kernels))
        has = f"It has: {names}." if names else "It has no kernel at all."
        raise ModelError(f"{op.file.name} has no kernel '{op.kernel}'. {has}")
    return built.kernels[op.kernel]


def call_of(launch: CustomLaunch, kernel: Kernel, program: str, buffers: list[str]) -> Call:
    _check_arguments(launch, kernel)
    numbers = (*launch.sizes.values(), *launch.op.arguments)
    words = (
        struct.unpack("i", struct.pack("i" if isinstance(n, int) else "f", n)) for n in numbers
    )
    return Call(program, launch.kernel, (*buffers, *words), launch.items, _group(launch, kernel))


def _check_arguments(launch: CustomLaunch, kernel: Kernel) -> None:
    """Checked against the kernel's own parameters, since a driver compares only their sizes."""
    op = launch.op
    given = [("global float*", name) for name in launch.arguments]
    given += [("int", name) for name in launch.sizes]
    given += [(type(value).__name__, f"= {value}") for value in op.arguments]
    declared = list(kernel.parameters) or saved_parameters(op)

    def misfit(problem: str) -> ModelError:
        takes = f"\nIt takes ({_listed(declared)})." if declared else ""
        return ModelError(
            f"The kernel '{op.kernel}' in {op.file.name} cannot be called: {problem}.{takes}\n"
            f"It is given ({_listed(given)}). What follows the sizes comes from 'arguments', "
            "where 2 is an int and 2.0 a float."
        )

    if kernel.arguments != len(given):
        raise misfit(f"it has {kernel.arguments} parameters, and there are {len(given)} arguments")
    for number, ((kind, name), (wanted, _)) in enumerate(zip(declared, given, strict=False), 1):
        if not re.fullmatch(ACCEPTS[wanted], kind):
            raise misfit(f"parameter {number}, '{name}', is {kind}, and it is given {wanted}")


def _group(launch: CustomLaunch, kernel: Kernel) -> int:
    """The definition's size, else that of `reqd_work_group_size`, else the driver's choice."""
    (required, *others), limit = kernel.required_group, kernel.max_group
    group = launch.group or required
    if max(others) > 1:
        problem = "the range has one dimension, and its reqd_work_group_size has more"
    elif required and group != required:
        problem = f"its reqd_work_group_size is {required}"
    elif group > limit:
        problem = f"the limit for it on this device is {limit}"
    elif group and launch.items % group:
        problem = f"that does not divide its {launch.items:,} work-items"
    else:
        return group
    raise ModelError(f"The kernel '{launch.kernel}' cannot run in groups of {group}: {problem}.")


def _listed(pairs: list[tuple[str, str]]) -> str:
    return ", ".join(" ".join(pair) for pair in pairs)
