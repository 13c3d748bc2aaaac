"""The user's own kernel, called as docs/custom-kernels.md says."""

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
    """Its range is never rounded up, and a `group` of 0 is the driver's choice."""

    op: Custom

    @property
    def global_size(self) -> tuple[int]:
        return (self.items,)

    @cached_property
    def source(self) -> str:
        """As written, so that line numbers hold: NVIDIA ignores `#line`. A binary has a note."""
        if self.op.binary:
            return f"// A binary, SHA-256 {hashlib.sha256(self.op.code).hexdigest()}"
        return self.op.code.decode()


def candidates(task: Task) -> Iterator[Candidate]:
    if isinstance(task.op, Custom):
        yield Candidate("custom", _launches, task, streaming_us(task))


def _launches(task: Task) -> list[Launch]:
    op, shape = task.op, task.inputs[0].shape
    assert isinstance(op, Custom)
    tensors = {f"x{number if number > 1 else ''}": x for number, x in enumerate(task.inputs, 1)}
    sizes = dict(zip(SIZES, (*(*shape, 1, 1)[:3], math.prod(shape[3:])), strict=True))
    writes, group = {"y": task.output}, op.group or 0
    return [
        CustomLaunch(op.kernel, tensors, writes, {}, sizes, False, op.items(shape), group, op=op)
    ]
