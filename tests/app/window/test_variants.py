import json
import re

import pytest
from PySide6.QtCore import QMimeData, Qt
from PySide6.QtGui import QImage

import engine
from engine import settings_folder
from engine.examples import EXAMPLES
from engine.profiling import Change
from engine.runtime.findings.tuning_store import stored_tuning
from tests.app.driving import (
    banners,
    close,
    command,
    drop,
    labels,
    pick,
    press,
    results,
    settle,
    type_into,
)
from tests.app.profiling.pointing import panel
from tests.app.window import files


@pytest.fixture
def two(start, tmp_path):
    """A classifier that has run on six pictures, and then the same with red and blue swapped."""
    window = start(files.classifier(tmp_path), files.pictures(tmp_path / "all", 6)[0].parent)
    window.session.run_all()
    settle(window)
    window.session.models.adjust(channels="bgr")
    settle(window)
    return window


def test_two_variants_are_shown_together_and_their_differences_listed(two):
    bar, gallery = two.image.contrast, two.session.gallery
    variants = panel(two, "Variants")
    assert [tuple(row[1:3]) for row in variants.table.rows] == [
        ("fp32, 16x16", "baseline"),
        ("fp32, 16x16, channels BGR", "● open"),
    ]
    variants.table.selectRow(0)
    press(variants, "Compare answers")
    settle(two)
    assert bar.text.text() == "Now: red becomes blue." and two.image.other.isVisible()
    assert "red" in two.image.other_title.text().splitlines()[1]
    press(bar, "Find the images that differ")
    settle(two)
    assert [entry.name[6:-4] for entry in gallery.shown] == ["red", "blue"] * 2
    assert bar.find_button.text() == "4 of 6 images differ"


def test_going_back_brings_the_results_back_unless_the_files_changed(two, tmp_path):
    assert panel(two, "Comparison").changes.rows == [("Channels", "RGB", "BGR")]
    runs = two.panels["Variants"]
    runs.table.selectRow(0)
    runs.use.trigger()
    settle(two)
    assert all(label in name for name, label in labels(two).items()) and len(labels(two)) == 6
    assert len(runs.table.rows) == 2
    files.weights(tmp_path / "colours.bin", shift=1)
    command(two, "Reload").trigger()
    settle(two)
    assert labels(two) == {"00000-red.png": "green"}
    two.session.contrast.choose(two.session.profiles.measurements[0])
    settle(two)
    assert "have changed since" in banners(two) and not two.session.contrast.measurement


def test_runs_pictures_and_the_workspace_come_back_after_a_restart(two, start):
    (data := QMimeData()).setImageData(QImage(8, 8, QImage.Format.Format_RGB32))
    two.session.intake.take(data)
    settle(two)
    two.session.gallery.step(-2)
    runs = panel(two, "Variants")
    runs.table.selectRow(0)
    type_into(runs.name, "as trained")
    runs.pin.trigger()
    two.panels["Advice"].target.setValue(5000)
    names, profile = (
        [e.name for e in two.session.gallery.shown],
        two.session.profiles.measurements[0].profile,
    )
    close(two)
    window = start()
    session, runs = window.session, window.panels["Variants"]
    assert window.workspaces.current == "Optimize" and session.profiles.baseline.profile == profile
    assert [
        e.name for e in session.gallery.shown
    ] == names and session.gallery.current.name == names[4]
    assert {"as trained: fp32, 16x16", "baseline", "✓ pass"} <= set(
        panel(window, "Variants").table.rows[0]
    )
    assert len(runs.table.rows) == 2 and session.gallery.shown[-1].source.path.exists()
    session.gallery.clear()
    session.profiles.remove(session.profiles.baseline)
    close(window)
    assert not list(settings_folder().glob("pasted/*"))
    assert len(list(settings_folder().glob("runs/*"))) == 1
    assert start().session.gallery.only_samples


def test_damaged_history_is_named_and_left_alone(start):
    (path := settings_folder() / "runs" / "00001-a.json").parent.mkdir()
    path.write_text("{")
    (settings_folder() / "images.json").write_text('{"files": [3]}')
    window = start()
    assert results(window) and "not remembered" in banners(window)
    close(window)
    assert path.read_text() == "{"


def test_try_shows_the_gain_and_the_answers_with_undo_and_keep(window, monkeypatch):
    monkeypatch.setattr("engine.variants.experiments.SECONDS", 0.05)
    session, advice = window.session, panel(window, "Advice")
    session.advisor.attempt(Change("an input of 96x96", input_size=(96, 96)))
    settle(window)
    assert session.active.loaded.model.image_shape == (96, 96, 3)
    assert session.advisor.tried.compared == 4
    press(advice, "Undo")
    settle(window)
    assert session.active.loaded.model.image_shape == (128, 128, 3) and not session.advisor.tried
    session.advisor.attempt(Change("fp16", precision="fp16"))
    settle(window)
    press(advice, "Keep")
    assert window.toolbar.precision.value == "fp16" and len(session.variant_list.rows) == 3


