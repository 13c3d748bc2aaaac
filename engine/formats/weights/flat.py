"""Read weight files that are a plain sequence of float32: a flat .bin, or Darknet's .weights."""

import struct
from pathlib import Path

from engine.errors import ModelError
from engine.formats.identify import reading, require_genuine
from engine.formats.weights.slots import Slots
from engine.progress import Progress
from engine.wording import counted


def check(path: Path, slots: Slots) -> None:
    """Refuse a file of the wrong size, and name the likely cause."""
    with reading(path):
        size = path.stat().st_size
        header = _header(path)[0] if slots.darknet else 0
    needed = header + 4 * slots.count
    if size == needed:
        return
    require_genuine(path)
    sizes = f"{path.name} has {size:,} bytes, but the model needs {needed:,}"
    sizes += f" ({slots.count:,} float32 numbers{' and a header' if header else ''})."
    known = known_mistake(size, slots)
    if (size - needed) % 4 == 0 and not known:
        sizes += (
            f" That is {abs(size - needed) // 4:,} numbers too "
            f"{'few' if size < needed else 'many'}."
        )
        if changes := _changes((size - needed) // 4, slots):
            others = (
                f" So would {counted(len(changes) - 1, 'other change')}, such as {changes[1]}."
                if changes[1:]
                else ""
            )
            raise ModelError(f"{sizes} It would fit with {changes[0]}.{others}")
    if size < needed:
        where = f"It runs out in layer '{_layer_at(max(size - header, 0) // 4, slots)}'."
        cause = "It is truncated (an unfinished download?), or is for another model or input size."
    else:
        where = (
            f"{size - needed:,} bytes are left after the last layer, '{_layer_at(size, slots)}'."
        )
        cause = "It is for another model or input size, or a layer or a bias is missing."
    raise ModelError(f"{sizes} {where} {known or cause}")


def read(path: Path, slots: Slots, progress: Progress) -> None:
    with reading(path), path.open("rb") as file:
        header, transposed = _header(path) if slots.darknet else (0, False)
        file.seek(header)
        for _, piece in slots.pieces(f"Reading {path.name}", progress):
            if file.readinto(piece.data) != piece.nbytes:
                raise ModelError(f"{path.name} changed while it was being read. Open it again.")
    for matrix in (slot.array for slot in slots.items if transposed and slot.array.ndim == 2):
        matrix[:] = matrix.reshape(matrix.shape[::-1]).T


def _header(path: Path) -> tuple[int, bool]:
    """Return the length of Darknet's header, and whether the file's matrices are transposed.

    The earliest versions of Darknet stored them that way.
    """
    with path.open("rb") as file:
        major, minor = struct.unpack("<2i", file.read(8).ljust(8, b"\0"))
    ancient = max(major, minor) > 1000
    return 20 if major * 10 + minor >= 2 and not ancient else 16, ancient


def _layer_at(index: int, slots: Slots) -> str:
    """Return the layer that a file's number at this index belongs to."""
    for slot in slots.items:
        index -= slot.array.size
        if index < 0:
            return slot.layer
    return slots.items[-1].layer


def _changes(surplus: int, slots: Slots) -> list[str]:
    """Return the changes to a definition that each use `surplus` more numbers, likeliest first."""
    if slots.darknet:
        return []
    norms = {slot.layer: slot.array.size for slot in slots.items if slot.role == "running_var"}
    following = zip(slots.items, [*(slot.layer for slot in slots.items[1:]), ""], strict=True)
    biases = [
        (s, after in norms) for s, after in following if s.role == "bias" and s.layer not in norms
    ]
    needless = [slot for slot, is_normed in biases if is_normed]
    sizes = {f"`bias = false` on layer '{slot.layer}'": -slot.array.size for slot in needless}
    if len(needless) > 1:
        sizes["`bias = false` on every layer before a batch norm"] = sum(sizes.values())
    sizes |= {f"`bias = false` on layer '{slot.layer}'": -slot.array.size for slot, _ in biases}
    sizes |= {f"`bias = true` on layer '{name}'": n for name, n in slots.unbiased.items()}
    sizes |= {f"the batch norm '{name}' removed": -4 * n for name, n in norms.items()}
    weighted = (slot for slot in slots.items if slot.fan_in)
    sizes |= {f"a batch norm after layer '{s.layer}'": 4 * len(s.array) for s in weighted}
    return [change for change, size in sizes.items() if size == surplus]


def known_mistake(size: int, slots: Slots) -> str | None:
    """Name the mistake in writing a flat .bin that would give it this size, if there is one."""
    if slots.darknet:
        return None
    norms = sum(slot.role == "running_var" for slot in slots.items)
    counters = "It seems to hold each batch norm's num_batches_tracked: leave those out."
    as_float32 = "call `.float()` on the model before writing it."
    mistakes = {
        4 * slots.count + 4 * norms: counters,
        4 * slots.count + 8 * norms: counters,
        # NumPy makes float64 of float32 weights that are concatenated with the int64 counters.
        8 * (slots.count + norms): f"{counters} They also made it float64; write float32.",
        2 * slots.count: f"Half the size means float16: {as_float32}",
        8 * slots.count: f"Twice the size means float64: {as_float32}",
    }
    return mistakes.get(size)
