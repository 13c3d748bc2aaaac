"""Functions that move blocks of pixels into the channels or the batch, and back."""

import math
from collections.abc import Sequence

from engine.formats.importing.operators.movement import Pads, pad
from engine.formats.importing.values import Value, reshape, transpose


def depth_to_space(x: Value, block: int, depth_first: bool = False) -> Value:
    """Spread channels over blocks of pixels. With `depth_first`, a block's are adjacent."""
    batch, channels, height, width = x.shape
    depth = channels // block**2
    if depth_first:
        y = transpose(reshape(x, (batch, depth, block, block, height, width)), (0, 1, 4, 2, 5, 3))
    else:
        y = transpose(reshape(x, (batch, block, block, depth, height, width)), (0, 3, 4, 1, 5, 2))
    return reshape(y, (batch, depth, height * block, width * block))


def space_to_depth(x: Value, block: int, depth_first: bool = False) -> Value:
    """Undo `depth_to_space`."""
    batch, channels, height, width = x.shape
    y = reshape(x, (batch, channels, height // block, block, width // block, block))
    y = transpose(y, (0, 1, 3, 5, 2, 4) if depth_first else (0, 3, 5, 1, 2, 4))
    return reshape(y, (batch, channels * block**2, height // block, width // block))


def space_to_batch(x: Value, blocks: Sequence[int], pads: Pads) -> Value:
    """Move each offset within a block to its own item. The arguments omit the batch axis."""
    x = pad(x, [(0, 0), *pads])
    batch, *lengths = x.shape
    counts = [length // block for length, block in zip(lengths, blocks, strict=True)]
    # Axes of length 1 are left out, so that the rank stays within the limit.
    shape = [batch]
    count_axes = []
    offset_axes = []
    for count, block in zip(counts, blocks, strict=True):
        if count > 1:
            count_axes.append(len(shape))
            shape.append(count)
        if block > 1:
            offset_axes.append(len(shape))
            shape.append(block)
    y = transpose(reshape(x, shape), [*offset_axes, 0, *count_axes])
    return reshape(y, (batch * math.prod(blocks), *counts))


def batch_to_space(x: Value, blocks: Sequence[int], crops: Pads) -> Value:
    """Undo `space_to_batch`."""
    items, *lengths = x.shape
    batch = items // math.prod(blocks)
    spread = [axis for axis, block in enumerate(blocks) if block > 1]
    y = reshape(x, (*(blocks[axis] for axis in spread), batch, *lengths))
    order = [len(spread)]
    for axis in range(len(lengths)):
        order.append(len(spread) + 1 + axis)
        if axis in spread:
            order.append(spread.index(axis))
    sizes = [length * block for length, block in zip(lengths, blocks, strict=True)]
    y = reshape(transpose(y, order), (batch, *sizes))
    return pad(y, [(0, 0), *((-before, -after) for before, after in crops)])
