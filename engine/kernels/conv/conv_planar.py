"""The first convolution of a network, for CPUs: it reads the picture's planes as they are."""

from collections.abc import Iterator
from dataclasses import replace

from engine.kernels import channels_last
from engine.kernels.conv import register_tile
from engine.kernels.conv.convolution import Convolution
from engine.kernels.cost_model import predicted_us
from engine.kernels.launch import Candidate, Launch, grid_launch
from engine.kernels.task import Task
from engine.kernels.tensor import ceil_div

TILES_IN_A_RUN = 20


def candidates(task: Task) -> Iterator[Candidate]:
    conv, target = Convolution.of(task), task.target
    if not conv or not conv.planar or not target.cpu:
        return
    for pixels, vectors in register_tile.TILES[target.registers]:
        batch, _, height, width = task.output.shape
        tiles = (
            batch
            * height
            * ceil_div(width, pixels)
            * ceil_div(conv.filters, vectors * target.lanes)
        )
        us = predicted_us(task, tiles * conv.depth * register_tile.step_cycles(pixels, vectors))
        yield Candidate("planar", _launches, task, us, {"pixels": pixels, "vectors": vectors})


def _launches(task: Task, pixels: int, vectors: int) -> list[Launch]:
    conv, target, run = Convolution.of(task), task.target, pixels * TILES_IN_A_RUN
    assert conv
    batch, _, height, width = task.output.shape
    weights = register_tile.panels(conv, vectors, "cyx")
    arguments = {
        "weights": weights,
        "bias": conv.bias(vectors * target.lanes),
    }
    knobs = register_tile.knobs(pixels, vectors) | channels_last.window_knobs(conv.window)
    knobs |= {"CHANNELS": conv.channels, "RUN": run}
    grid = batch * height, ceil_div(width, run)
    # Its private rows are large, and a driver keeps those of a whole work-group at once.
    plain = grid_launch(task, "conv_planar", arguments, knobs, conv.sizes(), grid)
    return [replace(plain, any_group=False)]
