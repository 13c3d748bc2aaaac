"""The Worst images panel, which shows each image's ground truth beside its prediction."""

from PySide6.QtCore import QModelIndex, QStringListModel
from PySide6.QtWidgets import QStyledItemDelegate

from app.session import Session
from app.views.accuracy.panel import ScorePanel
from app.widgets.basics import button, label, painted_list
from app.widgets.canvas import Canvas
from app.widgets.chart import Legend
from app.widgets.layouts import column, holder, row, side_by_side
from engine.checking import Scored
from engine.colours import GREEN, GREY, ORANGE, VERMILION
from engine.vision import title_with_legend


class WorstView(ScorePanel):
    def __init__(self, session: Session) -> None:
        super().__init__(session, "image-remove-outline")
        self._review = review = session.review
        self._names = QStringListModel(self)
        self.list = painted_list("Worst images", self._names, QStyledItemDelegate(self))
        self.list.setSpacing(2)
        self.truth = Canvas()
        self.prediction = Canvas()
        self.titles = label(wrap=True), label(wrap=True)
        self._cell = label(wrap=True)
        self._legend = Legend()
        self._legend.set_colours(
            {"found": GREEN, "missed": ORANGE, "false alarm": VERMILION, "ignored": GREY}
        )
        self._filter = holder(
            row(self._cell, button("Show all", lambda: review.narrow(None)), margin=6)
        )
        pair = row(self.truth, self.prediction, spacing=1)
        titles = row(*self.titles, margin=6)
        for halves in pair, titles:
            halves.setStretch(0, 1)
            halves.setStretch(1, 1)
        images = column(self._legend, titles, pair, spacing=0)
        images.setStretch(2, 1)
        self.set_content(side_by_side([column(self._filter, self.list), images], [1, 4], "worst"))
        self.setFocusProxy(self.list)
        for canvas, twin in (self.truth, self.prediction), (self.prediction, self.truth):
            canvas.moved.connect(twin.follow)
            canvas.box_picked.connect(canvas.pick)
        self.list.selectionModel().currentRowChanged.connect(self._on_row)
        review.listed.connect(self._list)
        review.shown.connect(self._show)

    def draw(self, scored: Scored) -> None:
        self._legend.setVisible(scored.score.best_threshold is not None)

    def _list(self) -> None:
        review = self._review
        self._names.setStringList([f"{case.path.name}\n{case.summary}" for case in review.cases])
        self._filter.setVisible(review.cell is not None)
        self._cell.setText("{} as {}".format(*review.cell) if review.cell else "")
        self.list.setCurrentIndex(self._names.index(0))

    def _on_row(self, index: QModelIndex) -> None:
        if index.isValid():
            self._review.choose(self._review.cases[index.row()])

    def _show(self) -> None:
        review = self._review
        still = review.still
        both = (
            review.scored.scorer.figures(review.case.index)
            if review.scored and review.case and still
            else ([], [])
        )
        sides = zip(
            (self.truth, self.prediction), self.titles, ("Truth", "Prediction"), both, strict=True
        )
        for canvas, title, name, figures in sides:
            canvas.set_image(still.levels if still else ())
            canvas.set_figures(figures, None)
            title.setText((still and still.error) or title_with_legend(name, figures))
