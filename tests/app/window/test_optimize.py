import json
import shlex
import sys

import pytest
from PySide6.QtGui import QAction, QGuiApplication

import engine
from app.main import main
from engine.profiling import Change
from tests import brief_search
from tests.app.driving import banners, command, drop, pick, press, settle, wait_for
from tests.app.profiling.pointing import panel
from tests.app.window import files
from tests.engine.vision import labelled


@pytest.fixture(autouse=True)
def _brief(monkeypatch):
    monkeypatch.setattr("engine.variants.evaluation.PROFILE_SECONDS", 0.01)
    monkeypatch.setattr("engine.variants.experiments.SECONDS", 0.05)
    brief_search.shorten(monkeypatch)
    brief_search.time_by_work(monkeypatch)


def test_a_search_is_stopped_goes_on_and_its_winner_is_used_and_exported(
    window, tmp_path, answer_dialog
):
    session = window.session
    goal = panel(window, "Goal")
    answer_dialog(labelled.yolo(tmp_path / "set", 6).parent)
    goal._choose_dataset()
    settle(window)
    goal.speed_up.setValue(1.5)
    goal.max_drop.setValue(1)
    shown = session.active.loaded
    press(goal, "Optimize")
    wait_for(lambda: session.optimizer.result)
    session.optimizer.cancel()
    settle(window)
    if not session.optimizer.result.is_finished:
        press(goal, "Go on")
        settle(window)
    winner = window.panels["Winner"]
    table = window.panels["Variants"].table
    speed_up, latency, *_ = winner.card.figures.figures
    assert (speed_up.value, speed_up.status) == ("1.78x", "good") and latency.before
    assert winner.card.sentence.status == "good" and session.active.loaded is shown
    assert [tuple(row[1:3]) for row in table.rows[:2]] == [
        ("fp32, 128x128", "● open, baseline"),
        ("fp32, 96x96", "★ winner"),
    ]
    assert len(window.panels["Trade-off"].chart.points) == len(table.rows) == 2
    paths = "new/out", "a.onnx", "newer/c", "a.html"
    for export, path in zip(filter(QAction.text, winner.exports.actions()), paths, strict=True):
        answer_dialog(tmp_path / path)
        export.trigger()
    press(winner, "Use it")
    settle(window)
    assert table.rows[1][2] == "★ winner, ● open" and len(table.rows) == 2
    for path in "new/out/best.toml", "a.onnx":
        assert engine.load(tmp_path / path).image_shape == (96, 96, 3)
    assert "96" in (tmp_path / "newer/c/c.h").read_text()
    assert (tmp_path / "a.html").exists() and not banners(window)


def test_another_model_is_compared_only_when_asked(window, tmp_path):
    drop(window, files.classifier(tmp_path))
    settle(window)
    variants = panel(window, "Variants")
    assert [row.speed_up for row in window.session.variant_list.rows] == [1, None]
    assert variants.table.rows[1][1].startswith("shapes, fp32")
    variants.table.selectRow(1)
    assert panel(window, "Comparison").title.text() == "This is another model"
    variants.pin.trigger()
    assert all(row.speed_up for row in window.session.variant_list.rows)


def test_try_scores_both_variants_when_a_data_set_is_open(window, tmp_path):
    drop(window, labelled.yolo(tmp_path, 6))
    settle(window)
    window.session.advisor.attempt(Change("96x96", input_size=(96, 96)))
    before = window.session.evaluating.score.value
    settle(window)
    score = window.session.advisor.tried.score
    assert (score.images, score.before) == (6, before) and score.after != before


@pytest.mark.skipif(sys.platform == "win32", reason="It splits the command as a POSIX shell does.")
def test_the_copied_command_scores_what_the_window_does(start, tmp_path, capsys, answer_dialog):
    data = tmp_path / "it's a set; $HOME"
    for colour in files.COLOURS:
        files.picture(data / colour / "a.png", colour)
    window = start(files.classifier(tmp_path))
    session = window.session
    session.evaluating.open(data)
    strip = panel(window, "Unsaved settings")
    assert strip.isHidden()
    session.models.adjust(channels="bgr", mean=(-0.5, 0, 0))
    session.evaluating.start()
    settle(window)
    assert strip.isVisible() and "channels and mean" in strip.text.text()
    command(window, "Copy as command").trigger()
    program, *arguments = shlex.split(QGuiApplication.clipboard().text())
    capsys.readouterr()
    assert program == "layerscope" and main([*arguments, "--json"]) == 0
    metrics = json.loads(capsys.readouterr().out)["metrics"]
    assert metrics == session.evaluating.score.metrics and metrics["top1"] < 1

    session.models.adjust(fill=7)  # No flag sets it.
    settle(window)
    pick(window.toolbar.precision, "fp16")
    settle(window)
    press(strip, "Copy as command")
    assert "No flag sets your fill" in banners(window)
    answer_dialog(tmp_path / "saved.toml")
    press(strip, "Save as definition")
    saved = engine.load(tmp_path / "saved.toml")
    assert (saved.preprocessing.fill, saved.run.precision) == (7, "fp16") and strip.isHidden()
