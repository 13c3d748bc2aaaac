"""A second stage in the window."""

from dataclasses import replace

import pytest
from PySide6.QtCore import QCoreApplication, QMimeData, QPointF, Qt, QUrl
from PySide6.QtGui import QDropEvent

from engine.vision import exports
from tests.app.driving import banners, command, drop, results, settle, type_into
from tests.engine.runtime.custom_files import HEAD, custom, write
from tests.engine.vision import staged
from tests.engine.vision.making import save

PICTURE, BOXES = staged.patches(3, 1)
BOTH = ["even: red 1.00", "odd: green 1.00", "even: blue 1.00"]


@pytest.fixture
def files(tmp_path):
    detector = staged.detector(tmp_path, staged.fractions(BOXES, PICTURE))
    return detector, staged.colours(tmp_path), save(tmp_path / "patches.png", PICTURE)


def drop_in_the_corner(window, path):
    data = QMimeData()
    data.setUrls([QUrl.fromLocalFile(path)])
    place = QPointF(window.width() - 100, window.height() - 60)
    buttons = Qt.MouseButton.LeftButton, Qt.KeyboardModifier.NoModifier
    event = QDropEvent(place, Qt.DropAction.CopyAction, data, *buttons)
    QCoreApplication.sendEvent(window.windowHandle(), event)
    settle(window)


def test_a_model_dropped_on_then_runs_on_each_detection(start, files, tmp_path):
    detector, classifier, picture = files
    window = start(detector, picture)
    session, then = window.session, window.model.then
    window.reveal("Model")
    settle(window)
    assert drop(window, classifier, onto=then.target)
    settle(window)
    assert results(window) == BOTH and then.name.text() == "colours"
    assert session.profiles.current.profile.pipeline.objects == 3

    type_into(then.classes, "odd")
    settle(window)
    assert results(window) == ["even", BOTH[1], "even"]
    type_into(then.margin, "-3")
    assert "margin" in banners(window) and then.margin.text() == "0"
    session.exports.export(exports.CROPS, tmp_path / "crops")
    settle(window)
    assert [path.name for path in (tmp_path / "crops").glob("green/*")] == ["patches_1.png"]

    then.remove.trigger()
    settle(window)
    assert results(window) == ["even", "odd", "even"] and not session.models.variant.settings


def test_the_corner_a_lower_threshold_custom_code_and_a_model_without_boxes(start, files, tmp_path):
    detector, classifier, picture = files
    window = start(detector, picture)
    session = window.session
    session.select(replace(session.viewer.selection, threshold=0.8))
    drop_in_the_corner(window, classifier)
    assert results(window) == BOTH[:1]
    session.select(replace(session.viewer.selection, threshold=0.3))
    settle(window)
    assert results(window) == BOTH

    code = f"kernel void k({HEAD}) {{ y[get_global_id(0)] = 0; }}"
    drop_in_the_corner(window, write(tmp_path, custom('kernel = "k"'), code=code))
    assert "runs OpenCL code of its own: own.cl" in banners(window) and not session.active.variant

    assert not session.models.adjust(head="raw") and "gives no boxes" in banners(window)
    drop(window, classifier)
    settle(window)
    assert session.models.model.name == "colours" and not session.models.model.then
    assert window.model.then.isHidden() and not command(window, "Choose a second").isEnabled()
