"""Options and fixtures for every test, and an environment that spares the user's own files."""

import os
import shutil
import signal
import sys
import tempfile
from contextlib import suppress
from functools import partial
from pathlib import Path

import pytest

from tests import rotation

ROOT = Path(__file__).parents[1]
SHARED_DATA = ROOT.parent / "shared" / "data"
KEPT = ROOT / ".pytest_cache" / "kept"
KEPT_FOLDERS = ("downloads", "drivers", "programs")
"""The parts of the cache that are slow to fill and change no result, so they outlive a run."""


def pytest_addoption(parser):
    parser.addoption("--device", help="the device under test, named as for `layerscope --device`")
    parser.addoption("--exhaustive", action="store_true", help="run every case, not a sample")
    parser.addoption("--rotation", default="", help="any text, which seeds the choice of samples")
    parser.addoption(
        "--each-kernel-once",
        action="store_true",
        help="of the kernel tests, skip each case whose kernels an earlier case has run",
    )


def pytest_report_header(config):
    return f"rotation: '{config.getoption('--rotation')}'"


def pytest_collection_modifyitems(config, items):
    if not (config.getoption("--exhaustive") or config.getoption("--each-kernel-once")):
        rotation.skip_cases_out_of_turn(items)


def pytest_configure(config):
    config.addinivalue_line("markers", "rotating(count): run so many of the test's cases")
    config.addinivalue_line("markers", "posix(reason): skip the test on Windows")
    # A shell starts a background job with SIGINT ignored, which the tests' programs would inherit.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    os.environ[rotation.VARIABLE] = config.getoption("--rotation")
    if hasattr(config, "workerinput"):  # A worker of pytest-xdist inherits the environment.
        from engine.devices.opencl import building

        building.MAX_BUILDERS = 1  # The other cores are busy, and agents are slow to start.
        return
    scratch = tempfile.TemporaryDirectory(prefix="layerscope-tests-", ignore_cleanup_errors=True)
    config.add_cleanup(scratch.cleanup)
    cache = Path(scratch.name, "cache")
    cache.mkdir()
    for name in KEPT_FOLDERS:
        (KEPT / name).mkdir(parents=True, exist_ok=True)
        config.add_cleanup(partial(_keep_new_files, cache / name))
        _share(cache / name)
    os.environ.update(
        LAYERSCOPE_CACHE=str(cache),
        LAYERSCOPE_PERSISTENT_CORES="3",  # On two cores, a second build would double many tests.
        LAYERSCOPE_SETTINGS=str(Path(scratch.name, "settings")),
        XDG_CONFIG_HOME=str(Path(scratch.name, "config")),
        XDG_CACHE_HOME=str(KEPT),  # Drivers and Hugging Face have caches of their own.
        QT_QPA_PLATFORM="offscreen",
    )


def _share(folder):
    """Make a folder stand for the kept one of its name. On Windows, a link needs a privilege."""
    if sys.platform == "win32":
        shutil.copytree(KEPT / folder.name, folder, copy_function=_link_or_copy)
    else:
        folder.symlink_to(KEPT / folder.name, target_is_directory=True)


def _keep_new_files(folder):
    if sys.platform == "win32":
        with suppress(OSError):
            shutil.copytree(
                folder, KEPT / folder.name, copy_function=_link_or_copy, dirs_exist_ok=True
            )


def _link_or_copy(source, target):
    if not os.path.exists(target):
        try:
            os.link(source, target)
        except OSError:  # They are on different drives.
            shutil.copy(source, target)


@pytest.fixture(autouse=sys.platform == "win32")
def _skip_at_posix_calls(monkeypatch):
    """Skip a test when it makes a symbolic link or a named pipe."""

    def skip(*arguments, **keywords):
        if not any(str(each).endswith("current") for each in arguments):  # pytest's own links.
            pytest.skip("POSIX only: links and named pipes")

    for name in "symlink", "mkfifo":
        monkeypatch.setattr(os, name, skip, raising=False)


def pytest_runtest_setup(item):
    for mark in item.iter_markers("posix"):
        if sys.platform == "win32":
            pytest.skip(f"POSIX only: {mark.args[0]}")


def pytest_sessionstart(session):
    """Load Intel's runtime first. After OpenVINO, it runs in an agent, out of the tests' reach."""
    from engine import Error, devices

    with suppress(Error):  # A test that needs the device says why there is none.
        device = devices.select(session.config.getoption("--device"))
        if device.platform == devices.INTEL:
            with devices.opened(device):
                pass


@pytest.fixture(autouse=True)
def _fresh_settings(monkeypatch, tmp_path_factory):
    monkeypatch.setenv("LAYERSCOPE_SETTINGS", str(tmp_path_factory.mktemp("settings")))


@pytest.fixture
def empty_cache(monkeypatch, tmp_path_factory):
    """A cache of the test's own, for a test that damages the cache or needs a cold start."""
    folder = tmp_path_factory.mktemp("cache")
    _share(folder / "drivers")
    monkeypatch.setenv("LAYERSCOPE_CACHE", str(folder))
    return folder


@pytest.fixture
def own_cache(empty_cache):
    """A cache with no tuning, peaks or checks of other tests, but with their built programs."""
    _share(empty_cache / "programs")
    yield empty_cache
    _keep_new_files(empty_cache / "programs")


@pytest.fixture(scope="session")
def exhaustive(request):
    """Whether a suite should run all of its cases rather than a seeded sample."""
    return request.config.getoption("--exhaustive")


@pytest.fixture(scope="session")
def shared():
    """Find a file of the third-party test data, which lies beside the checkout if at all."""

    def find(name):
        path = SHARED_DATA / name
        if not path.exists():
            stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
            stop(f"../shared/data/{name} is absent")
        return path

    return find


@pytest.fixture(scope="session")
def device(request):
    """The device under test: the one that `--device` or PYOPENCL_CTX names, or the best."""
    from engine.devices import select

    return select(request.config.getoption("--device"))


@pytest.fixture
def board(device, monkeypatch, tmp_path_factory):
    """A server that the host `board` names, with the driver under test and no cached weights."""
    from tests.boards import serving

    if sys.platform == "win32":
        pytest.skip("POSIX only: sshd. tests/windows has a board behind a stand-in for ssh.")
    folder = tmp_path_factory.mktemp("board")
    (folder / "cache").mkdir()
    for name in "drivers", "programs":
        (folder / "cache" / name).symlink_to(KEPT / name, target_is_directory=True)
    with serving(folder, monkeypatch, device.library) as server:
        yield server
