"""Attention in one pass: the scores never reach memory."""

from collections.abc import Iterator

from engine.graph.passes.patterns.attention import WIDEST_HEAD
from engine.kernels.attention.matrices import Matrices
from engine.kernels.conv import register_tile
from engine.kernels.cost_model import Group, plain_cycles, predicted_us
from engine.kernels.launch import ITEMS_PER_CORE, TENSOR_FAMILY, Candidate, Launch
from engine.kernels.task import Task
from engine.kernels.tensor import ceil_div, round_up

_CPU_TILES = {16: [(6, 2), (8, 1)], 32: [(8, 2), (8, 1)]}
"""(keys, vectors of queries) by the count of registers."""
_SPLITS = [(64, 1), (32, 2), (32, 4), (32, 8), (16, 16), (1, 1)]
_WARPS = 4
_WARP_TILES = [(1, 4, 1), (2, 1, 1), (1, 1, _WARPS), (1, 4, _WARPS)]


def candidates(task: Task) -> Iterator[Candidate]:
    if not (each := Matrices.of(task)):
        return
    target = task.target
    if target.cpu:
        for keys, vectors in _CPU_TILES[target.registers]:
            tiles = each.depth * ceil_div(each.keys, keys) + each.keys * ceil_div(each.width, keys)
            cell = tiles * register_tile.step_cycles(keys, vectors) + 8 * each.keys * vectors
            cells = each.count * ceil_div(each.queries, vectors * target.lanes)
            knobs = {"keys": keys, "vectors": vectors}
            yield Candidate("attention", _vector, task, predicted_us(task, cells * cell), knobs)
        return
    for queries, split in _SPLITS:
        items = each.count * ceil_div(each.queries, queries) * max(queries * split, 32)
        turns, loads = ceil_div(each.keys, split), (each.depth + each.width) / 4
        instructions = turns * (1.6 * loads + 6) + (split > 1) * each.width * (1 + split / 4)
        us = predicted_us(task, 2.5 * plain_cycles(target, items, instructions, 2 * turns))
        yield Candidate("attention", _split, task, us, {"queries": queries, "split": split})
    halves = all(x.storage == "half" for x in task.inputs[:3])
    if target.tensor_cores and halves and each.depth % 8 == each.width % 8 == 0:
        for tiles, steps, split in _WARP_TILES:
            both = round_up(each.depth, 32) + round_up(each.width, 32)
            registers = (tiles * 0.4 + steps * 0.25) * both + 8 * steps + 30
            rounds = ceil_div(each.keys, 16 * steps * split)
            issued = rounds * (
                steps * both * 0.5 + tiles * (steps * (both * 0.8 + 50) + both / 4 + 50)
            )
            warps = split * each.count * ceil_div(each.queries, 16 * tiles)
            issued += (split > 1) * 3 * both
            group = Group(
                32 * _WARPS,
                registers,
                0,
                issued,
                2 * rounds * steps * both,
                rounds * (1 + 2 * (each.op.bias is not None)) + 2,
            )
            cycles = group.cycles(target, ceil_div(warps, _WARPS))
            knobs = {"tiles": tiles, "steps": steps, "split": split}
            yield Candidate(TENSOR_FAMILY, _tensor, task, predicted_us(task, cycles), knobs)


def _vector(task: Task, keys: int, vectors: int) -> list[Launch]:
    each, target = Matrices.of(task), task.target
    assert each
    panels = ceil_div(each.queries, vectors * target.lanes)
    span = ceil_div(each.count * panels, target.units * ITEMS_PER_CORE)
    knobs = register_tile.knobs(keys, vectors) | {
        "WIDEST": WIDEST_HEAD,
        "NARROW": int(each.width < keys),
    }
    sizes = {"rows": each.count, "columns": panels, "span": span}
    items = ceil_div(each.count * panels, span)
    return [each.launch("attention_vector", knobs, sizes, items, vectors * target.lanes, True)]


def _split(task: Task, queries: int, split: int) -> list[Launch]:
    each, y, group = Matrices.of(task), task.output, queries * split
    assert each
    blocks, knobs = (
        ceil_div(each.queries, queries),
        {"LANES": 4, "QUERIES": queries, "SPLIT": split},
    )
    sizes = {"blocks": blocks, "y_aligned": int(y.aligned(len(y.shape) - 1, 4))}
    plain = each.launch("attention_split", knobs, sizes, each.count * blocks * group, 1, True)
    return [_in_order(plain.in_work_groups(group, 16 * group), task, each.count * blocks, 1, group)]


def _tensor(task: Task, tiles: int, steps: int, split: int) -> list[Launch]:
    each, y = Matrices.of(task), task.output
    assert each
    lanes, blocks = 4 if each.width <= 32 else 8, ceil_div(each.queries, 16 * tiles)
    knobs = {
        "LANES": lanes,
        "TILES": tiles,
        "STEPS": steps,
        "WARPS": _WARPS,
        "SPLIT": split,
        "TF32": 0,
    }
    sizes = {"blocks": blocks, "matrices": each.count}
    sizes["y_aligned"] = int(y.aligned(len(y.shape) - 1, lanes))
    plain = each.launch(
        "attention_tensor", knobs, sizes, each.count * blocks * 32 * split, 16 * steps
    )
    local_bytes = (split > 1) * split * 64 * (round_up(each.width, 8 * lanes) + 8)
    plain = plain.in_work_groups(32 * _WARPS, local_bytes)
    return [_in_order(plain, task, each.count * blocks, 1, 32 * split)]


def _in_order(launch: Launch, task: Task, rows: int, tile: int, items: int) -> Launch:
    """Unless the output's first axis is that of the queries, each of which needs all keys."""
    return launch.with_row_order(rows, tile, items) if len(task.output.shape) > 2 else launch
