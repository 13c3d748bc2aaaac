"""The main window, where the panels are put together into workspaces."""

from functools import partial

from PySide6.QtCore import QByteArray, QSize, Qt
from PySide6.QtGui import QCloseEvent, QGuiApplication, QKeySequence
from PySide6.QtWidgets import QMainWindow, QWidget

from app.session import Session
from app.views.accuracy.changes import ChangesView
from app.views.accuracy.confusion import ConfusionView
from app.views.accuracy.dataset import DatasetBar
from app.views.accuracy.mistakes import MistakesView
from app.views.accuracy.preprocessing import PreprocessingView
from app.views.accuracy.runtimes import RuntimesView
from app.views.accuracy.score import ScoreView
from app.views.accuracy.slices import SlicesView
from app.views.accuracy.verify import VerifyView
from app.views.commands import UnsavedSettings, copy_as_command
from app.views.device.benchmark import BenchmarkView
from app.views.device.boards import BoardsView
from app.views.device.doctor import DoctorView
from app.views.device.facts import DeviceView
from app.views.device.log import LogView
from app.views.dialogs import confirm
from app.views.drops import Drops
from app.views.graph.compare import CompareView
from app.views.graph.editor import EditorView
from app.views.graph.features import FeaturesView
from app.views.graph.graph import GraphView
from app.views.graph.layer import LayerView
from app.views.graph.quantise import QuantiseView
from app.views.menus import Menus
from app.views.messages import Messages
from app.views.optimize.comparison import ComparisonView
from app.views.optimize.goal import GoalBar
from app.views.optimize.trade_off import TradeOffView
from app.views.optimize.variants import VariantsView
from app.views.optimize.winner import WinnerView
from app.views.predict.gallery import GalleryView
from app.views.predict.image import ImageView
from app.views.predict.model import ModelView
from app.views.predict.outputs import OutputsView
from app.views.predict.results import ResultsView
from app.views.predict.welcome import Welcome
from app.views.profile.advice import AdviceView
from app.views.profile.kernel import KernelView
from app.views.profile.layers import LayerChart, LayersView
from app.views.profile.roofline import RooflineView
from app.views.profile.summary import SummaryView
from app.views.profile.timeline import TimelineView
from app.views.review import review_kernels
from app.views.status import Status
from app.views.toolbar import Toolbar
from app.widgets import theme
from app.widgets.basics import action
from app.widgets.layouts import column, holder, side_by_side, stacked
from app.widgets.results import FoldingPane
from app.widgets.workspaces import Workspaces
from app.widgets.zoom import ZOOM_STEP, Zoomable


