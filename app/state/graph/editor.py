"""The layer stack that is being built, with undo."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject, Signal

from app.state.graph.drafts import DraftStore, StoredDraft, new_key
from app.state.notices import Notices
from app.state.settings import Settings
from app.state.variant.models import Models
from app.state.workers import Workers
from app.worker import Compute
from engine.errors import Error, WouldReplace
from engine.variants import Variant, source_name

if TYPE_CHECKING:
    from engine.formats import Appraisal, Draft


@dataclass(frozen=True)
class Snapshot:
    """A state of the editor that undo or redo can return to."""

    key: str
    """Names the stack in the `DraftStore`. All edits of one stack share it."""
    draft: "Draft"
    index: int


class Editor(QObject):
    """Every stack with unsaved edits is kept on disk until it is saved or its edits are discarded.

    Starting another stack can be undone too.
    """

    changed = Signal()
    appraised = Signal()

    def __init__(
        self, models: Models, workers: Workers, notices: Notices, settings: Settings
    ) -> None:
        super().__init__(models)
        self.draft: Draft | None = None
        self.appraisal: Appraisal | None = None
        """The draft's shapes and costs. While `appraising` is busy, they are the last draft's."""
        self.index = 0
        """The index of the selected layer."""
        self.done: list[Snapshot] = []
        self.undone: list[Snapshot] = []
        self._models = models
        self._notices = notices
        self._store = DraftStore(settings)
        self._key = ""
        self._unkept: dict[str, Draft] = {}
        """The edited stacks that could not be written to the store, by key."""
        self.appraising = workers.image_channel()
        self.appraising.answered.connect(self._on_appraisal)

    def restore(self) -> None:
        """Open the newest unsaved stack that no other window has open."""
        for stored in self.other_drafts():
            if self._store.claim(stored.key):
                self._show(Snapshot(stored.key, stored.draft, 0))
                break

    def other_drafts(self) -> list[StoredDraft]:
        """Return the unsaved stacks that can be opened in place of this one, newest first."""
        return [stored for stored in self._store.available() if stored.key != self._key]

    def resume(self, stored: StoredDraft) -> None:
        if self._store.claim(stored.key):
            self._advance(Snapshot(stored.key, stored.draft, 0))
        else:
            self._notices.post("editor", "Those layers are open in another window.", "warning")

    def keep(self) -> bool:
        """Write the edits that the store lacks. Return whether it now has all unsaved work."""
        for key, draft in list(self._unkept.items()):
            try:
                self._store.put(key, draft)
                del self._unkept[key]
            except Error as error:
                text = f"Unsaved layers cannot be kept for the next start. {error}"
                self._notices.post("drafts", text, "warning")
                return False
        self._notices.dismiss("drafts")
        return True

    def close(self) -> None:
        self._store.close()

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

    def select(self, index: int) -> None:
        if index != self.index:
            self.index = index
            self.changed.emit()

    def add(self, kind: str) -> None:
        self._edit(lambda draft: draft.with_layer(kind, self.index), offset=1)

    def change(self, key: str, value: object) -> None:
        self._edit(lambda draft: draft.changed(self.index, key, value))

    def configure(self, table: str, key: str, value: object) -> None:
        self._edit(lambda draft: draft.with_setting(table, key, value))

    def choose_weights(self, file: Path) -> None:
        self._edit(lambda draft: draft.with_weights(file))

    def move(self, down: bool) -> None:
        self._edit(lambda draft: draft.moved(self.index, down), offset=1 if down else -1)

    def remove(self) -> None:
        self._edit(lambda draft: draft.without(self.index))

    def discard(self) -> None:
        """Go back to the stack as it was opened or last saved. This can be undone."""
        self._edit(lambda draft: replace(draft, text=draft.stored))

    def undo(self) -> None:
        self._shift(self.done, self.undone)

    def redo(self) -> None:
        self._shift(self.undone, self.done)

    def save(self, path: Path, overwrite: bool = False) -> None:
        """Save the stack, and open it as the model, without any remembered settings."""
        assert self.draft
        try:
            saved = self.draft.save(path, overwrite)
        except WouldReplace as error:
            again = {"Replace": partial(self.save, path, True)}
            return self._notices.post("editor", error.cause, "warning", again)
        except Error as error:
            return self._notices.post("editor", str(error))
        for snapshots in self.done, self.undone:
            for index, each in enumerate(snapshots):
                if each.key == self._key and each.draft.path == path:
                    snapshots[index] = replace(each, draft=replace(each.draft, stored=saved.text))
        self._show(Snapshot(self._key, saved, self.index))
        self._keep_current()
        self._notices.say(f"Saved {path.name}")
        self._models.open_exactly(Variant(source_name(path)))

    def _begin(self, make: "Callable[[], Draft]") -> None:
        draft = self._attempt(make)
        if not draft:
            return
        if draft != self.draft:
            leaves_edits = any(stored.key == self._key for stored in self._store.available())
            self._advance(Snapshot(new_key(), draft, 0))
            if leaves_edits:
                self._notices.say("The layers that you were editing are kept under Unsaved")
        self._notices.reveal("Editor")

    def _edit(self, change: "Callable[[Draft], Draft]", offset: int = 0) -> None:
        draft = self._attempt(partial(change, self.draft)) if self.draft else None
        if draft and draft != self.draft:
            self._advance(Snapshot(self._key, draft, self.index + offset))
            self._keep_current()

    def _attempt(self, make: "Callable[[], Draft]") -> "Draft | None":
        try:
            return make()
        except Error as error:
            self._notices.post("editor", str(error))
            self.changed.emit()
            return None

    def _advance(self, snapshot: Snapshot) -> None:
        """Go to a new state, from which undo returns to this one."""
        if self.draft:
            self.done.append(Snapshot(self._key, self.draft, self.index))
        self.undone = []
        self._show(snapshot)

    def _shift(self, source: list[Snapshot], goal: list[Snapshot]) -> None:
        if source and self.draft:
            goal.append(Snapshot(self._key, self.draft, self.index))
            is_same_stack = source[-1].key == self._key
            self._show(source.pop())
            if is_same_stack:
                self._keep_current()

    def _keep_current(self) -> None:
        assert self.draft
        self._unkept[self._key] = self.draft
        self.keep()

    def _show(self, snapshot: Snapshot) -> None:
        from engine.formats import appraise

        self._key = snapshot.key
        self.draft = snapshot.draft
        self.index = min(max(snapshot.index, 0), len(self.draft.layers) - 1)
        self._notices.dismiss("editor")
        self.appraising.send(Compute(partial(appraise, self.draft)))
        self.changed.emit()

    def _on_appraisal(self, appraisal: "Appraisal") -> None:
        self.appraisal = appraisal
        self.appraised.emit()
