import numpy as np
import pytest

from tests.engine.vision.making import save


@pytest.fixture
def picture(tmp_path):
    return save(tmp_path / "a.png", np.full((64, 64, 3), (50, 100, 200), np.uint8))
