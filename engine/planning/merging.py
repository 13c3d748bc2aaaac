"""Merge steps that feed each other, where one kernel computes them faster than several do."""

from collections import Counter
from collections.abc import Sequence

from engine.graph.ops import Weighted
from engine.kernels import excite, families, layer_norm
from engine.kernels.conv import convolution
from engine.kernels.separable import block
from engine.kernels.task import Task
from engine.kernels.tensor import Tensor
from engine.kernels.winograd import patches
from engine.planning.pins import Pins
from engine.planning.plan import Placed
from engine.planning.ranking import first_that_fits

_MERGERS = (
    patches.merge_with_pool,
    block.merge_block,
    excite.merge_gate,
    convolution.merge_with_producer,
    layer_norm.merge_with_rearrangement,
)
"""Each of these returns one task for a sequence of tasks, or None if they are not its pattern."""
_MAX_MERGED_STEPS = 3
"""No pattern is longer than this."""


def merge_steps(
    steps: Sequence[Placed], host_tensors: Sequence[Tensor], pins: Pins
) -> list[Placed]:
    """Return the steps, with one step in place of each sequence that is faster merged.

    A tensor between two merged steps is never stored. So no other step may use its buffer, and it
    may not be among `host_tensors`, which the host reads or writes.
    """
    uses = Counter(tensor.buffer for tensor in host_tensors)
    for step in steps:
        uses.update(tensor.buffer for tensor in (*step.inputs.values(), *step.results.values()))

    def feeds_only(step: Placed, following: Placed) -> bool:
        only_reader = uses[step.result.buffer] == 2 and step.output in following.inputs
        if any(x.buffer == step.result.buffer for x in following.task.epilogue.operands):
            return False
        return only_reader and following.task.inputs == (step.result,) == (step.task.output,)

    readers = {name: index for index, step in enumerate(steps) for name in step.inputs}
    merged: list[Placed | None] = [*steps]
    taken: set[int] = set()
    for start in range(len(steps)):
        if start in taken:
            continue
        indices = [start]
        while len(indices) < _MAX_MERGED_STEPS:
            last = steps[indices[-1]]
            reader = readers.get(last.output, start)
            if reader <= indices[-1] or reader in taken or not feeds_only(last, steps[reader]):
                break
            indices.append(reader)
        step, length = _longest_merge([steps[index] for index in indices], pins)
        taken.update(indices[:length])
        for index in indices[:length]:
            merged[index] = None
        merged[indices[length - 1]] = step  # There, all of its operands are ready.
    return [step for step in merged if step]


def _longest_merge(sequence: Sequence[Placed], pins: Pins) -> tuple[Placed, int]:
    """Merge as many of the first steps as pays. Return the result and the number of steps in it."""
    for length in range(len(sequence), 1, -1):
        if task := _merged_task(sequence[:length], pins):
            return _merged_step(sequence[:length], task), length
    return sequence[0], 1


def _merged_step(sequence: Sequence[Placed], task: Task) -> Placed:
    intermediate = {step.output for step in sequence[:-1]}
    inputs = {
        name: tensor
        for step in sequence
        for name, tensor in step.inputs.items()
        if name not in intermediate
    }
    nodes = tuple(node for step in sequence for node in step.nodes)
    main = _main_step(sequence)
    kind = "separable" if any(step.kind == "dwconv2d" for step in sequence) else main.kind
    last = sequence[-1]
    return Placed(main.name, kind, nodes, inputs, last.output, last.result, task)


def _main_step(sequence: Sequence[Placed]) -> Placed:
    """Return the step whose name the merged step takes, which is the first one with weights."""
    return next((step for step in sequence if isinstance(step.task.op, Weighted)), sequence[0])


def _merged_task(sequence: Sequence[Placed], pins: Pins) -> Task | None:
    """Return one task for the steps, if it fits the device and is predicted to be faster.

    A pin overrides the prediction: the steps are merged if it names a kernel for the merged task.
    """
    tasks = [step.task for step in sequence]
    if any(task.touches_quantised for task in tasks):
        return None
    task = next(filter(None, (merger(tasks) for merger in _MERGERS)), None)
    main = _main_step(sequence)
    if not task or any(step.name in pins for step in sequence if step is not main):
        return None
    candidates = families.candidates(task)
    if pin := pins.get(main.name):
        return task if pin.find(candidates) else None
    best = first_that_fits(candidates)
    if not best:
        return None
    if task.target.cpu and block.Front.of_merged(task):
        return task  # The cost model misses what a CPU gains by keeping the block in its cache.
    separate_us = sum(families.candidates(each)[0].predicted_us for each in tasks)
    return task if best.predicted_us < separate_us else None
