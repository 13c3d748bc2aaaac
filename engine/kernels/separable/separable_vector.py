"""A separable block as one kernel for CPUs, which works through bands of rows."""

import math
from collections.abc import Iterator
from dataclasses import replace

from engine.kernels import channels_last, depthwise
from engine.kernels.conv import register_tile
from engine.kernels.conv.convolution import Convolution
from engine.kernels.cost_model import predicted_us
from engine.kernels.launch import Candidate, Launch, launch
from engine.kernels.separable.block import Block
from engine.kernels.task import Task
from engine.kernels.tensor import ceil_div, round_up

ROOM_BYTES = 256 * 1024
"""Of the ring, and of the hidden rows. Both are private arrays, on the driver's stack."""
MAX_ROW = 512
MAX_PLACES = 4096
CACHE_KB = (256, 128, 448)
"""How much of the two a slab should use; the first is the default."""
MAX_WASTE = 1.2
"""Bands repeat their border rows and may be uneven. Beyond this, separate kernels are faster."""


class BandedBlock(Block):
    """Each core takes a band of an image's rows, and works through it in slabs."""

    @property
    def bands(self) -> int:
        batch, _, height, _ = self.middle.output.shape
        units = self.middle.target.units
        return min(height, units // math.gcd(batch, units))

    @property
    def waste(self) -> float:
        """The busiest core's work over an even share's; squared where there is less to win."""
        batch, _, height, _ = self.middle.output.shape
        units, stride = self.middle.target.units, self.window.stride[0]
        rows = ceil_div(height, self.bands)
        share = ceil_div(batch * self.bands, units) * rows / (batch * height / units)
        border = max(0, self.window.size[0] - stride) * min(self.bands - 1, 2) / 2 / (rows * stride)
        return share * (1 + border / 2) if self.expand else share**2

    def layout(self, slab: int, strip: int, panel: int) -> dict[str, int]:
        """The sizes of the kernel's private arrays, in vectors, for slabs of `slab` rows."""
        (_, channels, height, width), window = self.middle.output.shape, self.window
        vectors = ceil_div(channels, self.middle.target.lanes)
        reach = (round_up(width, strip) - 1) * window.stride[1] + window.size[1]
        pitch = max(reach, window.pads[1] + self.middle.inputs[0].shape[3])
        rows = (slab - 1) * window.stride[0] + window.size[0]
        keeps_rows = slab < ceil_div(height, self.bands)
        staged_pitch = staged = 0
        if self.expand and self.expand.planar:
            front = self.expand.window
            reach = (self.middle.inputs[0].shape[3] + 8) * front.stride[1] + front.size[1]
            staged_pitch = ceil_div(reach, self.middle.target.lanes)
            picture_rows = (rows - 1) * front.stride[0] + front.size[0]
            staged = self.expand.channels * picture_rows * staged_pitch
        # Odd plane lengths keep the channels out of each other's cache sets.
        return {
            "staged_pitch": staged_pitch,
            "staged_size": staged,
            "slab": slab,
            "vectors": vectors,
            "ring_pitch": pitch,
            "ring_rows": rows,
            "ring_plane": rows * pitch | 1,
            "ring_planes": round_up(vectors, panel) if keeps_rows else panel,
            "hidden_plane": (slab * width + 8) | 1,
        }

    def best_layout(self, strip: int, panel: int, cache_kb: int) -> dict[str, int] | None:
        """The tallest even slabs that stay in the cache, or the smallest that fit at all."""
        rows, found = ceil_div(self.middle.output.shape[2], self.bands), None
        vector_bytes = 4 * self.middle.target.lanes
        for slab in sorted({ceil_div(rows, count) for count in range(1, rows + 1)}):
            sizes = self.layout(slab, strip, panel)
            ring = sizes["ring_planes"] * sizes["ring_plane"] * vector_bytes
            hidden = sizes["vectors"] * sizes["hidden_plane"] * vector_bytes
            staged = sizes["staged_size"] * vector_bytes
            places = sizes["ring_rows"] * sizes["ring_pitch"] + 8
            fits = (
                max(ring, hidden, staged) <= ROOM_BYTES
                and sizes["ring_pitch"] <= MAX_ROW
                and places <= MAX_PLACES
            )
            if fits and (not found or ring + hidden + staged <= cache_kb * 1024):
                found = sizes
        return found


def candidates(task: Task) -> Iterator[Candidate]:
    block, target = BandedBlock.of(task), task.target
    if not block or not target.cpu or block.waste > MAX_WASTE:
        return
    if not target.storage == task.inputs[0].storage == "float":
        return
    width = task.output.shape[3]
    strip = min((7, 5, 8), key=lambda strip: round_up(width, strip) * (1.05 if strip != 7 else 1))
    tiles = register_tile.TILES[target.registers]
    filtering = math.prod(block.middle.output.shape) / target.lanes * block.window.taps * 0.7

    def cycles(conv: Convolution | None, tile: tuple[int, int], area: int) -> float:
        if not conv:
            return 0.0
        count = (
            ceil_div(area, tile[0])
            / area
            * conv.pixels
            * ceil_div(conv.filters, tile[1] * target.lanes)
        )
        return count * (conv.depth * register_tile.step_cycles(*tile) + 2 * tile[0] * tile[1] + 10)

    for first in tiles if block.expand else [(1, 2)]:
        for rank, cache_kb in enumerate(CACHE_KB):
            if not (sizes := block.best_layout(strip, first[1], cache_kb)):
                continue
            area = sizes["slab"] * width
            for last in tiles:
                run = width if sizes["staged_size"] else area * block.window.stride[0]
                total = cycles(block.expand, first, run * block.window.stride[1])
                total += cycles(block.project, last, area) + filtering
                us = predicted_us(task, total * (1 + 0.03 * rank))
                knobs = {"expand_pixels": first[0], "expand_vectors": first[1], "strip": strip}
                knobs |= {"pixels": last[0], "vectors": last[1], "cache_kb": cache_kb}
                yield Candidate("separable", _launches, task, us, knobs)


def _launches(
    task: Task,
    expand_pixels: int,
    expand_vectors: int,
    strip: int,
    pixels: int,
    vectors: int,
    cache_kb: int,
) -> list[Launch]:
    block, lanes, (x,) = BandedBlock.of(task), task.target.lanes, task.inputs
    assert block
    layout, hidden = block.best_layout(strip, expand_vectors, cache_kb), block.project.channels
    assert layout
    arguments = {
        "weights": register_tile.panels(block.project, vectors, "cyx", round_up(hidden, lanes)),
        "bias": block.project.bias(vectors * lanes),
    }
    stages = {"filter": depthwise.weights(block.middle)}
    if block.expand:
        weights = register_tile.panels(block.expand, expand_vectors, "cyx")
        stages["expand"] = {"weights": weights, "bias": block.expand.bias(expand_vectors * lanes)}
    for stage, constants in stages.items():
        arguments |= {
            f"{stage}_{n}": replace(c, layout=f"{stage} {c.layout}") for n, c in constants.items()
        }

    knobs = channels_last.window_knobs(block.window) | {
        "FRONT": 1 + block.expand.planar if block.expand else 0,
        "STAGED_VECTORS": ROOM_BYTES // (4 * lanes),
        "EXPAND_PIXELS": expand_pixels,
        "EXPAND_VECTORS": expand_vectors,
        "STRIP": strip,
        "PROJECT_PIXELS": pixels,
        "PROJECT_VECTORS": vectors,
        "RAGGED": int(hidden % lanes > 0),
        "RING_VECTORS": ROOM_BYTES // (4 * lanes),
        "HIDDEN_VECTORS": ROOM_BYTES // (4 * lanes),
        "MAX_ROW": MAX_ROW,
        "MAX_PLACES": MAX_PLACES,
    }
    sizes = block.sizes(task) | layout | {"bands": block.bands, "hidden_channels": hidden}
    if block.expand and block.expand.planar:
        front = block.expand.sizes()
        knobs |= {
            f"FRONT_{name}": v
            for name, v in channels_last.window_knobs(block.expand.window).items()
        }
        sizes |= {name: front[name] for name in ("x_image", "x_plane", "x_down", "x_across")}
        sizes |= {"picture_height": x.shape[2], "picture_width": x.shape[3]}
        sizes |= {"front_pad_top": front["pad_top"], "front_pad_left": front["pad_left"]}
    plain = launch(task, "separable_vector", arguments, knobs, sizes, x.shape[0] * block.bands)
    return [replace(plain, prelude=block.chains())]
