import json
from dataclasses import replace

import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest

from app.state.profile.profiles import Method
from engine.reports import read_report, write_report
from engine.reports.timeline import IDLE
from tests.app.driving import banners, command, drop, press, settle, wait_for
from tests.app.profiling.pointing import click, hover, panel
from tests.app.window import files
from tests.engine.profiling.profiles import profile_of, step


def test_a_first_start_has_layer_times_and_profile_adds_the_rest(window):
    profiles, first = window.session.profiles, window.panels["Layer times"]
    assert (
        first.chart.isVisible() and first.chart.count == len(profiles.current.profile.layers) > 10
    )
    times = panel(window, "Layers").table.model()
    shown = [float(times.index(row, 3).data()) for row in range(first.chart.count)]
    assert shown == sorted(shown, reverse=True)
    summary, method = panel(window, "Summary"), window.panels["Advice"]
    assert "images/s" in window.status.timings.text.text()
    method.runs.setValue(5)
    method.baseline.click()
    command(window, "Profile").trigger()
    settle(window)
    assert len(profiles.current.profile.run_ms) == 5 and len(profiles.measurements) == 2
    findings = summary.findings.text()
    assert "headroom" in findings and "Without OpenCL, OpenCV dnn" in findings
    assert "Image decoding" in dict(summary.steady.rows)
    terms = summary.steady.model()
    assert all(terms.index(n, 0).data(Qt.ItemDataRole.ToolTipRole) for n in range(terms.rowCount()))
    assert not panel(window, "Roofline").ranking.empty
    assert (window.width(), window.height()) == (1280, 720)


def test_hover_explains_and_a_click_selects_everywhere(window):
    profiles, layers = window.session.profiles, panel(window, "Layers")
    steps = profiles.current.profile.layers
    explained = hover(layers.chart, 2, steps[1].ms / 2)
    assert all(text in explained for text in (steps[1].kernel, *steps[1].source_layers, "GFLOP/s"))
    click(layers.chart, 2, steps[1].ms / 2)
    assert layers.table.currentIndex().siblingAtColumn(0).data() == "2" and profiles.step == 1
    assert window.panels["Kernel"].step.value == steps[1].name
    assert panel(window, "Features").layer.value == steps[1].source_layers[-1]

    timeline = panel(window, "Timeline").timeline
    block = max((b for b in timeline.blocks if b.step not in (None, 1)), key=lambda b: b.ms)
    click(timeline, block.start_ms + block.ms / 2, block.lane)
    assert layers.chart.marked == block.step
    gap = max((b for b in timeline.blocks if b.lane == IDLE), key=lambda b: b.ms)
    assert "Idle before" in hover(timeline, gap.start_ms + gap.ms / 2, IDLE)
    assert "Cold run" in hover(window.panels["Timeline"].latency, 0, 0.01)

    roofline = panel(window, "Roofline").chart
    click(roofline, *roofline.points[2])
    assert layers.chart.marked == 2
    QTest.keyClick(layers.chart, Qt.Key.Key_Right)
    assert profiles.selected == steps[3].name

    layers.table.sortByColumn(3, Qt.SortOrder.DescendingOrder)
    layers.table.setCurrentIndex(layers.table.model().index(0, 0))
    assert steps[profiles.step].ms == max(each.ms for each in steps)


def test_an_older_result_is_never_shown_as_current_but_can_be_compared(window):
    profiles, layers = window.session.profiles, panel(window, "Layers")
    window.panels["Advice"].runs.setValue(100_000)
    command(window, "Profile").trigger()
    window.session.active.configure(fast_math=True)
    assert layers.empty and not window.status.timings.text.text()
    settle(window)
    assert [run.profile.options.fast_math for run in profiles.measurements] == [False, True]
    assert not layers.caution.isVisibleTo(layers)

    pair = panel(window, "Comparison")
    variants = window.panels["Variants"]
    assert [pair.comparison.a, pair.comparison.b] == [run.profile for run in profiles.measurements]
    assert pair.changes.rows == [("Fast math", "no", "yes")]
    assert len(pair.table.rows) == len(profiles.current.profile.layers)
    variants.table.selectRow(0)
    variants.profile.trigger()
    assert panel(window, "Layers").caution.isVisible() and "1. shapes" in layers.caution.text()
    press(layers, "Close")
    assert profiles.shown is profiles.current and not layers.caution.isVisible()
    panel(window, "Variants").table.selectRow(1)
    variants.remove.trigger()
    assert len(variants.table.rows) == 1 and not pair.comparison and panel(window, "Layers").empty


