"""The variant that the window shows: the open model, built on the chosen device."""

from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

from PySide6.QtCore import QObject, Signal

from app.networks import NetworkCache
from app.state.notices import Notices
from app.state.settings import Settings
from app.state.variant.devices import Devices
from app.state.variant.models import Models
from app.state.variant.trust import Trust
from app.state.workers import Workers
from app.worker import Channel, Priority, Request
from engine import Progress
from engine.devices import Device, Lost
from engine.errors import Error, KernelFault
from engine.formats import model_suffixes
from engine.model import Model
from engine.planning import Options
from engine.variants import LoadedVariant, Variant

NO_MODEL = "No model", f"Pick an example, or drop a {model_suffixes()} file."


@dataclass(frozen=True)
class Build(Request):
    loaded: LoadedVariant
    title = "Building kernels"
    priority = Priority.SETUP

    def run(self, networks: NetworkCache, progress: Progress) -> LoadedVariant:
        networks.network(self.loaded, progress)
        return self.loaded


class ActiveVariant(QObject):
    """Builds the open model on the chosen device whenever either of them changes.

    `loaded` is None until the network is built, and is a new object after every change.
    """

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
        self.loaded: LoadedVariant | None = None
        self.options = Options()
        """How the next build compiles the model. They stay when another model is opened."""
        self._workers = workers
        self._models = models
        self._devices = devices
        self._trust = trust
        self._notices = notices
        self._settings = settings
        self._flags: dict[str, Any] = {}
        self._applied_run_table: object = None
        self._build_failed = False
        self._channels: list[Channel] = []
        self._building = Channel(workers.opencl)
        for channel in self._building, models.loading, devices.searching:
            channel.busy_changed.connect(self.obstacle_changed)
        self._building.answered.connect(self._set)
        self._building.failed.connect(self._on_build_failure)
        models.about_to_open.connect(self._take_options)
        for signal in devices.changed, models.changed, trust.granted:
            signal.connect(self.rebuild)

    @property
    def variant(self) -> Variant | None:
        return self.loaded.variant if self.loaded else None

    @property
    def obstacle(self) -> tuple[str, str]:
        """A title that says why no variant is built, and a sentence on what would help."""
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
        """Whether a build was cancelled or has failed."""
        is_ready = self._models.model and self._devices.current
        return bool(is_ready and not self.loaded and not self._building.busy)

    def is_at(self, variant: Variant | None) -> bool:
        """Return whether this is the variant that the window shows."""
        return bool(variant and self.variant and variant.key == self.variant.key)

    def channel(self, quiet: bool = False) -> Channel:
        """Return a channel to the OpenCL thread that is cancelled when the variant changes.

        Its failures are posted as notices, unless it is `quiet`.
        """
        opencl = self._workers.opencl
        channel = Channel(opencl) if quiet else self._workers.reporting(opencl, "run")
        channel.failed.connect(self._check_fault)
        self._channels.append(channel)
        return channel

    def start_with(self, options: Options, flags: dict[str, Any]) -> None:
        """Set the first options. `flags` override them and the first model's `[run]` table."""
        self.options = replace(options, **flags)
        self._flags = flags

    def configure(self, **fields: Any) -> None:
        """Change some fields of `options`, and build the model again."""
        self._flags = {}
        self._set_options(replace(self.options, **fields))
        self.rebuild()

    def use(self, variant: Variant) -> None:
        """Open another variant. The user's thresholds stay if it is of the same model."""
        if not self._devices.find(variant.device):
            return
        present = self._models.variant
        if present and present.source == variant.source:
            variant = replace(variant, selection=present.selection)
        self._models.open_exactly(variant)

    def rebuild(self) -> None:
        model = self._models.model
        device = self._devices.current
        self._build_failed = False
        self._notices.dismiss("run")
        if model and not self._trust.admits(model):
            self._building.cancel()
        elif model and device:
            self._building.send(Build(self._wanted(model, device)))
        self._set(None)

    def reconnect(self) -> None:
        """Build on a lost device again. What is on screen stays until the device answers."""
        if self.loaded:
            self._notices.dismiss("run")
            self._building.send(Build(self.loaded))
        else:
            self.rebuild()

    def _wanted(self, model: Model, device: Device) -> LoadedVariant:
        """Combine the open model with the options and the device."""
        assert self._models.variant
        variant = self._models.variant.with_options(**asdict(self.options)).on_device(device.key)
        if variant.pins != model.pins:  # Tuning chose them for other options or another device.
            model = replace(model, pins=variant.pins or {})
        return LoadedVariant(variant, model, device)

    def _take_options(self, variant: Variant, model: Model, is_whole: bool) -> None:
        """Take the options of a whole variant that is being opened, or of a `[run]` table."""
        run_table = variant.source, model.run
        if is_whole:
            self._set_options(variant.options)
            device = self._devices.find(variant.device)
            if device:
                self._devices.choose(device)
        elif run_table != self._applied_run_table:  # Reloading must not undo the user's choice.
            stated = {key: value for key, value in asdict(model.run).items() if value}
            self.options = replace(self.options, **(stated | self._flags))
        self._applied_run_table = run_table
        self._flags = {}

    def _set_options(self, options: Options) -> None:
        self.options = options
        self._settings.set("precision", options.precision)

    def _set(self, loaded: LoadedVariant | None) -> None:
        self.loaded = loaded
        for channel in self._channels:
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
        """React to a lost device, or to a custom kernel that has crashed."""
        if isinstance(error, Lost):
            self._notices.post("run", str(error), "error", {"Reconnect": self.reconnect})
        if isinstance(error, KernelFault) and self._models.model:
            self._trust.withdraw(self._models.model)
            self._set(None)
