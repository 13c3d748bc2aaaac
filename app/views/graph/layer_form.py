"""The form that edits the keys of the layer that is selected in the editor."""

from functools import partial

from PySide6.QtWidgets import QGridLayout, QLineEdit, QWidget

from app.parsing import parse_value, spell_value
from app.state.graph.editor import Editor
from app.widgets.basics import Picker, label, named
from app.widgets.layouts import clear

_HINTS = {
    "from": "The layers that it reads, with commas. Empty is the layer before.",
    "kernel": "One number, or height and width.",
    "padding": "One number; two; or top, left, bottom and right.",
}


class LayerForm(QWidget):
    """Shows one field per key. An empty field means the key's default."""

    def __init__(self, editor: Editor) -> None:
        super().__init__()
        self._editor = editor
        self._kind = ""
        self.fields: dict[str, QLineEdit | Picker] = {}
        self._grid = QGridLayout(self)
        self._grid.setContentsMargins(0, 0, 0, 0)
        self._grid.setVerticalSpacing(3)
        for field_column in 1, 3:
            self._grid.setColumnStretch(field_column, 1)

    def refresh(self) -> None:
        from engine.formats import Key, keys_of

        editor = self._editor
        assert editor.draft
        values = editor.draft.layers[editor.index]
        kind = str(values.get("type", ""))
        keys = [Key("type", None), *keys_of(kind)]
        keys += [Key(name, None) for name in values.keys() - {key.name for key in keys}]
        if (kind, [key.name for key in keys]) != (self._kind, list(self.fields)):
            self._kind = kind
            self.fields = {}
            clear(self._grid)
            for number, key in enumerate(keys):
                self._add(number, key.name, bool(key.choices))
        for key in keys:
            field = self.fields[key.name]
            if isinstance(field, Picker):
                value = values.get(key.name, key.default)
                field.offer(
                    {c: spell_value(c) for c in key.choices},
                    value if value in key.choices else None,
                )
            else:
                default = editor.draft.names[editor.index] if key.name == "name" else key.default
                field.setPlaceholderText(spell_value(default))
                field.setText(spell_value(values.get(key.name)))

    def _add(self, number: int, key: str, has_choices: bool) -> None:
        field: QLineEdit | Picker
        if has_choices:
            field = Picker(key)
            field.picked.connect(partial(self._editor.change, key))
        else:
            field = named(QLineEdit(), key, _HINTS.get(key, ""))
            field.editingFinished.connect(partial(self._on_typed, key, field))
        line, half = divmod(number, 2)
        self._grid.addWidget(label(key, "muted"), line, 2 * half)
        self._grid.addWidget(field, line, 2 * half + 1)
        self.fields[key] = field

    def _on_typed(self, key: str, field: QLineEdit) -> None:
        if field.isModified():
            field.setModified(False)
            self._editor.change(key, parse_value(field.text(), names=key in ("name", "from")))
