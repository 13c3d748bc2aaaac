"""A device behind a real sshd."""

import os
import shlex
import signal
import sys
import threading
import time
from contextlib import suppress
from dataclasses import replace

import numpy as np
import psutil
import pytest

import engine
from engine.devices import (
    POCL,
    Board,
    Lost,
    diagnose,
    discover,
    notices,
    opened,
    remember,
    select,
    sensors,
)
from engine.devices.agent import weight_cache
from engine.devices.remote.connection import Connection
from engine.errors import Cancelled, DeviceError, InputError
from engine.progress import abandoned
from engine.runtime.findings.tuning_store import path_for
from tests.boards import HOST, PYTHON, ends, free_port
from tests.engine.devices import standins
from tests.engine.kernels.harness import Net

X = np.random.default_rng(0).random((1, 3, 128, 128), np.float32)
NET = Net(*X.shape)
NEGATION = NET.model(NET.unary("neg", NET.x))


def shapes(**keywords):
    return engine.compile(engine.load("shapes"), **{"host": HOST} | keywords)


def ssh_clients():
    return [child for child in psutil.Process().children() if child.name() == "ssh"]


def crash(process, number=signal.SIGABRT):
    """A driver's compiler may catch the first signal."""
    with suppress(psutil.NoSuchProcess):
        for _ in range(5):
            process.send_signal(number)
            time.sleep(0.1)


def test_it_answers_as_here_and_a_second_start_sends_no_weights(board, device):
    with shapes(host=None, device=device) as here:
        expected, weights = here.run(X)[0], here.memory.weights
    discover(host=HOST)
    sent = []
    for _ in range(2):
        before = board.link.sent
        with shapes() as network:
            sent.append(board.link.sent - before)
            agents = board.agents()
            assert np.array_equal(network.run(X)[0], expected)
        assert ends(agents)
    assert sent[0] - sent[1] > 0.9 * weights
    assert path_for(network.device) != path_for(device)
    for file in (board.folder / "cache" / "weights").iterdir():
        file.write_bytes(file.read_bytes()[:-4] + b"torn")
    with shapes() as network:
        assert np.array_equal(network.run(X)[0], expected)


def test_a_run_is_one_call_and_a_slow_link_is_counted_apart(board, monkeypatch):
    with shapes() as network:
        calls, call = [], Connection._exchange
        monkeypatch.setattr(Connection, "_exchange", lambda *a: calls.append(a[1][0]) or call(*a))
        network.run(X)
        assert calls == ["time"]
        board.link.delay = 0.1
        profile = engine.profile(network, runs=10, seconds=1, limits=False)
    assert profile.host == HOST and "Board" in profile.versions and len(profile.run_ms) == 10
    assert profile.stages.link_ms >= 2000 * board.link.delay > profile.latency_ms.median
    assert calls.count("time") < 10 and all(step.ms for step in profile.layers)


def test_an_upload_shows_its_progress_and_can_be_cancelled(board):
    agents = []

    def progress(message, share):
        if message == "Uploading weights":
            board.link.delay = 0.2
            if share:
                agents.extend(board.agents())
                board.link.delay = 0
                raise Cancelled

    with pytest.raises(Cancelled):
        shapes(progress=progress)
    assert ends(agents)


@pytest.mark.rotating(2)
@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("cut", "link to board has dropped"),
        ("frozen", "link to board was silent"),
        ("crash", r"driver on board crashed \(SIGABRT\)"),
        ("killed", "want of memory"),
        ("terminated", r"agent on board was killed \(SIGTERM\)"),
        ("client killed", r"ssh client on this computer was killed \(SIGKILL\)"),
    ],
)
def test_a_fault_in_mid_run_is_named_leaves_no_agent_and_can_be_got_over(
    fault, words, board, monkeypatch
):
    discover(host=HOST)
    monkeypatch.setenv("LAYERSCOPE_LINK_SECONDS", "3" if fault == "frozen" else "")
    with shapes() as network:
        expected, agents = network.run(X)[0], board.agents()
        strike = {
            "cut": board.link.cut,
            "frozen": lambda: setattr(board.link, "frozen", True),
            "crash": lambda: crash(agents[0]),
            "killed": agents[0].kill,
            "terminated": lambda: crash(agents[0], signal.SIGTERM),
            "client killed": lambda: [each.kill() for each in ssh_clients()],
        }
        threading.Timer(0.2, strike[fault]).start()
        with pytest.raises(Lost, match=words):
            network.time([X], 30_000)
    assert ends(agents)
    if fault in ("cut", "crash"):  # One fault of the link, and one of the agent.
        with shapes() as network:
            assert np.array_equal(network.run(X)[0], expected)


