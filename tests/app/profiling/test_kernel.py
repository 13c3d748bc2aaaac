from PySide6.QtCore import Qt
from PySide6.QtTest import QTest

import engine
from tests.app.driving import banners, pick, press, settle
from tests.app.profiling.pointing import panel


def enter(field, text):
    field.selectAll()
    QTest.keyClicks(field, text)
    QTest.keyClick(field, Qt.Key.Key_Return)


def test_a_kernel_is_read_tried_pinned_and_saved(window, device, tmp_path):
    view, profiles = panel(window, "Kernel"), window.session.profiles
    pick(view.step, "3. stem.2")
    assert "KERNEL(pool)" in view.source.toPlainText()
    enter(view.group, str(2 * device.max_work_group))
    assert "the limit is" in view.remark.text() and view.group.value() <= device.max_work_group
    enter(view.group, "2")
    settle(window)
    ((ms, in_use_ms, _, output, group, kernel),) = view.trials.rows
    assert min(ms, in_use_ms) > 0 and (output, group, kernel) == ("same", "2", "pool group=2")
    assert not window.session.active.loaded.model.pins

    press(view, "Pin")
    settle(window)
    assert profiles.current.profile.layers[2].kernel == "pool group=2"
    window.session.save_definition(tmp_path / "mine.toml")
    settle(window)
    assert engine.load(tmp_path / "mine.toml").pins == {"stem.2": "pool group=2"}
    press(view, "Unpin")
    settle(window)
    assert profiles.current.profile.layers[2].kernel == "pool"

    pick(view.step, "2. ")
    other = view.candidate.itemText(1)
    pick(view.candidate, other)
    settle(window)
    assert [row[-1] for row in view.trials.rows] == [other]


def test_build_options_reach_the_profile_and_bad_ones_can_be_taken_back(window):
    view, profiles = panel(window, "Kernel"), window.session.profiles
    enter(view.options, "-no-such-option")
    settle(window)
    assert "-no-such-option" in banners(window) and window.panels["Layers"].empty
    enter(view.options, " ")
    view.fast_math.click()
    settle(window)
    pick(view.step, "1. ")
    assert profiles.current.profile.options_text == "fp32, fast math" and not banners(window)
    assert "Build options: -cl-fast-relaxed-math" in view.remark.text()