def test_tuning_that_is_tried_makes_a_variant_and_stores_nothing(
    own_cache, window, monkeypatch, device
):
    from engine.runtime import TuningResult

    def pin_a_rival(network, *_):
        step = next(step for step in network.steps if len(step.candidates) > 1)
        return TuningResult({step.name: step.candidates[1].label}, 1, 1, 1, 0, (), ())

    monkeypatch.setattr("engine.variants.experiments.SECONDS", 0.05)
    monkeypatch.setattr("engine.variants.experiments.tune", pin_a_rival)
    active = window.session.active
    window.session.advisor.attempt(Change("tuning", tune=True))
    settle(window)
    assert len(active.loaded.model.pins) == 1 and not stored_tuning(device).times
    active.configure(fast_math=True)  # The kernels were chosen for the other options.
    settle(window)
    assert not active.loaded.model.pins


def test_a_definitions_run_table_is_used_unless_a_flag_says_otherwise(start, tmp_path):
    path = tmp_path / "half.toml"
    path.write_text('network = "shapes"\n[run]\nprecision = "fp16"\nbatch = 2\n')
    window = start(path, EXAMPLES["shapes"].samples[0])
    measured = window.session.profiles.current.profile.options
    assert (window.toolbar.precision.value, measured.batch) == ("fp16", 2) and results(window)
    assert start(path, precision="fp32").session.active.variant.options.precision == "fp32"


def test_the_page_leads_with_the_advice_and_has_the_evidence(two, tmp_path, answer_dialog):
    profiles = two.session.profiles
    profiles.pin(profiles.measurements[0])
    profiles.set_target(5000)
    command(two, "Verify").trigger()
    settle(two)
    for entry, name in ("Profile as a page", "a.html"), ("Profile as JSON", "a.json"):
        answer_dialog(tmp_path / name)
        command(two, entry).trigger()
    settle(two)
    page = (tmp_path / "a.html").read_text(encoding="utf-8")
    assert json.loads((tmp_path / "a.json").read_text())["advice"] == [
        each.text for each in two.session.advisor.advice
    ]
    order = "meets the target", "00000-red.png: blue", "Nothing was guessed", "Every step agrees"
    assert re.search(".*".join([*order, "<td>RGB</td><td>BGR", "The network"]), page, re.DOTALL)


def test_the_selection_is_typed_ticked_remembered_and_saved(window, tmp_path, answer_dialog):
    controls = window.panels["Results"].controls
    type_into(controls.fields["threshold"], "0.875")
    controls.agnostic.click()
    controls.classes.fill()
    controls.classes.items.findItems("square")[0].setCheckState(Qt.CheckState.Checked)
    assert results(window) == ["square"] and set(labels(window).values()) <= {"square", ""}
    window.session.models.open("parking-mobilenet")
    settle(window)
    assert not window.session.viewer.selection.classes
    pick(window.toolbar.model, "shapes")
    settle(window)
    answer_dialog(tmp_path / "a.toml")
    command(window, "Save as definition").trigger()
    saved = engine.load(tmp_path / "a.toml").selection
    assert (saved.threshold, saved.classes, saved.agnostic) == (0.875, ("square",), True)


def test_labels_never_cover_each_other_and_can_be_hidden(window):
    controls, canvas = window.panels["Results"].controls, window.image.canvas
    controls.sliders["threshold"].setValue(1)
    controls.sliders["iou"].setValue(100)
    canvas.repaint()
    places = list(canvas.painting.captions.values())
    assert len(places) > 6 and not any(
        a.intersects(b) for n, a in enumerate(places) for b in places[:n]
    )
    command(window, "Labels").trigger()
    window.session.viewer.pick(2)
    canvas.repaint()
    assert list(canvas.painting.captions) == [2]


def test_any_number_of_messages_take_one_line(window, tmp_path):
    before = window.workspaces.height()
    for number in range(4):
        window.session.notices.post(f"test {number}", f"Problem {number}.\n" * 9)
    drop(window, tmp_path / "absent.onnx")
    settle(window)
    assert banners(window).count("Problem") == 36
    assert 0 < before - window.workspaces.height() < 3 * window.fontMetrics().height()


def test_quantising_opens_the_new_file_and_can_be_undone(window, monkeypatch, tmp_path):
    monkeypatch.setattr("engine.variants.experiments.SECONDS", 0.05)
    monkeypatch.setattr("app.views.files.Files._ask_save", lambda *_: tmp_path / "int8.onnx")
    before = sorted(labels(window))
    command(window, "Quantise to int8").trigger()
    settle(window)
    assert window.session.profiles.current.profile.quantised
    assert sorted(labels(window)) == before
    press(window.panels["Quantise"], "Undo")
    settle(window)
    assert not window.session.models.model.graph.quantised
