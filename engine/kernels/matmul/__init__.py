"""The matrix product of two computed tensors, in floats or in int8."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from engine.graph.ops import MatMul
from engine.kernels import strided
from engine.kernels.cost_model import predicted_us, simple_cycles, spill_factor
from engine.kernels.epilogue import float_bits
from engine.kernels.launch import Candidate, Launch, grid_launch
from engine.kernels.task import Task
from engine.kernels.tensor import ceil_div

_CPU_ROWS = (8, 4)
"""The choices for the number of output rows that are computed together."""
_GPU_ROWS = (4, 8, 1)
_MAX_PAIRS_DEPTH = 8192
"""The longest sum for matmul_pairs.cl, which copies rows of the first input to a private array."""

# The cost model, for each term of the sum. These are estimates.
_INSTRUCTIONS_PER_ROW = 1.5
_LOOP_INSTRUCTIONS = 2
_WAITS_PER_TERM = 0.25
_BASE_REGISTERS = 20


def candidates(task: Task) -> Iterator[Candidate]:
    if not isinstance(task.op, MatMul):
        return
    target = task.target
    height = task.output.shape[-2]
    depth = task.inputs[0].shape[-1]
    family = "int8 matmul" if task.integer else "matmul"
    for rows in _CPU_ROWS if target.cpu else _GPU_ROWS:
        items = math.prod(task.output.shape) / target.lanes / height * ceil_div(height, rows)
        instructions = depth * (_INSTRUCTIONS_PER_ROW * rows + _LOOP_INSTRUCTIONS)
        cycles = simple_cycles(target, items, instructions, depth * _WAITS_PER_TERM)
        if not target.cpu:
            cycles *= spill_factor(target, (rows + 1) * (target.lanes + 2) + _BASE_REGISTERS)
        yield Candidate(family, _launches, task, predicted_us(task, cycles), {"rows": rows})


def _launches(task: Task, rows: int) -> list[Launch]:
    y = task.output
    target = task.target
    *leading, height, width = y.shape
    x, other = (tensor.expand((*leading, *tensor.shape[-2:])) for tensor in task.inputs)
    depth = x.shape[-1]
    bands = ceil_div(height, rows)
    tensors = {"y": y, "x": x, "other": other}
    matrices = strided.axes_of(tensors, range(len(leading)))
    macros, sizes = strided.locate("matrix", matrices, tensors)
    macros |= {"ROWS": rows, "INTEGERS": int(task.integer)}
    sizes |= {f"{name}_down": tensor.strides[-2] for name, tensor in tensors.items()}
    sizes |= {"height": height, "width": width, "depth": depth, "bands": bands}
    sizes |= {"x_across": x.strides[-1], "y_stride": y.strides[-1]}
    sizes["y_aligned"] = int(y.aligned(len(y.shape) - 1, target.lanes))
    if task.integer:
        scale = np.float32(x.value_type.scale[0]) * np.float32(other.value_type.scale[0])
        if task.divisor is not None:
            scale = scale / task.divisor[0]
        sizes |= {"x_zero": x.value_type.zero[0], "other_zero": other.value_type.zero[0]}
        sizes["scale_bits"] = float_bits(float(scale))

    grid = strided.count(matrices) * bands, ceil_div(width, target.lanes)
    arguments = {"x": x, "other": other}
    if task.integer and target.cpu and depth <= _MAX_PAIRS_DEPTH:
        macros |= {"PAIRS": _MAX_PAIRS_DEPTH // 2, f"DOTS_{target.dot_instructions}": 1}
        result = grid_launch(task, "matmul_pairs", arguments, macros, sizes, grid)
        # The private array is large, and a driver keeps one for every work-item of a work-group.
        return [replace(result, any_group=False)]
    return [grid_launch(task, "matmul", arguments, macros, sizes, grid)]
