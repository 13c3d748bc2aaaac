"""The compiled networks that the worker holds, and the value that says which they should be."""

from dataclasses import asdict, dataclass, replace

import engine
from engine import Progress
from engine.devices import Device
from engine.model import Model, Selection
from engine.planning import Options
from engine.runtime import Network


@dataclass(frozen=True, eq=False)
class Variant:
    """A model on a device. Every result belongs to exactly one variant."""

    model: Model
    device: Device
    options: Options
    beside: bool = False
    """Whether it is the one that the active variant is compared with."""

    def selecting(self, selection: Selection) -> "Variant":
        return replace(self, model=replace(self.model, selection=selection))


class NetworkCache:
    """Keeps the latest variant's network, and one beside it. Only a worker's thread touches it."""

    def __init__(self) -> None:
        self._held: dict[bool, tuple[tuple[object, ...], Network]] = {}

    def network(self, variant: Variant, progress: Progress) -> Network:
        """The variant's network, at batch 1. New preprocessing or a new head builds nothing.

        The first answer comes before its launches are joined, which its quick profile does.
        """
        model, place = variant.model, variant.beside
        recipe = (model.graph, model.pins, variant.device, variant.options)
        if place not in self._held or self._held[place][0] != recipe:
            self.release(only_beside=place)
            options = asdict(variant.options)
            built = engine.compile(model, variant.device, brief=True, progress=progress, **options)
            self._held[place] = recipe, built
        return self._held[place][1].view(model)

    def release(self, only_beside: bool = False) -> None:
        """Free the device's memory. The next call of `network` builds again."""
        for place in [place for place in self._held if place or not only_beside]:
            self._held.pop(place)[1].close()
