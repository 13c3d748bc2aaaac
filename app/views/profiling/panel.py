"""The frame of every panel that shows a run, and the parts that several of them use."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from PySide6.QtGui import QAction
from PySide6.QtWidgets import QFrame, QLayout, QSplitter, QWidget

from app.state.profiles import Profiles, Run
from app.views import table
from app.views.dialogs import ask_save
from app.views.widgets import ElidedLabel, Panel, action, column, holder, row, tool
from engine.analysis.reports import charts
from engine.analysis.tables import Table


class RunPanel(Panel):
    """Draws the run on show, says so if that is not the current one, or says why there is none."""

    def __init__(self, profiles: Profiles, measure: QAction, icon: str, promise: str) -> None:
        super().__init__(icon, "")
        self.profiles, self._measure, self._promise = profiles, measure, promise
        self._drawn: Run | None = None
        self._watched = False
        self.caution = ElidedLabel()
        back = action(self, "Close", lambda: profiles.show(None), hint="Back to the current run")
        self._strip = QFrame()
        self._strip.setProperty("role", "caution")
        self._strip.setLayout(row(self.caution, None, tool(back)))
        self._strip.setContentsMargins(10, 0, 2, 0)
        profiles.changed.connect(self.refresh)
        profiles.step_selected.connect(self._mark)

    def set_content(self, content: QWidget | QLayout) -> None:
        body = column(self._strip, content, spacing=0)
        body.setStretch(1, 1)
        super().set_content(body)
        self.refresh()

    def draw(self, run: Run) -> None:
        raise NotImplementedError

    def mark(self, step: int | None) -> None:
        """Show which step is selected."""

    def watch(self, watched: bool) -> None:
        """A panel that is out of sight draws nothing."""
        self._watched = watched
        self.refresh()

    def redraw(self) -> None:
        self._drawn = None
        self.refresh()

    def refresh(self) -> None:
        profiles, run = self.profiles, self.profiles.shown
        if run and run is not self._drawn and not self._watched:
            run = None
            self.show_empty("")
        elif run:
            self.caution.setText(f"Not current: run {run.number}, {run.profile.title}")
            self._strip.setVisible(run is not profiles.current)
            if run is not self._drawn:
                self.draw(run)
                self.mark(profiles.step)
            self.show_content()
        elif not profiles.session.target:
            self.show_empty(*profiles.session.obstacle)
        elif profiles.busy:
            self.show_empty("Profiling…", self._promise)
        elif profiles.failure:
            self.show_empty("The profile failed", profiles.failure, self._measure)
        else:
            self.show_empty("No profile yet", self._promise, self._measure)
        self._drawn = run

    def save_chart(self, name: str) -> None:
        save_profile_chart(self, self.profiles, name)

    def _mark(self) -> None:
        if self._drawn:
            self.mark(self.profiles.step)


class DataTable(table.Table):
    """Shows one of the engine's tables."""

    def __init__(self) -> None:
        super().__init__([])

    def set_table(self, data: Table) -> None:
        columns = [
            table.Column(c.title, c.show if c.format else None, c.help) for c in data.columns
        ]
        self.set_rows(data.rows, columns)
        self.horizontalHeader().setStretchLastSection(not columns[-1].show)


def side_by_side(parts: Sequence[QWidget | QLayout], shares: Sequence[int]) -> QSplitter:
    splitter = QSplitter(childrenCollapsible=False, handleWidth=1)
    for part in parts:
        splitter.addWidget(part if isinstance(part, QWidget) else holder(part))
    splitter.setSizes([1000 * share for share in shares])
    return splitter


def ask_path(
    parent: QWidget, profiles: Profiles, title: str, ending: str, kinds: dict[str, str]
) -> Path | None:
    """Ask where to save, suggesting the name of the model on show with `ending`."""
    name = profiles.shown.profile.model.name if profiles.shown else "model"
    suggestion = "".join(c if c.isalnum() or c in "-_." else "_" for c in f"{name}-{ending}")
    return ask_save(parent, profiles.session.settings, title, suggestion, kinds)


def save_chart(
    parent: QWidget, profiles: Profiles, name: str, draw: charts.Drawing[Any], subject: Any
) -> None:
    kinds = {"PNG": ".png", "SVG": ".svg"}
    if path := ask_path(parent, profiles, "Save the chart", f"{name}.png", kinds):
        profiles.save(path, lambda file: charts.write_chart(draw, subject, file))


def save_profile_chart(parent: QWidget, profiles: Profiles, name: str) -> None:
    if run := profiles.shown:
        save_chart(parent, profiles, name, charts.PROFILE_CHARTS[name], run.profile)
