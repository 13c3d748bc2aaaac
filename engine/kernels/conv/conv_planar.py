"""The first convolution of a network on a CPU. It reads the image in whatever layout it has."""

from collections.abc import Iterator
from dataclasses import replace

from engine.kernels import channels_last
from engine.kernels.conv import register_tile
from engine.kernels.conv.convolution import Convolution
from engine.kernels.cost_model import predicted_us
from engine.kernels.launch import Candidate, Launch, grid_launch
from engine.kernels.task import Task
from engine.kernels.tensor import ceil_div

_TILES_PER_RUN = 20
"""The input rows are copied into a private array for this many register tiles at a time."""
_MANY_REGISTERS = 32


def candidates(task: Task) -> Iterator[Candidate]:
    conv = Convolution.of(task)
    target = task.target
    if not conv or not conv.planar or not target.cpu:
        return
    batch, _, height, width = task.output.shape
    for pixels, vectors in register_tile.TILES[target.registers]:
        panels = ceil_div(conv.filters, vectors * target.lanes)
        tiles = batch * height * ceil_div(width, pixels) * panels
        us = predicted_us(task, tiles * conv.depth * register_tile.multiply_cycles(pixels, vectors))
        yield Candidate("planar", _launches, task, us, {"pixels": pixels, "vectors": vectors})


def staging_knobs(conv: Convolution, vectors: int) -> dict[str, int]:
    """Return the macros of planar_rows.cl, for a tile of so many vectors."""
    has_spare_registers = vectors == 1 and conv.task.target.registers == _MANY_REGISTERS
    return {"INTERLEAVED": conv.interleaved_channels, "KEEPS_INPUTS": int(has_spare_registers)}


def _launches(task: Task, pixels: int, vectors: int) -> list[Launch]:
    conv = Convolution.of(task)
    assert conv
    batch, _, height, width = task.output.shape
    run_pixels = pixels * _TILES_PER_RUN
    arguments = {
        "weights": register_tile.panels(conv, vectors, "cyx"),
        "bias": conv.bias(vectors * task.target.lanes),
    }
    knobs = register_tile.knobs(pixels, vectors) | channels_last.window_knobs(conv.window)
    knobs |= {"CHANNELS": conv.channels, "RUN": run_pixels}
    knobs |= staging_knobs(conv, vectors)
    grid = batch * height, ceil_div(width, run_pixels)
    result = grid_launch(task, "conv_planar", arguments, knobs, conv.sizes(), grid)
    # The private array is large, and a driver keeps one for every work-item of a work-group.
    return [replace(result, any_group=False)]
