"""Networks that are built when they are first needed, and closed with the network that owns them.

A network's batch is fixed, so tiles and a next stage's crops need builds at other batch sizes.
"""

import logging
import threading
from collections.abc import Callable
from typing import Generic, Protocol, TypeVar

from engine.errors import DeviceError, KernelFault, ModelError
from engine.model import Model
from engine.progress import Progress, silent

log = logging.getLogger(__name__)


class _Network(Protocol):
    @property
    def link_ms(self) -> float: ...

    def close(self) -> None: ...


N = TypeVar("N", bound=_Network)


class LaterBuilds(Generic[N]):
    def __init__(self, build: Callable[[Model, int, Progress], N]) -> None:
        """`build` compiles a model at a batch."""
        self._build = build
        self._networks: dict[tuple[Model, int], N] = {}
        self._unsuited: set[tuple[Model, int]] = set()
        self._is_closed = False
        self._lock = threading.RLock()

    @property
    def link_ms(self) -> float:
        """The time that all runs so far have spent on the way to an agent and back."""
        return sum(network.link_ms for network in list(self._networks.values()))

    def network(self, model: Model, batch: int, progress: Progress = silent) -> N:
        with self._lock:
            if (model, batch) not in self._networks:
                if self._is_closed:
                    raise DeviceError(f"The network of {model.name} is closed.")
                self._networks[model, batch] = self._build(model, batch, progress)
            return self._networks[model, batch]

    def batched(self, model: Model, batch: int) -> N | None:
        """Return the network, or None if the model or the device cannot run that batch size."""
        with self._lock:
            if (model, batch) in self._unsuited:
                return None
            try:
                return self.network(model, batch)
            except KernelFault:
                raise
            except (ModelError, DeviceError) as error:
                log.info("%s does not run in batches of %d. %s", model.name, batch, error)
                self._unsuited.add((model, batch))
                return None

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            for network in self._networks.values():
                network.close()
