import csv
import json

import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest

from app.state.inputs import thumbnails
from app.state.predict import batch
from tests.app import driving
from tests.app.driving import banners, command, drop, pick, press, results, settle, wait_for
from tests.app.window import files


def listed(window):
    return window.panels["Images"].list.model().stringList()


def done(window):
    return len(window.session.gallery.answers)


def run_all(window):
    press(window.panels["Images"], "Run all")
    settle(window)


@pytest.fixture
def sorted_folder(start, tmp_path):
    """Five pictures in class folders, one of them in the wrong one, and an empty file."""
    for name, colour in {
        "red/a": "red", "red/b": (110, 90, 20), "red/c": "blue",
        "blue/a": "blue", "green/a": "green",
    }.items():  # fmt: skip
        files.picture(tmp_path / "day" / f"{name}.png", colour)
    (tmp_path / "day" / "green" / "empty.jpg").touch()
    return start(files.classifier(tmp_path), tmp_path / "day")


@pytest.fixture
def long_run(start, tmp_path, monkeypatch):
    """Run all, under way, with one picture in each slice."""
    monkeypatch.setattr(batch, "SLICE_S", 0)
    window = start(files.classifier(tmp_path), files.pictures(tmp_path / "many", 300)[0].parent)
    window.session.batch.changed.connect(
        lambda: (
            done(window) == 5
            and not window.session.batch.paused
            and window.panels["Images"].runner.pause.trigger()
        )
    )
    run_all(window)
    return window


def test_one_bad_file_costs_one_result(sorted_folder):
    run_all(sorted_folder)
    gallery = sorted_folder.session.gallery
    labels = {e.name: gallery.best(e)[0] or gallery.answer(e).error for e in gallery.shown}
    assert "is empty" in labels.pop("green/empty.jpg")
    assert list(labels.values()) == ["blue", "green", "red", "red", "blue"]
    pick(sorted_folder.panels["Images"].filters.what, "Files that failed")
    settle(sorted_folder)
    assert listed(sorted_folder) == ["green/empty.jpg"]
    assert "is empty" in sorted_folder.image.hint.text()


def test_filter_sort_and_step(sorted_folder):
    window, panel = sorted_folder, sorted_folder.panels["Images"]
    run_all(window)
    pick(panel.filters.what, "red")
    assert listed(window) == ["red/a.png", "red/b.png"]
    next(a for a in panel.filters.order.menu().actions() if "lowest" in a.text()).trigger()
    assert listed(window) == ["red/b.png", "red/a.png"]
    for widget, key, name in (
        (panel.list, Qt.Key.Key_Up, "b"),
        (window.image.canvas, Qt.Key.Key_Right, "a"),
    ):
        QTest.keyClick(widget, key)
        settle(window)
        assert window.image.name.text() == f"{name}.png"
    panel.filters.score.setValue(90)
    assert listed(window) == ["red/a.png"]
    panel.filters.score.setValue(100)
    press(panel, "Show all")
    assert len(listed(window)) == 6


def test_run_all_pauses_lets_a_click_in_and_goes_on(long_run):
    window, runner = long_run, long_run.panels["Images"].runner
    assert runner.speed.text() == "Paused" and done(window) < 10
    runner.pause.trigger()
    window.session.gallery.choose(window.session.gallery.shown[-1])
    wait_for(lambda: results(window)[:1] == ["blue"])
    assert done(window) < 300 and "left" in runner.speed.text()
    settle(window)
    assert all(
        window.session.gallery.best(entry)[0] in entry.name
        and len(window.session.gallery.answer(entry).results) == 1
        for entry in window.session.gallery.shown
    )


def test_cancelling_keeps_the_results_so_far(long_run):
    before = done(long_run)
    command(long_run, "Cancel").trigger()
    assert not long_run.session.batch.running and done(long_run) == before
    run_all(long_run)
    assert done(long_run) == 300 and long_run.session.batch.runs == 300 - before


def test_another_model_drops_the_results_and_the_run(long_run, tmp_path):
    drop(long_run, files.classifier(tmp_path, "shifted", shift=1))
    settle(long_run)
    assert not long_run.session.batch.running
    assert list(driving.labels(long_run).values()) == ["green"]


def test_10000_images_are_listed_and_only_those_in_view_are_read(start, tmp_path, monkeypatch):
    data, read, real = (
        files.picture(tmp_path / "one.png", "red").read_bytes(),
        [],
        thumbnails.read_thumbnail,
    )
    monkeypatch.setattr(thumbnails, "read_thumbnail", lambda *a: read.append(a[0]) or real(*a))
    (folder := tmp_path / "many").mkdir()
    for n in range(10_000):
        (folder / f"{n:05}.png").write_bytes(data)
    window = start(files.classifier(tmp_path), folder)
    QTest.keyClick(window.panels["Images"].list, Qt.Key.Key_End)
    wait_for(lambda: folder / "09999.png" in read)
    settle(window)
    assert len(listed(window)) == 10_000 and len(read) < 50
    assert window.image.name.text() == "09999.png"


