import json

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtTest import QTest

from engine.vision import exports
from tests.app.driving import results, settle


def test_a_mask_is_picked_by_a_click_fades_and_is_exported(start, shared, tmp_path):
    window = start(shared("onnx/yolov8n-seg-int8"), shared("photos/person.jpg"))
    canvas, viewer = window.image.canvas, window.session.viewer
    spot = canvas.to_screen(QRectF(QPointF(235, 200), QPointF(235, 200))).center().toPoint()
    colours = []
    for opacity in 0, 100:
        window.image.opacity.setValue(opacity)
        colours.append(canvas.grab().toImage().pixelColor(spot).getRgb()[:3])
    QTest.mouseClick(canvas, Qt.MouseButton.LeftButton, pos=spot)
    assert results(window)[viewer.picked] == "person"
    assert colours[0] != colours[1] == canvas.painting.areas[viewer.picked][1]
    window.session.exports.export(exports.RESULTS, tmp_path / "a.json")
    window.session.exports.export(exports.ANNOTATED, tmp_path)
    settle(window)
    (result,) = json.loads((tmp_path / "a.json").read_text())["results"]
    assert all(found["mask"]["size"] == [424, 640] for found in result["detections"])
    assert (tmp_path / "person.annotated.jpg").exists()
