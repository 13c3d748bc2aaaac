"""Fill each of a model's several inputs from its file, or from what its role says."""

import math
from collections.abc import Mapping

import numpy as np

from engine.errors import InputError
from engine.graph.ops import Array, Size, show
from engine.model import Model
from engine.vision.inputs.grouping import how_to_give_files
from engine.vision.inputs.images import read_image
from engine.vision.inputs.sources import Source, kind_of
from engine.vision.inputs.tensors import open_tensor, read_archive
from engine.vision.preprocessing.fitting import fit_image, normalise
from engine.vision.preprocessing.roles import derived_input, for_input, inputs_needing_files, stated


def further_arrays(
    model: Model, source: Source, images: Mapping[str, Array], image_size: Size | None
) -> tuple[Array, ...]:
    """Return an array for each input after the first."""
    given = {each.input for each in (source, *source.companions)}
    arrays = []
    for name in model.graph.inputs[1:]:
        array = None if name in given else derived_input(model, name, image_size)
        if array is None:
            array = _from_file(model, name, file_for(model, source, name), images.get(name))
        arrays.append(array)
    return tuple(arrays)


def file_for(model: Model, source: Source, name: str) -> Source:
    """Return the file that fills an input: the user's, or else that of the model's definition."""
    for each in source, *source.companions:
        if (each.input or model.graph.inputs[0]) == name:
            return each
    path = stated(model, name).file
    if not path:
        raise InputError(how_to_give_files(model))
    return Source(path, kind_of(path) or "picture")


def _from_file(model: Model, name: str, file: Source, image: Array | None) -> Array:
    if image is None and file.kind == "tensor":
        return file_tensor(model, name, file)
    alone = for_input(model, name)
    pixels, _ = fit_image(read_for(alone, file) if image is None else image, alone)
    return np.resize(normalise(pixels, alone), alone.graph.input_shape)


def read_for(model: Model, file: Source) -> Array:
    return read_image(file.path, model.preprocessing.white_level)


def file_tensor(model: Model, name: str, file: Source) -> Array:
    shape = model.graph.shapes[name]
    array = open_tensor(file.path, shape or (1,))
    if array.size != math.prod(shape):
        raise InputError(f"{file.path} is {show(array.shape)}, but '{name}' takes {show(shape)}.")
    return real_values(model, name, array, file).reshape(shape)


def archive_tensors(model: Model, source: Source) -> tuple[Array, ...]:
    """Return the tensors of a `.npz` file. It may leave out the inputs that need no file."""
    graph = model.graph
    found = read_archive(source.path, {name: graph.shapes[name] for name in graph.inputs})
    absent = [name for name in inputs_needing_files(model) if name not in found]
    if absent:
        raise InputError(f"{source.path} has no tensor for the input '{absent[0]}'.")
    tensors = []
    for name in graph.inputs:
        if name in found:
            tensors.append(real_values(model, name, found[name], source))
            continue
        array = derived_input(model, name, None)
        if array is None:
            array = _from_file(model, name, file_for(model, source, name), None)
        tensors.append(array)
    return tuple(tensors)


def real_values(model: Model, name: str, array: Array, file: Source) -> Array:
    """Return a tensor as float32. Integers for a quantised input are its stored values."""
    input_type = model.graph.type(name)
    if input_type.quantised and array.dtype.kind != "f":
        input_type.check_input(array, str(file.path))
        array = input_type.dequantise(array)
    return np.array(array, np.float32)
