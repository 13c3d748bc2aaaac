import functools
import hashlib
import http.server
import json
import os
import shutil
import socket
import threading
from dataclasses import replace

import numpy as np
import pytest

import engine
from engine.errors import Cancelled, ModelError
from engine.examples import EXAMPLES
from engine.examples.downloads import WebFile
from engine.examples.shapes.images import LABELS, draw_image
from engine.graph.reference import evaluate, relative_error
from engine.model import Selection
from engine.progress import silent
from engine.runtime.prediction.predicting import run_sample
from engine.vision.inputs.samples import image_sample
from engine.vision.inputs.sources import Source
from tests.engine.formats.predicting import findings


def overlap(a, b):
    shared = np.prod(np.clip(np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]), 0, None))
    return shared / (np.prod(a[2:] - a[:2]) + np.prod(b[2:] - b[:2]) - shared)


def test_shapes_finds_nine_in_ten_shapes_in_new_pictures(device):
    model, rng = engine.load("shapes"), np.random.default_rng(2024)
    hits = drawn = reported = 0
    with engine.compile(model, device) as network:
        for _ in range(100):
            picture, shapes = draw_image(rng, 320, 240)
            sample = image_sample(model, Source(model.files.definition), picture)
            found = run_sample(network, sample).findings(Selection())
            drawn, reported = drawn + len(shapes), reported + len(found)
            for shape in shapes:
                same = [np.array(each.box) for each in found if each.label == LABELS[int(shape[0])]]
                hits += any(overlap(box, shape[1:]) > 0.5 for box in same)
    assert hits >= 0.9 * drawn and hits >= 0.9 * reported


def test_shapes_is_small_and_each_sample_shows_every_shape(device):
    example = EXAMPLES["shapes"]
    assert example.status == "ready" and sum(f.stat().st_size for f in example.files) < 1e6
    assert len(example.samples) == 4
    for found, _ in findings(engine.load("shapes"), device, example.samples):
        assert {each.label for each in found} == set(LABELS)


@pytest.mark.parametrize("name", ["resnet18", "resnet50"])
def test_resnets_match_pytorch(shared, device, name):
    expected = json.loads(shared("expected.json").read_text())[name]
    try:
        model = engine.load(name)
    except ModelError as error:
        if os.environ.get("CI") == "true" or "Cannot download" not in str(error):
            raise
        pytest.skip(str(error))
    assert EXAMPLES[name].status == "ready"
    photos = [shared(f"photos/{photo}") for photo in expected]
    for (found, _), classes in zip(findings(model, device, photos), expected.values(), strict=True):
        assert found[0].label == classes[0]["label"]
        scores = {each.index: each.score for each in found}
        assert all(abs(scores[each["index"]] - each["score"]) <= 0.01 for each in classes)


@pytest.mark.parametrize("name", ["parking-mobilenet", "yolov1"])
def test_a_lone_bin_from_pytorch_finds_its_example(tmp_path, name):
    pytest.importorskip("torch")
    from tests.benchmarks.networks import build

    peer, x = build(name)
    with (tmp_path / "mine.bin").open("wb") as file:
        for tensor in peer.state_dict().values():
            if tensor.ndim:
                tensor.numpy().tofile(file)
    model = engine.load(tmp_path / "mine.bin")
    (tmp_path / "mine.bin").unlink()
    assert (model.name, model.timing_only) == (name, False)
    assert relative_error(evaluate(model.graph, x.numpy())[0], peer(x).detach().numpy()) < 1e-3


@pytest.mark.parametrize("name", ["parking-mobilenet", "yolov1"])
def test_examples_without_weights_state_their_assumptions(name):
    model, example = engine.load(name), EXAMPLES[name]
    assert model.timing_only and example.status == "needs-weights"
    assert model.graph.parameters == example.bin_floats
    assert model.notes and all("assumed" in note for note in model.notes)


def test_labels_beside_a_lone_bin_replace_the_assumed_ones(tmp_path):
    np.ones(104_402, "<f4").tofile(tmp_path / "mine.bin")
    assert engine.load(tmp_path / "mine.bin").head.labels == ("free", "busy")
    (tmp_path / "labels.txt").write_text("taken\nempty")
    assert engine.load(tmp_path / "mine.bin").head.labels == ("taken", "empty")
    np.ones(104_403, "<f4").tofile(tmp_path / "mine.bin")
    with pytest.raises(ModelError, match="417,612 bytes"):
        engine.load(tmp_path / "mine.bin")


