import pytest

import engine
from engine.errors import InputError
from engine.profiling import kernel_trial as trial
from tests.engine.checking.networks import classifier, plant


@pytest.fixture
def network(device, monkeypatch):
    monkeypatch.setattr(trial, "SECONDS", 0.01)
    with engine.compile(classifier(), device) as made:
        yield made


def test_another_kernel_is_timed_and_the_network_keeps_its_own(network):
    own, other = (candidate.label for candidate in network.steps[1].candidates[:2])
    found = trial.try_kernel(network, 1, other)
    assert (found.before.kernel, found.after.kernel, found.agrees) == (own, other, True)
    assert found.change == pytest.approx(100 * (found.after.ms - found.before.ms) / found.before.ms)
    assert network.steps[1].candidate.label == own


def test_a_kernel_that_writes_something_else_is_marked(network, monkeypatch):
    plant(monkeypatch, "pool", "at_least(v, total)", "at_least(0.999f * v, total)")
    index = [step.name for step in network.steps].index("pool")
    found = trial.try_kernel(network, index, "pool group=2")
    assert found.after.launches[0].local_size == (2,) and not found.agrees


def test_an_impossible_work_group_is_refused_with_the_limit(network, device):
    index = [step.name for step in network.steps].index("pool")
    with pytest.raises(InputError, match="the limit is"):
        trial.try_kernel(network, index, f"pool group={2 * device.max_work_group}")
