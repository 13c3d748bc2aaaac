"""Join neighbouring steps that one kernel can compute together."""

from collections import Counter
from collections.abc import Sequence

from engine.graph.ops import Pool
from engine.kernels import families
from engine.kernels.conv import conv_tiled
from engine.kernels.separable import block
from engine.kernels.task import Task
from engine.kernels.tensor import Tensor
from engine.kernels.winograd import patches
from engine.planning.plan import Placed
from engine.planning.ranking import obstacle

LONGEST = 3


def merge_steps(steps: Sequence[Placed], seen_by_host: Sequence[Tensor]) -> list[Placed]:
    """A tensor may vanish only if nothing but its writer and the next step touches its buffer."""
    touches = Counter(t.buffer for step in steps for t in (*step.inputs.values(), step.result))
    touches.update(tensor.buffer for tensor in seen_by_host)

    def feeds(step: Placed, following: Placed) -> bool:
        sole = touches[step.result.buffer] == 2 and step.output in following.inputs
        return sole and following.task.inputs == (step.result,)

    merged, start = [], 0
    while start < len(steps):
        run = [steps[start]]
        for step in steps[start + 1 : start + LONGEST]:
            if not feeds(run[-1], step):
                break
            run.append(step)
        while len(run) > 1 and not (task := _merged([step.task for step in run])):
            run.pop()
        start += len(run)
        if len(run) == 1 or not task:
            merged.append(run[0])
            continue
        inner = {step.output for step in run[:-1]}
        inputs = {name: t for step in run for name, t in step.inputs.items() if name not in inner}
        nodes = tuple(node for step in run for node in step.nodes)
        kind = "separable" if any(step.kind == "dwconv2d" for step in run) else run[0].kind
        merged.append(
            Placed(run[0].name, kind, nodes, inputs, run[-1].output, run[-1].result, task)
        )
    return merged


def _merged(tasks: Sequence[Task]) -> Task | None:
    """One task for several, each of which feeds only the next, if that is faster and fits."""
    pools = len(tasks) == 2 and isinstance(tasks[1].op, Pool)
    task = _with_pool(*tasks) if pools else _as_block(tasks)
    return task if task and not obstacle(families.candidates(task)[0]) else None


def _with_pool(conv: Task, pool: Task) -> Task | None:
    by_winograd = families.candidates(conv)[0].family == "winograd"
    return patches.with_pool(conv, pool) if by_winograd else None


def _as_block(tasks: Sequence[Task]) -> Task | None:
    task = block.joined(tasks)
    if not (block.Block.of(task) and families.candidates(task)):
        return None
    return task if task.target.cpu or _gpu_cycles(task) < sum(map(_gpu_cycles, tasks)) else None


def _gpu_cycles(task: Task) -> float:
    """A step lasts at least as long as its launch, and as its tensors take through memory."""
    moved = (task.inputs[0].nbytes + task.output.nbytes) / task.target.units
    best = families.candidates(task)[0]
    computing = 0 if best.family == "depthwise" else best.cost
    return max(conv_tiled.LAUNCH_CYCLES, moved / conv_tiled.BYTES_A_CYCLE, computing)
