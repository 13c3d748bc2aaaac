"""Sources decoded and fitted to a model: one at a time, or as a stream that reads ahead."""

import logging
import math
import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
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
from engine.vision.inputs.images import read_image
from engine.vision.inputs.live import Feed, first_frame
from engine.vision.inputs.sources import Source
from engine.vision.inputs.tensors import open_tensor
from engine.vision.inputs.video import Video
from engine.vision.preprocessing.fitting import Placement, fit_image, normalise
from engine.vision.preprocessing.roles import further_inputs, roles

log = logging.getLogger(__name__)

_DECODERS = min(os.cpu_count() or 1, 6)


@dataclass(frozen=True, eq=False)
class Sample:
    """One input, ready for a network: a picture with its fitted pixels, or tensors, or an error."""

    source: Source
    image: Array | None = None
    pixels: Array | None = None
    placement: Placement | None = None
    tensors: tuple[Array, ...] = ()
    decode_ms: float = 0.0
    preprocess_ms: float = 0.0
    error: str | None = None
    warning: str | None = None
    """What of the file is not in it."""
    item: int | None = 0
    """Which item of the batch it is about; None for all."""

    def arrays(self, model: Model, pixels: bool = False, batch: int | None = None) -> list[Array]:
        """What `Network.run` takes, if compiled with this `pixels`. One item fills a batch."""
        if self.pixels is not None:
            arrays = [self.pixels[None] if pixels else normalise(self.pixels, model)]
            arrays += further_inputs(model, self.placement.image_size if self.placement else None)
        elif pixels:
            raise InputError(f"{self.source.name} is a tensor, but the network takes pictures.")
        else:
            arrays = list(self.tensors)
        batch = batch or _batch(model)
        if arrays[0].ndim and len(arrays[0]) != batch:
            arrays = [np.resize(array, (batch, *array.shape[1:])) for array in arrays]
        return arrays


def takes_pixels(model: Model, sources: Iterable[Source] = ()) -> bool:
    """Whether these sources can go to the device as bytes: the `pixels` to compile with."""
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
    """Read one source; of a video or a tensor without a number, the first frame or item."""
    graph, start = model.graph, perf_counter()
    if source.kind == "ones":
        ones = tuple(np.ones(graph.shapes[name], np.float32) for name in graph.inputs)
        return Sample(source, tensors=ones, item=None)
    _require_one_input(model)
    if source.kind == "tensor":
        return _tensor_sample(model, source)
    losses: list[str] = []
    if source.kind == "video":
        image = _read_frame(source)
    elif source.kind == "live":
        image = first_frame(source.address).pixels
    else:
        image = read_image(source.path, model.preprocessing.white_level, losses.append)
    sample = image_sample(model, source, image, _since(start))
    return replace(sample, warning=" ".join(losses) or None)


def image_sample(model: Model, source: Source, image: Array, decode_ms: float = 0.0) -> Sample:
    """Fit an RGB picture that is decoded already, such as a video's frame."""
    _require_one_input(model)
    start = perf_counter()
    pixels, placement = fit_image(image, model)
    return Sample(source, image, pixels, placement, (), decode_ms, _since(start))


def stream_samples(model: Model, sources: Iterable[Source]) -> Generator[Sample, None, None]:
    """Every picture, frame and item in order, with a few decoded ahead on other threads.

    A file that cannot be read gives one sample, with its `error`. A camera or stream gives its
    newest frame whenever one is asked for, and never ends.
    """
    ahead: deque[Future[Sample]] = deque()
    with ThreadPoolExecutor(_DECODERS, "decode") as pool:
        for source in sources:
            if source.kind == "live":
                yield from (ahead.popleft().result() for _ in range(len(ahead)))
                yield from _live_samples(model, source)
                continue
            for job in _jobs(model, source):
                ahead.append(pool.submit(job))
                if len(ahead) > _DECODERS:
                    yield ahead.popleft().result()
        while ahead:
            yield ahead.popleft().result()


def estimate_count(sources: Iterable[Source]) -> int:
    """About how many samples a stream of these will give, for showing progress."""
    total = 0
    for source in sources:
        frames = 1
        if source.kind == "video" and source.number is None:
            with suppress(InputError), Video(source.path) as video:
                frames = video.frame_count or 1
        total += frames
    return total


def _require_one_input(model: Model) -> None:
    if None in roles(model).values():
        raise InputError(
            f"The model has {len(model.graph.inputs)} inputs, and a file fills one. "
            "Use `ones`, or the Python interface."
        )


def _jobs(model: Model, source: Source) -> Iterator[Callable[[], Sample]]:
    try:
        if source.kind == "video" and source.number is None:
            yield from _frame_jobs(model, source)
        elif source.kind == "tensor" and source.number is None:
            total = len(_items(model, source))
            total //= 1 if _is_itemised(model) else _batch(model)
            for number in range(total):
                item = replace(source, number=number) if total > 1 else source
                yield partial(_attempt, load_sample, model, item)
        else:
            yield partial(_attempt, load_sample, model, source)
    except InputError as error:
        yield partial(Sample, source, error=str(error))


def _attempt(load: Callable[..., Sample], model: Model, source: Source, *more: object) -> Sample:
    try:
        return load(model, source, *more)
    except InputError as error:
        return Sample(source, error=str(error))


def _frame_jobs(model: Model, source: Source) -> Iterator[Callable[[], Sample]]:
    with Video(source.path) as video:
        for number in count():
            frame, start = replace(source, number=number), perf_counter()
            try:
                image = video.read(number)
            except InputError as error:
                yield partial(Sample, frame, error=str(error))
                continue
            if image is None:
                break
            yield partial(_attempt, image_sample, model, frame, image, _since(start))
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
                if frame := feed.newest(number, wait_s=0.2):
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
    """An item runs among its own neighbours, in case a model of a fixed batch mixes them."""
    start, batch, number = perf_counter(), _batch(model), source.number or 0
    run, item = divmod(number, batch) if _is_itemised(model) else (number, None)
    items = _items(model, source)[run * batch :][:batch]
    if (kind := model.graph.type(model.graph.inputs[0])).quantised and items.dtype.kind != "f":
        kind.check_input(items, str(source.path))
        items = kind.dequantise(items)
    items = np.array(items, np.float32)
    tensor = np.resize(items, model.graph.input_shape)
    return Sample(
        source, tensors=(tensor, *further_inputs(model, None)), decode_ms=_since(start), item=item
    )


def _items(model: Model, source: Source) -> Array:
    shape = model.graph.input_shape
    array = open_tensor(source.path, shape or (1,))
    if len(array) % _batch(model) and not _is_itemised(model):
        raise InputError(
            f"{source.path} is {show(array.shape)}, but the model takes {show(shape)}."
        )
    return array


def _is_itemised(model: Model) -> bool:
    """A head gives a result for each item of a tensor; raw outputs come a batch at a time."""
    return model.head.kind != "raw"


def _batch(model: Model) -> int:
    return math.prod(model.graph.input_shape[:1])


def _since(start: float) -> float:
    return (perf_counter() - start) * 1e3
