"""The files in `30988ea/` were written by that release. Later ones must open them whole.

In the window's settings, FOLDER stands for the folder that held the model and its data set.
"""

import json
import re
import shutil
from pathlib import Path

import pytest

import engine
from engine.devices import Board, boards
from engine.examples import EXAMPLES
from engine.model import Selection
from engine.reports import read_report
from tests.released.test_released import holds

HERE = Path(__file__).parent
STORED = HERE / "30988ea"
IMAGES = EXAMPLES["shapes"].samples


def stored(name):
    return json.loads((STORED / name).read_text())


@pytest.fixture
def settings(tmp_path, monkeypatch):
    """The settings folder, with the model and the data set that it names."""
    for name in "pinned.toml", "tiny.bin":
        shutil.copy(HERE / name, tmp_path)
    for label in "red", "green":
        (tmp_path / "set" / label).mkdir(parents=True)
        for number, image in enumerate(IMAGES, 1):
            shutil.copy(image, tmp_path / "set" / label / f"{label}-{number}.jpg")
    folder = shutil.copytree(STORED / "settings", tmp_path / "settings")
    for file in folder.rglob("*.json"):
        paths = r'"FOLDER/?([^"]*)"'
        file.write_text(re.sub(paths, lambda m: json.dumps(str(tmp_path / m[1])), file.read_text()))
    monkeypatch.setenv("LAYERSCOPE_SETTINGS", str(folder))
    return folder


def test_an_evaluation_report_keeps_its_score_and_its_times(tmp_path):
    engine.write_report(read_report(STORED / "evaluation.json"), tmp_path / "again.json")
    then = stored("evaluation.json")
    del then["account"]  # It follows from the rest, in the words of the release that writes it.
    assert then["score"]["images"] == 8
    assert holds(json.loads((tmp_path / "again.json").read_text()), then)


def test_a_quantised_file_keeps_its_settings_and_its_answer(device):
    model = engine.load(STORED / "quantised.onnx")
    assert model.graph.quantised and not any(note.is_warning for note in model.explanations)
    with engine.compile(model, device) as network:
        (result,) = engine.predict(network, IMAGES[0])
    (then,) = stored("quantised-results.json")["results"]
    assert holds(result.as_dict(), {"classes": then["classes"]})


def test_a_definition_keeps_its_results_table():
    selection = engine.load(STORED / "results.toml").selection
    assert selection == Selection(threshold=0.4, iou=0.6, classes=("star", "circle"), agnostic=True)


def test_hosts_keep_their_library_and_python(settings):
    assert boards() == {"pi@board": Board("/vendor/lib64/libOpenCL.so", "env A=1 python3")}


def test_the_window_keeps_its_settings_runs_and_images(qapp, device, settings):
    from tests.app import driving

    before = {file: json.loads(file.read_text()) for file in settings.rglob("*.json")}
    window = driving.start(device=device.key)
    driving.settle(window)
    session = window.session
    model, pinned = session.models.model, session.profiles.baseline
    assert (model.name, model.preprocessing.filter, model.selection.top) == ("tiny", "area", 2)
    assert (pinned.name, pinned.profile.score.images) == ("With the area filter", 8)
    assert pinned.variant.settings == {"filter": "area"}
    assert session.profiles.target_ms == 12.5 and len(session.evaluating.dataset.items) == 8
    assert len(session.gallery.entries) == 8
    assert session.gallery.current.source.path.name == "green-3.jpg"
    assert "history" not in session.notices.posted
    driving.close(window)

    del before[settings / "window.json"]["layout"]
    for file, then in before.items():
        assert holds(json.loads(file.read_text()), then), file.name
