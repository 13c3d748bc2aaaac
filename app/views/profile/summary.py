"""The Summary panel, which shows a profile's findings and its time breakdown."""

from app.session import Session
from app.views.profile.panel import RunPanel
from app.views.profile.pipeline import PipelineSummary
from app.widgets.basics import label
from app.widgets.layouts import column, holder, row, scrolling
from app.widgets.results import Fold
from app.widgets.table import SmallTable
from engine.reports import findings, setup, tables
from engine.tables import Column, Table
from engine.variants import Measurement


class SummaryView(RunPanel):
    def __init__(self, session: Session) -> None:
        super().__init__(session, "timer-outline", "Where the time goes appears here.")
        self.warnings = label("", "note", wrap=True)
        self.findings = label(wrap=True)
        self.pipeline = PipelineSummary()
        self.steady, self.first, self.memory, self.setup = (SmallTable() for _ in range(4))
        parts = (
            column(self.steady, None),
            column(self.first, self.memory, None, spacing=12),
            column(self.setup, None),
        )
        breakdown = row(*parts, spacing=20)
        for index, stretch in enumerate((5, 6, 9)):
            breakdown.setStretch(index, stretch)
        fold = Fold("Findings", self.findings)
        page = column(self.warnings, self.pipeline, breakdown, fold, None, margin=10, spacing=8)
        self.set_content(scrolling(holder(page)))

    def draw(self, run: Measurement) -> None:
        profile = run.profile
        self.warnings.setText("\n".join(profile.warnings))
        self.warnings.setVisible(bool(profile.warnings))
        self.findings.setText("\n".join(findings(profile)))
        self.pipeline.draw(profile)
        steady, first = tables.breakdown_tables(profile)
        self.steady.set_table(steady)
        self.first.set_table(first)
        self.memory.set_table(tables.memory_table(profile.memory))
        self.setup.set_table(Table((Column("Set-up"), Column("")), list(setup(profile).items())))
