"""The error analysis in the Accuracy workspace."""

import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest

import engine
from app.state.accuracy.review import SUSPECTS
from tests.app.driving import banners, drop, pick, press, settle
from tests.app.profiling.pointing import panel
from tests.app.window import files
from tests.engine.vision import labelled


@pytest.fixture(autouse=True)
def _brief(monkeypatch):
    monkeypatch.setattr("engine.variants.evaluation.PROFILE_SECONDS", 0.01)


def double_click(view, row):
    place = view.visualRect(view.model().index(row, 0)).center()
    for send in QTest.mouseClick, QTest.mouseDClick:
        send(view.viewport(), Qt.MouseButton.LeftButton, pos=place)


def test_a_classifiers_weakness_leads_to_its_images(start, tmp_path, answer_dialog):
    mislabelled, *dim = files.dim_set(tmp_path / "set")
    window = start(files.classifier(tmp_path))
    session = window.session
    session.evaluating.open(tmp_path / "set")
    settle(window)
    bar = window.panels["Data set"]
    assert "darkest images" in bar.card.sentence.text()
    press(bar, "See the mistakes")
    settle(window)
    view = window.panels["Mistakes"]
    assert view.isVisible() and {each.path for each in session.review.mistakes} == set(dim)
    assert view.grid.tile_at(0).pixels is not None and not view.detail.view.isVisible()

    view.scope.click()
    view.kinds[SUSPECTS].click()
    settle(window)
    assert [each.path for each in session.review.mistakes] == [mislabelled]
    view.detail.explain.toggle.trigger()
    settle(window)
    assert view.detail.explain.caption.text().startswith("What drove green")
    answer_dialog(tmp_path / "out")
    press(view, "Save")
    settle(window)
    assert [path.name for path in tmp_path.glob("out/*/*")] == ["mislabelled.mistakes.jpg"]
    session.review.reveal_main_finding()
    press(view, "Save")  # Other images are added to the folder, and the first one stays.
    settle(window)
    assert len(list(tmp_path.glob("out/*/*"))) == 1 + len(dim)
    double_click(view.grid, 0)
    settle(window)
    assert (
        window.image.isVisible() and session.viewer.still.source.path == session.review.mistake.path
    )

    session.models.adjust(channels="bgr")
    settle(window)
    session.evaluating.start()
    settle(window)
    changes = panel(window, "Changes")
    assert [figure.value for figure in changes.card.figures.figures[1:]] == ["16", "6"]
    assert changes.table.rows[0][0] == "blue" and changes.grid.model().rowCount() == 22
    assert changes.grid.tile_at(0).pixels is not None


def test_a_detectors_mistakes_are_filtered_and_its_thresholds_stored(start, tmp_path):
    engine.save_definition(engine.load("shapes"), definition := tmp_path / "mine.toml")
    window = start(definition)
    session = window.session
    drop(window, labelled.coco(tmp_path, 14))
    settle(window)
    view = panel(window, "Mistakes")
    assert "mAP50" in view.kinds["wrong class"].text()
    view.kinds["wrong class"].click()
    label = session.review.mistakes[0].truth
    pick(view.classes, label)
    listed = session.review.mistakes
    assert 0 < len(listed) < len(session.review.scored.mistakes)
    assert all(e.kind == "wrong class" and label in (e.truth, e.predicted) for e in listed)
    settle(window)
    captions = [each.caption for each in view.detail.canvas.painting.outlines.values()]
    assert captions == [listed[0].summary, f"label: {listed[0].truth}"]

    press(panel(window, "Score"), "Store a threshold for each class")
    settle(window)
    best = {each.name: each.threshold for each in session.evaluating.score.analysis.thresholds}
    assert dict(engine.load(definition).selection.thresholds) == best != {}
    assert dict(session.viewer.selection.thresholds) == best and not banners(window)
    assert session.evaluating.scored  # Thresholds play no part in a score, so it stays.

    double_click(panel(window, "Mistakes").grid, 0)
    settle(window)
    window.panels["Results"].explain.toggle.trigger()
    settle(window)
    assert session.explainer.found.finding == session.viewer.findings[0]
    assert window.image.canvas.painting.translucent
