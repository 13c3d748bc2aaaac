"""The main window, where the panels are put together."""

from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtGui import QCloseEvent, QGuiApplication

from app.session import Session
from app.views import theme
from app.views.accuracy import AccuracyView
from app.views.banner import Banners
from app.views.commands import Commands
from app.views.custom import CustomCommands
from app.views.device import DeviceView
from app.views.docks import BOTTOM, LEFT, RIGHT, DockedWindow
from app.views.doctor import DoctorView
from app.views.drops import Drops
from app.views.gallery import GalleryView
from app.views.image import ImageView
from app.views.log import LogView
from app.views.model import ModelView
from app.views.outputs import OutputsView
from app.views.profiling.assembly import Profiling
from app.views.results import ResultsView
from app.views.status import Status
from app.views.toolbar import Toolbar
from app.views.welcome import Welcome
from app.views.widgets import action, column, holder, row

_PANEL_KEYS = {
    "Images": 1,
    "Results": 2,
    "Outputs": 3,
    "Model": 4,
    "Device": 5,
    "Layers": 6,
    "Features": 7,
    "Accuracy": 8,
    "Log": 9,
}


class MainWindow(DockedWindow):
    """Call `session.start` to set it going. Closing it deletes it."""

    def __init__(self) -> None:
        super().__init__()
        self.session = session = Session(self)
        self._follow_theme()
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.setWindowIcon(theme.app_icon())
        self.commands = commands = Commands(self, session)
        self.toolbar = Toolbar(session, commands.open_model, commands.export_menu)
        self.status, self.log = Status(session), LogView()
        self.banners, self.image = Banners(session.notices), ImageView(session)
        self.welcome = Welcome(session, commands.open)
        self.addToolBar(self.toolbar)
        self.setStatusBar(self.status)
        self.setCentralWidget(
            holder(column(self.banners, row(self.image, self.welcome, spacing=0), spacing=0))
        )
        commands.run_menu.addAction(self.image.video.play)
        commands.run_menu.addSeparator()

        self.add_panel("Images", GalleryView(session, commands.run_all), LEFT)
        self.add_panel("Results", ResultsView(session), RIGHT)
        self.add_panel("Outputs", OutputsView(session), RIGHT)
        self.add_panel("Model", ModelView(session, commands), RIGHT)
        self.add_panel("Device", DeviceView(session), RIGHT)
        self.add_panel("Doctor", doctor := DoctorView(session), RIGHT)
        CustomCommands(self)
        self.profiling = Profiling(self)
        self.add_panel("Accuracy", AccuracyView(session), BOTTOM)
        self.add_panel("Log", self.log, BOTTOM)

        self._fill_view_menu()
        self.restore_layout(session.settings.get("layout", {}))
        self._drops = Drops(self, session.intake)
        self._take_drops()
        for dock in self.docks.values():
            dock.visibilityChanged.connect(self._take_drops, Qt.ConnectionType.QueuedConnection)
        self.docks["Doctor"].visibilityChanged.connect(doctor.on_shown)
        session.revealed.connect(self.reveal)
        session.models.changed.connect(self._show_title)
        QGuiApplication.styleHints().colorSchemeChanged.connect(self._follow_theme)
        self._show_title()
        self.image.setFocus()

    def closeEvent(self, event: QCloseEvent) -> None:
        self.session.settings.set("layout", self.layout_state())
        self.hide()  # A kernel build cannot be interrupted, and the user need not watch it end.
        self.session.close()
        self.log.stop()

    def _fill_view_menu(self) -> None:
        menu = self.commands.view_menu
        menu.addActions(self.image.zoom_actions)
        menu.addSeparator()
        go, toggles = menu.addMenu("&Go to"), menu.addMenu("&Panels")
        for name, dock in self.docks.items():
            keys = f"Alt+{_PANEL_KEYS[name]}" if name in _PANEL_KEYS else ""
            go.addAction(action(self, name, partial(self._go_to, name), keys=keys))
            toggles.addAction(dock.toggleViewAction())
        menu.addAction(action(self, "&Reset layout", self.reset_layout))
        menu.addSeparator()
        self.commands.add_theme_menu()

    def _go_to(self, name: str) -> None:
        self.reveal(name)
        self.panels[name].setFocus()

    def _take_drops(self) -> None:
        for widget in self, *self.docks.values():
            self._drops.watch(widget)

    def _follow_theme(self) -> None:
        theme.apply(self.session.settings.get("theme", "system"))

    def _show_title(self) -> None:
        model = self.session.models.model
        name = f"{model.name}{' (timing only)' * model.timing_only} \N{EN DASH} " if model else ""
        self.setWindowTitle(f"{name}Layerscope")
