"""The score by class, and precision and recall at each threshold."""

from dataclasses import replace

from app.session import Session
from app.views.accuracy.panel import NOT_KEPT, ScorePanel
from app.views.files import Files
from app.widgets.basics import Panel, action, button, label
from app.widgets.chart import Legend
from app.widgets.layouts import column, holder, row, side_by_side
from app.widgets.plot import Plot
from app.widgets.table import TableView
from engine.checking import Scored
from engine.colours import BLUE, GREEN, GREY, ORANGE
from engine.reports import classes_table, thresholds_sentence
from engine.vision import Score, with_best_thresholds

# isort: split
import pyqtgraph as pg

_STORE_HINT = (
    "Save the thresholds in the model's definition, with your other settings. They then hold "
    "wherever the model predicts."
)


class ScoreView(ScorePanel):
    draws_stored_scores = True

    def __init__(self, session: Session) -> None:
        super().__init__(session, "bullseye-arrow")
        self.table = TableView()
        self.about = label(wrap=True)
        self.trade = Plot("Recall", "Precision")
        self.sweep = Plot("Threshold")
        self._classes = Legend()
        self._lines = Legend()
        self._lines.set_colours({"precision": BLUE, "recall": ORANGE, "F1": GREEN})
        self.use = button(
            "Use this threshold", self._use, hint="For every class, in Predict and in exports."
        )
        self.store = button("Store a threshold for each class", self._store, hint=_STORE_HINT)
        self.gain = label("", "muted", wrap=True)
        self._thresholds = holder(column(self.gain, row(self.store, None), margin=8, spacing=4))
        self._files = Files(self, session)
        self._all = button("All classes", lambda: self._show_class(""))
        self._best = 0.0
        for plot in self.trade, self.sweep:
            plot.setMouseEnabled(False, False)
            plot.hideButtons()
            plot.setRange(xRange=(0, 1), yRange=(0, 1))
        top = row(self.about, self._all, self.use, margin=8)
        top.setStretch(0, 1)
        plots = row(column(self._classes, self.trade), column(self._lines, self.sweep))
        charts = column(top, plots, spacing=0)
        charts.setStretch(1, 1)
        self._charts = holder(charts)
        self.no_curves = Panel("chart-line", "")
        self.no_curves.show_empty(
            "Evaluate again to see the curves", NOT_KEPT, action(self, "Evaluate", self.state.start)
        )
        self._right = holder(column(self._charts, self.no_curves))
        classes = column(self.table, self._thresholds, spacing=0)
        self.set_content(side_by_side([classes, self._right], [2, 3], "score"))
        self.table.row_picked.connect(lambda n: self._show_class(str(self.table.rows[n][0])))

    def draw(self, scored: Scored) -> None:
        self.draw_stored(scored.score)
        self.no_curves.hide()
        self._charts.show()
        self._right.setVisible(bool(scored.tally.curves))
        self._show_class("")

    def draw_stored(self, score: Score) -> None:
        table = classes_table(score)
        self.table.set_table(table)
        self.table.sort_descending(table.columns[1].title)
        self.gain.setText(thresholds_sentence(score))
        self.store.setVisible(bool(score.analysis and score.analysis.thresholds))
        self._thresholds.setVisible(bool(self.gain.text()))
        self._charts.hide()
        self.no_curves.show()
        self._right.setVisible(score.metric != "miou")

    def _show_class(self, name: str) -> None:
        scored = self.state.scored
        if not scored or name not in scored.tally.curves:
            return
        curves = scored.tally.curves
        own = curves[name]
        self._best = scored.score.best_threshold or 0.0
        if name or scored.score.best_threshold is None:
            chosen = scored.score.analysis.thresholds if scored.score.analysis else ()
            best = (each.threshold for each in chosen if each.name == name)
            self._best = next(best, float(own.thresholds[own.f1.argmax()]))
        at = int(abs(own.thresholds - self._best).argmin())
        self.about.setText(
            f"{name or 'All classes'}: the best F1 is {own.f1[at]:.3f}, at {self._best:g}"
        )
        self.about.setToolTip(f"Precision {own.precision[at]:.3f}, recall {own.recall[at]:.3f}")
        self.use.setVisible(scored.score.best_threshold is not None)
        self._all.setVisible(bool(name))
        colours = {"": GREY, name: BLUE}
        self._classes.set_colours({key or "all classes": colour for key, colour in colours.items()})
        self.trade.clear()
        for key, colour in colours.items():
            # The curve is continued from the highest threshold to a recall of 0, as in AP.
            recall = [*curves[key].recall, 0]
            precision = [*curves[key].precision, curves[key].precision[-1]]
            self.trade.plot(recall, precision, pen=pg.mkPen(colour, width=2))
        self.trade.plot([own.recall[at]], [own.precision[at]], symbol="o", symbolBrush=GREEN)
        self.sweep.clear()
        for values, colour in (own.precision, BLUE), (own.recall, ORANGE), (own.f1, GREEN):
            self.sweep.plot(own.thresholds, values, pen=pg.mkPen(colour, width=2))
        self.sweep.addLine(x=self._best, pen=pg.mkPen(GREY, dash=[4, 4]))

    def _store(self) -> None:
        """Give each class its best threshold, and save them.

        If the model has no definition, ask for a file.
        """
        session = self.session
        model = session.models.model
        score = self.state.score
        if not (model and score and score.analysis and score.best_threshold is not None):
            return
        session.select(with_best_thresholds(model, score.best_threshold, score.analysis))
        definition = session.models.own_definition
        if definition:
            session.save_definition(definition, overwrite=False)
        else:
            self._files.save_definition()

    def _use(self) -> None:
        selection = self.session.viewer.selection
        self.session.select(replace(selection, threshold=self._best, thresholds=()))
        self.session.notices.say(
            f"The threshold is now {self.session.viewer.selection.threshold:g}"
        )
