"""Start the desktop window."""

import gc
import os
import sys
from collections.abc import Sequence
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from app.commands.console import say
from app.interrupts import Interrupts, reclaim_signals
from engine.errors import InputError

if TYPE_CHECKING:
    from PySide6.QtWidgets import QApplication

_RECLAIM_MS = 250
_LIBRARIES = "docs/install.md lists the system packages that it needs."
_HEADLESS = "`layerscope --help` lists the commands that need no window, such as run and profile."


def open_window(paths: Sequence[str] = (), device: str | None = None, **keywords: Any) -> int:
    """Show the window until it is closed. `keywords` are those of `engine.load` and `compile`."""
    displays = "DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"
    if sys.platform not in ("win32", "darwin") and not any(map(os.environ.get, displays)):
        raise InputError(f"There is no display to open the window on. {_HEADLESS}")
    if not find_spec("PySide6"):
        raise InputError(f"The window needs Qt (PySide6), which is not installed. {_HEADLESS}")
    try:
        app = _application()
    except ImportError as error:
        raise InputError(f"Qt cannot be loaded: {error}. {_LIBRARIES} {_HEADLESS}") from error
    from PySide6.QtCore import QTimer

    from app.views.main_window import MainWindow

    window = MainWindow()

    def close_unasked() -> None:
        window.may_ask = False
        app.closeAllWindows()

    # A signal's handler runs in the middle of other code, so it leaves closing to the event loop.
    with Interrupts(lambda: QTimer.singleShot(0, close_unasked)):
        window.session.start(paths, device, **keywords)
        window.show()
        keep_responsive(app)
        # Devices are opened on a worker's thread, which cannot set a signal's handler.
        reclaiming = QTimer(interval=_RECLAIM_MS)
        reclaiming.timeout.connect(reclaim_signals)
        reclaiming.start()
        return app.exec()


def _application() -> "QApplication":
    """Start Qt. It aborts if it cannot reach the display, so the cause is said just before."""
    from PySide6.QtCore import QtMsgType, qInstallMessageHandler
    from PySide6.QtWidgets import QApplication

    def relay(kind: QtMsgType, context: object, message: str) -> None:
        if kind == QtMsgType.QtFatalMsg:
            say(f"Qt cannot reach the display, or lacks a library. {_LIBRARIES} {_HEADLESS}")
            os._exit(2)
        say(message)

    qInstallMessageHandler(relay)
    app = QApplication(["layerscope"])
    app.setApplicationName("Layerscope")
    app.setDesktopFileName("layerscope")
    qInstallMessageHandler(None)
    return app


def keep_responsive(app: "QApplication") -> None:
    """Set the interpreter up for a window beside worker threads.

    The cycle collector runs on this thread only, as it may destroy Qt objects, and never looks at
    what was made during start-up. A thread that wants the interpreter's lock gets it soon,
    because one redraw gives it up and takes it back thousands of times.
    """
    from pyqtgraph.util.garbage_collector import GarbageCollector

    gc.freeze()
    app.collector = GarbageCollector(interval=0.25)  # type: ignore[attr-defined]
    sys.setswitchinterval(0.00005)
