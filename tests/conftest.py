"""Fixtures that every test may use."""

import os
from pathlib import Path

import pytest

SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def shared():
    """Find a file of the third-party test data, which lies beside the checkout if at all."""

    def find(name):
        path = SHARED_DATA / name
        if not path.exists():
            stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
            stop(f"../shared/data/{name} is absent")
        return path

    return find


@pytest.fixture(scope="session")
def device():
    """The device under test: the one that PYOPENCL_CTX names, or the best."""
    from engine.devices import select

    return select()
