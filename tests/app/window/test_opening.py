import itertools
import json

import numpy as np
import pytest
from PySide6.QtCore import QUrl
from PySide6.QtGui import QColor, QGuiApplication, QImage
from PySide6.QtWidgets import QPlainTextEdit

from engine.examples import EXAMPLES, Example
from tests.app.driving import banners, command, drop, pick, press, results, settle, wait_for
from tests.app.window import files


def test_a_first_start_shows_shapes_running_beside_the_examples(window):
    assert window.windowTitle() == "shapes \N{EN DASH} Layerscope"
    assert set(results(window)) == {"circle", "square", "triangle", "star"}
    assert len(window.image.canvas.painting.outlines) == len(results(window))
    assert not window.session.gallery.waiting
    offered = [name for name, card in window.welcome.cards.items() if card.isVisible()]
    assert offered == [name for name, each in EXAMPLES.items() if each.status != "needs-weights"]
    assert not banners(window)


def test_a_photo_on_the_demo_brings_real_models_in_one_click(start, shared, monkeypatch):
    fetched, folder = shared("darknet/yolo-fastest"), Example.folder.fget
    monkeypatch.setattr(
        Example, "folder", property(lambda e: fetched if e.name == "yolo-fastest" else folder(e))
    )
    window = start()
    drop(window, shared("photos/dog.jpg"))
    settle(window)
    assert [source.path for source in window.session.gallery.entries] == [shared("photos/dog.jpg")]
    assert not window.welcome.isVisible()
    assert list(window.session.notices.posted["offer"].offers) == [
        "Classify with ResNet-18",
        "Detect with Yolo-Fastest",
    ]
    press(window, "Detect with Yolo-Fastest")
    settle(window)
    expected = json.loads(shared("expected.json").read_text())["darknet/yolo-fastest"]["dog.jpg"]
    for found, wanted in zip(window.session.viewer.findings[:3], expected[:3], strict=True):
        assert found.label == wanted["label"]
        assert found.score == pytest.approx(wanted["score"], abs=0.01)
        assert found.box == pytest.approx(wanted["box"], abs=2)
    assert not banners(window)


@pytest.mark.rotating(2)
@pytest.mark.parametrize("order", list(itertools.permutations(["model", "weights", "labels"])))
@pytest.mark.parametrize("patient", [True, False])
def test_files_come_in_any_order(window, tmp_path, order, patient):
    parts = {
        "model": files.definition(tmp_path / "a" / "net.toml", labelled=False),
        "weights": files.weights(tmp_path / "b" / "trained.bin"),
        "labels": tmp_path / "Größe 测试.names",
    }
    parts["labels"].write_text("rot\ngrün\nblau\n", "utf-8")
    first, *rest = (parts[name] for name in order)
    for path in first, files.picture(tmp_path / "p.png", "green"), *rest:
        assert drop(window, path)
        if patient:
            settle(window)
    settle(window)
    assert results(window)[0] == "grün"
    assert not banners(window)


def test_the_command_line_takes_files_and_flags(start, tmp_path):
    red, model = files.picture(tmp_path / "red.png", "red"), files.classifier(tmp_path)
    window = start(red, model, channels="bgr", mean=None, fuse=False)
    assert results(window)[0] == "blue"
    assert not window.panels["Advice"].fuse.isChecked()


def test_drops_land_on_every_panel(window, tmp_path):
    places = [*window.panels.values(), window.toolbar, window.status, window.welcome]
    for n, place in enumerate(places):
        window.reveal(
            next(
                (name for name, p in window.panels.items() if p is place and name != "Doctor"),
                "Log",
            )
        )
        assert drop(window, files.picture(tmp_path / f"{n}.png", "red"), onto=place)
    settle(window)
    assert len(window.session.gallery.entries) == len(places)


def test_dialogs_open_files_and_folders(window, tmp_path, answer_dialog):
    answer_dialog(files.classifier(tmp_path))
    pick(window.toolbar.model, "Open a model")
    answer_dialog(files.pictures(tmp_path / "day" / "morning", 3)[0].parents[1])
    command(window, "Open folder").trigger()
    settle(window)
    assert window.toolbar.model.currentText() == "colours.toml"
    assert window.panels["Images"].list.model().stringList()[0] == "morning/00000-red.png"
    assert results(window)[0] == "red"


