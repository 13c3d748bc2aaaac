"""On a CPU, ResNet-18's layer times sum to within 20% of its latency. It needs an idle machine."""

import pytest

import engine


def test_layer_times_add_up_to_the_latency(device):
    if device.kind != "cpu":
        pytest.skip("A GPU's idle gaps are a large part of a run at batch 1.")
    with engine.compile(engine.load("resnet18"), device) as network:
        found = engine.profile(network, runs=100, limits=False)
    ratio = found.kernels_ms / found.latency_ms.median
    print(
        f"\nLayers {found.kernels_ms:.2f} ms, latency {found.latency_ms.median:.2f} ms: {ratio:.2f}"
    )
    assert 0.8 <= ratio <= 1.2
