"""Decide for each batch whether the device does the preprocessing, and filters the candidates."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from engine.devices import is_device_array
from engine.errors import DeviceError
from engine.graph.ops import Array
from engine.model import Model
from engine.output_settings import Head
from engine.planning.plan import Plan
from engine.runtime.execution.executor import Executor
from engine.runtime.findings.instruction_checks import reraise_unless_kernel_failed
from engine.runtime.frames.gathering import Gathering, Unsuited
from engine.runtime.frames.layout import resizes_columns_first
from engine.runtime.frames.runner import FrameRunner
from engine.vision.heads import decoding_of
from engine.vision.heads.levels import Decoding
from engine.vision.preprocessing.fitting import FittedImage

log = logging.getLogger(__name__)

_IMAGES_BEFORE_BUILD = 8
"""With `brief`, the host preprocesses this many images before the kernels for that are built."""
_MAX_IMAGES_TO_AGREE = 8
"""If no two images in a row among so many are decoded alike, the host keeps finding candidates."""
MAX_IMAGE_BYTES = 64 * 2**20
"""A larger image is resized on the host. The limit holds for all images of one run together."""


class Candidates(NamedTuple):
    """The likely candidates of a whole batch, which stand in for its outputs."""

    gathering: Gathering
    rows: Array


@dataclass
class _InferredDecoding:
    """The decoding that a head has inferred from the full outputs of the images so far."""

    head: Head
    decoding: Decoding | None = None
    images: int = 0
    gathering: Gathering | None = None
    is_settled: bool = False


class FramePath:
    """Runs a network with its preprocessing on the device, which equals the host's bit for bit."""

    def __init__(self, executor: Executor, brief: bool) -> None:
        self._executor = executor
        self._images_to_wait = _IMAGES_BEFORE_BUILD if brief else 0
        self._runner: FrameRunner | None = None
        self._has_failed = False
        self._inferred = _InferredDecoding(Head())

    @property
    def resizes(self) -> bool:
        """Whether the device resizes the images whose filter is slow on the host."""
        return not (self._has_failed or self._executor.driver.in_agent)

    def stop_waiting(self) -> None:
        """Use the device from the next image on, even if the network was meant for a brief use."""
        self._images_to_wait = 0

    def resize_on_host_where_better(self, images: Sequence[FittedImage]) -> None:
        """Resize the images that the device would resize more slowly, or not exactly.

        OpenCV resizes an image in less time than it takes to upload it, above all to a board.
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
        """Return the outputs or, if possible, only the candidates that may score above `floor`.

        None means that the host must prepare these images.
        """
        self._images_to_wait -= len(images)
        is_early = self._images_to_wait >= 0 and not is_device_array(images[0].image)
        if is_early or not (runner := self._built_runner()):
            return None
        inferred = self._inferred
        gathering = inferred.gathering
        if gathering and floor is not None and inferred.head == model.head:
            rows = runner.candidates(model, images, further, gathering, floor)
            if rows is not None:
                return Candidates(gathering, rows)
            inferred.gathering = None  # Else every such image would run twice.
        return runner.outputs(model, images, further)

    def learn(self, model: Model, outputs: Sequence[Array]) -> None:
        """Record how the head has decoded one image's outputs.

        A head infers some settings from the values. Once two images in a row have led to the same
        ones, the device can look for candidates by them.
        """
        if self._inferred.head != model.head:
            self._inferred = _InferredDecoding(model.head)
        inferred = self._inferred
        if inferred.is_settled or not self._runner or self._executor.model.graph.tail:
            return
        decoding = decoding_of(model, outputs)
        inferred.images += 1
        if decoding and decoding == inferred.decoding:
            inferred.is_settled = True
            with suppress(Unsuited):
                inferred.gathering = Gathering(decoding, self._executor.plan)
        elif inferred.images == _MAX_IMAGES_TO_AGREE:
            inferred.is_settled = True
        inferred.decoding = decoding

    def _built_runner(self) -> FrameRunner | None:
        if not (self._runner or self._has_failed):
            try:
                self._runner = FrameRunner(self._executor)
            except DeviceError as error:
                reraise_unless_kernel_failed(error)
                log.warning("Images are prepared on the host, which is slower. %s", error)
                self._has_failed = True
        return self._runner


def can_preprocess_on_device(model: Model, plan: Plan) -> bool:
    """Return whether the device can write the network's first input from an image."""
    shape = model.graph.input_shape
    if len(shape) != 4 or shape[0] != 1 or model.own_size or plan.kept:
        return False
    is_writable = plan.inputs[0].storage in ("float", "uchar", "char")
    return is_writable and plan.target.device.has_compiler
