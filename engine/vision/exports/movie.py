"""Save frames as an MP4 video, with their predictions drawn on them."""

import os
import shutil
from pathlib import Path
from time import monotonic
from typing import Any

import numpy as np

from engine.errors import InputError, NothingToSave, OutputError
from engine.graph.ops import Array
from engine.model import Selection
from engine.overwriting import FileKind, OutputFiles
from engine.stamps import History
from engine.storage import output_errors
from engine.vision.exports.base import history_of
from engine.vision.exports.drawing import annotated_image
from engine.vision.inputs.video import Video, quiet_opencv
from engine.vision.results import Result

MOVIE = FileKind("video", "an annotated video", (".mp4",))

LIVE_FPS = 25
LONGEST_PAUSE_S = 2
"""A recording shows a lost connection for at most this long."""
_BUFFERED_BYTES = 2**18
"""The most that FFmpeg holds back before it writes to a file."""
_INDEX_BYTES_PER_FRAME = 32
"""An upper bound for the index that ends an MP4 file: a frame's size, offset, time and key flag."""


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
        self._writer: Any = None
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
        cv2 = quiet_opencv()
        frame = cv2.cvtColor(np.asarray(image), cv2.COLOR_RGB2BGR)
        if self._last_frame is None:
            self._open(result, frame)
            self._last_frame = frame
            self._start_s = seconds
        elif frame.shape != self._last_frame.shape:
            frame = cv2.resize(frame, self._last_frame.shape[1::-1])
        position = result.source.number or 0
        if result.source.kind == "live":
            self._require_room(frame)
            position = self._live_position(seconds)
        for number in range(self.frames, position + 1):
            self._writer.write(frame if number == position else self._last_frame)
        self._last_frame = frame
        self.frames = max(self.frames, position + 1)
        self._history = history_of([result], self._history)

    def save(self) -> None:
        if not self.frames:
            raise NothingToSave(f"{self.path} was not written, because it has no frame.")
        self._writer.release()
        try:
            with Video(self._draft) as video:
                is_whole = video.frame_count == self.frames
        except InputError:
            is_whole = False
        if not is_whole:
            raise self._failure("the encoder left frames out")
        self._files.commit(self._history)

    def close(self) -> None:
        """Drop what was not saved."""
        if self._writer:
            self._writer.release()
        self._files.close()

    def _open(self, result: Result, frame: Array) -> None:
        fps = float(LIVE_FPS)
        if result.source.kind == "video":
            with Video(result.source.path) as video:
                fps = video.fps
        self._draft = self._files.draft(self.path, MOVIE, make_folder=False)
        cv2 = quiet_opencv()
        codec = cv2.VideoWriter.fourcc(*"mp4v")
        height, width = frame.shape[:2]
        name: Any = os.fsencode(self._draft)
        self._writer = cv2.VideoWriter(name, cv2.CAP_FFMPEG, codec, fps, (width, height))
        if not self._writer.isOpened():
            raise self._failure(f"MPEG-4 cannot hold {width}x{height} frames at {fps:g} a second")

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

    def _failure(self, other_cause: str) -> OutputError:
        """Return the error for a write that failed.

        OpenCV never gives a reason, so a write of our own asks the system for it.
        """
        try:
            with output_errors(self.path), self._draft.open("ab") as file:
                file.write(os.urandom(_BUFFERED_BYTES))
        except OutputError as error:
            return error
        return OutputError(f"Cannot write {self.path}: {other_cause}.")
