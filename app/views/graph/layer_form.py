"""The form that edits the keys of the layer that is selected in the editor."""

from functools import partial

from PySide6.QtWidgets import QGridLayout, QLineEdit, QWidget

from app.parsing import parse_value, spell_value
from app.state.graph.editor import Editor
from app.widgets.basics import Picker, label, named
from app.widgets.layouts import clear, column, holder
from app.widgets.results import Fold

_HINTS = {
    "from": "The layers that it reads, with commas. Empty is the layer before.",
    "kernel": "One number, or height and width.",
    "padding": "One number; two; or top, left, bottom and right.",
}
_MAIN_KEYS = "filters", "units", "kernel", "stride", "padding", "scale", "order", "slope"
"""The keys that decide what a layer computes, in the order in which they are shown."""
_JOINING_KINDS = "add", "mul", "concat"
"""For these, `from` is a main key too."""


class LayerForm(QWidget):
    """Shows one field per key, with the main ones first. An empty field means the key's default."""

    def __init__(self, editor: Editor) -> None:
        super().__init__()
        self._editor = editor
        self._kind = ""
        self.fields: dict[str, QLineEdit | Picker] = {}
        self._main = _grid()
        self._others = _grid()
        self.more = Fold("More", holder(self._others))
        self.setLayout(column(self._main, self.more, spacing=2))

    def refresh(self) -> None:
        from engine.formats import Key, keys_of

        editor = self._editor
        assert editor.draft
        values = editor.draft.layers[editor.index]
        kind = str(values.get("type", ""))
        known = {key.name: key for key in (Key("type", None), *keys_of(kind))}
        unknown = sorted(values.keys() - known.keys())
        main = [name for name in _MAIN_KEYS if name in known]
        if kind in _JOINING_KINDS:
            main.append("from")
        main += unknown if len(known) > 1 else ["type", *unknown]  # A mistake must not be hidden.
        others = [name for name in known if name not in main]
        keys = [known.get(name, Key(name, None)) for name in (*main, *others)]
        if (kind, [key.name for key in keys]) != (self._kind, list(self.fields)):
            self._kind = kind
            self.fields = {}
            for grid, own in (self._main, keys[: len(main)]), (self._others, keys[len(main) :]):
                clear(grid)
                for number, key in enumerate(own):
                    self._add(grid, number, key.name, bool(key.choices))
            self.more.button.setText(", ".join(others[:4]) + ("…" if others[4:] else ""))
            self.more.setVisible(bool(others))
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

    def _add(self, grid: QGridLayout, number: int, key: str, has_choices: bool) -> None:
        field: QLineEdit | Picker
        if has_choices:
            field = Picker(key)
            field.picked.connect(partial(self._editor.change, key))
        else:
            field = named(QLineEdit(), key, _HINTS.get(key, ""))
            field.editingFinished.connect(partial(self._on_typed, key, field))
        line, half = divmod(number, 2)
        grid.addWidget(label(key, "muted"), line, 2 * half)
        grid.addWidget(field, line, 2 * half + 1)
        self.fields[key] = field

    def _on_typed(self, key: str, field: QLineEdit) -> None:
        if field.isModified():
            field.setModified(False)
            self._editor.change(key, parse_value(field.text(), names=key in ("name", "from")))


def _grid() -> QGridLayout:
    grid = QGridLayout()
    grid.setContentsMargins(0, 0, 0, 0)
    grid.setVerticalSpacing(3)
    for field_column in 1, 3:
        grid.setColumnStretch(field_column, 1)
    return grid