class MainWindow(QMainWindow):
    """The application's window. Call `session.start` to begin. Closing the window deletes it."""

    def __init__(self) -> None:
        super().__init__()
        self.session = session = Session(self)
        self.may_ask = True
        """Whether closing may ask a question. It may not when a signal ends the program."""
        self._follow_theme()
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.setWindowIcon(theme.app_icon())
        self.workspaces = spaces = Workspaces()
        self.panels = spaces.panels
        self.reveal = spaces.reveal
        self.image = ImageView(session)
        self.welcome = Welcome(session)
        self.model = ModelView(session)
        self.log = LogView()
        self.graph = GraphView(session)
        self.menus = Menus(self, session, self.image.video_actions)
        self.toolbar = Toolbar(session, self.menus.open, self.menus.export)
        self.messages = Messages(session.notices, self)
        self.status = Status(session)
        spaces.add("Predict", "image-search-outline", "What does it predict?", self._predict())
        spaces.add("Profile", "chart-bar", "Where does the time go?", self._profile())
        spaces.add("Graph", "sitemap-outline", "What is it made of?", self._graph())
        spaces.add("Accuracy", "bullseye-arrow", "Are its answers right?", self._accuracy())
        spaces.add("Optimize", "rocket-launch-outline", "Which variant to ship?", self._optimize())
        spaces.add("Device", "chip", "What does it run on?", self._device())
        self.addToolBar(self.toolbar)
        self.setStatusBar(self.status)
        self.setCentralWidget(holder(column(spaces, self.messages, spacing=0)))
        self._fill_view_menu()
        self._restore()
        self.drops = Drops(self, session, self.model.then.target)
        session.notices.revealed.connect(self.reveal)
        spaces.switched.connect(partial(session.settings.set, "workspace"))
        for command in self.menus.profile, self.menus.tune:
            command.triggered.connect(lambda: spaces.go_to("Profile"))
        self.menus.copy_requested.connect(lambda: copy_as_command(self, session, spaces.current))
        session.models.changed.connect(self._show_title)
        session.trust.review_asked.connect(partial(review_kernels, self, session.trust))
        QGuiApplication.styleHints().colorSchemeChanged.connect(self._follow_theme)
        self._show_title()
        self.image.placeholder.setFocus()  # Qt hands it on to the canvas when there is an image.

    def closeEvent(self, event: QCloseEvent) -> None:
        if field := self.focusWidget():
            field.clearFocus()  # What was typed into it counts as entered.
        question = "Unsaved layers could not be kept for the next start. Close and lose them?"
        if not self.session.editor.keep() and self.may_ask and not confirm(self, question):
            return event.ignore()
        geometry = self.saveGeometry().toBase64().toStdString()
        self.session.settings.set(
            "layout", {"geometry": geometry, "shares": self.workspaces.splitter_sizes()}
        )
        self.hide()  # A kernel build cannot be interrupted, and the user need not watch it end.
        self.session.close()
        self.log.stop()

    def _predict(self) -> QWidget:
        session = self.session
        spaces = self.workspaces
        images = column(spaces.panel("Images", GalleryView(session)), self.welcome, spacing=0)
        chart = spaces.panel("Layer times", LayerChart(session))
        is_open = session.settings.get("layer_chart", True)
        self.chart_pane = FoldingPane("Layer times", chart, is_open=is_open)
        self.chart_pane.button.toggled.connect(partial(session.settings.set, "layer_chart"))
        image = spaces.panel("Image", self.image)
        middle = stacked([image, self.chart_pane], [7, 2], "predict-middle")
        pages = {
            "Results": ResultsView(session),
            "Outputs": OutputsView(session),
            "Model": self.model,
        }
        return side_by_side([images, middle, spaces.tabs(pages)], [20, 53, 27], "predict")

    def _profile(self) -> QWidget:
        session = self.session
        spaces = self.workspaces
        pages = {
            "Layers": LayersView(session),
            "Summary": SummaryView(session),
            "Timeline": TimelineView(session),
            "Roofline": RooflineView(session),
            "Kernel": KernelView(session),
        }
        advice = spaces.panel("Advice", AdviceView(session, self.menus.profile, self.menus.tune))
        return _under(advice, spaces.tabs(pages))

    def _graph(self) -> QWidget:
        session = self.session
        spaces = self.workspaces
        layer = LayerView(session, spaces.panel("Features", FeaturesView(session)))
        pages = {
            "Layer": layer,
            "Quantise": QuantiseView(session),
            "Compare": CompareView(session),
            "Editor": EditorView(session),
        }
        side = spaces.tabs(pages)
        return side_by_side([spaces.panel("Graph", self.graph), side], [61, 39], "graph")

    def _accuracy(self) -> QWidget:
        session = self.session
        spaces = self.workspaces
        pages = {
            "Score": ScoreView(session),
            "Mistakes": MistakesView(session),
            "Slices": SlicesView(session),
            "Confusion": ConfusionView(session),
            "Changes": ChangesView(session),
            "Preprocessing": PreprocessingView(session),
            "Verify": VerifyView(session),
            "Other runtimes": RuntimesView(session),
        }
        unsaved = spaces.panel("Unsaved settings", UnsavedSettings(session, "Accuracy"))
        top = column(unsaved, spaces.panel("Data set", DatasetBar(session)), spacing=0)
        return _under(holder(top), spaces.tabs(pages))

    def _optimize(self) -> QWidget:
        session = self.session
        spaces = self.workspaces
        goal = spaces.panel("Goal", GoalBar(session))
        winner = spaces.panel("Winner", WinnerView(session))
        variants = spaces.panel("Variants", VariantsView(session))
        pages = {"Trade-off": TradeOffView(session), "Comparison": ComparisonView(session)}
        below = side_by_side([variants, spaces.tabs(pages)], [68, 32], "optimize")
        return _under(holder(column(goal, winner, spacing=0)), below)

    def _device(self) -> QWidget:
        session = self.session
        spaces = self.workspaces
        facts = spaces.tabs({"Device": DeviceView(session), "Boards": BoardsView(session)})
        checks = spaces.tabs(
            {"Doctor": DoctorView(session), "Benchmark": BenchmarkView(session), "Log": self.log}
        )
        return side_by_side([facts, checks], [1, 1], "device")

    def _restore(self) -> None:
        """Restore the saved layout. A value that is missing or damaged keeps its default."""
        layout: dict[str, object] = self.session.settings.get("layout", {})
        if not self.restoreGeometry(QByteArray.fromBase64(str(layout.get("geometry")).encode())):
            self.resize(self.screen().availableSize().boundedTo(QSize(1440, 900)))
        sizes = layout.get("shares")
        self.workspaces.restore_splitters(sizes if isinstance(sizes, dict) else {})
        self.workspaces.go_to(self.session.settings.get("workspace", ""))

    def _fill_view_menu(self) -> None:
        menu = self.menus.view
        keys = QKeySequence.StandardKey
        menu.addActions(list(self.workspaces.jumps.values()))
        menu.addSeparator()
        zooms = [
            action(self, "Zoom &in", lambda: self._canvas.zoom_by(ZOOM_STEP), keys=keys.ZoomIn),
            action(
                self, "Zoom &out", lambda: self._canvas.zoom_by(1 / ZOOM_STEP), keys=keys.ZoomOut
            ),
            action(self, "&Fit to window", lambda: self._canvas.fit(), keys="Ctrl+0"),
            action(self, "&Actual size", lambda: self._canvas.actual_size(), keys="Ctrl+1"),
        ]
        zooms[0].setShortcuts([QKeySequence(keys.ZoomIn), QKeySequence("Ctrl+=")])
        menu.addActions([*zooms, self.image.labels, self.image.grid])
        menu.addSeparator()
        menu.addAction(action(self, "&Messages", self.messages.expand.trigger, keys="Ctrl+L"))
        menu.addAction(action(self, "&Reset layout", lambda: self.workspaces.restore_splitters({})))
        self.menus.add_themes()

    @property
    def _canvas(self) -> Zoomable:
        return self.graph.canvas if self.workspaces.current == "Graph" else self.image.canvas

    def _follow_theme(self) -> None:
        theme.apply(self.session.settings.get("theme", "system"))

    def _show_title(self) -> None:
        model = self.session.models.model
        title = "Layerscope"
        if model:
            name = f"{model.name} (timing only)" if model.timing_only else model.name
            title = f"{name} \N{EN DASH} {title}"
        self.setWindowTitle(title)


def _under(top: QWidget, rest: QWidget) -> QWidget:
    page = column(top, rest, spacing=0)
    page.setStretch(1, 1)
    return holder(page)
