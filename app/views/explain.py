"""The button that asks for a heat map, and the words that say what the map shows."""

from PySide6.QtWidgets import QWidget

from app.state.accuracy.explaining import Explainer
from app.widgets.basics import ElidedLabel, action, switch, tool
from app.widgets.layouts import row

_HINT = "Show which parts of the image drove the picked answer. The brightest matter most"


class ExplainBar(QWidget):
    def __init__(self, explainer: Explainer) -> None:
        super().__init__()
        self._explainer = explainer
        self.toggle = switch(action(self, "Heat map", self._switch, icon="fire", hint=_HINT))
        self.caption = ElidedLabel(role="muted")
        line = row(tool(self.toggle, text=True), self.caption, margin=4)
        line.setStretch(1, 1)
        self.setLayout(line)
        explainer.changed.connect(self._refresh)
        self._refresh()

    def _switch(self) -> None:
        self._explainer.switch(self.toggle.isChecked())

    def _refresh(self) -> None:
        explainer = self._explainer
        self.toggle.setChecked(explainer.is_on)
        self.toggle.setEnabled(explainer.is_on or explainer.is_possible)
        self.caption.setText(explainer.caption)
