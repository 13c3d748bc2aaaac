"""Generate the persistent kernel for NVIDIA, in which one work-group a compute unit is a worker.

The work-groups of an original launch are called tiles here. A worker has room for several tiles at
once, each in a slot with its own barrier and its own local memory.
"""

from collections.abc import Sequence
from dataclasses import replace

from engine.devices.interface import Call
from engine.kernels import persistent, sources
from engine.kernels.launch import Launch
from engine.kernels.persistent import PersistentKernel, Stage
from engine.kernels.target import WARP_ITEMS, Target
from engine.kernels.tensor import ceil_div, round_up

KERNEL = "persistent_gpu"
WORKER_ITEMS = 256
"""The work-items of a worker. With more, each would have fewer than the 255 registers possible."""
MAX_STAGES = 128
_LOCAL_ALIGNMENT_BYTES = 64

# A launch beyond these limits stays separate, because it gains more from having many work-groups
# on a compute unit at once. They are estimates.
MAX_STAGE_US = 20.0
_MAX_TILES_PER_SLOT = 4


def can_be_stage(launch: Launch, predicted_us: float, target: Target) -> bool:
    if launch.group % WARP_ITEMS:  # A slot's barrier counts whole warps.
        return False
    max_tiles = _MAX_TILES_PER_SLOT * _slots(launch, target) * target.units
    return predicted_us <= MAX_STAGE_US and _tiles(launch) <= max_tiles


def generate(stages: Sequence[Stage], target: Target) -> PersistentKernel:
    programs = persistent.programs_of(stages)
    buffers = persistent.buffers_of(stages)
    parameters = {buffer: f"buffer{number}" for number, buffer in enumerate(buffers)}
    stage_lines = []
    for launch, call in stages:
        types = persistent.buffer_types_of(launch)
        arguments = [
            f"(global {element}*){parameters[str(buffer)]}"
            for element, buffer in zip(types, call.arguments, strict=False)
        ]
        arguments += [str(words[0]) for words in call.arguments[len(types) :]]
        function = f"{launch.kernel}_{list(programs).index(call.program)}"
        function_call = f"{function}({', '.join(arguments)}, STAGE_ARGUMENTS)"
        stage_lines.append(f"RUN_STAGE({_tiles(launch)}, {function_call})")
    functions = [
        persistent.numbered_source(number, launch, _stage_source(launch, target))
        for number, launch in enumerate(programs.values())
    ]
    local_bytes = max(_slots(launch, target) * _slot_bytes(launch) for launch in programs.values())
    buffer_parameters = ", ".join(f"global char* {name}" for name in parameters.values())
    source = "\n".join([
        f"#define WORKER_ITEMS {WORKER_ITEMS}",
        sources.whole_text(KERNEL),
        *functions,
        f"kernel __attribute__((reqd_work_group_size(WORKER_ITEMS, 1, 1))) void {KERNEL}(",
        f"global uint* counters, {buffer_parameters}) {{",
        f"BEGIN({max(local_bytes, _LOCAL_ALIGNMENT_BYTES)})",
        *stage_lines,
        "leave(counters);\n}\n",
    ])  # fmt: skip
    items = target.units * WORKER_ITEMS
    call = Call("", KERNEL, (persistent.COUNTERS, *buffers), items, WORKER_ITEMS)
    return PersistentKernel(source, call, {})


def _stage_source(launch: Launch, target: Target) -> str:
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
    return round_up(launch.local_bytes, _LOCAL_ALIGNMENT_BYTES)


def _slots(launch: Launch, target: Target) -> int:
    """Return how many of the launch's tiles a worker can compute at once. It may be 0."""
    by_local_memory = target.device.local_memory // max(_slot_bytes(launch), 1)
    return min(WORKER_ITEMS // launch.group, by_local_memory)
