import pytest

import engine
from app.state.profile import tuning as tuning_state
from engine.planning.limits import obstacle
from engine.planning.planner import make_plan
from engine.runtime.findings.tuning_store import Timings, add_timings
from engine.runtime.kernel_search import KernelSearch
from tests.app.driving import banners, command, press, settle, wait_for


@pytest.fixture
def definition(tmp_path, own_cache, device):
    """One convolution, which starts out on the kernel that is ranked last."""
    (path := tmp_path / "one.toml").write_text(
        'format = 1\nname = "one"\n'
        'layers = [{ name = "conv", type = "conv2d", filters = 64, kernel = 3 }]\n'
        "[input]\nshape = [3, 96, 96]\n"
    )
    step = make_plan(engine.load(path), device).steps[0]
    worst = [each for each in step.candidates if not obstacle(each)][-1]
    add_timings(device, Timings(choices={step.task.signature: worst.label}))
    return path


def predicted(steps):
    return [bound.step.candidate.predicted_us for bound in steps]


def kernel_of(run):
    return run.profile.layers[0].kernel


def test_tuning_reports_its_gain_and_the_runs_show_before_and_after(start, definition, monkeypatch):
    monkeypatch.setattr(
        "engine.runtime.kernel_search.MAX_PREDICTED_SLOWDOWN", 1.0
    )  # Only the kernel ranked first.
    monkeypatch.setattr(tuning_state, "USUAL_SECONDS", 600)
    monkeypatch.setattr(KernelSearch, "_race", lambda _, index, *both: predicted(both))
    monkeypatch.setattr(
        KernelSearch, "_latencies", lambda _, *runs: [sum(predicted(r)) for r in runs]
    )
    window = start(definition)
    command(window, "Tune").trigger()
    settle(window)
    before, after = window.session.profiles.measurements
    assert kernel_of(before) != kernel_of(after) and after is window.session.profiles.current
    latency, steps = window.panels["Advice"].tuned.card.figures.figures
    assert latency.before and latency.status == "good" and steps.value == "1"
    press(window, "Compare")
    wait_for(lambda: window.panels["Comparison"].comparison)
    assert window.panels["Comparison"].comparison.b is after.profile


def test_tuning_shows_progress_and_can_be_cancelled(start, definition):
    window = start(definition)
    session, target = window.session, window.session.active.loaded
    command(window, "Tune").trigger()
    wait_for(
        lambda: (
            session.workers.activity and session.workers.activity.message.startswith("Tuning conv")
        )
    )
    command(window, "Cancel").trigger()
    settle(window)
    assert "Tuning was stopped" in banners(window)
    assert session.active.loaded is not target and window.session.profiles.current.number == 2
