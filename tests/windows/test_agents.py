"""`--host local`, and a Linux board behind a stand-in for Windows' ssh."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest

import engine
from engine.devices import Lost, diagnose, discover, survey, surveys
from engine.errors import DeviceError
from tests.windows.programs import needs_wine

X = np.random.default_rng(0).random((1, 3, 128, 128), np.float32)


@pytest.fixture
def ssh(monkeypatch, tmp_path):
    client = [sys.executable, Path(__file__).with_name("ssh_standin.py"), tmp_path]
    monkeypatch.setenv("LAYERSCOPE_SSH", subprocess.list2cmdline(map(str, client)))
    monkeypatch.setattr(surveys, "_surveys", {})


def shapes(**keywords):
    return engine.compile(engine.load("shapes"), **keywords)


@pytest.fixture(scope="module")
def expected(device):
    with shapes(device=device) as network:
        return network.run(X)[0]


def test_a_local_agent_answers_as_this_process_does_and_then_ends(device, expected):
    before = set(psutil.Process().children(recursive=True))
    with shapes(device=device.key, host="local") as network:
        assert network.in_agent and np.array_equal(network.run(X)[0], expected)
        started = set(psutil.Process().children(recursive=True)) - before
    assert started and not psutil.wait_procs(started, 60)[1]


@needs_wine
def test_a_board_answers_and_its_doctor_speaks_of_linux(ssh, expected):
    assert survey("board").system.startswith("Linux")
    assert "ICD file" in diagnose(host="board").text()
    before = set(psutil.Process().children())
    with shapes(host="board") as network:
        np.testing.assert_allclose(network.run(X)[0], expected, atol=1e-3)
        for client in set(psutil.Process().children()) - before:
            client.kill()
        with pytest.raises(Lost, match="board"):
            network.time([X], 30_000)


@pytest.mark.parametrize(
    ("host", "words"),
    [
        ("unknown", "The name unknown is unknown"),
        ("locked", "refused the key.*authorized_keys"),
        ("open-key", "Properties > Security"),
        ("shared", "Remove ControlMaster"),
        ("reset", "No agent started on reset"),
    ],
)
def test_each_failure_of_the_client_gets_its_cause(ssh, host, words):
    with pytest.raises(DeviceError, match=words) as caught:
        discover(host=host)
    assert "ssh-copy-id" not in str(caught.value)


def test_a_missing_client_is_an_optional_feature(ssh, monkeypatch):
    monkeypatch.setenv("LAYERSCOPE_SSH", r'"C:\no such\ssh.exe" -v')
    with pytest.raises(DeviceError, match=r"^C:\\no such\\ssh.exe cannot be .*optional feature"):
        discover(host="board")
