"""Do work off the window's thread. Requests are numbered, so a late answer is never shown."""

import itertools
import logging
import queue
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, ClassVar

from PySide6.QtCore import QObject, Qt, Signal

from app.networks import NetworkCache
from engine import Progress
from engine.errors import Cancelled, DeviceError, Error
from engine.progress import abandoned

log = logging.getLogger(__name__)

PROGRESS_INTERVAL_S = 0.05
STOP_WAIT_S = 30
"""How long closing waits for a driver call, which cannot be interrupted."""


class Priority(IntEnum):
    """Which waiting request goes next. A running one is never interrupted for another."""

    SETUP = 0
    INTERACTIVE = 1
    ANALYSIS = 2
    BACKGROUND = 3


class Request(ABC):
    """One piece of work. Subclasses are frozen dataclasses that carry all that they need."""

    title: ClassVar[str] = ""
    """Shown with a progress bar and a Cancel button while it runs. Untitled work is not shown."""
    priority: ClassVar[Priority] = Priority.ANALYSIS

    @abstractmethod
    def run(self, networks: NetworkCache, progress: Progress) -> Any:
        """Do the work on the worker's thread, and return plain data."""


@dataclass(frozen=True)
class Compute(Request):
    """Brief work on the host, which the user is waiting for."""

    function: Callable[[], object]
    priority = Priority.INTERACTIVE

    def run(self, networks: NetworkCache, progress: Progress) -> object:
        return self.function()


class Chore(Compute):
    """Brief work on the host, which nobody is waiting for."""

    priority = Priority.BACKGROUND


@dataclass(frozen=True)
class Activity:
    """What a titled request is doing."""

    number: int
    message: str
    fraction: float | None


@dataclass(order=True)
class _Job:
    priority: int
    number: int
    request: Request | None = field(compare=False)
    cancelled: bool = field(default=False, compare=False)


class Worker(QObject):
    """A thread that serves requests by priority, then in order. Talk to it through a `Channel`."""

    activity_changed = Signal()
    _progressed = Signal(object)
    _finished = Signal(int, object, object)

    def __init__(self, name: str, parent: QObject | None = None) -> None:
        super().__init__(parent)
        self.activity: Activity | None = None
        self._numbers = itertools.count(1)
        self._queue: queue.PriorityQueue[_Job] = queue.PriorityQueue()
        self._wanted: dict[int, tuple[_Job, Channel]] = {}
        self._stopped = False
        self._progressed.connect(self._on_progress, Qt.ConnectionType.QueuedConnection)
        self._finished.connect(self._on_finish, Qt.ConnectionType.QueuedConnection)
        self._thread = threading.Thread(target=self._serve, name=name, daemon=True)
        self._thread.start()

    @property
    def idle(self) -> bool:
        return not self._wanted

    def cancel_activity(self) -> None:
        """Cancel what the progress bar shows."""
        if self.activity:
            self._wanted[self.activity.number][1].cancel()

    def stop(self) -> None:
        """Drop all requests, release the network and end the thread."""
        self._stopped = True
        for number in list(self._wanted):
            self._withdraw(number)
        self._queue.put(_Job(len(Priority), 0, None))
        self._thread.join(STOP_WAIT_S)

    def _submit(self, request: Request, channel: "Channel") -> int:
        job = _Job(request.priority, next(self._numbers), request)
        if not self._stopped:
            self._wanted[job.number] = job, channel
            self._queue.put(job)
        return job.number

    def _withdraw(self, number: int) -> "Channel | None":
        if number not in self._wanted:
            return None
        job, channel = self._wanted.pop(number)
        job.cancelled = True
        if self.activity and self.activity.number == number:
            self.activity = None
            self.activity_changed.emit()
        return channel

    def _on_progress(self, activity: Activity) -> None:
        if activity.number in self._wanted:
            self.activity = activity
            self.activity_changed.emit()

    def _on_finish(self, number: int, answer: list[Any], error: Error | None) -> None:
        if channel := self._withdraw(number):
            channel._settle(answer.pop(), error)

    def _serve(self) -> None:
        networks = NetworkCache()
        try:
            while self._serve_next(networks):
                pass
        finally:
            networks.release()

    def _serve_next(self, networks: NetworkCache) -> bool:
        job = self._queue.get()
        if job.request is None:
            return False
        answer = None
        failure = None
        try:
            progress = self._reporter(job, job.request.title)
            abandoned.set(lambda: job.cancelled)
            progress(job.request.title, None)
            answer = job.request.run(networks, progress)
        except Error as error:
            failure = error.with_traceback(None)  # It would keep the run's buffers alive.
            failure.__cause__ = failure.__context__ = None
        except Exception as error:
            log.exception("%s failed", type(job.request).__name__)
            failure = Error(
                f"{type(error).__name__}: {error}. The log, under Device, has the details."
            )
        if isinstance(failure, DeviceError):
            networks.release()
        if not self._stopped:  # After a long driver call, the window may be gone.
            self._finished.emit(job.number, [answer], failure)
        return True

    def _reporter(self, job: _Job, title: str) -> Progress:
        last_message = ""
        next_report_s = 0.0

        def report(message: str, fraction: float | None) -> None:
            nonlocal last_message, next_report_s
            if job.cancelled:
                raise Cancelled("Cancelled.")
            is_new_stage = fraction is None and message != last_message
            if title and (is_new_stage or time.monotonic() >= next_report_s):
                last_message = message
                next_report_s = time.monotonic() + PROGRESS_INTERVAL_S
                self._progressed.emit(Activity(job.number, message, fraction))

        return report


class Channel(QObject):
    """Sends requests to a worker. A new request cancels the last, whose answer never comes."""

    answered = Signal(object)
    failed = Signal(object)
    """Emitted with the `Error`."""
    cancelled = Signal()
    busy_changed = Signal(bool)

    def __init__(self, worker: Worker) -> None:
        super().__init__(worker)
        self._worker = worker
        self._number = 0

    @property
    def busy(self) -> bool:
        return self._number != 0

    def send(self, request: Request) -> None:
        was_busy = self.busy
        self._worker._withdraw(self._number)
        self._number = self._worker._submit(request, self)
        if not was_busy:
            self.busy_changed.emit(True)

    def cancel(self) -> None:
        if self.busy:
            self._worker._withdraw(self._number)
            self._settle(None, Cancelled())

    def _settle(self, answer: Any, error: Error | None) -> None:
        self._number = 0
        self.busy_changed.emit(False)
        if error is None:
            self.answered.emit(answer)
        elif isinstance(error, Cancelled):
            self.cancelled.emit()
        else:
            self.failed.emit(error)
