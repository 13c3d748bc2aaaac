"""Attention in one pass, with an online softmax, so that the scores never reach memory.

`staged.py` has the form in three launches for GPUs with few registers.
"""

from collections.abc import Iterator

from engine.graph.passes.patterns.attention import WIDEST_HEAD
from engine.kernels.attention import staged
from engine.kernels.attention.matrices import Matrices
from engine.kernels.conv import register_tile
from engine.kernels.cost_model import WorkGroupCost, predicted_us, simple_cycles, spill_factor
from engine.kernels.launch import TENSOR_FAMILY, Candidate, Launch, cells_per_item
from engine.kernels.target import WARP_ITEMS
from engine.kernels.task import Task
from engine.kernels.tensor import ceil_div, round_up

_CPU_TILES = {16: [(6, 2), (8, 1)], 32: [(8, 2), (8, 1)]}
"""The register tiles as (keys, vectors of queries), by the number of vector registers."""
_GPU_GROUPS = [(64, 1), (32, 2), (32, 4), (32, 8), (16, 16), (1, 1)]
"""The work-groups as (queries, work-items among which a query's keys are split)."""
_WARPS = 4
_WARP_TILES = [(1, 4, 1), (2, 1, 1), (1, 1, _WARPS), (1, 4, _WARPS)]
"""A warp's work as (tiles of queries, tiles of keys at a time, warps that split the keys)."""
_MMA_TILE = 16
"""The queries, or the keys, in one tile of the tensor-core kernel."""

# All coefficients of the three cost models are estimates. This one is the CPU kernel's.
_SOFTMAX_CYCLES_PER_VECTOR = 8
# These are for one work-item of the portable GPU kernel.
_INSTRUCTIONS_PER_LOAD = 1.6
_SOFTMAX_INSTRUCTIONS_PER_KEY = 6
_WAITS_PER_KEY = 2
_PORTABLE_SLOWDOWN = 2.5
"""The kernel takes this many times as long as its instructions and waits alone would."""
# These are for one work-item of the tensor-core kernel. A column is one number of a query or value.
_BASE_REGISTERS = 30
_REGISTERS_PER_QUERY_COLUMN = 0.4
_REGISTERS_PER_KEY_COLUMN = 0.25
_SCORE_REGISTERS_PER_KEY_TILE = 8
_LOAD_INSTRUCTIONS_PER_COLUMN = 0.5
_MMA_INSTRUCTIONS_PER_COLUMN = 0.8
_SOFTMAX_INSTRUCTIONS_PER_TILE = 50
_RESCALE_INSTRUCTIONS_PER_COLUMN = 0.25
_RESCALE_INSTRUCTIONS = 50
_SPLIT_INSTRUCTIONS_PER_COLUMN = 3
_LOAD_CYCLES_PER_COLUMN = 2
_BIAS_WAITS_PER_ROUND = 2
_FIXED_WAITS = 2


def candidates(task: Task) -> Iterator[Candidate]:
    matrices = Matrices.of(task)
    if not matrices:
        return
    target = task.target
    if target.cpu:
        for keys, vectors in _CPU_TILES[target.registers]:
            us = predicted_us(task, _cpu_cycles(matrices, keys, vectors))
            yield Candidate("attention", _cpu_launch, task, us, {"keys": keys, "vectors": vectors})
        return
    for queries, split in _GPU_GROUPS:
        us = predicted_us(task, _gpu_cycles(matrices, queries, split))
        yield Candidate("attention", _gpu_launch, task, us, {"queries": queries, "split": split})
    yield from staged.candidates(matrices)
    in_halves = all(x.storage == "half" for x in task.inputs[:3])
    if target.tensor_cores and in_halves and matrices.depth % 8 == matrices.width % 8 == 0:
        for tiles, key_tiles, split in _WARP_TILES:
            us = predicted_us(task, _tensor_cycles(matrices, tiles, key_tiles, split))
            knobs = {"tiles": tiles, "steps": key_tiles, "split": split}
            yield Candidate(TENSOR_FAMILY, _tensor_launch, task, us, knobs)


def _cpu_cycles(matrices: Matrices, keys: int, vectors: int) -> float:
    score_multiplies = matrices.depth * ceil_div(matrices.keys, keys)
    value_multiplies = matrices.keys * ceil_div(matrices.width, keys)
    panel_cycles = (
        register_tile.multiply_cycles(keys, vectors) * (score_multiplies + value_multiplies)
        + _SOFTMAX_CYCLES_PER_VECTOR * matrices.keys * vectors
    )
    panels = matrices.count * ceil_div(matrices.queries, vectors * matrices.task.target.lanes)
    return panels * panel_cycles


def _gpu_cycles(matrices: Matrices, queries: int, split: int) -> float:
    groups = matrices.count * ceil_div(matrices.queries, queries)
    items = groups * max(queries * split, WARP_ITEMS)
    keys_per_item = ceil_div(matrices.keys, split)
    loads_per_key = (matrices.depth + matrices.width) / 4
    per_key = _INSTRUCTIONS_PER_LOAD * loads_per_key + _SOFTMAX_INSTRUCTIONS_PER_KEY
    instructions = keys_per_item * per_key
    if split > 1:  # The partial results are added up through local memory.
        instructions += matrices.width * (1 + split / 4)
    waits = _WAITS_PER_KEY * keys_per_item
    target = matrices.task.target
    # A work-item holds a query, its sums, and the key that it is reading.
    slowdown = spill_factor(target, 2 * matrices.depth + matrices.width + _BASE_REGISTERS)
    return _PORTABLE_SLOWDOWN * slowdown * simple_cycles(target, items, instructions, waits)


