"""Build and call a user's own kernel, or explain why that is not possible."""

import logging
import re
import struct

from engine.devices import Device
from engine.devices.interface import Built, Call, Kernel, Program
from engine.errors import ModelError
from engine.kernels.custom import CustomLaunch
from engine.kernels.custom.binaries import saved_parameters, unpack

_PARAMETER_TYPES = {
    "global float*": r"(global|constant) float\d*\*",
    "int": "u?int",
    "float": "float",
}
"""For each kind of argument, a pattern for the parameter types that can take it."""
_FILE_NAME_IN_LOG = re.compile(r"(?<!\S)(<\w+>|\S+\.cl|\d+)(?=:\d+:\d+)")
"""The name that a compiler gives the source in its messages, before the line and column."""
log = logging.getLogger(__name__)


def program_of(launch: CustomLaunch, name: str, device: Device, flags: str) -> Program:
    """Return the program to build. It is never cached, as a cached one may lose its parameters."""
    if launch.op.binary:
        return Program(name, unpack(launch.op, device), cache=False)
    return Program(name, launch.source, f"-cl-kernel-arg-info {flags}", cache=False)


def find_kernel(launch: CustomLaunch, built: Built, device: Device, flags: str) -> Kernel:
    """Return the launch's kernel from a build. Raises `ModelError` if the build lacks it."""
    op = launch.op
    text = _FILE_NAME_IN_LOG.sub(lambda _: op.file.name, built.log)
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
    """Compare the arguments with the kernel's parameter types. A driver compares only sizes."""
    op = launch.op
    given = [("global float*", name) for name in launch.arguments]
    given += [("int", name) for name in launch.sizes]
    given += [(type(value).__name__, f"= {value}") for value in op.arguments]
    declared = list(kernel.parameters) or saved_parameters(op)

    def mismatch(problem: str) -> ModelError:
        takes = f"\nIt takes ({_listed(declared)})." if declared else ""
        return ModelError(
            f"The kernel '{op.kernel}' in {op.file.name} cannot be called: {problem}.{takes}\n"
            f"It is given ({_listed(given)}). What follows the sizes comes from 'arguments', "
            "where 2 is an int and 2.0 a float."
        )

    if kernel.arguments != len(given):
        raise mismatch(
            f"it has {kernel.arguments} parameters, and there are {len(given)} arguments"
        )
    for number, ((kind, name), (wanted, _)) in enumerate(zip(declared, given, strict=False), 1):
        if not re.fullmatch(_PARAMETER_TYPES[wanted], kind):
            raise mismatch(f"parameter {number}, '{name}', is {kind}, and it is given {wanted}")


def _group(launch: CustomLaunch, kernel: Kernel) -> int:
    """Return the definition's work-group size, or else the kernel's required one, or else 0."""
    required, *other_dimensions = kernel.required_group
    limit = kernel.max_group
    group = launch.group or required
    if max(other_dimensions) > 1:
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
