"""The Graph panel, which draws the network and lets the user search and colour it."""

from collections.abc import Callable
from functools import partial

from PySide6.QtGui import QKeySequence
from PySide6.QtWidgets import QLineEdit

from app.session import Session
from app.state.variant.active import NO_MODEL
from app.views.files import Files
from app.widgets.basics import ElidedLabel, Panel, Picker, action, label, named, tool
from app.widgets.chart import Legend
from app.widgets.diagram.canvas import DiagramCanvas
from app.widgets.diagram.minimap import Minimap
from app.widgets.layouts import column, frame, holder, row
from app.widgets.zoom import zoom_buttons
from engine.reports import Colouring, colouring, colouring_of_differences

_MEASURES = {
    "time": "Time",
    "limit": "Distance from the limit",
    "type": "Type",
    "error": "Error",
    "sensitivity": "Sensitivity to int8",
}
_HINT = (
    "Time: the slowest is darkest.\nDistance from the limit: darker uses less of what the device "
    "can do.\nError: against the reference, as Verify finds it.\nSensitivity to int8: the error "
    "that a layer alone adds when it is quantised."
)


class GraphView(Panel):
    def __init__(self, session: Session) -> None:
        super().__init__("sitemap-outline", *NO_MODEL)
        drawing = session.drawing
        self._session = session
        self._drawing = drawing
        self._files = Files(self, session)
        self._colours = Colouring({}, {})
        self._was_calibrated = False
        self.canvas = DiagramCanvas()
        self.minimap = Minimap(self.canvas)
        self.legend = Legend()
        self.search = named(QLineEdit(placeholderText="Search", clearButtonEnabled=True), "Search")
        self.search.setToolTip("A layer's name or type. Return goes to the next.")
        self.found = label("", "muted")
        self.measure = Picker("Colour by", _HINT)
        self.measure.offer(_MEASURES, "time")
        self.caution = ElidedLabel()
        self._remedy = action(self, "", self._apply_remedy)
        self._strip = frame(row(self.caution, None, tool(self._remedy)), "caution")
        self._strip.setContentsMargins(10, 0, 2, 0)
        self.addAction(
            action(self, "Search", self.search.setFocus, keys=QKeySequence.StandardKey.Find)
        )
        commands = (
            action(
                self, "Unfold all", lambda: drawing.unfold_all(True), icon="unfold-more-horizontal"
            ),
            action(
                self, "Fold all", lambda: drawing.unfold_all(False), icon="unfold-less-horizontal"
            ),
            action(self, "Save as SVG…", self._save, icon="content-save-outline"),
        )
        buttons = row(*map(tool, commands), zoom_buttons(self, self.canvas), spacing=0)
        self._colour_by = holder(row(label("Colour by", "muted"), self.measure))
        top = row(self.search, self.found, self._colour_by, buttons)
        top.setStretch(0, 1)
        top.setContentsMargins(8, 5, 6, 0)
        page = column(
            top, self.legend, self._strip, row(self.canvas, self.minimap, spacing=0), spacing=3
        )
        self.set_content(page)
        page.setStretch(3, 1)
        self.setFocusProxy(self.canvas)
        self.canvas.layer_picked.connect(drawing.pick_layer)
        self.canvas.block_picked.connect(drawing.pick_block)
        self.canvas.block_toggled.connect(drawing.toggle)
        self.search.textChanged.connect(lambda: self._go_to_match(0))
        self.search.returnPressed.connect(lambda: self._go_to_match(1))
        drawing.changed.connect(self._refresh)
        drawing.picked_changed.connect(lambda: self.canvas.mark(drawing.layer, drawing.block))
        for signal in self.measure.picked, session.verification.changed, session.quantiser.changed:
            signal.connect(self._colour)
        session.quantiser.measured.connect(self._colour_by_sensitivity)

    def watch(self, watched: bool) -> None:
        self._drawing.watch(watched)

    def _refresh(self) -> None:
        if not (diagram := self._drawing.diagram):
            return
        if diagram.tree.listing:
            self.show_content()
            drawing = self._drawing
            before = self.canvas.diagram
            is_folded_up = before is not None and before.tree is diagram.tree
            keeps_whole = drawing.is_new_network or self.canvas.is_fitted or is_folded_up
            self.canvas.set_diagram(diagram, fit=drawing.is_overview and keeps_whole)
            self._colour()
        else:
            back = action(self, "Show the open model", lambda: self._session.profiles.show(None))
            self.show_empty("This report has no graph", "It is from an earlier Layerscope.", back)

    def _colour(self) -> None:
        drawing = self._drawing
        session = self._session
        if drawing.diagram and self.isVisible():
            verdict = session.verification.verdict if drawing.is_of_model else None
            calibration = session.quantiser.calibration
            errors = None
            if calibration and drawing.is_of_model:
                errors = {x.name: x.error for x in calibration.layers}
            if self.measure.value == "sensitivity" and self._was_calibrated and not calibration:
                self.measure.offer(_MEASURES, "time")
            self._was_calibrated = calibration is not None
            measure = self.measure.value
            if drawing.diff:
                self._colours = colouring_of_differences(drawing.diagram, drawing.diff)
            else:
                profile = drawing.profile
                self._colours = colouring(drawing.diagram, measure, profile, verdict, errors)
            self._colour_by.setVisible(not drawing.diff)
            self.measure.setEnabled(drawing.profile is not None or drawing.is_of_model)
            self.canvas.set_fills(self._colours.fills)
            self.legend.set_colours(self._colours.legend)
            text, remedy, _ = self._caution()
            self.caution.setText(text)
            self._remedy.setText(remedy)
            self._strip.setVisible(bool(text))

    def _colour_by_sensitivity(self) -> None:
        self.measure.offer(_MEASURES, "sensitivity")
        self._colour()

    def _caution(self) -> tuple[str, str, Callable[[], object]]:
        """Return the notice to show above the graph, with its button's text and action."""
        drawing = self._drawing
        session = self._session
        missing = self._colours.missing
        if drawing.editing:
            return "The layers in the editor.", "Show the open model", self._leave_editor
        if drawing.diff:
            return "", "", self._leave_editor
        if drawing.refused:
            return f"{drawing.refused[0].name} cannot run.", "Close", drawing.close_refused
        if not drawing.is_of_model and (run := session.profiles.shown):
            return f"Not current: {run.title}", "Close", lambda: session.profiles.show(None)
        if missing == "peaks":
            return "The device's limits are not measured.", "Measure", session.devices.measure
        if missing == "sensitivities":
            reveal = partial(session.notices.reveal, "Quantise")
            return "Sensitivities are known after calibrating a float model.", "Quantise", reveal
        if missing == "verdict":
            return "Errors are known after Verify.", "Verify", session.verification.check
        return "It has no times yet." if missing else "", "Profile", session.profiles.measure

    def _apply_remedy(self) -> None:
        self._caution()[2]()

    def _leave_editor(self) -> None:
        self._session.notices.reveal("Layer")

    def _go_to_match(self, step: int) -> None:
        matches = self._drawing.matches(self.search.text())
        layer = self._drawing.layer
        index = (matches.index(layer) + step) % len(matches) if layer in matches else 0
        counter = f"{index + 1} of {len(matches):,}" if matches else "none"
        self.found.setText(counter if self.search.text().strip() else "")
        if matches:
            self._drawing.pick_layer(matches[index])

    def _save(self) -> None:
        if diagram := self._drawing.diagram:
            self._files.save_graph(diagram, self._colours)
