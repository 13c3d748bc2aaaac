"""The widgets that show a result: large figures, one sentence, and details that are folded away."""

from collections.abc import Sequence

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QLabel, QToolButton, QWidget

from app.widgets import theme
from app.widgets.basics import ElidedLabel, Glyph, label, named, set_role
from app.widgets.layouts import column, row
from engine.figures import KeyFigure, Status

STATUS_ICONS = {
    "good": "check-circle",
    "warning": "alert",
    "error": "close-circle",
}
"""Each status has an icon of its own shape, so that it does not rely on colour alone."""
_STATUS_WORDS = {"good": "Passed", "warning": "Warning", "error": "Failed"}
_FIGURE_SCALE = 1.9
_NO_LIMIT = 2**24 - 1
"""Qt's QWIDGETSIZE_MAX, which PySide does not export."""


class StatusIcon(Glyph):
    """The icon of a status, in its colour. It is hidden while there is no status."""

    def __init__(self, size: int = 18) -> None:
        super().__init__(STATUS_ICONS["good"], size=size)
        self.set_status("")

    def set_status(self, status: Status) -> None:
        self.status = status
        self.setVisible(bool(status))
        if status:
            self.set_icon(STATUS_ICONS[status], status)
            self.setAccessibleName(_STATUS_WORDS[status])


class StatusLine(QWidget):
    """One sentence, after the icon of its status. It is hidden while it has no text."""

    def __init__(self, *, wrap: bool = True) -> None:
        super().__init__()
        self.icon = StatusIcon()
        self._label = label(wrap=True) if wrap else ElidedLabel()
        line = row(self.icon, self._label)
        line.setStretch(1, 1)
        self.setLayout(line)
        self.hide()

    @property
    def status(self) -> Status:
        return self.icon.status

    def text(self) -> str:
        return self._label.text()

    def set(self, text: str, status: Status = "") -> None:
        self._label.setText(text)
        set_role(self._label, status)
        self.icon.set_status(status)
        self.setVisible(bool(text))


class FigureRow(QWidget):
    """A row of large figures, each above its caption."""

    def __init__(self) -> None:
        super().__init__()
        self.figures: list[KeyFigure] = []
        self._views: list[_FigureView] = []
        self._row = row(None, spacing=26)
        self.setLayout(self._row)

    def set_figures(self, figures: Sequence[KeyFigure]) -> None:
        self.figures = list(figures)
        while len(self._views) < len(figures):
            self._views.append(_FigureView())
            self._row.insertWidget(len(self._views) - 1, self._views[-1])
        for index, view in enumerate(self._views):
            view.setVisible(index < len(figures))
            if index < len(figures):
                view.set_figure(figures[index])


class FoldButton(QToolButton):
    """A button that shows or hides `content`, which the caller puts in a layout of its own."""

    def __init__(self, title: str, content: QWidget, *, is_open: bool = False) -> None:
        super().__init__()
        self._content = content
        named(self, title).setText(title)
        self.setProperty("role", "fold")
        self.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
        self.setCheckable(True)
        self.setChecked(is_open)
        self.toggled.connect(self._apply)
        self._show_state(is_open)
        if not is_open:
            content.hide()

    def _apply(self, is_open: bool) -> None:
        self._show_state(is_open)
        self._content.setVisible(is_open)

    def _show_state(self, is_open: bool) -> None:
        self.setIcon(theme.icon("chevron-down" if is_open else "chevron-right", "muted"))


class Fold(QWidget):
    """A title that unfolds the widget below it."""

    def __init__(self, title: str, content: QWidget, *, is_open: bool = False) -> None:
        super().__init__()
        self.button = FoldButton(title, content, is_open=is_open)
        page = column(row(self.button, None), content, spacing=2)
        page.setStretch(1, 1)
        self.setLayout(page)


class FoldingPane(Fold):
    """A fold in a splitter, which gives up its room while it is closed."""

    def __init__(self, title: str, content: QWidget, *, is_open: bool) -> None:
        super().__init__(title, content, is_open=is_open)
        self.button.toggled.connect(self._limit_height)
        self._limit_height(is_open)

    def _limit_height(self, is_open: bool) -> None:
        self.setMaximumHeight(_NO_LIMIT if is_open else self.button.sizeHint().height())


class ResultCard(QWidget):
    """Figures, at most one sentence, and the details behind a button.

    `buttons` stand to the right of the figures. `extra` is unfolded with the details.
    """

    def __init__(self, *buttons: QWidget, extra: QWidget | None = None) -> None:
        super().__init__()
        self.figures = FigureRow()
        self.sentence = StatusLine()
        self.details = label("", "muted", wrap=True)
        self._has_extra = extra is not None
        self._folded = QWidget()
        self._folded.setLayout(column(self.details, *filter(None, [extra])))
        self.fold = FoldButton("Details", self._folded)
        self._top = row(self.figures, *buttons)
        self._top.setStretch(0, 1)
        self._line = row(self.sentence, self.fold)
        self._line.setStretch(0, 1)
        self.setLayout(column(self._top, self._line, self._folded, spacing=2))

    def set_result(
        self,
        figures: Sequence[KeyFigure],
        sentence: str = "",
        status: Status = "",
        details: Sequence[str] = (),
    ) -> None:
        self.figures.set_figures(figures)
        self.sentence.set(sentence, status)
        self.details.setText("\n".join(details))
        self.details.setVisible(bool(details))
        has_details = bool(details) or self._has_extra
        for layout in self._top, self._line:
            layout.removeWidget(self.fold)
        # Without a sentence, the button needs no row of its own.
        (self._line if sentence else self._top).insertWidget(1, self.fold)
        self.fold.setVisible(has_details)
        self._folded.setVisible(has_details and self.fold.isChecked())


class _FigureView(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self._before = _large(label("", "muted"), is_bold=False)
        self._value = _large(label(), is_bold=True)
        self._icon = StatusIcon(20)
        self._caption = ElidedLabel(role="muted")
        values = row(self._before, self._value, self._icon, None)
        self.setLayout(column(values, self._caption, spacing=0))

    def set_figure(self, figure: KeyFigure) -> None:
        self._before.setText(f"{figure.before} \N{RIGHTWARDS ARROW}")
        self._before.setVisible(bool(figure.before))
        self._value.setText(figure.value)
        set_role(self._value, figure.status)
        self._icon.set_status(figure.status)
        self._caption.setText(figure.caption)
        self.setAccessibleName(f"{figure.caption}: {figure}")


def _large(text: QLabel, is_bold: bool) -> QLabel:
    font = text.font()
    font.setPointSizeF(_FIGURE_SCALE * font.pointSizeF())
    font.setBold(is_bold)
    text.setFont(font)
    return text
