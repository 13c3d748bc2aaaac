"""Fixtures for tests of the window."""

import gc

import pytest


@pytest.fixture
def start(qapp, device):
    """Open windows as `layerscope ARGS` would. They are closed after the test."""
    from shiboken6 import isValid

    from tests.app import driving

    windows = []

    def open_window(*paths, **keywords):
        windows.append(driving.start(*paths, **{"device": device.key} | keywords))
        driving.settle(windows[-1])
        return windows[-1]

    open_window.windows = windows
    gc.disable()  # As in the product: on a worker's thread it could destroy Qt objects.
    yield open_window
    for window in filter(isValid, windows):
        driving.close(window)
    windows.clear()
    gc.collect(1)
    gc.enable()


@pytest.fixture
def window(start):
    """The window after a first start, with `shapes` running."""
    return start()


@pytest.fixture
def answer_dialog(monkeypatch):
    """Give the path that the user picks in the next file dialogs."""
    from PySide6.QtWidgets import QFileDialog

    from app.views.folder_dialog import FolderDialog

    def type_folder(dialog, path):
        dialog.field.setText(str(path))
        return dialog.export.isEnabled()

    def answer(path):
        monkeypatch.setattr(QFileDialog, "getOpenFileNames", lambda *_: ([str(path)], ""))
        monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *_: (str(path), ""))
        monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(path))
        monkeypatch.setattr(FolderDialog, "exec", lambda dialog: type_folder(dialog, path))

    return answer
