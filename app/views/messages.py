"""The message area: one line while there is a message, and a pop-up sheet with all of them."""

from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtGui import QMoveEvent, QResizeEvent, QShowEvent
from PySide6.QtWidgets import QFrame, QLabel, QWidget

from app.state.notices import Notice, Notices
from app.widgets.basics import ElidedLabel, Glyph, action, button, label, switch, tool
from app.widgets.layouts import clear, column, frame, holder, row, scrolling

_LOOKS = {
    "error": ("failure", "alert-circle-outline", "error"),
    "warning": ("caution", "alert-outline", "warning"),
    "info": ("info", "information-outline", "accent"),
}


class Messages(QFrame):
    """Shows the newest notice. `sheet` opens automatically for an error that does not fit."""

    def __init__(self, notices: Notices, window: QWidget) -> None:
        super().__init__()
        self._notices = notices
        self.setProperty("role", "strip")
        self.expand = switch(action(self, "Show all", self._refresh))
        self._slot = row()
        self._list = column(spacing=1)
        self._expander = tool(self.expand, text=True)
        line = row(self._slot, self._expander)
        self.setLayout(line)
        line.setStretch(0, 1)
        line.setContentsMargins(0, 0, 6, 0)
        self.setFixedHeight(self.fontMetrics().height() + 16)
        self._whole = holder(self._list)
        self.sheet = frame(column(scrolling(self._whole), margin=2), "card")
        self.sheet.setParent(window)
        self._newest: Notice | None = None
        notices.changed.connect(self._refresh)
        self._refresh()

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._place_sheet()

    def showEvent(self, event: QShowEvent) -> None:
        self._place_sheet()

    def moveEvent(self, event: QMoveEvent) -> None:
        self._place_sheet()

    def _refresh(self) -> None:
        notices = list(self._notices.posted.values())[::-1]
        newest = next(iter(notices), None)
        before = self._newest
        self._newest = newest
        is_cut = newest and (
            "\n" in newest.text
            or self.fontMetrics().horizontalAdvance(newest.text)
            > self.window().width() - 200 - 130 * len(newest.offers)
        )
        if newest is not before:
            self.expand.setChecked(bool(newest and is_cut and newest.level == "error"))
        clear(self._slot)
        clear(self._list)
        is_open = self.expand.isChecked() and bool(notices)
        for notice in notices[::-1] if is_open else ():
            self._list.addWidget(self._line(notice, label(notice.text, wrap=True), margin=6))
        if newest and not is_open:
            self._slot.addWidget(self._line(newest, ElidedLabel(" ".join(newest.text.split()))))
        else:
            self._slot.addWidget(label())
        more = f"{len(notices) - 1} more" if notices[1:] else "Show all"
        self.expand.setText("Hide" if is_open else more)
        self._expander.setVisible(bool(is_open or is_cut or notices[1:]))
        self.setVisible(bool(notices))
        self.sheet.setVisible(is_open)
        # Show the widgets now, because the sheet's height is computed from them.
        for layout in self._slot, self._list:
            for item in filter(None, map(layout.itemAt, range(layout.count()))):
                if widget := item.widget():
                    widget.show()
        self._place_sheet()

    def _place_sheet(self) -> None:
        if self.expand.isChecked() and (window := self.sheet.parentWidget()):
            width = min(self.width() - 12, 860)
            bottom = self.mapTo(window, self.rect().topRight())
            height = min(self._list.heightForWidth(width - 18) + 8, window.height() // 2)
            self.sheet.setGeometry(bottom.x() - width - 6, bottom.y() - height - 4, width, height)
            self.sheet.raise_()

    def _line(self, notice: Notice, text: QLabel, margin: int = 0) -> QFrame:
        role, icon, colour_role = _LOOKS[notice.level]
        line = row(Glyph(icon, colour_role), spacing=8)
        made = frame(line, role)
        line.setContentsMargins(10, margin, 4, margin)
        line.addWidget(text, 1)
        for offer in notice.offers:
            line.addWidget(
                button(offer, partial(self._take, notice, offer)), 0, Qt.AlignmentFlag.AlignVCenter
            )
        dismiss = partial(self._notices.dismiss, notice.key)
        line.addWidget(tool(action(made, "Dismiss", dismiss, icon="close")))
        return made

    def _take(self, notice: Notice, offer: str) -> None:
        self._notices.dismiss(notice.key)
        notice.offers[offer]()
