import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

import pytest

from app.worker import Channel, Priority, Request, Worker
from engine.errors import Error, ModelError
from tests.app.driving import wait_for


@dataclass(frozen=True)
class Call(Request):
    function: Callable
    priority: Priority = Priority.ANALYSIS
    title: str = ""

    def run(self, networks, progress):
        return self.function(progress)


@pytest.fixture
def worker(qapp):
    worker = Worker("test")
    yield worker
    worker.stop()


def listen(worker, heard):
    channel = Channel(worker)
    channel.answered.connect(heard.append)
    channel.failed.connect(heard.append)
    channel.cancelled.connect(lambda: heard.append("cancelled"))
    return channel


def hold(channel):
    """Keep the worker busy with a request that ignores cancelling, until the event is set."""
    began, release = threading.Event(), threading.Event()
    channel.send(Call(lambda _: (began.set(), release.wait(), "held")[-1]))
    began.wait()
    return release


def endless(progress):
    while True:
        progress("Counting", 0.5)
        time.sleep(0.001)


def test_a_late_answer_never_arrives(worker):
    channel = listen(worker, heard := [])
    release = hold(channel)
    channel.send(Call(lambda _: "newer"))
    release.set()
    wait_for(lambda: worker.idle)
    assert heard == ["newer"]


def test_requests_go_by_priority_then_in_order(worker):
    release = hold(listen(worker, heard := []))
    for name, priority in zip("abcd", (3, 1, 0, 1), strict=True):
        listen(worker, heard).send(Call(lambda _, name=name: name, Priority(priority)))
    release.set()
    wait_for(lambda: worker.idle)
    assert heard == ["held", "c", "b", "d", "a"]


def test_long_work_shows_progress_and_can_be_cancelled(worker):
    channel = listen(worker, heard := [])
    channel.send(Call(endless, title="Working"))
    wait_for(lambda: worker.activity and worker.activity.fraction == 0.5)
    worker.cancel_activity()
    channel.send(Call(lambda _: threading.current_thread().name))
    wait_for(lambda: worker.idle)
    assert heard == ["cancelled", "test"]
    assert worker.activity is None


def test_errors_arrive_as_sentences_and_the_worker_goes_on(worker):
    def refuse(_):
        raise ModelError("No such layer.")

    heard = []
    for function in refuse, lambda _: 1 / 0, lambda _: "fine":
        listen(worker, heard).send(Call(function))
    wait_for(lambda: worker.idle)
    assert [type(answer) for answer in heard] == [ModelError, Error, str]
    assert "ZeroDivisionError" in str(heard[1])


def test_stopping_in_mid_run_ends_the_thread(worker):
    listen(worker, heard := []).send(Call(endless, title="Working"))
    wait_for(lambda: worker.activity)
    worker.stop()
    assert "test" not in [thread.name for thread in threading.enumerate()]
    assert heard == []
