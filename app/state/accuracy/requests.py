"""The requests that read a data set, evaluate a variant on it, and try other preprocessing."""

from collections.abc import Generator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from time import perf_counter

from app.networks import NetworkCache, Slot
from app.state.predict.batch import SLICE_S
from app.worker import Priority, Request
from engine import Progress
from engine.checking import Scored, score_stepwise
from engine.errors import InputError
from engine.examples import dataset_path
from engine.variants import (
    Candidate,
    Evaluation,
    LoadedVariant,
    try_presets,
    with_timing,
)
from engine.vision import (
    Dataset,
    ImagesNotFound,
    SubsetError,
    Truth,
    read_dataset,
)


@dataclass(frozen=True)
class Read(Request):
    """Reads a data set. If an annotation file's images are not near it, they are in `folder`."""

    path: Path
    folder: Path | None
    subset: str | None = None
    may_be_text: bool = True
    """Whether to look for the images' texts if they have no other labels."""
    title = "Reading the data set"

    def run(self, networks: NetworkCache, progress: Progress) -> tuple[Dataset, bool]:
        """Return the data set, and whether `folder` was needed."""
        try:
            return self._read("boxes", progress)
        except InputError as error:
            if not self.may_be_text or isinstance(error, SubsetError):
                raise
            try:
                return self._read("text", progress)
            except SubsetError:
                raise
            except InputError:
                raise error from None

    def _read(self, wanted: Truth, progress: Progress) -> tuple[Dataset, bool]:
        read = partial(read_dataset, progress=progress, subset=self.subset, wanted=wanted)
        try:
            return read(dataset_path(self.path, progress)), False
        except ImagesNotFound:
            if not self.folder:
                raise
        return read(self.folder, self.path), True


@dataclass(eq=False)
class Step(Request):
    """Runs a short slice of an evaluation, so that other requests are served between slices.

    It is sent again and again. It returns the fraction that is done, and finally the evaluation.
    """

    loaded: LoadedVariant
    dataset: Dataset
    slot: Slot
    work: Generator[float, None, Scored] | None = None
    priority = Priority.BACKGROUND

    def run(self, networks: NetworkCache, progress: Progress) -> float | Evaluation:
        network = networks.network(self.loaded, progress, self.slot)
        end = perf_counter() + SLICE_S
        self.work = self.work or score_stepwise(network, self.dataset)
        try:
            while True:
                fraction = next(self.work)
                if perf_counter() > end:
                    return fraction
        except StopIteration as finished:
            scored = finished.value
        with networks.at_own_batch(self.loaded, progress, self.slot) as timed:
            evaluation = with_timing(timed, scored, progress)
        networks.release("evaluated")
        return evaluation


@dataclass(frozen=True)
class TryPresets(Request):
    loaded: LoadedVariant
    dataset: Dataset
    title = "Trying the usual preprocessing"

    def run(self, networks: NetworkCache, progress: Progress) -> list[Candidate]:
        return try_presets(networks.network(self.loaded, progress), self.dataset, progress)
