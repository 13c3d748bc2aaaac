"""Thumbnails for lists and grids, which are read only when they are painted."""

from collections import OrderedDict, deque
from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image
from PySide6.QtCore import QObject, Signal

from app.networks import NetworkCache
from app.worker import Channel, Priority, Request
from engine import Progress
from engine.errors import InputError
from engine.graph import Array
from engine.vision import Source, Video, read_thumbnail

SIDE = 112
MOST_KEPT = 300
MOST_WAITING = 40


Reader = Callable[[Any], Array | None]
"""Makes the thumbnail for a key, on a worker's thread."""


def _of_source(source: Source) -> Array | None:
    if source.kind == "picture":
        return read_thumbnail(source.path, SIDE)
    if source.kind != "video":
        return None
    with Video(source.path) as video:
        frame = video.read(0)
    if frame is None:
        return None
    small = Image.fromarray(frame)
    small.thumbnail((SIDE, SIDE))
    return np.asarray(small)


@dataclass(frozen=True)
class Shrink(Request):
    key: Hashable
    read: Reader
    priority = Priority.BACKGROUND

    def run(self, networks: NetworkCache, progress: Progress) -> tuple[Hashable, Array | None]:
        with suppress(InputError):  # The run reports a bad file.
            return self.key, self.read(self.key)
        return self.key, None


class Thumbnails(QObject):
    """Caches thumbnails. The latest request is served first, so fast scrolling leaves no backlog.

    The keys are sources, unless another `read` is given.
    """

    arrived = Signal()

    def __init__(self, parent: QObject, channel: Channel, read: Reader = _of_source) -> None:
        super().__init__(parent)
        self._kept: OrderedDict[Hashable, Array | None] = OrderedDict()
        self._waiting: deque[Hashable] = deque(maxlen=MOST_WAITING)
        self._channel = channel
        self._read = read
        channel.answered.connect(self._on_shrunk)

    def get(self, key: Hashable) -> Array | None:
        """Return a thumbnail if it has been read. Otherwise read it, and emit `arrived`."""
        if key in self._kept:
            self._kept.move_to_end(key)
        elif key not in self._waiting:
            self._waiting.append(key)
            self._ask()
        return self._kept.get(key)

    def forget(self) -> None:
        self._kept.clear()

    def _ask(self) -> None:
        if self._waiting and not self._channel.busy:
            self._channel.send(Shrink(self._waiting[-1], self._read))

    def _on_shrunk(self, answer: tuple[Hashable, Array | None]) -> None:
        key, thumbnail = answer
        self._kept[key] = thumbnail
        if key in self._waiting:
            self._waiting.remove(key)
        if len(self._kept) > MOST_KEPT:
            self._kept.popitem(last=False)
        self._ask()
        self.arrived.emit()