def test_an_export_runs_what_has_not_run_and_follows_the_filter(
    sorted_folder, tmp_path, answer_dialog
):
    answer_dialog(tmp_path / "all.json")
    command(sorted_folder, "Results as JSON").trigger()
    settle(sorted_folder)
    assert len(json.loads((tmp_path / "all.json").read_text())["results"]) == 6
    pick(sorted_folder.panels["Images"].filters.what, "blue")
    sorted_folder.panels["Results"].controls.sliders["top"].setValue(1)
    answer_dialog(tmp_path / "blue.csv")
    command(sorted_folder, "Results as JSON").trigger()
    settle(sorted_folder)
    rows = csv.DictReader((tmp_path / "blue.csv").read_text("utf-8-sig").splitlines())
    assert [row["label"] for row in rows] == ["blue", "blue"]


def test_a_detector_exports_pictures_yolo_labels_and_coco(window, tmp_path, answer_dialog):
    for entry, path in (
        ("Annotated", tmp_path),
        ("YOLO", tmp_path),
        ("COCO results", tmp_path / "coco.json"),
    ):
        answer_dialog(path)
        command(window, entry).trigger()
    settle(window)
    name = window.session.viewer.path.stem
    assert len(list(tmp_path.glob("*.annotated.jpg"))) == len(listed(window))
    assert len((tmp_path / f"{name}.txt").read_text().splitlines()) == len(results(window))
    boxes = json.loads((tmp_path / "coco.json").read_text())
    assert sum(name in box["file_name"] for box in boxes) == len(results(window))


def test_a_failed_export_says_why_and_keeps_the_results(window, tmp_path, answer_dialog):
    (tmp_path / "file").touch()
    answer_dialog(tmp_path / "file" / "results.json")
    command(window, "Results as JSON").trigger()
    settle(window)
    assert "results.json" in banners(window) and results(window)


def test_closing_images(sorted_folder):
    gallery = sorted_folder.session.gallery
    gallery.remove(gallery.current)
    settle(sorted_folder)
    assert results(sorted_folder)[0] == "green" and len(listed(sorted_folder)) == 5
    command(sorted_folder, "Close all images").trigger()
    settle(sorted_folder)
    assert (
        sorted_folder.image.empty
        and sorted_folder.welcome.isVisible()
        and not results(sorted_folder)
    )


def test_a_folder_export_asks_before_it_replaces_labels(window, tmp_path, answer_dialog):
    (truth := tmp_path / "shapes-1.txt").write_text("mine")
    answer_dialog(tmp_path)
    command(window, "YOLO").trigger()
    settle(window)
    assert "shapes-1.txt exists" in banners(window) and truth.read_text() == "mine"
    press(window, "Replace")
    settle(window)
    assert truth.read_text() != "mine" and not banners(window)


def test_a_click_ranks_the_images_by_similarity(start, tmp_path):
    for name, colour in {"a": "red", "b": "blue", "c": (90, 20, 150), "d": (9, 9, 99)}.items():
        files.picture(tmp_path / "all" / f"{name}.png", colour)
    model = files.classifier(tmp_path)
    model.write_text(model.read_text().replace("classify", "embedding").replace("labels =", "#"))
    window = start(model, tmp_path / "all")
    rows = window.panels["Images"].list
    place = rows.visualRect(rows.model().index(1, 0)).center()
    QTest.mouseClick(rows.viewport(), Qt.MouseButton.LeftButton, pos=place)
    settle(window)
    wait_for(lambda: listed(window) == ["b.png", "d.png", "c.png", "a.png"])
    QTest.keyClick(rows, Qt.Key.Key_Down)
    gallery = window.session.gallery
    assert (gallery.query.name, gallery.current.name) == ("b.png", "d.png")
    assert gallery.similarity(gallery.shown[-1]) == pytest.approx(8400 / 40800, abs=1e-3)


def test_class_folders_are_offered_to_a_model_without_labels(start, tmp_path):
    for name in "cat", "dog", "eel":
        files.picture(tmp_path / "pets" / name / "0.png", "green")
    files.weights(tmp_path / "net.bin")
    window = start(files.definition(tmp_path / "net.toml", labelled=False), tmp_path / "pets")
    press(window, "Use their names")
    settle(window)
    assert window.session.models.model.head.labels == ("cat", "dog", "eel")
    assert "folder for each class" not in str(banners(window))
