"""The kernels that preprocess images before a network, and filter its candidates after it.

They are not steps of a plan. One program serves every model, so a device builds it once.
"""

from engine.devices.interface import Call, Program
from engine.kernels.sources import whole_text
from engine.kernels.target import Target
from engine.kernels.tensor import ceil_div, round_up

PROGRAM = "frames"
_CPU_SPAN = 4096
"""A CPU's task is a whole row of any usual input."""
_CPU_ITEMS_PER_CORE = 4
_GPU_ITEMS_PER_UNIT = 2048
_MIN_GPU_ITEMS = 16384
_GPU_GROUP = 32
"""Every driver allows this work-group size for every kernel, unless the device's limit is lower."""


def program(target: Target) -> Program:
    span = _CPU_SPAN if target.cpu else 1
    macros = f"#define SPAN {span}\n#define INLINE static inline __attribute__((always_inline))\n"
    kind = "cpu" if target.cpu else "gpu"
    source = whole_text(f"resize_image_{kind}", "place_image", f"gather_candidates_{kind}")
    return Program(PROGRAM, macros + source, "-w")


def call(target: Target, kernel: str, batch: int, *arguments: str | tuple[int, ...]) -> Call:
    """Return a launch with enough work-items to fill the device, in a team for each image."""
    if target.cpu:
        group = 1
        items = _CPU_ITEMS_PER_CORE * target.units
    else:
        group = min(_GPU_GROUP, target.max_group)
        items = max(_GPU_ITEMS_PER_UNIT * target.units, _MIN_GPU_ITEMS)
    team = round_up(ceil_div(items, batch), group)
    return Call(PROGRAM, kernel, (*arguments, (team,)), team * batch, group)
