"""A persistent kernel does the work of many launches in one, on devices where launches are slow.

Each original launch becomes a stage: its kernel is compiled as a function, and a barrier across
all workers separates it from the next stage. `cpu.py` generates such a kernel for PoCL, and
`gpu.py` for NVIDIA. This module has what they share.
"""

from collections.abc import Sequence
from typing import NamedTuple

from engine.devices.interface import Call, Program
from engine.kernels.constant import Constant
from engine.kernels.launch import Launch

COUNTERS = "persistent counters"
"""The name of the buffer through which the workers synchronise. It is all zeros between runs."""
CACHE_LINE_BYTES = 128
"""Each counter has a cache line to itself."""
MAX_BUFFERS = 120
"""OpenCL guarantees a kernel 1,024 bytes of arguments, which is 128 pointers."""


class Stage(NamedTuple):
    """A launch, and its call with the buffers' names and the values filled in."""

    launch: Launch
    call: Call


class PersistentKernel(NamedTuple):
    source: str
    call: Call
    """The call that runs all stages. The caller fills in its program's name."""
    constants: dict[str, Constant]
    """The buffers that it reads beside those of its stages, by name."""


def buffers_of(stages: Sequence[Stage]) -> list[str]:
    """Return the name of every buffer that the stages use, each once."""
    names = (x for stage in stages for x in stage.call.arguments if isinstance(x, str))
    return list(dict.fromkeys(names))


def programs_of(stages: Sequence[Stage]) -> dict[str, Launch]:
    """Return one launch for each distinct program of the stages, sorted by the program's name."""
    return dict(sorted({stage.call.program: stage.launch for stage in stages}.items()))


def buffer_types_of(launch: Launch) -> list[str]:
    """Return the OpenCL element type of each buffer that a launch's kernel takes."""
    types = [argument.storage for argument in launch.arguments.values()]
    if launch.checks_overflow:
        types.append("int")
    return types


def numbered_source(number: int, launch: Launch, source: str) -> str:
    """Return a stage's source with `_NUMBER` added to its symbols and its macros undefined.

    The sources of several stages can then be concatenated. Each may define a function `stage`.
    """
    return Program("", source, symbols=(*launch.symbols, "stage")).renamed(f"_{number}")
