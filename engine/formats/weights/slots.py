"""The arrays that a network needs, handed out empty and filled once everything has been checked."""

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
"""How many numbers are read or made between two reports of progress."""

Role = Literal["weight", "bias", "running_mean", "running_var"]


@dataclass(frozen=True, eq=False)
class Slot:
    layer: str
    role: Role
    array: Array
    fan_in: int
    """How many products make one output; 0 where the numbers scale or shift channels."""

    @property
    def name(self) -> str:
        """Its name in a PyTorch state_dict."""
        return f"{self.layer}.{self.role}"


@dataclass
class Slots:
    """A network's slots in the order of its weight file. An empty slot takes no memory yet."""

    items: list[Slot] = field(default_factory=list)
    count: int = 0
    """How many numbers they hold together."""
    hollow: bool = False
    """Whether they are never to be filled, and so take no memory at all."""
    unbiased: dict[str, int] = field(default_factory=dict)
    """The filters or units of each layer that has no bias."""
    darknet: bool = False
    """Whether the weight file is Darknet's, with its header."""
    finishers: list[Callable[[], None]] = field(default_factory=list)
    """Work on the arrays that has to wait for their values."""

    def take(self, layer: str, role: Role, shape: Shape, fan_in: int = 0) -> Array:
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
        """Every slot as flat pieces to be filled in turn, with progress reported between them."""
        done = 0
        for slot in self.items:
            for start in range(0, slot.array.size, PIECE):
                progress(doing, done / self.count)
                piece = slot.array.reshape(-1)[start : start + PIECE]
                yield slot, piece
                done += piece.size
