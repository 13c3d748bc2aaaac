"""The Quantise panel: each layer's sensitivity to int8, and the choice of what stays in float."""

from typing import cast

from PySide6.QtWidgets import QCheckBox, QWidget

from app.session import Session
from app.state.graph.quantiser import ImageChoice
from app.views.files import Files
from app.views.tried import TriedView
from app.widgets.basics import Panel, Picker, action, button, label, named, tip, tool
from app.widgets.chart import Legend, StepChart
from app.widgets.layouts import column, row, stacked
from app.widgets.results import FigureRow
from app.widgets.table import TableView
from engine.colours import BLUE, ORANGE
from engine.figures import KeyFigure
from engine.tables import DTYPE, MFLOP, SENSITIVITY, Column, Table
from engine.variants import Calibration, Sensitivity
from engine.wording import counted

_POSITION = Column("#", "d", "Its position in the network")
COLUMNS = _POSITION, Column("Layer"), SENSITIVITY, DTYPE, MFLOP
_BROWSE_FOLDER = "folder"
_BROWSE_FILES = "files"
_HINT = (
    "Calibration finds the range of every tensor, and then runs each layer in int8 by itself. Give "
    "it ten or more images like those that the model will see."
)


class QuantiseView(QWidget):
    """Lists the layers that can run in int8, in the order of the network."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self._state = state = session.quantiser
        self._files = Files(self, session)
        self._layers: list[Sensitivity] = []
        self._drawn: tuple[Calibration, tuple[str, ...]] | None = None
        self._picked: int | None = None

        self.images = Picker("Calibrate on", "The images from which the ranges are taken.")
        hint = "Use int8 with zero points of 0, as TensorRT and many NPUs need."
        self.symmetric = named(QCheckBox("Symmetric"), "Symmetric", hint)
        self.measure = action(self, "Calibrate", state.measure, icon="play-outline")
        self._back = action(self, "Open the float model", self._open_float_model)
        self.figures = FigureRow()
        self.tried = TriedView(session, is_narrow=True)
        self.caution = label("", "note", wrap=True)
        self.chart = StepChart("Error %")
        self.chart.removeAction(self.chart.actions()[-1])  # This chart cannot be saved as a file.
        self.table = TableView()
        self.toggle = button("", self._toggle, hint="A double click on a row does the same.")
        hint = "Add the layers that halve the remaining error at the least cost."
        self.more = button("More in float", state.keep_more_in_float, hint=hint)
        self.reset = action(self, "Default float layers", state.reset_layers, icon="restore")
        hint = "Write the int8 model, measure it against this one, and open it."
        self.save = button("Save and try…", self._files.quantise, hint=hint)
        self.body = Panel("chart-bar", "")
        self._lay_out()

        self.images.picked.connect(self._choose_images)
        self.symmetric.clicked.connect(state.set_symmetric)
        self.chart.picked.connect(self._pick)
        self.chart.restyled.connect(self._mark)
        self.table.row_picked.connect(self._pick)
        self.table.activated.connect(self._toggle)
        session.drawing.picked_changed.connect(self._follow_graph)
        for signal in (
            state.changed,
            session.active.obstacle_changed,
            session.gallery.shown_changed,
            session.evaluating.changed,
        ):
            signal.connect(self._refresh)

    def watch(self, watched: bool) -> None:
        if watched:
            self._refresh()

    def _lay_out(self) -> None:
        controls = row(
            label("Calibrate on", "muted"),
            self.images,
            self.symmetric,
            tool(self.measure, text=True),
            margin=6,
        )
        controls.setStretch(1, 1)
        legend = Legend("in the network's order")
        legend.set_colours({"int8": BLUE, "float": ORANGE})
        parts = stacked([column(legend, self.chart, spacing=0), self.table], [2, 3], "quantise")
        buttons = row(self.toggle, self.more, tool(self.reset), None, self.save, margin=6)
        content = column(column(self.figures, self.caution, margin=8), parts, buttons, spacing=0)
        content.setStretch(1, 1)
        self.body.set_content(content)
        page = column(controls, self.tried, self.body, spacing=0)
        page.setStretch(2, 1)
        self.setLayout(page)

    def _refresh(self) -> None:
        if not self.isVisible():
            return
        state = self._state
        loaded = self._session.active.loaded
        self._offer_images()
        self.symmetric.setChecked(state.symmetric)
        can_start = state.is_possible and bool(state.inputs) and not state.busy
        self.measure.setEnabled(can_start)
        self.save.setEnabled(can_start)
        if not loaded:
            self.body.show_empty(*self._session.active.obstacle)
        elif loaded.model.graph.quantised:
            offers = [self._back] if state.float_variant else []
            self.body.show_empty("This model is quantised", "", *offers)
        elif not state.is_possible:
            hint = "That needs one input, layers with weights and no custom kernel."
            self.body.show_empty("This model cannot be quantised", hint)
        elif state.measuring.busy:
            self.body.show_empty("Calibrating…", _HINT)
        elif state.calibration:
            self._draw(state.calibration, [node.name for node in loaded.model.graph.nodes])
        elif state.failure:
            self.body.show_empty("Calibration failed", state.failure, self.measure)
        elif not state.inputs:
            self.body.show_empty("No images to calibrate on", _HINT)
        else:
            self.body.show_empty("Which layers suffer in int8?", _HINT, self.measure)

    def _offer_images(self) -> None:
        chosen = self._state.images
        dataset = self._session.evaluating.dataset
        open_count = len(self._session.gallery.shown)
        choices: dict[object, str] = {"open": f"The open images ({open_count:,})"}
        if dataset or chosen == "dataset":
            choices["dataset"] = f"The data set ({len(dataset.items) if dataset else 0:,})"
        if isinstance(chosen, tuple):
            choices[chosen] = chosen[0].name if len(chosen) == 1 else counted(len(chosen), "file")
        choices |= {_BROWSE_FOLDER: "Choose a folder…", _BROWSE_FILES: "Choose files…"}
        if not self.images.view().isVisible():
            self.images.offer(choices, chosen)

    def _choose_images(self, choice: ImageChoice | str) -> None:
        if choice in (_BROWSE_FOLDER, _BROWSE_FILES):
            self._files.choose_calibration_images(is_folder=choice == _BROWSE_FOLDER)
            self._refresh()
        else:
            self._state.choose_images(cast(ImageChoice, choice))

    def _draw(self, calibration: Calibration, network_order: list[str]) -> None:
        in_float = self._state.float_layers
        total = len(calibration.layers)
        figures = [
            KeyFigure(f"{total - len(in_float):,} of {total:,}", "layers in int8"),
            KeyFigure(f"{calibration.int8_fraction(in_float):.0%}", "of the arithmetic"),
            KeyFigure(f"{calibration.expected_error(in_float):.0%}", "expected error"),
        ]
        self.figures.set_figures(figures)
        self._show_cautions(calibration)
        self.more.setEnabled(total - len(in_float) > 1)
        self.reset.setEnabled(set(in_float) != set(calibration.float_sets()[0]))
        self.body.show_content()
        if self._drawn == (calibration, in_float):
            return
        self._drawn = calibration, in_float
        positions = {name: index for index, name in enumerate(network_order)}
        self._layers = sorted(calibration.layers, key=lambda layer: positions[layer.name])
        rows = []
        for number, layer in enumerate(self._layers, start=1):
            runs_in = "float" if layer.name in in_float else "int8"
            rows.append((number, layer.name, 100 * layer.error, runs_in, layer.flops / 1e6))
        table = Table(COLUMNS, rows)
        scrolled = self.table.verticalScrollBar().value()
        self.table.set_table(table)
        self.table.sort_descending(SENSITIVITY.title)
        self.table.stretch_columns([1])
        self.chart.explain = table.explain
        colours = [ORANGE if layer.name in in_float else BLUE for layer in self._layers]
        self.chart.set_bars(([100 * layer.error for layer in self._layers], colours))
        self._follow_graph()
        self.table.verticalScrollBar().setValue(scrolled)

    def _show_cautions(self, calibration: Calibration) -> None:
        sentences = []
        if self._state.is_outdated:
            sentences.append("The images or Symmetric have changed, so saving calibrates again.")
        if calibration.has_few_inputs:
            sentences.append(calibration.describe_inputs())
        if calibration.left_out:
            sentences.append(f"{counted(len(calibration.left_out), 'input')} left out.")
        self.caution.setText(" ".join(sentences))
        self.caution.setToolTip(tip("\n".join(calibration.left_out[:20])))
        self.caution.setVisible(bool(sentences))

    def _pick(self, index: int) -> None:
        self._picked = index
        self._mark()
        drawing = self._session.drawing
        names = [layer.name for layer in drawing.diagram.tree.listing] if drawing.diagram else []
        if drawing.is_of_model and self._layers[index].name in names:
            drawing.pick_layer(names.index(self._layers[index].name))

    def _follow_graph(self) -> None:
        """Select the layer that is picked in the graph, if it is one of the list."""
        drawing = self._session.drawing
        names = [layer.name for layer in self._layers]
        if drawing.diagram and drawing.layer is not None:
            picked = drawing.diagram.tree.listing[drawing.layer].name
            if picked in names:
                self._picked = names.index(picked)
        if self._picked is not None and self._picked >= len(names):
            self._picked = None
        self._mark()

    def _mark(self) -> None:
        index = self._picked
        self.chart.mark(index)
        self.table.select_row(index)
        is_float = index is not None and self._layers[index].name in self._state.float_layers
        self.toggle.setText("Run in int8" if is_float else "Keep in float")
        self.toggle.setAccessibleName(self.toggle.text())
        self.toggle.setEnabled(index is not None)

    def _toggle(self) -> None:
        if self._picked is not None:
            self._state.toggle(self._layers[self._picked].name)

    def _open_float_model(self) -> None:
        if self._state.float_variant:
            self._session.active.use(self._state.float_variant)
