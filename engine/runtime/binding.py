"""Turn a candidate into kernels whose arguments are set once and for all."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyopencl as cl

from engine.errors import DeviceError
from engine.kernels.custom import CustomLaunch
from engine.kernels.launch import Candidate, Constant, Launch
from engine.kernels.tensor import ceil_div, round_up
from engine.planning.ranking import obstacle
from engine.runtime import custom
from engine.runtime.buffers import Buffers
from engine.runtime.programs import Programs

FLOPS_PER_UNIT = 2e9
"""The most that one launch gives a GPU's compute unit. The slowest do it in under half a second,
well clear of the 2 s after which Windows resets a GPU."""


@dataclass(frozen=True)
class Call:
    """The arguments of one `enqueue_nd_range_kernel`."""

    name: str
    kernel: Any
    global_size: tuple[int]
    local_size: tuple[int] | None
    offset: tuple[int] | None

    def enqueue(self, queue: Any) -> Any:
        extent = self.global_size, self.local_size, self.offset
        return cl.enqueue_nd_range_kernel(queue, self.kernel, *extent)


@dataclass(frozen=True)
class Bound:
    candidate: Candidate
    calls: tuple[Call, ...]
    constants: Mapping[Constant, Any]
    held: tuple[Any, ...]
    """Its buffers, which a kernel does not keep alive."""

    def enqueue(self, queue: Any) -> list[Any]:
        return [call.enqueue(queue) for call in self.calls]


def work_group_limit(kernel: Any) -> int:
    """Known only after the build, and often below the device's."""
    info = cl.kernel_work_group_info.WORK_GROUP_SIZE
    return kernel.get_work_group_info(info, kernel.context.devices[0])


def bind(
    candidate: Candidate,
    flops: int,
    programs: Programs,
    buffers: Buffers,
    uploaded: Mapping[Constant, Any],
) -> Bound:
    """Raises `DeviceError` if it does not build or fit. `uploaded` holds weights to reuse."""
    if reason := obstacle(candidate):
        raise DeviceError(f"'{candidate.label}' does not fit the device: {reason}.")
    kernels = [programs.kernel(launch) for launch in candidate.launches]
    if isinstance(own := candidate.launches[0], CustomLaunch):
        return _bind_custom(candidate, own, kernels[0], buffers)
    groups = [_group(candidate, *pair) for pair in zip(candidate.launches, kernels, strict=True)]
    constants = {c: uploaded.get(c) or buffers.upload(c) for c in candidate.constants}
    target, calls, held = candidate.task.target, [], []
    pieces = 1 if target.cpu else max(1, ceil_div(flops, int(FLOPS_PER_UNIT * target.units)))
    for launch, kernel, group in zip(candidate.launches, kernels, groups, strict=True):
        for index, argument in enumerate(launch.arguments.values()):
            held.append(
                constants[argument] if isinstance(argument, Constant) else buffers.of(argument)
            )
            kernel.set_arg(index, held[-1])
        if not launch.baked:
            kernel.set_arg(len(launch.arguments), np.array([*launch.all_sizes.values()], np.int32))
        total = round_up(launch.items, group)
        length = round_up(ceil_div(total, pieces), group)
        for start in range(0, total, length):
            size = (min(length, total - start),)
            calls.append(Call(launch.kernel, kernel, size, (group,), (start,) if start else None))
    return Bound(candidate, tuple(calls), constants, tuple(held))


def _bind_custom(
    candidate: Candidate, launch: CustomLaunch, kernel: Any, buffers: Buffers
) -> Bound:
    held = [buffers.of(tensor) for tensor in (*candidate.task.inputs, candidate.task.output)]
    custom.set_arguments(kernel, launch, held)
    group = custom.work_group(kernel, launch, work_group_limit(kernel))
    call = Call(launch.kernel, kernel, launch.global_size, group, None)
    return Bound(candidate, (call,), {}, tuple(held))


def _group(candidate: Candidate, launch: Launch, kernel: Any) -> int:
    limit = work_group_limit(kernel)
    if launch.group > limit and (candidate.group or not launch.any_group):
        raise DeviceError(
            f"'{candidate.label}' needs work-groups of {launch.group}, and the limit for this "
            f"kernel on this device is {limit}."
        )
    return min(launch.group, limit)
