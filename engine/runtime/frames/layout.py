"""Lay a run's images out in one buffer, with all that the kernels need to know about them.

`engine/kernels/frames/frame_layout.cl` has the same structs, and documents their fields.
"""

import struct
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from engine.graph.ops import Array
from engine.kernels.tensor import DTYPES, Tensor, round_up
from engine.model import Model
from engine.vision.preprocessing.fitting import FittedImage, normalise
from engine.vision.preprocessing.taps import ARITHMETIC, taps

_SETTINGS = struct.Struct("16if")
_FRAME = struct.Struct("19i")
_ALIGNMENT = 64
_TABLE_LENGTH = 257
"""A channel's table has a value for each byte, and one for the padding."""


class InputFormat(NamedTuple):
    """How bytes become the values that a network's input stores."""

    settings: tuple[int, ...]
    """The fields of `Settings` before the offset of the table."""
    order_and_arithmetic: tuple[int, ...]
    """The fields after it."""
    table: Array


def input_format(model: Model, tensor: Tensor, takes_bytes: bool) -> InputFormat:
    """Describe an input of four axes. Its table comes from the host's own normalisation."""
    settings = model.preprocessing
    assert model.image_shape
    width, height, channels = model.image_shape
    is_grey = channels == 1 or settings.channels == "gray"
    pixels = np.empty((1, _TABLE_LENGTH, channels), np.uint8)
    pixels[0, :-1] = np.arange(256)[:, None]
    pixels[0, -1] = settings.fill_colour(3)[0] if is_grey else settings.fill_colour(3)
    values = pixels[None] if takes_bytes else normalise(pixels, model)
    if tensor.quantised:
        values = tensor.value_type.quantise(values)
    if takes_bytes or settings.channels_last:
        values = values.transpose(0, 3, 1, 2)
        item_step, y_step, x_step, channel_step = tensor.strides
    else:
        item_step, channel_step, y_step, x_step = tensor.strides
    stored = np.ascontiguousarray(values[0, :, 0], DTYPES[tensor.storage])
    return InputFormat(
        (width, height, channels, item_step, x_step, y_step, channel_step, tensor.itemsize),
        (is_grey, settings.channels == "bgr", *ARITHMETIC[settings.filter]),
        stored.view(f"u{tensor.itemsize}").astype(np.uint32),
    )


def resizes_columns_first(fitted: FittedImage) -> bool:
    """Return whether Pillow would begin with the columns, as it does if that drops more pixels."""
    height, width = fitted.image.shape[:2]
    new_width, new_height = fitted.size
    return fitted.has_slow_filter and height - new_height > max(2 * (width - new_width), 0)


@dataclass
class Layout:
    """The contents of the buffer for one run, each with its offset."""

    header: bytes = b""
    blocks: list[tuple[int, Array]] = field(default_factory=list)
    """The tables and images that are uploaded."""
    device_blocks: list[tuple[int, Array]] = field(default_factory=list)
    """The images that are on the device already. They are copied as they lie in memory."""
    upload_bytes: int = 0
    total_bytes: int = 0
    resizes: bool = False

    def write(self, upload: Array) -> None:
        """Copy the header and the blocks into the host memory that is uploaded."""
        upload[: len(self.header)] = np.frombuffer(self.header, np.uint8)
        for offset, block in self.blocks:
            np.ndarray(block.shape, block.dtype, upload, offset)[...] = block

    def reserve(self, size: int) -> int:
        """Return the offset of a new region. A kernel may read a few bytes past its end."""
        offset = self.total_bytes
        self.total_bytes = round_up(offset + size + 1, _ALIGNMENT)
        return offset

    def add_upload(self, block: Array) -> int:
        offset = self.reserve(block.nbytes)
        self.blocks.append((offset, block))
        self.upload_bytes = self.total_bytes
        return offset


def lay_out(
    images: Sequence[FittedImage], batch: int, format: InputFormat, score_bound: float
) -> Layout:
    """Return the layout of these images. The rest of the batch gets inputs of padding alone."""
    layout = Layout()
    layout.reserve(_SETTINGS.size + batch * _FRAME.size)
    table = layout.add_upload(format.table)
    # All that is uploaded comes first, so that one transfer carries it.
    frames = [_Frame(fitted, layout) for fitted in images]
    layout.header = b"".join(
        [
            _SETTINGS.pack(*format.settings, table, *format.order_and_arithmetic, score_bound),
            *(frame.packed(layout) for frame in frames),
            bytes(_FRAME.size * (batch - len(images))),
        ]
    )
    return layout


class _Frame:
    """One image's part of a layout. Creating it adds what must be uploaded for that image."""

    def __init__(self, fitted: FittedImage, layout: Layout) -> None:
        image = fitted.image
        height, width = image.shape[:2]
        columns, rows = fitted.visible
        left, top = fitted.corner
        self._position = max(left, 0), max(top, 0), len(columns), len(rows)
        self._needs_passes = (width, height) != fitted.size or (fitted.is_grey and image.ndim == 3)
        self._is_transposed = self._needs_passes and resizes_columns_first(fitted)
        if self._needs_passes:
            filter = fitted.settings.filter
            enlarges = fitted.size[0] > width or fitted.size[1] > height
            along_x = taps(filter, width, fitted.size[0], columns, enlarges)
            along_y = taps(filter, height, fitted.size[1], rows, enlarges)
            self._passes = (along_y, along_x) if self._is_transposed else (along_x, along_y)
            self._tables = [layout.add_upload(each.table) for each in self._passes]
            columns, rows = along_x.source, along_y.source
        self._image = image[rows.start : rows.stop, columns.start : columns.stop]
        self._offset = layout.add_upload(self._image) if isinstance(image, np.ndarray) else None

    def packed(self, layout: Layout) -> bytes:
        """Reserve the memory that is not uploaded, and return the struct `Frame`."""
        image = self._image
        source = self._offset
        if source is None:
            y_step, x_step = image.strides[:2]
            source = layout.reserve((len(image) - 1) * y_step + image.shape[1] * x_step)
            layout.device_blocks.append((source, image))
        else:
            x_step = image.shape[2] if image.ndim == 3 else 1
            y_step = image.shape[1] * x_step
        if not self._needs_passes:
            return _FRAME.pack(*[0] * 12, source, x_step, y_step, *self._position)

        layout.resizes = True
        first, second = self._passes
        lines = len(second.source)
        pitch = round_up(len(first.table), 4)
        middle = layout.reserve(round_up(lines, 4) * pitch * 8)
        resized = layout.reserve(len(second.table) * pitch * 4)
        source_steps, resized_steps = (x_step, y_step), (4, pitch * 4)
        if self._is_transposed:
            source_steps, resized_steps = source_steps[::-1], resized_steps[::-1]
        return _FRAME.pack(
            *(source, *source_steps, lines),
            *(self._tables[0], first.table.shape[1], len(first.table)),
            *(self._tables[1], second.table.shape[1], len(second.table)),
            *(middle, resized, resized, *resized_steps, *self._position),
        )
