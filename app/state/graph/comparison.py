"""The model that the open one is compared with, and how their layers differ."""

from dataclasses import dataclass
from pathlib import Path

from PySide6.QtCore import QObject, Signal

from app.networks import NetworkCache
from app.state.profile.profiles import Profiles
from app.state.variant.models import Models
from app.state.workers import Workers
from app.worker import Compute, Request
from engine import Progress
from engine.graph import Graph, Listing, ListingDiff, diff_listings, listing_of, show


@dataclass(frozen=True, eq=False)
class OtherModel:
    name: str
    listing: Listing


@dataclass(frozen=True)
class ReadOutline(Request):
    """Lists a model's layers. The model need not be one that can run."""

    path: Path
    title = "Reading the model"

    def run(self, networks: NetworkCache, progress: Progress) -> OtherModel:
        from engine.formats import Refusal, load_outline

        try:
            model, _ = load_outline(self.path, progress=progress)
        except Refusal as refusal:
            if not refusal.listing:
                raise
            return OtherModel(self.path.name, refusal.listing)
        return OtherModel(self.path.name, listing_of(model.graph))


class ModelComparison(QObject):
    """Lists the changes from `other` to the open model, but only while a view shows them."""

    changed = Signal()

    def __init__(self, models: Models, profiles: Profiles, workers: Workers) -> None:
        super().__init__(models)
        self.other: OtherModel | None = None
        self.diff: ListingDiff | None = None
        self._models = models
        self._profiles = profiles
        self._watched = False
        self._compared: tuple[OtherModel | None, Graph | None] = None, None
        self._measured: dict[object, OtherModel] = {}
        self._reading = workers.reporting(workers.files)
        self._reading.answered.connect(self.choose)
        self._comparing = workers.image_channel()
        self._comparing.answered.connect(self._on_compared)
        models.changed.connect(self._compare)

    @property
    def choices(self) -> list[OtherModel]:
        """The chosen model, and every other network that has been measured, the newest first."""
        current = self._profiles.current
        own = current and (current.profile.model.sha256, current.profile.model.input_shape)
        measured: dict[object, OtherModel] = {}
        for measurement in reversed(self._profiles.measurements):
            profile = measurement.profile
            key = profile.model.sha256, profile.model.input_shape
            if profile.network and key != own and key not in measured:
                kind = ", int8" if profile.quantised else ""
                name = f"{profile.model.name} ({show(profile.model.input_shape)}{kind})"
                measured[key] = self._measured.get(key) or OtherModel(name, profile.network)
        self._measured = measured
        return list(dict.fromkeys(filter(None, [self.other, *measured.values()])))

    def watch(self, watched: bool) -> None:
        self._watched = watched
        self._compare()

    def open(self, path: Path) -> None:
        self._reading.send(ReadOutline(path))

    def choose(self, other: OtherModel) -> None:
        self.other = other
        self._compare()

    def _compare(self) -> None:
        model = self._models.model
        other = self.other
        graph = model.graph if model and self._watched else None
        if other is self._compared[0] and graph is self._compared[1]:
            return
        self._compared = other, graph
        if other and graph:
            self._comparing.send(Compute(lambda: diff_listings(other.listing, listing_of(graph))))
        else:
            self._comparing.cancel()
            self._on_compared(None)

    def _on_compared(self, diff: ListingDiff | None) -> None:
        self.diff = diff
        self.changed.emit()
