"""Read tensors that a user saved from a framework, and find the layers that they belong to."""

import zipfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from engine.errors import InputError
from engine.graph import Graph
from engine.graph.ops import Array, Shape

MAX_SAVED_BYTES = 2**32
_USUAL_INPUT_KEYS = "input", "x"
_USUAL_OUTPUT_PREFIXES = "arr_", "out", "logits", "y"


def read_saved(path: Path) -> dict[str, Array]:
    """Read the arrays of a `.npz` file as float32. A pickle is never loaded."""
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_SAVED_BYTES:
                raise ValueError(f"it holds over {MAX_SAVED_BYTES >> 30} GB, which is the limit")
        with np.load(path, allow_pickle=False) as arrays:
            return {key: np.asarray(arrays[key], np.float32) for key in arrays}
    except (OSError, ValueError, TypeError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(f"Cannot read arrays of numbers from {path}: {error}") from None


def input_key(saved: Mapping[str, Array], input_name: str) -> str | None:
    """Return the key of the array that is one of the graph's inputs."""
    return next((key for key in (input_name, *_USUAL_INPUT_KEYS) if key in saved), None)


def output_key(saved: Mapping[str, Array], output_name: str, size: int) -> str | None:
    """Return the key of an output's array: its own name, or a usual one with the right size."""
    if output_name in saved:
        return output_name
    for key, array in saved.items():
        if array.size == size and (key.startswith(_USUAL_OUTPUT_PREFIXES) or len(saved) == 1):
            return key
    return None


def layer_keys(saved: Mapping[str, Array], graph: Graph) -> dict[str, str]:
    """Return the saved key of each layer that has one, in the graph's order.

    A key is the name of a layer, of its output tensor, or of a PyTorch module. A module stands
    for its last layer.
    """
    layer_of_key: dict[str, str] = {}
    for node in graph.nodes:
        layer_of_key |= dict.fromkeys(_enclosing_modules(node.name), node.name)
    for node in graph.nodes:
        layer_of_key |= dict.fromkeys((node.name, node.output), node.name)
    keys = {
        layer_of_key[key]: key for key in saved if key in layer_of_key and key not in graph.results
    }
    return {node.name: keys[node.name] for node in graph.nodes if node.name in keys}


def in_layout_of(array: Array, shape: Shape) -> Array:
    """Give an array the shape of ours, if it only lacks the batch or has its channels elsewhere."""
    if array.ndim == len(shape) - 1:
        array = array[None]
    if array.shape != shape and array.ndim == 4:
        transposed = (array.transpose(0, 3, 1, 2), array.transpose(0, 2, 3, 1))
        array = next((each for each in transposed if each.shape == shape), array)
    if np.squeeze(array).shape == tuple(length for length in shape if length != 1):
        return array.reshape(shape)
    return array


def _enclosing_modules(layer_name: str) -> list[str]:
    """Return the PyTorch modules that hold a layer, from the outermost inwards.

    Both `/layer1/layer1.0/conv1/Conv` and `layer1.0.conv1` lie in `layer1` and `layer1.0`.
    """
    modules = []
    module = ""
    for part in layer_name.strip("/").split("/")[:-1]:
        stem, _, rest = part.partition(".")
        repeats_parent = bool(rest) and module.endswith(stem)
        module = f"{module}.{rest if repeats_parent else part}".lstrip(".")
        modules.append(module)
    parts = layer_name.split(".")
    return modules + [".".join(parts[:length]) for length in range(1, len(parts))]
