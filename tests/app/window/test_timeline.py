import json

from PySide6.QtCore import QPoint, Qt
from PySide6.QtTest import QTest

from tests.app.driving import command, press, results, settle, type_into, wait_for
from tests.app.window import files
from tests.engine.vision import labelled
from tests.engine.vision.making import save


def count(window):
    press(window.image.timeline, "Count")
    wait_for(lambda: window.image.timeline.detail.text().startswith("in 12 frames"))
    settle(window)


def test_a_click_and_the_keys_go_to_the_frames_of_a_class(start, tmp_path):
    window = start(files.classifier(tmp_path), files.video(tmp_path / "clip.avi", 12, 10))
    count(window)
    lanes, player = window.image.timeline.lanes, window.session.player
    assert [(each.label, each.frames) for each in lanes.classes] == [
        ("red", 4), ("green", 4), ("blue", 4),
    ]  # fmt: skip
    green = lanes.plot_area(1)
    point = QPoint(green.left() + green.width() * 21 // 24, green.center().y())
    QTest.mouseClick(lanes.viewport(), Qt.MouseButton.LeftButton, pos=point)
    settle(window)
    assert player.position == 10 and results(window)[0] == "blue"
    for keys, frame in ([Qt.Key.Key_Left] * 2, 6), ([Qt.Key.Key_Down, Qt.Key.Key_Right], 8):
        for key in keys:
            QTest.keyClick(lanes, key)
        settle(window)
        assert player.position == frame


def test_tracking_counts_distinct_objects_and_exports_their_ids(start, tmp_path, answer_dialog):
    clip, shapes = labelled.moving_shapes(tmp_path / "clip.avi", 12, hidden=(5, 6))
    window = start("shapes", clip)
    timeline, viewer = window.image.timeline, window.session.viewer
    count(window)
    timeline.track.click()
    wait_for(lambda: timeline.summary.text() == f"{shapes} distinct objects")
    assert not timeline.start.isVisible()  # The frames need not run again.

    window.session.player.seek(9)
    settle(window)
    answer_dialog(tmp_path / "a.json")
    command(window, "Results as JSON").trigger()
    settle(window)
    frames = json.loads((tmp_path / "a.json").read_text())["results"]
    (saved,) = (each["detections"] for each in frames if each.get("frame") == 9)
    assert [each["track"] for each in saved] == [each.track for each in viewer.findings]
    assert sorted(each["track"] for each in saved) == list(range(1, shapes + 1))


def test_tiles_are_switched_on_and_their_grid_is_shown(start, tmp_path):
    window = start("shapes", save(tmp_path / "a.png", labelled.mosaic(0, 3, 3)[0]))
    found = len(results(window))
    type_into(window.panels["Model"].tiles_and_tracks.tile, "200")
    settle(window)
    assert len(results(window)) > found and len(window.image.canvas.grid) == 6
    with_grid = window.image.canvas.grab().toImage()
    command(window, "Tile grid").trigger()
    assert window.image.canvas.grab().toImage() != with_grid

    field = window.panels["Model"].tiles_and_tracks.tile
    field.selectAll()
    for key in Qt.Key.Key_Delete, Qt.Key.Key_Return:
        QTest.keyClick(field, key)
    settle(window)
    assert len(results(window)) == found and not window.session.models.variant.settings
