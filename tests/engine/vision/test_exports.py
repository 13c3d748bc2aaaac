import csv
import json
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from engine.colours import class_colour
from engine.errors import Cancelled, InputError, OutputError, WouldReplace
from engine.model import Files, Selection
from engine.output_settings import Head
from engine.vision import exports, known_labels
from engine.vision.exports import Job, TensorArchive
from engine.vision.inputs.images import read_image
from engine.vision.inputs.sources import Source
from engine.vision.results import Result
from tests.engine.vision.making import model_of, result_of, save, save_video

LABELS = ("=1+1", 'Größe, "groß"')
DETECTOR = model_of(head=Head("boxes", LABELS))
ALL = Selection()


def detected(path, index=1, **keywords):
    return result_of(path, LABELS, (index, 0.5, (15, 20, 45, 50)), **keywords)


def exporter(export):
    def write(path, model, results, selection, *progress, overwrite=False):
        job = Job(model, [result.source for result in results], selection, overwrite)
        return export(path, job, results, *progress)

    return write


export_annotated, export_coco, export_results, export_yolo_labels = map(
    exporter, (exports.ANNOTATED, exports.COCO, exports.RESULTS, exports.YOLO_LABELS)
)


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


def coco_entries(tmp_path, model, *names, index=16):
    found = index, 0.5, (15, 20, 45, 50)
    results = [result_of(tmp_path / name, (), found, origin=tmp_path) for name in names]
    export_coco(tmp_path / "coco.json", model, results, ALL)
    return json.loads((tmp_path / "coco.json").read_text())


@pytest.mark.parametrize(
    ("labels", "count", "category"),
    [
        ((), 80, 18),
        (tuple(name.title() for name in known_labels.COCO), 80, 18),
        (tuple(f"Klasse {n}" for n in range(80)), 80, 18),
        (known_labels.COCO[::-1], 80, 73),
        ((), 91, 16),
        ((), 20, 17),
    ],
)
def test_coco_categories(tmp_path, labels, count, category):
    model = model_of((1, 3, 640, 640), (1, 4 + count, 8400), head=Head("yolov8", labels))
    (entry,) = coco_entries(tmp_path, model, "000000000139.jpg")
    assert (entry["category_id"], entry["bbox"]) == (category, [15, 20, 30, 20])


def test_coco_image_ids_are_decided_for_each_file(tmp_path):
    names = "COCO_val2014_000000000802.jpg", "139.jpg", "coffee.png", "a/7.jpg", "b/7.jpg"
    entries = coco_entries(tmp_path, DETECTOR, *names, index=1)
    assert [entry["image_id"] for entry in entries] == [802, 139, "coffee", *names[3:]]
    assert tuple(entry["file_name"] for entry in entries) == names


def test_yolo_labels_mirror_folders_and_a_clash_changes_nothing(tmp_path):
    names = "a/x.jpg", "a/X.png", "b/x.jpg", "b/../classes.jpg"
    results = [detected(tmp_path / "in" / name) for name in names]
    results.append(detected(tmp_path / "in" / "clip.mp4", number=12))
    model = model_of(head=Head("boxes", ("two\nlines", LABELS[1])))
    out = tmp_path / "Größe 测试"
    for clash in results.pop(3), results.pop(1):
        with pytest.raises(OutputError, match="would be for both"):
            export_yolo_labels(out, model, [*results, clash], ALL)
    assert not out.exists()
    export_yolo_labels(out, model, results, ALL)
    assert files(out) == ["a/x.txt", "b/x.txt", "classes.txt", "clip_000012.txt"]
    assert (out / "b/x.txt").read_text() == "1 0.500000 0.750000 0.500000 0.500000\n"
    assert (out / "classes.txt").read_text("utf-8").splitlines() == ["two lines", LABELS[1]]


@pytest.mark.parametrize("origin", ["images", None])
def test_yolo_labels_lie_where_their_readers_look(tmp_path, origin):
    result = detected(tmp_path / "images/train/a.jpg", origin=origin and tmp_path / origin)
    export_yolo_labels(tmp_path / "labels", DETECTOR, [result], ALL)
    assert files(tmp_path) == ["labels/classes.txt", "labels/train/a.txt"]


def test_inputs_lists_and_model_files_are_never_overwritten(tmp_path):
    pictures = [save(tmp_path / "a.png"), save(tmp_path / "a.annotated.png")]
    listing, labels, names = (tmp_path / name for name in ("a.txt", "classes.txt", "names.json"))
    for path in listing, labels, names:
        path.write_text("mine\nyours")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    model = replace(DETECTOR, files=Files(definition=names, labels=labels))
    results = [detected(picture, origin=listing) for picture in pictures]
    (link := tmp_path / "link").symlink_to(tmp_path)
    export_annotated(link, model, results, ALL, overwrite=True)
    for export, path in (export_yolo_labels, link), (export_results, link / "names.json"):
        with pytest.raises(OutputError, match="one of the inputs"):
            export(path, model, results, ALL, overwrite=True)
    assert all(path.read_bytes() == content for path, content in before.items())
    assert len(list(tmp_path.glob("*.*"))) == len(before) + 2


