import pytest


@pytest.fixture(autouse=True)
def _brief_profiles(monkeypatch):
    """Every new network is profiled for half a second, which these tests would only wait out."""
    monkeypatch.setattr("app.state.profile.profiles.QUICK_SECONDS", 0.01)
