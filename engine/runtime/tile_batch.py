"""A second build of a network at a larger batch, in which the tiles of an image run together."""

import logging
import threading
from collections.abc import Callable
from typing import Generic, Protocol, TypeVar

from engine.errors import DeviceError, KernelFault, ModelError

log = logging.getLogger(__name__)

TILE_BATCH = 4
"""A larger batch gains little at a detector's input size, and costs a small GPU its memory."""


class _Network(Protocol):
    @property
    def link_ms(self) -> float: ...

    def close(self) -> None: ...


N = TypeVar("N", bound=_Network)


class TileBatch(Generic[N]):
    """Builds the network when it is first needed, and keeps it until `close`."""

    def __init__(self, build: Callable[[], N]) -> None:
        self._build: Callable[[], N] | None = build
        self._network: N | None = None
        self._lock = threading.Lock()

    @property
    def link_ms(self) -> float:
        return self._network.link_ms if self._network else 0.0

    def network(self) -> N | None:
        """Return the network, or None if the batch does not suit the model or fit the device."""
        with self._lock:
            if self._build:
                try:
                    self._network = self._build()
                except KernelFault:
                    raise
                except (ModelError, DeviceError) as error:
                    log.info("The tiles run one at a time. %s", error)
                self._build = None
            return self._network

    def close(self) -> None:
        with self._lock:
            self._build = None
            if self._network:
                self._network.close()