@pytest.mark.parametrize(
    ("settings", "python", "words"),
    [
        ({"Port": None}, PYTHON, "refused the connection"),
        ({"User": "nobody"}, PYTHON, "refused the key.*ssh-copy-id"),
        ({"UserKnownHostsFile": os.devnull}, PYTHON, "host key of board is unknown"),
        ({"ProxyCommand": "sleep 20"}, PYTHON, "was silent"),
        ({"ProxyCommand": "sh -c 'echo No route to host >&2'"}, PYTHON, "no route"),
        ({}, "absent-python", "has no Python"),
    ],
)
def test_a_board_that_cannot_be_used_gets_its_cause(settings, python, words, board, monkeypatch):
    monkeypatch.setenv("LAYERSCOPE_LINK_SECONDS", "2" if "silent" in words else "")
    board.configure(**{key: value or free_port() for key, value in settings.items()})
    remember(HOST, Board("", python))
    with pytest.raises(DeviceError, match=words):
        discover(host=HOST)


def test_ssh_settings_for_logins_and_tunnels_do_not_stop_an_agent(board, device):
    board.configure(
        RemoteCommand="echo Welcome",
        RequestTTY="force",
        SessionType="none",
        StdinNull="yes",
        ForkAfterAuthentication="yes",
        LocalForward=f"127.0.0.1:{board.link.port} 127.0.0.1:{board.link.port}",  # It is taken.
        ExitOnForwardFailure="yes",
    )
    assert select(host=HOST).name == device.name


@pytest.mark.parametrize("host", [HOST, "local"])
def test_a_python_error_in_an_agent_comes_with_its_traceback(host, board, device):
    with opened(replace(device, host=host)) as driver, pytest.raises(Lost) as caught:
        driver.launch("never bound", 0, 1)
    message = str(caught.value)
    assert "raised an error (KeyError: 'never bound')" in message and "Traceback" in message
    assert "in launch" in message and "crashed" not in message and not caught.value.is_fault


POSING = """#!{python} -IS
import concurrent.futures.thread, ctypes, platform, shutil, subprocess, sys, tempfile, uuid
sys.platform, sys.executable = {platform!r}, __file__
exec(sys.argv[2])
"""
"""A Python without packages that reports another system, as do the agents that it starts."""


@pytest.mark.parametrize("platform", ["darwin", "android"])
def test_a_board_that_is_not_plain_linux_needs_no_package(platform, board, device, tmp_path):
    python = tmp_path / "python"
    python.write_text(POSING.format(python=shlex.split(PYTHON)[0], platform=platform))
    python.chmod(0o755)
    remember(HOST, Board(device.library, str(python)))
    with engine.compile(NEGATION, host=HOST) as network:
        assert np.array_equal(network.run(X)[0], -X)
        assert network.device.host_memory > 0
        assert network.parts[0].driver.condition().others_seconds >= 0
    if platform == "android":
        assert diagnose(host=HOST).usable


def test_a_full_disk_on_a_board_is_named(board, device, tmp_path):
    if device.platform != POCL:
        pytest.skip("only PoCL needs the disk")
    cache = tmp_path / "cache"
    remember(HOST, Board(device.library, f"env LAYERSCOPE_CACHE={cache} {PYTHON}"))
    engine.compile(NEGATION, host=HOST).close()
    full = shlex.join(standins.on_a_full_disk(tmp_path / "disk", cache))
    remember(HOST, Board(device.library, f"{full} {PYTHON}"))
    with pytest.raises(DeviceError, match=r"^On board: PoCL cannot write .*No space left"):
        engine.compile(NEGATION, host=HOST)


def test_a_device_with_impossible_limits_does_not_hide_the_others(board, device, tmp_path):
    drivers = f"{standins.build(tmp_path, 'no-work-items')}:{device.library}"
    remember(HOST, Board("", f"env LAYERSCOPE_DRIVERS={drivers} {PYTHON}"))
    assert select(host=HOST).name == device.name
    assert any("no-work-items.so reports impossible" in each.message for each in notices(HOST))


