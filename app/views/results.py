"""The Results page: classes or boxes as bars, and the settings that apply without a new run."""

from PySide6.QtCore import QModelIndex, QRect, QSize, QStringListModel, Qt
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
from app.views import theme
from app.views.layouts import column, holder, row
from app.views.pixels import colour_of
from app.views.table import LEFT, RIGHT, Index, copy_cells
from app.views.widgets import Panel, Slider, action, button, label, painted_list, tip
from engine.vision.predictions import Selection
from engine.vision.results import FLOOR
from engine.wording import counted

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
        self.summary = label("", "muted")
        self.panel = Panel("poll", "")
        self.panel.set_content(column(row(self.summary, margin=8), self.list, spacing=0))
        self._again = action(self, "Run again", session.run_again)
        self._outputs = action(self, "Show the outputs", lambda: session.reveal("Outputs"))
        self._settings = action(self, "Model settings", lambda: session.reveal("Model"))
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
        session.obstacle_changed.connect(self._refresh)
        self._refresh()

    def _refresh(self) -> None:
        model, findings = self._session.models.model, self._viewer.findings
        self.guess.setVisible(bool(model and model.notes and not model.timing_only))
        self._names.setStringList([f"{f.label} {f.score:.2f}" for f in findings])
        self._show_picked()
        if not findings:
            self._explain()
        elif findings[0].box:
            self.summary.setText(f"{counted(len(findings), 'object')} found")
            self.panel.show_content()
        else:
            self.summary.setText("Likeliest classes")
            self.panel.show_content()

    def _explain(self) -> None:
        session, viewer, say = self._session, self._viewer, self.panel.show_empty
        answer = viewer.answer
        if not session.target:
            say(*session.obstacle, *[self._again] * session.stalled)
        elif session.target.model.timing_only:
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
        elif answer.picture is not None:
            hint = answer.warning or "The image shows what the custom kernels made of it."
            say("Filtered picture", hint, self._outputs)
        elif not answer.prediction:
            hint = answer.warning or "No head turns this model's outputs into classes or boxes."
            say("Raw outputs", hint, self._outputs, self._settings)
        else:
            best = answer.prediction.scores[:1]
            hint = f" The best candidate scores {best[0]:.2f}." if best.size else ""
            say("Nothing found", f"No box scores above {viewer.selection.threshold:.2f}.{hint}")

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
        self._rows = {}
        values = {
            self.threshold: start.threshold * 100,
            self.overlap: start.iou * 100,
            self.top: start.top,
        }
        for n, (slider, value) in enumerate(values.items()):
            slider.setValue(round(value))
            slider.valueChanged.connect(self._apply)
            self._rows[slider] = label(slider.accessibleName()), slider, label()
            for place, part in enumerate(self._rows[slider]):
                part.setToolTip(tip(_HINTS[slider.accessibleName()]))
                grid.addWidget(part, n, place)
        grid.setColumnMinimumWidth(2, self.fontMetrics().horizontalAdvance("0.00"))
        session.models.changed.connect(self._refresh)
        self._refresh()

    def _apply(self) -> None:
        self._session.select(
            Selection(self.top.value(), self.threshold.value() / 100, self.overlap.value() / 100)
        )
        self._refresh()

    def _refresh(self) -> None:
        model = self._session.models.model
        predicts = model.predicts if model else None
        self.setVisible(predicts is not None)
        for slider, parts in self._rows.items():
            value = slider.value()
            parts[2].setText(str(value) if slider is self.top else f"{value / 100:.2f}")
            for part in parts:
                part.setVisible((slider is self.top) == (predicts == "classes"))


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
