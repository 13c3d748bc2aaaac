"""RoiAlign: resample boxes of an image to one size."""

from collections.abc import Iterator

from engine.graph.ops import RoiAlign
from engine.graph.ops.roi_align import MAX_SAMPLES
from engine.kernels import channels_last
from engine.kernels.cost_model import streaming_us
from engine.kernels.epilogue import literal
from engine.kernels.launch import Candidate, Launch, grid_launch
from engine.kernels.task import Task

# The cost model, for one vector of the output. These are estimates.
_INSTRUCTIONS_PER_SAMPLE = 20
_USUAL_SAMPLES = 2


def candidates(task: Task) -> Iterator[Candidate]:
    if isinstance(task.op, RoiAlign):
        samples = (task.op.samples or _USUAL_SAMPLES) ** 2
        us = streaming_us(task, _INSTRUCTIONS_PER_SAMPLE * samples)
        yield Candidate("roi_align", _launches, task, us)


def _launches(task: Task) -> list[Launch]:
    op = task.op
    assert isinstance(op, RoiAlign)
    x, boxes, images = task.inputs
    knobs: dict[str, int | str] = {
        "SCALE": literal(op.scale),
        "SAMPLES": op.samples,
        "MAX_SAMPLES": MAX_SAMPLES,
        "HALF_PIXEL": int(op.half_pixel),
    }
    sizes = channels_last.sizes(task) | {
        "box_stride": boxes.strides[0],
        "edge_stride": boxes.strides[1],
        "images_stride": images.strides[0],
        "boxes_per_item": boxes.shape[0] // op.items,
        "images_per_item": x.shape[0] // op.items,
    }
    extra = {"boxes": boxes, "images": images}
    return [grid_launch(task, "roi_align", extra, knobs, sizes, channels_last.grid(task))]
