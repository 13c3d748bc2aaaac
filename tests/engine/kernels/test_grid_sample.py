import itertools

import numpy as np
import pytest

from engine.errors import ModelError
from engine.formats.onnx import read_onnx
from engine.graph import ops
from engine.graph.reference import evaluate
from tests.engine.formats.onnx.models import assert_matches_onnx_runtime, save
from tests.engine.kernels.harness import Net, assert_matches_reference, poisoned

MODES, PADDINGS = ("nearest", "linear", "cubic"), ("zeros", "border", "reflection")
SETTINGS = list(itertools.product(MODES, PADDINGS, (False, True)))
WILD = [np.nan, np.inf, -np.inf, 3e38, -3e38, 2.0**31, -(2.0**31), 1e9, -1001.25, 0.3]


def grid_of(coordinates):
    """Every pair of them."""
    return np.stack(np.meshgrid(coordinates, coordinates), -1)[None].astype(np.float32)


def sampled(shape, grid, settings):
    net = Net(*shape)
    places = net.input("grid", grid.shape)
    outputs = [net(ops.GridSample(*each), net.x, places) for each in settings]
    return net.model(*outputs), net.normal(*shape)


@pytest.fixture
def settings(exhaustive):
    return SETTINGS if exhaustive else SETTINGS[::5]


@pytest.mark.parametrize("size", ["6,10", "1,2"])
def test_the_reference_matches_onnx_runtime(tmp_path, size):
    grid = grid_of(np.linspace(-3.5, 3.5, 29))
    for (mode, padding, aligned), opset in itertools.product(SETTINGS, (16, 20)):
        mode = f"bi{mode}" if opset == 16 and mode != "nearest" else mode
        node = f'GridSample<mode="{mode}", padding_mode="{padding}", align_corners={aligned:d}>'
        text = f"(float[1,2,{size}] x) => (float[1,2,29,29] y) {{ y = {node}(x, grid) }}"
        assert_matches_onnx_runtime(save(tmp_path, text, opset=opset, grid=grid))


@pytest.mark.parametrize("size", [(6, 10), (1, 2)])
def test_ties_and_places_far_outside(target, settings, size):
    grid = grid_of(np.linspace(-9, 9, 91))
    model, x = sampled((1, 3, *size), grid, settings)
    assert_matches_reference(model, target, x, grid)


def test_wild_coordinates(target, settings):
    grid = grid_of(WILD)
    model, x = sampled((1, 3, 4, 5), grid, settings)
    with poisoned(model, target) as (_, run):
        for actual, expected in zip(run(x, grid), evaluate(model.graph, x, grid), strict=True):
            assert np.isnan(actual[:, :, 0]).all() and np.isfinite(actual[:, :, 3:, 3:]).all()
            np.testing.assert_allclose(actual, expected, atol=1e-5)


@pytest.mark.rotating(2)
@pytest.mark.parametrize("joined", [False, True])
def test_a_computed_grid_keeps_its_precision_in_fp16(target, joined):
    net = Net(1, 4, 3, 640)
    base = np.stack(np.meshgrid(np.linspace(-1, 1, 640), np.linspace(-1, 1, 3)))[None]
    parts = []
    for start in np.split(base, 2 if joined else 1, axis=1):
        flow = net.binary("mul", net.conv(net.x, start.shape[1]), 1e-3)
        parts.append(net.binary("add", flow, start))
    grid = net(ops.Transpose((0, 2, 3, 1)), net(ops.Concat(1), *parts) if joined else parts[0])
    model = net.model(net(ops.GridSample(), net.x, grid))
    assert_matches_reference(model, target, precision="fp16")


@pytest.mark.parametrize(
    ("image", "grid", "problem"),
    [
        ("1,1,2,3,4", (1, 2, 2, 2, 3), "only 2-D images can be sampled"),
        ("1,1,3,4", (1, 2, 2, 3), "its grid must be 1 x height x width x 2, not 1x2x2x3"),
        ("1,1,3,4", (2, 2, 2, 2), "its grid must be 1 x height x width x 2, not 2x2x2x2"),
    ],
)
def test_refusals(tmp_path, image, grid, problem):
    text = f"(float[{image}] x) => (float y) {{ y = GridSample(x, grid) }}"
    with pytest.raises(ModelError, match=problem):
        read_onnx(save(tmp_path, text, opset=20, grid=grid))