def test_a_login_script_may_print(board, device):
    remember(HOST, Board(device.library, f"""sh -c 'printf "Hi\\0"; exec "$@"' sh {PYTHON}"""))
    assert select(host=HOST).name == device.name


def test_a_missing_library_and_too_little_memory_are_the_boards(board, monkeypatch):
    with pytest.raises(DeviceError, match="MB of memory on board, where what is free is 0 MB"):
        shapes(device=engine.devices.Device(**vars(select(host=HOST)) | {"host_memory": 1}))
    remember(HOST, Board("/absent/libmali.so", PYTHON))
    discover(host=HOST, afresh=True)
    with pytest.raises(DeviceError, match=r"on board is usable.*libmali\.so.*does not exist"):
        shapes()


def test_a_vendors_library_is_found_without_an_icd_file(board, tmp_path):
    standins.build(tmp_path, "builds-nothing").rename(tmp_path / "libmali.so")
    (empty := tmp_path / "vendors").mkdir()
    remember(HOST, Board("", f"env LD_LIBRARY_PATH={tmp_path} OCL_ICD_VENDORS={empty} {PYTHON}"))
    assert str(tmp_path / "libmali.so") in [device.library for device in discover(host=HOST)]


@pytest.mark.parametrize("name", ["-oProxyCommand=x", "a b", "a;b", "$(x)", "pi@-x", "a\nb"])
def test_a_hosts_name_stays_a_name(name):
    with pytest.raises(InputError, match="is not a host"):
        discover(host=name)


@pytest.mark.parametrize(
    "answer",
    [
        "struct.pack('<II', 2**31, 0)",
        "struct.pack('<II', 2, 1) + b'[]' + struct.pack('<Q', 2**40)",
        "struct.pack('<II', 4, 0) + b'\\x80\\x04N.'",
        "2 * (struct.pack('<II', 13, 0) + b'[\"result\", 7]')",
    ],
)
def test_what_comes_back_is_checked(answer, tmp_path, monkeypatch):
    (script := tmp_path / "ssh.py").write_text(
        "import os, struct, sys\n"
        f"os.write(1, b'\\0Layerscope agent 1\\n' + {answer})\nsys.stdin.buffer.read()"
    )
    monkeypatch.setenv("LAYERSCOPE_SSH", f"{sys.executable} {script}")
    with pytest.raises(DeviceError, match="cannot be understood"):
        discover(host="odd")


def test_work_that_nobody_wants_ends_its_local_agent(device):
    with shapes(host="local", device=device.key) as network:
        assert network.device.key == device.key and network.in_agent
        token = abandoned.set(lambda: True)
        try:
            with pytest.raises(Lost, match="was stopped"):
                network.time([X], 10**6)
        finally:
            abandoned.reset(token)


def test_the_cache_drops_what_was_used_longest_ago(empty_cache, monkeypatch):
    monkeypatch.setattr(weight_cache, "MAX_CACHE_BYTES", 3500)
    for number, name in enumerate("abc"):
        weight_cache.save({name: bytes(1000)})
        os.utime(weight_cache.cache_file("weights", name), (number, number))
    assert weight_cache.load("a")
    weight_cache.save({"d": bytes(1000)})
    weight_cache.save({"huge": bytes(4000)})
    assert [name for name in (*"abcd", "huge") if weight_cache.load(name)] == [*"acd"]


def test_temperature_and_clock_are_the_devices_own(tmp_path, monkeypatch, device):
    for name, text in {
        "class/thermal/thermal_zone0/type": "soc-thermal",
        "class/thermal/thermal_zone0/temp": 61000,
        "class/thermal/thermal_zone1/type": "gpu-thermal",
        "class/thermal/thermal_zone1/temp": 55500,
        "class/devfreq/dmc/cur_freq": 2112000000, "class/devfreq/fb000000.gpu/cur_freq": 300000000,
        "devices/system/cpu/cpufreq/policy4/scaling_cur_freq": 2256000,
    }.items():  # fmt: skip
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(sensors, "SYS", tmp_path)
    cpu, gpu = (type(device)(**vars(device) | {"kind": k, "vendor": "ARM"}) for k in ("cpu", "gpu"))
    assert (sensors.condition(cpu)[:2], sensors.condition(gpu)[:2]) == ((61, 2256), (55.5, 300))
