"""Small parts that every panel is built from. Text given to them is never read as markup."""

import html
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

from PySide6.QtCore import QEvent, QObject, QSize, QStringListModel, Qt, Signal
from PySide6.QtGui import QAction, QFontDatabase, QKeySequence, QPainter, QPaintEvent, QWheelEvent
from PySide6.QtWidgets import (
    QComboBox,
    QLabel,
    QLayout,
    QListView,
    QMenu,
    QPlainTextEdit,
    QPushButton,
    QSizePolicy,
    QSlider,
    QStackedWidget,
    QStyle,
    QStyledItemDelegate,
    QStyleOptionComboBox,
    QStylePainter,
    QToolButton,
    QWidget,
)

from app.widgets import theme
from app.widgets.layouts import clear, column, holder, row

W = TypeVar("W", bound=QWidget)


def label(text: str = "", role: str = "", *, wrap: bool = False) -> QLabel:
    """Plain text. The roles are muted, heading, good, warning, error and note."""
    made = QLabel(text, textFormat=Qt.TextFormat.PlainText, wordWrap=wrap)
    made.setProperty("role", role)
    if wrap:
        made.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        made.setMinimumWidth(1)
    return made


def set_role(widget: QWidget, role: str) -> None:
    widget.setProperty("role", role)
    widget.style().polish(widget)


def tip(text: str) -> str:
    """A tooltip that wraps, and shows `text` as it is."""
    return text and f"<p style='white-space: pre-wrap'>{html.escape(text)}</p>"


def named(widget: W, name: str, hint: str = "") -> W:
    """Give a widget the name that a screen reader says, and a tooltip."""
    widget.setAccessibleName(name)
    widget.setToolTip(tip(hint))
    return widget


def literal(text: str) -> str:
    """Text for a button or menu, where an ampersand would mark a key."""
    return text.replace("&", "&&")


def action(
    parent: QObject,
    text: str,
    slot: Callable[[], object],
    *,
    icon: str = "",
    keys: str | QKeySequence.StandardKey = "",
    hint: str = "",
) -> QAction:
    """A command. Its tooltip is `hint`, or its text, with its shortcut."""
    made = QAction(text, parent, shortcut=QKeySequence(keys))
    if icon:
        made.setIcon(theme.icon(icon))
    shortcut = made.shortcut().toString(QKeySequence.SequenceFormat.NativeText)
    made.setToolTip((hint or made.iconText()) + (f" ({shortcut})" if shortcut else ""))
    made.triggered.connect(lambda: slot())
    return made


def button(text: str, slot: Callable[[], object], *, icon: str = "", hint: str = "") -> QPushButton:
    made = named(QPushButton(literal(text)), text, hint)
    if icon:
        made.setIcon(theme.icon(icon))
    made.clicked.connect(lambda: slot())
    return made


def tool(command: QAction, *, text: bool = False) -> QToolButton:
    """A flat button for an action."""
    made = QToolButton()
    made.setDefaultAction(command)
    if text:
        made.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
    return made


def menu_button(menu: QMenu, text: str, icon: str, hint: str = "") -> QToolButton:
    made = named(
        QToolButton(popupMode=QToolButton.ToolButtonPopupMode.InstantPopup), text, hint or text
    )
    made.setText(text)
    made.setIcon(theme.icon(icon))
    made.setMenu(menu)
    return made


def switch(command: QAction, checked: bool = False) -> QAction:
    """Make it one that is on or off."""
    command.setCheckable(True)
    command.setChecked(checked)
    return command


def code_box(name: str, text: str = "") -> QPlainTextEdit:
    """Text to read and copy, in a font of fixed width."""
    made = named(QPlainTextEdit(text, readOnly=True), name)
    made.setFont(QFontDatabase.systemFont(QFontDatabase.SystemFont.FixedFont))
    return made


def painted_list(name: str, rows: QStringListModel, painter: QStyledItemDelegate) -> QListView:
    """A list of even rows that `painter` draws. Its actions are its context menu."""
    made = named(QListView(uniformItemSizes=True), name)
    made.setEditTriggers(QListView.EditTrigger.NoEditTriggers)
    made.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
    made.setContextMenuPolicy(Qt.ContextMenuPolicy.ActionsContextMenu)
    made.setModel(rows)
    made.setItemDelegate(painter)
    return made


class ElidedLabel(QLabel):
    """One line that gives way when space is short, and shows the whole as its tooltip."""

    def __init__(self, text: str = "", role: str = "") -> None:
        super().__init__(text, textFormat=Qt.TextFormat.PlainText)
        self.setProperty("role", role)

    def minimumSizeHint(self) -> QSize:
        return QSize(20, super().minimumSizeHint().height())

    def event(self, event: QEvent) -> bool:
        if event.type() == QEvent.Type.ToolTip:
            self.setToolTip(tip(self.text()) if self.sizeHint().width() > self.width() else "")
        return super().event(event)

    def paintEvent(self, event: QPaintEvent) -> None:
        area = self.contentsRect()
        text = self.fontMetrics().elidedText(self.text(), Qt.TextElideMode.ElideRight, area.width())
        with QPainter(self) as painter:
            painter.drawText(area, self.alignment(), text)


