import csv
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image

import engine
from engine.colours import track_colour
from engine.figures import KeyFigure
from engine.graph.suppression import overlaps
from engine.reports import read_report, score_figures
from engine.runtime.prediction.tiles import network_for_tiles
from tests import brief_search
from tests.app.window import files
from tests.engine.vision import labelled
from tests.engine.vision.making import save

TILES = "--tile", 200


def test_small_objects_are_found_whole_in_batches_of_tiles(device):
    image, truth = labelled.mosaic(0, 6, 5)
    model = engine.load("shapes", tile=160)
    with engine.compile(model, device, pixels=True) as network:
        (result,) = engine.predict(network, image, threshold=0.5)
        assert network_for_tiles(network, 99).options.batch == 4
    found = np.array([(each["index"], *each["box"]) for each in result.as_dict()["detections"]])
    matches = overlaps(truth[:, None, 1:], found[None, :, 1:]) > 0.5
    assert matches.any(axis=1).mean() > 0.9 and matches.any(axis=0).mean() > 0.9
    assert (matches & (truth[:, :1] == found[:, 0])).sum(axis=1).max() == 1

    with engine.compile(model, device, pixels=True, batch=4) as network:
        assert not network.other_batches
        (again,) = engine.predict(network, image, threshold=0.5)
    assert again.as_dict() == result.as_dict()


def test_a_camera_may_fill_the_same_array_again(device):
    images = [labelled.mosaic(seed, 2, 2)[0] for seed in (0, 0, 1)]

    def camera():
        frame = np.empty_like(images[0])
        for image in images:
            frame[...] = image
            yield frame

    model = engine.load("shapes", tile=160, track=True)
    with engine.compile(model, device, pixels=True, batch=4) as network:
        live, stored = (
            [result.as_dict()["detections"] for result in engine.predict(network, given)]
            for given in (camera(), images)
        )
    assert live == stored and live[0] == live[1] != live[2] and live[0][0]["track"] == 1


def test_a_tile_larger_than_the_image_changes_nothing(layerscope):
    picture = save(Path("a.png"), labelled.mosaic(0, 1, 1)[0])
    plain = layerscope("run", "shapes", picture, "--json").json
    assert layerscope("run", "shapes", picture, "--json", *TILES).json == plain
    assert plain[0]["detections"]


def test_a_filter_and_a_semantic_map_are_the_same_with_tiles(layerscope):
    blocks = np.random.default_rng(0).integers(0, 256, (11, 15, 3), np.uint8)
    picture = save(Path("a.png"), blocks.repeat(10, axis=0).repeat(10, axis=1))
    segmenter = files.segmenter(Path("m.onnx")), "--head", "semantic", "--resize", "stretch"
    runs = {
        "filter": (["edges"], ["edges", "--tile", "64x48"]),
        "map": (
            [*segmenter, "--input-size", "150x110"],
            [*segmenter, "--input-size", "64x48", "--tile", "64x48"],
        ),
    }
    for name, pair in runs.items():
        images = []
        for folder, (model, *flags) in zip((name, f"tiled-{name}"), pair, strict=True):
            done = layerscope("run", model, picture, *flags, "--pictures", folder)
            assert done.status == 0 and len(done.out.splitlines()) > 1
            images.append(np.asarray(Image.open(min(Path(folder).glob("*.png")))))
        assert images[0].std() > 0
        np.testing.assert_array_equal(*images)


def test_evaluate_and_optimize_say_what_tiles_gain_and_cost(layerscope, monkeypatch):
    data = labelled.mosaics(Path("set"), 6)
    done = layerscope("evaluate", "shapes", data, *TILES, "--json", "--report", "a.json")
    score = done.json
    assert score["runs_per_image"] == 7 and "Tiles pay" in done.err
    assert score["untiled"]["change"] > 0.2
    figure = score_figures(read_report(Path("a.json")).score)[1]
    assert figure == KeyFigure(f"{score['untiled']['metrics']['map50_95']:.3f}", "without tiles")

    brief_search.shorten(monkeypatch)
    brief_search.time_by_work(monkeypatch)
    monkeypatch.setattr("engine.variants.optimizing.search.smaller_sizes", lambda *_, **__: [])
    done = layerscope("optimize", "shapes", data, "out", "--target", 1000, "--json")
    original = done.json["variants"][0]
    assert original["metrics"] == score["untiled"]["metrics"] and "Tiles pay" in done.err
    assert done.json["best"]["latency_ms"] > 2 * original["latency_ms"]
    again = layerscope("evaluate", "out/best.toml", data, "--json").json
    assert again["metrics"] == done.json["best"]["metrics"] != original["metrics"]