def test_a_long_profile_can_be_cancelled(window):
    profiles = window.session.profiles
    before = profiles.current.id
    panel(window, "Layers")
    profiles.set_method(Method(runs=100_000))
    profiles.measure()
    wait_for(lambda: window.session.workers.activity and window.session.workers.activity.fraction)
    command(window, "Cancel").trigger()
    settle(window)
    assert [run.id for run in profiles.measurements] == [before]
    assert not window.panels["Layers"].empty and not banners(window)


def test_reports_from_a_board_open_without_their_model_or_device(start, tmp_path):
    name = "<img src=x> & " * 40
    steps = [step(f"{name}{n}", 1 + n % 7, kind=f"kind{n % 9}") for n in range(500)]
    board = profile_of(*steps, name=name, warnings=("<b>Odd clock</b>",))
    write_report(board, tmp_path / "a.json")
    write_report(replace(board, peaks=None), tmp_path / "b.json")
    window = start(tmp_path / "a.json", tmp_path / "b.json", device="no such device")
    layers = panel(window, "Layers")
    assert len(layers.table.rows) == 500 and layers.caution.isVisible()
    layers.chart.setXRange(300, 340)
    assert "&lt;img src=x&gt;" in hover(layers.chart, 321, 0.5)
    click(layers.chart, 321, 0.5)
    assert window.session.profiles.step == 320
    summary = panel(window, "Summary")
    assert (
        summary.warnings.text() == "<b>Odd clock</b>" and "<img src=x>" in summary.findings.text()
    )
    assert summary.findings.textFormat() == Qt.TextFormat.PlainText
    assert panel(window, "Graph").title.text() == "This report has no graph"
    assert panel(window, "Roofline").ranking.empty
    assert len(panel(window, "Comparison").table.rows) == 500
    assert (window.width(), window.height()) == (1280, 720)


def test_a_damaged_report_gives_a_banner_and_changes_nothing(window, tmp_path):
    write_report(profile_of(step("a")), path := tmp_path / "a.json")
    path.write_text(path.read_text().replace('"format": 1', '"format": 9'))
    drop(window, path)
    settle(window)
    assert "has format 9" in banners(window)
    assert window.session.profiles.shown is window.session.profiles.current


def test_exports_write_the_run_on_show_and_a_failure_keeps_it(window, tmp_path, answer_dialog):
    profile = window.session.profiles.current.profile
    for entry, name in {
        "Profile as JSON": "a.json",
        "Profile as CSV": "a.csv",
        "Profile as a page": "a.html",
        "Trace": "t.json",
        "Layer bars": "a.svg",
    }.items():
        answer_dialog(tmp_path / name)
        command(window, entry).trigger()
    settle(window)
    assert read_report(tmp_path / "a.json") == profile
    assert len((tmp_path / "a.csv").read_text().splitlines()) == len(profile.layers) + 1
    assert profile.model.sha256 in (tmp_path / "a.html").read_text(encoding="utf-8")
    assert json.loads((tmp_path / "t.json").read_text())["traceEvents"]
    assert "<svg" in (tmp_path / "a.svg").read_text(encoding="utf-8")

    answer_dialog(tmp_path / "absent" / "a.json")
    command(window, "Profile as JSON").trigger()
    settle(window)
    assert "Cannot write" in banners(window) and not panel(window, "Layers").empty


def test_a_saved_chart_never_replaces_an_input(window, tmp_path, answer_dialog):
    before = (path := files.picture(tmp_path / "photo.png", "red")).read_bytes()
    drop(window, path)
    settle(window)
    answer_dialog(path)
    command(window, "Layer bars").trigger()
    settle(window)
    assert "is one of the inputs" in banners(window) and path.read_bytes() == before


@pytest.mark.parametrize(("before", "after"), [("Verify", "Layers"), ("Timeline", "Timeline")])
def test_a_profile_that_is_asked_for_comes_into_view(window, before, after):
    window.session.profiles.set_method(Method(runs=2))
    panel(window, before)
    command(window, "Profile").trigger()
    settle(window)
    assert not window.panels[after].visibleRegion().isEmpty()
