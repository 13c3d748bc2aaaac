"""The convolution for Intel's GPUs, in which a sub-group of 16 work-items shares its weights."""

from collections.abc import Iterator

from engine.graph.ops import Array, Shape
from engine.kernels.constant import Constant, padded
from engine.kernels.conv import conv_tiled, gather_window
from engine.kernels.conv.convolution import Convolution
from engine.kernels.cost_model import (
    LOAD_CYCLES_PER_ITEM,
    WorkGroupCost,
    family_factor,
    predicted_us,
)
from engine.kernels.launch import Candidate, Launch
from engine.kernels.task import Task
from engine.kernels.tensor import ceil_div, round_up

FAMILY = "sub-group"
PIXEL_COUNTS = (2, 1)
"""The choices for the pixels of one work-item."""
_FILTERS = 16
"""The filters of one work-item, which is also the size of a sub-group."""
_GROUP = 16
"""A work-group is one sub-group, so that a small map leaves few work-items idle."""
_LANES = 4

# The cost model, for one work-item. The registers are fitted to what Intel's compiler needs, and
# the rest are estimates.
_BASE_REGISTERS = 16
_REGISTERS_PER_PIXEL = _FILTERS + 7
_INSTRUCTIONS_PER_LOAD = 8
_INSTRUCTIONS_PER_OUTPUT = 20
_WAITS_PER_PIECE = 0.5


def candidates(task: Task) -> Iterator[Candidate]:
    conv = Convolution.of(task)
    if conv and not (task.producers or conv.planar) and task.target.offers(FAMILY):
        for pixels in PIXEL_COUNTS:
            us = predicted_us(task, cycles(conv, pixels)) * family_factor(task.target, FAMILY)
            yield Candidate(FAMILY, _launches, task, us, {"pixels": pixels}, conv.flops_fraction)


def cycles(conv: Convolution, pixels: int) -> float:
    target = conv.task.target
    pieces = gather_window.pieces(conv, conv.piece)
    per_filter: float = conv.piece
    if conv.multiplies_halves:
        per_filter = per_filter / target.architecture.half_rate + 1
    loads = pieces * (pixels + 1)
    epilogue = conv_tiled.INSTRUCTIONS_PER_EPILOGUE_COST * conv.task.epilogue.cost
    instructions = (
        pieces * pixels * _FILTERS * per_filter
        + _INSTRUCTIONS_PER_LOAD * loads
        + pixels * _FILTERS // _LANES * (_INSTRUCTIONS_PER_OUTPUT + epilogue)
    )
    cost = WorkGroupCost(
        items=_GROUP,
        registers=_BASE_REGISTERS + _REGISTERS_PER_PIXEL * pixels,
        local_bytes=0,
        instructions=instructions,
        load_cycles=loads * LOAD_CYCLES_PER_ITEM * _GROUP,
        waits=pieces * _WAITS_PER_PIECE,
    )
    tiles = ceil_div(conv.pixels, pixels * _GROUP) * ceil_div(conv.filters, _FILTERS)
    return cost.cycles(target, conv.groups * tiles)


def weights_shape(conv: Convolution) -> Shape:
    """Return the shape of the packed weights, which is [group][piece][filter][term]."""
    pieces = gather_window.pieces(conv, conv.piece)
    return conv.groups, pieces, round_up(conv.filters, _FILTERS), conv.piece


def in_pieces(weight: Array, shape: Shape) -> Array:
    """Arrange weights of [group][filter][term] in the shape from `weights_shape`."""
    groups, pieces, filters, piece = shape
    weight = padded(weight, (groups, filters, pieces * piece))
    return weight.reshape(groups, filters, pieces, piece).swapaxes(1, 2)


def launch_of(conv: Convolution, pixels: int, weights: dict[str, Constant]) -> Launch:
    """Return the launch, with `weights` as the arguments `weights` and `bias`."""
    sizes = gather_window.sizes(conv, conv.piece, pixels * _GROUP, _FILTERS)
    knobs = gather_window.knobs(conv, conv.piece) | {
        "LANES": _LANES,
        "HALF_PRODUCTS": int(conv.multiplies_halves),
        "PIXELS": pixels,
        "TILE_PIXELS": pixels * _GROUP,
        "GROUP": _GROUP,
    }
    items = conv.groups * sizes["pixel_tiles"] * sizes["filter_tiles"] * _GROUP
    return conv.launch("conv_sub_group", weights, knobs, sizes, items).in_work_groups(_GROUP, 0)


def _launches(task: Task, pixels: int) -> list[Launch]:
    conv = Convolution.of(task)
    assert conv
    shape = weights_shape(conv)
    packed = Constant(FAMILY, task.target.storage, shape, _pack, (conv, shape))
    return [launch_of(conv, pixels, {"weights": packed, "bias": conv.bias(_LANES)})]


def _pack(conv: Convolution, shape: Shape) -> Array:
    return in_pieces(gather_window.weight(conv, conv.piece), shape)
