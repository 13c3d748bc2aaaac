"""The feature map of one source layer for the image on screen."""

from dataclasses import dataclass

from PySide6.QtCore import QObject, Signal

import engine
from app.networks import NetworkCache
from app.state.predict.viewer import Viewer
from app.state.profile.profiles import Profiles
from app.state.variant.active import ActiveVariant
from app.worker import Request
from engine import Progress
from engine.checking import FeatureMap, Mosaic
from engine.errors import Error
from engine.variants import LoadedVariant
from engine.vision import Sample


@dataclass(frozen=True, eq=False)
class Fetch(Request):
    loaded: LoadedVariant
    layer: str
    sample: Sample
    aspect: float
    title = "Reading a feature map"

    def run(self, networks: NetworkCache, progress: Progress) -> tuple[FeatureMap, Mosaic]:
        network = networks.network(self.loaded, progress)
        found = engine.feature_map(network, self.layer, self.sample, progress=progress)
        return found, found.mosaic(self.aspect)


class Features(QObject):
    """Follows the selected step, and works only while someone is `watching`."""

    changed = Signal()

    def __init__(self, active: ActiveVariant, viewer: Viewer, profiles: Profiles) -> None:
        super().__init__(active)
        self._active = active
        self._viewer = viewer
        self._profiles = profiles
        self.layer = ""
        self.found: tuple[FeatureMap, Mosaic] | None = None
        self.failure = ""
        self.watching = False
        self.aspect = 1.0
        """The aspect ratio of the area in which the grid of channels is drawn."""
        self.channel = self._active.channel()
        self.channel.answered.connect(self._settle)
        self.channel.failed.connect(lambda error: self._settle(None, error))
        self.channel.cancelled.connect(self.changed)
        self._active.obstacle_changed.connect(self.changed)
        self._viewer.answered.connect(self.fetch)
        self._profiles.step_selected.connect(self._follow_step)

    @property
    def layers(self) -> list[str]:
        loaded = self._active.loaded
        return [node.name for node in loaded.model.graph.nodes] if loaded else []

    def watch(self, watching: bool) -> None:
        self.watching = watching
        if watching and not self.found:
            self.fetch()

    def choose(self, layer: str) -> None:
        """Show a layer, and select the step that computes it."""
        self.layer = layer
        steps = self._profiles.shown.profile.layers if self._profiles.shown else ()
        self._profiles.select(next((s.name for s in steps if layer in s.source_layers), None))
        self.fetch()

    def fetch(self) -> None:
        """Read the chosen layer's tensor for the input on screen."""
        loaded = self._active.loaded
        sample = self._viewer.sample
        layers = self.layers
        if self.watching and loaded and layers and sample and not self._viewer.playing:
            if self.layer not in layers:
                # A step's own output is read without building anything.
                steps = self._profiles.current.profile.layers if self._profiles.current else ()
                last = (step.source_layers[-1] for step in steps if step.source_layers)
                self.layer = next((name for name in last if name in layers), layers[0])
            self.channel.send(Fetch(loaded, self.layer, sample, self.aspect))
        else:
            self.channel.cancel()
        if self.watching or self.found:
            self._settle(None)

    def _follow_step(self) -> None:
        shown = self._profiles.shown
        step = self._profiles.step
        covered = shown.profile.layers[step].source_layers if shown and step is not None else ()
        if covered and self.layer not in covered and covered[-1] in self.layers:
            self.layer = covered[-1]
            self.fetch()

    def _settle(self, found: tuple[FeatureMap, Mosaic] | None, error: Error | None = None) -> None:
        self.found = found
        self.failure = str(error or "")
        self.changed.emit()
