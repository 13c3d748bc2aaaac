"""The Slices panel: the score by object size, brightness, sharpness and crowding, as bars."""

from PySide6.QtCore import QModelIndex, QRect, QSize, QStringListModel, Qt
from PySide6.QtGui import QColor, QPainter
from PySide6.QtWidgets import QStyle, QStyledItemDelegate, QStyleOptionViewItem, QWidget

from app.session import Session
from app.state.accuracy.review import MistakeFilter
from app.views.accuracy.panel import ScorePanel
from app.widgets import theme
from app.widgets.basics import painted_list
from app.widgets.layouts import column, row
from app.widgets.results import STATUS_ICONS, StatusLine
from app.widgets.table import LEFT, RIGHT, Index
from engine.checking import Scored
from engine.reports import slices_sentence
from engine.vision import Analysis, Score, Slice
from engine.wording import counted

_COLUMN_ENDS = 0.1, 0.33, 0.49, 0.58, 0.73, 0.81, 1.0
"""Where the trait, name, range, count, bar, value and remark end, as fractions of a row."""
_WIDEST_ROW = 1300


class SlicesView(ScorePanel):
    draws_stored_scores = True

    def __init__(self, session: Session) -> None:
        super().__init__(session, "chart-bar")
        self.sentence = StatusLine()
        self._names = QStringListModel(self)
        self._bars = _Bars(self)
        self.list = painted_list("Slices", self._names, self._bars)
        self.set_content(column(row(self.sentence, margin=8), self.list, spacing=0))
        self.setFocusProxy(self.list)
        for signal in self.list.clicked, self.list.activated:
            signal.connect(self._on_slice)

    def draw(self, scored: Scored) -> None:
        self.draw_stored(scored.score)

    def draw_stored(self, score: Score) -> None:
        analysis = score.analysis
        if not analysis:
            self.offer_evaluation()
            return
        if not analysis.slices:
            self.show_empty("No slices", slices_sentence(analysis))
            return
        weak = len(analysis.weak_slices)
        if weak:
            are = counted(weak, "slice is", "slices are")
            text = f"{are} worse than the rest beyond chance. Click one to see its mistakes."
            self.sentence.set(text, "warning")
        else:
            self.sentence.set(slices_sentence(analysis), "good")
        self._bars.analysis = analysis
        self._names.setStringList(
            [f"{each.name} {each.value:.3f} {_remark(each)}" for each in analysis.slices]
        )

    def _on_slice(self, index: QModelIndex) -> None:
        self.session.review.reveal(MistakeFilter(slice=self._bars.analysis.slices[index.row()]))


def _remark(chosen: Slice) -> str:
    remarks = ["worse"] if chosen.is_worse else []
    if chosen.map50_95 is not None:
        remarks.append(f"mAP50-95 {chosen.map50_95:.3f}")
    return " \N{MIDDLE DOT} ".join(remarks)


class _Bars(QStyledItemDelegate):
    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        self.analysis = Analysis()
        self._warning = theme.icon(STATUS_ICONS["warning"], "warning")

    def sizeHint(self, option: QStyleOptionViewItem, index: Index) -> QSize:
        return QSize(100, option.fontMetrics.height() + 13)

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: Index) -> None:
        slices = self.analysis.slices
        own = slices[index.row()]
        is_first = not index.row() or slices[index.row() - 1].trait != own.trait
        scheme = theme.colours()
        area = option.rect.adjusted(8, 0, -8, 0)
        ends = [round(min(area.width(), _WIDEST_ROW) * end) for end in _COLUMN_ENDS]
        trait, name, span, count, bar, value, remark = (
            QRect(area.left() + start, area.top(), end - start - 10, area.height())
            for start, end in zip([0, *ends], ends, strict=False)
        )
        painter.save()
        if option.state & QStyle.StateFlag.State_Selected:
            painter.fillRect(option.rect, QColor(scheme.selection))
        if is_first:
            painter.setPen(QColor(scheme.line))
            painter.drawLine(option.rect.topLeft(), option.rect.topRight())
        if own.is_worse:
            self._warning.paint(painter, QRect(remark.left(), remark.center().y() - 8, 18, 18))
        colour = scheme.warning if own.is_worse else scheme.text
        metric = self.analysis.slice_metric
        for cell, text, pen, alignment in (
            (trait, own.trait if is_first else "", scheme.text, LEFT),
            (name, own.name, colour, LEFT),
            (span, own.span, scheme.muted, LEFT),
            (count, counted(own.images, "image"), scheme.muted, RIGHT),
            (value, f"{own.value:.3f} {metric}", colour, LEFT),
            (remark.adjusted(22, 0, 0, 0), _remark(own), colour, LEFT),
        ):
            painter.setPen(QColor(pen))
            elided = option.fontMetrics.elidedText(text, Qt.TextElideMode.ElideRight, cell.width())
            painter.drawText(cell, alignment, elided)
        track = QRect(bar.left(), bar.center().y() - 4, bar.width(), 10)
        painter.fillRect(track, QColor(scheme.raised))
        track.setWidth(round(track.width() * min(max(own.value, 0), 1)))
        painter.fillRect(track, QColor(scheme.warning if own.is_worse else scheme.accent))
        painter.restore()
