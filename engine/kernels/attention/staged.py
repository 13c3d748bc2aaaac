"""Attention in three launches, for GPUs whose registers cannot hold a query and its result.

The scores and their softmax go through memory, so each launch is a small register tile.
"""

from collections.abc import Iterator
from dataclasses import replace

from engine.kernels.attention.matrices import Matrices
from engine.kernels.cost_model import (
    LOAD_CYCLES_PER_ITEM,
    WorkGroupCost,
    min_bytes,
    predicted_us,
    simple_cycles,
)
from engine.kernels.epilogue import Epilogue
from engine.kernels.launch import Candidate, Launch, grid_launch
from engine.kernels.task import Task
from engine.kernels.tensor import Tensor, ceil_div, round_up

_LANES = 4
_LAUNCHES = 3
_FEW_QUERIES = 2
"""VideoCore converts halves in software, which leaves it registers for only this many queries."""

# The cost model. These are estimates. An iteration of either product loads 8 vectors, and makes 64
# multiply-adds.
_REGISTERS = 56
_INSTRUCTIONS_PER_ITERATION = 96
_LOADS_PER_ITERATION = 8
_WAITS_PER_ITERATION = 0.5
_SOFTMAX_INSTRUCTIONS_PER_VECTOR = 30
_SCORE_PASSES = 4
"""The scores and their softmax are each written once and read from memory once."""


def candidates(matrices: Matrices) -> Iterator[Candidate]:
    task = matrices.task
    if not task.target.architecture.has_few_registers:
        return
    key_vectors = ceil_div(matrices.keys, _LANES)
    cycles = _product_cycles(matrices, key_vectors, ceil_div(matrices.depth, _LANES))
    cycles += _product_cycles(matrices, ceil_div(matrices.width, _LANES), key_vectors)
    rows = matrices.count * matrices.queries
    softmax_instructions = _SOFTMAX_INSTRUCTIONS_PER_VECTOR * key_vectors
    cycles += simple_cycles(task.target, rows, softmax_instructions, key_vectors)
    moved_bytes = min_bytes(task) + _SCORE_PASSES * _scratch(matrices, "scores").nbytes
    us = predicted_us(task, cycles, _LAUNCHES, moved_bytes)
    yield Candidate("attention", _launches, task, us, {"launches": _LAUNCHES})


def _product_cycles(matrices: Matrices, columns: int, iterations: int) -> float:
    target = matrices.task.target
    cost = WorkGroupCost(
        items=target.work_group,
        registers=_REGISTERS,
        local_bytes=0,
        instructions=iterations * _INSTRUCTIONS_PER_ITERATION,
        load_cycles=iterations * _LOADS_PER_ITERATION * LOAD_CYCLES_PER_ITEM * target.work_group,
        waits=iterations * _WAITS_PER_ITERATION,
    )
    items = matrices.count * ceil_div(matrices.queries, _LANES) * columns
    return cost.cycles(target, ceil_div(items, target.work_group))


def _scratch(matrices: Matrices, name: str) -> Tensor:
    shape = matrices.count * matrices.queries, round_up(matrices.keys, _LANES)
    return Tensor.packed(name, "float", shape).as_scratch()


def _launches(task: Task, launches: int) -> list[Launch]:
    matrices = Matrices.of(task)
    assert matrices
    scores = _scratch(matrices, "scores")
    weights = _scratch(matrices, "softmax")
    score_rows, score_pitch = scores.shape
    blocks = ceil_div(matrices.queries, _LANES)
    arguments, knobs, sizes = matrices.launch_parts(bias_multiple=_LANES)
    knobs |= {"LANES": _LANES}
    sizes |= {"blocks": blocks, "score_pitch": score_pitch}
    values = arguments.pop("values")

    scoring = replace(task, op=None, output=scores, epilogue=Epilogue())
    grid = matrices.count * blocks, score_pitch // _LANES
    score = grid_launch(scoring, "attention_scores", arguments, knobs, sizes, grid)

    normalising = Task(task.target, None, (scores,), weights)
    row_sizes = {"key_count": matrices.keys, "score_pitch": score_pitch}
    softmax = grid_launch(
        normalising, "attention_softmax", {}, {"LANES": _LANES}, row_sizes, (score_rows, 1)
    )

    y = task.output
    has_spare_registers = task.target.architecture.registers > _REGISTERS
    queries = _LANES if has_spare_registers or values.storage == "float" else _FEW_QUERIES
    blocks = ceil_div(matrices.queries, queries)
    knobs |= {"QUERIES": queries}
    sizes |= {"blocks": blocks, "y_aligned": int(y.aligned(len(y.shape) - 1, _LANES))}
    grid = matrices.count * blocks, ceil_div(matrices.width, _LANES)
    operands = {"weights": weights, "values": values}
    return [score, softmax, grid_launch(task, "attention_values", operands, knobs, sizes, grid)]
