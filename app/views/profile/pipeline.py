"""The part of the Summary panel that shows a pipeline's stages, and its latency by objects."""

from PySide6.QtWidgets import QWidget

from app.widgets.basics import label
from app.widgets.layouts import clear, column, row
from app.widgets.results import Fold
from app.widgets.table import SmallTable
from engine.profiling import Profile
from engine.reports import growth_table, stages_table, tables


class PipelineSummary(QWidget):
    """Shows a pipeline's tables. It is hidden for the profile of a single network."""

    def __init__(self) -> None:
        super().__init__()
        self.stages = SmallTable()
        self.growth = SmallTable()
        self._later_steps = column(spacing=0)
        self._first = label("", "heading")
        both = row(column(self.stages, None), column(self.growth, None), spacing=20)
        self.setLayout(column(both, self._later_steps, self._first, spacing=8))

    def draw(self, profile: Profile) -> None:
        self.setVisible(bool(profile.pipeline))
        self.stages.set_table(stages_table(profile))
        self.growth.set_table(growth_table(profile))
        self._first.setText(f"{profile.model.name} alone, as on the other pages")
        clear(self._later_steps)
        for stage in profile.chain[1:]:
            steps = SmallTable()
            steps.set_table(tables.step_times(stage))
            self._later_steps.addWidget(Fold(f"The steps of {stage.model.name}", steps))
