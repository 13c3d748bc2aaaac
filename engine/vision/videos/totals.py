"""Sum up what the frames of a video show, class by class."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from engine.model import Selection
from engine.tables import Column, Table
from engine.vision.parts import Finding
from engine.vision.results import Result
from engine.wording import counted

_MAX_CLASSES_NAMED = 4


@dataclass(frozen=True)
class ClassTotal:
    index: int
    label: str
    frames: int
    """The number of frames that have the class."""
    most_at_once: int
    distinct: int
    """The number of tracks that had this class more often than any other."""
    fraction: float
    """`frames` as a fraction of all frames."""

    @property
    def percent(self) -> str:
        """The fraction as a percentage, which is never rounded to 0% or up to 100%."""
        if self.fraction < 0.01:
            return "<1%"
        return f"{self.fraction if self.fraction == 1 else min(self.fraction, 0.99):.0%}"


def countable(result: Result, selection: Selection) -> list[Finding]:
    """Return a frame's objects. Without boxes, return the classes that the whole frame shows."""
    findings = result.findings(selection)
    if not (findings and result.prediction) or findings[0].box:
        return findings
    shown = result.prediction.best_scores(selection)
    return [finding for finding in findings if finding.label in shown]


class Totals:
    """Counts frames and objects.

    It stores nothing per frame, so it also suits an endless stream.
    """

    def __init__(self) -> None:
        self.frames = 0
        self.has_objects = False
        """Whether there are boxes to count, and not only classes of whole frames."""
        self._labels: dict[int, str] = {}
        self._frames_with: Counter[int] = Counter()
        self._most_at_once: Counter[int] = Counter()
        self._votes: dict[int, dict[int, int]] = defaultdict(dict)
        """For each track, the number of frames in which it had each class."""
        self._class_of_track: dict[int, int] = {}
        self._distinct: Counter[int] = Counter()

    def add(self, findings: Sequence[Finding]) -> Counter[int]:
        """Count one frame's `countable` findings. Return their number by class index."""
        self.frames += 1
        counts = Counter(finding.index for finding in findings)
        self._frames_with.update(counts.keys())
        self._most_at_once |= counts
        for finding in findings:
            self._labels.setdefault(finding.index, finding.label)
            self.has_objects |= finding.box is not None
            if finding.track is not None:
                self._vote(finding.track, finding.index)
        return counts

    @property
    def distinct(self) -> int:
        """The number of tracks."""
        return len(self._class_of_track)

    @property
    def classes(self) -> list[ClassTotal]:
        """The classes that were found, starting with the one that most frames have."""
        return [
            ClassTotal(
                index=index,
                label=self._labels[index],
                frames=frames,
                most_at_once=self._most_at_once[index],
                distinct=self._distinct[index],
                fraction=frames / self.frames,
            )
            for index, frames in self._frames_with.most_common()
        ]

    def summary(self) -> str:
        """Return a few words on the commonest classes, such as "9 distinct: 7 bottle, 2 cup"."""
        classes = self.classes
        if not classes:
            return "nothing found"
        if self.distinct:
            start = f"{self.distinct:,} distinct: "
            classes = sorted((x for x in classes if x.distinct), key=lambda x: -x.distinct)
            phrases = [f"{each.distinct:,} {each.label}" for each in classes]
        elif self.has_objects:
            start = "up to "
            phrases = [f"{each.most_at_once:,} {each.label}" for each in classes]
        else:
            start = ""
            phrases = [f"{each.label} {each.percent}" for each in classes]
        if len(phrases) > _MAX_CLASSES_NAMED:
            more = counted(len(phrases) - _MAX_CLASSES_NAMED, "more class", "more classes")
            phrases = [*phrases[:_MAX_CLASSES_NAMED], more]
        return start + ", ".join(phrases)

    def table(self) -> Table:
        columns = (
            Column("Class"),
            Column("Frames", ",d"),
            Column("Of all", ".1%"),
            Column("Most at once", ",d"),
            Column("Distinct", ",d"),
        )
        rows = [
            (
                each.label,
                each.frames,
                each.fraction,
                each.most_at_once if self.has_objects else None,
                each.distinct if self.distinct else None,
            )
            for each in self.classes
        ]
        return Table(columns, rows).filled()

    def _vote(self, track: int, index: int) -> None:
        votes = self._votes[track]
        votes[index] = votes.get(index, 0) + 1
        leader = self._class_of_track.get(track)
        if leader is None or votes[index] > votes[leader]:
            if leader is not None:
                self._distinct[leader] -= 1
            self._distinct[index] += 1
            self._class_of_track[track] = index
