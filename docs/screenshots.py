"""Regenerate docs/images from the built-in example: `python -m docs.screenshots`.

It drives the real window, off screen and at double density, and shows only generated pictures.
"""

import itertools
import os
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image
from PySide6.QtWidgets import QApplication

from app.views.main_window import MainWindow
from app.widgets import theme
from engine.examples.shapes.pictures import LABELS, draw_picture
from tests.app.driving import close, command, drop, pump, settle, start

IMAGES = Path(__file__).parent / "images"


def sorted_pictures(root: Path, count: int) -> Path:
    """Pictures of one shape, each in the folder of its class."""

    def draw(seed: int, width: int) -> tuple[np.ndarray, np.ndarray]:
        return draw_picture(np.random.default_rng(seed), width, width * 3 // 4)

    lone = (seed for seed in itertools.count() if len(draw(seed, 48)[1]) == 1)
    for number, seed in enumerate(itertools.islice(lone, count)):
        picture, shapes = draw(seed, 480)
        (folder := root / LABELS[int(shapes[0, 0])]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(picture).save(folder / f"{number:03}.jpg", quality=95)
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
        os.environ.update(LAYERSCOPE_SETTINGS=scratch, LAYERSCOPE_CACHE=scratch)
        window = start()
        settle(window)
        save(window, "first-start")

        theme.apply("dark")
        window.welcome.hide()
        command(window, "Verify").trigger()
        window.reveal("Layers")
        save(window, "window")

        theme.apply("light")
        drop(window, sorted_pictures(Path(scratch, "sorted"), 40))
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
