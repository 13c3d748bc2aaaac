"""Run `layerscope ARGS` until the window is at rest, print what it shows as JSON, and close it."""

import json
import sys

from PySide6.QtWidgets import QApplication, QLabel

from app.main import main
from app.views.main_window import MainWindow
from tests.app.driving import banners, close, results, settle


def describe(app):
    window = next(widget for widget in app.topLevelWidgets() if isinstance(widget, MainWindow))
    settle(window)
    doctor, device = window.panels["Doctor"], window.session.devices.current
    shown = {
        "banners": banners(window),
        "device": device and device.key,
        "results": results(window),
        "doctor": " ".join(
            label.text() for label in doctor.findChildren(QLabel) if label.isVisible()
        )
        * (not doctor.visibleRegion().isEmpty()),
    }
    print(json.dumps(shown))
    close(window)
    return 0


if __name__ == "__main__":
    QApplication.exec = describe
    sys.exit(main())
