"""Thumbnails for the gallery, which are read only when their row is painted."""

from collections import OrderedDict, deque
from contextlib import suppress
from dataclasses import dataclass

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
MOST_KEPT = 200
MOST_WAITING = 40


@dataclass(frozen=True)
class Shrink(Request):
    source: Source
    priority = Priority.BACKGROUND

    def run(self, networks: NetworkCache, progress: Progress) -> tuple[Source, Array | None]:
        with suppress(InputError):  # The run reports a bad file.
            if self.source.kind == "picture":
                return self.source, read_thumbnail(self.source.path, SIDE)
            with Video(self.source.path) as video:
                frame = video.read(0)
                if frame is not None:
                    small = Image.fromarray(frame)
                    small.thumbnail((SIDE, SIDE))
                    return self.source, np.asarray(small)
        return self.source, None


class Thumbnails(QObject):
    """The rows painted last are read first, so that fast scrolling leaves no backlog."""

    arrived = Signal()

    def __init__(self, parent: QObject, channel: Channel) -> None:
        super().__init__(parent)
        self._kept: OrderedDict[Source, Array | None] = OrderedDict()
        self._waiting: deque[Source] = deque(maxlen=MOST_WAITING)
        self._channel = channel
        channel.answered.connect(self._on_shrunk)

    def get(self, source: Source) -> Array | None:
        """Return a thumbnail if it has been read. Otherwise read it, and emit `arrived`."""
        if source in self._kept:
            self._kept.move_to_end(source)
        elif source.kind in ("picture", "video") and source not in self._waiting:
            self._waiting.append(source)
            self._ask()
        return self._kept.get(source)

    def forget(self) -> None:
        self._kept.clear()

    def _ask(self) -> None:
        if self._waiting and not self._channel.busy:
            self._channel.send(Shrink(self._waiting[-1]))

    def _on_shrunk(self, answer: tuple[Source, Array | None]) -> None:
        source, thumbnail = answer
        self._kept[source] = thumbnail
        if source in self._waiting:
            self._waiting.remove(source)
        if len(self._kept) > MOST_KEPT:
            self._kept.popitem(last=False)
        self._ask()
        self.arrived.emit()