@pytest.mark.parametrize("truth", ["0 0.5 0.5 0.1 0.1\n", ""])
def test_labels_of_the_users_stop_the_whole_export(tmp_path, truth):
    for name in "a.txt", "a-2.txt":
        (tmp_path / name).write_text(truth)
    results = [detected(tmp_path / name) for name in ("a.jpg", "b.jpg")]
    for _ in range(2):
        with pytest.raises(WouldReplace, match=r"a\.txt exists"):
            export_yolo_labels(tmp_path, DETECTOR, results, ALL)
    assert files(tmp_path) == ["a-2.txt", "a.txt"]
    assert (tmp_path / "a.txt").read_text() == truth
    export_yolo_labels(tmp_path, DETECTOR, results, ALL, overwrite=True)
    assert (tmp_path / "a.txt").read_text() == (tmp_path / "b.txt").read_text()
    assert (tmp_path / "a-2.txt").read_text() == truth


def test_a_folders_own_list_of_classes_numbers_new_labels(tmp_path):
    model, results = model_of(head=Head("boxes", ("cat", "dog"))), [detected(tmp_path / "new.jpg")]
    (classes := tmp_path / "classes.txt").write_text("star\ncat\n")
    with pytest.raises(WouldReplace, match="lacks the model's class 'dog'"):
        export_yolo_labels(tmp_path, model, results, ALL)
    assert files(tmp_path) == ["classes.txt"]
    classes.write_text("Dog\nstar\ncat\n")
    export_yolo_labels(tmp_path, model, results, ALL)
    assert (classes.read_text(), (tmp_path / "new.txt").read_text()[0]) == ("Dog\nstar\ncat\n", "0")


def test_annotated_pictures_and_frames(tmp_path):
    clip = save_video(tmp_path / "clip.avi", 31)
    results = [
        replace(detected(clip, number=30), size=(64, 48)),
        detected(save(tmp_path / "a.png")),
    ]
    export_annotated(out := tmp_path / "out", DETECTOR, results, ALL)
    assert files(out) == ["a.annotated.png", "clip_000030.annotated.jpg"]
    picture = read_image(out / "a.annotated.png")
    assert tuple(picture[30, 15]) == tuple(picture[30, 45]) == class_colour(1)
    assert tuple(picture[30, 30]) == (128, 128, 128)
    assert read_image(out / "clip_000030.annotated.jpg")[-1, -1, 0] == pytest.approx(120, abs=6)


def test_an_input_that_vanished_costs_only_its_own_image(tmp_path):
    results = [detected(tmp_path / "gone.png"), detected(save(tmp_path / "here.png"))]
    with pytest.raises(InputError, match=r"lacks 1 image .*gone\.png"):
        export_annotated(out := tmp_path / "out", DETECTOR, results, ALL)
    assert files(out) == ["here.annotated.png"]


def test_an_image_that_cannot_be_written_stops_the_whole_export(tmp_path):
    results = [detected(save(tmp_path / f"{stem}.png")) for stem in ("a", "x" * 250, "z")]
    with pytest.raises(OutputError, match="too long"):
        export_annotated(out := tmp_path / "out", DETECTOR, results, ALL)
    assert not out.exists()


@pytest.mark.parametrize("name", ["a.csv", "a.json"])
def test_a_cancelled_export_keeps_the_old_file(tmp_path, name):
    def cancel(message, share):
        if share:
            raise Cancelled

    (path := tmp_path / name).write_text("old")
    with pytest.raises(Cancelled):
        export_results(path, DETECTOR, [detected(Path("a.jpg"))] * 2, ALL, cancel, overwrite=True)
    assert (files(tmp_path), path.read_text()) == ([name], "old")


def test_box_formats_need_a_detector(tmp_path):
    for export in export_coco, export_yolo_labels:
        with pytest.raises(InputError, match="needs boxes"):
            export(tmp_path / "a.json", model_of(head=Head("classify")), [], ALL)


def archived(path, *runs, model=DETECTOR):
    with closing(TensorArchive(path, model)) as archive:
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


def test_an_input_that_failed_keeps_its_row(tmp_path):
    good = {"y": np.ones((1, 2))}
    saved = archived(tmp_path / "a.npy", {}, good, {}, good)
    assert np.isnan(saved).all(axis=1).tolist() == [True, False, True, False]


def test_rows_of_varying_number_name_their_inputs(tmp_path):
    tail = SimpleNamespace(outputs={"y": (None, 6)})
    model = replace(DETECTOR, graph=replace(DETECTOR.graph, tail=tail), timing_only=True)
    runs = {"y": np.ones((2, 6))}, {}, {"y": np.ones((0, 6))}, {"y": np.ones((1, 6))}
    with archived(tmp_path / "a.npz", *runs, model=model) as saved:
        assert (saved["y"].shape, saved["y.input"].tolist()) == ((3, 6), [0, 0, 3])
        assert saved["timing_only"]


def test_csv_does_not_pass_random_weights_off_as_nothing_found(tmp_path):
    result = Result(Source(Path("a.jpg")), warning="The model is timing only.")
    export_results(tmp_path / "a.csv", DETECTOR, [result], ALL)
    assert "timing only" in (tmp_path / "a.csv").read_text("utf-8")
