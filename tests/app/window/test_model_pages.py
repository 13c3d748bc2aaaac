import numpy as np
import pytest
from PIL import Image
from PySide6.QtGui import QGuiApplication

import engine
from engine.colours import class_colour
from tests.app.driving import banners, close, command, drop, pick, press, results, settle, type_into
from tests.app.window import files


@pytest.fixture
def colours(start, tmp_path):
    window = start(files.classifier(tmp_path), files.picture(tmp_path / "red.png", "red"))
    window.reveal("Model")
    return window


@pytest.fixture
def segmenting(start, tmp_path):
    image = Image.new("RGB", (80, 40))
    image.paste(files.COLOURS["green"], (0, 0, 40, 40))
    image.save(tmp_path / "half.png")
    return start(files.segmenter(tmp_path / "segmenter.onnx"), tmp_path / "half.png")


def test_settings_apply_and_the_page_shows_what_the_network_receives(colours):
    page = colours.panels["Model"]
    pick(page.pickers["channels"], "bgr")
    assert results(colours) == []
    settle(colours)
    assert results(colours)[0] == "blue"
    type_into(page.fields["mean"], "0, -2, 0")
    pick(page.pickers["resize"], "letterbox")
    settle(colours)
    assert results(colours)[0] == "green"
    seen = page.received.grab().toImage()
    assert seen.pixelColor(50, 3).getRgb()[:3] == (114, 114, 114)
    assert seen.pixelColor(50, 58).getRgb()[:3] == files.COLOURS["red"]
    assert "channels, mean, resize" in page.notes.text()
    page.reset.trigger()
    settle(colours)
    assert results(colours)[0] == "red"


@pytest.mark.parametrize(
    ("key", "text"), [("std", "0"), ("mean", "1, 2"), ("scale", "half"), ("size", "big")]
)
def test_a_bad_setting_is_refused_by_name(colours, key, text):
    field = colours.panels["Model"].fields[key]
    before = field.text()
    type_into(field, text)
    settle(colours)
    assert key in banners(colours)
    assert field.text() == before
    assert results(colours)[0] == "red"


def test_saved_settings_open_again(colours, tmp_path, answer_dialog):
    pick(colours.panels["Model"].pickers["channels"], "bgr")
    answer_dialog(tmp_path / "saved")
    command(colours, "Save as definition").trigger()
    assert engine.load(tmp_path / "saved.toml").preprocessing.channels == "bgr"


def test_the_model_and_its_settings_are_remembered(colours, start, tmp_path):
    pick(colours.panels["Model"].pickers["channels"], "bgr")
    close(colours)
    window = start(tmp_path / "red.png")
    assert results(window)[0] == "blue"
    pick(window.toolbar.model, "shapes")
    settle(window)
    pick(window.toolbar.model, "colours.toml")
    settle(window)
    assert results(window)[0] == "blue"


def test_remembered_settings_that_no_longer_work_have_a_way_out(colours, start, tmp_path):
    (labels := tmp_path / "elsewhere" / "l.names").parent.mkdir()
    labels.write_text("a\nb\nc\n")
    drop(colours, labels)
    settle(colours)
    close(colours)
    labels.unlink()
    window = start(tmp_path / "red.png")
    assert "colours.toml did not open again" in banners(window)
    drop(window, tmp_path / "colours.toml")
    settle(window)
    press(window, "Open with its own settings")
    settle(window)
    assert results(window)[0] == "red"


def test_an_assumed_size_is_said_and_can_be_changed(segmenting):
    page = segmenting.panels["Model"]
    assert "assumed" in banners(segmenting) and "assumed" in page.warnings.text()
    type_into(page.fields["size"], "32x16")
    settle(segmenting)
    assert segmenting.panels["Outputs"].output.currentText() == "mask  (1x4x16x32)"
    assert "input size" not in banners(segmenting) + page.warnings.text()


def test_an_output_is_copied_and_saved_with_every_digit(colours, tmp_path, answer_dialog):
    page, (output,) = colours.panels["Outputs"], colours.session.viewer.answer.outputs.values()
    assert output[0] == pytest.approx(np.array(files.COLOURS["red"]) * 10 / 255, rel=1e-4)
    page.table.copy_all()
    assert np.array_equal(np.float32(QGuiApplication.clipboard().text().split()), output[0])
    page.table.selectRow(1)
    page.table.copy()
    assert np.float32(QGuiApplication.clipboard().text()) == output[0, 1]
    answer_dialog(tmp_path / "out.npy")
    page.save.trigger()
    settle(colours)
    assert np.array_equal(np.load(tmp_path / "out.npy"), output)


def test_an_image_shaped_output_is_a_picture_or_a_mask(segmenting):
    page, viewer = segmenting.panels["Outputs"], segmenting.session.viewer
    segmenting.reveal("Outputs")
    pick(page.mode, "Mask")
    settle(segmenting)
    assert tuple(viewer.overlay[100, 10, :3]) == class_colour(2)
    assert viewer.overlay[100, -10, 3] == 0
    assert segmenting.image.canvas.overlay[1].getRect() == pytest.approx((0, 0, 80, 40))
    pick(page.mode, "Image")
    pick(page.channel, "Channel 2")
    settle(segmenting)
    assert segmenting.image.canvas.overlay is None
    seen, middle = page.canvas.grab().toImage(), page.canvas.rect().center()
    assert [seen.pixelColor(middle.x() + dx, middle.y()).value() for dx in (-30, 30)] == [255, 0]


def test_a_heads_reading_can_be_stated_and_left_to_the_evidence_again(window):
    page, before = window.panels["Model"], results(window)
    pickers = page.head_settings.pickers
    window.reveal("Model")
    assert [key for key, picker in pickers.items() if picker.isVisible()] == ["nms"]
    pick(pickers["nms"], "None")
    type_into(page.fields["white_level"], "4095")
    settle(window)
    model = window.session.models.model
    assert (model.head.nms, model.preprocessing.white_level) == ("none", 4095)
    pick(pickers["nms"], "Automatic")
    settle(window)
    assert results(window) == before and page.notes.text().endswith("Set by you: white level.")
