"""However `run` is stopped, it saves what is done and leaves no draft."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from app.interrupts import Interrupts, postponed
from engine.vision import Video
from tests.app.window import files
from tests.conftest import ROOT
from tests.engine.vision.streaming import Camera

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")

# With these variables, OpenCV and FFmpeg would print the URL.
TALKATIVE = {
    "OPENCV_FFMPEG_LOGLEVEL": "56",
    "OPENCV_FFMPEG_DEBUG": "1",
    "OPENCV_VIDEOIO_DEBUG": "1",
    "OPENCV_LOG_LEVEL": "DEBUG",
}


def launch(*arguments, **keywords):
    environment = os.environ | TALKATIVE | {"PYTHONPATH": str(ROOT)}
    keywords = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | keywords
    return subprocess.Popen([sys.executable, *arguments], env=environment, text=True, **keywords)


@pytest.fixture
def recording(layerscope):
    """The arguments that record a camera. What they wrote is checked after the test."""
    with Camera(files.COLOURS["blue"]) as camera:
        outputs = "--video a.mp4 --results r.json --outputs o.npy"
        url = f"{camera.url}?p=hunter2"
        yield ["-m", "app", "run", files.classifier(Path()), url, *outputs.split()]
    results = json.loads(Path("r.json").read_text())["results"]
    assert len(np.load("o.npy")) == len(results) > 0
    with Video(Path("a.mp4")) as video:
        assert video.read(0)[-1, -1].argmax() == 2
    assert not list(Path().glob(".*"))


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM"])
def test_a_signal_saves_what_is_done(recording, name):
    number = getattr(signal, name)
    with launch(*recording) as process:
        said = ""
        while "blue" not in said:
            said += process.stdout.readline()
            assert process.poll() is None
        for _ in range(50):  # `timeout` sends two, and the gap between them varies.
            process.send_signal(number)
        said += process.stdout.read() + process.stderr.read()
    assert process.returncode == 128 + number
    assert "Stopped after" in said and "Traceback" not in said and "hunter2" not in said


def test_a_terminal_that_closes_saves_what_is_done(recording):
    ours, theirs = os.openpty()
    with launch(*recording, stdout=theirs, stderr=theirs) as process:
        os.close(theirs)
        while b"blue" not in os.read(ours, 4096):
            pass
        os.close(ours)
        process.send_signal(signal.SIGHUP)


def test_a_pipe_that_closes_saves_what_is_done(recording):
    with launch(*recording, stderr=subprocess.STDOUT) as process:
        next(line for line in process.stdout if "blue" in line)
        process.stdout.close()
    assert process.returncode == 141


def test_a_signal_waits_until_the_files_are_written():
    interrupts = Interrupts()
    is_written = False
    with pytest.raises(KeyboardInterrupt), interrupts, postponed():
        signal.raise_signal(signal.SIGHUP)
        is_written = True
    assert is_written and interrupts.received == signal.SIGHUP


def test_a_hangup_stays_ignored_under_nohup():
    before = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    interrupts = Interrupts()
    with interrupts:
        signal.raise_signal(signal.SIGHUP)
    signal.signal(signal.SIGHUP, before)
    assert interrupts.received is None


def test_sigterm_ends_a_process_that_hangs_in_a_driver():
    script = """
import ctypes, os, threading
from app import interrupts
interrupts.PATIENCE_S = 0.1
libc, mutex = ctypes.CDLL(None), ctypes.create_string_buffer(128)
with interrupts.Interrupts():
    libc.pthread_mutex_lock(mutex)
    threading.Timer(0.3, os.kill, [os.getpid(), 15]).start()
    libc.pthread_mutex_lock(mutex)"""
    with launch("-c", script) as process:
        assert process.wait() == 143


@pytest.mark.parametrize("limit", [0, 1000])
def test_a_video_that_the_system_refuses_names_the_systems_reason(tmp_path, limit):
    """A limit on the size of files fails as a full disk does: at the start, or later."""
    script = f"""
import resource, numpy as np
from contextlib import closing
from pathlib import Path
from engine.model import Selection
from engine.vision import Movie, Result, Sample, Source
resource.setrlimit(resource.RLIMIT_FSIZE, ({limit}, {limit}))
noise = np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8)
with closing(Movie(Path("a.mp4"))) as movie:
    source = Source(Path("a.png"))
    movie.add(Result(source, sample=Sample(source, noise)), Selection())
    movie.save()"""
    with launch("-c", script, cwd=tmp_path) as process:
        assert "Cannot write a.mp4: File too large." in process.communicate()[1]
    assert not list(tmp_path.iterdir())
