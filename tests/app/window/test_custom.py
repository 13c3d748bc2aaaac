"""Custom kernels and two devices, as a user meets them."""

import numpy as np
import pytest
from PySide6.QtWidgets import QDialog, QPlainTextEdit

from engine.examples import EXAMPLES
from engine.vision.inputs.images import read_image
from tests.app.driving import banners, close, command, drop, pick, press, results, settle
from tests.engine.runtime.custom_files import HEAD, custom, other_driver, write

PHOTO = EXAMPLES["shapes"].samples[0]
INVERT = f"kernel void k({HEAD}) {{ y[get_global_id(0)] = 1 - x[get_global_id(0)]; }}"
ASKS = "runs OpenCL code of its own: own.cl"


@pytest.fixture
def definition(tmp_path):
    return write(tmp_path, custom('kernel = "k"'), code=INVERT)


def allow(window):
    press(window, "Run it")
    settle(window)


def middle_of_the_canvas(window):
    image = window.image.canvas.grab().toImage()
    return np.array(image.pixelColor(image.rect().center()).getRgb()[:3])


def test_it_asks_first_remembers_and_asks_again_after_a_change(start, definition):
    window = start(definition, PHOTO)
    assert ASKS in banners(window) and window.session.active.variant is None
    press(window, "Read it")
    box = window.findChild(QDialog)
    assert INVERT in box.findChild(QPlainTextEdit).toPlainText()
    press(box, "Not now")
    command(window, "Run again").trigger()
    settle(window)
    assert ASKS in banners(window) and window.session.active.variant is None
    allow(window)
    assert window.session.viewer.answer and ASKS not in banners(window)
    close(window)

    window = start(definition, PHOTO)
    assert window.session.viewer.answer and ASKS not in banners(window)
    definition.with_name("own.cl").write_text(INVERT.replace("1 -", "2 -"))
    command(window, "Reload").trigger()
    settle(window)
    assert ASKS in banners(window) and window.session.active.variant is None


def test_the_output_is_shown_profiled_and_saved(start, definition, answer_dialog, tmp_path):
    window = start(definition, PHOTO)
    allow(window)
    window.image.divide.setValue(0)
    filtered = middle_of_the_canvas(window)
    window.image.divide.setValue(100)
    assert np.abs(filtered + middle_of_the_canvas(window) - 255).max() <= 3
    (step,) = window.session.profiles.current.profile.layers
    assert (step.kind, step.shape[2:]) == ("custom", read_image(PHOTO).shape[:2])

    answer_dialog(tmp_path / "out.png")
    command(window, "Mask, depth or filtered image").trigger()
    answer_dialog(tmp_path)
    command(window, "Save kernel binaries").trigger()
    settle(window)
    assert (read_image(tmp_path / "out.png") == 255 - read_image(PHOTO)).all()
    drop(window, write(tmp_path, custom('kernel = "k"', 'binary = "own.clbin"'), name="built"))
    settle(window)
    allow(window)
    assert (
        window.session.viewer.answer.prediction.images()["filtered"] == 255 - read_image(PHOTO)
    ).all()


def test_a_build_error_is_shown(start, tmp_path):
    window = start(write(tmp_path, custom('kernel = "k"'), code=f"\n{INVERT} oops"), PHOTO)
    allow(window)
    assert "own.cl:2" in banners(window)


def test_a_split_is_picked_and_ends_with_its_model(window, device):
    second, before = other_driver(device), sorted(results(window))
    pickers = window.panels["Device"].split
    pick(pickers.device, second.label)
    pick(pickers.layer, "neck.0")
    settle(window)
    assert sorted(results(window)) == before and second.name in window.status.device.text()
    steps = window.session.profiles.current.steps.only("Step", "Device")
    assert dict(steps.rows)["neck.0"] == second.label
    window.session.models.open("edges")
    settle(window)
    assert window.session.active.options.split is None and pickers.layer.value == ""


def test_a_kernel_that_crashes_is_named_and_loses_its_trust(start, tmp_path, device):
    if device.kind != "cpu":
        pytest.skip("it could freeze a display")
    path = write(
        tmp_path, custom('kernel = "k"'), code=f"kernel void k({HEAD}) {{ y[1L << 45] = 1; }}"
    )
    window = start(path, PHOTO)
    allow(window)
    assert "'k' in own.cl" in banners(window)
    window.session.models.open("shapes")
    settle(window)
    assert results(window)
    close(window)
    assert ASKS in banners(start(path, PHOTO))
