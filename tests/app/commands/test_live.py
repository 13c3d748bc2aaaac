import json
import shutil
from itertools import chain
from pathlib import Path

import pytest

from engine.addresses import redacted, shown, split_login, with_login
from engine.vision import Video
from tests.app.window import files
from tests.engine.vision.streaming import PASSWORD, Camera

QUERY = "?loginuse=hunter1&loginpas=a@hunter2/hunter3 hunter4.jpg"


@pytest.mark.parametrize(
    "url",
    [
        "rtsp://admin:hunter2@192.0.2.1/a",
        "rtsp://admin:x@hunter2/#?@192.0.2.1/a",
        "RTSP://admin:a hunter2@192.0.2.1/a",
        "http://192.0.2.1/v.cgi?user=admin&pwd=hunter2&size=2",
        "rtsp://192.0.2.1/user=admin_password=hunter2_channel=1",
        "http://192.0.2.1/v.cgi?loginuse=admin&loginpas=hunter2",
        "http://192.0.2.1:81/v?u=a&p=x/hunter2#hunter2",
        "http://192.0.2.1:81/v?mail=a@example.org&p=hunter2",
        "http://admin:x@192.0.2.1?p=a@hunter2",
        "http://192.0.2.1/v?p=a hunter2",
        "http://192.0.2.1/v?hunter2",
        "http://192.0.2.1/v?hunter2==",
        "rtsp://192.0.2.1/u=admin&p=hunter2;x=hunter2.sdp",
        "srt://192.0.2.1:9000?streamid=#!::r=hunter2,m=request",
    ],
)
def test_no_spelling_of_a_password_is_shown(url):
    assert "hunter2" not in shown(url) and "192.0.2.1" in shown(url)
    assert " " in url or "hunter2" not in redacted(f"{Path(url)} does not exist.")


@pytest.mark.parametrize(
    "url",
    [
        "http://192.0.2.1:81/v?mail=a@example.org&p=1",
        "http://192.0.2.1/@live/a",
        "udp://@192.0.2.1:1234",
        "rtsp://a%40b:c%2F@[2001:db8::1]:554/v?p=a@b",
    ],
)
def test_an_at_sign_outside_the_login_does_not_change_the_host(url):
    assert with_login(*split_login(url)) == url.replace("udp://@", "udp://")


def test_a_message_keeps_its_words_around_a_url():
    text = "http://192.0.2.1/v?p=***: it is lost. Is runs/lr=0.1/a.jpg there?"
    assert redacted(text) == text


def test_a_url_in_the_wrong_place_is_not_quoted(layerscope):
    with Camera(None) as camera:
        url = camera.url + QUERY
        Path("list.txt").write_text(f'"{url}"')
        mistakes = [
            ("run", url, "ones"),
            ("run", "shapes", "ones", "--weights", url),
            ("run", "shapes", "ones", "--results", url),
            ("run", "shapes", "ones", "--top", url),
            ("run", "shapes", "ones", url.replace("http", "htp")),
            ("run", "shapes", "ones", url.partition("//")[2]),
            ("run", "shapes", "ones", "list.txt"),
            ("profile", "shapes", url, url),
            ("evaluate", "shapes", url),
            ("summary", "shapes", url),
        ]
        for arguments in mistakes:
            outcome = layerscope(*arguments, "--verbose")
            assert outcome.status == 2
            assert "hunter" not in outcome.out + outcome.err and PASSWORD[:4] not in outcome.err


def test_a_recording_is_never_replaced_unasked(layerscope):
    outputs = "--video a.mp4", "--results a.json", "--results a.csv", "--outputs a.npy"
    with Camera(files.COLOURS["blue"]) as camera:
        command = ["run", "edges", camera.url, "--limit", 3]
        outputs = [each.split() for each in (*outputs, "--pictures out")]
        assert layerscope(*command, *chain(*outputs)).status == 0
        for output in outputs:
            outcome = layerscope(*command, *output)
            assert outcome.status == 2 and "cannot be made again" in outcome.err
            assert "Device" not in outcome.err
        assert layerscope(*command, *outputs[0], "--overwrite").status == 0


def test_a_recording_ends_while_the_disk_can_still_take_its_index(layerscope, monkeypatch):
    usage = shutil.disk_usage(".")
    free = iter([2**30] * 4 + [1000])
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage._replace(free=next(free, 2**30)))
    with Camera(files.COLOURS["blue"]) as camera:
        outcome = layerscope("run", files.classifier(Path()), camera.url, "--video", "a.mp4")
    assert outcome.status == 2 and "disk is full" in outcome.err
    with Video(Path("a.mp4")) as video:
        assert video.read(0)[-1, -1].argmax() == 2


def test_a_stream_is_run_and_saved_without_its_password(layerscope):
    model = files.classifier(Path())
    with Camera(files.COLOURS["blue"]) as camera:
        flags = "--json", "--limit", 8, "--video", "a.mp4", "--results", "a.csv", "--verbose"
        outcome = layerscope("run", model, camera.url + "?u=hunter1&p=a@hunter2", *flags)
        wrong = layerscope("run", model, camera.url.replace("word", "wordy") + QUERY)
    records = json.loads(outcome.out)
    assert [record["classes"][0]["label"] for record in records] == ["blue"] * 8
    frames = [record["frame"] for record in records]
    assert frames == sorted(set(frames))
    assert wrong.status == 1 and "gives no image" in wrong.out + wrong.err
    said = [text for each in (outcome, wrong) for text in (each.out, each.err)]
    told = "".join([*said, Path("a.csv").read_text()])
    assert PASSWORD[:4] not in told and "hunter" not in told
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
