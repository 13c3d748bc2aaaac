"""The window loses no unsaved layers and no recording, and starts with any stored values."""

import json
import math
import threading

import pytest
from PySide6.QtWidgets import QMessageBox
from shiboken6 import delete

from app.session import Session
from app.state.settings import Settings
from app.views.main_window import MainWindow
from app.worker import Compute
from engine import settings_folder
from engine.formats import Draft
from engine.vision import Video
from tests.app.driving import banners, close, command, results, wait_for
from tests.app.profiling.pointing import panel
from tests.app.window import files
from tests.engine.vision.streaming import Camera


@pytest.fixture
def editing(qapp):
    """Start the state of windows that have no model, and so need no device."""
    sessions = []

    def start():
        sessions.append(Session())
        sessions[-1].editor.restore()
        return sessions[-1]

    yield start
    for session in sessions:
        session.close()
        delete(session)


def build(session, kind):
    session.editor.new()
    session.editor.add(kind)


def unsaved(session):
    editor = session.editor
    drafts = [editor.draft, *(stored.draft for stored in editor.other_drafts())]
    return sorted(draft.layers[1]["type"] for draft in drafts if draft and draft.modified)


def test_a_stack_survives_editing_the_open_model(start, editing):
    window = start()
    build(window.session, "maxpool2d")
    command(window, "Edit layers").trigger()
    editor = panel(window, "Editor")
    assert editor.unsaved.isVisible()
    editor.drafts.aboutToShow.emit()
    (entry,) = editor.drafts.actions()
    assert entry.text().startswith("A new definition: 5 layers")
    entry.trigger()
    assert window.session.editor.draft.layers[1]["type"] == "maxpool2d"
    command(window, "Edit layers").trigger()
    close(window)
    assert unsaved(editing()) == ["maxpool2d"]


def test_two_windows_keep_their_own_stacks(editing):
    build(first := editing(), "maxpool2d")
    second = editing()
    assert not second.editor.draft
    build(second, "avgpool2d")
    first.close()
    second.close()
    assert unsaved(editing()) == ["avgpool2d", "maxpool2d"]


def test_the_lock_of_a_window_that_crashed_hides_no_draft(editing):
    build(crashed := editing(), "maxpool2d")
    (lock,) = settings_folder().glob("drafts/*.lock")
    crashed.close()
    lock.write_text("1\nlayerscope\nanother-host\n")
    assert unsaved(editing()) == ["maxpool2d"]


def test_saving_or_discarding_ends_a_draft_and_undo_brings_it_back(editing, tmp_path):
    session = editing()
    editor = session.editor
    build(session, "maxpool2d")
    editor.save(tmp_path / "a.toml")
    build(session, "avgpool2d")
    editor.discard()
    assert not list(settings_folder().glob("drafts/*.json"))
    editor.undo()
    session.close()
    assert unsaved(editing()) == ["avgpool2d"]


def test_the_draft_in_an_earlier_versions_settings_comes_back_once(editing):
    draft = Draft().with_layer("maxpool2d", 0)
    stored = json.dumps([draft.text, str(draft.folder), None, draft.stored])
    (settings_folder() / "window.json").write_text(json.dumps({"format": 1, "draft": stored}))
    session = editing()
    assert session.editor.draft == draft
    session.editor.discard()
    session.close()
    assert not unsaved(editing())


def test_closing_asks_if_a_draft_cannot_be_kept(editing, monkeypatch):
    (blocker := settings_folder() / "drafts").touch()
    (window := MainWindow()).show()
    build(window.session, "maxpool2d")
    assert "cannot be kept" in banners(window)
    monkeypatch.setattr(QMessageBox, "exec", lambda box: QMessageBox.StandardButton.No)
    assert not window.close()
    blocker.unlink()
    close(window)
    assert unsaved(editing()) == ["maxpool2d"]


def test_a_recording_that_waits_to_be_saved_survives_closing(start, tmp_path):
    with Camera(files.COLOURS["red"]) as camera:
        window = start(files.classifier(tmp_path))
        session = window.session
        session.live.open(camera.url)
        session.live.record(tmp_path / "a.mp4")
        wait_for(lambda: session.live.movie.frames > 1)
        released = threading.Event()
        session.workers.in_background(Compute(released.wait), print, print)
        session.live.finish_recording()
        threading.Timer(0.3, released.set).start()
        close(window)
    with Video(tmp_path / "a.mp4") as video:
        assert video.frame_count > 1 and not list(tmp_path.glob(".*"))


@pytest.mark.parametrize(
    ("key", "default", "values"),
    [
        ("opacity", 45, [99999999999999, 101, -1, True, 0.5, "50", None]),
        ("target_ms", 0.0, [-3.0, math.nan, math.inf, 1e300, 10**400, True, "33"]),
        ("theme", "system", ["purple", 3]),
        ("folder", "", ["a\0b", "\ud800", ["a"]]),
        ("trusted", [], [[{}], [1], "abc"]),
    ],
)
def test_an_absurd_stored_value_counts_as_absent(qapp, key, default, values):
    for value in values:
        (settings_folder() / "window.json").write_text(json.dumps({key: value, "labels": False}))
        settings = Settings()
        assert (settings.get(key, default), settings.get("labels", True)) == (default, False)


def test_the_window_starts_with_absurd_stored_values(start):
    stored = {
        "opacity": 99999999999999,
        "target_ms": -1.0,
        "dataset": {"path": "a\0b"},
        "layout": {"geometry": 7, "shares": {"predict": [2**40]}},
        "models": {"shapes": {"crop": "x", "filter": "area", "results": {"threshold": None}}},
        "draft": "[1, 2, 3, 4]",
    }
    (settings_folder() / "window.json").write_text(json.dumps(stored))
    window = start()
    assert results(window) and window.session.models.variant.settings == {"filter": "area"}
