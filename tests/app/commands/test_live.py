import json
from pathlib import Path

import pytest

from engine.addresses import redacted, shown
from engine.vision import Video
from tests.app.window import files
from tests.engine.vision.streaming import PASSWORD, Camera


@pytest.mark.parametrize(
    "url",
    [
        "rtsp://admin:hunter2@192.0.2.1/a",
        "rtsp://admin:x@hunter2/#?@192.0.2.1/a",
        "RTSP://admin:a hunter2@192.0.2.1/a",
        "http://192.0.2.1/v.cgi?user=admin&pwd=hunter2&size=2",
        "rtsp://192.0.2.1/user=admin_password=hunter2_channel=1",
    ],
)
def test_no_spelling_of_a_password_is_shown(url):
    assert "hunter2" not in shown(url) and "192.0.2.1" in shown(url)
    assert " " in url or "hunter2" not in redacted(f"{Path(url)} does not exist.")


def test_a_stream_is_run_and_saved_without_its_password(layerscope):
    model = files.classifier(Path())
    with Camera(files.COLOURS["blue"]) as camera:
        flags = "--json", "--limit", 8, "--video", "a.mp4", "--results", "a.csv", "--verbose"
        outcome = layerscope("run", model, camera.url, *flags)
        wrong = layerscope("run", model, camera.url.replace("word", "wordy"))
        mistaken = layerscope("run", camera.url, "ones")
    records = json.loads(outcome.out)
    assert [record["classes"][0]["label"] for record in records] == ["blue"] * 8
    frames = [record["frame"] for record in records]
    assert frames == sorted(set(frames))
    assert wrong.status == 1 and "gives no picture" in wrong.out + wrong.err
    said = [text for each in (outcome, wrong, mistaken) for text in (each.out, each.err)]
    assert PASSWORD[:4] not in "".join([*said, Path("a.csv").read_text()])
    with Video(Path("a.mp4")) as video:
        assert video.read(0)[-1, -1].argmax() == 2


def test_an_annotated_video_keeps_every_frame_and_replaces_only_its_own_kind(layerscope):
    model, clip = files.classifier(Path()), files.video(Path("clip.avi"), 12, 10)
    for _ in range(2):
        assert layerscope("run", model, clip, "--video", "a.mp4").status == 0
    with Video(Path("a.mp4")) as video:
        assert (video.frame_count, video.fps) == (12, 10)
        frames = [video.read(number) for number in (0, 5, 11)]
    assert [frame[-1, -1].argmax() for frame in frames] == [0, 1, 2]
    assert frames[0][:12].std(axis=(0, 1)).min() > 20  # The classes are written there.
    Path("mine.mp4").write_text("a holiday")
    assert layerscope("run", model, clip, "--video", "mine.mp4").status == 2
    assert "one input" in layerscope("run", model, clip, clip, "--video", "b.mp4").err
    assert Path("mine.mp4").read_text() == "a holiday" and not list(Path().glob(".*.mp4"))
