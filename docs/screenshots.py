"""Regenerate docs/images from the built-in example: `python -m docs.screenshots`.

It drives the real window, off screen and at double density, and shows only generated images.
"""

import os
import tempfile
from pathlib import Path

from PIL import Image
from PySide6.QtWidgets import QApplication

from app.views.main_window import MainWindow
from app.widgets import theme
from tests.app.driving import close, command, drop, pick, pump, settle, start
from tests.engine.vision import labelled

IMAGES = Path(__file__).parent / "images"


def save(window: MainWindow, name: str) -> None:
    settle(window)
    window.status.remark.clear()
    pump(400)
    window.grab().save(str(path := IMAGES / f"{name}.png"))
    Image.open(path).convert("RGB").save(path, optimize=True)


def main() -> None:
    IMAGES.mkdir(exist_ok=True)
    os.environ.update(QT_QPA_PLATFORM="offscreen", QT_SCALE_FACTOR="2")
    app = QApplication([])
    with tempfile.TemporaryDirectory() as scratch:
        os.environ.update(LAYERSCOPE_SETTINGS=scratch, LAYERSCOPE_CACHE=scratch)
        window = start()
        settle(window)
        save(window, "first-start")

        theme.apply("dark")
        command(window, "Verify").trigger()
        window.reveal("Image")
        save(window, "window")

        theme.apply("light")
        window.reveal("Layer")
        settle(window)
        window.graph.search.setText("body.2.0")
        save(window, "graph")

        window.graph.search.clear()
        labelled.coco(Path(scratch, "calibration"), 12, size=(640, 480))
        window.session.quantiser.choose_images((Path(scratch, "calibration"),))
        window.reveal("Quantise")
        window.session.quantiser.measure()
        save(window, "quantise")

        drop(window, labelled.coco(Path(scratch, "set"), 40, size=(640, 480)))
        settle(window)
        window.reveal("Mistakes")
        save(window, "accuracy")

        goal = window.panels["Goal"]
        pick(goal.speed_kind, "Any speed")
        goal.max_drop.setValue(0.3)
        command(window, "Optimize").trigger()
        save(window, "optimize")
        close(window)
    app.shutdown()


if __name__ == "__main__":
    main()
