"""Read weight files whose tensors have names: .safetensors and .npz."""

import math
import re
import tokenize
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import get_args

import numpy as np

from engine.errors import ModelError
from engine.formats.identify import reading, require_genuine
from engine.formats.problems import refuse
from engine.formats.weights.slots import Role, Slots
from engine.graph.ops import Array, Shape, show
from engine.progress import Progress
from engine.wording import counted, suggest

Archive = tuple[dict[str, Shape], Callable[[str], Array]]
"""The shape of every tensor in a file, and a function that reads one by its name."""


def check(path: Path, slots: Slots) -> None:
    with _opened(path) as (shapes, _):
        _match(path, shapes, slots)


def count(path: Path) -> int:
    with _opened(path) as (shapes, _):
        return sum(math.prod(shape) for shape in shapes.values() if shape)  # Counters are scalars.


def read(path: Path, slots: Slots, progress: Progress) -> list[str]:
    """Fill the slots, and return notes on how the tensors were matched to them."""
    with _opened(path) as (shapes, tensor):
        keys, notes = _match(path, shapes, slots)
        done = 0
        for slot, key in zip(slots.items, keys, strict=True):
            progress(f"Reading {path.name}", done / slots.count)
            values = tensor(key)
            if values.dtype.kind != "f" and values.dtype.name != "bfloat16":
                problem = f"'{key}' is {values.dtype}; only floating-point weights can be read"
                raise ModelError(f"{path.name}: {problem}.")
            with np.errstate(all="ignore"):
                slot.array[...] = values
            done += values.size
    return notes


@contextmanager
def _opened(path: Path) -> Iterator[Archive]:
    require_genuine(path)
    opener = _npz if path.suffix.lower() == ".npz" else _safetensors
    with reading(path), opener(path) as (shapes, tensor):
        yield {k: v for k, v in shapes.items() if not k.endswith("num_batches_tracked")}, tensor


@contextmanager
def _safetensors(path: Path) -> Iterator[Archive]:
    from safetensors import SafetensorError, safe_open

    try:
        with safe_open(path, "numpy", backend="pread") as file:
            slices = {key: file.get_slice(key) for key in file.offset_keys()}
            if any(part.get_dtype() == "BF16" for part in slices.values()):
                import ml_dtypes  # noqa: F401  It teaches NumPy bfloat16.
            yield {key: tuple(part.get_shape()) for key, part in slices.items()}, file.get_tensor
    except (SafetensorError, TypeError, AttributeError) as error:
        raise _damaged(path, error) from error


@contextmanager
def _npz(path: Path) -> Iterator[Archive]:
    """Open an .npz. Shapes come from the headers, so only the needed tensors are unpacked."""
    npy = np.lib.format

    def shape(name: str) -> Shape:
        with archive.open(name) as file:
            first = npy.read_magic(file) == (1, 0)
            return (npy.read_array_header_1_0 if first else npy.read_array_header_2_0)(file)[0]

    def tensor(key: str) -> Array:
        with archive.open(names[key]) as file:
            values = npy.read_array(file, allow_pickle=False)
        if values.dtype == "V2":  # NumPy stores bfloat16, the top half of a float32, as raw bytes.
            return (values.view("<u2").astype(np.uint32) << 16).view(np.float32)
        return values

    broken = (zipfile.BadZipFile, zlib.error, tokenize.TokenError, EOFError, SyntaxError)
    try:
        with zipfile.ZipFile(path) as archive:
            names = {name.removesuffix(".npy"): name for name in archive.namelist()}
            yield {key: shape(name) for key, name in names.items()}, tensor
    except (*broken, ValueError, RuntimeError, MemoryError) as error:
        raise _damaged(path, error) from error


def _damaged(path: Path, error: Exception) -> ModelError:
    return ModelError(f"{path.name} is truncated, damaged or not a {path.suffix} file: {error}.")


def _match(path: Path, shapes: Mapping[str, Shape], slots: Slots) -> tuple[list[str], list[str]]:
    """Return the key of each slot's tensor, and notes for the user."""
    names = [slot.name for slot in slots.items]
    wrappers = [key.removesuffix(names[0]) for key in shapes if key.endswith(f".{names[0]}")]
    prefix = next((p for p in ("", *wrappers) if all(p + name in shapes for name in names)), "")
    keys = [prefix + name for name in names]
    notes = []
    if not any(key in shapes for key in keys):
        keys = _in_order(list(shapes), stored=path.suffix.lower() == ".npz")
        if len(keys) != len(names):
            raise ModelError(
                f"{path.name} has {len(shapes)} tensors, such as '{next(iter(shapes), '')}', and "
                f"the model needs {len(names)}, such as '{names[0]}'. Give each layer the `name` "
                "that its tensors start with."
            )
        notes.append(f"No name in {path.name} is a layer's, so its tensors were taken in order.")
    spare = sorted(shapes.keys() - keys)
    problems = []
    for slot, key in zip(slots.items, keys, strict=True):
        needs = f"Layer '{slot.layer}' needs '{key}' as {show(slot.array.shape)}, but {path.name}"
        if key not in shapes:
            problems.append(f"{needs} lacks it.{suggest(key, spare[:200])}")
        elif shapes[key] != slot.array.shape:
            problems.append(f"{needs} has it as {show(shapes[key])}.")
        bias = f"{prefix}{slot.layer}.bias"
        if bias in spare:
            problems.append(f"{path.name} has '{bias}', but layer '{slot.layer}' has no bias.")
    refuse(problems)
    if spare:
        unused = counted(len(spare), "tensor")
        notes.append(f"{path.name} has {unused} that the model does not use, such as '{spare[0]}'.")
    return keys, notes


def _in_order(keys: list[str], stored: bool) -> list[str]:
    """Sort the keys as nn.Sequential numbers them.

    If they are not numbered, keep their order if it is the one in which they were `stored`, and
    otherwise return none.
    """
    parts = [re.fullmatch(rf"(\D*)([\d.]{{1,99}})\.({'|'.join(get_args(Role))})", k) for k in keys]
    numbered = [part for part in parts if part]
    if len(numbered) < len(keys) or len({part[1] for part in numbered}) > 1:
        return keys if stored else []
    numbered.sort(key=lambda p: ([*map(int, re.findall(r"\d+", p[2]))], get_args(Role).index(p[3])))
    return [part[0] for part in numbered]
