import json
import os
import shutil
import sys
from pathlib import Path

import psutil
import pytest

from engine.devices import facts, handle
from engine.devices.discovery.installed import Driver, installed
from engine.devices.discovery.probe import probe
from engine.devices.discovery.probe_cache import probe_installed
from engine.devices.status import errors
from engine.errors import Cancelled, DeviceError
from engine.progress import silent
from tests.engine.devices.standins import build, layerscope, loads, python, working

SEARCH_VARIABLES = ("OCL_ICD_VENDORS", "OCL_ICD_FILENAMES", "LAYERSCOPE_DRIVERS", "LD_PRELOAD")


@pytest.fixture
def only(monkeypatch, tmp_path):
    """Make these the installed drivers, for code that does not load them in this process."""
    monkeypatch.setenv("LAYERSCOPE_CACHE", str(tmp_path / "cache"))
    return lambda *paths: monkeypatch.setenv("LAYERSCOPE_DRIVERS", ":".join(map(str, paths)))


@pytest.fixture
def searching(monkeypatch):
    for name in SEARCH_VARIABLES:
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr("engine.devices.discovery.installed.cpu_extra", lambda: [])


def test_bad_drivers_are_named_and_the_good_one_still_works(tmp_path):
    bad = [
        build(tmp_path, fault) for fault in ("abort", "builds-nothing", "abort-in-build", "hang")
    ]
    done = layerscope("devices", "--json", drivers=[*bad, working()])
    assert done.returncode == 0, done.stderr
    unbuilt, *good, aborted = json.loads(done.stdout)
    assert "CL_BUILD_PROGRAM_FAILURE" in unbuilt["problem"]
    assert "unknown target CPU" in unbuilt["log"]
    assert "SIGABRT) while running the self-test" in aborted["problem"]
    assert not unbuilt["usable"] and not aborted["usable"]
    assert good[0]["usable"] and good[0]["problem"] is None
    assert "libabort.so crashed (SIGABRT) while being loaded" in done.stderr
    assert "libhang.so hung" in done.stderr
    assert f"Using {good[0]['name']}" in done.stderr


def test_a_driver_that_hangs_is_left_out_and_not_waited_for_again(tmp_path):
    hang = build(tmp_path, "hang")
    for _ in range(2):
        done = layerscope("devices", "--json", drivers=[hang], LAYERSCOPE_PROBE_SECONDS=1)
        assert (done.returncode, json.loads(done.stdout)) == (3, [])
        assert "libhang.so hung" in done.stderr
    assert loads(hang) == 1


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
    library = build(tmp_path, "old")
    assert "older than" in layerscope("devices", drivers=[library]).stdout
    Path(f"{library}.loads.abort").touch()
    assert layerscope("devices", drivers=[library]).returncode < 0
    assert "libold.so crashed" in layerscope("devices", drivers=[library]).stderr


def test_discovery_leaves_the_environment_as_it_was(tmp_path):
    code = (
        "import os, engine.devices as d; assert d.discover();"
        "print(os.environ['OCL_ICD_VENDORS'], os.environ.get('OCL_ICD_FILENAMES'))"
    )
    done = python("-c", code, drivers=[working()], OCL_ICD_VENDORS=tmp_path, OCL_ICD_FILENAMES="")
    assert done.stdout.split() == [str(tmp_path), "None"], done.stderr


def test_a_program_that_started_the_loader_itself_still_gets_tested_devices(tmp_path):
    (tmp_path / "a.icd").write_text(str(build(tmp_path, "builds-nothing")))
    code = (
        "import pyopencl, engine.devices as d; pyopencl.get_platforms();"
        "print([x.problem for x in d.discover() if 'Stand-in' in x.name])"
    )
    done = python("-c", code, drivers=[build(tmp_path, "no-device")], OCL_ICD_VENDORS=tmp_path)
    assert "CL_BUILD_PROGRAM_FAILURE" in done.stdout, done.stderr


@pytest.mark.skipif(not shutil.which("oclgrind"), reason="Oclgrind is not installed")
def test_oclgrind_is_the_one_device_and_has_the_limits_that_it_was_given():
    code = "import os, sys; os.execvp('oclgrind', ['oclgrind', *sys.argv[1:]])"
    command = ("--max-wgsize", "1", sys.executable, "-m", "app", "devices", "--json")
    (device,) = json.loads(python("-c", code, *command).stdout)
    assert (device["platform"], device["usable"], device["max_work_group"]) == ("Oclgrind", True, 1)


def test_a_verdict_is_kept_until_the_driver_changes(tmp_path, only):
    only(library := build(tmp_path, "abort"))
    first = probe_installed(silent)
    assert "kernel module version mismatch" in first[0].output
    assert probe_installed(silent) == first and loads(library) == 1
    build(tmp_path, "old").replace(library)
    assert not probe_installed(silent)[0].failure


@pytest.mark.parametrize("damage", ["", "[]", '{"probe": {"devices": [3]}}'])
def test_a_damaged_verdict_is_made_again(tmp_path, only, damage):
    only(build(tmp_path, "old"))
    first = probe_installed(silent)
    (file,) = (tmp_path / "cache/drivers").iterdir()
    file.write_text(damage)
    assert probe_installed(silent) == first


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
    children = psutil.Process().children()  # A zombie's command line comes as None.
    return [c for c in children if str(library) in (c.as_dict(["cmdline"])["cmdline"] or ())]


def test_a_probe_that_is_killed_blames_no_driver(tmp_path):
    hang = build(tmp_path, "hang")

    def kill_it(message, share):
        if os.path.exists(f"{hang}.loads"):
            for child in _children_in(hang):
                child.kill()

    (found,) = probe([Driver(str(hang), "a test")], kill_it)
    assert "SIGKILL" in found.failure and not found.conclusive


def test_cancelling_a_probe_leaves_no_child(tmp_path):
    hang = build(tmp_path, "hang")

    def cancel(message, share):
        if os.path.exists(f"{hang}.loads"):
            raise Cancelled

    with pytest.raises(Cancelled):
        probe([Driver(str(hang), "a test")], cancel)
    assert not _children_in(hang)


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


def test_importing_opencv_does_not_count_as_a_change_of_environment():
    code = (
        "from engine.devices.discovery.installed import variables as v; a = v(); import cv2; "
        "print(a == v())"
    )
    assert python("-c", code).stdout.strip() == "True"


def test_facts_are_those_of_the_driver(device):
    rows = facts(device)
    assert rows["Driver version"] == handle(device).driver_version.strip()
    assert rows["Largest work-group"] == str(handle(device).max_work_group_size)
    assert rows["Self-test"] == "Passed"


def test_an_opencl_error_is_told_by_name(device):
    import pyopencl as cl

    context = cl.Context([handle(device)])
    expected = r"while making room: clCreateBuffer gave CL_INVALID_BUFFER_SIZE \(-61\)"
    with pytest.raises(DeviceError, match=expected), errors("making room"):
        cl.Buffer(context, cl.mem_flags.READ_WRITE, 0)
