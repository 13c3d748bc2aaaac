"""A GPU's joined launch: a work-group on each compute unit goes through the stages."""

from collections.abc import Sequence
from dataclasses import replace

from engine.devices.interface import Call
from engine.kernels import persistent, sources
from engine.kernels.launch import Launch
from engine.kernels.target import Target
from engine.kernels.tensor import ceil_div, round_up

KERNEL = "persistent_gpu"
WORKER_ITEMS = 256
"""More would leave a work-item too few registers."""
MOST_STAGES = 128
MOST_ROUNDS, MOST_US = 4, 20.0
"""A longer launch gains more from having many work-groups on a compute unit at once."""
_WARP = 32


def can_join(launch: Launch, us: float, target: Target) -> bool:
    if launch.group % _WARP or not (slots := _slots(launch, target)):
        return False
    return us <= MOST_US and _tiles(launch) <= MOST_ROUNDS * slots * target.units


def whole(stages: Sequence[persistent.Stage], target: Target) -> persistent.Whole:
    kinds, buffers = persistent.kinds_of(stages), persistent.buffers_of(stages)
    names = {buffer: f"buffer{number}" for number, buffer in enumerate(buffers)}
    lines = []
    for launch, call in stages:
        storages = persistent.storages_of(launch)
        given = [
            f"(global {s}*){names[str(a)]}" for s, a in zip(storages, call.arguments, strict=False)
        ]
        given += [str(words[0]) for words in call.arguments[len(storages) :]]
        function = f"{launch.kernel}_{list(kinds).index(call.program)}"
        lines.append(f"STAGE_OF({_tiles(launch)}, {function}({', '.join(given)}, STAGE_ARGUMENTS))")
    room = max(64, *(_slots(each, target) * _slot_bytes(each) for each in kinds.values()))
    code = "\n".join([
        f"#define WORKER_ITEMS {WORKER_ITEMS}",
        sources.whole_text(KERNEL),
        *(persistent.as_function(n, x, _stage(x, target)) for n, x in enumerate(kinds.values())),
        f"kernel __attribute__((reqd_work_group_size(WORKER_ITEMS, 1, 1))) void {KERNEL}(",
        f"global uint* tally, {', '.join(f'global char* {name}' for name in names.values())}) {{",
        f"BEGIN({room})", *lines, "leave(tally);\n}\n",
    ])  # fmt: skip
    call = Call("", KERNEL, (persistent.TALLY, *buffers), target.units * WORKER_ITEMS, WORKER_ITEMS)
    return persistent.Whole(code, call, {})


def _stage(launch: Launch, target: Target) -> str:
    macros: dict[str, int | str] = {
        "STAGE_TILES": _tiles(launch),
        "TILE_ITEMS": f"{launch.group}u",
        "SLOTS": _slots(launch, target),
        "SLOT_BYTES": _slot_bytes(launch),
    }
    return replace(launch, knobs={**launch.knobs, **macros}).source_with("entry_stage_gpu")


def _tiles(launch: Launch) -> int:
    return ceil_div(launch.items, launch.group)


def _slot_bytes(launch: Launch) -> int:
    return round_up(launch.local_bytes, 64)


def _slots(launch: Launch, target: Target) -> int:
    """The tiles that a work-group makes at once."""
    fitting = target.device.local_memory // max(_slot_bytes(launch), 1)
    return min(WORKER_ITEMS // launch.group, fitting)
