import pytest

from app.state.profile import profiles


@pytest.fixture(autouse=True)
def _brief(monkeypatch):
    monkeypatch.setattr(profiles, "QUICK_SECONDS", 0.01)
    monkeypatch.setattr("engine.profiling.kernel_trial.SECONDS", 0.01)
