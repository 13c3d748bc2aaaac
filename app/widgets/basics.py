"""The small widgets that panels are built from. Text given to them is never read as markup."""

import html
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from PySide6.QtCore import QEvent, QObject, QSize, QStringListModel, Qt, Signal
from PySide6.QtGui import (
    QAction,
    QFontDatabase,
    QKeySequence,
    QPainter,
    QPaintEvent,
    QStandardItemModel,
    QWheelEvent,
)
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
    """Return a plain-text label. The roles are muted, heading, good, warning, error and note."""
    created = QLabel(text, textFormat=Qt.TextFormat.PlainText, wordWrap=wrap)
    created.setProperty("role", role)
    if wrap:
        created.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        created.setMinimumWidth(1)
    return created


def set_role(widget: QWidget, role: str) -> None:
    if widget.property("role") != role:
        widget.setProperty("role", role)
        widget.style().polish(widget)


def tip(text: str) -> str:
    """Return the markup of a tooltip that wraps and shows `text` literally."""
    return text and f"<p style='white-space: pre-wrap'>{html.escape(text)}</p>"


def named(widget: W, name: str, hint: str = "") -> W:
    """Give a widget the name that a screen reader says, and a tooltip."""
    widget.setAccessibleName(name)
    widget.setToolTip(tip(hint))
    return widget


def literal(text: str) -> str:
    """Escape text for a button or menu, where an ampersand would mark a shortcut key."""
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
    """Return a QAction. Its tooltip is `hint`, or else its text, followed by its shortcut."""
    created = QAction(text, parent, shortcut=QKeySequence(keys))
    if icon:
        created.setIcon(theme.icon(icon))
    shortcut = created.shortcut().toString(QKeySequence.SequenceFormat.NativeText)
    created.setToolTip((hint or created.iconText()) + (f" ({shortcut})" if shortcut else ""))
    created.triggered.connect(lambda: slot())
    return created


def native_keys(keys: str) -> str:
    """Return a shortcut as this system writes it. On macOS, Qt's Ctrl is the Command key."""
    return QKeySequence(keys).toString(QKeySequence.SequenceFormat.NativeText)


def button(text: str, slot: Callable[[], object], *, icon: str = "", hint: str = "") -> QPushButton:
    created = named(QPushButton(literal(text)), text, hint)
    if icon:
        created.setIcon(theme.icon(icon))
    created.clicked.connect(lambda: slot())
    return created


def tool(command: QAction, *, text: bool = False) -> QToolButton:
    """Return a flat button that triggers an action."""
    created = QToolButton()
    created.setDefaultAction(command)
    if text:
        created.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
    return created


def menu_button(menu: QMenu, text: str, icon: str, hint: str = "") -> QToolButton:
    created = named(
        QToolButton(popupMode=QToolButton.ToolButtonPopupMode.InstantPopup), text, hint or text
    )
    created.setText(text)
    created.setIcon(theme.icon(icon))
    created.setMenu(menu)
    return created


def switch(command: QAction, checked: bool = False) -> QAction:
    """Make an action checkable, and return it."""
    command.setCheckable(True)
    command.setChecked(checked)
    return command


def code_box(name: str, text: str = "") -> QPlainTextEdit:
    """Return a read-only text box with a fixed-width font."""
    created = named(QPlainTextEdit(text, readOnly=True), name)
    created.setFont(QFontDatabase.systemFont(QFontDatabase.SystemFont.FixedFont))
    return created


def painted_list(name: str, rows: QStringListModel, painter: QStyledItemDelegate) -> QListView:
    """Return a list of equally tall rows that `painter` draws.

    The list's actions form its context menu.
    """
    created = named(QListView(uniformItemSizes=True), name)
    created.setEditTriggers(QListView.EditTrigger.NoEditTriggers)
    created.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
    created.setContextMenuPolicy(Qt.ContextMenuPolicy.ActionsContextMenu)
    created.setModel(rows)
    created.setItemDelegate(painter)
    return created


class ElidedLabel(QLabel):
    """A one-line label that is elided when space is short, with the full text as its tooltip."""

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
    def __init__(self, name: str, minimum: int, maximum: int) -> None:
        super().__init__(Qt.Orientation.Horizontal)
        named(self, name).setRange(minimum, maximum)


@dataclass(frozen=True)
class Heading:
    """The value of a picker's entry that titles the entries below it, and cannot be picked."""

    key: str


class Picker(QComboBox):
    """A combo box of values. `picked` is emitted for the user's choice, and not by `offer`."""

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
        """Set the values and their texts. If `current` is not among them, show the placeholder."""
        texts = dict(choices) if isinstance(choices, Mapping) else {c: c for c in choices}
        if list(texts.values()) != [self.itemText(n) for n in range(self.count())]:
            self.clear()
            self.addItems(list(texts.values()))
        self._values = list(texts)
        self._mark_headings()
        self.setCurrentIndex(self._values.index(current) if current in texts else -1)

    def _mark_headings(self) -> None:
        items = self.model()
        assert isinstance(items, QStandardItemModel)
        bold = self.font()
        bold.setBold(True)
        for index, value in enumerate(self._values):
            if isinstance(value, Heading):
                items.item(index).setEnabled(False)
                items.item(index).setFont(bold)

    def sizeHint(self) -> QSize:
        """Return a size that fits the current text. The box can shrink to `letters` characters."""
        width = self.fontMetrics().horizontalAdvance(self.currentText()) + 34
        return super().sizeHint().expandedTo(QSize(width, 0))

    def event(self, event: QEvent) -> bool:
        if event.type() == QEvent.Type.ToolTip:
            is_elided = self.sizeHint().width() > self.width()
            full_text = self.currentText() if is_elided else ""
            self.setToolTip(tip(f"{full_text}\n{self.hint}".strip()))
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
        painter = QStylePainter(self)
        with painter:
            painter.drawComplexControl(QStyle.ComplexControl.CC_ComboBox, option)
            painter.drawControl(QStyle.ControlElement.CE_ComboBoxLabel, option)


class Glyph(QWidget):
    """A widget that shows only an icon."""

    def __init__(self, name: str, role: str = "muted", size: int = 18) -> None:
        super().__init__()
        self._icon = theme.icon(name, role)
        self.setFixedSize(size, size)

    def set_icon(self, name: str, role: str) -> None:
        self._icon = theme.icon(name, role)
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            self._icon.paint(painter, self.rect())


class Panel(QStackedWidget):
    """A container that shows either its content or a placeholder that says why there is none."""

    def __init__(self, icon: str, title: str, hint: str = "") -> None:
        super().__init__()
        self.title = label(title, "heading", wrap=True)
        self.hint = label(hint, "muted", wrap=True)
        self._offer = row(None)
        self.watched = False
        for text in (self.title, self.hint):
            text.setAlignment(Qt.AlignmentFlag.AlignCenter)
        glyph = row(None, Glyph(icon, size=34), None)
        empty = holder(column(None, glyph, self.title, self.hint, self._offer, None, margin=12))
        empty.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        self.addWidget(empty)
        self.placeholder = empty

    @property
    def empty(self) -> bool:
        return self.currentIndex() == 0

    def watch(self, watched: bool) -> None:
        """Record that the panel has been shown or hidden."""
        self.watched = watched
        self.on_visibility_changed()

    def on_visibility_changed(self) -> None:
        """Override this in a panel that draws only while it is visible (`watched`)."""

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