class Files(http.server.SimpleHTTPRequestHandler):
    """Serves a folder, with the headers that the Hugging Face client asks for."""

    def end_headers(self):
        self.send_header("ETag", hashlib.sha256(self.path.encode()).hexdigest())
        self.send_header("X-Repo-Commit", "0" * 40)
        super().end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def server(tmp_path, empty_cache):
    """The address of a loopback server of `tmp_path`."""
    handler = functools.partial(Files, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        thread = threading.Thread(target=server.serve_forever, args=[0.01])
        thread.start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()
        thread.join()


@pytest.fixture
def yolo_fastest(shared, tmp_path, server, monkeypatch):
    example = EXAMPLES["yolo-fastest"]
    for download in example.downloads:
        shutil.copyfile(shared(f"darknet/yolo-fastest/{download.name}"), tmp_path / download.name)
    downloads = tuple(replace(download, folder_url=server) for download in example.downloads)
    monkeypatch.setitem(EXAMPLES, example.name, replace(example, downloads=downloads))
    return EXAMPLES[example.name]


def cancel_midway(message, share):
    if share and 0.2 < share < 1:
        raise Cancelled


def test_yolo_fastest_is_downloaded_once(yolo_fastest):
    assert yolo_fastest.status == "download"
    reports = []
    model = engine.load("yolo-fastest", progress=lambda *report: reports.append(report))
    assert (model.name, model.head.labels[16], model.timing_only) == ("yolo-fastest", "dog", False)
    assert ("Downloading yolo-fastest-1.1.weights", 1) in reports and yolo_fastest.status == "ready"
    reports.clear()
    engine.load("yolo-fastest", progress=lambda *report: reports.append(report))
    assert not any("Downloading" in message for message, _ in reports)


def test_a_cancelled_download_leaves_no_part_behind(yolo_fastest):
    with pytest.raises(Cancelled):
        engine.load("yolo-fastest", progress=cancel_midway)
    assert [path.suffix for path in yolo_fastest.folder.iterdir()] == [".cfg"]
    assert not engine.load("yolo-fastest").timing_only


def test_a_download_with_another_hash_is_not_kept(yolo_fastest, tmp_path):
    (tmp_path / "yolo-fastest-1.1.weights").write_bytes(bytes(1_384_268))
    with pytest.raises(ModelError, match=r"yolo-fastest-1\.1\.weights.*SHA256"):
        engine.load("yolo-fastest")
    assert [path.suffix for path in yolo_fastest.folder.iterdir()] == [".cfg"]


def test_a_failed_download_says_where_the_file_belongs(yolo_fastest, tmp_path):
    (tmp_path / "coco.names").unlink()
    with pytest.raises(ModelError, match=r"Cannot download coco\.names.*404.*put the file in"):
        engine.load("yolo-fastest")


def test_a_refused_connection_is_told_in_few_words(monkeypatch, tmp_path):
    monkeypatch.setenv("LAYERSCOPE_CACHE", str(tmp_path))
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        download = WebFile(f"http://127.0.0.1:{deaf.getsockname()[1]}", "a.cfg", "0" * 64)
        with pytest.raises(ModelError, match=r"for yolo-fastest: Connection refused\. Try"):
            replace(EXAMPLES["yolo-fastest"], downloads=(download,)).fetch(silent)


def test_a_hub_download_can_be_cancelled_and_started_again(server, tmp_path, monkeypatch):
    from huggingface_hub import constants

    monkeypatch.setattr(constants, "ENDPOINT", server)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", server + "/{filename}")
    monkeypatch.setattr(constants, "DOWNLOAD_CHUNK_SIZE", 2**16)
    (tmp_path / "model.safetensors").write_bytes(bytes(2**20))
    example = EXAMPLES["resnet18"]
    with pytest.raises(Cancelled):
        example.fetch(cancel_midway)
    assert not any(path.exists() for path in example.files)
    example.fetch(lambda *_: None)
    assert [path.read_bytes() for path in example.files] == [bytes(2**20)]
