"""Tuning the current variant, and telling the user what it won."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject

from app.networks import NetworkCache, Variant
from app.state.notices import Level, Notices
from app.state.variant.active import ActiveVariant
from app.state.variant.devices import Devices
from app.state.variant.models import Models
from app.worker import Request
from engine import Progress
from engine.devices import Device
from engine.runtime import USUAL_SECONDS, forget_tuning

if TYPE_CHECKING:
    from engine.runtime import TuningResult


@dataclass(frozen=True)
class Tune(Request):
    variant: Variant
    title = "Tuning"

    def run(self, networks: NetworkCache, progress: Progress) -> "TuningResult":
        from engine.runtime import tune_and_store

        try:
            return tune_and_store(networks.network(self.variant, progress), USUAL_SECONDS, progress)
        finally:
            networks.release()  # The next build uses what was stored, even after a cancellation.


@dataclass(frozen=True)
class Forget(Request):
    device: Device

    def run(self, networks: NetworkCache, progress: Progress) -> bool:
        networks.release()
        return forget_tuning(self.device)


class Tuning(QObject):
    def __init__(
        self, active: ActiveVariant, models: Models, devices: Devices, notices: Notices
    ) -> None:
        super().__init__(active)
        self._active, self._models = active, models
        self._devices, self._notices = devices, notices
        self._variant: Variant | None = None
        self.channel = active.channel()
        self._forgetting = active.channel()
        self._forgetting.answered.connect(self._on_forgotten)
        self.channel.answered.connect(self._on_tuned)
        self.channel.cancelled.connect(self._on_stopped)
        for changed in models.changed, devices.changed:
            changed.connect(partial(notices.dismiss, "tuning"))

    def tune(self) -> None:
        if (variant := self._active.variant) and not self.channel.busy:
            self._variant = variant
            self._notices.dismiss("tuning")
            self.channel.send(Tune(variant))

    def forget(self) -> None:
        """Go back to the default kernels on this device, for every model."""
        if device := self._devices.current:
            self.channel.cancel()
            self._forgetting.send(Forget(device))

    def _on_forgotten(self, stored: bool) -> None:
        self._notices.dismiss("tuning")
        self._notices.say("Forgot this device's tuning" if stored else "Nothing was tuned")
        self._renew_variant()

    def _on_tuned(self, tuning: "TuningResult") -> None:
        variant, self._variant = self._variant, None
        offers: dict[str, Callable[[], object]] = (
            {"Compare": partial(self._notices.reveal, "Runs")} if tuning.changes else {}
        )
        assert variant
        said = " ".join(tuning.sentences(variant.model))
        text = f"Tuning {variant.model.name} on {variant.device.name}: {said}"
        if tuning.remaining:
            offers["Tune more"] = self.tune
        level: Level = "warning" if tuning.problem else "info"
        self._notices.post("tuning", f"{text} {tuning.problem or ''}".strip(), level, offers)
        if tuning.changes:
            self._renew_variant()

    def _on_stopped(self) -> None:
        variant, self._variant = self._variant, None
        if variant is self._active.variant:
            text = "Tuning was stopped. What it found is kept."
            self._notices.post("tuning", text, "info", {"Go on": self.tune})
            self._renew_variant()

    def _renew_variant(self) -> None:
        """Build the variant again, because the stored tuning has changed."""
        self._active.rebuild()
