"""The window's three threads, and the lines to them."""

from collections.abc import Callable, Iterator
from typing import Any

from PySide6.QtCore import QObject, Signal

from app.state.notices import Notices
from app.worker import Activity, Channel, Request, Worker
from engine.errors import Error


class Workers(QObject):
    """`pictures` is for brief host work, which no load or export on `files` holds up."""

    activity_changed = Signal()

    def __init__(self, parent: QObject, notices: Notices) -> None:
        super().__init__(parent)
        self._notices = notices
        self.opencl, self.files, self.pictures = (
            Worker(name, self) for name in ("opencl", "files", "pictures")
        )
        for worker in self:
            worker.activity_changed.connect(self.activity_changed)

    def __iter__(self) -> Iterator[Worker]:
        return iter((self.opencl, self.files, self.pictures))

    @property
    def activity(self) -> Activity | None:
        return next((worker.activity for worker in self if worker.activity), None)

    def cancel_activity(self) -> None:
        next(worker for worker in self if worker.activity).cancel_activity()

    def reporting(self, worker: Worker, notice: str = "files") -> Channel:
        """A line whose failures are posted under `notice`."""
        channel = Channel(worker)
        channel.failed.connect(lambda error: self._notices.post(notice, str(error)))
        return channel

    def picture_channel(self) -> Channel:
        return self.reporting(self.pictures)

    def in_background(
        self,
        request: Request,
        done: Callable[[Any], object],
        failed: Callable[[Error], object],
        on_device: bool = False,
    ) -> None:
        """Do work that no later request cancels."""
        channel = Channel(self.opencl if on_device else self.files)
        channel.failed.connect(failed)
        channel.answered.connect(done)
        channel.send(request)
        channel.busy_changed.connect(channel.deleteLater)
