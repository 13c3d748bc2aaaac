"""Run the search for the open variant, and put what it measures into the window's store."""

import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Literal

from PySide6.QtCore import QObject, Qt, QTimer, Signal

from app.networks import NetworkCache
from app.state.accuracy.evaluating import Evaluating
from app.state.inputs.gallery import Gallery
from app.state.inputs.intake import Intake
from app.state.notices import Notices
from app.state.profile.profiles import Profiles
from app.state.settings import Settings
from app.state.variant.active import ActiveVariant
from app.state.variant.models import DEMO
from app.worker import Request
from engine import Progress
from engine.errors import InputError
from engine.examples import EXAMPLE_SET, EXAMPLE_SET_IMAGES
from engine.variants import (
    Goal,
    LoadedVariant,
    Measurement,
    Optimization,
    check_searchable,
    read_images,
    search,
)
from engine.vision import Dataset, Source
from engine.wording import counted

DataKind = Literal["dataset", "folder", "example", "images"]
"""A search runs on the open data set, the last folder, the generated set, or the open images."""
FIRST_GOAL = Goal(speed_up=2.0, max_drop=0.02)
"""The goal that the window proposes until the user sets one."""
EXAMPLE_GOAL = Goal(max_drop=0.02)
"""It takes the place of `FIRST_GOAL` for `shapes`, which few devices can make twice as fast."""
_PAINT_MS = 40
"""The window has painted a change this long after it was made."""
_MAX_DRAWING_S = 1.0
"""A search waits at most this long for the window, which may be closing."""


@dataclass(frozen=True)
class Search(Request):
    original: LoadedVariant
    data: Dataset | Path | tuple[Source, ...]
    goal: Goal
    seconds: float | None
    on_update: Callable[[Optimization], None]
    title = "Optimizing"

    def run(self, networks: NetworkCache, progress: Progress) -> Optimization:
        check_searchable(self.original, self.seconds)
        images = read_images(self.original.model, self.data, (), progress)
        return search(self.original, images, self.goal, self.seconds, progress, self.on_update)


class Optimizer(QObject):
    """Holds the goal, and the result of the last search, which grows while that runs.

    A search has the device to itself, since other work would disturb its timings.
    """

    changed = Signal()
    _updated = Signal(int, object)

    def __init__(
        self,
        active: ActiveVariant,
        profiles: Profiles,
        evaluating: Evaluating,
        gallery: Gallery,
        intake: Intake,
        notices: Notices,
        settings: Settings,
    ) -> None:
        super().__init__(active)
        self.seconds: float | None = None
        self.result: Optimization | None = None
        self.original: LoadedVariant | None = None
        """The variant from which `result`'s search started."""
        self._active = active
        self._profiles = profiles
        self._evaluating = evaluating
        self._gallery = gallery
        self._intake = intake
        self._notices = notices
        self._settings = settings
        self._chosen_goal = _stored_goal(settings)
        self._chosen_data: DataKind | None = None
        self._search_number = 0
        self._copied: dict[str, Measurement] = {}
        """The search's measurements as they were last copied into the window's store, by id."""
        # One event serves every result. If one that a timer is connected to were destroyed on the
        # search's thread, PySide would crash.
        self._drawn = threading.Event()
        self._painting = QTimer(self, singleShot=True, interval=_PAINT_MS)
        self._painting.timeout.connect(self._on_painted)
        self._channel = active.channel()
        self._channel.answered.connect(self._take)
        self._channel.busy_changed.connect(self.changed)
        self._updated.connect(self._on_update, Qt.ConnectionType.QueuedConnection)
        for signal in active.changed, evaluating.changed, gallery.changed:
            signal.connect(self.changed)

    @property
    def running(self) -> bool:
        return self._channel.busy

    @property
    def goal(self) -> Goal:
        kind = self.data_kind
        is_example = kind == "example" or (kind == "dataset" and self._evaluating.has_example_set)
        return self._chosen_goal or (EXAMPLE_GOAL if is_example else FIRST_GOAL)

    @property
    def data_choices(self) -> dict[DataKind, str]:
        """A description of each kind of data that is at hand, with the most useful first."""
        choices: dict[DataKind, str] = {}
        dataset = self._evaluating.dataset
        if dataset:
            choices["dataset"] = f"{dataset.name}: {counted(len(dataset.items), 'labelled image')}"
        if self._intake.folder:
            choices["folder"] = f"{self._intake.folder.name}, with its labels if it has any"
        if not dataset and self._active.variant and self._active.variant.source == DEMO:
            choices["example"] = f"{EXAMPLE_SET}: {EXAMPLE_SET_IMAGES} generated, labelled images"
        if self._open_images():
            choices["images"] = f"{counted(len(self._open_images()), 'open file')}, without labels"
        return choices

    @property
    def data_kind(self) -> DataKind | None:
        choices = self.data_choices
        return self._chosen_data if self._chosen_data in choices else next(iter(choices), None)

    def choose_data(self, kind: DataKind) -> None:
        self._chosen_data = kind
        self.changed.emit()

    def open_dataset(self, path: Path) -> None:
        self._chosen_data = "dataset"
        self._evaluating.read(path)

    def set_goal(self, goal: Goal) -> None:
        self._chosen_goal = goal
        self._settings.set("goal", asdict(goal))

    def start(self) -> None:
        """Search from the open variant. Whatever an earlier search has measured is reused."""
        loaded = self._active.loaded
        data = self._data()
        if self.running or not (loaded and data):
            return
        self._evaluating.cancel()
        self._profiles.quick.cancel()
        self._notices.dismiss("run")
        self.original = loaded
        self.result = None
        self._copied = {}
        self._search_number += 1
        on_update = partial(self._publish, self._search_number)
        self._channel.send(Search(loaded, data, self.goal, self.seconds, on_update))
        self._notices.reveal("Variants")

    def cancel(self) -> None:
        self._channel.cancel()

    def _data(self) -> Dataset | Path | tuple[Source, ...] | None:
        if self.data_kind == "dataset":
            return self._evaluating.dataset
        if self.data_kind == "example":
            return Path(EXAMPLE_SET)
        return self._intake.folder if self.data_kind == "folder" else self._open_images()

    def _open_images(self) -> tuple[Source, ...]:
        return tuple(each for each in self._gallery.entries if each.kind in ("picture", "video"))

    def _publish(self, search_number: int, result: Optimization) -> None:
        """Hand a result over from the search's thread, and wait until it is on the screen.

        The search's next step is to load and plan a variant, in pure Python. A redraw at the same
        time would stall, since each of its thousands of calls into Python must wait for the GIL.
        """
        self._drawn.clear()
        self._updated.emit(search_number, result)
        self._drawn.wait(_MAX_DRAWING_S)

    def _on_update(self, search_number: int, result: Optimization) -> None:
        if search_number == self._search_number:
            self._take(result)
        self._painting.start()

    def _on_painted(self) -> None:
        self._drawn.set()

    def _take(self, result: Optimization) -> None:
        self.result = result
        measurements = [row.measurement for row in result.measured]
        new = [each for each in measurements if self._copied.get(each.id) is not each]
        self._copied = {each.id: each for each in measurements}
        self._profiles.put(new)
        self.changed.emit()


def _stored_goal(settings: Settings) -> Goal | None:
    stored: dict[str, float | None] = settings.get("goal", {})
    with suppress(TypeError, InputError):
        return Goal(**stored) if stored else None
    return None
