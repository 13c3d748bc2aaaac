import json

import pytest

from tests.app.driving import command, drop, pump, results, settle, wait_for
from tests.app.window import files


@pytest.fixture
def watch(start, tmp_path):
    return lambda *clip: start(
        files.classifier(tmp_path), files.video(tmp_path / "clip.avi", *clip)
    )


def test_seek_play_and_pause(watch):
    window = watch(3000, 30)
    player, bar = window.session.player, window.image.video
    assert bar.isVisible() and results(window)[0] == "red"
    bar.seek.setValue(1500)
    settle(window)
    assert player.position == 1500 and results(window)[0] == "green"
    bar.play.trigger()
    wait_for(lambda: "frames/s" in bar.rate.text() and player.position > 1502)
    bar.play.trigger()
    settle(window)
    position = player.position
    pump(120)
    assert player.position == position == bar.seek.value()
    assert "ms" in bar.latency.text()


def test_frames_are_dropped_rather_than_late_and_each_has_its_own_answer(watch):
    window = watch(900, 900)
    viewer, player, seen = window.session.viewer, window.session.player, []
    viewer.answered.connect(lambda: seen.append((viewer.still.source, viewer.answer.source)))
    player.toggle()
    wait_for(lambda: not player.playing)
    assert player.dropped > 0 and 0 < len(seen) < 900
    assert all(frame == answered for frame, answered in seen)
    seen.clear()
    player.toggle()
    wait_for(lambda: seen)
    assert seen[0][0].number == 0


def test_another_input_stops_the_video(watch, tmp_path):
    window = watch(3000, 30)
    window.session.player.toggle()
    drop(window, files.picture(tmp_path / "blue.png", "blue"))
    wait_for(lambda: not window.session.player.playing)
    settle(window)
    assert results(window)[0] == "blue" and not window.image.video.isVisible()


def test_an_export_has_every_frame(watch, tmp_path, answer_dialog):
    window = watch(12, 30)
    answer_dialog(tmp_path / "clip.json")
    command(window, "Results as JSON").trigger()
    settle(window)
    frames = json.loads((tmp_path / "clip.json").read_text())["results"]
    assert [frame["frame"] for frame in frames] == list(range(12))
    assert window.session.gallery.labels == ["blue", "green", "red"]


def test_a_damaged_video_is_named(window, tmp_path):
    (tmp_path / "cut.mp4").write_bytes(b"\0" * 100)
    drop(window, tmp_path / "cut.mp4")
    settle(window)
    assert "cut.mp4 is damaged" in window.image.hint.text()
