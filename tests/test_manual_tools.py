"""The manual's commands that run tests and benchmarks."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from engine.devices import select
from engine.errors import DeviceError

ROOT = Path(__file__).parents[1]
MANUAL = "\n".join(page.read_text(encoding="utf-8") for page in sorted(ROOT.glob("docs/*.md")))


def commands(pattern):
    return [shlex.split(line, comments=True) for line in re.findall(pattern, MANUAL, re.MULTILINE)]


def run_module(*arguments):
    command = [sys.executable, "-m", *arguments]
    return subprocess.check_output(command, cwd=ROOT, encoding="utf-8")


@pytest.mark.rotating(1)
@pytest.mark.parametrize(
    "arguments", commands(r"^\$ python3 packaging/bootstrap.py test (.*tests/.*)"), ids=" ".join
)
def test_a_test_command_finds_tests(arguments):
    assert re.search(r"\d+ tests collected", run_module("pytest", "-q", "--co", *arguments))


@pytest.mark.rotating(3)
@pytest.mark.parametrize(
    "command", commands(r"python -m (tests\.benchmarks\.[^`\n]*)"), ids=" ".join
)
def test_a_benchmark_takes_the_flags_that_it_is_given(command):
    usage = run_module(command[0], "-h")
    assert "usage:" in usage
    assert [word for word in command if word.startswith("--") and word not in usage] == []


@pytest.mark.timeout(3600)
@pytest.mark.parametrize(
    "command", commands(r"^\$ python -m (tests\.benchmarks\..*)"), ids=" ".join
)
def test_a_benchmark_runs_to_its_end(command, exhaustive):
    if not exhaustive:
        pytest.skip("takes minutes, so it needs --exhaustive")
    pytest.importorskip("torch", reason="needs the bench extra")
    if "--device" in command:
        try:
            select(command[command.index("--device") + 1])
        except DeviceError as error:
            pytest.skip(str(error))
    assert re.search(r"\d\.\d\d", run_module(*command))
