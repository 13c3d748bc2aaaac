"""Start on the first items of a batch while the rest is still on its way to the device.

The upload goes in equal waves, and after each the first steps' launches run over its items alone.
A tile that straddles two waves is computed in both, so those steps' tensors keep their buffers.
"""

from collections.abc import Collection, Sequence

from engine.kernels.launch import Launch
from engine.kernels.tensor import Tensor, ceil_div, round_up
from engine.planning.plan import Step

WAVES = 4
_FIXED_LAUNCHES = 2
"""A wave's upload, and the wait for it, cost as much as this many launches. It is an estimate."""
_MAX_MEMORY_FRACTION = 1 / 8
"""The early steps' tensors share no buffers, so they may take only this much of the memory."""


def early_steps(steps: Sequence[Step], inputs: Sequence[Tensor], constants: Collection[str]) -> int:
    """Return how many steps should overlap the upload, by the greatest predicted gain.

    It is 0 except on NVIDIA, whose driver is the only one that was seen to overlap them.
    """
    batch = inputs[0].shape[0] if len(inputs) == 1 and inputs[0].shape else 1
    if not steps or batch % WAVES:
        return 0
    target = steps[0].task.target
    (x,) = inputs
    if not target.nvidia or target.device.shares_host_memory or x.buffer_bytes != x.nbytes:
        return 0
    launch_us = target.rates.launch_us
    upload_us = x.nbytes / target.rates.upload_gbps / 1e3
    item_strides = {x.buffer: x.strides[0]}
    """The elements that one item of the batch has in each buffer."""

    def is_in_batch_order(tensor: Tensor) -> bool:
        elements = item_strides.get(tensor.buffer, 0) * batch
        return len(tensor.shape) > 1 and tensor.strides[0] * tensor.shape[0] == elements > 0

    steps_us = 0.0
    wave_us = _FIXED_LAUNCHES * launch_us
    unshared_bytes = 0
    best_gain_us = _FIXED_LAUNCHES * launch_us
    best_count = 0
    for count, step in enumerate(steps, 1):
        y = step.result
        if not (can_be_cut_by_batch(step) and y.shape and y.shape[0] % batch == 0):
            break
        item_strides.setdefault(y.buffer, y.strides[0] * y.shape[0] // batch)
        tensors = [t for t in (*step.inputs.values(), y) if t.buffer not in constants]
        unshared_bytes += y.buffer_bytes
        fits = unshared_bytes <= _MAX_MEMORY_FRACTION * target.device.global_memory
        if not (fits and all(map(is_in_batch_order, tensors))):
            break
        steps_us += step.candidate.predicted_us
        wave_us += len(step.launches) * launch_us + step.candidate.predicted_us / WAVES
        overlapped_us = max(upload_us + wave_us, upload_us / WAVES + WAVES * wave_us)
        gain_us = upload_us + steps_us - overlapped_us
        if gain_us > best_gain_us:
            best_gain_us = gain_us
            best_count = count
    return best_count


def can_be_cut_by_batch(step: Step) -> bool:
    """Say whether a range of the step's work-items computes a range of the batch."""
    arguments = step.candidate.arguments
    scratch = any(isinstance(each, Tensor) and each.scratch for each in arguments)
    return all(launch.row_order for launch in step.launches) and not scratch


def wave_items(launch: Launch, group: int, wave: int) -> range:
    """Return the work-items that compute one wave's rows, in whole work-groups."""
    assert launch.row_order
    rows, tile, items = launch.row_order
    first = wave * rows // WAVES // tile * items
    end = ceil_div(ceil_div((wave + 1) * rows, WAVES), tile) * items
    return range(first // group * group, round_up(end, group))
