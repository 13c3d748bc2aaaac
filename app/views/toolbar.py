"""The toolbar, in which the user selects the model, the device and the precision."""

from collections import Counter
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QMenu, QSizePolicy, QToolBar

from app.session import PRECISIONS, Session
from app.views.device.picker import DevicePicker
from app.views.files import Files
from app.widgets.basics import Picker, label, menu_button
from app.widgets.layouts import holder, row
from engine.examples import EXAMPLES
from engine.wording import precision_name

_BROWSE = ""


class Toolbar(QToolBar):
    """One row of controls. When space is short, the pickers shrink and nothing is hidden."""

    def __init__(self, session: Session, opens: QMenu, exports: QMenu) -> None:
        super().__init__("Toolbar", movable=False)
        self.setObjectName("Toolbar")
        self._session = session
        self._files = Files(self, session)
        self.toggleViewAction().setVisible(False)
        self.device = DevicePicker(session)
        self.precision = Picker(
            "Precision",
            "How floats are stored. tf32 and bf16 store floats, and multiply with fewer digits.",
            3,
        )
        self.model = Picker("Model", "Recent models and the examples.")
        self.open = menu_button(opens, "Open", "folder-open-outline", "Open a model or images.")
        self.export = menu_button(
            exports, "Export", "export-variant", "Export results and timings."
        )
        for menu in self.open, self.export:
            menu.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
        self.model.setPlaceholderText("None")
        where = label("On", "muted"), self.device, self.precision
        line = row(self.open, label("Model", "muted"), self.model, *where, None, self.export)
        line.insertSpacing(3, 8)
        line.insertSpacing(1, 8)
        content = holder(line)
        content.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
        self.addWidget(content)
        self.precision.picked.connect(self._pick_precision)
        self.model.picked.connect(self._pick_model)
        session.active.changed.connect(self._refresh)
        models = session.models
        for signal in models.changed, models.loading.failed, models.loading.cancelled:
            signal.connect(self._show_models)
        self._refresh()
        self._show_models()

    def _pick_precision(self, precision: str) -> None:
        if precision != self._session.active.options.precision:
            self._session.active.configure(precision=precision)

    def _pick_model(self, source: str) -> None:
        wanted = self._session.models.wanted
        if source == _BROWSE:
            self._show_models()
            self._files.open_model()
        elif not wanted or source != wanted.source:
            self._session.models.open(source)

    def _refresh(self) -> None:
        session = self._session
        quantised = bool(session.models.model and session.models.model.graph.quantised)
        names = {each: precision_name(each, quantised) for each in PRECISIONS}
        self.precision.offer(names, session.active.options.precision)

    def _show_models(self) -> None:
        """List the models and select the open one, also after another has failed to load."""
        models = self._session.models
        current = models.variant.source if models.variant else None
        files = [
            source
            for source in dict.fromkeys([current, *models.recent])
            if source and source not in EXAMPLES
        ]
        counts = Counter(Path(source).name for source in files)
        choices = {s: Path(s).name if counts[Path(s).name] == 1 else s for s in files}
        for name, example in EXAMPLES.items():
            caveat = example.obstacle if name != current else ""
            if name == current or not example.bin_floats:  # The others cannot run as they are.
                choices[name] = f"{name} ({caveat})" if caveat else name
        self.model.offer(choices | {_BROWSE: "Open a model…"}, current)
