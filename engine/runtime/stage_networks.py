"""The compiled networks of a pipeline's next stage, at the batch sizes that its crops call for."""

import logging
import threading
from collections.abc import Callable
from typing import Generic, Protocol, TypeVar

from engine.errors import DeviceError, KernelFault, ModelError
from engine.model import Model, Stage
from engine.progress import Progress, silent

log = logging.getLogger(__name__)

_BATCHES = (16, 4, 1)
"""A network's batch is fixed, so any number of crops is made up of runs of these sizes."""


class _Network(Protocol):
    @property
    def link_ms(self) -> float: ...

    def close(self) -> None: ...


N = TypeVar("N", bound=_Network)


class StageNetworks(Generic[N]):
    """Builds each network of a stage when it is first needed, and keeps it until `close`."""

    def __init__(
        self, stage: Stage, build: Callable[[Model, int, Progress], N], pads: bool
    ) -> None:
        """`build` compiles a model at a batch. With `pads`, a batch may run more than half full."""
        self.stage = stage
        self._build = build
        self._pads = pads
        self._networks: dict[tuple[Model, int], N] = {}
        self._widened = {1: stage.model}
        self._lock = threading.RLock()
        model = stage.model
        graph = model.graph
        has_item_rows = all(s[:1] == (1,) for s in (graph.input_shape, *graph.results.values()))
        self._batches = [1]
        if has_item_rows and not (model.own_size or graph.custom):
            batches = {model.run.batch, 1} if model.run.batch else _BATCHES
            self._batches = sorted(batches, reverse=True)

    @property
    def link_ms(self) -> float:
        """The time that all runs so far have spent on the way to an agent and back."""
        return sum(network.link_ms for network in list(self._networks.values()))

    def network(self, model: Model, batch: int, progress: Progress = silent) -> N:
        """Return the network for the stage's model, or a widened copy of it, at one batch size."""
        with self._lock:
            if (model, batch) not in self._networks:
                self._networks[model, batch] = self._build(model, batch, progress)
            return self._networks[model, batch]

    def runs(self, model: Model, crop_count: int) -> list[tuple[N, int]]:
        """Return the networks that take so many crops between them, each with its number."""
        runs = []
        for batch in self._batches:
            count = crop_count - crop_count % batch
            if self._pads and crop_count % batch > batch / 2:
                count = crop_count
            if count and self._can_build(model, batch):
                runs.append((self.network(model, batch), count))
                crop_count -= count
        return runs

    def widened(self, factor: int) -> Model:
        """Return the stage's model with an input that is this many times as wide."""
        with self._lock:
            if factor not in self._widened:
                assert self.stage.widen
                self._widened[factor] = self.stage.widen(factor)
            return self._widened[factor]

    def close(self) -> None:
        with self._lock:
            for network in self._networks.values():
                network.close()

    def _can_build(self, model: Model, batch: int) -> bool:
        """Try to build a batch. One that does not suit the model or fit is not tried again."""
        try:
            self.network(model, batch)
        except (ModelError, DeviceError) as error:
            if batch == 1 or isinstance(error, KernelFault):
                raise
            log.info("%s does not run in batches of %d. %s", model.name, batch, error)
            self._batches = [each for each in self._batches if each < batch]
            return False
        return True
