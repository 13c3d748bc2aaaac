"""Join neighbouring steps that one kernel can compute together."""

from collections import Counter
from collections.abc import Sequence

from engine.kernels import families
from engine.kernels.task import Task
from engine.kernels.tensor import Tensor
from engine.runtime.choice import obstacle
from engine.runtime.layout import Placed

LONGEST = 3


def _merged(run: Sequence[Placed]) -> Task | None:
    task = families.merged([step.task for step in run])
    return task if task and not obstacle(families.candidates(task)[0]) else None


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
        while len(run) > 1 and not (task := _merged(run)):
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
