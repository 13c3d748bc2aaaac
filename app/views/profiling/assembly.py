"""Puts the profiling state, panels and commands into the main window."""

from typing import TYPE_CHECKING

from app.state.features import Features
from app.state.kernels import Kernels
from app.state.profiles import Profiles
from app.state.tuning import SECONDS, Tuner
from app.state.verification import Verification
from app.views.dialogs import ask_files
from app.views.docks import BOTTOM
from app.views.profiling.exports import add_exports
from app.views.profiling.features import FeaturesView
from app.views.profiling.kernel import KernelView
from app.views.profiling.layers import LayersView
from app.views.profiling.panel import RunPanel
from app.views.profiling.roofline import RooflineView
from app.views.profiling.runs import RunsView
from app.views.profiling.status import Timings
from app.views.profiling.summary import SummaryView
from app.views.profiling.timeline import TimelineView
from app.views.profiling.verify import VerifyView
from app.views.widgets import action

if TYPE_CHECKING:
    from app.views.main_window import MainWindow


class Profiling:
    def __init__(self, window: "MainWindow") -> None:
        self._window, session = window, window.session
        self.profiles = profiles = Profiles(session)
        self.verification, self.features = Verification(profiles), Features(profiles)
        self.kernels, self.tuner = Kernels(profiles), Tuner(session)
        summary = SummaryView(profiles)
        self.measure, self.timings = summary.measure, Timings(self.verification)
        self.verify = action(
            window, "&Verify", self._verify, icon="check-decagram-outline", keys="Ctrl+Y",
            hint="Check every kernel against the reference",
        )  # fmt: skip
        self.tune = action(
            window, "&Tune", self.tuner.tune, icon="tune-variant", keys="Ctrl+T",
            hint=f"Look for faster kernels for up to {SECONDS} seconds",
        )  # fmt: skip
        open_report = action(window, "Open a report…", self._open_reports)
        for name, panel in {
            "Layers": LayersView(profiles, self.measure),
            "Summary": summary,
            "Timeline": TimelineView(profiles, self.measure),
            "Roofline": RooflineView(profiles, self.measure),
            "Runs": RunsView(profiles, open_report),
            "Kernel": KernelView(self.kernels),
            "Features": FeaturesView(self.features),
            "Verify": VerifyView(self.verification, self.verify),
        }.items():
            window.add_panel(name, panel, BOTTOM)
            if isinstance(panel, RunPanel | RunsView):
                window.docks[name].visibilityChanged.connect(panel.watch)
        window.docks["Summary"].visibilityChanged.connect(summary.account.watch)
        window.docks["Features"].visibilityChanged.connect(self.features.watch)
        self._commands = self.measure, self.verify, self.tune
        for command in self._commands:
            window.commands.run_menu.addAction(command)
            window.toolbar.add_command(command)
        add_exports(window.commands.export_menu, window, profiles)
        window.status.add_item(self.timings)
        session.target_changed.connect(self._enable)
        self._enable()

    def _enable(self) -> None:
        for command in self._commands:
            command.setEnabled(self._window.session.target is not None)

    def _verify(self) -> None:
        self.verification.verify()
        self._window.reveal("Verify")

    def _open_reports(self) -> None:
        settings = self._window.session.settings
        for path in ask_files(self._window, settings, "Open reports", "Reports (*.json)"):
            self.profiles.open(path)
