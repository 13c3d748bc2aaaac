"""A separable block as one launch on a GPU, where a launch takes longer than a small layer.

A work-group computes a tile of output pixels from the patch of input pixels around it. It goes
through the hidden channels in chunks that fit in local memory. Channels count in vectors of four.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from engine.kernels import channels_last
from engine.kernels.cost_model import WorkGroupCost, family_factor, predicted_us
from engine.kernels.launch import Candidate, Launch, launch
from engine.kernels.separable.block import Block
from engine.kernels.task import Task
from engine.kernels.tensor import ceil_div, round_up

_LANES = 4
_VECTOR_BYTES = 16
_TILES = [(1, 1), (1, 2), (2, 2), (2, 4), (4, 4), (4, 8), (8, 8), (8, 16)]
"""The tiles of output pixels, as (rows, columns)."""
_GROUP_SIZES = (256, 128, 64, 32, 1)
_MAX_LOCAL_BYTES = 47 * 1024
"""This stays a little below the 48 KiB that NVIDIA gives a work-group."""
_MAX_ITEM_PIXELS = 12
"""The most pixels whose sums a work-item keeps in registers."""
_MIN_PROJECT_PIXELS = 4

# All coefficients were fitted on an H100, and are for one work-item. These first three choose how
# many pixels it expands at once.
_EXPAND_COST_PER_PIXEL_AND_VECTOR = 20
_EXPAND_COST_PER_VECTOR = 24
_EXPAND_COST_PER_PIXEL = 15
# These predict the time. A product multiplies one vector of inputs into the sums of a few pixels.
_REGISTERS = 64
_REGISTERS_PER_PIXEL = 8
"""This is for GPUs with few registers, and is fitted to what AMD's compiler needs."""
_PRODUCT_INSTRUCTIONS_PER_PIXEL = 35
_PRODUCT_INSTRUCTIONS = 15
_INSTRUCTIONS_PER_TAP = 17
_INSTRUCTIONS_PER_INPUT_LOAD = 100
_WAITS_PER_PRODUCT = 0.5
_WAITS_PER_DEPTHWISE_OUTPUT = 2
_CHUNK_LOOP_FACTOR = 0.8
"""The instructions and waits of the loop over chunks are scaled by this."""


