"""The arrays that a network needs for its weights. They are filled after all checks have passed."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from engine.errors import ModelError
from engine.graph.graph import check_shape
from engine.graph.ops import Array, Shape
from engine.progress import Progress, silent

MAX_PARAMETERS = 2**31
PIECE = 2**20
"""How many numbers are read or generated between two reports of progress."""

Role = Literal["weight", "bias", "running_mean", "running_var"]


@dataclass(frozen=True, eq=False)
class Slot:
    """One array of a layer's weights."""

    layer: str
    role: Role
    array: Array
    fan_in: int
    """How many products are summed for one output. It is 0 for scales and shifts of channels."""

    @property
    def name(self) -> str:
        """Its name in a PyTorch state_dict."""
        return f"{self.layer}.{self.role}"


@dataclass
class Slots:
    """A network's slots, in the order of its weight file. An empty slot takes no memory yet."""

    items: list[Slot] = field(default_factory=list)
    count: int = 0
    """How many numbers the slots hold together."""
    hollow: bool = False
    """Whether the slots will never be filled, so that they need no memory at all."""
    unbiased: dict[str, int] = field(default_factory=dict)
    """The number of filters or units of each layer that has no bias."""
    darknet: bool = False
    """Whether the weight file is Darknet's, with its header."""
    finishers: list[Callable[[], None]] = field(default_factory=list)
    """Functions that finish the arrays, and that have to wait until those are filled."""

    def take(self, layer: str, role: Role, shape: Shape, fan_in: int = 0) -> Array:
        """Add a slot, and return its array, which is still empty."""
        check_shape(shape, f"The {role} of layer '{layer}'")
        self.count += math.prod(shape)
        if self.count > MAX_PARAMETERS:
            limit = f"the limit of {MAX_PARAMETERS:,} parameters"
            raise ModelError(f"The model passes {limit} at layer '{layer}'.")
        try:
            array = np.broadcast_to(np.float32(1), shape) if self.hollow else np.empty(shape, "<f4")
        except MemoryError:
            raise ModelError(f"This computer has no memory for layer '{layer}'.") from None
        self.items.append(Slot(layer, role, array, fan_in))
        return array

    def pieces(self, doing: str = "", progress: Progress = silent) -> Iterator[tuple[Slot, Array]]:
        """Yield every slot in flat pieces, and report progress between them."""
        done = 0
        for slot in self.items:
            for start in range(0, slot.array.size, PIECE):
                progress(doing, done / self.count)
                piece = slot.array.reshape(-1)[start : start + PIECE]
                yield slot, piece
                done += piece.size