def test_tracks_are_the_same_in_every_output(layerscope):
    clip, count = labelled.moving_shapes(Path("clip.avi"), 12, hidden=(5, 6))
    outputs = "--results", "a.csv", "--results", "a.txt", "--video", "a.mp4"
    done = layerscope("run", "shapes", clip, "--track", "--threshold", 0.7, "--json", *outputs)
    rows = [(x["frame"], d["track"], d["box"]) for x in done.json for d in x["detections"]]
    assert {track for _, track, _ in rows} == set(range(1, count + 1))
    assert {frame for frame, _, _ in rows} == set(range(12)) - {5, 6}
    assert f"12 frames: {count} distinct" in done.err

    with Path("a.csv").open(encoding="utf-8-sig") as file:
        in_csv = [int(row["track"]) for row in csv.DictReader(file) if row["label"]]
    assert in_csv == [track for _, track, _ in rows]
    mot = np.loadtxt("a.txt", delimiter=",")
    expected = [(n + 1, track, *box[:2], *np.subtract(box[2:], box[:2])) for n, track, box in rows]
    np.testing.assert_allclose(mot[:, :6], expected, atol=0.02)

    with av.open("a.mp4") as video:
        codec = video.streams.video[0].codec_context
        assert (codec.name, codec.pix_fmt) == ("h264", "yuv420p")
        frames = [frame.to_ndarray(format="rgb24") for frame in video.decode()]
    assert len(frames) == 12
    palette = np.array([track_colour(track) for track in range(1, count + 1)])
    for number, track, (left, _, right, bottom) in rows:
        edge = frames[number][round(bottom) - 2 : round(bottom) + 2, round((left + right) / 2)]
        assert abs(edge[:, None] - palette).sum(axis=2).min(axis=0).argmin() == track - 1


def test_a_video_is_saved_without_an_h264_encoder_too(layerscope, monkeypatch):
    monkeypatch.setattr(av, "codecs_available", av.codecs_available - {"libx264"})
    clip, _ = labelled.moving_shapes(Path("clip.avi"), 2)
    assert "no H.264 encoder" in layerscope("run", "shapes", clip, "--video", "a.mp4").err
    with av.open("a.mp4") as video:
        assert video.streams.video[0].codec_context.name == "mpeg4"
        assert len(list(video.decode())) == 2


def test_tiles_tracks_and_a_second_stage_combine(layerscope):
    image, _ = labelled.mosaic(0, 2, 2)
    for number in range(2):
        save(Path(f"frames/{number}.png"), image)
    flags = *TILES, "--track", "--then", files.classifier(Path()), "--threshold", 0.7
    first, second = layerscope("run", "shapes", "frames", *flags, "--json").json
    assert first["detections"] == second["detections"]
    assert all(each["track"] and each["then"]["classes"] for each in first["detections"])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("colours.toml a.png --track", "Tracking needs a model that finds boxes"),
        ("colours.toml a.png --tile 64", "Tiles need a model that gives boxes"),
        ("shapes a.png --tile 8", "at least 16 pixels"),
        ("shapes a.png --tile 64 --outputs a.npy", "--tile none"),
        ("shapes a.png --results a.txt", "--track"),
        ("shapes a.png more/b.png --track --results a.txt", "one sequence"),
    ],
)
def test_settings_that_cannot_work_are_refused_before_any_run(layerscope, arguments, cause):
    files.classifier(Path())
    save(Path("a.png"))
    save(Path("more/b.png"))
    done = layerscope("run", *arguments.split())
    assert done.status == 2 and cause in done.err and "Device" not in done.err
