"""The heat maps that `run --explain` saves."""

from collections.abc import Sequence
from pathlib import Path

from PIL import Image

from app.commands.console import say
from engine import check_folder
from engine.checking import best_answer, check_explainable, heat_map
from engine.errors import InputError
from engine.runtime import Network
from engine.vision import ImageFolder, Job, Result, Source, annotate

_ENDING = ".explained.jpg"


class HeatMapFolder(ImageFolder):
    """A folder that gets one heat map for each image, which explains its best finding."""

    def __init__(self, path: Path, job: Job, sources: Sequence[Source]) -> None:
        """Raise an error before the run if the heat maps could not be made or saved."""
        check_explainable(job.model, sources)
        check_folder(path, path)
        ImageFolder(path, job).check(sources, lambda source: _ENDING)
        super().__init__(path, job)
        self._selection = job.selection
        self._pending: Image.Image | None = None

    def explain(self, network: Network, result: Result) -> None:
        """Make the image that the next `add` writes. This is slow, and may be interrupted."""
        self._pending = None
        image = result.sample.image if result.sample else None
        if result.error or image is None:
            return
        wanted = best_answer(result.findings(self._selection)) or self._selection
        try:
            found = heat_map(network, result.source, image, wanted)
        except InputError as error:
            say(f"{result.source.name} has no heat map. {error}")
            return
        if not found.heat.any():
            say(f"Note: Hiding parts of {result.source.name} does not weaken the answer.")
        self._pending = annotate(image, found.figures())

    def add(self, result: Result) -> None:
        if self._pending:
            self.write_mirrored(result.source, _ENDING, self._pending)
