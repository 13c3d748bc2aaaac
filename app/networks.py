"""The compiled networks that a worker thread holds for the window."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Literal

from engine import Progress
from engine.runtime import Network
from engine.variants import LoadedVariant

Slot = Literal["open", "compared", "evaluated"]
"""What a network is held for: the open variant, one shown beside it, or one being scored."""


class NetworkCache:
    """Holds at most one network in each slot. Only a worker's thread may use it."""

    def __init__(self) -> None:
        self._held: dict[Slot, tuple[tuple[object, ...], Network]] = {}

    def network(self, loaded: LoadedVariant, progress: Progress, slot: Slot = "open") -> Network:
        """Return the variant's network for single images. Other preprocessing needs no new build.

        It is built without a persistent kernel, so that the first answer comes sooner. The quick
        profile adds that.
        """
        model = loaded.model
        options = replace(loaded.options, batch=1)
        identity = (model.graph, model.pins, model.stages[1:2], loaded.device, options)
        if slot not in self._held or self._held[slot][0] != identity:
            self.release(slot)
            self._held[slot] = identity, loaded.compile(progress, batch=1, brief=True)
        return self._held[slot][1].view(model)

    @contextmanager
    def at_own_batch(
        self, loaded: LoadedVariant, progress: Progress, slot: Slot = "open"
    ) -> Iterator[Network]:
        """Yield the network at the variant's batch size, which is the one to time."""
        if loaded.options.batch == 1:
            yield self.network(loaded, progress, slot)
        else:
            with loaded.compile(progress) as network:
                yield network

    def release(self, slot: Slot | None = None) -> None:
        """Free the device memory of one slot, or of all. The next use builds the network again."""
        for held in list(self._held):
            if slot in (None, held):
                self._held.pop(held)[1].close()
