"""A separable block as one kernel on a CPU, so that its hidden tensors stay in the core's cache.

Each core takes a band of an image's rows, and works through it a slab of a few rows at a time. It
expands the new input rows into a ring buffer, applies the depthwise convolution to that, and then
projects the slab. If no projection follows, as before a squeeze-and-excite gate, it stores the
slab.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from engine.kernels import channels_last, depthwise
from engine.kernels.conv import conv_planar, register_tile
from engine.kernels.conv.convolution import PLANAR_STRIDES, Convolution
from engine.kernels.cost_model import LATER_CHOICE_PENALTY, predicted_us
from engine.kernels.launch import Candidate, Launch, launch
from engine.kernels.separable.block import Block, Front
from engine.kernels.task import Task
from engine.kernels.tensor import WIDEST_VECTOR, ceil_div, round_up

# The kernel's private arrays are on the driver's stack, and have these fixed sizes.
_ARRAY_BYTES = 256 * 1024
"""The size of the ring buffer, of the depthwise output, and of a first layer's input rows."""
_MAX_ROW_PIXELS = 512
_MAX_RING_PIXELS = 4096

_CACHE_BYTES_PER_CORE = 1024 * 1024
"""A recent core has so much second-level cache. A smaller input is not worth prefetching."""
CACHE_KB = (256, 128, 448)
"""The choices for how much of those arrays a slab uses, with the preferred one first."""
_STRIPS = (7, 5, 8)
"""The choices for the number of depthwise outputs that are computed together."""
_COPY_TILE = (1, 2)
"""Without an expansion, the input is copied into the ring buffer two vectors at a time."""
_NO_TILE = (0, 0)

# The cost model. These are estimates.
_MAX_WORK_FACTOR = 1.2
"""If bands multiply the work by more than this, separate kernels are faster."""
_MIN_UNPROJECTED_BYTES_PER_CORE = 512 * 1024
"""Without a projection, merging gains only if the expanded tensor would leave a core's cache."""
_OTHER_STRIP_PENALTY = 1.05
"""This favours the first of the strips, so that most layers share a build."""
_CYCLES_PER_TAP = 0.7
_CYCLES_PER_TILE = 10


