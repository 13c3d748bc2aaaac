"""Read inputs that need no preprocessing: `.npy` arrays and `.raw` files of float32.

Both must be in the model's own layout.
"""

import math
from pathlib import Path

import numpy as np

from engine.errors import InputError
from engine.graph.ops import Array, Shape, show
from engine.vision.inputs.images import check_file


def open_tensor(path: Path, shape: Shape) -> Array:
    """Memory-map a file that holds a tensor of `shape`, but with a batch of any length."""
    check_file(path)
    try:
        return _open_raw(path, shape) if path.suffix.lower() == ".raw" else _open_npy(path, shape)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None


def _open_raw(path: Path, shape: Shape) -> Array:
    size = path.stat().st_size
    item_size = 4 * math.prod(shape[1:])
    if size % item_size:
        raise InputError(
            f"{path} has {size:,} bytes, but the model's input of {show(shape)} in float32 takes "
            f"{4 * math.prod(shape):,}."
        )
    return np.memmap(path, "<f4", "r").reshape(-1, *shape[1:])


def _open_npy(path: Path, shape: Shape) -> Array:
    try:
        array = np.lib.format.open_memmap(path, "r")
    except OSError:
        raise
    except Exception as error:  # NumPy's header parser raises errors of many types.
        cause = str(error).rstrip(".")
        raise InputError(f"{path} is not a whole .npy array of numbers: {cause}.") from error
    if array.dtype.kind not in "fiub":
        raise InputError(f"{path} holds {array.dtype}, not real numbers.")
    if array.shape == shape[1:]:
        return array[None]
    if array.shape[1:] != shape[1:] or not array.size:
        problem = f"{path} is {show(array.shape)}, but the model takes {show(shape)}."
        if sorted(array.shape[1 - len(shape) :]) == sorted(shape[1:]):
            problem += " Transpose it into the model's own layout."
        elif array.ndim == len(shape) == 4:
            problem += " If the model's size is not fixed, set the input size."
        raise InputError(problem)
    return array
