"""Read a video's frames through OpenCV, in order or by their numbers.

A frame's number is its index in the file. OpenCV's own seeking turns a number into a time by the
mean frame rate, and can miss. So after a seek, the timestamp tells which frame was reached.
"""

import os
from bisect import bisect_left
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from engine.errors import InputError
from engine.graph.ops import Array
from engine.progress import Progress, silent
from engine.vision.inputs.images import check_file

_LONGEST_SKIP = 48
"""Up to this many frames are decoded and dropped, as a seek would go back to a key frame."""
_LONGEST_DAMAGE = 300
"""After this many frames in a row that cannot be decoded, the video has ended."""
_UNTIMED = (".mpg", ".mpeg")
"""In these formats most frames have no timestamp, so a frame is unknown after a seek."""
_COUNTED = (".mp4", ".m4v", ".mov", ".3gp", ".avi")
"""These formats store their number of frames. For others, OpenCV only estimates it."""
_FFMPEG_QUIET = "-8"
"""The value of FFmpeg's `AV_LOG_QUIET`."""
_TIME_TOLERANCE_MS = 1
"""Some containers round their timestamps to milliseconds."""
_SEEK_BACKOFF = 8
"""After a seek that lands too late, the next one aims this many times as far back."""
_HIGHEST_FPS = 10_000
_DEFAULT_FPS = 25.0
"""The frame rate of a file that states none, or an absurd one."""


def quiet_opencv() -> Any:
    """Return `cv2` with its own and FFmpeg's logs off, whatever the environment asks for.

    Both would print a stream's URL with its password and parameters.
    """
    os.environ["OPENCV_FFMPEG_LOGLEVEL"] = _FFMPEG_QUIET
    import cv2

    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
    return cv2


class Video:
    """An open video. Use it from one thread at a time."""

    def __init__(self, path: Path) -> None:
        check_file(path)
        self.path = path
        self._capture = self._open()
        import cv2

        fps = self._capture.get(cv2.CAP_PROP_FPS)
        self.fps = fps if 0 < fps < _HIGHEST_FPS else _DEFAULT_FPS
        self._announced = max(int(self._capture.get(cv2.CAP_PROP_FRAME_COUNT)), 0)
        self._times_ms: list[float] = []
        """The timestamps of the first frames, for as long as each was read and was the latest."""
        self._next = 0
        """The number of the frame that `_advance` will go past next."""
        self._damaged = 0
        """How many frames from `_next` on are damaged. The decoder holds the one after them."""
        self._holding = False
        """Whether the decoder has grabbed a frame that `_advance` has not gone past yet."""

    @property
    def frame_count(self) -> int:
        """The number of frames in the file, including damaged ones."""
        if self.path.suffix.lower() in _COUNTED and self._announced:
            return self._announced
        return len(self._packet_times_ms)

    def read(self, number: int, progress: Progress = silent) -> Array | None:
        """Return a frame, counted from 0, as upright uint8 RGB, or None past the end."""
        import cv2

        if not 0 <= number - self._next <= _LONGEST_SKIP:
            self._approach(number)
        while self._next <= number:
            progress(f"Looking for frame {number}", None)
            is_intact = self._advance()
            if is_intact is None:
                return None
        found, frame = self._capture.retrieve() if is_intact else (False, None)
        if not found or frame is None:
            raise InputError(f"Frame {number} of {self.path} is damaged.")
        return cv2.cvtColor(frame, cv2.COLOR_BGR2RGB)

    def close(self) -> None:
        self._capture.release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _open(self, packets: bool = False) -> Any:
        """Return a `cv2.VideoCapture`. With `packets`, it reads the file without decoding it."""
        cv2 = quiet_opencv()
        # The path is absolute, so that FFmpeg cannot take the start of a name for a protocol.
        name: Any = os.fsencode(self.path.absolute())
        properties = [cv2.CAP_PROP_FORMAT, -1] if packets else []
        capture = cv2.VideoCapture(name, cv2.CAP_FFMPEG, properties)
        if not capture.isOpened():
            raise InputError(f"{self.path} is damaged, or not a video that OpenCV can decode.")
        capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)
        return capture

    def _advance(self) -> bool | None:
        """Go past one frame, and say whether it is undamaged. Return None at the end."""
        if not self._holding:
            failures = 0
            while not self._capture.grab():
                failures += 1
                if failures == _LONGEST_DAMAGE:
                    return None
            self._damaged = failures
            self._holding = True
        self._next += 1
        if self._damaged:
            self._damaged -= 1
            return False
        self._holding = False
        now = _time_ms(self._capture)
        if self._next == len(self._times_ms) + 1 and now > max(self._times_ms[-1:], default=-1):
            self._times_ms.append(now)
        return True

    def _approach(self, number: int) -> None:
        """Seek to a frame whose number is known, as close before frame `number` as possible."""
        import cv2

        if not self._next:
            self._advance()
        times = self._times_ms if number < len(self._times_ms) else self._expected_times_ms()
        goal = min(number, len(times) - 1)
        can_seek = self.path.suffix.lower() not in _UNTIMED
        if self._next <= number and (goal - self._next <= _LONGEST_SKIP or not can_seek):
            return
        self._holding = False
        self._damaged = 0
        back = 1
        while can_seek and goal - back > 0:
            self._capture.set(cv2.CAP_PROP_POS_MSEC, times[goal - back])
            now = _time_ms(self._capture) if self._capture.grab() else None
            if now is not None and now > times[0]:
                reached = bisect_left(times, now - _TIME_TOLERANCE_MS)
                if reached <= goal and abs(times[reached] - now) <= _TIME_TOLERANCE_MS:
                    self._next = reached
                    self._holding = True
                    return
            back *= _SEEK_BACKOFF
        # No seek worked, so decoding starts again from the first frame.
        self.close()
        self._capture = self._open()
        self._next = 0

    def _expected_times_ms(self) -> list[float]:
        """Return every frame's time if the packets show a steady rate, or else the times seen."""
        gaps = np.diff(self._packet_times_ms)
        step = 1000 / self.fps
        if not (self._times_ms and gaps.size and (abs(gaps - step) <= _TIME_TOLERANCE_MS).all()):
            return self._times_ms
        return [self._times_ms[0] + n * step for n in range(len(gaps) + 1)]

    @cached_property
    def _packet_times_ms(self) -> list[float]:
        """The time of every packet. Nothing is decoded, so it costs one reading of the file."""
        capture = self._open(packets=True)
        times = []
        while capture.grab():
            times.append(_time_ms(capture))
        capture.release()
        return sorted(times)


def _time_ms(capture: Any) -> float:
    import cv2

    return float(capture.get(cv2.CAP_PROP_POS_MSEC))
