"""The shapes and the arguments that all attention kernels have in common."""

import math
from dataclasses import dataclass

import numpy as np

from engine.graph.ops import Array, Attention, Shape
from engine.kernels import strided
from engine.kernels.constant import Constant, padded
from engine.kernels.epilogue import literal
from engine.kernels.launch import Knobs, Launch, LaunchParts, Sizes, launch
from engine.kernels.task import Task
from engine.kernels.tensor import Tensor, round_up


@dataclass(frozen=True)
class Matrices:
    """An attention task as `count` independent problems, one for each head of each batch item.

    Each multiplies [queries][depth] by [depth][keys], takes the softmax over the keys, and
    multiplies that by the values, which are [keys][width].
    """

    task: Task
    op: Attention
    count: int
    queries: int
    keys: int
    depth: int
    width: int

    @classmethod
    def of(cls, task: Task) -> "Matrices | None":
        if not isinstance(task.op, Attention):
            return None
        *leading, queries, depth = task.inputs[0].shape
        keys, width = task.inputs[2].shape[-2:]
        return cls(task, task.op, math.prod(leading), queries, keys, depth, width)

    def launch(
        self,
        kernel: str,
        knobs: Knobs,
        sizes: Sizes,
        items: int,
        bias_multiple: int,
        bias_by_key: bool = False,
    ) -> Launch:
        """Return a launch that has these knobs and sizes, and those of `launch_parts`."""
        parts = self.launch_parts(bias_multiple, bias_by_key)
        knobs = {**parts.knobs, **knobs}
        return launch(self.task, kernel, parts.arguments, knobs, {**parts.sizes, **sizes}, items)

    def launch_parts(self, bias_multiple: int, bias_by_key: bool = False) -> LaunchParts:
        """Return the arguments `x` (the queries), `keys` and `values`, and how to address them.

        For each tensor `t`, `t_matrix(i)` is the offset of its i-th matrix, and `t_down` and
        `t_stride` are the strides of its last two axes.

        The scores may have a computed `addend` and a constant `bias`. The bias is
        [period][query][key] or, with `bias_by_key`, [period][key][query]. It repeats after `period`
        matrices, and its rows are padded to `bias_pitch`, a multiple of `bias_multiple`.
        SCALE and the bias are multiplied by log2(e), so that the softmax can use powers of two.
        """
        y = self.task.output
        inputs = dict(zip(("x", "keys", "values", "addend"), self.task.inputs, strict=False))
        if "addend" in inputs:
            inputs["addend"] = inputs["addend"].expand((*y.shape[:-1], self.keys))
        tensors = inputs | {"y": y}
        leading = strided.axes_of(tensors, range(len(y.shape) - 2))
        macros, common = strided.locate("matrix", leading, tensors)
        macros["SCALE"] = literal(self.op.scale / math.log(2))
        for name, tensor in tensors.items():
            common[f"{name}_down"], common[f"{name}_stride"] = tensor.strides[-2:]
        common |= {"query_count": self.queries, "key_count": self.keys}
        common |= {"depth": self.depth, "width": self.width}
        arguments: dict[str, Tensor | Constant] = {**inputs}
        if self.op.bias is not None:
            bias = self.op.bias.swapaxes(1, 2) if bias_by_key else self.op.bias
            shape = (*bias.shape[:2], round_up(bias.shape[2], bias_multiple))
            layout = "bias by key" if bias_by_key else "bias by query"
            arguments["bias"] = Constant(layout, "float", shape, _pack_bias, (bias, shape))
            common |= {"period": shape[0], "bias_pitch": shape[2]}
        return LaunchParts(arguments, macros, common)


def _pack_bias(bias: Array, shape: Shape) -> Array:
    return padded(bias * np.float32(1 / math.log(2)), shape)
