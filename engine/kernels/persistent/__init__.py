"""One launch that runs several in turn, as its stages: `threads` for a CPU, `groups` for a GPU."""

from collections.abc import Sequence
from typing import NamedTuple

from engine.devices.interface import Call, Program
from engine.kernels.constant import Constant
from engine.kernels.launch import Launch

TALLY = "joined tally"
"""The one buffer that must keep its contents, all zeros, from run to run."""
MOST_BUFFERS = 120
"""OpenCL promises a kernel 1,024 bytes of arguments."""
LINE_BYTES = 128
"""Each counter of the tally has a cache line to itself."""


class Stage(NamedTuple):
    launch: Launch
    call: Call


class Whole(NamedTuple):
    code: str
    call: Call
    """Its program has no name yet."""
    constants: dict[str, Constant]


def buffers_of(stages: Sequence[Stage]) -> list[str]:
    return list(
        dict.fromkeys(a for _, call in stages for a in call.arguments if isinstance(a, str))
    )


def kinds_of(stages: Sequence[Stage]) -> dict[str, Launch]:
    """Each program once, by its name."""
    return dict(sorted({call.program: launch for launch, call in stages}.items()))


def storages_of(launch: Launch) -> list[str]:
    """Of its buffers. The overflow flag's is followed by a place in it."""
    return [each.storage for each in launch.arguments.values()] + ["int"] * launch.checks_overflow


def as_function(number: int, launch: Launch, code: str) -> str:
    """`code` is the launch's, and may add a function `stage`. All its names get `_NUMBER`."""
    return Program("", code, symbols=(*launch.symbols, "stage")).renamed(f"_{number}")
