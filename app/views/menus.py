"""The menu bar, with the commands that belong to no single panel and the rules that enable them."""

import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from PySide6.QtCore import QMimeData, QObject, Signal
from PySide6.QtGui import QAction, QActionGroup, QGuiApplication, QKeySequence
from PySide6.QtWidgets import QMainWindow, QMenu

from app.session import Session
from app.views.files import Files
from app.views.help import show_about, show_shortcuts
from app.views.predict.then import STAGE_HINT
from app.widgets import theme
from app.widgets.basics import action, literal, switch
from engine.examples import EXAMPLES
from engine.planning import ANY_GPU, GPU_TITLES
from engine.reports import write_report, write_trace
from engine.runtime import USUAL_SECONDS
from engine.vision import BUILT_IN, exports

Keys = QKeySequence.StandardKey
Condition = Callable[[], object]
_OPEN_MODEL = "Ctrl+Shift+M" if sys.platform == "darwin" else "Ctrl+M"
"""On macOS, Command+M minimises the window."""
_REPORTS = {
    "Profile as JSO&N…": (write_report, "profile", ".json"),
    "Profile as CS&V…": (write_report, "profile", ".csv"),
    "&Trace for Perfetto…": (write_trace, "trace", ".json"),
}
_CHARTS = {
    "Layer &bars…": "layers",
    "&Timeline…": "timeline",
    "&Roofline…": "roofline",
    "&Latency over runs…": "latency",
}


