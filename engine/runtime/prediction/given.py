"""Turn the inputs of `engine.predict`, which may be paths and arrays in any mix, into samples."""

from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import groupby
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from engine.devices import is_device_array, is_in_context, to_host
from engine.errors import InputError
from engine.graph.ops import Array, show
from engine.model import Model
from engine.runtime.execution.device_arrays import warn_of_host_copy
from engine.runtime.network import Network
from engine.vision.inputs.grouping import group_sources
from engine.vision.inputs.samples import Sample, image_sample, stream_samples
from engine.vision.inputs.sources import Source, find_sources

Given = str | PathLike[str] | Array
"""A path as for `layerscope run`, or an image. That may also be a `pyopencl.array.Array`."""

_ARRAY = Source(Path("array"))


def given_samples(
    network: Network, inputs: Given | Iterable[Given]
) -> Generator[Sample, None, None]:
    """Return the samples of the inputs. Those of a list are checked at once, and others in turn.

    An array that comes from an iterator is run before the next is asked for, as the iterator may
    be a camera that fills the same memory again.
    """
    given: Any = inputs
    if _is_path(given) or isinstance(given, np.ndarray) or is_device_array(given):
        given = [given]
    if not isinstance(given, Iterable):
        raise InputError(f"Give paths or RGB arrays, not {given!r:.60}.")
    if isinstance(given, Sequence):
        return _samples(network, list(_checked(network, given)), is_live=False)
    return _samples(network, _checked(network, given), is_live=True)


def source_samples(network: Network, sources: Iterable[Source]) -> Generator[Sample, None, None]:
    """Yield the samples of files and streams. Resizing is left to the device if that is faster."""
    device_resizes = bool(network.frames and network.frames.resizes)
    return stream_samples(network.model, sources, device_resizes=device_resizes)


def _checked(network: Network, inputs: Iterable[Any]) -> Iterator[list[Source] | Array]:
    """Yield each array, and the sources of each run of paths."""
    for is_path, run in groupby(inputs, _is_path):
        if is_path:
            yield group_sources(network.model, find_sources(map(str, run)))
            continue
        for image in run:
            if not (isinstance(image, np.ndarray) or is_device_array(image)):
                raise InputError(f"Give paths or RGB arrays, not {type(image).__name__}.")
            if image.dtype != np.uint8 or image.shape[2:] != (3,) or not image.size:
                kind = f"{image.dtype} of {show(image.shape)}"
                raise InputError(
                    f"An image is RGB uint8 of height x width x 3, and this is {kind}."
                )
            yield image


def _samples(
    network: Network, inputs: Iterable[list[Source] | Array], is_live: bool
) -> Generator[Sample, None, None]:
    for each in inputs:
        if isinstance(each, list):
            with closing(source_samples(network, each)) as samples:
                yield from samples
        else:
            sample = image_sample(network.model, _ARRAY, _readable(network, each))
            yield replace(sample, is_live=True) if is_live else sample


def _readable(network: Network, image: Any) -> Array:
    """Return the image with contiguous channels. A device array stays on the device if it can."""
    if is_device_array(image):
        if not is_in_context(network.parts[0].driver, image):
            warn_of_host_copy("they are not in the context of `network.queue`")
        elif not network.frames or _needs_image(network.model):
            warn_of_host_copy("this model needs the image on the host")
        elif image.strides[2] != 1 or min(image.strides) < 1:
            warn_of_host_copy("their channels are not contiguous, or an axis is reversed")
        else:
            return image
        image = to_host(image)
    if image.strides[1:] == (3, -1) and image.strides[0] > 0:
        import cv2

        # This is OpenCV's frame[..., ::-1], which NumPy would take ten times as long to copy.
        return cv2.cvtColor(image[..., ::-1], cv2.COLOR_BGR2RGB)
    return image if image.strides[1:] == (3, 1) else np.ascontiguousarray(image)


def _needs_image(model: Model) -> bool:
    """Return whether anything but the first network's preprocessing reads the image's pixels."""
    is_cropped = bool(model.tile or model.then)
    return is_cropped or model.head.kind in ("picture", "raw") or len(model.graph.inputs) > 1


def _is_path(value: object) -> bool:
    return isinstance(value, str | PathLike)
