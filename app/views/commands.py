"""The menus, and the commands that belong to no one panel."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from PySide6.QtCore import QMimeData, QObject
from PySide6.QtGui import QAction, QActionGroup, QGuiApplication, QKeySequence
from PySide6.QtWidgets import QMainWindow, QMenu

from app.session import Session
from app.state.exports import Writer
from app.views import dialogs, theme
from app.views.welcome import availability
from app.views.widgets import action, literal
from engine.examples import EXAMPLES
from engine.vision import exports
from engine.vision.sources import PICTURES, TENSORS, VIDEOS

Keys = QKeySequence.StandardKey


def _kind(name: str, *suffixes: str) -> str:
    return f"{name} ({' '.join(f'*{suffix}' for suffix in sorted(suffixes))})"


_MODELS = ".toml", ".cfg", ".onnx"
_WEIGHTS = ".bin", ".weights", ".safetensors", ".npz"
_LABELS = ".names", ".labels", ".txt", ".csv", ".json", ".yaml", ".yml"
_INPUTS = *PICTURES, *VIDEOS, *TENSORS
_ANYTHING = ";;".join([
    _kind("Everything that Layerscope opens", *_MODELS, *_WEIGHTS, *_LABELS, *_INPUTS),
    _kind("Pictures, videos and tensors", *_INPUTS),
])  # fmt: skip


class Commands(QObject):
    def __init__(self, window: QMainWindow, session: Session) -> None:
        super().__init__(window)
        self._window, self._session = window, session
        titles = "&File", "&Model", "&Run", "&View", "&Help"
        file, self.model_menu, self.run_menu, self.view_menu, self.help_menu = map(
            window.menuBar().addMenu, titles
        )
        self._needs: dict[QAction, Callable[[], object]] = {}
        """What must hold for a command to be enabled."""
        self._fill_file(file)
        self._fill_model(self.model_menu)
        self._fill_run(self.run_menu)
        self._add(
            self.help_menu,
            "&Keyboard shortcuts",
            partial(dialogs.show_shortcuts, window),
            keys="F1",
        )
        self._add(
            self.help_menu, "OpenCL &doctor", partial(session.reveal, "Doctor"), icon="stethoscope"
        )
        self._add(self.help_menu, "&About Layerscope", partial(dialogs.show_about, window))
        for signal in (
            session.obstacle_changed,
            session.gallery.shown_changed,
            session.batch.changed,
        ):
            signal.connect(self._enable)
        self._enable()

    def add_theme_menu(self) -> None:
        menu, group = self.view_menu.addMenu("&Theme"), QActionGroup(self)
        for scheme in theme.SCHEMES:
            choice = group.addAction(
                self._add(menu, f"&{scheme.title()}", partial(self._set_theme, scheme))
            )
            choice.setCheckable(True)
            choice.setChecked(scheme == self._session.settings.get("theme", "system"))

    def _add(
        self,
        menu: QMenu,
        text: str,
        slot: Callable[[], object],
        needs: Callable[[], object] | None = None,
        **looks: Any,
    ) -> QAction:
        menu.addAction(command := action(self, text, slot, **looks))
        if needs:
            self._needs[command] = needs
        return command

    def _fill_file(self, menu: QMenu) -> None:
        session, add = self._session, partial(self._add, menu)
        self.open = add(
            "&Open…", partial(self._browse, "Open", _ANYTHING), icon="file-outline", keys=Keys.Open
        )
        add("Open &folder…", self._browse_folder, icon="folder-outline", keys="Ctrl+Shift+O")
        self.paste = add("&Paste", self._paste, icon="content-paste", keys=Keys.Paste)
        add("Add an input of all o&nes", partial(session.intake.open, ["ones"]))
        add("&Close all images", session.gallery.clear, lambda: session.gallery.entries)
        menu.addSeparator()
        self.export_menu = menu.addMenu(theme.icon("export-variant"), "&Export")
        add = partial(self._add, self.export_menu)
        tables, coco = {"JSON": ".json", "CSV": ".csv"}, {"COCO results": ".json"}
        add(
            "&Results as JSON or CSV…",
            partial(self._export_file, exports.export_results, "results", tables),
            self._has_inputs,
            keys="Ctrl+Shift+E",
        )
        add(
            "&Annotated images…",
            partial(self._export_folder, exports.export_annotated, "annotated images"),
            self._predicts,
        )
        add(
            "&YOLO text labels…",
            partial(self._export_folder, exports.export_yolo_labels, "YOLO labels"),
            self._detects,
        )
        add(
            "C&OCO results…",
            partial(self._export_file, exports.export_coco, "coco", coco),
            self._detects,
        )
        self.export_menu.addSeparator()
        menu.addSeparator()
        self._add(menu, "&Quit", self._window.close, keys="Ctrl+Q")

    def _fill_model(self, menu: QMenu) -> None:
        models, add = self._session.models, partial(self._add, menu)
        self.open_model = add(
            "&Open model…",
            partial(self._browse, "Open a model", _kind("Models", *_MODELS)),
            icon="cube-outline",
            keys="Ctrl+M",
        )
        self._recent, self._examples = menu.addMenu("Re&cent"), menu.addMenu("&Examples")
        menu.aboutToShow.connect(self._list_models)
        menu.addSeparator()
        self.weights = add(
            "Choose &weights…", partial(self._browse, "Choose weights", _kind("Weights", *_WEIGHTS))
        )
        self.labels = add(
            "Choose &labels…", partial(self._browse, "Choose labels", _kind("Labels", *_LABELS))
        )
        add("&Reload", models.reload, lambda: models.model, icon="reload", keys="Ctrl+R")
        self.save = add(
            "&Save as definition…",
            self._save,
            lambda: models.model,
            icon="content-save-outline",
            keys=Keys.Save,
        )

    def _fill_run(self, menu: QMenu) -> None:
        session, batch, add = self._session, self._session.batch, partial(self._add, menu)
        add("Run &again", session.run_again, icon="refresh", keys="F5")
        self.run_all = add(
            "&Run all",
            session.run_all,
            lambda: self._has_inputs() and not batch.running,
            icon="play-outline",
            keys="Ctrl+Return",
        )
        add(
            "Pause or &go on",
            lambda: batch.pause(not batch.paused),
            lambda: batch.running,
            icon="pause",
        )
        add("&Cancel", session.cancel, icon="close", keys="Esc")
        menu.addSeparator()
        add("&Next image", partial(session.gallery.step, 1), keys="Ctrl+PgDown")
        add("Pre&vious image", partial(session.gallery.step, -1), keys="Ctrl+PgUp")

    def _has_inputs(self) -> bool:
        return bool(self._session.target and self._session.gallery.shown)

    def _predicts(self) -> bool:
        return self._has_inputs() and self._head() != "raw"

    def _detects(self) -> bool:
        return self._predicts() and self._head() != "classify"

    def _head(self) -> str:
        model = self._session.models.model
        return model.head.kind if model and not model.timing_only else "raw"

    def _enable(self) -> None:
        for command, needs in self._needs.items():
            command.setEnabled(bool(needs()))

    def _list_models(self) -> None:
        models = self._session.models
        recent = {source: source for source in models.recent if source not in EXAMPLES}
        examples = {
            name: f"{example.title}\t{availability(example)}" for name, example in EXAMPLES.items()
        }
        for menu, choices in (self._recent, recent), (self._examples, examples):
            menu.clear()
            menu.setEnabled(bool(choices))
            for source, text in choices.items():
                menu.addAction(action(menu, literal(text), partial(models.open, source)))

    def _browse(self, title: str, kinds: str) -> None:
        if paths := dialogs.ask_files(self._window, self._session.settings, title, kinds):
            self._session.intake.open(paths)

    def _browse_folder(self) -> None:
        if folder := dialogs.ask_folder(self._window, self._session.settings, "Open a folder"):
            self._session.intake.open([folder])

    def _paste(self) -> None:
        self._session.intake.take(QGuiApplication.clipboard().mimeData() or QMimeData())

    def _save(self) -> None:
        if path := self._ask_save("Save as definition", "settings", {"Definition": ".toml"}):
            self._session.models.save(path)

    def _export_file(self, write: Writer, what: str, kinds: dict[str, str]) -> None:
        if path := self._ask_save(f"Export {self._scope()}", what, kinds):
            self._session.exports.export(write, path)

    def _export_folder(self, write: Writer, what: str) -> None:
        title = f"Choose a folder for {what} of {self._scope()}"
        if folder := dialogs.ask_folder(self._window, self._session.settings, title):
            self._session.exports.export(write, folder)

    def _scope(self) -> str:
        shown, total = len(self._session.gallery.shown), len(self._session.gallery.entries)
        return (
            "all images"
            if shown == total
            else f"the {shown:,} of {total:,} images that the filter shows"
        )

    def _ask_save(self, title: str, what: str, kinds: dict[str, str]) -> Path | None:
        recipe = self._session.models.recipe
        name = f"{Path(recipe.name).stem}-{what}" if recipe else what
        return dialogs.ask_save(self._window, self._session.settings, title, name, kinds)

    def _set_theme(self, scheme: str) -> None:
        self._session.settings.set("theme", scheme)
        theme.apply(scheme)
