"""The Compare panel: what was added, removed or changed since another model."""

from PySide6.QtWidgets import QWidget

from app.session import Session
from app.state.graph.comparison import OtherModel
from app.views.files import Files
from app.widgets.basics import Panel, Picker, action, label
from app.widgets.layouts import column, row
from app.widgets.results import FigureRow
from app.widgets.table import TableView
from engine.figures import KeyFigure
from engine.graph import ListingDiff
from engine.tables import Column, Table
from engine.wording import quantity

_BROWSE = "browse"
_EMPTY = "Compare two models", "See which layers were added, removed, or changed in type or shape."
_COLUMNS = Column("Change"), Column("Layer"), Column("Before"), Column("After")


class CompareView(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self._state = state = session.model_comparison
        self._files = Files(self, session)
        self._drawn: ListingDiff | None = None
        self._browse = action(self, "Choose a model…", self._files.compare_model)
        self.other = Picker("Compare with", "The model before. The open one is the model after.")
        self.other.setPlaceholderText("Another model")
        self.counts = FigureRow()
        self.totals = label("", "muted", wrap=True)
        self.table = TableView()
        self.body = Panel("compare-horizontal", *_EMPTY)
        content = column(column(self.counts, self.totals, margin=8), self.table, spacing=0)
        content.setStretch(1, 1)
        self.body.set_content(content)
        controls = row(label("Compare with", "muted"), self.other, margin=6)
        controls.setStretch(1, 1)
        page = column(controls, self.body, spacing=0)
        page.setStretch(1, 1)
        self.setLayout(page)
        self.other.picked.connect(self._choose)
        self.table.row_picked.connect(self._pick)
        session.drawing.picked_changed.connect(self._follow_graph)
        for signal in state.changed, session.profiles.changed:
            signal.connect(self._refresh)

    def watch(self, watched: bool) -> None:
        self._state.watch(watched)
        self._refresh()

    def _choose(self, choice: OtherModel | str) -> None:
        if isinstance(choice, OtherModel):
            self._state.choose(choice)
        else:
            self._browse.trigger()
            self._refresh()

    def _refresh(self) -> None:
        if not self.isVisible():
            return
        state = self._state
        texts: dict[object, str] = {each: each.name for each in state.choices}
        if not self.other.view().isVisible():
            self.other.offer(texts | {_BROWSE: self._browse.text()}, state.other)
        if not state.diff:
            self.body.show_empty(*_EMPTY, self._browse)
        elif not state.diff.differences:
            hint = "Every layer has the same type and shape. The weights are not compared."
            self.body.show_empty("No differences", hint)
        else:
            self._draw(state.diff)
            self.body.show_content()

    def _draw(self, diff: ListingDiff) -> None:
        if diff is self._drawn:
            return
        self._drawn = diff
        kinds = "added", "removed", "changed"
        self.counts.set_figures([KeyFigure(f"{diff.counts[x]:,}", f"layers {x}") for x in kinds])
        self.totals.setText(_totals(diff))
        rows = [(x.kind, x.name, x.before, x.after) for x in diff.differences.values()]
        self.table.set_table(Table(_COLUMNS, rows))
        self.table.stretch_columns(range(1, len(_COLUMNS)))

    def _pick(self, number: int) -> None:
        drawing = self._session.drawing
        if drawing.diff and drawing.diff is self._drawn:
            drawing.pick_layer(list(drawing.diff.differences)[number])

    def _follow_graph(self) -> None:
        drawing = self._session.drawing
        if drawing.diff and drawing.diff is self._drawn:
            layers = list(drawing.diff.differences)
            self.table.select_row(layers.index(drawing.layer) if drawing.layer in layers else None)


def _totals(diff: ListingDiff) -> str:
    """Return the number of parameters and the arithmetic, before and after."""
    models = diff.before, diff.after
    parameters = [f"{sum(x.parameters or 0 for x in each):,}" for each in models]
    flops = [quantity(sum(x.flops or 0 for x in each), "FLOP") for each in models]
    arrow = " \N{RIGHTWARDS ARROW} "
    return (
        f"{arrow.join(dict.fromkeys(parameters))} parameters · {arrow.join(dict.fromkeys(flops))}"
    )
