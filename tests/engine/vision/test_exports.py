import csv
import json
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from engine.colours import class_colour
from engine.errors import Cancelled, InputError, OutputError
from engine.model import Files, Head
from engine.vision.exports import export_annotated, export_coco, export_results, export_yolo_labels
from engine.vision.exports.archive import TensorArchive
from engine.vision.pictures import read_picture
from engine.vision.predictions import Selection
from engine.vision.results import Result
from engine.vision.sources import Source
from tests.engine.vision.making import model_of, result_of, save, save_video

LABELS = ("=1+1", 'Größe, "groß"')
DETECTOR = model_of(head=Head("boxes", LABELS))
ALL = Selection()


def detected(path, index=1, **keywords):
    return result_of(path, LABELS, (index, 0.5, (15, 20, 45, 50)), **keywords)


def files(folder):
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*.*"))


def test_csv_accounts_for_every_input_and_names_stay_text(tmp_path):
    results = [
        detected(Path("@a.jpg"), 0),
        detected(Path("clip.mp4"), number=0),
        result_of(Path("none.jpg"), LABELS, (0, 0.1, (0, 0, 9, 9))),
        Result(Source(Path("bad.jpg")), error="It is empty."),
    ]
    export_results(path := tmp_path / "results.CSV", DETECTOR, results, ALL)
    assert path.read_bytes().startswith(b"\xef\xbb\xbfinput,frame,index,label,score,x1,y1,x2,y2")
    assert list(csv.reader(path.read_text("utf-8-sig").splitlines()))[1:] == [
        ["'@a.jpg", "", "0", "'=1+1", "0.5", "15", "20", "45", "40", ""],
        ["clip.mp4", "0", "1", LABELS[1], "0.5", "15", "20", "45", "40", ""],
        ["none.jpg", *[""] * 9],
        ["bad.jpg", *[""] * 8, "It is empty."],
    ]


def test_json_records_the_selection(tmp_path):
    results = [detected(Path("a.jpg"))]
    export_results(path := tmp_path / "a.json", DETECTOR, results, Selection(threshold=0.4))
    document = json.loads(path.read_text())
    assert (document["format"], document["threshold"]) == (1, 0.4)
    detection = {"index": 1, "label": LABELS[1], "score": 0.5, "box": [15, 20, 45, 40]}
    assert document["results"] == [{"input": "a.jpg", "detections": [detection]}]


def test_coco_uses_cocos_own_numbers_where_they_exist(tmp_path):
    path = tmp_path / "coco.json"

    def exported(model, *names):
        export_coco(path, model, [detected(Path(name), 16) for name in names], ALL)
        return [(e["image_id"], e["category_id"], e["bbox"]) for e in json.loads(path.read_text())]

    coco = model_of(head=Head("boxes", ("person", *"x" * 78, "toothbrush")))
    assert exported(coco, "000000000139.jpg") == [(139, 18, [15, 20, 30, 20])]
    assert [e[:2] for e in exported(DETECTOR, "a/7.jpg", "b/7.jpg")] == [(1, 16), (2, 16)]


def test_yolo_labels_mirror_folders_and_never_collide(tmp_path):
    names = "a/x.jpg", "a/X.png", "b/x.jpg", "b/../classes.jpg"
    results = [detected(tmp_path / "in" / name) for name in names]
    results.append(detected(tmp_path / "in" / "clip.mp4", number=12))
    export_yolo_labels(out := tmp_path / "Größe 测试", DETECTOR, results, ALL)
    expected = [
        "a/X-2.txt",
        "a/x.txt",
        "b/x.txt",
        "classes-2.txt",
        "classes.txt",
        "clip_000012.txt",
    ]
    assert files(out) == expected
    assert (out / "b/x.txt").read_text() == "1 0.500000 0.750000 0.500000 0.500000\n"
    assert tuple((out / "classes.txt").read_text("utf-8").splitlines()) == LABELS