class Slider(QSlider):
    def __init__(self, name: str, least: int, most: int) -> None:
        super().__init__(Qt.Orientation.Horizontal)
        named(self, name).setRange(least, most)


class Picker(QComboBox):
    """A choice among values. `picked` is the user's doing; `offer` is silent."""

    picked = Signal(object)

    def __init__(self, name: str, hint: str = "", letters: int = 6) -> None:
        super().__init__(maxVisibleItems=20)
        self.hint = hint or name
        named(self, name, self.hint)
        self.currentIndexChanged.connect(self.updateGeometry)
        self._values: list[Any] = []
        self.setMinimumContentsLength(letters)
        self.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.setItemDelegate(QStyledItemDelegate(self))
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.activated.connect(lambda index: self.picked.emit(self._values[index]))

    @property
    def value(self) -> Any:
        return self._values[self.currentIndex()] if self.currentIndex() >= 0 else None

    def offer(self, choices: Mapping[Any, str] | Iterable[str], current: object) -> None:
        """Show values, each with its text. If `current` is not one, the placeholder shows."""
        texts = dict(choices) if isinstance(choices, Mapping) else {c: c for c in choices}
        if list(texts.values()) != [self.itemText(n) for n in range(self.count())]:
            self.clear()
            self.addItems(list(texts.values()))
        self._values = list(texts)
        self.setCurrentIndex(self._values.index(current) if current in texts else -1)

    def sizeHint(self) -> QSize:
        """Wide enough for its text. It gives way down to its `letters`."""
        width = self.fontMetrics().horizontalAdvance(self.currentText()) + 34
        return super().sizeHint().expandedTo(QSize(width, 0))

    def event(self, event: QEvent) -> bool:
        if event.type() == QEvent.Type.ToolTip:
            whole = self.currentText() * (self.sizeHint().width() > self.width())
            self.setToolTip(tip(f"{whole}\n{self.hint}".strip()))
        return super().event(event)

    def showPopup(self) -> None:
        self.view().setMinimumWidth(min(self.view().sizeHintForColumn(0) + 24, 700))
        super().showPopup()

    def wheelEvent(self, event: QWheelEvent) -> None:
        event.ignore()  # Scrolling a page must not change the settings that pass under the pointer.

    def paintEvent(self, event: QPaintEvent) -> None:
        option = QStyleOptionComboBox()
        self.initStyleOption(option)
        text = self.currentText() or self.placeholderText()
        option.currentText = self.fontMetrics().elidedText(
            text, Qt.TextElideMode.ElideMiddle, self.width() - 30
        )
        with (painter := QStylePainter(self)):
            painter.drawComplexControl(QStyle.ComplexControl.CC_ComboBox, option)
            painter.drawControl(QStyle.ControlElement.CE_ComboBoxLabel, option)


class Glyph(QWidget):
    """An icon on its own."""

    def __init__(self, name: str, role: str = "muted", size: int = 18) -> None:
        super().__init__()
        self._icon = theme.icon(name, role)
        self.setFixedSize(size, size)

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            self._icon.paint(painter, self.rect())


class Panel(QStackedWidget):
    """Shows its content, or while there is none, what would fill it."""

    def __init__(self, icon: str, title: str, hint: str = "") -> None:
        super().__init__()
        self.title, self.hint = label(title, "heading", wrap=True), label(hint, "muted", wrap=True)
        self._offer, self.watched = row(None), False
        for text in (self.title, self.hint):
            text.setAlignment(Qt.AlignmentFlag.AlignCenter)
        glyph = row(None, Glyph(icon, size=34), None)
        empty = holder(column(None, glyph, self.title, self.hint, self._offer, None, margin=12))
        empty.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        self.addWidget(empty)

    @property
    def empty(self) -> bool:
        return self.currentIndex() == 0

    def watch(self, watched: bool) -> None:
        """It has come into view, or left it."""
        self.watched = watched
        self.on_sight()

    def on_sight(self) -> None:
        """For a panel that draws only while it is `watched`."""

    def set_content(self, content: QWidget | QLayout) -> None:
        self.addWidget(content if isinstance(content, QWidget) else holder(content))

    def show_content(self) -> None:
        self.setCurrentIndex(1)

    def show_empty(self, title: str, hint: str = "", *offers: QAction) -> None:
        """Say why there is nothing to show, with a button for each action that would help."""
        self.title.setText(title)
        self.hint.setText(hint)
        clear(self._offer)
        self._offer.addStretch()
        for offer in offers:
            self._offer.addWidget(button(offer.iconText(), offer.trigger))
        self._offer.addStretch()
        self.setCurrentIndex(0)
