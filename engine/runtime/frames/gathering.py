"""Find a detector's likely candidates on the device, so that only their rows are downloaded.

The device's test only rules anchors out. The host decodes the rest with the same code as it does
whole outputs, so the predictions are the same.
"""

import math
import struct
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from engine.devices.interface import Call
from engine.graph.ops import Array
from engine.kernels import frames
from engine.kernels.tensor import Tensor
from engine.planning.binding import buffer_of
from engine.planning.plan import Plan
from engine.vision.heads.base import MAX_SCORE, MIN_SCORE
from engine.vision.heads.levels import Decoding, Level, Likely, View

HEADER_WORDS = 2
"""The list of candidates starts with their number, and a flag that asks for the whole outputs."""
_ROW_START = 2
"""A candidate's row starts with its image's index in the batch, and its anchor's index."""
_STORAGE_CODES = {"float": 0, "uchar": 1, "char": 2}
_BOUND_MARGIN = 1e-3
"""The bound is lowered by this, so that rounding on the device never costs a candidate."""
_MIN_OUTPUT_BYTES = 64 * 1024
"""Smaller outputs are downloaded and searched in less time than another launch takes."""


class Unsuited(Exception):
    """Raised for a detector whose candidates the device cannot gather, or not with any gain."""


class _Field(NamedTuple):
    """One field of a level's anchors, as it lies on the device."""

    tensor: Tensor
    steps: tuple[int, ...]
    """The offset, and the steps to the next item, cell, anchor and value."""
    length: int

    def words(self) -> tuple[int, ...]:
        kind = self.tensor.value_type
        scale_and_zero = _words_of(*kind.scale, *kind.zero) if kind.quantised else _words_of(1, 0)
        return _int16(
            _STORAGE_CODES[self.tensor.storage], *self.steps, self.length, *scale_and_zero
        )


class Gathering:
    """The launches that gather one network's candidates, and the reading of their list."""

    def __init__(self, decoding: Decoding, plan: Plan) -> None:
        """Raise `Unsuited` if the device cannot gather this detector's candidates with a gain."""
        levels = decoding.levels
        tests = {(x.coding.activation, x.coding.objectness, bool(x.objectness)) for x in levels}
        is_large = sum(y.nbytes for y in plan.outputs) >= _MIN_OUTPUT_BYTES * plan.options.batch
        if not (is_large and len(tests) == 1 and all(map(_can_be_tested, levels))):
            raise Unsuited
        self.decoding = decoding
        self._plan = plan
        self._fields = [_fields_of(level, plan) for level in levels]
        self._first_anchors = np.cumsum([0, *(level.count for level in levels)]).tolist()
        self.row_words = _ROW_START + max(sum(x.length for x in each) for each in self._fields)
        self.max_rows = self._first_anchors[-1] * plan.options.batch

    def calls(self, data: str, candidates: str) -> list[Call]:
        plan = self._plan
        overflow_word = -1 if plan.overflow_at is None else plan.overflow_at // 4
        calls = []
        for index, level in enumerate(self.decoding.levels):
            coding = level.coding
            first_class, end_class, _ = coding.object_classes.indices(level.score_count)
            background = -1
            if coding.activation == "softmax" and not level.objectness:
                background = 0 if first_class else end_class
            limits = (MIN_SCORE, MAX_SCORE) if coding.activation == "none" else (-np.inf, np.inf)
            words = _int16(
                *(level.columns * level.rows, len(level.anchors), self._first_anchors[index]),
                *(self.row_words, first_class, end_class, background),
                *(*_words_of(*limits), overflow_word),
            )
            fields = self._fields[index]
            buffers = [buffer_of(plan, x) for x in (*(f.tensor for f in fields), plan.outputs[0])]
            arguments: list[str | tuple[int, ...]] = [data, *buffers, candidates]
            arguments += [*(field.words() for field in fields), words]
            calls.append(
                frames.call(plan.target, "gather_candidates", plan.options.batch, *arguments)
            )
        return calls

    def bound(self, floor: float) -> float:
        """Return the value that the device's test must exceed for a score above `floor`.

        The test takes the objectness, or else the best class's value. A softmax is at most the
        sigmoid of that value less the background's.
        """
        level = self.decoding.levels[0]
        if level.objectness and level.coding.objectness == "geometric-mean":
            floor *= abs(floor)
        if level.coding.activation == "none":
            return floor - abs(floor) * _BOUND_MARGIN
        floor *= 1 - _BOUND_MARGIN
        return math.log(floor / (1 - floor)) if 0 < floor < 1 else -math.inf

    def likely(self, rows: Array, item: int) -> list[Likely]:
        """Return one item's candidates on each level, given the list's rows as int32."""
        if self._plan.options.batch > 1:
            rows = rows[rows[:, 0] == item]
        rows = rows[rows[:, 1].argsort()]
        ends = rows[:, 1].searchsorted(self._first_anchors).tolist()
        by_level = []
        for index, level in enumerate(self.decoding.levels):
            own = rows[ends[index] : ends[index + 1]]
            cells, anchors = np.divmod(own[:, 1] - self._first_anchors[index], len(level.anchors))
            values = own.view(np.float32)
            edges = accumulate((field.length for field in self._fields[index]), initial=_ROW_START)
            fields = (values[:, start:end] for start, end in pairwise(edges))
            by_level.append(Likely(cells, anchors, *fields))
        return by_level


def list_bytes(gathering: Gathering | None) -> int:
    """Return the size of the longest list of candidates. Without gathering, it is only a header."""
    return 4 * (HEADER_WORDS + (gathering.max_rows * gathering.row_words if gathering else 0))


def _can_be_tested(level: Level) -> bool:
    coding = level.coding
    if level.is_yolov1 or level.one_box_a_cell or coding.class_rule == "listed":
        return False
    return coding.activation != "softmax" or bool(level.objectness) or coding.background != "none"


def _fields_of(level: Level, plan: Plan) -> list[_Field]:
    fields = []
    for view, length in level.fields:
        tensor = plan.outputs[(view or level.boxes).output]
        has_batch_axis = tensor.shape[:1] == (plan.options.batch,)
        is_readable = tensor.storage in _STORAGE_CODES and not tensor.value_type.per_channel
        if not (has_batch_axis and is_readable):
            raise Unsuited
        steps = _steps(level, view, length, tensor) if view else (0,) * 5
        fields.append(_Field(tensor, steps, length))
    return fields


def _steps(level: Level, view: View, length: int, tensor: Tensor) -> tuple[int, ...]:
    """Translate a view of an output's packed form to the strides that it has on the device."""
    first_item = tensor.part(0, 0, 1).positions()
    positions = level.values([first_item], view._replace(output=0), length)
    steps = []
    for axis in range(positions.ndim):
        differences = np.diff(positions, axis=axis)
        if differences.size and np.ptp(differences):
            raise Unsuited
        steps.append(int(differences.flat[0]) if differences.size else 0)
    return int(positions.flat[0]), tensor.strides[0], *steps


def _int16(*words: int) -> tuple[int, ...]:
    """Pad words to a kernel argument of OpenCL's type `int16`."""
    return *words, *[0] * (16 - len(words))


def _words_of(*numbers: float) -> Sequence[int]:
    """Return the bits of float32 numbers, as a kernel's argument is made of words."""
    return struct.unpack(f"{len(numbers)}i", struct.pack(f"{len(numbers)}f", *numbers))
