"""One network across two drivers."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

import engine
from engine.errors import Error, InputError
from engine.graph.passes.editing import cut
from engine.graph.reference import evaluate, relative_error
from engine.reports import read_report, write_report
from engine.runtime.findings.tuning_store import stored_tuning
from engine.runtime.precompiling import save_binaries
from engine.runtime.tuning import tune_and_store
from tests.engine.formats.definitions import write_definition
from tests.engine.runtime.custom_files import RAMP, custom, noise, other_driver, ramp, write

BRANCHES = """
  { type = "conv2d", name = "a", filters = 3, kernel = 3, padding = 1 },
  { type = "relu", name = "early" },
  { type = "conv2d", name = "b", filters = 3, kernel = 3, padding = 1 },
  { type = "add", name = "skip", from = "early" },
  { type = "add", name = "late", from = "input" },
"""


@pytest.fixture
def model(tmp_path):
    return engine.load(write_definition(tmp_path, BRANCHES, output='from = ["late", "early"]'))


@pytest.fixture
def network(model, device):
    with engine.compile(model, device, split=("b", other_driver(device))) as network:
        yield network


def test_every_cut_keeps_the_meaning(model):
    graph, x = model.graph, noise(1, 3, 8, 8)
    for node in graph.nodes[1:]:
        first, second = cut(graph, node.name)
        made = dict(zip(first.outputs, evaluate(first, x), strict=True))
        late = evaluate(second, *(made[name] for name in second.inputs))
        made |= zip(second.outputs, late, strict=True)
        np.testing.assert_array_equal([made[name] for name in graph.outputs], evaluate(graph, x))


@pytest.mark.parametrize("backwards", [False, True])
def test_skips_and_early_outputs_cross_the_cut(model, device, backwards):
    first, second = (device, other_driver(device))[:: -1 if backwards else 1]
    x = noise(2, 3, 8, 8)
    with engine.compile(model, first, batch=2, keep=("b", "a"), split=("b", second.key)) as network:
        outputs, kept = network.run(x), network.kept
        network.run(x * 2)
        places = {layer: step.device for step in network.steps for layer in step.layers}
    right = [
        np.concatenate(ys) for ys in zip(*(evaluate(model.graph, i[None]) for i in x), strict=True)
    ]
    assert max(map(relative_error, outputs, right)) < 1e-5
    assert list(kept) == ["b", "a"] and relative_error(kept["a"].clip(0), right[1]) < 1e-5
    assert places == {"a": first, "early": first, "b": second, "skip": second, "late": second}
    with pytest.raises(Error, match="closed"):
        network.run(x)


def test_the_profile_shows_each_device_and_the_transfer(network, tmp_path):
    measured, second = engine.profile(network, runs=5, limits=False), network.parts[1].device
    places = {layer: step.device for step in measured.layers for layer in step.source_layers}
    assert (places["a"], places["b"]) == (None, second.label)
    assert all(step.ms > 0 for step in measured.layers) and measured.stages.transfer_ms > 0
    roles = [span.role for span in measured.timeline]
    changes = [roles[0], *(b for a, b in pairwise(roles) if a != b)]
    assert changes == ["upload", "kernel", "transfer", "kernel", "download"]
    assert measured.memory.weights == sum(part.plan.memory.weights for part in network.parts)
    for suffix in ".json", ".csv", ".html":
        write_report(measured, path := tmp_path / f"report{suffix}")
        assert second.label in path.read_text(encoding="utf-8")
    assert read_report(tmp_path / "report.json") == measured


def test_verify_and_feature_maps_follow_both_devices(network):
    verdict = engine.verify(network, x := noise(1, 3, 8, 8))
    assert verdict.passed and len(verdict.steps) == len(network.steps)
    assert len({step.name for step in verdict.steps}) == len(verdict.steps)
    late, early = evaluate(network.model.graph, x)
    assert relative_error(engine.feature_map(network, "b", x).array, late - early - x) < 1e-5


def test_each_device_is_tuned_for_itself(device, own_cache, tmp_path):
    # With few filters, a device of wide vectors has no other kernel worth trying.
    layers = """
      { type = "conv2d", name = "a", filters = 64, kernel = 3 },
      { type = "pwconv2d", name = "b", filters = 64 },
    """
    model = engine.load(write_definition(tmp_path, layers))
    with engine.compile(model, device, split=("b", other_driver(device))) as network:
        result = tune_and_store(network, 4)
        assert result.before_ms > 0 and result.tried + result.remaining > 0
        for part in network.parts:
            assert set(stored_tuning(part.device).times) <= {
                s.task.signature for s in part.plan.steps
            }
        assert engine.verify(network).passed


def test_a_board_without_a_compiler_takes_its_part_at_any_size(tmp_path, device):
    with engine.compile(engine.load(write(tmp_path, custom())), device) as network:
        save_binaries(network, tmp_path)
    model = engine.load(write(tmp_path, custom(RAMP, 'binary = "own.clbin"'), custom()))
    board, x = replace(device, has_compiler=False, problem="None."), noise(1, 3, 5, 9)
    with engine.compile(model, board, split=("custom_2", other_driver(device))) as network:
        np.testing.assert_allclose(network.run(x)[0], ramp(ramp(x)), 1e-6)
        assert network.graph.results == {"custom_2": x.shape}


@pytest.mark.parametrize(("layer", "said"), [("a", "leaves nothing"), ("skp", "mean 'skip'")])
def test_a_bad_layer_is_explained(model, device, layer, said):
    with pytest.raises(InputError, match=said):
        engine.compile(model, device, pixels=True, split=(layer, device))
