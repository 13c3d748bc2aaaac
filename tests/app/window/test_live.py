import pytest
from PySide6.QtTest import QTest

from app.views.live_dialog import LiveDialog
from engine import settings_folder
from engine.vision import Video
from tests.app.driving import banners, close, command, drop, press, results, settle, wait_for
from tests.app.window import files
from tests.engine.vision.streaming import PASSWORD, Camera


@pytest.fixture
def camera():
    with Camera(files.COLOURS["red"]) as made:
        yield made


def test_a_stream_survives_a_lost_connection_and_is_recorded(
    start, camera, tmp_path, answer_dialog
):
    window = start(files.classifier(tmp_path))
    command(window, "Open a camera").trigger()
    dialog, live = window.findChild(LiveDialog), window.session.live
    dialog.address.insert(camera.url)
    assert PASSWORD not in dialog.address.text() + dialog.password.displayText()
    press(dialog, "Open")
    wait_for(lambda: results(window)[:1] == ["red"])
    answer_dialog(tmp_path / "a.mp4")
    window.image.live.record.trigger()
    wait_for(lambda: live.movie.frames > 1)
    camera.colour = None
    wait_for(lambda: "lost" in window.image.live.rate.text())
    camera.colour = files.COLOURS["green"]
    wait_for(lambda: results(window)[:1] == ["green"])
    frames = live.movie.frames
    wait_for(lambda: live.movie.frames > frames + 2)
    window.image.live.hold.trigger()
    settle(window)
    held, camera.colour = window.session.viewer.still, files.COLOURS["blue"]
    wait_for(lambda: live.feed.newest().pixels[0, 0].argmax() == 2)
    window.image.live.hold.trigger()
    wait_for(lambda: window.session.viewer.still is not held)
    assert results(window)[0] == "blue"  # The newest, and none that waited in a queue.
    QTest.qWait(60)
    said = window.log.text.toPlainText() + window.image.name.text()
    close(window)
    said += "".join(path.read_text() for path in settings_folder().rglob("*.json"))
    assert "127.0.0.1" in said and PASSWORD[:4] not in said
    with Video(tmp_path / "a.mp4") as video:
        colours = [video.read(n)[-1, -1].argmax() for n in range(video.frame_count)]
    assert list(dict.fromkeys(colours))[:2] == [0, 1]


def test_a_wrong_login_is_said_and_a_picture_ends_the_stream(start, camera, tmp_path):
    window = start(files.classifier(tmp_path), camera.url.replace("word", "wordy"))
    wait_for(lambda: not window.session.live.feed)
    assert "gives no image" in banners(window) and PASSWORD[:4] not in banners(window)
    window.session.intake.open([camera.url])
    wait_for(lambda: results(window))
    drop(window, files.picture(tmp_path / "a.png", "blue"))
    wait_for(lambda: results(window)[:1] == ["blue"])
    assert not window.session.live.feed


def test_the_video_on_screen_is_saved_with_its_answers(start, tmp_path, answer_dialog):
    window = start(files.classifier(tmp_path), files.video(tmp_path / "clip.avi", 9, 30))
    answer_dialog(tmp_path / "a.mp4")
    command(window, "Annotated video").trigger()
    settle(window)
    with Video(tmp_path / "a.mp4") as video:
        assert video.frame_count == 9