@dataclass(frozen=True)
class BandedBlock(Front):
    """A block or its front, with its division into bands and slabs."""

    project: Convolution | None

    @staticmethod
    def of(task: Task) -> "BandedBlock | None":
        front = Front.of_merged(task)
        if not front:
            return None
        project = front.project if isinstance(front, Block) else None
        return BandedBlock(front.expand, front.depthwise, front.window, project)

    @property
    def bands(self) -> int:
        """The bands in each image. The whole batch then has a multiple of the cores."""
        batch, _, height, _ = self.depthwise.output.shape
        cores = self.depthwise.target.units
        return min(height, cores // math.gcd(batch, cores))

    @property
    def work_factor(self) -> float:
        """The busiest core's work, relative to an even division of the block's.

        Bands may be uneven, and both neighbours expand the rows at a border. Without an expansion
        the merged kernel has less to gain, so unevenness is then counted twice.
        """
        batch, _, height, _ = self.depthwise.output.shape
        cores = self.depthwise.target.units
        band_rows = ceil_div(height, self.bands)
        unevenness = ceil_div(batch * self.bands, cores) * band_rows / (batch * height / cores)
        if not self.expand:
            return unevenness**2
        stride = self.window.stride[0]
        overlap_rows = max(0, self.window.size[0] - stride)
        neighbours = min(self.bands - 1, 2)
        repeated_fraction = overlap_rows * neighbours / 2 / (band_rows * stride)
        return unevenness * (1 + repeated_fraction / 2)  # The expansion is about half of the work.

    def layout(self, slab_rows: int, strip: int, panel_vectors: int) -> dict[str, int]:
        """Return the sizes and strides of the kernel's private arrays, counted in vectors."""
        _, channels, height, width = self.depthwise.output.shape
        in_width = self.depthwise.inputs[0].shape[3]
        lanes = self.depthwise.target.lanes
        window = self.window
        vectors = ceil_div(channels, lanes)
        columns_read = (round_up(width, strip) - 1) * window.stride[1] + window.size[1]
        ring_pitch = max(columns_read, window.pads[1] + in_width)
        ring_rows = (slab_rows - 1) * window.stride[0] + window.size[0]
        keeps_rows_for_next_slab = slab_rows < ceil_div(height, self.bands)
        ring_planes = (
            round_up(vectors, panel_vectors) if keeps_rows_for_next_slab else panel_vectors
        )
        staged_pitch = 0
        staged_size = 0
        if self.expand and self.expand.planar:
            stem = self.expand.window
            image_columns = (in_width + register_tile.MAX_PIXELS) * stem.stride[1] + stem.size[1]
            image_rows = (ring_rows - 1) * stem.stride[0] + stem.size[0]
            interleaved = self.expand.interleaved_channels
            staged_pitch = ceil_div(image_columns * interleaved, lanes)
            staged_size = self.expand.channels // interleaved * image_rows * staged_pitch
        # Planes of odd length keep different channels out of each other's cache sets.
        return {
            "staged_pitch": staged_pitch,
            "staged_size": staged_size,
            "slab": slab_rows,
            "vectors": vectors,
            "ring_pitch": ring_pitch,
            "ring_rows": ring_rows,
            "ring_plane": ring_rows * ring_pitch | 1,
            "ring_planes": ring_planes,
            "hidden_plane": (slab_rows * width + register_tile.MAX_PIXELS) | 1
            if self.project
            else 0,
        }

    def best_layout(self, strip: int, panel_vectors: int, cache_kb: int) -> dict[str, int] | None:
        """Return the layout of the tallest slabs within `cache_kb`, or else of the shortest ones.

        Returns None if no slab fits the private arrays.
        """
        band_rows = ceil_div(self.depthwise.output.shape[2], self.bands)
        vector_bytes = 4 * self.depthwise.target.lanes
        best = None
        for slab_rows in sorted({ceil_div(band_rows, n) for n in range(1, band_rows + 1)}):
            sizes = self.layout(slab_rows, strip, panel_vectors)
            array_bytes = (
                sizes["ring_planes"] * sizes["ring_plane"] * vector_bytes,
                sizes["vectors"] * sizes["hidden_plane"] * vector_bytes,
                sizes["staged_size"] * vector_bytes,
            )
            ring_pixels = sizes["ring_rows"] * sizes["ring_pitch"] + register_tile.MAX_PIXELS
            fits = (
                max(array_bytes) <= _ARRAY_BYTES
                and sizes["ring_pitch"] <= _MAX_ROW_PIXELS
                and ring_pixels <= _MAX_RING_PIXELS
            )
            if fits and (not best or sum(array_bytes) <= cache_kb * 1024):
                best = sizes
        return best


def candidates(task: Task) -> Iterator[Candidate]:
    block = BandedBlock.of(task)
    target = task.target
    if not block or not target.cpu or block.work_factor > _MAX_WORK_FACTOR:
        return
    if not target.storage == task.inputs[0].storage == "float":
        return
    if not (block.project or _front_gains(block)):
        return
    width = task.output.shape[3]
    strip = _best_strip(width)
    stride_y, stride_x = block.window.stride
    tiles = register_tile.TILES[target.registers]
    depthwise_vectors = math.prod(block.depthwise.output.shape) / target.lanes
    depthwise_cycles = depthwise_vectors * block.window.taps * _CYCLES_PER_TAP

    for expand_pixels, expand_vectors in tiles if block.expand else [_COPY_TILE]:
        for rank, cache_kb in enumerate(CACHE_KB):
            sizes = block.best_layout(strip, expand_vectors, cache_kb)
            if not sizes:
                continue
            slab_pixels = sizes["slab"] * width
            expand_cycles = 0.0
            if block.expand:  # A first layer's tiles stay within a row. Others cross rows.
                run = (width if block.expand.planar else slab_pixels * stride_y) * stride_x
                expand_cycles = _product_cycles(block.expand, expand_pixels, expand_vectors, run)
            for pixels, vectors in tiles if block.project else [_NO_TILE]:
                cycles = depthwise_cycles
                if block.project:
                    cycles += _product_cycles(block.project, pixels, vectors, slab_pixels)
                cycles += expand_cycles
                us = predicted_us(task, cycles * (1 + LATER_CHOICE_PENALTY * rank))
                knobs = {
                    "expand_pixels": expand_pixels,
                    "expand_vectors": expand_vectors,
                    "strip": strip,
                    "pixels": pixels,
                    "vectors": vectors,
                    "cache_kb": cache_kb,
                }
                yield Candidate("separable", _launches, task, us, knobs)


def _front_gains(block: BandedBlock) -> bool:
    """Say whether merging pays without a projection. These rules were measured on Zen 5."""
    assert block.expand
    target = block.depthwise.target
    expanded = block.depthwise.inputs[0]
    if expanded.nbytes < _MIN_UNPROJECTED_BYTES_PER_CORE * target.units:
        return False
    if block.expand.planar:  # With narrower vectors, a first layer is bound by its arithmetic.
        return target.lanes == WIDEST_VECTOR
    return expanded.shape[1] >= 2 * block.expand.channels


def _best_strip(width: int) -> int:
    def cost(strip: int) -> float:
        return round_up(width, strip) * (1 if strip == _STRIPS[0] else _OTHER_STRIP_PENALTY)

    return min(_STRIPS, key=cost)


def _product_cycles(conv: Convolution, pixels: int, vectors: int, run_pixels: int) -> float:
    """Return the cycles of a convolution that cuts each run of pixels into whole register tiles."""
    panels = ceil_div(conv.filters, vectors * conv.task.target.lanes)
    tiles = ceil_div(run_pixels, pixels) / run_pixels * conv.pixels * panels
    return tiles * (
        conv.depth * register_tile.multiply_cycles(pixels, vectors)
        + register_tile.CYCLES_PER_OUTPUT * pixels * vectors
        + _CYCLES_PER_TILE
    )


def _launches(
    task: Task,
    expand_pixels: int,
    expand_vectors: int,
    strip: int,
    pixels: int,
    vectors: int,
    cache_kb: int,
) -> list[Launch]:
    block = BandedBlock.of(task)
    assert block
    layout = block.best_layout(strip, expand_vectors, cache_kb)
    assert layout
    (x,) = task.inputs
    lanes = task.target.lanes
    hidden = block.depthwise.output.shape[1]
    stem = block.expand if block.expand and block.expand.planar else None

    arguments = channels_last.channel_offsets(x)
    if block.project:
        padded_hidden = round_up(hidden, lanes)
        arguments["weights"] = register_tile.panels(block.project, vectors, "cyx", padded_hidden)
        arguments["bias"] = block.project.bias(vectors * lanes)
    earlier_layers = {"depthwise": depthwise.weights(block.depthwise)}
    if block.expand:
        earlier_layers["expand"] = {
            "weights": register_tile.panels(block.expand, expand_vectors, "cyx"),
            "bias": block.expand.bias(expand_vectors * lanes),
        }
    for layer, constants in earlier_layers.items():
        for name, constant in constants.items():
            arguments[f"{layer}_{name}"] = replace(constant, layout=f"{layer} {constant.layout}")

    expansion = 0
    if block.expand:
        expansion = 2 if stem else 1
    array_vectors = _ARRAY_BYTES // (4 * lanes)
    knobs = channels_last.window_knobs(block.window) | {
        "EXPANSION": expansion,
        "EXPAND_PIXELS": expand_pixels,
        "EXPAND_VECTORS": expand_vectors,
        "STRIP": strip,
        "PROJECT_PIXELS": pixels,
        "PROJECT_VECTORS": vectors,
        "RAGGED": int(hidden % lanes > 0),
        "STAGED_VECTORS": array_vectors,
        "RING_VECTORS": array_vectors,
        "HIDDEN_VECTORS": array_vectors if block.project else 1,
        "MAX_ROW_PIXELS": _MAX_ROW_PIXELS,
        "MAX_RING_PIXELS": _MAX_RING_PIXELS,
    }
    sizes = block.sizes(task) | layout | {"bands": block.bands, "hidden_channels": hidden}
    sizes["input_is_large"] = int(x.nbytes > _CACHE_BYTES_PER_CORE * task.target.units)
    if stem:
        stem_knobs = channels_last.window_knobs(stem.window)
        knobs |= {f"STEM_{name}": value for name, value in stem_knobs.items()}
        knobs |= conv_planar.staging_knobs(stem, expand_vectors)
        sizes |= zip(PLANAR_STRIDES, x.strides, strict=True)
        sizes["image_height"], sizes["image_width"] = x.shape[2:]
        sizes["stem_pad_top"], sizes["stem_pad_left"] = stem.window.pads[:2]
    result = launch(task, "separable_vector", arguments, knobs, sizes, x.shape[0] * block.bands)
    return [replace(result, prelude=block.epilogue_sources(task))]
