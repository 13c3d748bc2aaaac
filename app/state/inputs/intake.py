"""Open the files that come from a drop, a dialog, the clipboard or the command line."""

import time
import uuid
from collections import deque
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from PySide6.QtCore import QMimeData, QObject, QUrl, Signal
from PySide6.QtGui import QImage

from app.networks import NetworkCache
from app.state.inputs.gallery import Entry, Gallery, entries_of
from app.state.notices import Notices
from app.state.variant.models import Models
from app.worker import Channel, Priority, Request
from engine import Progress, settings_folder
from engine.addresses import is_live
from engine.errors import InputError, OutputError
from engine.formats import Sorted, sort_paths
from engine.vision import Source, find_sources, labels_offer

ONES = Path("ones")


def pasted_folder() -> Path:
    """Return the folder in which each pasted image has a subfolder while it is in the gallery."""
    return settings_folder().absolute() / "pasted"


@dataclass(frozen=True)
class Arrival:
    files: Sorted
    entries: dict[Source, Entry]
    problems: list[str]
    folder: Path | None


@dataclass(frozen=True)
class Sort(Request):
    paths: tuple[Path, ...]
    changes: Mapping[str, Any] = field(default_factory=dict)
    """Settings for the model among the paths, under `engine.load`'s names."""
    pasted: QImage | None = None
    """An image that must first be written to the only path."""
    as_stage: bool = False
    """Whether a model among the paths is to be the open model's second stage."""
    title = "Looking at the files"
    priority = Priority.INTERACTIVE

    def run(self, networks: NetworkCache, progress: Progress) -> Arrival:
        if self.pasted is not None:
            with suppress(OSError):
                self.paths[0].parent.mkdir(0o700, parents=True)
            if not self.pasted.save(str(self.paths[0]), quality=85):
                raise OutputError(f"Cannot keep the pasted image in {self.paths[0].parent}.")
        files = sort_paths(path for path in self.paths if path != ONES)
        sources = [Source(ONES, "ones")] if ONES in self.paths else []
        problems = list(files.problems)
        for path in files.inputs:
            try:
                sources += find_sources([path.absolute()], progress)
            except InputError as error:
                problems.append(str(error))
        folder = next((path.absolute() for path in files.inputs if path.is_dir()), None)
        return Arrival(files, entries_of(sources), problems, folder)


