"""The confusion matrix, and beside it the commonest mistakes. Each leads to its images."""

from PySide6.QtCore import QModelIndex

from app.session import Session
from app.state.accuracy.review import MistakeFilter
from app.views.accuracy.panel import ScorePanel
from app.widgets.basics import label, tip
from app.widgets.layouts import column, side_by_side
from app.widgets.matrix import Matrix
from app.widgets.table import TableView
from engine.checking import Scored
from engine.tables import Column, Table

COLUMNS = Column("Truth"), Column("Predicted"), Column("Count", ",d")
MAX_MISTAKES = 500
MAX_CLASSES = 10
"""If there are more classes than this, the matrix shows only those that are confused most."""


class ConfusionView(ScorePanel):
    def __init__(self, session: Session) -> None:
        super().__init__(session, "view-grid-outline")
        self.matrix = Matrix()
        self.mistakes = TableView()
        self.about = label("", "muted", wrap=True)
        self.about.setContentsMargins(8, 6, 8, 2)
        matrix = column(self.about, self.matrix, spacing=0)
        self.set_content(side_by_side([matrix, self.mistakes], [7, 3], "confusion"))
        self.matrix.cell_picked.connect(self._show_cell)
        for signal in self.mistakes.clicked, self.mistakes.activated:
            signal.connect(self._on_mistake)

    def draw(self, scored: Scored) -> None:
        counted = scored.tally.confusion
        threshold = scored.tally.best_threshold
        how = f" Boxes count above {threshold:g}, at an IoU of 0.5." if threshold else ""
        shown = counted.most_confused(MAX_CLASSES)
        what = "Rows are the truth, columns the prediction."
        if shown is not counted:
            what = f"The most confused of {len(scored.score.classes):,} classes. {what}"
        self.about.setText(what)
        self.about.setToolTip(tip(f"Click a cell to see its images.{how}"))
        self.matrix.set_confusion(shown)
        self.mistakes.set_table(Table(COLUMNS, counted.pairs()[:MAX_MISTAKES]))

    def _show_cell(self, cell: tuple[str, str]) -> None:
        self.session.review.reveal(MistakeFilter(cell=cell))

    def _on_mistake(self, index: QModelIndex) -> None:
        self._show_cell((index.siblingAtColumn(0).data(), index.siblingAtColumn(1).data()))
