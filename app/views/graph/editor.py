"""The Editor panel: a stack of layers, with each one's shape and cost as it is built."""

import time
from functools import partial
from pathlib import Path
from typing import get_args

from PySide6.QtCore import Qt
from PySide6.QtGui import QKeySequence
from PySide6.QtWidgets import QLineEdit, QMenu

from app.parsing import parse_value, spell_value
from app.session import Session
from app.views.files import Files
from app.views.graph.layer_form import LayerForm
from app.widgets.basics import (
    ElidedLabel,
    Panel,
    Picker,
    action,
    button,
    label,
    literal,
    menu_button,
    named,
    set_role,
    tip,
    tool,
)
from app.widgets.inline_table import InlineTable
from app.widgets.layouts import column, frame, row
from engine.graph import show
from engine.output_settings import HeadKind
from engine.tables import MFLOP, PARAMETERS, SHAPE, Column, Table
from engine.wording import counted, quantity

COLUMNS = Column("Layer"), Column("Type"), SHAPE, PARAMETERS, MFLOP
_EMPTY = "No layers to edit", "Build a network from nothing, or change the open definition."


class EditorView(Panel):
    def __init__(self, session: Session) -> None:
        super().__init__("layers-edit", *_EMPTY)
        self._session = session
        self._editor = editor = session.editor
        self._files = files = Files(self, session)
        self.file = ElidedLabel("", "heading")
        self.form = LayerForm(editor)
        self.table = InlineTable(frame(column(self.form, margin=6), "result"))
        self.totals = label(wrap=True)
        self.problem = label("", "error", wrap=True)
        self.shape = named(QLineEdit(), "Input", "Channels, height and width, such as 3, 224, 224.")
        self.head = Picker("Head", "How the outputs are read.")
        self.weights = button("", files.choose_draft_weights, hint="Choose the weight file.")
        self.kinds = QMenu(self)
        self.kinds.aboutToShow.connect(self._list_kinds)
        add = menu_button(self.kinds, "Add", "plus", "Add a layer after the selected one.")
        add.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
        keys = QKeySequence.StandardKey
        self.commands = {
            text: action(self, text, slot, icon=icon, keys=shortcut)
            for text, slot, icon, shortcut in (
                ("Remove", editor.remove, "delete-outline", keys.Delete),
                ("Move up", partial(editor.move, False), "arrow-up", "Alt+Up"),
                ("Move down", partial(editor.move, True), "arrow-down", "Alt+Down"),
                ("Undo", editor.undo, "undo", keys.Undo),
                ("Redo", editor.redo, "redo", "Ctrl+Shift+Z"),
                ("Discard the edits", editor.discard, "file-undo-outline", ""),
                ("Save as…", partial(files.save_draft, True), "content-save-edit-outline", ""),
            )
        }
        save = button(
            "Save and run", files.save_draft, hint="Save it with its comments, and open it."
        )
        top = row(add, *map(tool, self.commands.values()), None, save, spacing=0)
        settings = row(
            label("Input", "muted"), self.shape, label("Head", "muted"), self.head, self.weights
        )
        self.drafts = QMenu(self)
        self.drafts.aboutToShow.connect(self._list_drafts)
        hint = "Go back to other layers that you have edited and not saved."
        self.unsaved = menu_button(self.drafts, "Unsaved", "history", hint)
        self.unsaved.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
        title = row(self.file, self.unsaved)
        title.setStretch(0, 1)
        parts = column(title, top, settings, margin=6, spacing=4)
        bottom = column(self.problem, self.totals, margin=8, spacing=4)
        page = column(parts, self.table, bottom, spacing=0)
        self.set_content(page)
        page.setStretch(1, 1)
        self.setFocusProxy(self.table)
        new = action(self, "New layer stack", editor.new)
        self.show_empty(*_EMPTY, new, action(self, "Edit the open model", editor.edit_model))
        self.table.row_picked.connect(editor.select)
        self.shape.editingFinished.connect(self._on_shape)
        self.head.picked.connect(partial(editor.configure, "output", "head"))
        editor.changed.connect(self._refresh)
        editor.appraised.connect(self._show_appraisal)

    def watch(self, watched: bool) -> None:
        if watched:  # Another window may have closed, and left its unsaved layers.
            if not self._editor.draft:
                self._editor.restore()
            self.unsaved.setVisible(bool(self._editor.other_drafts()))
        self._session.drawing.edit(watched)

    def _list_kinds(self) -> None:
        from engine.formats import LAYERS

        self.kinds.clear()
        self.kinds.addActions([action(self.kinds, k, partial(self._editor.add, k)) for k in LAYERS])

    def _list_drafts(self) -> None:
        self.drafts.clear()
        for stored in self._editor.other_drafts():
            layers = counted(len(stored.draft.layers), "layer")
            edited = time.strftime("%d %b %H:%M", time.localtime(stored.edited_s))
            text = literal(f"{_name_of(stored.draft.path)}: {layers}, edited {edited}")
            self.drafts.addAction(action(self.drafts, text, partial(self._editor.resume, stored)))

    def _on_shape(self) -> None:
        if self.shape.isModified():
            self.shape.setModified(False)
            value = parse_value(self.shape.text())
            self._editor.configure("input", "shape", [value] if type(value) is int else value)

    def _refresh(self) -> None:
        editor = self._editor
        if not (draft := editor.draft):
            return
        name = _name_of(draft.path)
        self.file.setText(name if draft.path and not draft.modified else f"{name} (not saved)")
        self.unsaved.setVisible(bool(editor.other_drafts()))
        self.commands["Discard the edits"].setEnabled(draft.modified)
        self.shape.setText(spell_value(draft.setting("input", "shape")))
        self.head.offer(get_args(HeadKind), str(draft.setting("output", "head") or "raw"))
        self.weights.setText(literal(draft.weights.name) if draft.weights else "Weights…")
        self.commands["Undo"].setEnabled(bool(editor.done))
        self.commands["Redo"].setEnabled(bool(editor.undone))
        self.form.refresh()
        self._mark()
        self.show_content()
        self._session.drawing.edit(self.isVisible())

    def _mark(self) -> None:
        if self._editor.index < len(self.table.rows):
            self.table.select_row(self._editor.index)
            self.table.expand(self._editor.index)

    def _show_appraisal(self) -> None:
        found = self._editor.appraisal
        assert found
        layers = found.listing[1:]
        rows = [
            (x.name, x.kind, "✗ mistake" if x.problem else show(x.shape[1:]) if x.shape else "?",
             x.parameters or None, x.flops / 1e6 if x.flops else None)
            for x in layers
        ]  # fmt: skip
        hints = [x.problem or x.attributes for x in layers]
        scrolled = self.table.verticalScrollBar().value()
        self.table.set_table(Table(COLUMNS, rows, hints=hints))
        self.table.verticalScrollBar().setValue(scrolled)
        self._mark()
        flops = quantity(sum(x.flops or 0 for x in layers), "FLOP")
        text = f"{sum(x.parameters or 0 for x in layers):,} parameters · {flops}"
        if found.needs is not None:
            has = "there is no weight file" if found.has is None else f"the file has {found.has:,}"
            fate = ", so it is timing only" if found.has is None or found.unfit else ""
            text += f"\nIt needs {found.needs:,} floats, and {has}{fate}."
        self.totals.setText(text)
        self.totals.setToolTip(tip(found.unfit))
        set_role(self.totals, "warning" if found.unfit else "muted")
        self.problem.setText("\n".join(found.problems[:3]))
        self.problem.setVisible(bool(found.problems))


def _name_of(path: Path | None) -> str:
    return path.name if path else "A new definition"
