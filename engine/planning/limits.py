"""Check a candidate against the limits that a device reports before anything is built."""

from engine.graph.ops import Custom
from engine.kernels.launch import Candidate
from engine.kernels.tensor import Tensor

_MAX_TENSOR_ELEMENTS = 2**31 - 1
"""The kernels index tensors with 32-bit signed integers."""


def obstacle(candidate: Candidate) -> str | None:
    """Return a clause that says which limit of the device the candidate exceeds, or None."""
    target = candidate.task.target
    device = target.device
    op = candidate.task.op
    if not device.has_compiler and not (isinstance(op, Custom) and op.binary):
        return "the device has no compiler, so it runs only custom kernels that come as binaries"
    for launch in candidate.launches:
        if launch.group > target.max_group:
            return f"it needs work-groups of {launch.group}, and the limit is {target.max_group}"
        if launch.local_bytes > device.local_memory:
            return (
                f"it needs {launch.local_bytes:,} bytes of local memory, "
                f"and the limit is {device.local_memory:,}"
            )
        for name in launch.images:
            if launch.texel_count(name) > device.max_image_texels:
                return (
                    f"it needs an image of {launch.texel_count(name):,} texels, "
                    f"and the limit is {device.max_image_texels:,}"
                )
        for argument in launch.arguments.values():
            limit = device.max_buffer
            if isinstance(argument, Tensor):
                limit = min(limit, _MAX_TENSOR_ELEMENTS * argument.itemsize)
            if argument.buffer_bytes > limit:
                return (
                    f"it needs a buffer of {argument.buffer_bytes:,} bytes, "
                    f"and the limit is {limit:,}"
                )
    return None
