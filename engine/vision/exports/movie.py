"""Frames with their predictions drawn on them, as an MP4 file."""

import os
from contextlib import ExitStack
from pathlib import Path
from time import monotonic
from typing import Any

import numpy as np

from engine.errors import InputError, OutputError
from engine.graph.ops import Array
from engine.model import Selection
from engine.overwriting import FileKind
from engine.vision.drawing import drawn
from engine.vision.results import Result
from engine.vision.video import Video, quiet_opencv

LIVE_FPS = 25
LONGEST_PAUSE_S = 2
"""Of a lost connection, only this much is kept."""
_MARK = b"\0\0\0\x19freeLayerscope result"
"""A box that players pass over, at the file's end."""


def _is_marked(path: Path) -> bool:
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - len(_MARK), 0))
        return file.read() == _MARK


MOVIE = FileKind("an annotated video", (".mp4",), _is_marked)


class Movie:
    """A file keeps its rate and every frame. Live frames are held for as long as they lasted.

    Nothing takes the place of `path` until `save`. Always `close` it.
    """

    def __init__(self, path: Path, overwrite: bool = False) -> None:
        MOVIE.check(path, overwrite)
        self.path, self.frames = path, 0
        self._overwrite, self._stack = overwrite, ExitStack()
        self._writer: Any = None
        self._last: Array | None = None
        self._zero_s = 0.0

    def add(self, result: Result, selection: Selection, seconds: float | None = None) -> None:
        """`seconds` is when a live frame was shown, by `time.monotonic`. None is now."""
        cv2, source, seconds = quiet_opencv(), result.source, seconds or monotonic()
        if (image := drawn(result, selection)) is None:
            return
        frame = cv2.cvtColor(np.asarray(image), cv2.COLOR_RGB2BGR)
        if self._last is None:
            self._open(result, frame)
            self._last, self._zero_s = frame, seconds
        elif frame.shape != self._last.shape:
            frame = cv2.resize(frame, self._last.shape[1::-1])
        due = source.number or 0
        if source.kind == "live":
            latest_s = self.frames / LIVE_FPS + LONGEST_PAUSE_S
            self._zero_s = max(self._zero_s, seconds - latest_s)
            due = round((seconds - self._zero_s) * LIVE_FPS)
        for number in range(self.frames, due + 1):
            self._writer.write(frame if number == due else self._last)
        self._last, self.frames = frame, max(self.frames, due + 1)

    def save(self) -> None:
        if not self.frames:
            raise OutputError(f"{self.path} was not written, because no frame has run.")
        self._writer.release()
        try:  # OpenCV's writer reports no failure.
            with Video(self._draft) as video:
                whole = video.frame_count == self.frames
        except InputError:
            whole = False
        if not whole:
            raise OutputError(f"Cannot write {self.path}: frames are missing. Is the disk full?")
        with self._stack, self._draft.open("ab") as file:
            file.write(_MARK)

    def close(self) -> None:
        """Drop what was not saved."""
        if self._writer:
            self._writer.release()
        self._stack.__exit__(GeneratorExit, GeneratorExit(), None)

    def _open(self, result: Result, frame: Array) -> None:
        cv2, fps = quiet_opencv(), float(LIVE_FPS)
        if result.source.kind == "video":
            with Video(result.source.path) as video:
                fps = video.fps
        self._draft = self._stack.enter_context(MOVIE.writing(self.path, self._overwrite))
        codec, size = cv2.VideoWriter.fourcc(*"mp4v"), frame.shape[1::-1]
        self._writer = cv2.VideoWriter(os.fsencode(self._draft), cv2.CAP_FFMPEG, codec, fps, size)
        if not self._writer.isOpened():
            raise OutputError(f"Cannot write {self.path}: MPEG-4 cannot hold frames of this size.")
