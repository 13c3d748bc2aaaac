"""Keep the measurements and the open images in the settings folder between starts."""

import json
import logging
import shutil
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import get_args

from PySide6.QtCore import QObject, QTimer

from app.state.inputs.gallery import Entry, Gallery, entries_of
from app.state.inputs.intake import Intake, pasted_folder
from app.state.notices import Notices
from app.state.profile.profiles import Profiles
from app.state.workers import Workers
from app.worker import Chore
from engine import settings_folder, store_json
from engine.errors import Error
from engine.variants import Measurement, MeasurementStore, read_measurement
from engine.vision import Kind, Source

log = logging.getLogger(__name__)

FORMAT = 1
SAVE_AFTER_MS = 1000
_DAMAGE = (Error, OSError, ValueError, LookupError, TypeError)


class History(QObject):
    """Saves changes shortly after they are made, and restores them at the next start.

    Files are read and written on the device's thread, since work beside it would slow a profile.
    """

    def __init__(
        self,
        store: MeasurementStore,
        profiles: Profiles,
        gallery: Gallery,
        intake: Intake,
        workers: Workers,
        notices: Notices,
    ) -> None:
        super().__init__(profiles)
        self._profiles = profiles
        self._gallery = gallery
        self._intake = intake
        self._workers = workers
        self._notices = notices
        self._store = store
        self._images = settings_folder() / "images.json"
        self._had_images = False
        self._images_changed = False
        self._unfinished: list[Callable[[], None]] = []
        self._soon = QTimer(self, singleShot=True, interval=SAVE_AFTER_MS)
        self._soon.timeout.connect(self._save)
        profiles.changed.connect(self._soon.start)
        for signal in gallery.changed, gallery.current_changed:
            signal.connect(self._on_images)
        intake.started_empty.connect(self._restore_images)

    def restore_measurements(self) -> None:
        for file in reversed(self._store.stored_files()):
            request = Chore(partial(read_measurement, file))
            self._workers.in_background(request, self._on_measurement, self._warn, on_device=True)

    def close(self) -> None:
        """Write what is still unsaved. Call it when the workers have stopped."""
        self._save()
        for write in self._unfinished:
            try:
                write()
            except (Error, OSError) as error:
                log.warning("The window's work was not saved: %s", error)
        in_use = {source.path.parent for source in self._gallery.entries}
        for folder in self._intake.pasted - in_use:
            shutil.rmtree(folder, ignore_errors=True)

    def _restore_images(self) -> None:
        if self._images.exists():
            request = Chore(partial(_read_images, self._images))
            self._workers.in_background(request, self._on_restored, self._warn)

    def _on_measurement(self, measurement: Measurement) -> None:
        self._profiles.restore([measurement])

    def _on_restored(self, found: tuple[dict[Source, Entry], Entry | None, set[Path]]) -> None:
        entries, current, pasted = found
        if entries and self._gallery.only_samples and not self._had_images:
            self._gallery.add(entries)
            self._gallery.choose(current or self._gallery.current)
            self._intake.pasted |= pasted

    def _on_images(self) -> None:
        self._had_images |= not self._gallery.only_samples
        if self._had_images:
            self._images_changed = True
            self._soon.start()

    def _save(self) -> None:
        self._soon.stop()
        for write in self._store.pending_writes():
            self._later(write)
        if self._images_changed:
            self._images_changed = False
            gallery = self._gallery
            entries = [] if gallery.only_samples else list(gallery.entries.values())
            self._later(partial(_write_images, self._images, entries, gallery.current))

    def _later(self, write: Callable[[], None]) -> None:
        def settle(outcome: object) -> None:
            self._unfinished.remove(write)
            if isinstance(outcome, Error):
                self._warn(outcome)

        self._unfinished.append(write)
        self._workers.in_background(Chore(write), settle, settle, on_device=True)

    def _warn(self, error: Error) -> None:
        self._notices.post("history", f"Some work is not remembered. {error}", "warning")


def _write_images(path: Path, entries: list[Entry], current: Entry | None) -> None:
    sources = (entry.source for entry in entries)
    files = [[str(s.path), s.kind, s.origin and str(s.origin)] for s in sources]
    index = entries.index(current) if current in entries else None
    store_json(path, {"format": FORMAT, "current": index, "files": files})


def _read_images(path: Path) -> tuple[dict[Source, Entry], Entry | None, set[Path]]:
    """Return the stored images, the one that was on screen, and the folders of pasted ones."""
    try:
        stored = json.loads(path.read_bytes())
        entries = entries_of(
            Source(Path(name), kind, origin=Path(origin) if origin else None)
            for name, kind, origin in stored["files"]
            if kind in get_args(Kind) and kind != "live"
        )
    except _DAMAGE as error:
        raise Error(f"{path} cannot be read ({error}).") from None
    current = None
    with suppress(LookupError, TypeError):
        current = list(entries.values())[stored["current"]]
    root = pasted_folder()
    folders = {source.path.parent for source in entries}
    return entries, current, {f for f in folders if f.parent == root and f.name.isalnum()}
