import numpy as np
import pytest

import engine
from engine.checking.features import FeatureMap, Statistics
from engine.errors import InputError
from engine.graph.reference import evaluate_layers, relative_error
from tests.engine.checking.networks import classifier


def features(array):
    array = np.asarray(array, np.float32)
    return FeatureMap("layer", array, Statistics.of(array))


def test_any_layer_can_be_read_whether_fused_a_view_or_neither(device, tmp_path):
    model, x = classifier(), np.random.default_rng(0).standard_normal((1, 3, 12, 14), np.float32)
    expected = dict(evaluate_layers(model.graph, x))
    with engine.compile(model, device) as network:
        for layer in "conv1", "relu1", "flat", "dense":
            found = engine.feature_map(network, layer, x)
            assert found.array.shape == expected[layer].shape
            assert relative_error(found.array, expected[layer]) < 1e-4
        assert relative_error(network.run(x)[0], expected["dense"]) < 1e-4
        with pytest.raises(InputError, match=r"no layer 'relu'\. Did you mean 'relu1'"):
            engine.feature_map(network, "relu", x)
    found.save(tmp_path / "map.npy")
    np.testing.assert_array_equal(np.load(tmp_path / "map.npy"), found.array)


def test_statistics_count_what_is_not_finite_and_leave_it_out():
    found = features([[1, 2, 6, np.nan, np.nan, -np.inf]]).statistics
    assert (found.min, found.max, found.mean, found.nans, found.infinities) == (1, 6, 3, 2, 1)
    assert found.counts.sum() == 3 and (found.edges[0], found.edges[-1]) == (1, 6)


@pytest.mark.parametrize("value", [0, 3e38, np.nan])
@pytest.mark.parametrize("shape", [(), (5,), (1, 5), (1, 4, 6), (2, 3, 4, 6), (1, 2, 3, 4, 6)])
def test_flat_tensors_of_any_rank_can_be_drawn(shape, value):
    found = features(np.full(shape, value))
    assert found.mosaic(4).image.size >= found.channels.size
    assert found.statistics.counts.sum() + found.statistics.nans == found.array.size


def test_the_grid_holds_each_channel_on_its_own_scale():
    mosaic = features(np.arange(12).reshape(1, 3, 2, 2) ** 2).mosaic(aspect=1)
    assert (mosaic.columns, mosaic.cell, mosaic.image.shape) == (2, (3, 3), (6, 6))
    np.testing.assert_allclose(mosaic.image[3:5, :2], np.array([[0, 17], [36, 57]]) / 57)
    assert np.isnan(mosaic.image[3:, 2:]).all()
