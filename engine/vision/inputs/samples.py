"""Decode and preprocess inputs for a model, one at a time or as a stream that reads ahead."""

import logging
import math
import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from time import perf_counter

import numpy as np

from engine.errors import InputError
from engine.graph.ops import Array, show
from engine.model import Model
from engine.vision.inputs.further import (
    archive_tensors,
    file_for,
    file_tensor,
    further_arrays,
    read_for,
    real_values,
)
from engine.vision.inputs.images import read_image
from engine.vision.inputs.live import POLL_S, Feed, first_frame
from engine.vision.inputs.sources import Source
from engine.vision.inputs.tensors import open_tensor
from engine.vision.inputs.video import Video
from engine.vision.preprocessing.fitting import FittedImage, normalise
from engine.vision.preprocessing.placement import Placement

log = logging.getLogger(__name__)

DECODING_THREADS = min(os.cpu_count() or 1, 12)
"""Up to this many inputs are decoded ahead of the network. More would only wait for the GIL."""
MAX_WAITING_BYTES = 256 * 2**20
"""Fewer images wait at each stage if they are so large that they would take more than this."""


@dataclass(frozen=True, eq=False)
class Sample:
    """One input that is ready for a network. It holds an image, or tensors, or an error."""

    source: Source
    image: Array | None = None
    """The decoded image at its own size, as uint8 RGB."""
    fitted: FittedImage | None = None
    """The image with its size and position in the model's input. It may not be resized yet."""
    tensors: tuple[Array, ...] = ()
    """An array for each of the model's inputs, if the source is not an image."""
    further: tuple[Array, ...] = ()
    """An array for each input after the first, if the source is an image."""
    decode_ms: float = 0.0
    error: str | None = None
    warning: str | None = None
    """A message about anything in the file that was lost, such as transparency."""
    item: int | None = 0
    """The index in the batch of the item that the sample stands for, or None for all of them."""
    is_live: bool = False
    """Whether it is the newest frame of a camera or the like, whose result must not wait."""

    @property
    def pixels(self) -> Array | None:
        """The image in the model's size and channel order, as bytes that are not yet normalised."""
        return self.fitted.pixels() if self.fitted else None

    @property
    def image_bytes(self) -> int:
        return 0 if self.image is None else self.image.nbytes

    @property
    def placement(self) -> Placement | None:
        """The position of the image within `pixels`."""
        return self.fitted.placement if self.fitted else None

    def arrays(self, model: Model, pixels: bool = False, batch: int | None = None) -> list[Array]:
        """Return the arguments for `Network.run`. A single item is repeated to fill the batch.

        `pixels` must be the value that the network was compiled with. If it is true, the image
        stays as bytes, which the device normalises.
        """
        if self.fitted:
            values = self.fitted.pixels()
            arrays = [values[None] if pixels else normalise(values, model)]
            arrays += self.further
        elif pixels:
            raise InputError(f"{self.source.name} is a tensor, but the network takes images.")
        else:
            arrays = list(self.tensors)
        batch = batch or _batch_size(model)
        if arrays[0].ndim and len(arrays[0]) != batch:
            arrays = [np.resize(array, (batch, *array.shape[1:])) for array in arrays]
        return arrays


def takes_pixels(model: Model, sources: Iterable[Source] = ()) -> bool:
    """Return whether these sources can go to the device as bytes, with `compile(pixels=True)`."""
    graph = model.graph
    is_image = len(graph.inputs) == 1 and len(graph.input_shape) == 4
    # Normalising takes a kernel of ours, which a device without a compiler could not build.
    precompiled = any(op.binary for op in graph.custom.values())
    return (
        is_image
        and not precompiled
        and all(source.kind in ("picture", "video", "live") for source in sources)
    )


def load_sample(model: Model, source: Source) -> Sample:
    """Read and preprocess one source. A whole video or tensor gives its first frame or item."""
    start = perf_counter()
    graph = model.graph
    if source.kind == "ones":
        ones = tuple(np.ones(graph.shapes[name], np.float32) for name in graph.inputs)
        return Sample(source, tensors=ones, item=None)
    if source.fills_every_input:
        item = 0 if _has_result_per_item(model) else None
        return Sample(source, tensors=archive_tensors(model, source), item=item)
    if source.kind == "tensor" and not source.input:
        return _tensor_sample(model, source)
    if source.kind == "tensor":
        return _of_several(model, source, {})
    warnings: list[str] = []
    if source.kind == "video":
        image = _read_frame(source)
    elif source.kind == "live":
        image = first_frame(source.address).pixels
    else:
        image = read_image(source.path, model.preprocessing.white_level, warnings.append)
    sample = image_sample(model, source, image, _ms_since(start))
    return replace(sample, warning=" ".join(warnings) or None)


def image_sample(model: Model, source: Source, image: Array, decode_ms: float = 0.0) -> Sample:
    """Return the sample for an RGB image that is already decoded, such as a video's frame."""
    if len(model.graph.inputs) == 1:
        fitted = FittedImage.of(image, model)
        return Sample(source, image, fitted, decode_ms=decode_ms, is_live=source.kind == "live")
    sample = _of_several(model, source, {source.input or model.graph.inputs[0]: image})
    return replace(sample, decode_ms=decode_ms, is_live=source.kind == "live")


