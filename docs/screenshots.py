"""Regenerate docs/images from the built-in example: `python -m docs.screenshots [NAME ...]`.

It drives the real window, off screen and at double density, and shows only generated images. Run it
on an idle machine, or the screenshots will warn of unsteady times.
"""

import os
import sys
import tempfile
from pathlib import Path

from PIL import Image
from PySide6.QtWidgets import QApplication

from app.views.main_window import MainWindow
from app.widgets import theme
from app.window import keep_responsive
from engine.examples import EXAMPLE_SET, dataset_path
from engine.storage import cache_folder
from tests.app.driving import close, command, press, pump, settle, start

IMAGES = Path(__file__).parent / "images"


def first_start(window: MainWindow) -> None:
    window.reveal("Image")


def verified(window: MainWindow) -> None:
    theme.apply("dark")
    command(window, "Verify").trigger()
    window.reveal("Image")


def graph(window: MainWindow) -> None:
    window.reveal("Layer")
    settle(window)
    window.graph.search.setText("neck.0")


def quantise(window: MainWindow) -> None:
    window.session.quantiser.choose_images((dataset_path(EXAMPLE_SET) / "images",))
    window.reveal("Quantise")
    window.session.quantiser.measure()


def accuracy(window: MainWindow) -> None:
    press(window.welcome, "Check its accuracy")
    settle(window)
    window.reveal("Mistakes")


def optimize(window: MainWindow) -> None:
    command(window, "Optimize").trigger()


SCENES = {
    "first-start": first_start,
    "window": verified,
    "graph": graph,
    "quantise": quantise,
    "accuracy": accuracy,
    "optimize": optimize,
}
"""For each image, the function that sets it up in a new window."""


def save(window: MainWindow, path: Path) -> None:
    settle(window)
    window.status.remark.clear()
    if focused := window.focusWidget():
        focused.clearFocus()
    pump(400)
    window.grab().save(str(path))
    Image.open(path).convert("RGB").save(path, optimize=True)


def main() -> None:
    IMAGES.mkdir(exist_ok=True)
    os.environ.update(QT_QPA_PLATFORM="offscreen", QT_SCALE_FACTOR="2")
    app = QApplication([])
    keep_responsive(app)  # It also keeps the cycle collector off the worker threads.
    with tempfile.TemporaryDirectory() as scratch:
        # Built programs are reused, but no tuning or earlier search is.
        programs = cache_folder() / "programs"
        programs.mkdir(parents=True, exist_ok=True)
        Path(scratch, "programs").symlink_to(programs, target_is_directory=True)
        os.environ["LAYERSCOPE_CACHE"] = scratch
        for name in sys.argv[1:] or SCENES:
            os.environ["LAYERSCOPE_SETTINGS"] = str(Path(scratch, f"settings-{name}"))
            window = start()
            settle(window)
            SCENES[name](window)
            save(window, IMAGES / f"{name}.png")
            close(window)
    app.shutdown()


if __name__ == "__main__":
    main()