class Menus(QObject):
    """Builds the menus. `open` and `export` are also in the toolbar. The window fills `view`."""

    copy_requested = Signal()
    """Emitted for "Copy as command", whose command depends on the workspace."""

    def __init__(self, window: QMainWindow, session: Session, video: Sequence[QAction]) -> None:
        super().__init__(window)
        self._window = window
        self._session = session
        self._files = Files(window, session)
        self._needs: dict[QAction, Condition] = {}
        bar = window.menuBar()
        self.open = QMenu(window)
        self._fill_file(bar.addMenu("&File"))
        self._fill_model(bar.addMenu("&Model"))
        self._fill_run(bar.addMenu("&Run"), video)
        self.view = bar.addMenu("&View")
        self._fill_help(bar.addMenu("&Help"))
        for signal in (
            session.active.obstacle_changed,
            session.gallery.shown_changed,
            session.batch.changed,
            session.quantiser.changed,
            session.viewer.answered,
            session.profiles.changed,
        ):
            signal.connect(self._enable)
        self._enable()

    def add_themes(self) -> None:
        menu = self.view.addMenu("&Theme")
        group = QActionGroup(self)
        for scheme in theme.SCHEMES:
            choice = self._add(menu, f"&{scheme.title()}", partial(self._set_theme, scheme))
            group.addAction(choice).setCheckable(True)
            choice.setChecked(scheme == self._session.settings.get("theme", "system"))

    def _add(
        self,
        menu: QMenu,
        text: str,
        slot: Callable[[], object],
        needs: Condition | None = None,
        **options: Any,
    ) -> QAction:
        command = action(self, text, slot, **options)
        menu.addAction(command)
        if needs:
            self._needs[command] = needs
        return command

    def _fill_file(self, menu: QMenu) -> None:
        session = self._session
        files = self._files
        add = partial(self._add, menu)
        self.open.addActions([
            add("&Open…", files.open_anything, icon="file-outline", keys=Keys.Open),
            add("Open &folder…", files.open_folder, icon="folder-outline", keys="Ctrl+Shift+O"),
            add("Open a camera or &stream…", files.open_live, icon="webcam"),
            add("Open a &data set…", files.open_dataset, icon="bullseye-arrow"),
            add("&Paste", self._paste, icon="content-paste", keys=Keys.Paste),
        ])  # fmt: skip
        add("Add an input of all o&nes", partial(session.intake.open, ["ones"]))
        add("&Close all images", session.gallery.clear, lambda: session.gallery.entries)
        menu.addSeparator()
        self.export = menu.addMenu(theme.icon("export-variant"), "&Export")
        self._fill_export(self.export)
        menu.addSeparator()
        add("&Quit", self._window.close, keys="Ctrl+Q")

    def _fill_export(self, menu: QMenu) -> None:
        files = self._files
        profiles = self._session.profiles
        add = partial(self._add, menu)
        tables = {"JSON": ".json", "CSV": ".csv"}
        results = partial(files.export_file, exports.RESULTS, "results", tables)
        annotated = partial(files.export_folder, exports.ANNOTATED, "annotated images")
        crops = partial(files.export_folder, exports.CROPS, "the crops")
        yolo = partial(files.export_folder, exports.YOLO_LABELS, "YOLO labels")
        coco = partial(files.export_file, exports.COCO, "coco", {"COCO results": ".json"})
        add("&Results as JSON or CSV…", results, self._has_inputs, keys="Ctrl+Shift+E")
        add("&Annotated images…", annotated, partial(self._suits, exports.ANNOTATED))
        add("&Crops in class folders…", crops, partial(self._suits, exports.CROPS))
        add("&YOLO text labels…", yolo, partial(self._suits, exports.YOLO_LABELS))
        add("C&OCO results…", coco, partial(self._suits, exports.COCO))
        mot = partial(files.export_file, exports.MOT, "tracks", {"MOT": ".txt"})
        add("&Tracks as MOT text…", mot, partial(self._suits, exports.MOT))
        add("Annotated vi&deo…", files.save_movie, self._shows_video)
        add("Mask, depth or &filtered image…", files.save_filtered, self._shows_filtered)
        menu.addSeparator()
        add("&Model as ONNX…", files.save_onnx, lambda: self._session.models.model)
        for text, gpu in ("C for this de&vice…", None), ("Porta&ble C…", ANY_GPU):
            add(text, partial(files.save_c, gpu), lambda: self._session.active.variant)
        gpu_menu = menu.addMenu("C for another &GPU")
        self._needs[gpu_menu.menuAction()] = lambda: self._session.active.variant
        for name, title in GPU_TITLES.items():
            if name != ANY_GPU:
                self._add(gpu_menu, f"{title}…", partial(files.save_c, name))
        menu.addSeparator()
        add("Profile as a &page (HTML)…", files.save_page, lambda: profiles.shown)
        for text, how in _REPORTS.items():
            add(text, partial(files.save_profile, *how), lambda: profiles.shown)
        chart_menu = menu.addMenu("C&hart as PNG or SVG")
        self._needs[chart_menu.menuAction()] = lambda: profiles.shown
        for text, name in _CHARTS.items():
            self._add(chart_menu, text, partial(files.save_profile_chart, name))

    def _fill_model(self, menu: QMenu) -> None:
        models = self._session.models
        files = self._files
        add = partial(self._add, menu)
        editor = self._session.editor
        opener = add("&Open model…", files.open_model, icon="cube-outline", keys=_OPEN_MODEL)
        hub = add("Open from &Hugging Face…", files.open_hub)
        self._recent = menu.addMenu("Re&cent")
        self._examples = menu.addMenu("&Examples")
        new = add("&New layer stack", editor.new, icon="layers-plus", keys=Keys.New)
        add(
            "Edi&t layers", editor.edit_model, self._has_stack, icon="pencil-outline", keys="Ctrl+E"
        )
        self.open.addSeparator()
        self.open.addActions(
            [opener, hub, self._recent.menuAction(), self._examples.menuAction(), new]
        )
        for each in menu, self.open:
            each.aboutToShow.connect(self._list_models)
        menu.addSeparator()
        add("Choose &weights…", files.choose_weights)
        add("Choose &labels…", files.choose_labels)
        add(
            "Choose a secon&d stage…",
            files.choose_stage,
            lambda: models.takes_stage,
            hint=STAGE_HINT,
        )
        usual = menu.addMenu("B&uilt-in labels")
        for name, title in BUILT_IN.items():
            self._add(usual, title or "None", partial(models.adjust, labels=name))
        add("&Reload", models.reload, lambda: models.model, icon="reload", keys="Ctrl+R")
        options = {"icon": "content-save-outline", "keys": Keys.Save}
        add("&Save as definition…", files.save_definition, lambda: models.model, **options)
        add("Co&py as command", self.copy_requested.emit, lambda: self._session.active.variant,
            icon="console", keys="Ctrl+Shift+C")  # fmt: skip
        hint = "Write an int8 model, with the choices of the Quantise panel"
        add("&Quantise to int8…", files.quantise, self._can_quantise, hint=hint)
        add("Sensitivit&y to int8", partial(self._session.notices.reveal, "Quantise"))
        add("Save kernel &binaries…", files.save_binaries, self._has_custom_source)

    def _fill_run(self, menu: QMenu, video: Sequence[QAction]) -> None:
        session = self._session
        batch = self._session.batch
        add = partial(self._add, menu)
        add("Run &again", session.run_again, icon="refresh", keys="F5")
        add("&Run all", session.run_all, self._can_run_all, icon="play-outline", keys="Ctrl+Return")
        add("Pause or &go on", batch.toggle, lambda: batch.running, icon="pause")
        add("&Cancel", session.cancel, icon="close", keys="Esc")
        menu.addSeparator()
        add("&Next image", partial(session.gallery.step, 1), keys="Ctrl+PgDown")
        add("Pre&vious image", partial(session.gallery.step, -1), keys="Ctrl+PgUp")
        menu.addSeparator()
        menu.addActions(video)
        menu.addSeparator()
        analysis = partial(add, needs=lambda: session.active.variant)
        options = {"icon": "timer-outline", "keys": "Ctrl+P", "hint": "Time every step"}
        self.profile = analysis("&Profile", session.profiles.measure, **options)
        analysis("Verif&y", session.verification.verify, icon="check-decagram-outline",
                 keys="Ctrl+Y", hint="Check every kernel against the reference")  # fmt: skip
        options = {"icon": "tune-variant", "keys": "Ctrl+T"}
        options["hint"] = f"Look for faster kernels for up to {USUAL_SECONDS} seconds"
        self.tune = analysis("&Tune", session.tuning.tune, **options)
        analysis("&Forget this device's tuning", session.tuning.forget)
        analysis("&Optimize", self._optimize, icon="rocket-launch-outline")
        menu.addSeparator()
        hint = "A driver's crash then costs one job and not the window. It is a little slower."
        self._child_process = switch(
            add("Drivers in a c&hild process", self._set_child_process, hint=hint)
        )
        menu.setToolTipsVisible(True)
        session.devices.hosts_changed.connect(
            lambda: self._child_process.setChecked(session.devices.in_child_process)
        )

    def _set_child_process(self) -> None:
        self._session.devices.use_child_process(self._child_process.isChecked())

    def _optimize(self) -> None:
        self._session.notices.reveal("Goal")
        self._session.optimizer.start()

    def _fill_help(self, menu: QMenu) -> None:
        add = partial(self._add, menu)
        add("&Keyboard shortcuts", partial(show_shortcuts, self._window), keys="F1")
        add("OpenCL &doctor", partial(self._session.notices.reveal, "Doctor"), icon="stethoscope")
        add("&About Layerscope", partial(show_about, self._window))

    def _has_inputs(self) -> bool:
        return bool(self._session.active.variant and self._session.gallery.shown)

    def _can_run_all(self) -> bool:
        return self._has_inputs() and not self._session.batch.running

    def _suits(self, export: exports.Export) -> bool:
        loaded = self._session.active.loaded
        return bool(loaded and self._has_inputs() and export.suits(loaded.model))

    def _shows_filtered(self) -> bool:
        answer = self._session.viewer.answer
        return bool(answer and answer.prediction and answer.prediction.images())

    def _shows_video(self) -> bool:
        return bool(self._session.active.variant and self._session.player.video)

    def _can_quantise(self) -> bool:
        return self._session.quantiser.is_possible and bool(self._session.quantiser.inputs)

    def _has_stack(self) -> bool:
        model = self._session.models.model
        return bool(model and model.files.definition and not model.files.network)

    def _has_custom_source(self) -> bool:
        loaded = self._session.active.loaded
        return bool(loaded and not all(op.binary for op in loaded.model.graph.custom.values()))

    def _enable(self) -> None:
        for command, needs in self._needs.items():
            command.setEnabled(bool(needs()))

    def _list_models(self) -> None:
        models = self._session.models
        recent = {source: source for source in models.recent if source not in EXAMPLES}
        examples = {name: f"{each.title}\t{each.obstacle}" for name, each in EXAMPLES.items()}
        for menu, choices in (self._recent, recent), (self._examples, examples):
            menu.clear()
            menu.setEnabled(bool(choices))
            for source, text in choices.items():
                menu.addAction(action(menu, literal(text), partial(models.open, source)))

    def _paste(self) -> None:
        self._session.intake.take(QGuiApplication.clipboard().mimeData() or QMimeData())

    def _set_theme(self, scheme: str) -> None:
        self._session.settings.set("theme", scheme)
        theme.apply(scheme)
