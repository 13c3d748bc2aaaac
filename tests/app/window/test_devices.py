import json
import sys

import pytest
from PySide6.QtGui import QGuiApplication

from engine.devices import discover
from engine.errors import DeviceError
from engine.runtime.network import Network
from engine.storage import settings_folder
from tests.app.driving import banners, close, command, pick_value, press, results, settle, wait_for
from tests.app.window import files
from tests.engine.devices import standins


@pytest.fixture
def other(device):
    return next(
        (d for d in discover() if d.usable and d.platform != device.platform), None
    ) or pytest.skip("needs a second OpenCL driver")


@pytest.fixture
def red(tmp_path):
    return files.classifier(tmp_path), files.picture(tmp_path / "red.png", "red")


def described(*arguments, **keywords):
    process = standins.python("-m", "tests.app.window.describe", *arguments, **keywords)
    assert process.returncode == 0 and "Traceback" not in process.stderr, process.stderr
    return json.loads(process.stdout)


def test_with_no_display_the_headless_commands_are_named():
    process = standins.layerscope(DISPLAY="", WAYLAND_DISPLAY="", QT_QPA_PLATFORM="")
    assert process.returncode == 2
    assert "no display" in process.stderr and "layerscope --help" in process.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="it breaks one of Linux's libraries")
def test_a_library_that_qt_lacks_is_named(tmp_path):
    (tmp_path / "libEGL.so.1").write_bytes(b"")
    process = standins.layerscope(LD_LIBRARY_PATH=str(tmp_path))
    assert process.returncode == 2
    assert "libEGL.so.1" in process.stderr and "docs/install.md" in process.stderr


def test_with_no_driver_the_window_opens_on_the_doctor():
    shown = described(drivers=[])
    assert shown["device"] is None and shown["results"] == []
    assert "nstall" in shown["banners"]
    assert "No device works" in shown["doctor"] and "pocl-opencl-icd" in shown["doctor"]


def test_bad_drivers_are_named_while_a_good_one_works(tmp_path, red):
    bad = [standins.build(tmp_path, fault) for fault in ("abort", "hang", "builds-nothing")]
    standins.layerscope("devices", drivers=[standins.working()])  # Slow on a busy machine.
    shown = described(*red, drivers=[*bad, standins.working()], LAYERSCOPE_PROBE_SECONDS=2)
    assert shown["results"][0] == "red" and not shown["doctor"]
    for words in "libabort.so", "libhang.so", "cannot run networks":
        assert words in shown["banners"]


@pytest.mark.posix("pthread_create")
def test_after_a_crash_the_remembered_device_is_not_chosen(device, other, own_cache, red):
    (settings_folder() / "window.json").write_text(json.dumps({"device": device.key}))
    crash = f"""
import ctypes, time
from engine.devices import select
from engine.devices.discovery.crashes import in_use
with in_use(select({device.key!r})):
    libc = ctypes.CDLL(None)
    libc.pthread_create(ctypes.byref(ctypes.c_ulong()), None, libc.abort, None)
    time.sleep(60)
"""
    assert standins.python("-c", crash).returncode < 0
    shown = described(*red)
    assert "crashed" in shown["banners"] and shown["device"] != device.key
    assert shown["results"][0] == "red"


def test_an_absent_device_is_an_error_and_not_a_switch(start, device, red):
    window = start(*red, device="no-such-chip")
    assert "no-such-chip" in banners(window) and not results(window)
    pick_value(window.toolbar.device, device)
    settle(window)
    assert results(window)[0] == "red" and not banners(window)


def test_a_failed_run_leaves_the_window_usable_on_another_device(start, other, red, monkeypatch):
    window = start(*red)

    def refusing(run):
        def refuse(network, *arguments, **keywords):
            if network.device != other:
                raise DeviceError("OpenCL failed while running the network: CL_OUT_OF_RESOURCES.")
            return run(network, *arguments, **keywords)

        return refuse

    for method in "run", "run_images":
        monkeypatch.setattr(Network, method, refusing(getattr(Network, method)))
    monkeypatch.delenv("PYOPENCL_CTX", raising=False)
    command(window, "Run again").trigger()
    settle(window)
    assert "CL_OUT_OF_RESOURCES" in banners(window) and not results(window)
    pick_value(window.toolbar.device, other)
    settle(window)
    assert results(window)[0] == "red" and not banners(window)
    close(window)
    assert start(device=None).session.active.loaded.device == other


def test_a_failed_build_leads_to_its_log(start, red):
    window = start(*red, build_options="-Dfloat=nonsense")
    assert window.panels["Results"].panel.title.text() == "The model was not built"
    press(window, "Show the log")
    wait_for(lambda: "nonsense" in window.log.text.toPlainText())
    assert not window.log.visibleRegion().isEmpty()


def test_a_cancelled_build_can_be_taken_up_again(start, red):
    window = start(*red)
    window.session.workers.activity_changed.connect(
        cancel := lambda: window.session.workers.activity and window.session.cancel()
    )
    window.panels["Advice"].fuse.click()
    settle(window)
    window.session.workers.activity_changed.disconnect(cancel)
    assert window.session.active.variant is None
    press(window.panels["Results"], "Run again")
    settle(window)
    assert results(window)[0] == "red" and not window.session.active.variant.options.fuse


def test_the_device_page_is_searched_copied_and_measured(start, device, red, own_cache):
    window = start(*red)
    page = window.panels["Device"]
    page.search.setText(device.extensions[0].upper())
    page.table.copy_all()
    assert f"Extension\t{device.extensions[0]}" in QGuiApplication.clipboard().text()
    page.search.setText("GFLOP/s")
    assert page.table.model().rowCount() == 0
    page.measure.click()
    assert not page.measure.isEnabled()
    settle(window)
    assert page.table.model().rowCount() > 0


def test_the_doctor_can_be_copied_into_a_bug_report(start, device, red):
    window = start(*red)
    command(window, "OpenCL doctor").trigger()
    settle(window)
    window.panels["Doctor"].copy.click()
    assert device.name in QGuiApplication.clipboard().text()
