"""A camera or a stream, read on a thread of its own so that the newest frame is always at hand."""

import logging
import os
import threading
from contextlib import closing
from dataclasses import dataclass
from typing import Any

from engine.addresses import shown, split_login, with_login
from engine.errors import InputError
from engine.graph.ops import Array
from engine.vision.inputs.video import quiet_opencv

log = logging.getLogger(__name__)

PATIENCE_MS = 5000
"""A connection that is silent for this long counts as lost."""
RETRY_S = 0.5


@dataclass(frozen=True, eq=False)
class Frame:
    number: int
    """The frame's index among all that arrived, including those that nobody took."""
    pixels: Array


class Feed:
    """The frames of a camera or stream. A lost connection is made again, unless it is the first."""

    def __init__(self, address: str) -> None:
        self.name = shown(address)
        self.lost = False
        self._address = address
        self._failure = ""
        self._newest: Frame | None = None
        self._changed = threading.Condition()
        self._closed = threading.Event()
        # Not a daemon: ending the process inside FFmpeg would crash it.
        threading.Thread(target=self._keep_reading, name="feed").start()

    def newest(self, after: int = -1, wait_s: float = 0.0) -> Frame | None:
        """Return the latest frame as RGB, if its number is above `after`."""
        import cv2

        def fresh() -> Frame | None:
            return self._newest if self._newest and self._newest.number > after else None

        with self._changed:
            self._changed.wait_for(lambda: self._failure or fresh(), wait_s)
            frame = fresh()
        if self._failure:
            raise InputError(self._failure)
        return frame and Frame(frame.number, cv2.cvtColor(frame.pixels, cv2.COLOR_BGR2RGB))

    def close(self) -> None:
        self._closed.set()

    @property
    def _wanted(self) -> bool:
        return not self._closed.is_set() and threading.main_thread().is_alive()

    def _keep_reading(self) -> None:
        while self._wanted:
            capture = self._connect()
            try:
                self._read(capture)
            except InputError as error:
                with self._changed:
                    self._failure = str(error)
                    return self._changed.notify_all()
            finally:
                capture.release()
            if not self.lost and self._wanted:
                self.lost = True
                log.warning("The connection to %s is lost. Trying again.", self.name)
            self._closed.wait(RETRY_S)

    def _connect(self) -> Any:
        cv2 = quiet_opencv()
        if self._address.lower().startswith("camera:"):
            return cv2.VideoCapture(int(self._address.partition(":")[2]))
        limits = [cv2.CAP_PROP_OPEN_TIMEOUT_MSEC, PATIENCE_MS]
        limits += [cv2.CAP_PROP_READ_TIMEOUT_MSEC, PATIENCE_MS]
        url: Any = os.fsencode(with_login(*split_login(self._address)))  # Escapes a typed @ or /.
        return cv2.VideoCapture(url, cv2.CAP_FFMPEG, limits)

    def _read(self, capture: Any) -> None:
        import cv2

        if not self._newest and 1 < capture.get(cv2.CAP_PROP_FRAME_COUNT) < 2**31:
            raise InputError(
                f"{self.name} is a file, not a live stream. Download it and open that."
            )
        while self._wanted and (pixels := capture.read()[1]) is not None:
            if self.lost:
                self.lost = False
                log.warning("%s is back.", self.name)
            with self._changed:
                number = self._newest.number + 1 if self._newest else 0
                self._newest = Frame(number, pixels)
                self._changed.notify_all()
        if not self._newest:
            raise InputError(
                f"{self.name} gives no picture. Check that it is on, that its address and login "
                "are right, and that no other program holds it."
            )


def first_frame(address: str) -> Frame:
    with closing(Feed(address)) as feed:
        while not (frame := feed.newest(wait_s=0.2)):
            pass
    return frame
