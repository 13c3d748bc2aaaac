"""The one compiled network that the worker holds, and the value that says which it should be."""

from dataclasses import asdict, dataclass

import engine
from engine import Progress
from engine.devices import Device
from engine.model import Model
from engine.planning import Options
from engine.runtime import Network


@dataclass(frozen=True, eq=False)
class Variant:
    """A model on a device. Every result belongs to exactly one variant."""

    model: Model
    device: Device
    options: Options


class NetworkCache:
    """Keeps the latest variant's network between requests. Only a worker's thread touches it."""

    def __init__(self) -> None:
        self._network: Network | None = None
        self._built_from: tuple[object, ...] = ()

    def network(self, variant: Variant, progress: Progress) -> Network:
        """The variant's network, at batch 1. New preprocessing or a new head builds nothing."""
        recipe = (variant.model.graph, variant.model.pins, variant.device, variant.options)
        if self._network is None or recipe != self._built_from:
            self.release()
            options = asdict(variant.options)
            self._network = engine.compile(
                variant.model, variant.device, progress=progress, **options
            )
            self._built_from = recipe
        self._network.model = variant.model
        return self._network

    def release(self) -> None:
        """Free the device's memory. The next call of `network` builds again."""
        network, self._network, self._built_from = self._network, None, ()
        if network:
            network.close()
