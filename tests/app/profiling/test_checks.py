import numpy as np

from engine.graph.reference import evaluate_layers, relative_error
from tests.app.driving import command, pick, settle
from tests.app.profiling.pointing import click, panel
from tests.engine.checking.networks import plant


def test_the_badge_follows_the_verdict_and_a_wrong_step_is_selected(window, monkeypatch):
    badge, view = window.status.timings.badge, window.panels["Verify"]
    assert badge.text() == "not verified" and view.empty
    command(window, "Verify").trigger()
    settle(window)
    assert badge.text() == "verified" and "on 4 inputs" in view.card.details.text()

    plant(monkeypatch, "pool", "at_least(v, total)", "at_least(0.0f * v, total)")
    window.session.active.configure(build_options="-DPLANTED")
    assert badge.text() == "not verified" and view.empty
    settle(window)
    command(window, "Verify").trigger()
    settle(window)
    assert badge.text() == "wrong results" and "step 3, stem.2" in view.card.sentence.text()
    assert view.chart.marked == panel(window, "Layers").chart.marked == 2
    assert (window.width(), window.height()) == (1280, 720)


def test_a_fused_layers_channels_are_shown_overlaid_and_saved(window, tmp_path, answer_dialog):
    session, state = window.session, window.session.features
    assert state.found is None  # Nothing is read for a panel that is out of sight.
    view = panel(window, "Features")
    pick(view.layer, "stem.1.1")
    settle(window)
    assert window.session.profiles.selected == "stem.1.0"
    arrays = session.viewer.answer.sample.arrays(session.active.loaded.model)
    layers = evaluate_layers(session.active.loaded.model.graph, *arrays)
    expected = dict(layers)["stem.1.1"]
    assert (
        f"max {expected.max():.4g}" in view.statistics.text() and "0 NaN" in view.statistics.text()
    )

    click(view.grid, 2.5 * view.grid.mosaic.cell[0], 5)
    assert view.channel.value() == 2
    brightest = np.unravel_index(expected[0, 2].argmax(), expected.shape[2:])
    assert tuple(session.viewer.overlay[brightest][:3]) == (0xFD, 0xE7, 0x25)  # Viridis's top.
    answer_dialog(tmp_path / "map.npy")
    view.save.trigger()
    settle(window)
    assert relative_error(np.load(tmp_path / "map.npy"), expected) < 1e-4

    session.gallery.step(1)
    settle(window)
    assert relative_error(state.found[0].array, expected) > 0.1
    view.overlay.click()
    assert session.viewer.overlay is None
