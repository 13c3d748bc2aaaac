"""Paint one input of the gallery: its thumbnail, its name and its top result."""

from PySide6.QtCore import QRect, QSize, Qt
from PySide6.QtGui import QColor, QHelpEvent, QPainter
from PySide6.QtWidgets import (
    QAbstractItemView,
    QStyle,
    QStyledItemDelegate,
    QStyleOptionViewItem,
    QToolTip,
    QWidget,
)

from app.session import Session
from app.state.inputs.gallery import Entry
from app.widgets import theme
from app.widgets.basics import tip
from app.widgets.pixels import to_image
from app.widgets.table import LEFT, RIGHT, Index

THUMBNAIL = QSize(54, 42)


class Rows(QStyledItemDelegate):
    def __init__(self, session: Session, parent: QWidget) -> None:
        super().__init__(parent)
        self._gallery = session.gallery
        self._counting = session.counting
        self._thumbnails = session.thumbnails
        names = {
            "picture": "image-outline",
            "video": "filmstrip",
            "tensor": "grid",
            "ones": "numeric-1",
        }
        self._icons = {kind: theme.icon(name, "muted") for kind, name in names.items()}
        self._failed = theme.icon("alert-circle-outline", "error")

    def sizeHint(self, option: QStyleOptionViewItem, index: Index) -> QSize:
        return QSize(100, max(THUMBNAIL.height(), 2 * option.fontMetrics.height()) + 8)

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: Index) -> None:
        entry = self._gallery.shown[index.row()]
        scheme = theme.colours()
        metrics = option.fontMetrics
        painter.save()
        if option.state & QStyle.StateFlag.State_Selected:
            painter.fillRect(option.rect, QColor(scheme.selection))
        frame = QRect(option.rect.left() + 6, option.rect.top() + 4, *THUMBNAIL.toTuple())
        self._paint_thumbnail(painter, entry, frame)
        line = QRect(
            frame.right() + 9, 0, option.rect.right() - frame.right() - 14, metrics.height() + 2
        )
        line.moveBottom(option.rect.center().y())
        painter.setPen(QColor(scheme.text))
        name = metrics.elidedText(entry.name, Qt.TextElideMode.ElideMiddle, line.width())
        painter.drawText(line, LEFT, name)
        line.translate(0, line.height())
        words, score = self._verdict(entry)
        room = line.width() - metrics.horizontalAdvance(score and f" {score}")
        painter.setPen(QColor(scheme.error if self._gallery.answer(entry).error else scheme.muted))
        painter.drawText(line, LEFT, metrics.elidedText(words, Qt.TextElideMode.ElideRight, room))
        painter.drawText(line, RIGHT, score)
        painter.restore()

    def helpEvent(
        self, event: QHelpEvent, view: QAbstractItemView, option: QStyleOptionViewItem, index: Index
    ) -> bool:
        if index.isValid():
            entry = self._gallery.shown[index.row()]
            text = (
                self._gallery.answer(entry).error
                or f"{entry.source.path}\n{' '.join(self._verdict(entry))}"
            )
            QToolTip.showText(event.globalPos(), tip(text.strip()), view)
        return True

    def _verdict(self, entry: Entry) -> tuple[str, str]:
        gallery = self._gallery
        answer = gallery.answer(entry)
        label, score = gallery.best(entry)
        if answer.error:
            return "failed", ""
        if gallery.filter.differs:
            return gallery.differences.get(entry, ""), ""
        if (summary := self._counting.summary_of(entry)) and summary.classes:
            return summary.text, ""
        similarity = gallery.similarity(entry)
        if similarity is not None:
            return (
                ("the query", "") if entry is gallery.query else ("similarity", f"{similarity:.2f}")
            )
        if gallery.embedding(entry):
            return "click to find similar", ""
        if gallery.is_found(label, score):
            return label, f"{score:.2f}"
        if answer.results and answer.results[0].prediction:
            return "nothing found" if gallery.threshold else "done", ""
        if answer.results:
            return "no prediction", ""
        return "video" if entry.source.kind == "video" else "not run yet", ""

    def _paint_thumbnail(self, painter: QPainter, entry: Entry, frame: QRect) -> None:
        painter.fillRect(frame, QColor(theme.colours().canvas))
        if (pixels := self._thumbnails.get(entry.source)) is None:
            icon = (
                self._failed
                if self._gallery.answer(entry).error
                else self._icons[entry.source.kind]
            )
            icon.paint(painter, frame.adjusted(10, 10, -10, -10))
            return
        image = to_image(pixels)
        middle = QRect(
            frame.topLeft(),
            THUMBNAIL.scaled(image.size(), Qt.AspectRatioMode.KeepAspectRatio).expandedTo(
                QSize(1, 1)
            ),
        )
        middle.moveCenter(image.rect().center())
        painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
        painter.drawImage(frame, image, middle)