def stream_samples(
    model: Model, sources: Iterable[Source], *, device_resizes: bool = False
) -> Generator[Sample, None, None]:
    """Yield every image, frame and item in order, while other threads decode the next few.

    A file that cannot be read gives one sample, with its `error`. A camera or stream gives its
    newest frame whenever one is asked for, and never ends. The threads also resize each image,
    unless its filter is slow and `device_resizes`.
    """

    def prepare(job: Callable[[], Sample]) -> Sample:
        sample = job()
        if sample.fitted and not (device_resizes and sample.fitted.has_slow_filter):
            sample.fitted.resize()
        return sample

    pending: deque[Future[Sample]] = deque()
    read_ahead = 1  # The size of the images is not known yet.
    with ThreadPoolExecutor(DECODING_THREADS, "decode") as pool:
        for source in sources:
            if source.kind == "live":
                while pending:
                    yield pending.popleft().result()
                yield from _live_samples(model, source)
                continue
            for job in _jobs(model, source):
                pending.append(pool.submit(prepare, job))
                while len(pending) > read_ahead:
                    sample = pending.popleft().result()
                    fitting_count = MAX_WAITING_BYTES // max(sample.image_bytes, 1)
                    read_ahead = min(max(fitting_count, 1), DECODING_THREADS)
                    yield sample
        while pending:
            yield pending.popleft().result()


def estimate_count(sources: Iterable[Source]) -> int:
    """Return roughly how many samples `stream_samples` will yield, for a progress bar."""
    total = 0
    for source in sources:
        frames = 1
        if source.kind == "video" and source.number is None:
            with suppress(InputError), Video(source.path) as video:
                frames = video.frame_count or 1
        total += frames
    return total


def _of_several(model: Model, source: Source, images: Mapping[str, Array]) -> Sample:
    """Return the sample for a model with several inputs. `images` are those decoded already."""
    first = model.graph.inputs[0]
    file = file_for(model, source, first)
    if first not in images and file.kind == "tensor":
        further = further_arrays(model, source, images, None)
        return Sample(source, tensors=(file_tensor(model, first, file), *further))
    image = images[first] if first in images else read_for(model, file)
    fitted = FittedImage.of(image, model)
    further = further_arrays(model, source, images, fitted.placement.image_size)
    return Sample(source, image, fitted, further=further)


def _jobs(model: Model, source: Source) -> Iterator[Callable[[], Sample]]:
    """Yield a function for each of a source's samples, which makes it on a decoding thread."""
    try:
        if source.kind == "video" and source.number is None:
            yield from _frame_jobs(model, source)
        elif source.fills_every_input or source.input:
            yield partial(_attempt, load_sample, model, source)
        elif source.kind == "tensor" and source.number is None:
            total = len(_open_items(model, source))
            if not _has_result_per_item(model):
                total //= _batch_size(model)
            for number in range(total):
                item = replace(source, number=number) if total > 1 else source
                yield partial(_attempt, load_sample, model, item)
        else:
            yield partial(_attempt, load_sample, model, source)
    except InputError as error:
        yield partial(Sample, source, error=str(error))


def _attempt(load: Callable[..., Sample], model: Model, source: Source, *more: object) -> Sample:
    """Call `load`. If the input is bad, return a sample that holds the error."""
    try:
        return load(model, source, *more)
    except InputError as error:
        return Sample(source, error=str(error))


def _frame_jobs(model: Model, source: Source) -> Iterator[Callable[[], Sample]]:
    """Decode a video's frames in order, and yield a function that preprocesses each one."""
    with Video(source.path) as video:
        for number in count():
            frame = replace(source, number=number)
            start = perf_counter()
            try:
                image = video.read(number)
            except InputError as error:
                yield partial(Sample, frame, error=str(error))
                continue
            if image is None:
                break
            yield partial(_attempt, image_sample, model, frame, image, _ms_since(start))
        if not number:
            raise InputError(f"{source.path} has no frame that OpenCV can decode.")
        if number < video.frame_count:
            log.warning(
                "%s gave %d of the %d frames that it announces. It is cut short, damaged, or was "
                "trimmed by an editor.", source.path, number, video.frame_count,
            )  # fmt: skip


def _live_samples(model: Model, source: Source) -> Iterator[Sample]:
    number = -1
    with closing(Feed(source.address)) as feed:
        try:
            while True:
                frame = feed.newest(after=number, wait_s=POLL_S)
                if frame:
                    number = frame.number
                    yield image_sample(model, replace(source, number=number), frame.pixels)
        except InputError as error:
            yield Sample(source, error=str(error))


def _read_frame(source: Source) -> Array:
    with Video(source.path) as video:
        frame = video.read(source.number or 0)
    if frame is None:
        raise InputError(f"{source.path} has no frame {source.number or 0}.")
    return frame


def _tensor_sample(model: Model, source: Source) -> Sample:
    """Return the sample for one item, or one batch, of a tensor file.

    An item runs together with its neighbours in the file, in case the model mixes a batch's items.
    """
    start = perf_counter()
    batch_size = _batch_size(model)
    batch_index = source.number or 0
    item = None
    if _has_result_per_item(model):
        batch_index, item = divmod(batch_index, batch_size)
    first = batch_index * batch_size
    items = _open_items(model, source)[first : first + batch_size]
    tensor = real_values(model, model.graph.inputs[0], items, source)
    tensors = np.resize(tensor, model.graph.input_shape), *further_arrays(model, source, {}, None)
    return Sample(source, tensors=tensors, decode_ms=_ms_since(start), item=item)


def _open_items(model: Model, source: Source) -> Array:
    shape = model.graph.input_shape
    array = open_tensor(source.path, shape or (1,))
    if len(array) % _batch_size(model) and not _has_result_per_item(model):
        raise InputError(
            f"{source.path} is {show(array.shape)}, but the model takes {show(shape)}."
        )
    return array


def _has_result_per_item(model: Model) -> bool:
    """Return whether each item of a tensor gets a result. Raw outputs come a batch at a time."""
    return model.head.kind != "raw"


def _batch_size(model: Model) -> int:
    return math.prod(model.graph.input_shape[:1])


def _ms_since(start: float) -> float:
    return (perf_counter() - start) * 1e3
