import pytest
from PySide6.QtWidgets import QFileDialog

from app.state import profiles


@pytest.fixture(autouse=True)
def _brief(monkeypatch):
    monkeypatch.setattr(profiles, "QUICK_SECONDS", 0.01)
    monkeypatch.setattr("engine.analysis.trial.SECONDS", 0.01)


@pytest.fixture
def save_as(monkeypatch):
    """Answer the next file dialogs with a path."""

    def answer(path):
        monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *_: (str(path), ""))
        return path

    return answer
