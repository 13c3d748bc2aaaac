"""The operators that choose boxes within a network: non-maximum suppression, and NonZero."""

from collections.abc import Iterator

from engine.graph.ops import NonMaxSuppression, NonZeroIndices
from engine.kernels.cost_model import predicted_us, simple_cycles
from engine.kernels.epilogue import literal
from engine.kernels.launch import Candidate, Launch, launch
from engine.kernels.task import Task
from engine.kernels.tensor import Tensor, ceil_div

_MAX_TEAM = 128
_LOWEST_SCORE = -3e38

# The cost models, for one element. These are estimates.
_OVERLAP_INSTRUCTIONS = 20
_SURVIVING_FRACTION = 0.25
"""The fraction of the candidates that still compete, in the mean over all rounds."""
_SCAN_INSTRUCTIONS = 6


def candidates(task: Task) -> Iterator[Candidate]:
    op = task.op
    if isinstance(op, NonZeroIndices):
        length = task.output.shape[1]
        yield from _for_each_team("non_zero", task, length, _SCAN_INSTRUCTIONS)
    elif isinstance(op, NonMaxSuppression) and op.has_kernel(*(x.shape for x in task.inputs)):
        comparisons = int(op.max_boxes * task.inputs[0].shape[1] * _SURVIVING_FRACTION)
        yield from _for_each_team("suppress", task, comparisons, _OVERLAP_INSTRUCTIONS)


def _for_each_team(
    family: str, task: Task, elements: int, instructions: int
) -> Iterator[Candidate]:
    """A team is the work-items that share one item of the batch."""
    make = _non_zero if family == "non_zero" else _suppress
    for team in task.target.team_sizes(_MAX_TEAM):
        turns = ceil_div(elements, team)
        items = max(task.output.shape[0], task.target.units) * team
        us = predicted_us(task, simple_cycles(task.target, items, turns * instructions, turns))
        yield Candidate(family, make, task, us, {"team": team})


def _strides(tensors: dict[str, Tensor]) -> dict[str, int]:
    """Return `NAME_0`, `NAME_1` and so on: the stride along each axis of each tensor."""
    return {
        f"{name}_{axis}": stride
        for name, tensor in tensors.items()
        for axis, stride in enumerate(tensor.strides)
    }


def _non_zero(task: Task, team: int) -> list[Launch]:
    batch, length = task.output.shape
    (total,) = task.more_outputs
    sizes = _strides({"x": task.inputs[0], "y": task.output, "total": total})
    sizes |= {"length": length, "run": ceil_div(length, team)}
    written = {"total": total, "counts": Tensor.packed("counts", "int", (batch, team)).as_scratch()}
    result = launch(task, "non_zero", {}, {"TEAM": team}, sizes, batch * team, written)
    return [result.in_work_groups(team, local_bytes=0)]


def _suppress(task: Task, team: int) -> list[Launch]:
    op = task.op
    assert isinstance(op, NonMaxSuppression)
    boxes, scores = task.inputs
    batch, length, _ = boxes.shape
    names = "kept_classes", "kept_scores", "total", "kept_indices"
    written = dict(zip(names, task.more_outputs, strict=True))
    sizes = _strides({"x": boxes, "scores": scores, "y": task.output, **written})
    sizes |= {"length": length, "room": op.max_boxes, "wanted": min(op.max_boxes, op.max_per_class)}
    written["rivals"] = Tensor.packed("rivals", "int", (batch, length)).as_scratch()
    written["leaders"] = Tensor.packed("leaders", "int", (batch, team)).as_scratch()
    written["best_scores"] = Tensor.packed("best scores", "float", (batch, team)).as_scratch()
    knobs: dict[str, int | str] = {
        "TEAM": team,
        "MAX_OVERLAP": literal(op.iou_threshold),
        "MIN_SCORE": literal(max(op.score_threshold, _LOWEST_SCORE)),
    }
    result = launch(task, "suppress", {"scores": scores}, knobs, sizes, batch * team, written)
    return [result.in_work_groups(team, local_bytes=0)]
