"""Load a variant other than the open one, without changing what the window shows."""

from dataclasses import dataclass

from PySide6.QtCore import QObject, Signal

from app.networks import NetworkCache
from app.state.variant.devices import Devices
from app.state.variant.trust import Trust
from app.state.workers import Workers
from app.worker import Channel, Request
from engine import Progress
from engine.errors import Error, ModelError
from engine.model import Model
from engine.variants import LoadedVariant, Variant


@dataclass(frozen=True)
class Reopen(Request):
    variant: Variant
    title = "Opening the other variant"

    def run(self, networks: NetworkCache, progress: Progress) -> tuple[Variant, Model]:
        as_read, model = self.variant.load(progress, lenient=True)
        if as_read.stamp != self.variant.stamp:
            raise ModelError(f"The files of {model.name} have changed since it was measured.")
        return self.variant, model


class VariantOpener(QObject):
    """Loads one variant at a time. It refuses custom kernels that the user has not allowed."""

    opened = Signal(object)
    """Emitted with the `LoadedVariant`."""
    failed = Signal(object)
    cancelled = Signal()

    def __init__(self, workers: Workers, devices: Devices, trust: Trust) -> None:
        super().__init__(workers)
        self._devices = devices
        self._trust = trust
        self._channel = Channel(workers.files)
        self._channel.answered.connect(self._on_read)
        self._channel.failed.connect(self.failed)
        self._channel.cancelled.connect(self.cancelled)

    def open(self, variant: Variant) -> None:
        self._channel.send(Reopen(variant))

    def cancel(self) -> None:
        self._channel.cancel()

    def _on_read(self, answer: tuple[Variant, Model]) -> None:
        variant, model = answer
        device = self._devices.find(variant.device)
        if not self._trust.knows(model):
            self.failed.emit(Error(f"{model.name} has code of its own. Open it, and allow it."))
        elif not device:
            self.failed.emit(Error("Its device is not available."))
        else:
            self.opened.emit(LoadedVariant(variant, model, device))
