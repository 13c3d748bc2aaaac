"""Pooling over a window."""

import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from engine.graph.ops.base import Array, ChannelsLast, Shape, require_image
from engine.graph.ops.window import Window
from engine.graph.types import FLOAT, TensorType


@dataclass(frozen=True, eq=False)
class Pool(ChannelsLast):
    """Takes the maximum or the average of each window.

    Padding never wins a maximum, and counts towards an average only with `count_pads`.
    """

    function: Literal["max", "avg"]
    window: Window
    ceil: bool = False
    count_pads: bool = False

    @property
    def kind(self) -> str:
        return f"{self.function}pool2d"

    def shape(self, *inputs: Shape) -> Shape:
        (x,) = inputs
        require_image(x)
        return (*x[:2], *self.window.positions(x[2], x[3], self.ceil))

    def types(self, *inputs: TensorType) -> tuple[TensorType, ...]:
        return inputs if self.function == "max" and inputs[0].quantised else (FLOAT,)

    def flops(self, *inputs: Shape) -> int:
        return math.prod(self.shape(*inputs)) * self.window.taps

    def reference(self, *inputs: Array) -> Array:
        (x,) = inputs
        window = self.window
        shape = self.shape(x.shape)
        out = (shape[2], shape[3])
        if self.function == "max":
            y = np.full(shape, np.finfo(np.float32).min, x.dtype)
            for _, _, cells in window.slide(x, out, fill=-np.inf):
                y = np.maximum(y, cells)
            return y
        total = sum(cells for _, _, cells in window.slide(x, out))
        counted = np.ones_like(x[:1, :1])
        if self.count_pads:
            top, left, bottom, right = window.pads
            counted = np.ones((1, 1, top + x.shape[2] + bottom, left + x.shape[3] + right), x.dtype)
            window = replace(window, pads=(0, 0, 0, 0))
        return total / np.maximum(sum(cells for _, _, cells in window.slide(counted, out)), 1)
