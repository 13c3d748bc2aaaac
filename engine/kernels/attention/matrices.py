"""What the attention kernels have in common."""

import math
from dataclasses import dataclass

import numpy as np

from engine.graph.ops import Array, Attention, Shape
from engine.kernels import strided
from engine.kernels.constant import Constant, padded
from engine.kernels.epilogue import literal
from engine.kernels.launch import Knobs, Launch, Sizes, launch
from engine.kernels.task import Task
from engine.kernels.tensor import Tensor, round_up


@dataclass(frozen=True)
class Matrices:
    """`count` times: [queries][depth] x [depth][keys] x [keys][width]."""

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
        (*leading, queries, depth), (keys, width) = task.inputs[0].shape, task.inputs[2].shape[-2:]
        return cls(task, task.op, math.prod(leading), queries, keys, depth, width)

    def launch(
        self, kernel: str, knobs: Knobs, sizes: Sizes, items: int, unit: int, by_keys: bool = False
    ) -> Launch:
        """Each tensor `t` has t_matrix(i), t_down and t_step; the queries are `x`.

        Scores are in base 2. `bias` is [period][query][key], or `by_keys` [period][key][query],
        with rows of `bias_pitch`: a multiple of `unit`.
        """
        task, y = self.task, self.task.output
        tensors = dict(zip(("x", "keys", "values", "addend"), task.inputs, strict=False))
        if "addend" in tensors:
            tensors["addend"] = tensors["addend"].expand((*y.shape[:-1], self.keys))
        arguments: dict[str, Tensor | Constant] = {**tensors}
        tensors["y"] = y
        leading = strided.axes_of(tensors, range(len(y.shape) - 2))
        macros, own = strided.locate("matrix", leading, tensors)
        for name, tensor in tensors.items():
            own[f"{name}_down"], own[f"{name}_stride"] = tensor.strides[-2:]
        own |= {"query_count": self.queries, "key_count": self.keys}
        own |= {"depth": self.depth, "width": self.width}
        if self.op.bias is not None:
            table = self.op.bias.swapaxes(1, 2) if by_keys else self.op.bias
            shape = (*table.shape[:2], round_up(table.shape[2], unit))
            arguments["bias"] = Constant(f"bias {by_keys}", "float", shape, _pack, (table, shape))
            own |= {"period": shape[0], "bias_pitch": shape[2]}
        macros["SCALE"] = literal(self.op.scale / math.log(2))
        return launch(task, kernel, arguments, {**macros, **knobs}, {**own, **sizes}, items)


def _pack(table: Array, shape: Shape) -> Array:
    return padded(table * np.float32(1 / math.log(2)), shape)
