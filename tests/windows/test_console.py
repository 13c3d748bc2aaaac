"""Ctrl-C, pipes and code pages, and the README's commands as they are typed on Windows."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from app.state.variant.command_line import _windows_word
from tests.app.window import files
from tests.engine.vision.streaming import Camera
from tests.windows.programs import BOOTSTRAP, IS_BOOTSTRAPPED, LAYERSCOPE, environment, finish

PRESS_CTRL_C = """
import ctypes, signal, subprocess, sys
ctypes.windll.kernel32.SetConsoleCtrlHandler(None, False)  # The test's parent may ignore Ctrl-C.
signal.signal(signal.SIGINT, lambda *_: None)
with subprocess.Popen(sys.argv[1:], stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
    next(line for line in process.stdout if b"blue" in line)
    ctypes.windll.kernel32.GenerateConsoleCtrlEvent(signal.CTRL_C_EVENT, 0)
    sys.stdout.buffer.write(process.stdout.read())
sys.exit(process.returncode)
"""
"""Runs a command and, as the keyboard does, interrupts every process on its console."""


@pytest.fixture
def recording(layerscope):
    """The arguments that record a camera. What they wrote is checked after the test."""
    with Camera(files.COLOURS["blue"]) as camera:
        yield ["run", files.classifier(Path()), camera.url, "--results", "r.json"]
    assert json.loads(Path("r.json").read_text())["results"]
    assert not list(Path().glob(".*"))


@pytest.mark.parametrize(
    ("program", "flags"),
    [(LAYERSCOPE, []), (LAYERSCOPE, ["--host", "local"]), ([*BOOTSTRAP, "start"], [])],
    ids=["plain", "agent", "bootstrap"],
)
def test_ctrl_c_saves_what_is_done(recording, program, flags):
    if "start" in program and not IS_BOOTSTRAPPED:
        pytest.skip("it would install another environment")
    done = subprocess.run(
        [sys.executable, "-c", PRESS_CTRL_C, *program, *recording, *flags],
        env=environment(),
        capture_output=True,
        text=True,
        creationflags=subprocess.CREATE_NO_WINDOW,  # It has a console of its own.
    )
    assert done.returncode == 130, done.stdout + done.stderr
    assert "Stopped after" in done.stdout and "Traceback" not in done.stdout


def test_a_pipe_that_closes_saves_what_is_done(recording):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*LAYERSCOPE, *recording], env=environment(), **pipes) as process:
        next(line for line in process.stdout if b"blue" in line)
        process.stdout.close()
        said = process.stderr.read()
    assert process.returncode == 141 and b"Errno" not in said, said


def test_a_copied_command_keeps_its_words_in_command_prompt():
    words = ["R&D.onnx", "a b", "(x);y", 'say "so"', "C:\\my set\\", "--top=5"]
    script = [sys.executable, "-c", "import sys; print(sys.argv[1:])"]
    line = " ".join(map(_windows_word, [*script, *words]))
    assert subprocess.check_output(line, shell=True, text=True).strip() == str(words)


def test_a_code_page_loses_no_result(layerscope):
    command = [*LAYERSCOPE, "run", files.classifier(Path()), files.picture(Path("é一.png"), "red")]
    assert r"é\u4e00.png" in finish(*command).stdout
    assert json.loads(finish(*command, "--json").stdout)[0]["input"] == "é一.png"


@pytest.mark.skipif(not IS_BOOTSTRAPPED, reason="it would install another environment")
def test_the_readmes_command_passes_arguments_and_the_status_on(layerscope):
    photo = files.picture(Path("my é一 photo.png"), "green")
    done = finish(*BOOTSTRAP, "start", "run", files.classifier(Path()), photo, "--json")
    assert json.loads(done.stdout)[0]["classes"][0]["label"] == "green"
    assert "bootstrap:" not in done.stderr
    assert finish(*BOOTSTRAP, "start", "run", "absent.onnx", "ones").returncode == 2
