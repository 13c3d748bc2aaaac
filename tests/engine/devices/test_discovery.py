import json
import os
import re
import shutil
import sys
from pathlib import Path

import psutil
import pytest

from engine.devices.discovery.installed import Library, installed
from engine.devices.discovery.probe import probe
from engine.devices.discovery.probe_cache import probe_installed
from engine.errors import Cancelled
from engine.progress import silent
from tests.engine.devices.standins import build, layerscope, loads, python, working

SEARCH_VARIABLES = ("OCL_ICD_VENDORS", "OCL_ICD_FILENAMES", "LAYERSCOPE_DRIVERS", "LD_PRELOAD")


@pytest.fixture
def only(monkeypatch, tmp_path):
    """Make these the installed drivers, for code that does not load them in this process."""
    monkeypatch.setenv("LAYERSCOPE_CACHE", str(tmp_path / "cache"))
    return lambda *paths: monkeypatch.setenv("LAYERSCOPE_DRIVERS", os.pathsep.join(map(str, paths)))


@pytest.fixture
def searching(monkeypatch):
    for name in SEARCH_VARIABLES:
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr("engine.devices.discovery.installed.cpu_extra", lambda: [])


def test_bad_drivers_are_named_and_the_good_one_still_works(tmp_path):
    faults = "abort", "builds-nothing", "abort-in-build", "lacks-a-function", "short-answer"
    bad = [build(tmp_path, fault) for fault in faults]
    done = layerscope("devices", "--json", drivers=[*bad, working()])
    assert done.returncode == 0, done.stderr
    unbuilt, *good, aborted = json.loads(done.stdout)
    assert "CL_BUILD_PROGRAM_FAILURE" in unbuilt["problem"]
    assert "unknown target CPU" in unbuilt["log"]
    assert "SIGABRT) while running the self-test" in aborted["problem"]
    assert not unbuilt["usable"] and not aborted["usable"]
    assert good[0]["usable"] and good[0]["problem"] is None
    assert "libabort.so crashed (SIGABRT) while being loaded" in done.stderr
    assert "function.so raised an error (The OpenCL driver lacks clGetDeviceInfo)" in done.stderr
    assert re.search(r"answer.so raised an error \(struct.error.* listing its devices", done.stderr)
    assert f"Using {good[0]['name']}" in done.stderr


def test_a_platform_that_raises_does_not_hide_the_others_of_its_loader(tmp_path):
    done = layerscope("devices", "--json", drivers=[build(tmp_path, "bad-first-platform")])
    assert {device["name"] for device in json.loads(done.stdout)} == {
        "Stand-in device",
        "Unknown device",
    }
    assert re.search("Stand-in platform is left out.*lacks clGetDeviceIDs", done.stderr)


def test_a_driver_that_loads_does_not_share_the_agents_input(tmp_path):
    """On Windows it would wait behind the agent's own read. Here it would steal a request."""
    (found,) = probe([Library(str(build(tmp_path, "reads-input")), "a test")], silent)
    assert not found.failure and found.devices[0].name == "Stand-in device"


def test_a_hang_is_waited_for_again_only_with_another_time_limit(tmp_path, only, monkeypatch):
    only(hang := build(tmp_path, "hang"))
    for seconds in "0.3", "0.3", "0.4":
        monkeypatch.setenv("LAYERSCOPE_PROBE_SECONDS", seconds)
        assert probe_installed(silent)[0].hung
    assert loads(hang) == 2


def test_no_driver_says_what_to_install():
    done = layerscope("devices", drivers=[])
    assert done.returncode == 3
    assert "Install your GPU's OpenCL driver" in done.stderr
    assert "Traceback" not in done.stderr


def test_a_driver_named_twice_appears_once_and_twins_twice(tmp_path):
    twins = build(tmp_path, "twins")
    done = layerscope("devices", "--json", drivers=[twins, twins.name], LD_LIBRARY_PATH=tmp_path)
    assert [(device["id"], device["key"]) for device in json.loads(done.stdout)] == [
        ("0:0", "Stand-in platform/Stand-in device"),
        ("0:1", "Stand-in platform/Stand-in device #2"),
    ]


def test_a_crash_in_a_driver_that_had_passed_gets_it_probed_again(tmp_path, empty_cache):
    """The stand-in is taken to have passed, so that a command loads it into its own process."""
    library = build(tmp_path, "builds-nothing")
    code = (
        "from engine.devices.discovery import inventory, probe_cache as cache;"
        "from dataclasses import replace; (found,) = inventory.inventory().probes;"
        "cache._save(replace(found, devices=(replace(found.devices[0], problem=None),)))"
    )
    python("-c", code, drivers=[library])
    Path(f"{library}.loads.abort").touch()
    assert layerscope("devices", "--measure", drivers=[library]).returncode < 0
    assert "libbuilds-nothing.so crashed" in layerscope("devices", drivers=[library]).stderr


def test_discovery_leaves_the_environment_as_it_was(tmp_path):
    code = (
        "import os, engine.devices as d; assert d.discover();"
        "print(os.environ['OCL_ICD_VENDORS'], os.environ.get('OCL_ICD_FILENAMES'))"
    )
    done = python("-c", code, drivers=[working()], OCL_ICD_VENDORS=tmp_path, OCL_ICD_FILENAMES="")
    assert done.stdout.split() == [str(tmp_path)], done.stderr


@pytest.mark.skipif(not shutil.which("oclgrind"), reason="Oclgrind is not installed")
def test_oclgrind_is_the_one_device_and_has_the_limits_that_it_was_given():
    code = "import os, sys; os.execvp('oclgrind', ['oclgrind', *sys.argv[1:]])"
    command = ("--max-wgsize", "1", sys.executable, "-m", "app", "devices", "--json")
    (device,) = json.loads(python("-c", code, *command).stdout)
    assert (device["platform"], device["usable"], device["max_work_group"]) == ("Oclgrind", True, 1)


