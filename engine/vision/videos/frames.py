"""Keep every frame's candidates on disk, so that any threshold can be applied without a new run."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from engine.model import Selection
from engine.vision.predictions import Prediction
from engine.vision.results import Result
from engine.vision.tracking.tracker import Tracker
from engine.vision.videos.spool import Spool, SpoolFile


class Frames:
    """The results of one video, from its first frame on. One thread may add while others read.

    Only each part's `row_fields` are stored. Its other fields are taken from the first frame.
    """

    def __init__(self, file: SpoolFile | None = None) -> None:
        self.is_whole = True
        """Whether the stored results have all that an export needs."""
        self._spool = Spool(file)
        self._template: Result | None = None
        self._dtype = np.dtype([])
        self._exceptions: dict[int, Result] = {}
        """The results of the frames that failed."""

    def add(self, result: Result) -> None:
        """Add the next frame's result, which must be slim and without tracks."""
        if result.error:
            self._exceptions[len(self)] = result
            self._spool.append(None)
            return
        parts = result.prediction.parts if result.prediction else ()
        stored = [part for part in parts if part.row_fields]
        columns = {name: getattr(part, name) for part in stored for name in part.row_fields}
        if not self._template:
            self.is_whole = bool(parts) and all(x.row_fields and not x.heavy for x in parts)
            self._dtype = np.dtype([(name, x.dtype, x.shape[1:]) for name, x in columns.items()])
            self._template = replace(result, prediction=Prediction(tuple(stored)))
        rows = np.empty(max(map(len, columns.values()), default=0), self._dtype)
        for name, column in columns.items():
            rows[name] = column
        self._spool.append(rows)

    def result(self, number: int) -> Result:
        """Return the stored parts of a frame's result."""
        if number in self._exceptions:
            return self._exceptions[number]
        template = self._template
        assert template and template.prediction
        parts = template.prediction.parts
        if parts:
            rows = self._spool.read(number, self._dtype)
            parts = tuple(
                replace(part, **{name: rows[name] for name in part.row_fields})  # type: ignore[type-var]
                for part in parts
            )
        source = replace(template.source, number=number)
        return replace(template, source=source, prediction=Prediction(parts))

    def results(self, selection: Selection, track: bool) -> Iterator[Result]:
        """Yield each frame's result. With `track`, it has the tracks that this selection gives."""
        tracker = Tracker()
        for number in range(len(self)):
            result = self.result(number)
            yield tracker.follow(result, selection) if track else result

    def __len__(self) -> int:
        return len(self._spool)
