"""A separable block in one launch on a GPU, where launches take longer than small layers do."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from engine.kernels import channels_last
from engine.kernels.cost_model import Group, predicted_us
from engine.kernels.launch import Candidate, Launch, launch
from engine.kernels.separable.block import Block
from engine.kernels.task import Task
from engine.kernels.tensor import ceil_div, round_up

TILES = [(1, 1), (1, 2), (2, 2), (2, 4), (4, 4), (4, 8), (8, 8), (8, 16)]
MAX_LOCAL_BYTES = 47 * 1024
MAX_PIXELS = 12


@dataclass(frozen=True)
class Tiling:
    """separable_tiled.cl's knobs for one tile and work-group size."""

    groups: int
    chunk: int
    chunks: int
    expand_pixels: int
    project_pixels: int
    teams: int
    local_vectors: int
    cycles: float

    @classmethod
    def of(cls, block: Block, rows: int, columns: int, items: int) -> "Tiling | None":
        target, window, tile = block.middle.target, block.window, rows * columns
        batch, _, height, width = block.middle.output.shape
        patch = ((rows - 1) * window.stride[0] + window.size[0]) * (
            (columns - 1) * window.stride[1] + window.size[1]
        )
        channels = ceil_div(block.expand.channels, 4) if block.expand else 0
        hidden, filters = (ceil_div(n, 4) for n in (block.project.channels, block.project.filters))
        project = max(min(tile, 4), ceil_div(tile, max(1, items // filters)))
        room = min(MAX_LOCAL_BYTES, target.device.local_memory) // 16
        widest = (room - (patch + MAX_PIXELS) * channels) // (patch + round_up(tile, project))
        if filters > items > 1 or project > MAX_PIXELS or widest < 1 or tile * filters > room:
            return None
        chunks = ceil_div(hidden, widest)
        chunk = ceil_div(hidden, chunks)
        shares = filters * ceil_div(tile, project)
        teams = max(1, min(items // shares, chunk, room // (tile * filters)))

        def expanding(pixels: int) -> int:
            turns = ceil_div(ceil_div(patch, pixels) * chunk, items)
            return turns * (channels * (20 * pixels + 24) + 15 * pixels)

        expand = min(range(1, MAX_PIXELS + 1), key=expanding) if channels else 1
        staged = (patch + round_up(tile, project)) * chunk + round_up(patch, expand) * channels
        local = max(staged, teams * tile * filters)
        expansions = ceil_div(ceil_div(patch, expand) * chunk, items) * channels
        filterings, projections = ceil_div(tile * chunk, items), ceil_div(shares, items)
        fetches = ceil_div(patch * (channels or chunk * chunks), items)
        own = expansions * (35 * expand + 15) + filterings * 17 * window.taps
        own = chunks * (own + projections * ceil_div(chunk, teams) * (35 * project + 15))
        waits = chunks * ((expansions + projections * ceil_div(chunk, teams)) / 2 + 2 * filterings)
        loads = hidden * (channels + filters) * block.middle.output.itemsize / 4
        groups = batch * ceil_div(height, rows) * ceil_div(width, columns)
        group = Group(
            items, 64, 16 * local, 0.8 * own + 100 * fetches, loads, 0.8 * waits + fetches
        )
        cycles = group.cycles(target, groups)
        return cls(groups, chunk, chunks, expand, project, teams, local, cycles)


def candidates(task: Task) -> Iterator[Candidate]:
    block = Block.of(task)
    if not block or task.target.cpu or (block.expand and block.expand.planar):
        return
    for items in (256, 128, 64, 1):
        for rows, columns in TILES if items > 1 else TILES[:1]:
            if tiling := Tiling.of(block, rows, columns, items):
                knobs = {"rows": rows, "columns": columns, "items": items}
                yield Candidate(
                    "separable", _launches, task, predicted_us(task, tiling.cycles), knobs
                )


def _launches(task: Task, rows: int, columns: int, items: int) -> list[Launch]:
    block = Block.of(task)
    assert block
    tiling = Tiling.of(block, rows, columns, items)
    assert tiling
    hidden = tiling.chunks * tiling.chunk * 4
    arguments = channels_last.matrix(
        "", block.project.task, hidden, round_up(block.project.filters, 4)
    )
    arguments |= channels_last.matrix("filter_", block.middle, block.window.taps, hidden)
    if block.expand:
        arguments |= channels_last.matrix(
            "expand_", block.expand.task, round_up(block.expand.channels, 4), hidden
        )
    knobs = channels_last.window_knobs(block.window) | {
        "LANES": 4,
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
    plain = launch(task, "separable_tiled", arguments, knobs, sizes, tiling.groups * items)
    plain = replace(plain, prelude=block.chains()).with_row_order(tiling.groups, 1, items)
    return [plain.in_work_groups(items, tiling.local_vectors * 16)]
