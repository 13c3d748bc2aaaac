"""The operator that runs a user's own OpenCL kernel."""

import math
from dataclasses import dataclass
from pathlib import Path

from engine.errors import ModelError
from engine.graph.ops.base import Array, Op, Shape, require, show

SAME = -1
"""In place of a size, this stands for the size of the same axis of the first input."""


@dataclass(frozen=True, eq=False)
class Custom(Op):
    """A user's kernel. It reads and writes float32 in the model's layout, batch first."""

    file: Path
    code: bytes
    """The contents of the file when the model was read: UTF-8 source, or a binary."""
    binary: bool
    kernel: str
    arguments: tuple[int | float, ...] = ()
    output: Shape | None = None
    """The output's shape without the batch axis. None means the shape of the first input."""
    range: Shape | None = None
    """Sizes whose product is the number of work-items for one batch item. None means `output`."""
    group: int | None = None
    """The work-group size. None leaves it to the driver."""

    def shape(self, *inputs: Shape) -> Shape:
        require(inputs[0], "its input is a scalar")
        require(self.items(inputs[0]) < 2**31, "its range has 2^31 work-items or more")
        return _resolved(self.output, inputs[0])

    def items(self, x: Shape) -> int:
        """Return the number of work-items for an input of this shape."""
        return math.prod(_resolved(self.range or self.output, x))

    def flops(self, *inputs: Shape) -> int:
        return 0  # Unknown.

    def reference(self, *inputs: Array) -> Array:
        raise ModelError(f"The custom kernel '{self.kernel}' has no NumPy reference.")


def _resolved(sizes: Shape | None, x: Shape) -> Shape:
    if sizes is None:
        return x
    require(SAME not in sizes[len(x) - 1 :], f"a size of -1 has no axis in its input of {show(x)}")
    return (x[0], *(x[axis] if size == SAME else size for axis, size in enumerate(sizes, 1)))
