"""Read a camera or a stream on its own thread, so that the newest frame is always available."""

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
POLL_S = 0.2
"""A wait for a frame is cut into steps of this length, so that Ctrl+C can interrupt it."""


@dataclass(frozen=True, eq=False)
class Frame:
    """One image from a camera or stream."""

    number: int
    """The frame's index among all that arrived, including those that nobody took."""
    pixels: Array


class Feed:
    """An open camera or stream. Always `close` it.

    If the first connection gives no frame, `newest` raises an error. A connection that is lost
    later is retried until it works again, and `lost` is true in the meantime.
    """

    def __init__(self, address: str) -> None:
        self.name = shown(address)
        self.lost = False
        self._address = address
        self._failure = ""
        self._newest: Frame | None = None
        self._changed = threading.Condition()
        self._closed = threading.Event()
        # The thread is not a daemon, because ending the process inside FFmpeg would crash it.
        threading.Thread(target=self._keep_reading, name="feed").start()

    def newest(self, after: int = -1, wait_s: float = 0.0) -> Frame | None:
        """Return the latest frame as RGB, if one numbered above `after` comes within `wait_s`."""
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
                    self._changed.notify_all()
                return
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
        # Splitting the login off and adding it again escapes any @ or / in the password.
        url: Any = os.fsencode(with_login(*split_login(self._address)))
        return cv2.VideoCapture(url, cv2.CAP_FFMPEG, limits)

    def _read(self, capture: Any) -> None:
        """Keep storing the newest frame, until the connection ends or the feed is closed."""
        import cv2

        if not self._newest and 1 < capture.get(cv2.CAP_PROP_FRAME_COUNT) < 2**31:
            raise InputError(
                f"{self.name} is a file, not a live stream. Download it and open that."
            )
        while self._wanted:
            _, pixels = capture.read()
            if pixels is None:
                break
            if self.lost:
                self.lost = False
                log.warning("%s is back.", self.name)
            with self._changed:
                number = self._newest.number + 1 if self._newest else 0
                self._newest = Frame(number, pixels)
                self._changed.notify_all()
        if not self._newest:
            raise InputError(
                f"{self.name} gives no image. Check that it is on, that its address and login "
                "are right, and that no other program holds it."
            )


def first_frame(address: str) -> Frame:
    """Connect to a camera or stream, and return the first frame that arrives."""
    with closing(Feed(address)) as feed:
        while True:
            frame = feed.newest(wait_s=POLL_S)
            if frame:
                return frame
