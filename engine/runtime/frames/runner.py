"""Run a network on images, with the preprocessing and the search for candidates on its device."""

from collections.abc import Sequence

import numpy as np

from engine import devices
from engine.devices.interface import Call, Commands, Transfer
from engine.errors import DeviceError
from engine.graph.ops import Array
from engine.input_settings import Preprocessing
from engine.kernels import frames
from engine.model import Model
from engine.planning.binding import buffer_of
from engine.planning.plan import Plan
from engine.runtime.execution.executor import Executor
from engine.runtime.frames.gathering import HEADER_WORDS, Gathering, list_bytes
from engine.runtime.frames.layout import InputFormat, Layout, input_format, lay_out
from engine.vision.preprocessing.fitting import FittedImage

# These are names in the driver.
_COMMANDS = "frames"
DATA = "frame data"
CANDIDATES = "candidates"

_FIRST_DOWNLOAD_BYTES = 32 * 1024
"""A run downloads this many bytes of candidates an image. A longer list takes a second read."""
_GROWTH = 1.25
"""The buffer is over-allocated by this factor, since growing it means binding the kernels anew."""


def preprocessing_calls(plan: Plan, resizes: bool) -> list[Call]:
    """Return the launches that write the network's input from the images in the buffer."""
    passes = ("resize_along_lines", "resize_across_lines") if resizes else ()
    calls = [frames.call(plan.target, name, plan.options.batch, DATA) for name in passes]
    buffers = DATA, buffer_of(plan, plan.inputs[0]), CANDIDATES
    return [*calls, frames.call(plan.target, "place_image", plan.options.batch, *buffers)]


class FrameRunner:
    """Adds launches before and after an executor's, on the same buffers. It is not thread-safe."""

    def __init__(self, executor: Executor) -> None:
        """Raises `DeviceError` if the kernels do not build."""
        self._executor = executor
        with executor.doing("building the kernels for images"):
            (built,) = executor.driver.build([frames.program(executor.plan.target)])
        if built.failure:
            raise DeviceError(f"The kernels for images did not build. {built.log}".strip())
        self._formats: dict[Preprocessing, InputFormat] = {}
        self._capacity = 0
        self._resizes = False
        self._gathering: Gathering | None = None
        self._bound_for: tuple[object, ...] = ()

    def outputs(
        self, model: Model, images: Sequence[FittedImage], further: Sequence[Array]
    ) -> list[Array] | None:
        """Return the outputs for a batch of images, or None if a half has overflowed."""
        executor = self._executor
        uploads = self._prepare(model, images, further, None, 0.0)
        downloads = executor.staging.downloads()
        executor.run_commands(_COMMANDS, uploads, downloads)
        return None if executor.has_overflowed(downloads) else executor.staging.arrays(downloads)

    def candidates(
        self,
        model: Model,
        images: Sequence[FittedImage],
        further: Sequence[Array],
        gathering: Gathering,
        floor: float,
    ) -> Array | None:
        """Return a row for each likely candidate, or None if the host must check the outputs."""
        uploads = self._prepare(model, images, further, gathering, gathering.bound(floor))
        self._executor.run_commands(_COMMANDS, uploads, [self._download])
        count, needs_look = self._download[:HEADER_WORDS].tolist()
        if needs_look or not 0 <= count <= gathering.max_rows:
            return None
        words = np.empty(count * gathering.row_words, np.int32)
        downloaded = self._download[HEADER_WORDS : HEADER_WORDS + len(words)]
        words[: len(downloaded)] = downloaded
        if len(words) > len(downloaded):
            with self._executor.doing("reading the candidates"):
                rest = words[len(downloaded) :].view(np.uint8)
                self._executor.driver.read(CANDIDATES, rest, self._download.nbytes)
        return words.reshape(count, gathering.row_words)

    def preprocess(self, model: Model, images: Sequence[FittedImage]) -> None:
        """Write the network's input from the images, and run nothing else. This is for timing."""
        upload = self._prepare(model, images, (), self._gathering, 0.0)[0]
        calls = preprocessing_calls(self._executor.plan, self._resizes)
        with self._executor.doing("preprocessing"):
            self._executor.driver.write(DATA, upload)
            self._executor.driver.launch(_COMMANDS, 0, len(calls))

    def _prepare(
        self,
        model: Model,
        images: Sequence[FittedImage],
        further: Sequence[Array],
        gathering: Gathering | None,
        score_bound: float,
    ) -> list[Array]:
        """Copy the images to pinned memory or to the device, and return the run's uploads."""
        executor = self._executor
        staging = executor.staging
        plan = executor.plan
        if model.preprocessing not in self._formats:
            format = input_format(model, plan.inputs[0], plan.options.pixels)
            self._formats = {model.preprocessing: format}
        layout = lay_out(
            images, plan.options.batch, self._formats[model.preprocessing], score_bound
        )
        self._bind(layout, gathering)
        layout.write(self._upload)
        for offset, image in layout.device_blocks:
            with executor.doing("copying an image on the device"):
                devices.copy_into_buffer(executor.driver, image, DATA, offset)
        if further:
            staging.take([staging.inputs[0], *further])
        return [self._upload[: layout.upload_bytes], *staging.uploads[1:]]

    def _bind(self, layout: Layout, gathering: Gathering | None) -> None:
        """Create the buffers and the command list, unless the present ones can be reused."""
        executor = self._executor
        if layout.total_bytes > self._capacity:
            self._capacity = int(layout.total_bytes * _GROWTH)
        self._resizes |= layout.resizes
        wanted = executor.bound, executor.persistent, gathering, self._capacity, self._resizes
        if wanted == self._bound_for:
            return
        self._bound_for = ()
        driver = executor.driver
        batch = executor.plan.options.batch
        download_bytes = min(list_bytes(gathering), _FIRST_DOWNLOAD_BYTES * batch)
        with executor.doing("preparing the kernels for images"):
            driver.release([_COMMANDS])
            driver.allocate({DATA: self._capacity, CANDIDATES: list_bytes(gathering)})
            driver.bind(_COMMANDS, self._commands(gathering, download_bytes))
            self._upload = np.frombuffer(driver.pinned(self._capacity, DATA), np.uint8)
            self._download = np.frombuffer(driver.pinned(download_bytes, CANDIDATES), np.int32)
        self._gathering = gathering
        self._bound_for = wanted

    def _commands(self, gathering: Gathering | None, download_bytes: int) -> Commands:
        network = self._executor.commands
        calls = [*preprocessing_calls(self._executor.plan, self._resizes), *network.calls]
        downloads = network.downloads
        if gathering:
            calls += gathering.calls(DATA, CANDIDATES)
            downloads = (Transfer(CANDIDATES, download_bytes),)
        uploads = Transfer(DATA, self._capacity), *network.uploads[1:]
        return Commands(uploads, tuple(calls), downloads, flush_interval=network.flush_interval)
