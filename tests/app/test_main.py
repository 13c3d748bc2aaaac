import os
import subprocess
import sys
from pathlib import Path

import pytest

import engine
from app.cli import COMMANDS
from app.main import main


def test_version(capsys):
    assert main(["--version"]) == 0
    assert capsys.readouterr().out == f"layerscope {engine.__version__}\n"


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help_and_is_listed(capsys, command):
    assert main([command, "--help"]) == 0
    assert f"layerscope {command}" in capsys.readouterr().out
    assert main(["-h"]) == 0
    assert f"  {command} " in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--device", "cpu", "run", "shapes", "a.jpg"], "Flags go after the command"),
        (["profil", "shapes"], "Did you mean 'profile'?"),
        (["runn", "shapes", "a.jpg", "--json"], "Did you mean 'run'?"),
        (["xyzzy"], "Commands: run, profile"),
        (["run", "shapes", "ones", "--jsno"], "--json"),
        (["run", "absent.onnx", "ones"], "absent.onnx"),
    ],
)
def test_a_mistake_gets_a_sentence(capsys, arguments, cause):
    assert main(arguments) == 2
    out, err = capsys.readouterr()
    assert not out
    assert cause in err
    assert "Traceback" not in err


def test_verbose_adds_the_traceback(capsys):
    assert main(["--verbose", "run", "absent.onnx", "ones"]) == 2
    assert "Traceback" in capsys.readouterr().err


def python(*arguments, **changes):
    unset = ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM")
    environment = {name: value for name, value in os.environ.items() if name not in unset}
    return subprocess.run(
        [sys.executable, *arguments],
        cwd=Path(__file__).parents[2],
        env=environment | changes,
        capture_output=True,
        text=True,
    )


@pytest.mark.skipif(sys.platform != "linux", reason="other systems always have a display")
def test_without_a_display_it_points_to_the_commands():
    done = python("-m", "app", "shapes")
    assert done.returncode == 2
    assert "display" in done.stderr
    assert "profile" in done.stderr


def test_run_needs_no_display_and_loads_neither_qt_nor_other_commands():
    script = "import sys, app.main; app.main.main(['run', 'shapes', 'ones']); print(*sys.modules)"
    modules = python("-c", script).stdout.split()
    assert "engine.devices.opencl.driver" in modules
    assert not {"PySide6", "app.commands.profile", "onnx", "cv2"} & set(modules)


def test_without_a_driver_the_status_is_3():
    done = python("-m", "app", "run", "shapes", "ones", "--json", LAYERSCOPE_DRIVERS="")
    assert (done.returncode, done.stdout) == (3, "")


@pytest.mark.parametrize("number", [2, 15])
def test_a_signal_during_the_imports_is_quiet(number):
    script = f"""
import signal, sys
sys.addaudithook(
    lambda event, given: event == "import" and given[0] == "typer" and signal.raise_signal({number})
)
import app.__main__"""
    done = python("-c", script)
    assert (done.returncode, done.stderr) == (128 + number, "")


@pytest.mark.skipif(sys.platform != "linux", reason="needs a POSIX shell")
def test_a_closed_standard_output_is_quiet():
    command = ["sh", "-c", '"$0" -m app summary shapes >&-', sys.executable]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == 0 and "Traceback" not in done.stderr