class Intake(QObject):
    """Opens files in the order in which they arrive, so that one drop never overtakes another."""

    report_opened = Signal(object)
    live_opened = Signal(str)
    annotations_opened = Signal(object, object)
    """Emitted with the annotation file, and the folder that was opened last."""
    started_empty = Signal()
    """The window was started with no input."""

    def __init__(
        self, parent: QObject, channel: Channel, models: Models, gallery: Gallery, notices: Notices
    ) -> None:
        super().__init__(parent)
        self._channel = channel
        self._models = models
        self._gallery = gallery
        self._notices = notices
        self._waiting: deque[Sort] = deque()
        self.pasted: set[Path] = set()
        """The folders of pasted images."""
        self.folder: Path | None = None
        """The folder that was opened last."""
        self._started = False
        self._watching = False
        channel.answered.connect(self._on_sorted)
        channel.failed.connect(self._next)
        channel.cancelled.connect(self._next)
        models.opened.connect(self._offer_folder_names)
        models.changed.connect(self._withdraw_folder_names)

    def open(self, paths: Iterable[str | Path], **changes: Any) -> None:
        names = list(paths)
        self._queue(Sort(tuple(Path(name) for name in names if not is_live(name)), changes))
        for address in [*filter(is_live, names)][:1]:
            self._watching = True
            self.live_opened.emit(str(address))

    def open_stage(self, paths: Iterable[str | Path]) -> None:
        """Make the model among the paths the second stage, and open any inputs as usual."""
        self._queue(Sort(tuple(map(Path, paths)), as_stage=True))

    def accepts(self, data: QMimeData) -> bool:
        return data.hasUrls() or data.hasImage()

    def take(self, data: QMimeData) -> None:
        """Open what was dropped or pasted: files, an image, or paths as text."""
        lines = [line.strip().strip("\"'") for line in data.text().splitlines() if line.strip()]
        urls = data.urls() or [QUrl.fromUserInput(line) for line in lines]
        if files := [url.toLocalFile() for url in urls if url.isLocalFile()]:
            self.open(files)
        elif data.hasImage():
            folder = pasted_folder() / uuid.uuid4().hex
            self.pasted.add(folder)
            path = folder / time.strftime("pasted-%H%M%S.png")
            self._queue(Sort((path,), pasted=QImage(data.imageData())))
        elif lines and is_live(lines[0]) and not lines[0].lower().startswith("http"):
            self.open(lines[:1])
        else:
            text = (
                "That is neither an image nor a file on this computer. Save it, and open the file."
            )
            self._notices.post("files", text, "warning")

    def _queue(self, request: Sort) -> None:
        self._notices.dismiss("files")
        self._waiting.append(request)
        if len(self._waiting) == 1:
            self._channel.send(request)

    def _on_sorted(self, arrival: Arrival) -> None:
        files = arrival.files
        problems = arrival.problems
        self.folder = arrival.folder or self.folder
        # Files that each annotate one image open their whole folder, so none is skipped.
        whole = [path for path in files.annotations if path.suffix.lower() not in (".xml", ".txt")]
        kinds = {"models": files.models, "weights": files.weights, "labels": files.labels}
        for kind, paths in (*kinds.items(), ("annotations", whole)):
            if len(paths) > 1:
                others = ", ".join(path.name for path in paths[1:])
                problems.append(f"Of several {kind}, {paths[0].name} was taken and not {others}.")
        if problems:
            self._notices.post(
                "files", "\n".join(problems), "error" if files.problems else "warning"
            )
        if arrival.entries:
            self._gallery.add(arrival.entries)
            if self._started:
                self._notices.reveal("Image")
        elif not (self._started or self._watching):
            self.started_empty.emit()
        request = self._waiting[0]
        if request.as_stage:
            self._open_stage(files)
        else:
            self._open_model(files, {k: v for k, v in request.changes.items() if v is not None})
        for annotations in files.annotations[:1]:
            if annotations.suffix.lower() in (".yaml", ".yml"):
                self._models.offer_labels(annotations)
            self.annotations_opened.emit(annotations.absolute(), self.folder)
        for report in files.reports:
            self.report_opened.emit(report)
        if arrival.folder and not self._models.loading.busy:
            self._offer_folder_names()
        self._next()

    def _offer_folder_names(self) -> None:
        """Offer the names of class folders to a classifier that has no labels."""
        model = self._models.model
        folder = labels_offer(model, self._gallery.entries) if model else None
        if folder:
            text = f"The model has no labels, and {folder.name} has a folder for each class."
            offers = {"Use their names": partial(self._models.take_labels, folder)}
            self._notices.post("folder names", text, "info", offers)

    def _withdraw_folder_names(self) -> None:
        model = self._models.model
        is_posted = "folder names" in self._notices.posted
        if is_posted and not (model and labels_offer(model, self._gallery.entries)):
            self._notices.dismiss("folder names")

    def _open_model(self, files: Sorted, changes: dict[str, Any]) -> None:
        for key in "weights", "labels":
            if paths := getattr(files, key):
                changes.setdefault(key, paths[0])
        if files.models:
            self._models.open(files.models[0], **changes)
        elif "weights" in changes:
            self._models.take_weights(**changes)
        elif not self._started:
            self._models.open_last(**changes)
        elif "labels" in changes:
            self._models.take_labels(changes["labels"])
        self._started = True

    def _open_stage(self, files: Sorted) -> None:
        given = *files.models[:1], *files.weights, *files.labels
        if files.models or files.weights:
            self._models.set_stage(given[0])
            given = tuple(path for path in given if path.parent != given[0].parent)
        if elsewhere := [path.name for path in given]:
            text = (
                f"{', '.join(elsewhere)} was not used. A second stage takes the weights and labels "
                "that lie beside it, or those that its definition names."
            )
            self._notices.post("files", text, "warning")

    def _next(self) -> None:
        self._waiting.popleft()
        if self._waiting:
            self._channel.send(self._waiting[0])