@dataclass(frozen=True)
class Tiling:
    """How a work-group of `items` work-items computes a tile of `rows` x `columns` pixels."""

    block: Block
    rows: int
    columns: int
    items: int
    chunk: int
    """The vectors of hidden channels in each of the `chunks`."""
    chunks: int
    expand_pixels: int
    """The pixels that a work-item expands at once."""
    project_pixels: int
    """The pixels that a work-item projects at once."""
    teams: int
    """The number of work-items among which each sum of the projection is divided."""

    @classmethod
    def of(cls, block: Block, rows: int, columns: int, items: int) -> "Tiling | None":
        """Return the tiling, or None if it would not fit the registers or the local memory."""
        tile = rows * columns
        patch = _patch_pixels(block, rows, columns)
        inputs, hidden, filters = _vector_counts(block)
        local_memory = block.depthwise.target.device.local_memory
        capacity = min(_MAX_LOCAL_BYTES, local_memory) // _VECTOR_BYTES
        items_per_filter = max(1, items // filters)
        project_pixels = max(min(tile, _MIN_PROJECT_PIXELS), ceil_div(tile, items_per_filter))
        room_for_hidden = capacity - (patch + _MAX_ITEM_PIXELS) * inputs
        max_chunk = room_for_hidden // (patch + round_up(tile, project_pixels))
        if filters > items > 1 or project_pixels > _MAX_ITEM_PIXELS:
            return None
        if max_chunk < 1 or tile * filters > capacity:
            return None
        chunks = ceil_div(hidden, max_chunk)
        chunk = ceil_div(hidden, chunks)
        team_items = filters * ceil_div(tile, project_pixels)
        teams = max(1, min(items // team_items, chunk, capacity // (tile * filters)))

        def expand_cost(pixels: int) -> int:
            iterations = ceil_div(ceil_div(patch, pixels) * chunk, items)
            per_vector = _EXPAND_COST_PER_PIXEL_AND_VECTOR * pixels + _EXPAND_COST_PER_VECTOR
            return iterations * (inputs * per_vector + _EXPAND_COST_PER_PIXEL * pixels)

        expand_pixels = min(range(1, _MAX_ITEM_PIXELS + 1), key=expand_cost) if inputs else 1
        return cls(block, rows, columns, items, chunk, chunks, expand_pixels, project_pixels, teams)

    @property
    def group_count(self) -> int:
        batch, _, height, width = self.block.depthwise.output.shape
        return batch * ceil_div(height, self.rows) * ceil_div(width, self.columns)

    @property
    def local_vectors(self) -> int:
        """The local memory in vectors. It holds the input and a chunk, and later partial sums."""
        tile = self.rows * self.columns
        patch = _patch_pixels(self.block, self.rows, self.columns)
        inputs, _, filters = _vector_counts(self.block)
        for_chunk = (patch + round_up(tile, self.project_pixels)) * self.chunk
        for_input = round_up(patch, self.expand_pixels) * inputs
        return max(for_chunk + for_input, self.teams * tile * filters)

    def cycles(self) -> float:
        block = self.block
        tile = self.rows * self.columns
        patch = _patch_pixels(block, self.rows, self.columns)
        inputs, hidden, filters = _vector_counts(block)
        # These three counts are for one work-item and one chunk.
        expansions = ceil_div(ceil_div(patch, self.expand_pixels) * self.chunk, self.items) * inputs
        depthwise_outputs = ceil_div(tile * self.chunk, self.items)
        team_items = filters * ceil_div(tile, self.project_pixels)
        projections = ceil_div(team_items, self.items) * ceil_div(self.chunk, self.teams)

        instructions = self.chunks * (
            expansions * _product_instructions(self.expand_pixels)
            + depthwise_outputs * _INSTRUCTIONS_PER_TAP * block.window.taps
            + projections * _product_instructions(self.project_pixels)
        )
        waits = self.chunks * (
            _WAITS_PER_PRODUCT * (expansions + projections)
            + _WAITS_PER_DEPTHWISE_OUTPUT * depthwise_outputs
        )
        loads = ceil_div(patch * (inputs or self.chunk * self.chunks), self.items)
        registers = _REGISTERS
        if block.depthwise.target.architecture.has_few_registers:
            registers += _REGISTERS_PER_PIXEL * (self.expand_pixels + self.project_pixels)
        cost = WorkGroupCost(
            items=self.items,
            registers=registers,
            local_bytes=_VECTOR_BYTES * self.local_vectors,
            instructions=_CHUNK_LOOP_FACTOR * instructions + _INSTRUCTIONS_PER_INPUT_LOAD * loads,
            # Every work-group reads all weights, at one cycle for a 4x4 block of floats.
            load_cycles=hidden * (inputs + filters) * block.depthwise.output.itemsize / 4,
            waits=_CHUNK_LOOP_FACTOR * waits + loads,
        )
        return cost.cycles(block.depthwise.target, self.group_count)


def candidates(task: Task) -> Iterator[Candidate]:
    block = Block.of(task)
    if not block or task.target.cpu or (block.expand and block.expand.planar):
        return
    for items in _GROUP_SIZES:
        for rows, columns in _TILES if items > 1 else _TILES[:1]:
            if tiling := Tiling.of(block, rows, columns, items):
                us = predicted_us(task, tiling.cycles()) * family_factor(task.target, "tiled")
                knobs = {"rows": rows, "columns": columns, "items": items}
                yield Candidate("separable", _launches, task, us, knobs)


def _patch_pixels(block: Block, rows: int, columns: int) -> int:
    window = block.window
    height = (rows - 1) * window.stride[0] + window.size[0]
    width = (columns - 1) * window.stride[1] + window.size[1]
    return height * width


def _vector_counts(block: Block) -> tuple[int, int, int]:
    """Return the vectors of input channels (0 without an expansion), hidden ones, and filters."""
    inputs = ceil_div(block.expand.channels, _LANES) if block.expand else 0
    return inputs, ceil_div(block.project.channels, _LANES), ceil_div(block.project.filters, _LANES)


def _product_instructions(pixels: int) -> int:
    return _PRODUCT_INSTRUCTIONS_PER_PIXEL * pixels + _PRODUCT_INSTRUCTIONS


def _launches(task: Task, rows: int, columns: int, items: int) -> list[Launch]:
    block = Block.of(task)
    assert block
    tiling = Tiling.of(block, rows, columns, items)
    assert tiling
    hidden = tiling.chunks * tiling.chunk * _LANES
    filters = round_up(block.project.filters, _LANES)
    arguments = channels_last.matrix("", block.project.task, hidden, filters)
    arguments |= channels_last.matrix("depthwise_", block.depthwise, block.window.taps, hidden)
    if block.expand:
        channels = round_up(block.expand.channels, _LANES)
        arguments |= channels_last.matrix("expand_", block.expand.task, channels, hidden)
    knobs = channels_last.window_knobs(block.window) | {
        "LANES": _LANES,
        "EXPANDS": int(bool(block.expand)),
        "GROUP": items,
        "TILE_Y": rows,
        "TILE_X": columns,
        "CHUNK": tiling.chunk,
        "EXPAND_PIXELS": tiling.expand_pixels,
        "PROJECT_PIXELS": tiling.project_pixels,
        "TEAMS": tiling.teams,
        "LOCAL_VECTORS": tiling.local_vectors,
    }
    height, width = task.output.shape[2:]
    sizes = block.sizes(task) | {"hidden": block.project.channels, "chunks": tiling.chunks}
    sizes |= {"tiles_down": ceil_div(height, rows), "tiles_across": ceil_div(width, columns)}
    result = launch(task, "separable_tiled", arguments, knobs, sizes, tiling.group_count * items)
    result = replace(result, prelude=block.epilogue_sources(task))
    result = result.in_work_groups(items, tiling.local_vectors * _VECTOR_BYTES)
    return [result.with_row_order(tiling.group_count, 1, items)]
