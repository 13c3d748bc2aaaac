import numpy as np
import pytest
from PIL import Image
from PySide6.QtCore import QPoint, QPointF, QRectF, Qt
from PySide6.QtGui import QGuiApplication, QWheelEvent
from PySide6.QtTest import QTest

from engine.formats import write_onnx
from tests.app.driving import command, drop, results, settle
from tests.engine.kernels.frames import table_detector

LEFT = Qt.MouseButton.LeftButton


def on_screen(canvas, x, y):
    return canvas.to_screen(QRectF(x, y, 0, 0)).topLeft().toPoint()


def shown_colour(canvas, x, y):
    return canvas.grab().toImage().pixelColor(on_screen(canvas, x, y)).getRgb()[:3]


def test_a_7_by_13_picture_has_no_skewed_rows(window, tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (13, 7, 3), np.uint8)
    Image.fromarray(pixels).save(tmp_path / "odd.png")
    drop(window, tmp_path / "odd.png")
    settle(window)
    window.panels["Results"].controls.sliders["threshold"].setValue(100)
    canvas = window.image.canvas
    seen = [[shown_colour(canvas, x + 0.5, y + 0.5) for x in range(7)] for y in range(13)]
    assert np.array_equal(seen, pixels)


def test_every_exif_orientation_is_shown_as_the_network_gets_it(window, tmp_path):
    image = Image.new("RGB", (60, 40))
    image.paste("red", (0, 0, 16, 16))
    window.panels["Results"].controls.sliders["threshold"].setValue(100)
    corners = [(0, 0), (1, 0), (1, 1), (0, 1), (0, 0), (1, 0), (1, 1), (0, 1)]
    for orientation, (right, low) in enumerate(corners, 1):
        (exif := Image.Exif())[0x0112] = orientation
        image.save(path := tmp_path / f"{orientation}.jpg", exif=exif)
        drop(window, path)
        settle(window)
        width, height = (60, 40) if orientation < 5 else (40, 60)
        assert (
            shown_colour(window.image.canvas, 4 + right * (width - 8), 4 + low * (height - 8))[0]
            > 200
        )
        assert window.session.viewer.answer.sample.pixels[-low, -right, 0] > 200


def test_a_box_picked_in_the_image_is_picked_in_the_list_and_back(window):
    canvas, listed = window.image.canvas, window.panels["Results"].list
    left, top, right, bottom = canvas.painting.outlines[2].bounds
    QTest.mouseClick(canvas, LEFT, pos=on_screen(canvas, (left + right) / 2, (top + bottom) / 2))
    assert listed.currentIndex().row() == canvas.picked == 2
    QTest.mouseClick(
        listed.viewport(), LEFT, pos=listed.visualRect(listed.model().index(1)).center()
    )
    assert canvas.picked == 1
    QTest.mouseClick(canvas, LEFT, pos=QPoint(1, 1))
    assert canvas.picked is None and not listed.selectedIndexes()


def test_zoom_keeps_the_point_under_the_pointer_and_a_drag_pans(window):
    canvas = window.image.canvas
    fitted, point = canvas.zoom, QPointF(canvas.rect().center() + QPoint(30, 20))
    before = canvas.to_image(point)
    none = Qt.MouseButton.NoButton, Qt.KeyboardModifier.NoModifier, Qt.ScrollPhase.NoScrollPhase
    QGuiApplication.sendEvent(
        canvas, QWheelEvent(point, point, QPoint(), QPoint(0, 720), *none, False)
    )
    assert canvas.zoom > 3 * fitted
    assert canvas.to_image(point).toTuple() == pytest.approx(before.toTuple())
    QTest.mousePress(canvas, LEFT, pos=point.toPoint())
    QTest.mouseMove(canvas, moved := point.toPoint() + QPoint(40, -25))
    QTest.mouseRelease(canvas, LEFT, pos=moved)
    assert canvas.to_image(QPointF(moved)).toTuple() == pytest.approx(before.toTuple())
    command(window, "Actual size").trigger()
    assert canvas.zoom == pytest.approx(1)
    command(window, "Fit to window").trigger()
    assert canvas.zoom == fitted


def test_sliders_apply_at_once_without_a_run(window):
    controls, answer, count = (
        window.panels["Results"].controls,
        window.session.viewer.answer,
        len(results(window)),
    )
    controls.sliders["threshold"].setValue(100)
    assert not results(window) and not window.image.canvas.painting.outlines
    assert window.panels["Results"].panel.title.text() == "Nothing scores above 1"
    controls.sliders["threshold"].setValue(1)
    controls.sliders["iou"].setValue(100)
    assert len(results(window)) == len(answer.prediction.parts[0].scores) >= count
    settle(window)
    assert window.session.viewer.answer is answer


def test_a_detector_keeps_its_raw_outputs_after_many_runs(window, tmp_path):
    """From some image on, the device could send back only the likely candidates."""
    write_onnx(table_detector(), tmp_path / "table.onnx")
    Image.new("RGB", (23, 13), "grey").save(tmp_path / "grey.png")
    drop(window, tmp_path / "table.onnx", tmp_path / "grey.png")
    settle(window)
    viewer = window.session.viewer
    for _ in range(12):
        viewer.run()
        settle(window)
    assert viewer.answer.prediction
    assert [output.shape for output in viewer.answer.outputs.values()] == [(1, 64, 299)]
