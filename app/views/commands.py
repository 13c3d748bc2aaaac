"""Copy as command, and the strip that warns of settings which the command line cannot see."""

from pathlib import Path

from PySide6.QtGui import QGuiApplication
from PySide6.QtWidgets import QFrame, QWidget

from app.session import Session
from app.state.variant.command_line import command_line, goal_flags, selection_flags
from app.views.files import Files
from app.widgets.basics import ElidedLabel, action, tool
from app.widgets.layouts import row
from engine.errors import InputError
from engine.examples import EXAMPLE_SET
from engine.wording import listed

_MAX_NAMED_INPUTS = 20


def copy_as_command(widget: QWidget, session: Session, workspace: str) -> None:
    """Put the command that does what a workspace shows on the clipboard."""
    loaded = session.active.loaded
    if not loaded:
        return
    session.notices.dismiss("command")
    try:
        command, arguments = _command_for(session, workspace)
        text = command_line(command, loaded, arguments, session.has_unsaved_pins)
    except InputError as error:
        offers = {"Save as definition…": Files(widget, session).save_definition}
        session.notices.post("command", str(error), "warning", offers)
        return
    QGuiApplication.clipboard().setText(text)
    session.notices.say(f"Copied the {command} command with all of your settings")


def _command_for(session: Session, workspace: str) -> tuple[str, list[str]]:
    """Return a command's name and its own arguments. Capitals stand for what is not open."""
    dataset = session.evaluating.arguments
    if workspace == "Accuracy":
        return "evaluate", dataset or ["DATASET"]
    if workspace == "Optimize":
        optimizer = session.optimizer
        data = dataset if optimizer.data_kind == "dataset" else ["DATA"]
        if optimizer.data_kind == "folder":
            data = [str(session.intake.folder)]
        elif optimizer.data_kind == "example":
            data = [EXAMPLE_SET]
        flags = goal_flags(optimizer.goal, optimizer.seconds)
        return "optimize", [data[0], "optimized", *data[1:], *flags]
    if workspace == "Profile":
        return "profile", []
    if workspace == "Predict":
        selection = session.models.variant and session.models.variant.selection
        return "run", [*_inputs(session), *(selection_flags(selection) if selection else ())]
    return "summary", []


def _inputs(session: Session) -> list[str]:
    """Name the open inputs by the folders and lists that they came from."""
    sources = session.gallery.entries
    paths: list[Path] = list(dict.fromkeys(source.origin or source.path for source in sources))
    current = session.gallery.current
    if len(paths) > _MAX_NAMED_INPUTS and current:
        paths = [current.source.path]
    return [str(path) for path in paths] or ["INPUT"]


class UnsavedSettings(QFrame):
    """Appears while the open variant has settings that its files do not."""

    def __init__(self, session: Session, workspace: str) -> None:
        super().__init__()
        self._session = session
        self._saved_key = ""
        self.setProperty("role", "caution")
        self.text = ElidedLabel()
        save = action(self, "Save as definition…", Files(self, session).save_definition)
        copy = action(self, "Copy as command", lambda: copy_as_command(self, session, workspace))
        self.setLayout(row(self.text, None, tool(save), tool(copy)))
        self.setContentsMargins(10, 0, 2, 0)
        session.active.changed.connect(self._refresh)
        session.models.saved.connect(self._on_saved)
        self._refresh()

    def _on_saved(self) -> None:
        variant = self._session.active.variant
        self._saved_key = variant.key if variant else ""
        self._refresh()

    def _refresh(self) -> None:
        loaded = self._session.active.loaded
        unsaved: list[str] = []
        if loaded and loaded.variant.key != self._saved_key:
            unsaved += filter(None, loaded.variant.changed_settings.split(", "))
            if loaded.options.precision != loaded.model.run.resolve()[0]:
                unsaved.append("precision")
            if self._session.has_unsaved_pins:
                unsaved.append("pinned kernels")
        self.text.setText(f"The command line does not see your {listed(unsaved)}.")
        self.setVisible(bool(unsaved))
