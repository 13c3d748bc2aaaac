"""The product of two computed tensors."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from engine.graph.ops import MatMul
from engine.kernels import strided
from engine.kernels.cost_model import plain_cycles, predicted_us
from engine.kernels.epilogue import float_bits
from engine.kernels.launch import Candidate, Launch, grid_launch
from engine.kernels.task import Task
from engine.kernels.tensor import ceil_div

_DEEPEST_PAIRS = 8192


def candidates(task: Task) -> Iterator[Candidate]:
    if isinstance(task.op, MatMul):
        height, depth = task.output.shape[-2], task.inputs[0].shape[-1]
        for rows in (8, 4) if task.target.cpu else (4, 8, 1):
            items = (
                math.prod(task.output.shape) / task.target.lanes / height * ceil_div(height, rows)
            )
            cycles = plain_cycles(task.target, items, depth * (1.5 * rows + 2), depth / 4)
            yield Candidate(
                "int8 " * task.integer + "matmul",
                _launches,
                task,
                predicted_us(task, cycles),
                {"rows": rows},
            )


def _launches(task: Task, rows: int) -> list[Launch]:
    y, lanes = task.output, task.target.lanes
    *leading, height, width = y.shape
    x, other = (t.expand((*leading, *t.shape[-2:])) for t in task.inputs)
    tensors = {"y": y, "x": x, "other": other}
    matrices = strided.axes_of(tensors, range(len(leading)))
    macros, sizes = strided.locate("matrix", matrices, tensors)
    bands = ceil_div(height, rows)
    sizes |= {f"{name}_down": tensor.strides[-2] for name, tensor in tensors.items()}
    sizes |= {"height": height, "width": width, "depth": x.shape[-1], "bands": bands}
    sizes |= {"x_across": x.strides[-1], "y_stride": y.strides[-1]}
    sizes["y_aligned"] = int(y.aligned(len(y.shape) - 1, lanes))
    grid = strided.count(matrices) * bands, ceil_div(width, lanes)
    arguments = {"x": x, "other": other}
    macros |= {"ROWS": rows, "INTEGERS": int(task.integer)}
    if task.integer:
        unit = np.float32(x.value_type.scale[0]) * np.float32(other.value_type.scale[0])
        unit = unit if task.divisor is None else unit / task.divisor[0]
        sizes |= {"x_zero": x.value_type.zero[0], "other_zero": other.value_type.zero[0]}
        sizes["unit"] = float_bits(float(unit))
    if task.integer and task.target.cpu and x.shape[-1] <= _DEEPEST_PAIRS:
        macros |= {"PAIRS": _DEEPEST_PAIRS // 2, f"DOTS_{task.target.dot_instructions}": 1}
        # Its private rows are large, and a driver keeps those of a whole work-group at once.
        return [
            replace(
                grid_launch(task, "matmul_pairs", arguments, macros, sizes, grid), any_group=False
            )
        ]
    return [grid_launch(task, "matmul", arguments, macros, sizes, grid)]
