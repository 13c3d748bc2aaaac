"""Tune the open variant, store the result for its device, and tell the user what it gained."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject, Signal

from app.networks import NetworkCache
from app.state.notices import Notices
from app.state.variant.active import ActiveVariant
from app.state.variant.devices import Devices
from app.state.variant.models import Models
from app.worker import Request
from engine import Progress
from engine.devices import Device
from engine.runtime import USUAL_SECONDS, forget_tuning
from engine.variants import LoadedVariant

if TYPE_CHECKING:
    from engine.runtime import TuningResult


@dataclass(frozen=True)
class Tune(Request):
    loaded: LoadedVariant
    title = "Tuning"

    def run(self, networks: NetworkCache, progress: Progress) -> "TuningResult":
        from engine.runtime import tune_and_store

        try:
            return tune_and_store(networks.network(self.loaded, progress), USUAL_SECONDS, progress)
        finally:
            networks.release()  # The next build uses what was stored, even after a cancellation.


@dataclass(frozen=True)
class Forget(Request):
    device: Device

    def run(self, networks: NetworkCache, progress: Progress) -> bool:
        networks.release()
        return forget_tuning(self.device)


class Tuning(QObject):
    changed = Signal()

    def __init__(
        self, active: ActiveVariant, models: Models, devices: Devices, notices: Notices
    ) -> None:
        super().__init__(active)
        self.result: TuningResult | None = None
        """What the last tuning gained, until it is dismissed."""
        self._active = active
        self._devices = devices
        self._notices = notices
        self._loaded: LoadedVariant | None = None
        self.channel = active.channel()
        self._forgetting = active.channel()
        self._forgetting.answered.connect(self._on_forgotten)
        self.channel.answered.connect(self._on_tuned)
        self.channel.cancelled.connect(self._on_stopped)
        for changed in models.changed, devices.changed:
            changed.connect(self.dismiss)

    def tune(self) -> None:
        loaded = self._active.loaded
        if loaded and not self.channel.busy:
            self._loaded = loaded
            self.dismiss()
            self.channel.send(Tune(loaded))

    def dismiss(self) -> None:
        self._notices.dismiss("tuning")
        self.result = None
        self.changed.emit()

    def forget(self) -> None:
        """Go back to the default kernels on this device, for every model."""
        if device := self._devices.current:
            self.channel.cancel()
            self._forgetting.send(Forget(device))

    def _on_forgotten(self, stored: bool) -> None:
        self.dismiss()
        self._notices.say("Forgot this device's tuning" if stored else "Nothing was tuned")
        self._renew_variant()

    def _on_tuned(self, tuning: "TuningResult") -> None:
        self._loaded = None
        self.result = tuning
        self.changed.emit()
        self._notices.say("Tuning has finished")
        if tuning.problem:
            self._notices.post("tuning", tuning.problem, "warning")
        if tuning.changes:
            self._renew_variant()

    def _on_stopped(self) -> None:
        loaded = self._loaded
        self._loaded = None
        if loaded is self._active.loaded:
            text = "Tuning was stopped. What it found is kept."
            self._notices.post("tuning", text, "info", {"Go on": self.tune})
            self._renew_variant()

    def _renew_variant(self) -> None:
        """Build the variant again, because the stored tuning has changed."""
        self._active.rebuild()
