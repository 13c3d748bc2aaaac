"""The window's three threads, and the channels to them."""

from collections.abc import Callable, Iterator
from typing import Any

from PySide6.QtCore import QObject, Signal

from app.state.notices import Notices
from app.worker import Activity, Channel, Request, Worker
from engine.errors import Error


class Workers(QObject):
    """`opencl` owns the devices, `files` loads and exports, and `images` does brief host work."""

    activity_changed = Signal()

    def __init__(self, parent: QObject, notices: Notices) -> None:
        super().__init__(parent)
        self._notices = notices
        self.opencl = Worker("opencl", self)
        self.files = Worker("files", self)
        self.images = Worker("images", self)
        for worker in self:
            worker.activity_changed.connect(self.activity_changed)

    def __iter__(self) -> Iterator[Worker]:
        return iter((self.opencl, self.files, self.images))

    @property
    def activity(self) -> Activity | None:
        return next((worker.activity for worker in self if worker.activity), None)

    def cancel_activity(self) -> None:
        next(worker for worker in self if worker.activity).cancel_activity()

    def reporting(self, worker: Worker, notice: str = "files") -> Channel:
        """Return a channel whose failures are posted under the key `notice`."""
        channel = Channel(worker)
        channel.failed.connect(lambda error: self._notices.post(notice, str(error)))
        return channel

    def image_channel(self) -> Channel:
        return self.reporting(self.images)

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
