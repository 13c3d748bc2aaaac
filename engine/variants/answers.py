"""What is kept of a variant's results for each input file."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any, Self

from engine.model import Model, Selection
from engine.vision.parts import Tracks
from engine.vision.results import Result
from engine.vision.videos.frames import Frames
from engine.vision.videos.timeline import Timeline

KEPT_CLASSES = 20
"""An answer keeps this many of a classifier's best classes."""
MAX_KEPT_FRAMES = 256
"""A video's answer holds at most this many results in memory, spread evenly over its frames."""


@dataclass(eq=False, slots=True)
class Answer:
    """A variant's results for one file. They have no tracks, which depend on the selection."""

    results: list[Result] = field(default_factory=list)
    """One result, or one for each item of a tensor, or those of some of a video's frames."""
    scores: dict[str, float] = field(default_factory=dict)
    """The best score of each label over all results. A classifier gives only its top class."""
    error: str | None = None
    frames: Frames | None = None
    """For a video, the candidates of every frame."""
    timeline: Timeline | None = None
    """The newest counts that were made from `frames`."""
    _stride: int = 1
    """`results` holds the frames of a video whose numbers are multiples of this."""

    @classmethod
    def of(cls, result: Result, selection: Selection) -> Self:
        best_scores = result.prediction.best_scores(selection) if result.prediction else {}
        slim = result.slim(replace(selection, top=KEPT_CLASSES))
        if slim.prediction and slim.prediction.part(Tracks):
            parts = tuple(part for part in slim.prediction.parts if not isinstance(part, Tracks))
            slim = replace(slim, prediction=replace(slim.prediction, parts=parts))
        return cls([slim], best_scores, result.error)

    def extend(self, other: "Answer") -> None:
        self.results += filter(self._is_kept, other.results)
        if self.frames is not None and len(self.results) > MAX_KEPT_FRAMES:
            self._stride *= 2
            self.results = list(filter(self._is_kept, self.results))
        self.error = self.error or other.error
        for label, score in other.scores.items():
            self.scores[label] = max(score, self.scores.get(label, score))

    def serves_exports(self, model: Model) -> bool:
        """Return whether `AllResults` has all that an export needs of this file."""
        if self.frames is not None and self.frames.is_whole:
            return True
        return not model.track and self._stride == 1

    def _is_kept(self, result: Result) -> bool:
        return (result.source.number or 0) % self._stride == 0


class AllResults(Sequence[Result]):
    """The results of several files. A video's frames are read from disk one at a time."""

    def __init__(self, answers: Sequence[Answer], selection: Selection, track: bool) -> None:
        self._sources = [
            answer.frames if answer.frames and answer.frames.is_whole else list(answer.results)
            for answer in answers
        ]
        self._length = sum(map(len, self._sources))
        self._selection = selection
        self._track = track

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[Result]:
        for source in self._sources:
            if isinstance(source, Frames):
                yield from source.results(self._selection, self._track)
            else:
                yield from source

    def __getitem__(self, index: Any) -> Any:
        """Return a result or a slice of them. Tracks are followed from the start, so it is slow."""
        positions = range(len(self))[index]
        if isinstance(positions, range):
            return list(self)[index]
        return next(islice(self, positions, None))