def _tensor_cycles(matrices: Matrices, query_tiles: int, key_tiles: int, split: int) -> float:
    columns = round_up(matrices.depth, 32) + round_up(matrices.width, 32)
    per_column = query_tiles * _REGISTERS_PER_QUERY_COLUMN + key_tiles * _REGISTERS_PER_KEY_COLUMN
    registers = per_column * columns + _SCORE_REGISTERS_PER_KEY_TILE * key_tiles + _BASE_REGISTERS

    rounds = ceil_div(matrices.keys, _MMA_TILE * key_tiles * split)
    per_query_tile = (
        key_tiles * (columns * _MMA_INSTRUCTIONS_PER_COLUMN + _SOFTMAX_INSTRUCTIONS_PER_TILE)
        + columns * _RESCALE_INSTRUCTIONS_PER_COLUMN
        + _RESCALE_INSTRUCTIONS
    )
    loading = key_tiles * columns * _LOAD_INSTRUCTIONS_PER_COLUMN
    instructions = rounds * (loading + query_tiles * per_query_tile)
    if split > 1:
        instructions += _SPLIT_INSTRUCTIONS_PER_COLUMN * columns
    waits_per_round = 1 if matrices.op.bias is None else 1 + _BIAS_WAITS_PER_ROUND

    cost = WorkGroupCost(
        items=WARP_ITEMS * _WARPS,
        registers=registers,
        local_bytes=0,
        instructions=instructions,
        load_cycles=_LOAD_CYCLES_PER_COLUMN * rounds * key_tiles * columns,
        waits=rounds * waits_per_round + _FIXED_WAITS,
    )
    warps = split * matrices.count * ceil_div(matrices.queries, _MMA_TILE * query_tiles)
    return cost.cycles(matrices.task.target, ceil_div(warps, _WARPS))


def _cpu_launch(task: Task, keys: int, vectors: int) -> list[Launch]:
    matrices = Matrices.of(task)
    assert matrices
    panel_queries = vectors * task.target.lanes
    panels = ceil_div(matrices.queries, panel_queries)
    span = cells_per_item(task.target, matrices.count * panels)
    knobs = register_tile.knobs(keys, vectors)
    knobs |= {"WIDEST": WIDEST_HEAD, "NARROW": int(matrices.width < keys)}
    sizes = {"rows": matrices.count, "columns": panels, "span": span}
    items = ceil_div(matrices.count * panels, span)
    return [
        matrices.launch("attention_vector", knobs, sizes, items, panel_queries, bias_by_key=True)
    ]


def _gpu_launch(task: Task, queries: int, split: int) -> list[Launch]:
    matrices = Matrices.of(task)
    assert matrices
    y = task.output
    group = queries * split
    blocks = ceil_div(matrices.queries, queries)
    knobs = {"LANES": 4, "QUERIES": queries, "SPLIT": split}
    sizes = {"blocks": blocks, "y_aligned": int(y.aligned(len(y.shape) - 1, 4))}
    items = matrices.count * blocks * group
    result = matrices.launch("attention_split", knobs, sizes, items, 1, bias_by_key=True)
    result = result.in_work_groups(group, 16 * group)  # Each work-item has one float4.
    return [_with_row_order(result, task, matrices.count * blocks, group)]


def _tensor_launch(task: Task, tiles: int, steps: int, split: int) -> list[Launch]:
    """`tiles` and `steps` are the label's names for a warp's tiles of queries and of keys."""
    matrices = Matrices.of(task)
    assert matrices
    y = task.output
    lanes = 4 if matrices.width <= 32 else 8
    blocks = ceil_div(matrices.queries, _MMA_TILE * tiles)
    knobs = {
        "LANES": lanes,
        "QUERY_TILES": tiles,
        "KEY_TILES": steps,
        "WARPS": _WARPS,
        "SPLIT": split,
        "TF32": 0,
    }
    sizes = {"blocks": blocks, "matrices": matrices.count}
    sizes["y_aligned"] = int(y.aligned(len(y.shape) - 1, lanes))
    block_items = WARP_ITEMS * split
    items = matrices.count * blocks * block_items
    result = matrices.launch("attention_tensor", knobs, sizes, items, _MMA_TILE * steps)
    local_bytes = 0
    if split > 1:  # Each query has its sums, and four copies of its maximum and its total.
        floats_per_query = round_up(matrices.width, 8 * lanes) + 8
        local_bytes = split * _MMA_TILE * floats_per_query * 4
    result = result.in_work_groups(WARP_ITEMS * _WARPS, local_bytes)
    return [_with_row_order(result, task, matrices.count * blocks, block_items)]


def _with_row_order(launch: Launch, task: Task, blocks: int, block_items: int) -> Launch:
    """Mark a launch as divisible by batch, unless its first axis is the queries of one matrix."""
    return launch.with_row_order(blocks, 1, block_items) if len(task.output.shape) > 2 else launch
