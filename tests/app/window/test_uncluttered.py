"""What the window leaves out until it is needed, and the short ways from the first screen."""

import json

import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest

import engine
from app.views.folder_dialog import FolderDialog
from engine.storage import settings_folder
from tests.app.driving import banners, close, command, drop, press, pump, results, settle
from tests.app.profiling.pointing import panel
from tests.app.window import files


def test_the_first_screen_leads_to_a_score_and_the_set_goes_with_its_model(
    window, tmp_path, monkeypatch
):
    monkeypatch.setattr("engine.variants.evaluation.PROFILE_SECONDS", 0.01)
    session = window.session
    press(window.welcome, "Make it faster")
    goal = window.panels["Goal"]
    assert goal.start.isVisible() and session.optimizer.data_kind == "example"
    assert goal.speed_kind.currentText() == "Any speed" and not session.optimizer.goal.has_speed
    window.reveal("Images")
    press(window.welcome, "Check its accuracy")
    settle(window)
    score = session.evaluating.score
    assert window.workspaces.current == "Accuracy" and not score.problems
    assert score.images == 160 and score.metrics["map50"] > 0.85
    assert session.evaluating.arguments == ["shapes-val"]
    drop(window, files.classifier(tmp_path))
    settle(window)
    assert session.evaluating.dataset is None and "example" not in session.optimizer.data_choices
    assert goal.speed_up.value() == session.optimizer.goal.speed_up == 2


def test_the_message_row_and_the_layer_chart_give_their_room_to_the_image(start):
    window = start()
    assert not window.messages.isVisible() and window.focusWidget() is window.image.canvas
    window.session.notices.post("files", "A complaint.")
    assert window.messages.isVisible()
    window.session.notices.dismiss("files")
    pump(10)
    height = window.image.height()
    chart_height = window.panels["Layer times"].height()
    press(window, "Layer times")
    pump(10)
    assert window.image.height() >= height + chart_height and not window.messages.isVisible()
    close(window)
    assert not start().panels["Layer times"].isVisible()


def test_devices_are_listed_under_their_platforms_and_a_split_needs_two(window, monkeypatch):
    picker = window.toolbar.device
    devices = window.session.devices
    heading = picker.model().item(picker.currentIndex() - 1)
    assert heading.text() == devices.current.platform and not heading.isEnabled()
    assert picker.findText("child", Qt.MatchFlag.MatchContains) < 0
    monkeypatch.setattr(type(devices), "all", (devices.current,))
    window.session.active.changed.emit()
    assert not panel(window, "Device").split.isVisible()


def test_a_child_process_is_a_setting_that_earlier_versions_stored_as_a_host(start):
    (settings_folder() / "window.json").write_text('{"format": 1, "host": "local"}')
    window = start()
    device = window.session.active.loaded.device
    setting = command(window, "Drivers in a child process")
    assert setting.isChecked() and device.host == "local" and results(window)
    setting.trigger()
    settle(window)
    in_process = window.session.active.loaded.device
    assert (in_process.host, in_process.key) == ("", device.key) and not setting.isChecked()
    close(window)
    assert json.loads((settings_folder() / "window.json").read_text())["host"] == ""


def test_export_writes_onnx_and_creates_a_typed_folder(window, tmp_path, answer_dialog):
    window.session.models.adjust(channels="bgr")
    settle(window)
    for entry, name in ("Model as ONNX", "a.onnx"), ("YOLO text labels", "not/yet"):
        answer_dialog(tmp_path / name)
        command(window, entry).trigger()
        settle(window)
    assert engine.load(tmp_path / "a.onnx").preprocessing.channels == "bgr"
    assert len(list(tmp_path.glob("not/yet/shapes-*.txt"))) == 4 and not banners(window)


@pytest.mark.parametrize(
    ("typed", "accepted"),
    [("new", True), ("new/deeper ", True), ("file", False), ("file/a", False)],
)
def test_a_typed_name_replaces_the_suggestion_and_a_file_is_refused(
    qtbot, tmp_path, typed, accepted
):
    (tmp_path / "file").touch()
    qtbot.addWidget(dialog := FolderDialog(None, "Export", tmp_path / "suggested"))
    dialog.show()
    QTest.keyClicks(dialog.field, typed)
    QTest.keyClick(dialog.field, Qt.Key.Key_Return)
    assert dialog.folder == tmp_path / typed.strip() and bool(dialog.result()) == accepted
    assert [path.name for path in tmp_path.iterdir()] == ["file"]
