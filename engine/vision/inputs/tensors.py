"""Read inputs that need no preprocessing: `.npy` and `.npz` arrays, and `.raw` files of float32.

All must be in the model's own layout.
"""

import math
import zipfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import numpy as np

from engine.errors import InputError, why_unreadable
from engine.graph.ops import Array, Shape, show
from engine.vision.inputs.images import check_file
from engine.wording import listed

_MOST_INPUTS = 8
_FEWEST_PIXELS = 256


def open_tensor(path: Path, shape: Shape) -> Array:
    """Memory-map a file that holds a tensor of `shape`, but with a batch of any length."""
    check_file(path)
    try:
        return _open_raw(path, shape) if path.suffix.lower() == ".raw" else _open_npy(path, shape)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {why_unreadable(error)}.") from None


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


def read_archive(path: Path, shapes: Mapping[str, Shape]) -> dict[str, Array]:
    """Read a `.npz` file's tensors for the inputs with these shapes. It need not have all of them.

    Tensors are matched by name. Those that `numpy.savez` has numbered are taken in order.
    """
    check_file(path)
    try:
        with zipfile.ZipFile(path) as archive:
            members = _by_input(archive.filelist, list(shapes))
            unknown = [name for name in members if name not in shapes]
            if unknown:
                inputs = listed(list(shapes))
                raise InputError(f"{path} has '{unknown[0]}', and the model's inputs are {inputs}.")
            return {name: _member(archive, members[name], name, shapes[name]) for name in members}
    except InputError:
        raise
    except Exception as error:  # The zip and NumPy readers raise errors of many types.
        cause = str(error).rstrip(".")
        raise InputError(f"{path} is not a whole .npz file of numbers: {cause}.") from error


def _by_input(files: list[zipfile.ZipInfo], inputs: list[str]) -> dict[str, zipfile.ZipInfo]:
    members = {each.filename.removesuffix(".npy"): each for each in files}
    if len(files) == len(inputs) == 1:
        return {inputs[0]: files[0]}
    by_number = {f"arr_{index}": name for index, name in enumerate(inputs)}
    return {by_number.get(key, key): member for key, member in members.items()}


def _member(archive: zipfile.ZipFile, member: zipfile.ZipInfo, name: str, shape: Shape) -> Array:
    """Read one tensor, after its header has shown that it fits its input."""
    with archive.open(member) as file:
        is_first_version = np.lib.format.read_magic(file) == (1, 0)
        formats = np.lib.format
        read = formats.read_array_header_1_0 if is_first_version else formats.read_array_header_2_0
        found, _, dtype = read(file)
    where = f"'{name}' in {archive.filename}"
    if dtype.kind not in "fiub":
        raise InputError(f"{where} holds {dtype}, not real numbers.")
    if shape not in (found, (1, *found)):
        raise InputError(f"{where} is {show(found)}, but the model takes {show(shape)}.")
    with archive.open(member) as file:
        return np.lib.format.read_array(file, allow_pickle=False).reshape(shape)


def holds_inputs(path: Path) -> bool:
    """Return whether a `.npz` file looks like a batch of 1 for a few inputs, not like weights."""
    with suppress(Exception), zipfile.ZipFile(path) as archive:  # A damaged file is refused later.
        shapes = []
        for member in archive.filelist[: _MOST_INPUTS + 1]:
            with archive.open(member) as file:
                np.lib.format.read_magic(file)
                shapes.append(np.lib.format.read_array_header_1_0(file)[0])
        has_image = any(len(shape) > 2 and math.prod(shape) >= _FEWEST_PIXELS for shape in shapes)
        return (
            has_image and len(shapes) <= _MOST_INPUTS and all(s[:1] in ((), (1,)) for s in shapes)
        )
    return False
