"""The Log panel, which shows what `--verbose` would print."""

import logging
from collections import deque

from PySide6.QtCore import QTimer, Signal
from PySide6.QtGui import QGuiApplication
from PySide6.QtWidgets import QPlainTextEdit

from app.widgets.basics import Panel, action, code_box, tool
from app.widgets.layouts import column, row

MAX_LINES = 5000
LINES_AT_ONCE = 100


class LogView(Panel):
    """Shows log records from its creation until `stop`. They may come from any thread."""

    _arrived = Signal()

    def __init__(self) -> None:
        super().__init__(
            "text-box-outline", "Nothing logged yet",
            "Loading, kernel choices, build logs and OpenCL errors appear here.",
        )  # fmt: skip
        self.text = code_box("Log")
        self.text.setMaximumBlockCount(MAX_LINES)
        self.text.setLineWrapMode(QPlainTextEdit.LineWrapMode.NoWrap)
        copy = action(self, "Copy the log", self._copy, icon="content-copy")
        wipe = action(self, "Clear the log", self._clear, icon="delete-outline")
        self.set_content(row(self.text, column(tool(copy), tool(wipe), None), margin=4))
        self._waiting: deque[str] = deque(maxlen=MAX_LINES)
        self._soon = QTimer(self, singleShot=True, interval=50)
        self._soon.timeout.connect(self._flush)
        self._arrived.connect(self._soon.start)
        self._handler = _Forward(self)
        self._levels = {log: log.level for log in map(logging.getLogger, ("engine", "app"))}
        for log in self._levels:
            log.setLevel(logging.DEBUG)
            log.addHandler(self._handler)

    def stop(self) -> None:
        for log, level in self._levels.items():
            log.removeHandler(self._handler)
            log.setLevel(level)

    def add(self, line: str) -> None:
        self._waiting.append(line)
        if len(self._waiting) == 1:
            self._arrived.emit()

    def _flush(self) -> None:
        count = min(len(self._waiting), LINES_AT_ONCE)
        lines = [self._waiting.popleft() for _ in range(count)]
        if lines:
            self.text.appendPlainText("\n".join(lines))
            self.show_content()
            self._soon.start()

    def _copy(self) -> None:
        QGuiApplication.clipboard().setText(self.text.toPlainText())

    def _clear(self) -> None:
        self.text.clear()
        self.show_empty(self.title.text(), self.hint.text())


class _Forward(logging.Handler):
    """Passes formatted log records to the view."""

    def __init__(self, view: LogView) -> None:
        super().__init__()
        self._view = view
        self.setFormatter(logging.Formatter("%(asctime)s %(levelname)-7s %(message)s", "%H:%M:%S"))

    def emit(self, record: logging.LogRecord) -> None:
        self._view.add(self.format(record))
