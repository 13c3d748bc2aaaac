"""Start on the first items of a batch while the rest is still on its way to the device.

The upload goes in equal waves, and after each the first steps' launches run over its items alone.
A tile that straddles two waves is computed in both, so those steps' tensors keep their buffers.
"""

from collections.abc import Collection, Sequence

from engine.kernels.launch import Launch
from engine.kernels.tensor import Tensor, ceil_div, round_up
from engine.planning.plan import Step

WAVES = 4


def early_steps(steps: Sequence[Step], inputs: Sequence[Tensor], constants: Collection[str]) -> int:
    """The count with the greatest predicted gain. Only NVIDIA's driver was seen to allow it."""
    batch = inputs[0].shape[0] if len(inputs) == 1 and inputs[0].shape else 1
    if not steps or batch % WAVES:
        return 0
    target, (x,) = steps[0].task.target, inputs
    if not target.nvidia or target.device.shares_host_memory or x.buffer_bytes != x.nbytes:
        return 0
    rates, item_strides = target.rates, {x.buffer: x.strides[0]}
    upload_us, whole_us, wave_us, held = (
        x.nbytes / rates.upload_gbps / 1e3,
        0.0,
        2 * rates.launch_us,
        0,
    )
    best_us, best = 2 * rates.launch_us, 0
    for count, step in enumerate(steps, 1):
        y = step.result
        held += y.buffer_bytes
        if not (in_order(step) and y.shape and y.shape[0] % batch == 0):
            break
        item_strides.setdefault(y.buffer, y.strides[0] * y.shape[0] // batch)
        tensors = [t for t in (*step.inputs.values(), y) if t.buffer not in constants]
        if held > target.device.global_memory / 8 or not all(
            len(t.shape) > 1
            and t.strides[0] * t.shape[0] == item_strides.get(t.buffer, 0) * batch > 0
            for t in tensors
        ):
            break
        whole_us += step.candidate.predicted_us
        wave_us += len(step.launches) * rates.launch_us + step.candidate.predicted_us / WAVES
        end_us = max(upload_us + wave_us, upload_us / WAVES + WAVES * wave_us)
        if upload_us + whole_us - end_us > best_us:
            best_us, best = upload_us + whole_us - end_us, count
    return best


def in_order(step: Step) -> bool:
    arguments = step.candidate.arguments
    scratch = any(isinstance(each, Tensor) and each.scratch for each in arguments)
    return all(launch.row_order for launch in step.launches) and not scratch


def wave_items(launch: Launch, group: int, wave: int) -> range:
    """The work-items that make one wave's rows, in whole work-groups."""
    assert launch.row_order
    rows, tile, items = launch.row_order
    first = wave * rows // WAVES // tile * items
    end = ceil_div(ceil_div((wave + 1) * rows, WAVES), tile) * items
    return range(first // group * group, round_up(end, group))
