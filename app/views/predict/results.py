"""The Results page, which lists the findings as bars in the colours that they have on the image."""

from PySide6.QtCore import QModelIndex, QRect, QSize, QStringListModel, Qt
from PySide6.QtGui import QColor, QKeySequence, QPainter
from PySide6.QtWidgets import (
    QStyle,
    QStyledItemDelegate,
    QStyleOptionViewItem,
    QWidget,
)

from app.session import Session
from app.state.predict.viewer import CANCELLED, Viewer
from app.views.explain import ExplainBar
from app.views.predict.selection import SelectionControls
from app.widgets import theme
from app.widgets.basics import Panel, action, button, label, painted_list
from app.widgets.layouts import column, holder, row
from app.widgets.table import LEFT, RIGHT, Index, copy_cells
from engine.vision import Area, Finding, Outline


class ResultsView(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self._viewer = session.viewer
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
            row(label("Some settings are assumed.", "warning"), None, review, margin=8)
        )
        self.controls = SelectionControls(session)
        self.explain = ExplainBar(session.explainer)
        stack = column(self.panel, self.explain, self.guess, self.controls, spacing=0)
        self.setLayout(stack)
        stack.setStretch(0, 1)
        self.setFocusProxy(self.list)
        self.list.selectionModel().selectionChanged.connect(self._on_row_picked)
        self._viewer.findings_changed.connect(self._refresh)
        self._viewer.picked_changed.connect(self._show_picked)
        session.active.obstacle_changed.connect(self._refresh)
        self._refresh()

    def _refresh(self) -> None:
        model = self._session.models.model
        findings = self._viewer.findings
        notes = model.explanations if model and not model.timing_only else []
        self.guess.setVisible(any(note.is_warning for note in notes))
        self._names.setStringList([f"{_title(f)} {f.score:.2f}" for f in findings])
        self._show_picked()
        answer = self._viewer.answer
        if findings and answer and answer.prediction:
            summary = answer.prediction.summary(findings, self._viewer.selection)
            self.summary.setText("\n".join(filter(None, (summary, answer.warning))))
            self.panel.show_content()
        else:
            self._explain()

    def _explain(self) -> None:
        session = self._session
        viewer = self._viewer
        say = self.panel.show_empty
        answer = viewer.answer
        if not session.active.loaded:
            offers = [self._again] if session.active.stalled else []
            say(*session.active.obstacle, *offers)
        elif session.active.loaded.model.timing_only:
            say(
                "Timing only",
                "The weights are random, so only the timings mean anything. "
                "Drop the model's weights on the window to see predictions.",
            )
        elif not viewer.still:
            say("No image", "Drop an image to see what the model finds.")
        elif viewer.failure == CANCELLED:
            say("Cancelled", "", self._again)
        elif viewer.failure:
            say("The run failed", "Try again, or pick another device.", self._again)
        elif viewer.still.error:
            say("No result", "The file cannot be read.")
        elif not answer:
            say("Running…")
        elif answer.error:
            say("No result", answer.error)
        elif not answer.prediction:
            hint = answer.warning or "No head turns this model's outputs into a prediction."
            say("Raw outputs", hint, self._outputs, self._settings)
        else:
            summary, _, details = answer.prediction.summary([], viewer.selection).partition(":\n")
            best = max(answer.prediction.best_scores(viewer.selection).values(), default=None)
            hint = (
                f"The best candidate scores {best:.2f}."
                if best and not viewer.selection.classes
                else ""
            )
            say(summary[0].upper() + summary[1:], answer.warning or hint or details, self._outputs)

    def _show_picked(self) -> None:
        picked = self._viewer.picked
        self.list.setCurrentIndex(QModelIndex() if picked is None else self._names.index(picked))

    def _on_row_picked(self) -> None:
        self._viewer.pick(next((index.row() for index in self.list.selectedIndexes()), None))

    def _copy(self) -> None:
        copy_cells(map(_cells, self._viewer.findings))


def _title(finding: Finding) -> str:
    return f"{finding.name}: {finding.then}" if finding.then else finding.name


def _cells(finding: Finding) -> list[object]:
    cells: list[object] = [finding.label, round(finding.score, 6)]
    cells += [round(edge, 2) for edge in finding.box or ()]
    if finding.then:
        cells.append(finding.then)
    return cells


class _Bars(QStyledItemDelegate):
    def __init__(self, viewer: Viewer, parent: QWidget) -> None:
        super().__init__(parent)
        self._viewer = viewer
        self._colours: dict[int, tuple[int, ...]] = {}
        viewer.findings_changed.connect(self._choose_colours)

    def _choose_colours(self) -> None:
        drawn = (each for each in self._viewer.figures if isinstance(each, Area | Outline))
        self._colours = {figure.finding: figure.colour for figure in drawn}

    def sizeHint(self, option: QStyleOptionViewItem, index: Index) -> QSize:
        return QSize(100, option.fontMetrics.height() + 20)

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: Index) -> None:
        finding = self._viewer.findings[index.row()]
        scheme = theme.colours()
        metrics = option.fontMetrics
        painter.save()
        if option.state & QStyle.StateFlag.State_Selected:
            painter.fillRect(option.rect, QColor(scheme.selection))
        words = option.rect.adjusted(8, 4, -10, -14)
        score = f"{finding.score:.{2 if finding.box else 3}f}"
        room = words.width() - metrics.horizontalAdvance(score) - 10
        painter.setPen(QColor(scheme.text))
        painter.drawText(
            words, LEFT, metrics.elidedText(_title(finding), Qt.TextElideMode.ElideRight, room)
        )
        painter.drawText(words, RIGHT, score)
        bar = QRect(words.left(), words.bottom() + 4, words.width(), 6)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(QColor(scheme.raised))
        painter.drawRoundedRect(bar, 3, 3)
        bar.setWidth(round(bar.width() * min(max(finding.score, 0), 1)))
        colour = self._colours.get(index.row())
        plain = scheme.muted if self._colours else scheme.accent
        painter.setBrush(QColor(*colour) if colour else QColor(plain))
        painter.drawRoundedRect(bar, 3, 3)
        painter.restore()
