"""Regenerate docs/images from the built-in example: `python -m docs.screenshots`.

It drives the real window, off screen and at double density, and shows only generated pictures.
"""

import os
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image
from PySide6.QtWidgets import QApplication

from app.views import theme
from app.views.main_window import MainWindow
from engine.examples.shapes.pictures import LABELS, draw_picture
from tests.app.driving import close, command, drop, pump, settle, start

IMAGES = Path(__file__).parent / "images"


def sorted_pictures(root: Path, count: int) -> Path:
    """Pictures of one or two shapes, each in the folder of its largest."""
    rng, made = np.random.default_rng(0), 0
    while made < count:
        picture, shapes = draw_picture(rng, 480, 360)
        if len(shapes) <= 2:
            folder = root / LABELS[int(max(shapes, key=lambda s: s[3] - s[1])[0])]
            folder.mkdir(parents=True, exist_ok=True)
            Image.fromarray(picture).save(folder / f"{made:03}.jpg", quality=95)
            made += 1
    return root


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
        os.environ["LAYERSCOPE_SETTINGS"] = scratch
        window = start()
        settle(window)
        save(window, "first-start")

        theme.apply("dark")
        window.welcome.hide()
        command(window, "Verify").trigger()
        window.reveal("Layers")
        save(window, "window")

        theme.apply("light")
        drop(window, sorted_pictures(Path(scratch, "sorted"), 60))
        settle(window)
        window.session.notices.dismiss("offer")
        window.session.run_all()
        window.reveal("Accuracy")
        window.reveal("Model")
        save(window, "accuracy")
        close(window)
    app.shutdown()


if __name__ == "__main__":
    main()