@pytest.fixture
def probes(monkeypatch):
    """The libraries that were really tried."""
    tried = []

    def counting(drivers, progress):
        tried.extend(drivers)
        return probe(drivers, progress)

    monkeypatch.setattr("engine.devices.discovery.probe_cache.probe", counting)
    return tried


@pytest.mark.posix("the libraries that a driver loads")
def test_a_pass_is_kept_until_the_driver_changes(only, probes, monkeypatch):
    only(working())
    first = probe_installed(silent)
    assert first[0].passed and probe_installed(silent) == first and len(probes) == 1
    status = os.stat

    def updated(path, **keywords):
        return status(__file__ if str(path) == first[0].files[0] else path, **keywords)

    monkeypatch.setattr(os, "stat", updated)
    assert probe_installed(silent)[0].passed and len(probes) == 2


def test_a_crash_is_not_kept_since_it_may_have_had_a_passing_cause(tmp_path, only):
    only(library := build(tmp_path, "abort"))
    assert probe_installed(silent) == probe_installed(silent) and loads(library) == 2


@pytest.mark.parametrize("damage", ["", "[]", '{"probe": {"devices": [3]}}'])
def test_a_damaged_verdict_is_made_again(tmp_path, only, monkeypatch, damage):
    only(build(tmp_path, "hang"))
    monkeypatch.setenv("LAYERSCOPE_PROBE_SECONDS", "0.3")
    first = probe_installed(silent)
    (file,) = (tmp_path / "cache/drivers").iterdir()
    file.write_text(damage)
    assert probe_installed(silent)[0].hung and first[0].hung and file.read_text() != damage


def test_a_driver_that_aborts_leaves_no_temporary_file(tmp_path):
    (temporary := tmp_path / "temporary").mkdir()
    drivers = [build(tmp_path, "abort")]
    done = layerscope("doctor", drivers=drivers, TMPDIR=temporary, LAYERSCOPE_CACHE=tmp_path)
    assert "crashed" in done.stdout and list(temporary.iterdir()) == []


def test_an_unwritable_cache_is_passed_over(tmp_path):
    (tmp_path / "file").touch()
    done = layerscope("devices", drivers=[working()], LAYERSCOPE_CACHE=tmp_path / "file")
    assert done.returncode == 0, done.stderr


def test_a_busy_device_is_not_remembered_as_broken(tmp_path, only):
    only(library := build(tmp_path, "busy"))
    assert "CL_DEVICE_NOT_AVAILABLE" in probe_installed(silent)[0].devices[0].problem
    before = loads(library)
    probe_installed(silent)
    assert loads(library) > before


def _children_in(library):
    maps = {c: c.as_dict(["memory_maps"])["memory_maps"] for c in psutil.Process().children()}
    return [child for child, parts in maps.items() if str(library) in {p.path for p in parts or ()}]


def test_a_probe_that_is_killed_blames_no_driver(tmp_path):
    hang = build(tmp_path, "hang")

    def kill_it(message, share):
        if os.path.exists(f"{hang}.loads"):
            for child in _children_in(hang):
                child.kill()

    (found,) = probe([Library(str(hang), "a test")], kill_it)
    assert "was killed (SIGKILL)" in found.failure and not found.hung


def test_cancelling_a_probe_leaves_no_child(tmp_path):
    hang = build(tmp_path, "hang")

    def cancel(message, share):
        if os.path.exists(f"{hang}.loads"):
            raise Cancelled

    with pytest.raises(Cancelled):
        probe([Library(str(hang), "a test")], cancel)
    assert not _children_in(hang)


@pytest.mark.posix("ICD files")
def test_drivers_are_found_by_the_rules_of_the_loader(tmp_path, monkeypatch, searching):
    (tmp_path / "a.icd").write_bytes(b"\xef\xbb\xbflibnvidia-opencl.so.1 \r\n")
    (tmp_path / "b.icd").write_text(f"{tmp_path}/link.so")
    (tmp_path / "empty.icd").touch()
    (tmp_path / "notes.txt").write_text("libother.so")
    (tmp_path / "link.so").symlink_to("real.so")

    def libraries(vendors):
        monkeypatch.setenv("OCL_ICD_VENDORS", str(vendors))
        return [driver.library for driver in installed()]

    assert libraries(tmp_path / "a.icd") == ["libnvidia-opencl.so.1"]
    assert libraries("libdirect.so") == ["libdirect.so"]
    monkeypatch.setenv("OCL_ICD_FILENAMES", f"{tmp_path}/real.so:libmore.so")
    assert libraries(tmp_path) == ["libnvidia-opencl.so.1", f"{tmp_path}/link.so", "libmore.so"]


def test_a_driver_inside_pyopencls_wheel_is_found(tmp_path, monkeypatch, searching):
    (libraries := tmp_path / "pyopencl" / ".libs").mkdir(parents=True)
    (tmp_path / "pyopencl" / "__init__.py").touch()
    (libraries / "pocl.icd").write_text("libpocl-1234.so")
    monkeypatch.delitem(sys.modules, "pyopencl", raising=False)
    monkeypatch.syspath_prepend(tmp_path)
    assert installed()[-1].library == str(libraries / "libpocl-1234.so")


def test_importing_opencv_does_not_count_as_a_change_of_environment():
    code = (
        "from engine.devices.discovery.installed import variables as v; a = v(); import cv2; "
        "print(a == v())"
    )
    assert python("-c", code).stdout.strip() == "True"
