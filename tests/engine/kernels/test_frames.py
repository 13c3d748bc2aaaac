"""The kernels around a network give what Pillow, OpenCV and the host's decoder give."""

import pytest

from tests.engine.kernels import frames
from tests.engine.kernels.harness import as_gpu


@pytest.fixture(scope="module", params=["as it is", "as a GPU"])
def target(request, device):
    return device if request.param == "as it is" else as_gpu(device)


@pytest.mark.parametrize("channels", [3, 1])
def test_every_filter_and_fit_gives_the_librarys_pixels(target, channels):
    frames.check_preprocessing(target, channels, largest=300, cases=60)


def test_gathered_candidates_give_the_same_boxes(target):
    frames.check_gathering(target)
