"""The one compiled network that the worker holds, and the value that says which it should be."""

from dataclasses import asdict, dataclass

import engine
from engine.devices import Device
from engine.model import Model
from engine.planning.plan import Options
from engine.progress import Progress
from engine.runtime.network import Network


@dataclass(frozen=True, eq=False)
class Target:
    """A model on a device. Every result belongs to exactly one target."""

    model: Model
    device: Device
    options: Options


class Bench:
    """Keeps the latest target's network between requests. Only a worker's thread touches it."""

    def __init__(self) -> None:
        self._network: Network | None = None
        self._built_from: tuple[object, ...] = ()

    def network(self, target: Target, progress: Progress) -> Network:
        """The target's network, at batch 1. New preprocessing or a new head builds nothing."""
        recipe = (target.model.graph, target.model.pins, target.device, target.options)
        if self._network is None or recipe != self._built_from:
            self.release()
            options = asdict(target.options)
            self._network = engine.compile(
                target.model, target.device, progress=progress, **options
            )
            self._built_from = recipe
        self._network.model = target.model
        return self._network

    def release(self) -> None:
        """Free the device's memory. The next call of `network` builds again."""
        network, self._network, self._built_from = self._network, None, ()
        if network:
            network.close()
