"""A shortage, a power cut or a fork costs one job, and no healthy driver is blamed for it."""

import os
import sys

import pytest

from engine.devices import POCL
from tests.engine.devices.standins import build, layerscope, on_a_full_disk, python

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's limits")

TINY = 'layers = [{ type = "relu" }]\n[input]\nshape = [3, 224, 224]'
LIMITED = "import resource as r; r.setrlimit(r.{}, ({size},) * 2); import app.__main__"


@pytest.fixture
def run(tmp_path, device, monkeypatch):
    """A command that runs a tiny model. Its cold starts probe only the driver under test."""
    monkeypatch.setenv("LAYERSCOPE_DRIVERS", device.library)
    (model := tmp_path / "tiny.toml").write_text(TINY)
    return "run", model, "ones", "--device", device.key


def test_a_warm_cache_on_a_full_disk_works_or_names_the_disk(run, tmp_path, device):
    cache = tmp_path / "cache"
    assert layerscope(*run, LAYERSCOPE_CACHE=cache).returncode == 0
    full = on_a_full_disk(tmp_path / "disk", cache)
    drivers = [device.library, build(tmp_path, "abort")]
    done = layerscope(*run, drivers=drivers, prefix=full, OTHER_DISK=tmp_path)
    assert done.returncode == 0, done.stderr
    done = layerscope(*run, prefix=full)
    limit = LIMITED.format("RLIMIT_FSIZE", size=4000)
    limited = python("-c", limit, *run, LAYERSCOPE_CACHE=cache)
    if device.platform == POCL:
        assert done.returncode == 3 and f"{tmp_path}/disk" in done.stderr, done.stderr
        assert "No space left on device" in done.stderr
        assert limited.returncode == 3 and "ulimit -f" in limited.stderr, limited.stderr
    else:
        assert done.returncode == limited.returncode == 0, done.stderr + limited.stderr


def test_a_start_works_after_every_cached_file_was_torn(run, tmp_path):
    caches = {"LAYERSCOPE_CACHE": tmp_path / "c" / "ours", "XDG_CACHE_HOME": tmp_path / "c" / "all"}
    assert layerscope(*run, **caches).returncode == 0
    files = [file for file in (tmp_path / "c").rglob("*") if file.is_file()]
    for file in files:
        os.truncate(file, file.stat().st_size // 2)
    done = layerscope(*run, **caches)
    assert files and done.returncode == 0, done.stderr


def test_a_home_that_cannot_be_written_does_no_harm(run, tmp_path):
    (home := tmp_path / "a file").touch()
    done = layerscope(*run, HOME=home, XDG_CACHE_HOME=home / ".cache", LAYERSCOPE_CACHE="")
    assert done.returncode == 0, done.stderr


@pytest.mark.rotating(1)
@pytest.mark.parametrize(
    ("limit", "size", "said"),
    [("RLIMIT_AS", 500_000_000, "ulimit -v"), ("RLIMIT_FSIZE", 48_000, "ulimit -f")],
)
def test_a_shortage_is_named_and_forgotten(run, tmp_path, limit, size, said):
    cache = {"LAYERSCOPE_CACHE": tmp_path / "cache"}
    done = python("-c", LIMITED.format(limit, size=size), *run, **cache)
    assert done.returncode == 0 or said in done.stderr, done.stderr
    assert "Install" not in done.stderr and "Traceback" not in done.stderr
    later = layerscope(*run, **cache)
    assert later.returncode == 0 and "crash" not in later.stderr, later.stderr


@pytest.mark.parametrize(
    ("batch", "said"), [("15000", "the limit is"), ("6000", "smaller batch"), ("2500", "memory")]
)
def test_a_batch_that_cannot_fit_is_refused(device, batch, said):
    arguments = "profile", "parking-mobilenet", "--batch", batch, "--device", device.key
    done = python("-c", LIMITED.format("RLIMIT_AS", size=5_000_000_000), *arguments)
    assert done.returncode in (2, 3) and said in done.stderr, done.stderr
    assert "smaller batch" in done.stderr, done.stderr


def test_a_forked_child_is_told_to_use_spawn_and_an_open_network_ends_quietly(run):
    code = """
import engine, os, sys
model = engine.load(sys.argv[2])
network = engine.compile(model, sys.argv[-1])
for attempt in lambda: network.run(network.input), lambda: engine.compile(model, sys.argv[-1]):
    if not os.fork():
        try:
            attempt()
        except engine.Error as error:
            print("spawn" in str(error))
        sys.exit()
    os.wait()
print(network.run(network.input)[0].shape)"""
    done = python("-W", "ignore::DeprecationWarning", "-c", code, *run)
    assert (done.stdout, done.stderr) == ("True\nTrue\n(1, 3, 224, 224)\n", "")
