"""Join neighbouring steps that one kernel can compute together."""

from collections import Counter
from collections.abc import Sequence

from engine.graph.ops import Weighted
from engine.kernels import excite, families, layer_norm
from engine.kernels.conv.convolution import with_front
from engine.kernels.separable import block
from engine.kernels.task import Task
from engine.kernels.tensor import Tensor
from engine.kernels.winograd import patches
from engine.planning.pins import Pins
from engine.planning.plan import Placed
from engine.planning.ranking import first_that_fits

LONGEST = 3
_JOINS = (patches.with_pool, block.joined, excite.joined, with_front, layer_norm.with_rearrangement)


def merge_steps(
    steps: Sequence[Placed], seen_by_host: Sequence[Tensor], pins: Pins
) -> list[Placed]:
    """A tensor may vanish only if nothing but its writer and the next step touches its buffer."""
    touches = Counter(
        t.buffer for step in steps for t in (*step.inputs.values(), *step.results.values())
    )
    touches.update(tensor.buffer for tensor in seen_by_host)

    def feeds(step: Placed, following: Placed) -> bool:
        sole = touches[step.result.buffer] == 2 and step.output in following.inputs
        return sole and following.task.inputs == (step.result,) == (step.task.output,)

    merged, start = [], 0
    while start < len(steps):
        run = [steps[start]]
        for step in steps[start + 1 : start + LONGEST]:
            if not feeds(run[-1], step):
                break
            run.append(step)
        while len(run) > 1 and not (task := _merged(run, pins)):
            run.pop()
        start += len(run)
        if len(run) == 1 or not task:
            merged.append(run[0])
            continue
        inner = {step.output for step in run[:-1]}
        inputs = {name: t for step in run for name, t in step.inputs.items() if name not in inner}
        nodes = tuple(node for step in run for node in step.nodes)
        head = _head(run)
        kind = "separable" if any(step.kind == "dwconv2d" for step in run) else head.kind
        merged.append(Placed(head.name, kind, nodes, inputs, run[-1].output, run[-1].result, task))
    return merged


def _head(run: Sequence[Placed]) -> Placed:
    """The step that names a merged one."""
    return next((step for step in run if isinstance(step.task.op, Weighted)), run[0])


def _merged(run: Sequence[Placed], pins: Pins) -> Task | None:
    """One task for several, each of which feeds only the next, if that is faster and fits.

    A pinned kernel decides the matter by being one for the merged task or not.
    """
    tasks = [step.task for step in run]
    if any(task.touches_quantised for task in tasks):
        return None
    task = next(filter(None, (join(tasks) for join in _JOINS)), None)
    if not task or any(step.name in pins for step in run if step is not _head(run)):
        return None
    offers = families.candidates(task)
    if pin := pins.get(_head(run).name):
        return task if pin.find(offers) else None
    if not (best := first_that_fits(offers)):
        return None
    apart = sum(families.candidates(each)[0].predicted_us for each in tasks)
    # What a CPU gains by keeping a block in its cache is more than the predictions see.
    return task if best.predicted_us < apart or (task.target.cpu and block.Block.of(task)) else None
