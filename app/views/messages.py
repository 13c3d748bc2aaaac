"""Banners above the image: the cause, and buttons for the next step."""

from functools import partial

from PySide6.QtCore import QEvent, QSize, Qt
from PySide6.QtWidgets import QFrame, QScrollArea, QSizePolicy, QWidget

from app.state.notices import Notice, Notices
from app.widgets.basics import Glyph, action, button, label, tool
from app.widgets.layouts import clear, column, frame, row

MOST_BANNERS = 3
MOST_LINES = 5
_LOOKS = {
    "info": ("info", "information-outline", "accent"),
    "warning": ("caution", "alert-outline", "warning"),
    "error": ("failure", "alert-circle-outline", "error"),
}


class Banners(QWidget):
    """The newest notices. Older ones come back as these are dismissed."""

    def __init__(self, notices: Notices) -> None:
        super().__init__()
        self._notices = notices
        self._stack = column(spacing=1)
        self.setLayout(self._stack)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Maximum)
        notices.changed.connect(self._refresh)
        self._refresh()

    def _refresh(self) -> None:
        clear(self._stack)
        for notice in list(self._notices.posted.values())[::-1][:MOST_BANNERS]:
            self._stack.addWidget(self._banner(notice))
        self.setVisible(bool(self._notices.posted))

    def _banner(self, notice: Notice) -> QFrame:
        role, icon, ink = _LOOKS[notice.level]
        banner = frame(line := row(Glyph(icon, ink), spacing=8), role)
        offers = [button(text, partial(self._take, notice, text)) for text in notice.offers]
        dismiss = partial(self._notices.dismiss, notice.key)
        close = tool(action(banner, "Dismiss", dismiss, icon="close"))
        line.setContentsMargins(10, 5, 4, 5)
        line.addWidget(_Message(notice.text), 1)
        for part in *offers, close:
            line.addWidget(part)
        return banner

    def _take(self, notice: Notice, offer: str) -> None:
        self._notices.dismiss(notice.key)
        notice.offers[offer]()


class _Message(QScrollArea):
    """Text that is as tall as it needs to be, and scrolls beyond a few lines."""

    def __init__(self, text: str) -> None:
        super().__init__(widgetResizable=True)
        self._text = label(text, wrap=True)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setProperty("role", "message")
        self.setWidget(self._text)

    def sizeHint(self) -> QSize:
        needed = self._text.heightForWidth(self.width())
        return QSize(200, min(needed, MOST_LINES * self.fontMetrics().lineSpacing()))

    def minimumSizeHint(self) -> QSize:
        return QSize(80, self.fontMetrics().height())

    def event(self, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Resize:
            self.updateGeometry()
        return super().event(event)