def test_inputs_lists_and_model_files_are_never_overwritten(tmp_path):
    pictures = [save(tmp_path / "a.png"), save(tmp_path / "a.annotated.png")]
    listing, labels, names = (tmp_path / name for name in ("a.txt", "classes.txt", "names.json"))
    for path in listing, labels, names:
        path.write_text("mine")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    model = replace(DETECTOR, files=Files(definition=names, labels=labels))
    results = [detected(picture, origin=listing) for picture in pictures]
    (link := tmp_path / "link").symlink_to(tmp_path)
    export_annotated(link, model, results, ALL)
    export_yolo_labels(link, model, results, ALL)
    with pytest.raises(OutputError, match="one of the inputs"):
        export_results(link / "names.json", model, results, ALL)
    assert all(path.read_bytes() == content for path, content in before.items())
    assert len(list(tmp_path.glob("*.*"))) == len(before) + 4


@pytest.mark.parametrize("place", ["images/val", "labels/val"])
def test_a_data_sets_own_labels_are_kept(tmp_path, caplog, place):
    (folder := tmp_path / place).mkdir(parents=True)
    for name in "a.txt", "classes.txt":
        (folder / name).write_text("mine")
    results = [detected(tmp_path / "images/val" / name) for name in ("a.jpg", "b.jpg")]
    export_yolo_labels(folder, DETECTOR, results, ALL)
    assert files(folder) == ["a-2.txt", "a.txt", "b.txt", "classes.txt"]
    assert (folder / "a.txt").read_text() == (folder / "classes.txt").read_text() == "mine"
    assert "own labels" in caplog.text


def test_annotated_pictures_and_frames(tmp_path):
    clip = save_video(tmp_path / "clip.avi", 31)
    results = [
        replace(detected(clip, number=30), size=(64, 48)),
        detected(save(tmp_path / "a.png")),
    ]
    export_annotated(out := tmp_path / "out", DETECTOR, results, ALL)
    assert files(out) == ["a.annotated.png", "clip_000030.annotated.jpg"]
    picture = read_picture(out / "a.annotated.png")
    assert tuple(picture[30, 15]) == tuple(picture[30, 45]) == class_colour(1)
    assert tuple(picture[30, 30]) == (128, 128, 128)
    assert read_picture(out / "clip_000030.annotated.jpg")[-1, -1, 0] == pytest.approx(120, abs=6)


def test_a_picture_that_vanished_costs_only_itself(tmp_path):
    results = [detected(tmp_path / "gone.png"), detected(save(tmp_path / "here.png"))]
    with pytest.raises(InputError, match=r"gone\.png"):
        export_annotated(out := tmp_path / "out", DETECTOR, results, ALL)
    assert files(out) == ["here.annotated.png"]


@pytest.mark.parametrize("name", ["a.csv", "a.json"])
def test_a_cancelled_export_keeps_the_old_file(tmp_path, name):
    def cancel(message, share):
        if share:
            raise Cancelled

    (path := tmp_path / name).write_text("old")
    with pytest.raises(Cancelled):
        export_results(path, DETECTOR, [detected(Path("a.jpg"))] * 2, ALL, cancel)
    assert (files(tmp_path), path.read_text()) == ([name], "old")


def test_box_formats_need_a_detector(tmp_path):
    for export in export_coco, export_yolo_labels:
        with pytest.raises(InputError, match="needs boxes"):
            export(tmp_path / "a.json", model_of(head=Head("classify")), [], ALL)


def archived(path, *runs):
    with closing(TensorArchive(path)) as archive:
        for outputs in runs:
            archive.add(Result(Source(Path("a.jpg")), outputs=outputs))
        archive.save()
    return np.load(path)


def test_tensors_are_joined_under_any_name(tmp_path):
    runs = [{"file": np.full((n, 2), n), "/a/b:0": np.array(n)} for n in (1, 0, 2)]
    with archived(tmp_path / "a.npz", *runs) as saved:
        assert list(saved) == ["file", "/a/b:0"]
        assert saved["file"].tolist() == [[1, 1], [2, 2], [2, 2]]
        assert saved["/a/b:0"].tolist() == [1, 0, 2]
    assert archived(tmp_path / "a.npy", {"y": np.ones((1, 2))}).tolist() == [[1, 1]]
    with pytest.raises(OutputError, match="1x2 and 1x3"):
        archived(tmp_path / "b.npz", {"y": np.ones((1, 2))}, {"y": np.ones((1, 3))})
    assert files(tmp_path) == ["a.npy", "a.npz"]
