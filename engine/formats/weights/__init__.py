"""Fill a network's weight slots from a file, or with random numbers."""

import os
from pathlib import Path

import numpy as np

from engine.errors import ModelError
from engine.formats.identify import reading
from engine.formats.weights import flat, named
from engine.formats.weights.slots import PIECE, Slots
from engine.machine import available_memory
from engine.progress import Progress

NAMED = (".safetensors", ".npz")
"""The suffixes of weight files whose tensors have names."""


def check_weights(path: Path, slots: Slots) -> None:
    """Refuse a file that does not fit the slots, without reading its numbers."""
    if not slots.items:
        raise ModelError(f"This model takes no weight file, so {path.name} cannot be used.")
    if os.path.isdir(path):
        raise ModelError(f"{path} is a folder. Name the weight file itself.")
    if slots.darknet and path.suffix.lower() in NAMED:
        raise ModelError(f"A Darknet cfg needs a .weights file, which {path.name} is not.")
    reader = named if path.suffix.lower() in NAMED else flat
    reader.check(path, slots)


def count_floats(path: Path) -> int:
    """Return how many numbers a definition's weight file holds."""
    with reading(path):
        return named.count(path) if path.suffix.lower() in NAMED else path.stat().st_size // 4


def fill(slots: Slots, path: Path | None, progress: Progress) -> list[str]:
    """Read a checked file into the slots, or without one fill them at random. Return notes."""
    _require_memory(4 * slots.count)
    notes = []
    if path is None:
        _randomise(slots, progress)
    elif path.suffix.lower() in NAMED:
        notes = named.read(path, slots, progress) + _inspect(path, slots)
    else:
        flat.read(path, slots, progress)
        notes = _inspect(path, slots)
    with np.errstate(all="ignore"):
        for finish in slots.finishers:
            finish()
    return notes


def _require_memory(needed: int) -> None:
    # The slots have reserved their address space already, so only real memory can run out.
    free = available_memory(addresses=False)
    if needed > free:
        sizes = f"{needed / 1e6:,.0f} MB of memory, and this computer has {free / 1e6:,.0f} MB free"
        raise ModelError(f"The model's weights need {sizes}.")


def _randomise(slots: Slots, progress: Progress) -> None:
    """Fill the slots at random, so that activations neither overflow nor vanish at any depth.

    Each product loses a little variance, and its bias restores it.
    """
    rng = np.random.default_rng(0)
    pool = rng.random(2 * PIECE, np.float32) - np.float32(0.5)
    for slot, piece in slots.pieces("Making random weights", progress):
        spread = (9 / slot.fan_in) ** 0.5 if slot.fan_in else 0.4
        np.multiply(pool[rng.integers(PIECE) :][: piece.size], spread, out=piece)
        if not slot.fan_in and slot.role in ("weight", "running_var"):
            piece += 1


def _inspect(path: Path, slots: Slots) -> list[str]:
    """Refuse weights that are plainly in the wrong order, and return a note on any NaN."""
    damaged = []
    for slot, piece in slots.pieces():
        if slot.role == "running_var" and (piece < 0).any():
            raise ModelError(
                f"{path.name} gives layer '{slot.layer}' a negative variance, so its tensors are "
                "not in the order of the model's layers, or it belongs to another model."
            )
        if not np.isfinite(piece).all():
            damaged.append(slot.layer)
    return [f"{path.name} holds NaN or infinite numbers, first in '{at}'." for at in damaged[:1]]
