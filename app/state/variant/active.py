"""The variant that the window shows: the open model, built on the chosen device."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from PySide6.QtCore import QObject, Signal

from app.networks import NetworkCache, Variant
from app.state.notices import Notices
from app.state.settings import Settings
from app.state.variant.devices import Devices
from app.state.variant.models import Models
from app.state.variant.recipe import RESULTS
from app.state.variant.setup import Setup
from app.state.variant.trust import Trust
from app.state.workers import Workers
from app.worker import Channel, Priority, Request
from engine import Progress
from engine.devices import Lost
from engine.errors import Error, KernelFault
from engine.formats import model_suffixes
from engine.model import Model
from engine.planning import Options

NO_MODEL = "No model", f"Pick an example, or drop a {model_suffixes()} file."


@dataclass(frozen=True)
class Build(Request):
    variant: Variant
    title = "Building kernels"
    priority = Priority.SETUP

    def run(self, networks: NetworkCache, progress: Progress) -> Variant:
        networks.network(self.variant, progress)
        return self.variant


class ActiveVariant(QObject):
    """`variant` is None until its network is built, and is a new object after every change."""

    changed = Signal()
    obstacle_changed = Signal()

    def __init__(
        self,
        workers: Workers,
        models: Models,
        devices: Devices,
        trust: Trust,
        notices: Notices,
        settings: Settings,
    ) -> None:
        super().__init__(workers)
        self.variant: Variant | None = None
        self.setup: Setup | None = None
        """Of `variant`."""
        self.options = Options()
        self._workers, self._models, self._devices = workers, models, devices
        self._trust, self._notices, self._settings = trust, notices, settings
        self._build_failed = False
        self._bound: list[Channel] = []
        self._building = Channel(workers.opencl)
        for channel in self._building, models.loading, devices.searching:
            channel.busy_changed.connect(self.obstacle_changed)
        self._building.answered.connect(self._set)
        self._building.failed.connect(self._on_build_failure)
        for signal in devices.changed, models.changed, trust.granted:
            signal.connect(self.rebuild)

    @property
    def obstacle(self) -> tuple[str, str]:
        """Why there is no variant, and what would help."""
        if not self._models.model:
            return ("Opening the model…", "") if self._models.loading.busy else NO_MODEL
        if self._devices.searching.busy:
            return "Looking for OpenCL devices…", ""
        if not self._devices.current:
            return "No device", "Pick one in the toolbar. If none works, the doctor says why."
        if self._trust.waiting:
            return "Waiting for your answer", "The model has OpenCL code of its own."
        if self._building.busy:
            return "Building kernels…", "They are cached, so the next time is quicker."
        if self._build_failed:
            return "The model was not built", "Pick another device or precision, or run it again."
        return "The build was cancelled", "Run again (F5) goes on from where it stopped."

    @property
    def stalled(self) -> bool:
        """Whether a build was cancelled or failed."""
        ready = self._models.model and self._devices.current
        return bool(ready and not self.variant and not self._building.busy)

    def is_at(self, setup: Setup | None) -> bool:
        return bool(setup and self.setup and setup.key == self.setup.key)

    def channel(self, quiet: bool = False) -> Channel:
        """A line to the OpenCL thread. It is cancelled when the variant changes.

        Its failures are posted, unless it is `quiet`.
        """
        opencl = self._workers.opencl
        self._bound.append(
            channel := Channel(opencl) if quiet else self._workers.reporting(opencl, "run")
        )
        channel.failed.connect(self._check_fault)
        return channel

    def configure(self, **options: Any) -> None:
        """Change fields of `Options`."""
        self.options = replace(self.options, **options)
        self._settings.set("precision", self.options.precision)
        self.rebuild()

    def use(self, setup: Setup) -> None:
        """Go back to an earlier variant."""
        if not (device := self._devices.find(setup.device)):
            return

        def prepare(model: Model) -> Model:
            self.options = setup.options
            self._settings.set("precision", setup.options.precision)
            self._devices.choose(device)
            return replace(model, pins=setup.pins)

        recipe, now = setup.recipe, self._models.recipe
        if now and now.source == recipe.source:  # The threshold is no part of a variant.
            recipe = recipe.without(RESULTS).plus(**{RESULTS: now.changes.get(RESULTS)})
        self._models.open_exactly(recipe, prepare)

    def rebuild(self) -> None:
        model, device, self._build_failed = self._models.model, self._devices.current, False
        self._notices.dismiss("run")
        if model and not self._trust.admits(model):
            self._building.cancel()
        elif model and device:
            self._building.send(Build(Variant(model, device, self.options)))
        self._set(None)

    def reconnect(self) -> None:
        """What is on show stays until the device answers again."""
        if self.variant:
            self._notices.dismiss("run")
            self._building.send(Build(self.variant))
        else:
            self.rebuild()

    def _set(self, variant: Variant | None) -> None:
        self.variant, self.setup = variant, None
        if variant and (recipe := self._models.recipe):
            pins, device = dict(variant.model.pins), variant.device.key
            self.setup = Setup(recipe, pins, device, variant.options, self._models.stamp)
        for channel in self._bound:
            channel.cancel()
        self.changed.emit()
        self.obstacle_changed.emit()

    def _on_build_failure(self, error: Error) -> None:
        self._build_failed = True
        offers = {"Show the log": partial(self._notices.reveal, "Log")}
        self._notices.post("run", str(error), "error", offers)
        self._check_fault(error)
        self.obstacle_changed.emit()

    def _check_fault(self, error: Error) -> None:
        if isinstance(error, Lost):
            self._notices.post("run", str(error), "error", {"Reconnect": self.reconnect})
        if isinstance(error, KernelFault) and self._models.model:
            self._trust.withdraw(self._models.model)
            self._set(None)
