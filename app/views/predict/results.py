"""The Results page: classes or boxes as bars, and the settings that apply without a new run."""

from dataclasses import replace
from functools import partial
from typing import Any

from PySide6.QtCore import QModelIndex, QRect, QSignalBlocker, QSize, QStringListModel, Qt
from PySide6.QtGui import QColor, QKeySequence, QPainter
from PySide6.QtWidgets import (
    QFrame,
    QGridLayout,
    QStyle,
    QStyledItemDelegate,
    QStyleOptionViewItem,
    QWidget,
)

from app.session import Session
from app.state.gallery import KEPT_CLASSES
from app.state.viewer import Viewer
from app.widgets import theme
from app.widgets.basics import Panel, Slider, action, button, label, painted_list, tip
from app.widgets.layouts import column, holder, row
from app.widgets.pixels import colour_of
from app.widgets.table import LEFT, RIGHT, Index, copy_cells
from engine.vision import FLOOR, Boxes, controls

_HINTS = {
    "Threshold": "Boxes that score no more than this are hidden.",
    "Overlap": "Of two boxes of a class that overlap more than this (IoU), the better one stays.",
    "Classes": "How many of the likeliest classes are listed and exported.",
}


class ResultsView(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session, self._viewer = session, session.viewer
        self._names = QStringListModel(self)
        self.list = painted_list("Results", self._names, _Bars(self._viewer, self))
        copy = action(self, "&Copy results", self._copy, keys=QKeySequence.StandardKey.Copy)
        copy.setShortcutContext(Qt.ShortcutContext.WidgetShortcut)
        self.list.addAction(copy)
        self.summary = label("", "muted", wrap=True)
        self.panel = Panel("poll", "")
        self.panel.set_content(column(row(self.summary, margin=8), self.list, spacing=0))
        self._again = action(self, "Run again", session.run_again)
        self._outputs = action(self, "Show the outputs", lambda: session.notices.reveal("Outputs"))
        self._settings = action(self, "Model settings", lambda: session.notices.reveal("Model"))
        review = button("Review", self._settings.trigger)
        self.guess = holder(
            row(label("Some settings are guesses.", "warning"), None, review, margin=8)
        )
        self.controls = _Controls(session)
        self.setLayout(stack := column(self.panel, self.guess, self.controls, spacing=0))
        stack.setStretch(0, 1)
        self.setFocusProxy(self.list)
        self.list.selectionModel().selectionChanged.connect(self._on_row_picked)
        self._viewer.findings_changed.connect(self._refresh)
        self._viewer.picked_changed.connect(self._show_picked)
        session.active.obstacle_changed.connect(self._refresh)
        self._refresh()

    def _refresh(self) -> None:
        model, findings = self._session.models.model, self._viewer.findings
        self.guess.setVisible(bool(model and model.notes and not model.timing_only))
        self._names.setStringList([f"{f.label} {f.score:.2f}" for f in findings])
        self._show_picked()
        answer = self._viewer.answer
        if findings and answer and answer.prediction:
            summary = answer.prediction.summary(findings, self._viewer.selection)
            self.summary.setText("\n".join(filter(None, (summary, answer.warning))))
            self.panel.show_content()
        else:
            self._explain()

    def _explain(self) -> None:
        session, viewer, say = self._session, self._viewer, self.panel.show_empty
        answer = viewer.answer
        if not session.active.variant:
            say(*session.active.obstacle, *[self._again] * session.active.stalled)
        elif session.active.variant.model.timing_only:
            say(
                "Timing only",
                "The weights are random, so only the timings mean anything. "
                "Drop the model's weights on the window to see predictions.",
            )
        elif not viewer.still:
            say("No image", "Drop a picture to see its classes or boxes.")
        elif viewer.failure:
            say("The run failed", "Try again, or pick another device.", self._again)
        elif viewer.still.error:
            say("No result", "The file cannot be read.")
        elif not answer:
            say("Running…")
        elif answer.error:
            say("No result", answer.error)
        elif not answer.prediction:
            hint = answer.warning or "No head turns this model's outputs into classes or boxes."
            say("Raw outputs", hint, self._outputs, self._settings)
        else:
            summary = answer.prediction.summary([], viewer.selection)
            best = max(answer.prediction.leaders().values(), default=None)
            hint = f"The best candidate scores {best:.2f}." if best else ""
            say(summary[0].upper() + summary[1:], answer.warning or hint, self._outputs)

    def _show_picked(self) -> None:
        picked = self._viewer.picked
        self.list.setCurrentIndex(QModelIndex() if picked is None else self._names.index(picked))

    def _on_row_picked(self) -> None:
        self._viewer.pick(next((index.row() for index in self.list.selectedIndexes()), None))

    def _copy(self) -> None:
        copy_cells(
            (f.label, round(f.score, 6), *(round(e, 2) for e in f.box or ()))
            for f in self._viewer.findings
        )


class _Controls(QFrame):
    """The sliders that suit the model's head."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self.setProperty("role", "strip")
        self.setLayout(grid := QGridLayout())
        grid.setVerticalSpacing(4)
        self.threshold = Slider("Threshold", round(FLOOR * 100), 100)
        self.overlap = Slider("Overlap", 0, 100)
        self.top = Slider("Classes", 1, KEPT_CLASSES)
        start = session.viewer.selection
        self._fields = {self.threshold: "threshold", self.overlap: "iou", self.top: "top"}
        self._rows = {}
        values = {
            self.threshold: start.threshold * 100,
            self.overlap: start.usual_iou * 100,
            self.top: start.top,
        }
        for n, (slider, value) in enumerate(values.items()):
            slider.setValue(round(value))
            slider.valueChanged.connect(partial(self._apply, slider))
            self._rows[slider] = label(slider.accessibleName()), slider, label()
            for place, part in enumerate(self._rows[slider]):
                part.setToolTip(tip(_HINTS[slider.accessibleName()]))
                grid.addWidget(part, n, place)
        grid.setColumnMinimumWidth(2, self.fontMetrics().horizontalAdvance("0.00"))
        session.models.changed.connect(self._refresh)
        session.viewer.answered.connect(self._refresh)
        self._refresh()

    def _apply(self, slider: Slider, value: int) -> None:
        change: dict[str, Any] = {
            self._fields[slider]: value if slider is self.top else value / 100
        }
        self._session.select(replace(self._session.viewer.selection, **change))
        self._refresh()

    def _refresh(self) -> None:
        model = self._session.models.model
        heeded = controls(model) if model else set()
        self.setVisible(bool(heeded))
        answer, selection = self._session.viewer.answer, self._session.viewer.selection
        if answer and answer.prediction and (boxes := answer.prediction.part(Boxes)):
            with QSignalBlocker(self.overlap):
                self.overlap.setValue(round(100 * boxes.iou(selection)))
        for slider, parts in self._rows.items():
            value = slider.value()
            parts[2].setText(str(value) if slider is self.top else f"{value / 100:.2f}")
            for part in parts:
                part.setVisible(self._fields[slider] in heeded)


class _Bars(QStyledItemDelegate):
    def __init__(self, viewer: Viewer, parent: QWidget) -> None:
        super().__init__(parent)
        self._viewer = viewer

    def sizeHint(self, option: QStyleOptionViewItem, index: Index) -> QSize:
        return QSize(100, option.fontMetrics.height() + 20)

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: Index) -> None:
        finding, look, metrics = (
            self._viewer.findings[index.row()],
            theme.colours(),
            option.fontMetrics,
        )
        painter.save()
        if option.state & QStyle.StateFlag.State_Selected:
            painter.fillRect(option.rect, QColor(look.selection))
        words = option.rect.adjusted(8, 4, -10, -14)
        score = f"{finding.score:.{2 if finding.box else 3}f}"
        room = words.width() - metrics.horizontalAdvance(score) - 10
        painter.setPen(QColor(look.text))
        painter.drawText(
            words, LEFT, metrics.elidedText(finding.label, Qt.TextElideMode.ElideRight, room)
        )
        painter.drawText(words, RIGHT, score)
        bar = QRect(words.left(), words.bottom() + 4, words.width(), 6)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(QColor(look.raised))
        painter.drawRoundedRect(bar, 3, 3)
        bar.setWidth(round(bar.width() * min(max(finding.score, 0), 1)))
        painter.setBrush(colour_of(finding.index) if finding.box else QColor(look.accent))
        painter.drawRoundedRect(bar, 3, 3)
        painter.restore()
