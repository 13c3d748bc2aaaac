import shutil

import pytest

from engine.examples import EXAMPLES
from tests.app.driving import labels, pick, press, settle
from tests.app.profiling.pointing import panel


@pytest.fixture(autouse=True)
def _brief(monkeypatch):
    monkeypatch.setattr("engine.variants.experiments.SECONDS", 0.05)
    monkeypatch.setattr("engine.variants.quantising.calibration.WANTED_SAMPLES", 4)
    monkeypatch.setattr("engine.variants.quantising.calibration._SENSITIVITY_SAMPLES", (1, 1))


def test_the_user_chooses_the_images_and_the_float_layers(window, monkeypatch, tmp_path):
    folder = tmp_path / "calibration"
    folder.mkdir()
    shutil.copy(EXAMPLES["shapes"].samples[0], folder)
    (folder / "broken.jpg").touch()
    monkeypatch.setattr("app.views.files.Files._ask_folder", lambda *_: folder)
    monkeypatch.setattr("app.views.files.Files._ask_save", lambda *_: tmp_path / "int8.onnx")
    session, view, before = window.session, panel(window, "Quantise"), labels(window)
    pick(view.images, "Choose a folder")
    press(view, "Calibrate")
    settle(window)
    calibration = session.quantiser.calibration
    assert "calibrated on 1 input," in view.caution.text() and "1 input left" in view.caution.text()
    assert len(view.table.rows) == view.chart.count == len(calibration.layers)
    assert window.graph.measure.value == "sensitivity" and window.graph.canvas.fills

    number, name, *_ = next(row for row in view.table.rows if row[3] == "int8")
    view.chart.picked.emit(number - 1)
    settle(window)
    assert session.drawing.diagram.tree.listing[session.drawing.layer].name == name
    press(view, "Keep in float")
    first_choice = set(session.quantiser.float_layers)
    press(view, "More in float")
    chosen = {row[1] for row in view.table.rows if row[3] == "float"}
    assert name in first_choice < chosen

    press(view, "Save and try…")
    settle(window)
    layers = {layer.name for layer in calibration.layers}
    nodes = [node for node in session.models.model.graph.nodes if node.name in layers]
    assert {node.name for node in nodes if node.op.scales is None} == chosen
    assert labels(window).keys() == before.keys()
    latency, answers = view.tried.card.figures.figures
    assert view.tried.isVisible() and "ms" in latency.value and answers.value.endswith("of 1")
    assert not view.tried.card.details.isVisible() and "int8" in view.tried.card.details.text()
    lines = [line for box in window.graph.canvas.diagram.boxes for line in box.lines]
    assert any("int8" in line.badge for line in lines)

    press(panel(window, "Quantise"), "Open the float model")
    settle(window)
    assert session.quantiser.calibration is calibration and not view.body.empty
    view.symmetric.click()
    assert "saving calibrates again" in view.caution.text()
    session.models.adjust(channels="bgr")
    settle(window)
    assert view.body.empty and window.graph.measure.value == "time"


def test_a_failed_calibration_says_why(window, monkeypatch, tmp_path):
    (tmp_path / "empty.jpg").touch()
    monkeypatch.setattr("app.views.files.Files._ask_files", lambda *_: [tmp_path / "empty.jpg"])
    view = panel(window, "Quantise")
    pick(view.images, "Choose files")
    press(view, "Calibrate")
    settle(window)
    assert view.body.empty and "empty.jpg is empty" in view.body.hint.text()
