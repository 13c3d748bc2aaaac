"""The launch of a user's own kernel. docs/custom-kernels.md has the calling convention."""

import hashlib
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from engine.graph.ops import Custom
from engine.kernels.cost_model import streaming_us
from engine.kernels.launch import Candidate, Launch
from engine.kernels.task import Task

SIZES = ("batch", "channels", "height", "width")


@dataclass(frozen=True, eq=False, kw_only=True)
class CustomLaunch(Launch):
    """A launch whose range is never rounded up. A `group` of 0 leaves that size to the driver."""

    op: Custom

    @property
    def global_size(self) -> tuple[int]:
        return (self.items,)

    @cached_property
    def source(self) -> str:
        """The user's source, or for a binary a comment that identifies it.

        Nothing is put before the source, so that errors have the user's line numbers. NVIDIA's
        compiler ignores `#line`.
        """
        if self.op.binary:
            return f"// A binary, SHA-256 {hashlib.sha256(self.op.code).hexdigest()}"
        return self.op.code.decode()


def candidates(task: Task) -> Iterator[Candidate]:
    if isinstance(task.op, Custom):
        yield Candidate("custom", _launches, task, streaming_us(task))


def _launches(task: Task) -> list[Launch]:
    op = task.op
    assert isinstance(op, Custom)
    shape = task.inputs[0].shape
    # Missing axes count as 1, and axes after the fourth are multiplied into it.
    four_axes = (*(*shape, 1, 1)[:3], math.prod(shape[3:]))
    inputs = {f"x{number if number > 1 else ''}": x for number, x in enumerate(task.inputs, 1)}
    result = CustomLaunch(
        kernel=op.kernel,
        reads=inputs,
        writes={"y": task.output},
        knobs={},
        sizes=dict(zip(SIZES, four_axes, strict=True)),
        constant_sizes=False,
        items=op.items(shape),
        group=op.group or 0,
        op=op,
    )
    return [result]
