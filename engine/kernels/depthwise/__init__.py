"""Depthwise convolution."""

from collections.abc import Iterator

from engine.graph.ops import Array, Conv
from engine.kernels import channels_last
from engine.kernels.constant import Constant, padded
from engine.kernels.launch import Candidate, Launch, pixel_launch
from engine.kernels.prediction import (
    BUSY_ITEMS_PER_UNIT,
    least_bytes as least_bytes,
    plain_cycles,
    predicted_us,
    streaming_us as streaming_us,
)
from engine.kernels.task import Task
from engine.kernels.tensor import ceil_div


def candidates(task: Task) -> Iterator[Candidate]:
    if not (isinstance(task.op, Conv) and task.op.depthwise):
        return
    window, width = task.op.window, task.output.shape[3]
    outputs, vectors = channels_last.grid(task)
    for pixels in (7, 4, 8) if task.target.cpu else (1, 2, 4, 7):
        loads = (pixels - 1) * window.stride[1] + window.reach(1) + window.size[1]
        items = outputs // width * ceil_div(width, pixels) * vectors
        if not task.target.cpu:
            items = max(items, task.target.units * BUSY_ITEMS_PER_UNIT)
        # One strip length for most layers keeps a CPU's builds few.
        rarity = 1.2 if pixels == 8 else 1.0
        cycles = plain_cycles(task.target, items, loads * window.size[0] * 1.5 * rarity)
        yield Candidate(
            "depthwise", _launches, task, predicted_us(task, cycles), {"pixels": pixels}
        )


def _pack(task: Task, vectors: int, taps: int) -> Array:
    whole = padded(task.weight().reshape(-1, taps), (vectors * task.target.lanes, taps))
    return whole.reshape(vectors, -1, taps).swapaxes(1, 2)


def weights(task: Task) -> dict[str, Constant]:
    """A depthwise layer's `weights` and `bias`."""
    op, lanes = task.op, task.target.lanes
    assert isinstance(op, Conv)
    vectors, taps = ceil_div(op.groups, lanes), op.window.taps

    packed = Constant(
        "depthwise", task.target.storage, (vectors, taps, lanes), _pack, (task, vectors, taps)
    )
    return {"weights": packed, "bias": channels_last.bias(op, vectors * lanes)}


def _launches(task: Task, pixels: int) -> list[Launch]:
    assert isinstance(task.op, Conv)
    batch, channels, height, width = task.output.shape
    strips = ceil_div(width, pixels)
    knobs = channels_last.window_knobs(task.op.window) | {"PIXELS": pixels}
    sizes = channels_last.sizes(task, task.op.window) | {"strips": strips}
    grid = batch * height * strips, ceil_div(channels, task.target.lanes)
    return [pixel_launch(task, "depthwise", weights(task), knobs, sizes, grid)]
