"""Build the user's own kernels, and explain whatever keeps one from being called."""

import logging
import re
from typing import Any

import numpy as np
import pyopencl as cl

from engine.devices import Device
from engine.devices.opencl.status import build_from_source, status_text
from engine.errors import ModelError
from engine.graph.ops import Custom
from engine.kernels.custom import CustomLaunch
from engine.runtime.binaries import saved_parameters, unpack

ACCEPTS = {"global float*": r"(global|constant) float\d*\*", "int": "u?int", "float": "float"}
"""The parameter types that may take each kind of argument."""
DRIVERS_FILE_NAME = re.compile(r"(?<!\S)(<\w+>|\S+\.cl|\d+)(?=:\d+:\d+)")
"""What compilers call the source in their messages."""
log = logging.getLogger(__name__)


def build_program(launch: CustomLaunch, context: Any, device: Device, flags: str) -> Any:
    """Source is never cached: a program that comes from a binary may not know its parameters."""
    op = launch.op
    if op.binary:
        return _load_binary(op, context, device)
    options = f"-cl-kernel-arg-info {flags}".encode()
    program, failure, text = build_from_source(context, launch.source, options)
    text = DRIVERS_FILE_NAME.sub(lambda _: op.file.name, text)
    if failure:
        given = f" with the options '{flags}'" if flags else ""
        headline = f"{op.file.name} did not build on {device.label}{given}: {failure}."
        raise ModelError(f"{headline}\n{text}".strip())
    log.info("Built %s. %s", op.file.name, text)
    return program


def find_kernel(program: Any, op: Custom) -> Any:
    names = [kernel.function_name for kernel in program.all_kernels()]
    if op.kernel not in names:
        has = f"It has: {', '.join(sorted(names))}." if names else "It has no kernel at all."
        raise ModelError(f"{op.file.name} has no kernel '{op.kernel}'. {has}")
    return cl.Kernel(program, op.kernel)


def set_arguments(kernel: Any, launch: CustomLaunch, buffers: list[Any]) -> None:
    """Checked against the kernel's own parameters, since a driver compares only their sizes."""
    op = launch.op
    given = [("global float*", name) for name in launch.arguments]
    given += [("int", name) for name in launch.sizes]
    given += [(type(value).__name__, f"= {value}") for value in op.arguments]
    declared = parameters(kernel) or saved_parameters(op)

    def misfit(problem: str) -> ModelError:
        takes = f"\nIt takes ({_listed(declared)})." if declared else ""
        return ModelError(
            f"The kernel '{op.kernel}' in {op.file.name} cannot be called: {problem}.{takes}\n"
            f"It is given ({_listed(given)}). What follows the sizes comes from 'arguments', "
            "where 2 is an int and 2.0 a float."
        )

    if kernel.num_args != len(given):
        raise misfit(f"it has {kernel.num_args} parameters, and there are {len(given)} arguments")
    for number, ((kind, name), (wanted, _)) in enumerate(zip(declared, given, strict=False), 1):
        if not re.fullmatch(ACCEPTS[wanted], kind):
            raise misfit(f"parameter {number}, '{name}', is {kind}, and it is given {wanted}")
    numbers = (*launch.sizes.values(), *op.arguments)
    values = [*buffers, *(np.int32(n) if isinstance(n, int) else np.float32(n) for n in numbers)]
    for index, value in enumerate(values):
        try:
            kernel.set_arg(index, value)
        except cl.Error as error:
            raise misfit(
                f"parameter {index + 1} is no {given[index][0]}, {status_text(error.code)}"
            ) from None


def work_group(kernel: Any, launch: CustomLaunch, limit: int) -> tuple[int] | None:
    """The definition's size, else that of `reqd_work_group_size`, else the driver's choice."""
    info = cl.kernel_work_group_info.COMPILE_WORK_GROUP_SIZE
    required, *others = kernel.get_work_group_info(info, kernel.context.devices[0])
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
        return (group,) if group else None
    raise ModelError(f"The kernel '{launch.kernel}' cannot run in groups of {group}: {problem}.")


def _load_binary(op: Custom, context: Any, device: Device) -> Any:
    try:
        program = cl._cl._Program(context, context.devices, [unpack(op, device)])
        program._build(b"")
    except cl.Error as error:
        raise ModelError(
            f"{device.label}, driver {device.driver}, refused {op.file.name}: "
            f"{status_text(error.code)}. "
            "A binary runs only on the device and driver that it was made for. Make it again "
            "for this one, or name its source."
        ) from None
    return program


def parameters(kernel: Any) -> list[tuple[str, str]]:
    """Each one's type and name; none if the driver does not know them."""
    info, spaces = cl.kernel_arg_info, cl.kernel_arg_address_qualifier
    words = {spaces.GLOBAL: "global ", spaces.LOCAL: "local ", spaces.CONSTANT: "constant "}
    fields = info.ADDRESS_QUALIFIER, info.TYPE_NAME, info.NAME
    try:
        rows = [[kernel.get_arg_info(n, f) for f in fields] for n in range(kernel.num_args)]
    except cl.Error:
        return []
    return [(words.get(space, "") + kind, name) for space, kind, name in rows]


def _listed(pairs: list[tuple[str, str]]) -> str:
    return ", ".join(" ".join(pair) for pair in pairs)
