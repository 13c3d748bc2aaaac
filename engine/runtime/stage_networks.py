"""The compiled networks of a pipeline's next stage, at the batch sizes that its crops call for."""

from collections.abc import Callable

from engine.model import Model, Stage
from engine.progress import Progress
from engine.runtime.later_builds import LaterBuilds, N

_BATCHES = (16, 4, 1)
"""A network's batch is fixed, so any number of crops is made up of runs of these sizes."""


class StageNetworks(LaterBuilds[N]):
    def __init__(
        self, stage: Stage, build: Callable[[Model, int, Progress], N], pads: bool
    ) -> None:
        """`build` compiles a model at a batch size.

        With `pads`, a batch that is more than half full is padded and run.
        """
        super().__init__(build)
        self.stage = stage
        self._pads = pads
        self._widened = {1: stage.model}
        model = stage.model
        self._batches = [1]
        if model.can_share_a_run and not model.graph.custom:
            batches = {model.run.batch, 1} if model.run.batch else _BATCHES
            self._batches = sorted(batches, reverse=True)

    def runs(self, model: Model, crop_count: int) -> list[tuple[N, int]]:
        """Divide the crops among the batch sizes. Return each network with its number of crops."""
        runs = []
        for batch in self._batches:
            count = crop_count - crop_count % batch
            if self._pads and crop_count % batch > batch / 2:
                count = crop_count
            if count and (batch == 1 or self.batched(model, batch)):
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
