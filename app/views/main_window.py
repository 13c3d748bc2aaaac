"""The main window, where the panels are put together."""

from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtGui import QCloseEvent, QGuiApplication

from app.session import Session
from app.views.accuracy.confusion import AccuracyView
from app.views.accuracy.verify import VerifyView
from app.views.device.doctor import DoctorView
from app.views.device.facts import DeviceView
from app.views.device.log import LogView
from app.views.drops import Drops
from app.views.graph.features import FeaturesView
from app.views.menus import Menus
from app.views.messages import Banners
from app.views.predict.gallery import GalleryView
from app.views.predict.image import ImageView
from app.views.predict.model import ModelView
from app.views.predict.outputs import OutputsView
from app.views.predict.results import ResultsView
from app.views.predict.welcome import Welcome
from app.views.profile.kernel import KernelView
from app.views.profile.layers import LayersView
from app.views.profile.roofline import RooflineView
from app.views.profile.runs import RunsView
from app.views.profile.summary import SummaryView
from app.views.profile.timeline import TimelineView
from app.views.review import review_kernels
from app.views.status import Status
from app.views.toolbar import Toolbar
from app.widgets import theme
from app.widgets.basics import action
from app.widgets.docks import BOTTOM, LEFT, RIGHT, DockedWindow
from app.widgets.layouts import column, holder, row


class MainWindow(DockedWindow):
    """Call `session.start` to set it going. Closing it deletes it."""

    def __init__(self) -> None:
        super().__init__()
        self.session = session = Session(self)
        self._follow_theme()
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.setWindowIcon(theme.app_icon())
        self.image, self.welcome = ImageView(session), Welcome(session)
        self.menus = Menus(self, session, self.image.video.play)
        self.toolbar = Toolbar(session, self.menus.analyses, self.menus.export)
        self.banners, self.status, self.log = Banners(session.notices), Status(session), LogView()
        self.addToolBar(self.toolbar)
        self.setStatusBar(self.status)
        self.setCentralWidget(
            holder(column(self.banners, row(self.image, self.welcome, spacing=0), spacing=0))
        )

        self.add_panel("Images", GalleryView(session), LEFT, "Alt+1")
        self.add_panel("Results", ResultsView(session), RIGHT, "Alt+2")
        self.add_panel("Outputs", OutputsView(session), RIGHT, "Alt+3")
        self.add_panel("Model", ModelView(session), RIGHT, "Alt+4")
        self.add_panel("Device", DeviceView(session), RIGHT, "Alt+5")
        self.add_panel("Doctor", DoctorView(session), RIGHT)
        self.add_panel("Layers", LayersView(session), BOTTOM, "Alt+6")
        self.add_panel("Summary", SummaryView(session), BOTTOM)
        self.add_panel("Timeline", TimelineView(session), BOTTOM)
        self.add_panel("Roofline", RooflineView(session), BOTTOM)
        self.add_panel("Runs", RunsView(session), BOTTOM)
        self.add_panel("Kernel", KernelView(session), BOTTOM)
        self.add_panel("Features", FeaturesView(session), BOTTOM, "Alt+7")
        self.add_panel("Verify", VerifyView(session), BOTTOM)
        self.add_panel("Accuracy", AccuracyView(session), BOTTOM, "Alt+8")
        self.add_panel("Log", self.log, BOTTOM, "Alt+9")

        self._fill_view_menu()
        self.restore_layout(session.settings.get("layout", {}))
        self._drops = Drops(self, session.intake)
        self._take_drops()
        for dock in self.docks.values():
            dock.visibilityChanged.connect(self._take_drops, Qt.ConnectionType.QueuedConnection)
        session.notices.revealed.connect(self.reveal)
        self.menus.profile.triggered.connect(self._reveal_profile)
        session.models.changed.connect(self._show_title)
        session.trust.review_asked.connect(partial(review_kernels, self, session.trust))
        QGuiApplication.styleHints().colorSchemeChanged.connect(self._follow_theme)
        self._show_title()
        self.image.setFocus()

    def closeEvent(self, event: QCloseEvent) -> None:
        self.session.settings.set("layout", self.layout_state())
        self.hide()  # A kernel build cannot be interrupted, and the user need not watch it end.
        self.session.close()
        self.log.stop()

    def _fill_view_menu(self) -> None:
        menu = self.menus.view
        menu.addActions(self.image.zoom_actions)
        menu.addSeparator()
        menu.addMenu("&Go to").addActions(self.jumps)
        menu.addMenu("&Panels").addActions(
            [dock.toggleViewAction() for dock in self.docks.values()]
        )
        menu.addAction(action(self, "&Reset layout", self.reset_layout))
        menu.addSeparator()
        self.menus.add_themes()

    def _reveal_profile(self) -> None:
        showing_it = "Layers", "Summary", "Timeline", "Roofline", "Runs"
        if all(self.panels[name].visibleRegion().isEmpty() for name in showing_it):
            self.reveal("Layers")

    def _take_drops(self) -> None:
        for widget in self, *self.docks.values():
            self._drops.watch(widget)

    def _follow_theme(self) -> None:
        theme.apply(self.session.settings.get("theme", "system"))

    def _show_title(self) -> None:
        model = self.session.models.model
        name = f"{model.name}{' (timing only)' * model.timing_only} \N{EN DASH} " if model else ""
        self.setWindowTitle(f"{name}Layerscope")
