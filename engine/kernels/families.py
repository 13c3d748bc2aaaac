"""All kernel families, and the layouts in which they take their tensors."""

from collections.abc import Sequence

from engine.graph import ops
from engine.graph.fusion import channel_axis
from engine.kernels import (
    conv_planar,
    conv_tensor,
    conv_tiled,
    conv_transpose,
    conv_vector,
    custom,
    dense,
    depthwise,
    elementwise,
    fold,
    local_conv,
    lrn,
    matmul,
    pool,
    remap,
    resize,
    separable,
    separable_tiled,
    separable_vector,
    winograd,
    winograd_tiled,
    winograd_vector,
)
from engine.kernels.convolution import reads_planes
from engine.kernels.launch import Candidate
from engine.kernels.task import Task

FAMILIES = (
    conv_planar, conv_tensor, conv_tiled, conv_vector, custom, dense, depthwise, elementwise,
    fold, local_conv, lrn, matmul, pool, remap, resize, winograd_tiled, winograd_vector,
)  # fmt: skip


def candidates(task: Task) -> list[Candidate]:
    """Every way to compute the task, the most promising first."""
    if task.before and isinstance(task.op, ops.Pool):
        offers = [*winograd_tiled.candidates(task), *winograd_vector.candidates(task)]
    elif task.before:
        offers = [*separable_tiled.candidates(task), *separable_vector.candidates(task)]
    else:
        offers = [candidate for family in FAMILIES for candidate in family.candidates(task)]
        offers += conv_transpose.candidates(task, candidates)
    return sorted(offers, key=lambda candidate: candidate.cost)


def merged(tasks: Sequence[Task]) -> Task | None:
    """One task for several, each of which feeds only the next, if a family gains by that."""
    if len(tasks) == 2 and isinstance(tasks[1].op, ops.Pool):
        return winograd.with_pool(*tasks) if candidates(tasks[0])[0].family == "winograd" else None
    task = separable.joined(tasks)
    offers = candidates(task) if separable.Block.of(task) else []
    if not offers or task.target.cpu:
        return task if offers else None
    return task if _gpu_cycles(task) < sum(map(_gpu_cycles, tasks)) else None


def _gpu_cycles(task: Task) -> float:
    """A step lasts at least as long as its launch, and as its tensors take through memory."""
    moved = (task.inputs[0].nbytes + task.output.nbytes) / task.target.units
    best = candidates(task)[0]
    computing = 0 if best.family == "depthwise" else best.cost
    return max(conv_tiled.LAUNCH_CYCLES, moved / conv_tiled.BYTES_A_CYCLE, computing)


def output_axis(op: ops.Op | None, rank: int) -> int | None:
    """The axis along which the output must lie in whole vectors; None if any strides will do."""
    return channel_axis(op, rank) if isinstance(op, ops.Weighted | ops.Pool | ops.Resize) else None


def input_axis(op: ops.Op | None, index: int, rank: int) -> int | None:
    """The same for an input."""
    if isinstance(op, ops.MatMul):
        return rank - 1 if index else None
    return None if reads_planes(op) else output_axis(op, rank)
