"""Use the real window as a person would."""

import time

from PySide6.QtCore import QCoreApplication, QEvent, QEventLoop, QMimeData, Qt, QTimer, QUrl
from PySide6.QtGui import QDragEnterEvent, QDragMoveEvent, QDropEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QAbstractButton, QLabel, QMenu

from app.views.main_window import MainWindow

PATIENCE_S = 400


def start(*paths, **keywords):
    window = MainWindow()
    window.resize(1280, 720)
    window.session.start(paths, **keywords)
    window.show()
    return window


def close(window):
    window.close()
    QCoreApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)


def pump(ms):
    loop = QEventLoop()
    QTimer.singleShot(ms, loop.quit)
    loop.exec()


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE_S
    while not condition():
        assert time.monotonic() < deadline, "The window hangs."
        pump(3)


def settle(window):
    """Wait until no worker has anything to do, and the gallery has caught up."""
    session = window.session
    for _ in range(2):
        wait_for(lambda: all(worker.idle for worker in session.workers))
        session.gallery.refresh()
        pump(1)
    wait_for(lambda: all(worker.idle for worker in session.workers))


def drop(window, *paths, onto=None):
    """Send the events of a real drag to the middle of a widget. Says whether it was accepted."""
    data = QMimeData()
    data.setUrls([path if isinstance(path, QUrl) else QUrl.fromLocalFile(path) for path in paths])
    onto = onto or window.image
    place = onto.mapTo(onto.window(), onto.rect().center().toPointF())
    actions = Qt.DropAction.CopyAction | Qt.DropAction.MoveAction
    for kind in QDragEnterEvent, QDragMoveEvent, QDropEvent:
        event = kind(
            place, actions, data, Qt.MouseButton.LeftButton, Qt.KeyboardModifier.NoModifier
        )
        QCoreApplication.sendEvent(onto.window().windowHandle(), event)
    return event.isAccepted() and event.dropAction() == Qt.DropAction.CopyAction


def pick(picker, text):
    """Choose the entry of a combo box that starts with this text."""
    index = picker.findText(text, Qt.MatchFlag.MatchStartsWith | Qt.MatchFlag.MatchCaseSensitive)
    assert index >= 0, f"{text} is not on offer."
    picker.setCurrentIndex(index)
    picker.activated.emit(index)


def pick_value(picker, value):
    """Choose the entry of a combo box that stands for this value."""
    for index in range(picker.count()):
        picker.setCurrentIndex(index)
        if picker.value == value:
            return picker.activated.emit(index)
    raise AssertionError(f"{value} is not on offer.")


def command(window, text):
    """The menu entry that starts with this text."""
    actions = (a for menu in window.menuBar().findChildren(QMenu) for a in menu.actions())
    found = (action for action in actions if action.iconText().startswith(text))
    jumps = window.workspaces.jumps.values()
    return min((a for a in found if a not in jumps), key=lambda a: a.iconText() != text)


def banners(window):
    """The text of all messages, as the user reads them after opening the sheet."""
    messages = window.messages
    if not messages.expand.isChecked():
        messages.expand.trigger()
    labels = messages.sheet.findChildren(QLabel)
    return "\n".join(label.text() for label in labels if label.isVisible())


def press(widget, text):
    """Click the visible button with this text."""
    buttons = widget.findChildren(QAbstractButton)
    next(b for b in buttons if b.text() == text and b.isVisible()).click()


def results(window):
    """The labels that the Results page lists."""
    page = window.panels["Results"]
    rows = [] if page.panel.empty else page.list.model().stringList()
    return [row.rpartition(" ")[0] for row in rows]


def labels(window):
    """The best label of each image that has run, by its name."""
    gallery = window.session.gallery
    return {entry.name: gallery.best(entry)[0] for entry in gallery.answers}


def type_into(field, text):
    field.selectAll()
    QTest.keyClicks(field, text)
    QTest.keyClick(field, Qt.Key.Key_Return)
