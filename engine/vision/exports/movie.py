"""Save frames as H.264 in an MP4 file, with their predictions drawn on them."""

import logging
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from fractions import Fraction
from pathlib import Path
from time import monotonic
from typing import Any

import numpy as np

from engine.errors import NothingToSave, OutputError
from engine.graph.ops import Array, Size
from engine.model import Selection
from engine.overwriting import FileKind, OutputFiles
from engine.stamps import History
from engine.storage import output_errors
from engine.vision.exports.base import history_of
from engine.vision.exports.drawing import annotated_image
from engine.vision.inputs.video import Video
from engine.vision.results import Result

log = logging.getLogger(__name__)

MOVIE = FileKind("video", "an annotated video", (".mp4",))

LIVE_FPS = 25
LONGEST_PAUSE_S = 2
"""A recording shows a lost connection for at most this long."""
_BUFFERED_BYTES = 2**18
"""The most that FFmpeg holds back before it writes to a file."""
_INDEX_BYTES_PER_FRAME = 32
"""An upper bound for the index that ends an MP4 file: a frame's size, offset, time and key flag."""
_X264_OPTIONS = {"preset": "veryfast", "crf": "20"}
"""This quality keeps thin lines and small text sharp, and the preset keeps up with a network."""
_MPEG4_OPTIONS = {"qmax": "4"}
"""About the same quality, where PyAV was built from source without x264."""
_FPS_DENOMINATOR = 1001
"""Rates such as NTSC's 30000/1001 stay exact."""
_BT601 = 6
"""FFmpeg's number for the BT.601 colour matrix. Without this tag, players would guess one."""


class Movie:
    """An annotated video that is being written. It appears at `path` only on `save`.

    A video file keeps its frame rate and every frame. A live frame is repeated for as long as it
    was the newest. Always `close` a movie.
    """

    def __init__(self, path: Path, overwrite: bool = False) -> None:
        MOVIE.check(path, overwrite)
        self.path = path
        self.frames = 0
        self._files = OutputFiles(overwrite)
        self._history = History.FAILED
        self._container: Any = None
        self._stream: Any = None
        self._last_frame: Array | None = None
        self._start_s = 0.0

    def add(self, result: Result, selection: Selection, seconds: float | None = None) -> None:
        """Append a frame. `seconds` is the `time.monotonic` of a live frame, by default now.

        If the disk has no room for another live frame, this raises, and `save` still works.
        """
        seconds = seconds or monotonic()
        image = annotated_image(result, selection)
        if image is None:
            return
        if self._last_frame is None:
            self._open(result, image.size)
            self._start_s = seconds
        frame = np.asarray(image)
        position = result.source.number or 0
        if result.source.kind == "live":
            self._require_room(frame)
            position = self._live_position(seconds)
        earlier = frame if self._last_frame is None else self._last_frame
        while self.frames <= position:
            self._encode(frame if self.frames == position else earlier)
        self._last_frame = frame
        self._history = history_of([result], self._history)

    def save(self) -> None:
        if not self.frames:
            raise NothingToSave(f"{self.path} was not written, because it has no frame.")
        with self._encoder_errors():
            self._container.mux(self._stream.encode())
            self._container.close()
        self._files.commit(self._history)

    def close(self) -> None:
        """Drop what was not saved."""
        if self._container:
            with suppress(OutputError), self._encoder_errors():
                self._container.close()
        self._files.close()

    def _open(self, result: Result, size: Size) -> None:
        import av

        fps = float(LIVE_FPS)
        if result.source.kind == "video":
            with Video(result.source.path) as video:
                fps = video.fps
        codec = "libx264"
        options = dict(_X264_OPTIONS)
        if codec not in av.codecs_available:
            log.warning("This PyAV has no H.264 encoder, so browsers will not play %s.", self.path)
            codec = "mpeg4"
            options = dict(_MPEG4_OPTIONS)
        elif result.source.kind == "live":  # No frame is held back, so a full disk loses none.
            options["tune"] = "zerolatency"
        self._draft = self._files.draft(self.path, MOVIE, make_folder=False)
        with self._encoder_errors():
            # With the index at the file's start, a browser plays it while it still loads.
            layout = {"movflags": "+faststart"}
            self._container = av.open(str(self._draft.absolute()), "w", "mp4", options=layout)
            rate = Fraction(fps).limit_denominator(_FPS_DENOMINATOR)
            self._stream = self._container.add_stream(codec, rate, options)
        # Browsers need 4:2:0, whose colour planes have half the width and half the height.
        self._stream.pix_fmt = "yuv420p"
        self._stream.width, self._stream.height = (max(length // 2 * 2, 2) for length in size)
        self._stream.codec_context.colorspace = _BT601
        self._stream.codec_context.thread_type = "AUTO"

    def _encode(self, pixels: Array) -> None:
        """Append a frame. It loses an odd last row or column, and is scaled to the first's size."""
        import av

        height, width = (max(length // 2 * 2, 1) for length in pixels.shape[:2])
        frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels[:height, :width]), "rgb24")
        frame.pts = self.frames
        with self._encoder_errors():
            self._container.mux(self._stream.encode(frame))
        self.frames += 1

    def _live_position(self, seconds: float) -> int:
        """Return the number that a live frame has in the recording. Long pauses are cut short."""
        latest_s = self.frames / LIVE_FPS + LONGEST_PAUSE_S
        self._start_s = max(self._start_s, seconds - latest_s)
        return round((seconds - self._start_s) * LIVE_FPS)

    def _require_room(self, frame: Array) -> None:
        """End a recording while the disk can still take its index, without which nothing plays."""
        needed = frame.nbytes + _BUFFERED_BYTES + _INDEX_BYTES_PER_FRAME * self.frames
        with output_errors(self.path):
            disk = shutil.disk_usage(self._draft.parent)
        if disk.total and disk.free < needed:  # Some network file systems report no sizes.
            raise OutputError(f"The disk is full, so the recording to {self.path} has ended.")

    @contextmanager
    def _encoder_errors(self) -> Iterator[None]:
        import av

        try:
            yield
        except av.FFmpegError as error:
            raise OutputError(f"Cannot write {self.path}: {error.strerror}.") from None
