"""Plan the launches with which exported C preprocesses an image and gathers candidates.

They are the kernels that `engine.runtime.frames` uses, and the C code lays out their data alike.
"""

from contextlib import suppress
from typing import NamedTuple

from engine.devices.interface import Call, Program
from engine.kernels import frames
from engine.model import Model
from engine.planning.plan import Plan
from engine.runtime.frames.gathering import Gathering, Unsuited, list_bytes
from engine.runtime.frames.layout import InputFormat, input_format
from engine.runtime.frames.path import can_preprocess_on_device
from engine.runtime.frames.runner import CANDIDATES, DATA, preprocessing_calls
from engine.vision.heads.levels import Decoding

_FIRST_DATA_BYTES = 4096
"""The buffer for an image starts with this size, and the C code grows it."""


class FrameLaunches(NamedTuple):
    program: Program
    buffers: dict[str, int]
    preprocessing: list[Call]
    gathering_calls: list[Call]
    format: InputFormat
    gathering: Gathering | None


def frame_launches(model: Model, plan: Plan, decoding: Decoding | None) -> FrameLaunches | None:
    """Return the launches around the network, or None if the host must make its input."""
    if not can_preprocess_on_device(model, plan):
        return None
    gathering = None
    if decoding:
        with suppress(Unsuited):
            gathering = Gathering(decoding, plan)
    return FrameLaunches(
        frames.program(plan.target),
        {DATA: _FIRST_DATA_BYTES, CANDIDATES: list_bytes(gathering)},
        preprocessing_calls(plan, resizes=True),
        gathering.calls(DATA, CANDIDATES) if gathering else [],
        input_format(model, plan.inputs[0], takes_bytes=False),
        gathering,
    )
