"""The layer stack that is being built, with undo."""

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject, Signal

from app.state.models import Models
from app.state.notices import Notices
from app.state.recipe import Recipe, source_name
from app.state.settings import Settings
from app.state.workers import Workers
from app.worker import Compute
from engine.errors import Error, WouldReplace

if TYPE_CHECKING:
    from engine.formats import Appraisal, Draft


class Editor(QObject):
    """Starting another stack can be undone too, and unsaved work comes back after a restart."""

    changed = Signal()
    appraised = Signal()

    def __init__(
        self, models: Models, workers: Workers, notices: Notices, settings: Settings
    ) -> None:
        super().__init__(models)
        self.draft: Draft | None = None
        self.appraisal: Appraisal | None = None
        """Of the draft, or while `appraising` is busy, of the one before."""
        self.place = 0
        """The selected layer."""
        self.done: list[tuple[Draft, int]] = []
        self.undone: list[tuple[Draft, int]] = []
        self._models, self._notices, self._settings = models, notices, settings
        self.appraising = workers.picture_channel()
        self.appraising.answered.connect(self._on_appraisal)

    def restore(self) -> None:
        if stored := self._settings.get("draft", ""):
            from engine.formats import Draft

            with suppress(ValueError, TypeError, LookupError, AttributeError):
                text, folder, path, saved = json.loads(stored)
                draft = Draft(text, Path(folder), path and Path(path), saved)
                if draft.names:
                    self._show(draft, 0)

    def new(self) -> None:
        from engine.formats import Draft

        self._begin(Draft)

    def edit_model(self) -> None:
        from engine.formats import Draft

        if model := self._models.model:
            self._begin(partial(Draft.of, model))

    def edit_file(self, path: Path) -> None:
        from engine.formats import Draft

        self._begin(partial(Draft.read, path))

    def select(self, place: int) -> None:
        if place != self.place:
            self.place = place
            self.changed.emit()

    def add(self, kind: str) -> None:
        self._edit(lambda draft: draft.with_layer(kind, self.place), step=1)

    def change(self, key: str, value: object) -> None:
        self._edit(lambda draft: draft.changed(self.place, key, value))

    def configure(self, table: str, key: str, value: object) -> None:
        self._edit(lambda draft: draft.with_setting(table, key, value))

    def choose_weights(self, file: Path) -> None:
        self._edit(lambda draft: draft.with_weights(file))

    def move(self, down: bool) -> None:
        self._edit(lambda draft: draft.moved(self.place, down), step=1 if down else -1)

    def remove(self) -> None:
        self._edit(lambda draft: draft.without(self.place))

    def undo(self) -> None:
        self._shift(self.done, self.undone)

    def redo(self) -> None:
        self._shift(self.undone, self.done)

    def save(self, path: Path, overwrite: bool = False) -> None:
        """And open what was saved, with nothing that was remembered laid over it."""
        assert self.draft
        try:
            old, saved = self.draft, self.draft.save(path, overwrite)
        except WouldReplace as error:
            again = {"Replace": partial(self.save, path, True)}
            return self._notices.post("editor", error.cause, "warning", again)
        except Error as error:
            return self._notices.post("editor", str(error))
        for steps in self.done, self.undone:
            steps[:] = [
                (replace(d, stored=saved.text) if d.path == old.path == path else d, place)
                for d, place in steps
            ]
        self._show(saved, self.place)
        self._notices.say(f"Saved {path.name}")
        self._models.open_exactly(Recipe(source_name(path)))

    def _begin(self, make: "Callable[[], Draft]") -> None:
        if self._apply(make, 0):
            self._notices.reveal("Editor")

    def _edit(self, change: "Callable[[Draft], Draft]", step: int = 0) -> None:
        if self.draft:
            self._apply(partial(change, self.draft), self.place + step)

    def _apply(self, make: "Callable[[], Draft]", place: int) -> bool:
        try:
            draft = make()
        except Error as error:
            self._notices.post("editor", str(error))
            self.changed.emit()
            return False
        if draft != self.draft:
            self.done += [(self.draft, self.place)] if self.draft else []
            self.undone = []
            self._show(draft, place)
        return True

    def _shift(self, source: "list[tuple[Draft, int]]", goal: "list[tuple[Draft, int]]") -> None:
        if source and self.draft:
            goal.append((self.draft, self.place))
            self._show(*source.pop())

    def _show(self, draft: "Draft", place: int) -> None:
        from engine.formats import appraise

        self.draft, self.place = draft, min(max(place, 0), len(draft.layers) - 1)
        parts = draft.text, str(draft.folder), draft.path and str(draft.path), draft.stored
        self._settings.set("draft", json.dumps(parts) if draft.modified else "")
        self._notices.dismiss("editor")
        self.appraising.send(Compute(partial(appraise, draft)))
        self.changed.emit()

    def _on_appraisal(self, appraisal: "Appraisal") -> None:
        self.appraisal = appraisal
        self.appraised.emit()
