"""Read a video's frames through OpenCV, in order or at will."""

import os
from pathlib import Path
from typing import Self

from engine.errors import InputError
from engine.graph.ops import Array
from engine.vision.pictures import check_file

_LONGEST_SKIP = 48
"""Frames that are decoded and dropped sooner than seek, which goes back to a key frame."""


class Video:
    """An open video. Use it from one thread at a time."""

    def __init__(self, path: Path) -> None:
        check_file(path)
        os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
        import cv2

        cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
        # An absolute path, so that FFmpeg cannot take the start of a name for a protocol.
        self._capture = cv2.VideoCapture(os.fsencode(path.absolute()), cv2.CAP_FFMPEG)  # type: ignore[call-overload]
        if not self._capture.isOpened():
            raise InputError(f"{path} is damaged, or not a video that OpenCV can decode.")
        self._capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)
        self.path = path
        self.frame_count = max(int(self._capture.get(cv2.CAP_PROP_FRAME_COUNT)), 0)
        """As the file announces it: 0 if unknown, and an estimate in some formats."""
        fps = self._capture.get(cv2.CAP_PROP_FPS)
        self.fps = fps if 0 < fps < 10_000 else 25.0
        self._next: int | None = 0

    def read(self, number: int) -> Array | None:
        """A frame, counted from 0, as upright uint8 RGB; None past the end."""
        import cv2

        if self._next is not None and 0 <= number - self._next <= _LONGEST_SKIP:
            for _ in range(number - self._next):
                self._capture.grab()
        else:
            self._capture.set(cv2.CAP_PROP_POS_FRAMES, number)
        found, frame = self._capture.read()
        self._next = number + 1 if found else None
        return cv2.cvtColor(frame, cv2.COLOR_BGR2RGB) if found else None

    def close(self) -> None:
        self._capture.release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
