"""Which candidates a device can take, and which one a user means."""

import re
from collections.abc import Sequence
from dataclasses import replace

from engine.errors import InputError
from engine.graph.ops import Custom
from engine.kernels.launch import Candidate
from engine.kernels.tensor import Tensor


def obstacle(candidate: Candidate) -> str | None:
    """The limit of the device that the candidate exceeds, if any."""
    target = candidate.task.target
    device = target.device
    op = candidate.task.op
    if not device.has_compiler and not (isinstance(op, Custom) and op.binary):
        return "the device has no compiler, so it runs only custom kernels that come as binaries"
    for launch in candidate.launches:
        if launch.group > target.max_group:
            return f"it needs work-groups of {launch.group}, and the limit is {target.max_group}"
        if launch.local_bytes > device.local_memory:
            needed, limit = launch.local_bytes, device.local_memory
            return f"it needs {needed:,} bytes of local memory, and the limit is {limit:,}"
        for argument in launch.arguments.values():
            limit = device.max_buffer
            if isinstance(argument, Tensor):
                limit = min(limit, (2**31 - 1) * argument.itemsize)
            if argument.buffer_bytes > limit:
                needed = argument.buffer_bytes
                return f"it needs a buffer of {needed:,} bytes, and the limit is {limit:,}"
    return None


def split_label(label: str) -> tuple[str, int | None]:
    """A candidate's own label, and the work-group size that may follow it."""
    name = " ".join(label.split())
    match = re.fullmatch(r"(.*) group=(-?\d{1,9})", name)
    return (match[1], int(match[2])) if match else (name, None)


def named_candidate(candidates: Sequence[Candidate], label: str) -> Candidate:
    """The candidate with this label, which may end in `group=N` to set the work-group size."""
    name, group = split_label(label)
    candidate = next((candidate for candidate in candidates if candidate.label == name), None)
    if not candidate:
        raise InputError(
            f"On this device it has no kernel '{name}'; one is '{candidates[0].label}'."
        )
    if group is not None and any(launch.group != group for launch in candidate.launches):
        if group < 1:
            raise InputError("A work-group has at least 1 work-item.")
        if isinstance(candidate.task.op, Custom):
            raise InputError("A custom kernel's work-group size is its 'group' in the definition.")
        if not any(launch.any_group for launch in candidate.launches):
            own = candidate.launches[-1].group
            raise InputError(f"'{name}' is built for work-groups of {own}. Pick another kernel.")
        candidate = replace(candidate, group=group)
    if reason := obstacle(candidate):
        raise InputError(f"'{label}' does not fit the device: {reason}.")
    return candidate
