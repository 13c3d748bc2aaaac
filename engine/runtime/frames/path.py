"""Decide, batch by batch, how much of the way from images to candidates the device takes."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from engine.devices import is_device_array
from engine.errors import DeviceError
from engine.graph.ops import Array
from engine.model import Head, Model
from engine.planning.plan import Plan
from engine.runtime.executor import Executor
from engine.runtime.frames.gathering import Gathering, Unsuited
from engine.runtime.frames.layout import resizes_columns_first
from engine.runtime.frames.runner import FrameRunner
from engine.runtime.instruction_checks import reraise_unless_kernel_failed
from engine.vision.heads import decoding_of
from engine.vision.heads.levels import Decoding
from engine.vision.preprocessing.fitting import FittedImage

log = logging.getLogger(__name__)

_IMAGES_BEFORE_BUILD = 8
"""A brief use prepares so many images on the host, before a build is worth its time."""
_MAX_IMAGES_TO_AGREE = 8
MAX_IMAGE_BYTES = 64 * 2**20
"""A larger image is resized on the host. The limit holds for all images of one run together."""


class Candidates(NamedTuple):
    """The likely candidates of a whole batch, which stand in for its outputs."""

    gathering: Gathering
    rows: Array


@dataclass
class _Learning:
    """What whole outputs have shown of the way in which one head reads them."""

    head: Head
    decoding: Decoding | None = None
    images: int = 0
    gathering: Gathering | None = None
    is_settled: bool = False


class FramePath:
    """One network's path for images. Its results are those of the host's path, bit for bit."""

    def __init__(self, executor: Executor, brief: bool) -> None:
        self._executor = executor
        self._images_to_wait = _IMAGES_BEFORE_BUILD if brief else 0
        self._runner: FrameRunner | None = None
        self._has_failed = False
        self._learning = _Learning(Head())

    @property
    def resizes(self) -> bool:
        """Whether the device would take over from a slow filter on the host."""
        return not (self._has_failed or self._executor.driver.in_agent)

    def stop_waiting(self) -> None:
        """Use the device from the next image on, even if the network was meant for a brief use."""
        self._images_to_wait = 0

    def resize_on_host_where_better(self, images: Sequence[FittedImage]) -> None:
        """Resize the images that the device would resize more slowly, or not exactly.

        OpenCV resizes in less time than the whole frame's upload takes, and a link is slower still.
        """
        room = MAX_IMAGE_BYTES
        for fitted in images:
            if is_device_array(fitted.image):
                continue
            # The order of the passes in this case depends on Pillow's version.
            is_exact = not resizes_columns_first(fitted)
            if self.resizes and fitted.has_slow_filter and is_exact and fitted.image.nbytes <= room:
                room -= fitted.image.nbytes
            else:
                fitted.resize()

    def preprocess(self, model: Model, images: Sequence[FittedImage]) -> bool:
        """Do only a run's preprocessing, in order to time it. Return whether the device could."""
        runner = self._built_runner()
        if runner:
            self.resize_on_host_where_better(images)
            runner.preprocess(model, images)
        return bool(runner)

    def run(
        self,
        model: Model,
        images: Sequence[FittedImage],
        further: Sequence[Array],
        floor: float | None,
    ) -> list[Array] | Candidates | None:
        """Return the outputs, or with a `floor` perhaps only the candidates that may pass it.

        None means that the host must prepare these images.
        """
        self._images_to_wait -= len(images)
        is_early = self._images_to_wait >= 0 and not is_device_array(images[0].image)
        if is_early or not (runner := self._built_runner()):
            return None
        learning = self._learning
        gathering = learning.gathering
        if gathering and floor is not None and learning.head == model.head:
            rows = runner.candidates(model, images, further, gathering, floor)
            if rows is not None:
                return Candidates(gathering, rows)
            learning.gathering = None  # Else every such image would run twice.
        return runner.outputs(model, images, further)

    def learn(self, model: Model, outputs: Sequence[Array]) -> None:
        """Take note of one image's outputs, which the head has decoded without an error.

        A head infers some settings from the values. Once two images in a row have led to the
        same ones, the device can look for candidates by them.
        """
        if self._learning.head != model.head:
            self._learning = _Learning(model.head)
        learning = self._learning
        if learning.is_settled or not self._runner or self._executor.model.graph.tail:
            return
        decoding = decoding_of(model, outputs)
        learning.images += 1
        if decoding and decoding == learning.decoding:
            learning.is_settled = True
            with suppress(Unsuited):
                learning.gathering = Gathering(decoding, self._executor.plan)
        elif learning.images == _MAX_IMAGES_TO_AGREE:
            learning.is_settled = True
        learning.decoding = decoding

    def _built_runner(self) -> FrameRunner | None:
        if not (self._runner or self._has_failed):
            try:
                self._runner = FrameRunner(self._executor)
            except DeviceError as error:
                reraise_unless_kernel_failed(error)
                log.warning("Images are prepared on the host, which is slower. %s", error)
                self._has_failed = True
        return self._runner


def suits(model: Model, plan: Plan) -> bool:
    """Return whether the device can write the network's first input from an image."""
    shape = model.graph.input_shape
    if len(shape) != 4 or shape[0] != 1 or model.own_size or plan.kept:
        return False
    is_writable = plan.inputs[0].storage in ("float", "uchar", "char")
    return is_writable and plan.target.device.has_compiler