def test_paste_takes_a_picture_or_a_path(start, tmp_path):
    window = start(files.classifier(tmp_path))
    image = QImage(7, 13, QImage.Format.Format_RGB32)
    image.fill(QColor("blue"))
    clipboard = QGuiApplication.clipboard()
    for copy, colour in [
        (lambda: clipboard.setImage(image), "blue"),
        (lambda: clipboard.setText(f'"{files.picture(tmp_path / "a b.png", "red")}"\n'), "red"),
        (lambda: clipboard.setText("hello"), "red"),
    ]:
        copy()
        command(window, "Paste").trigger()
        settle(window)
        assert results(window)[0] == colour
    assert "neither an image nor a file" in banners(window)


def test_a_link_is_explained_and_not_fetched(window):
    drop(window, QUrl("https://example.invalid/cat.jpg"))
    assert "Save it, and open the file" in (settle(window) or banners(window))


def test_a_bad_model_is_named_and_what_was_on_screen_stays(window, tmp_path):
    before = results(window)
    (bad := tmp_path / "bad.toml").write_text(
        'format = 1\nlayers = [{type = "<b>conv</b>"}]\n[input]\nshape = [3, 8, 8]'
    )
    drop(window, bad)
    settle(window)
    assert "<b>conv</b>" in banners(window)
    assert results(window) == before
    assert window.toolbar.model.currentText() == "shapes"
    wait_for(lambda: "<b>conv</b>" in window.log.findChild(QPlainTextEdit).toPlainText())


def test_weights_that_do_not_fit_give_both_sizes(start, tmp_path):
    window = start(files.classifier(tmp_path), files.picture(tmp_path / "p.png", "red"))
    np.zeros(11, np.float32).tofile(short := tmp_path / "short.bin")
    drop(window, short)
    settle(window)
    assert "44" in banners(window) and "48" in banners(window)
    assert results(window)[0] == "red"


def test_lone_weights_open_the_example_of_their_size(start, tmp_path):
    window = start(device="none, so that nothing is built")
    for name in "first.bin", "second.bin":
        np.full(EXAMPLES["parking-mobilenet"].bin_floats, 0.01, np.float32).tofile(tmp_path / name)
        drop(window, tmp_path / name)
        settle(window)
        assert window.toolbar.model.currentText() == "parking-mobilenet"
        assert window.panels["Model"].weights.text() == name
    (own := tmp_path / "mine" / "own.toml").parent.mkdir()
    own.write_bytes(EXAMPLES["parking-mobilenet"].definition.read_bytes())
    drop(window, own)
    settle(window)
    assert window.toolbar.model.currentText() == "own.toml"
    assert window.panels["Model"].weights.text() == "second.bin"


def test_a_model_without_weights_is_timing_only(start, tmp_path):
    window = start(
        files.definition(tmp_path / "net.toml"), files.picture(tmp_path / "p.png", "red")
    )
    assert "timing only" in window.windowTitle()
    assert results(window) == []
    assert window.panels["Results"].panel.title.text() == "Timing only"
    assert not command(window, "Annotated images").isEnabled()


def test_tensors_and_ones_are_inputs(start, tmp_path):
    np.save(tensor := tmp_path / "t.npy", np.float32([0, 1, 0]).repeat(256).reshape(1, 3, 16, 16))
    window = start(files.classifier(tmp_path), tensor)
    assert results(window)[0] == "green"
    command(window, "Add an input of all ones").trigger()
    settle(window)
    assert [f.score for f in window.session.viewer.findings] == pytest.approx([1 / 3] * 3)


def test_a_model_that_changes_on_disk_is_offered_for_reload(start, tmp_path):
    window = start(files.classifier(tmp_path), files.picture(tmp_path / "p.png", "red"))
    for shift, colour in (1, "green"), (2, "blue"):
        files.weights(tmp_path / "new.tmp", shift).replace(tmp_path / "colours.bin")
        wait_for(lambda: "colours.bin has changed" in banners(window))
        assert results(window)[0] != colour
        press(window, "Reload")
        settle(window)
        assert results(window)[0] == colour
