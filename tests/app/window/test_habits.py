import gc
import json
import logging
import threading
import weakref
from pathlib import Path

import pytest
from PySide6.QtCore import QPoint, QRect, Qt, QTimer
from PySide6.QtGui import QAction, QGuiApplication
from PySide6.QtWidgets import QApplication, QDialog, QLabel

import engine
from app.views.main_window import MainWindow
from app.widgets import theme
from app.widgets.table import TableView
from engine.storage import settings_folder
from engine.tables import Column, Table
from tests.app.driving import close, command, drop, pick, pump, results, settle
from tests.app.window import files


def test_layout_precision_and_theme_are_remembered_and_the_layout_can_be_reset(start):
    window = start()
    window.workspaces.pages["Predict"].moveSplitter(400, 1)
    window.workspaces.jumps["Device"].trigger()
    pick(window.toolbar.precision, "fp16")
    command(window, "Dark").trigger()
    close(window)
    assert json.loads((settings_folder() / "window.json").read_text())["format"] == 1
    theme.apply("light")
    window = MainWindow()
    assert window.workspaces.current == "Device" and theme.colours() == theme.DARK
    window.session.start()
    assert window.session.active.options.precision == "fp16"
    window.show()
    window.reveal("Images")
    assert window.panels["Images"].width() > 0.3 * window.workspaces.pages["Predict"].width()
    command(window, "Reset layout").trigger()
    assert not window.workspaces.splitter_sizes()
    close(window)


@pytest.mark.parametrize(
    "text",
    [
        "{",
        "[1]",
        '{"models": {"shapes": 3}, "layout": {"docks": 1}, "precision": "fp8", "device": 7}',
    ],
)
def test_damaged_settings_are_passed_over(start, text):
    (settings_folder() / "window.json").write_text(text)
    assert results(start())


def test_settings_of_a_later_version_are_left_alone(start):
    (path := settings_folder() / "window.json").write_text(text := '{"format": 2, "theme": "dark"}')
    close(start())
    assert path.read_text() == text and theme.colours() == theme.LIGHT


def test_the_window_is_whole_at_1280_by_720_with_any_names(start, tmp_path):
    name = "very-long-" * 20
    window = start(files.classifier(tmp_path, name), files.picture(tmp_path / f"{name}.png", "red"))
    for n in range(5):
        window.session.notices.post(str(n), "A long complaint. " * 200, offers={"Mend it": print})
    for panel in window.panels.keys() - {"Doctor"}:
        window.reveal(panel)
        pump(1)
        assert window.size().toTuple() == (1280, 720)
    export = window.toolbar.export
    assert export.isVisible() and window.rect().contains(
        QRect(export.mapTo(window, QPoint()), export.size())
    )
    assert window.image.height() > 120


def test_names_from_files_stay_text(start, tmp_path):
    (labels := tmp_path / "l.names").write_text("=1+1\n<h1>big</h1>\nR&D\n")
    window = start(files.classifier(tmp_path), labels, files.picture(tmp_path / "<i>.png", "red"))
    marked = [label for label in window.findChildren(QLabel) if "<" in label.text()]
    assert marked and all(label.textFormat() == Qt.TextFormat.PlainText for label in marked)
    window.panels["Results"].list.actions()[0].trigger()
    assert QGuiApplication.clipboard().text().startswith("'=1+1\t")


def test_a_table_sorts_by_value_and_copies_what_it_shows(qtbot):
    qtbot.addWidget(table := TableView())
    rows = [("a", 10.0), ("b", 9.04), ("ab", -1.0)]
    table.set_table(Table([Column("step"), Column("ms", ".1f")], rows))
    table.sortByColumn(1, Qt.SortOrder.AscendingOrder)
    table.search("B")
    table.copy_all()
    assert QGuiApplication.clipboard().text() == "step\tms\nab\t-1.0\nb\t9.04\n"
    with qtbot.waitSignal(table.row_picked) as picked:
        table.selectRow(0)
    assert picked.args == [2]


def test_no_two_commands_share_a_shortcut_and_help_lists_them(window):
    everywhere = [
        a
        for a in window.findChildren(QAction)
        if a.shortcutContext() == Qt.ShortcutContext.WindowShortcut
    ]
    keys = [key.toString() for action in everywhere for key in action.shortcuts() if key]
    assert len(keys) == len(set(keys))
    for entry, expected in ("Keyboard", "Ctrl+O"), ("About", f"Layerscope {engine.__version__}"):
        command(window, entry).trigger()
        dialog = window.findChildren(QDialog)[-1]
        assert any(expected in label.text() for label in dialog.findChildren(QLabel))
        dialog.close()


def test_a_window_closed_in_mid_run_leaves_nothing(start, tmp_path):
    def census():
        pump(1)
        gc.collect()
        handlers = len(logging.getLogger("engine").handlers)
        timers = len(QApplication.instance().findChildren(QTimer))
        return len(QApplication.allWidgets()), set(threading.enumerate()), handlers, timers

    before = census()
    window = start(files.pictures(tmp_path, 200)[0].parent)
    drop(window, files.video(tmp_path / "clip.avi", 300, 30))
    settle(window)
    window.session.player.toggle()
    window.session.run_all()
    pump(30)
    remains = [weakref.ref(part) for part in (window.session, window.session.active.loaded.model)]
    close(window)
    del window
    start.windows.clear()
    assert census() == before
    assert [part() for part in remains] == [None, None]


def test_two_windows_keep_each_others_settings(start, tmp_path):
    first, second = (start(files.classifier(tmp_path, name)) for name in "ab")
    for window, mean in (first, 0.25), (second, 0.5):
        window.session.models.adjust(mean=(mean,))
    for window in first, second:
        close(window)
    stored = json.loads((settings_folder() / "window.json").read_text())["models"]
    assert [stored[str(tmp_path / f"{name}.toml")] for name in "ab"] == [
        {"mean": [0.25]},
        {"mean": [0.5]},
    ]


def test_settings_that_are_cut_short_are_kept_aside_and_unknown_ones_passed_over(start):
    (path := settings_folder() / "window.json").write_text('{"models": {"sha')
    close(window := start())
    assert Path(f"{path}.damaged-1").read_text() == '{"models": {"sha'
    path.write_text('{"models": {"shapes": {"from_the_future": 1, "filter": "area"}}}')
    window = start()
    assert window.session.active.loaded.model.preprocessing.filter == "area"


def test_saving_over_a_definition_clears_the_windows_own_changes(start, tmp_path):
    models = (window := start(path := files.classifier(tmp_path))).session.models
    models.adjust(mean=(0.25,))
    window.session.save_definition(path)
    path.write_text(path.read_text().replace("0.25", "0.75"))
    models.reload()
    settle(window)
    assert models.model.preprocessing.mean == (0.75,)
