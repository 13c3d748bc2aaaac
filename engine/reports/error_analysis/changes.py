"""What changed between two variants' scores on the same images: each class, and each image."""

from dataclasses import dataclass
from typing import NamedTuple

from engine.figures import KeyFigure, Status
from engine.reports.scores import count_noun
from engine.reports.selection import score_change
from engine.tables import Column, Table
from engine.vision.metrics.score import METRICS, Score
from engine.vision.parts import Record
from engine.wording import counted

RECORD_KEYS = "class_changes", "images_lost", "images_gained"
_STATUSES: dict[str, Status] = {"better": "good", "worse": "error"}


class ClassChange(NamedTuple):
    """One class's main metric in both scores."""

    name: str
    size: int
    """The number of its images or objects."""
    before: float
    after: float


class ImageChange(NamedTuple):
    """The number of one image's mistakes in both scores."""

    image: str
    before: int
    after: int


@dataclass(frozen=True)
class ScoreChanges:
    """Compares the score `after` with the score `before`."""

    before: Score
    after: Score
    classes: list[ClassChange]
    """The change of each class, the greatest loss first."""
    images: list[ImageChange] | None
    """The images that changed, the greatest loss first, or None if a score has no analysis."""

    @property
    def lost(self) -> list[ImageChange]:
        """The images that have more mistakes than before."""
        return [each for each in self.images or () if each.after > each.before]

    @property
    def gained(self) -> list[ImageChange]:
        """The images that have fewer mistakes than before, the greatest gain first."""
        return [each for each in reversed(self.images or ()) if each.after < each.before]

    @property
    def status(self) -> Status:
        return _STATUSES.get(score_change(self.after, self.before)[2], "")

    def figures(self) -> list[KeyFigure]:
        metric = METRICS.get(self.after.metric, self.after.metric)
        values = f"{self.after.value:.3f}", metric, f"{self.before.value:.3f}"
        figures = [KeyFigure(*values, self.status)]
        if self.images is not None:
            figures.append(KeyFigure(f"{len(self.lost):,}", "images lost"))
            figures.append(KeyFigure(f"{len(self.gained):,}", "images gained"))
        return figures

    def verdict(self) -> str:
        """Say whether the change of the main metric is more than chance."""
        change, margin, verdict = score_change(self.after, self.before)
        if margin is None:
            return f"The score changes by {change:+.3f}, but the images are too few to tell."
        if verdict in _STATUSES:
            return f"It is {verdict} beyond chance, by {change:+.3f} ± {margin:.3f}."
        return f"The change of {change:+.3f} ± {margin:.3f} is within the noise."

    def images_sentence(self) -> str:
        if self.images is None:
            return "To see the images that were lost and gained, evaluate both variants again."
        lost = counted(len(self.lost), "image has", "images have")
        return f"{lost} more mistakes than before (lost), and {len(self.gained):,} fewer (gained)."

    def classes_table(self) -> Table:
        columns = (
            Column("Class"),
            Column(count_noun(self.after), ",d", "With few, a change may be chance"),
            Column("Before", ".3f"),
            Column("After", ".3f"),
            Column("Change", "+.3f"),
        )
        return Table(columns, [(*each, each.after - each.before) for each in self.classes])

    def images_table(self, most: int) -> Table:
        """Return a row for each of the first `most` lost images, and as many gained ones."""
        columns = (
            Column("Image"),
            Column("Outcome"),
            Column("Mistakes before", ",d"),
            Column("Mistakes after", ",d"),
        )
        rows = [
            (each.image, outcome, each.before, each.after)
            for outcome, images in (("lost", self.lost), ("gained", self.gained))
            for each in images[:most]
        ]
        return Table(columns, rows)

    def record(self) -> Record:
        """Return the keys that `layerscope compare --json` has for these changes."""
        is_known = self.images is not None
        values = (
            {each.name: each.after - each.before for each in self.classes},
            [each.image for each in self.lost] if is_known else None,
            [each.image for each in self.gained] if is_known else None,
        )
        return dict(zip(RECORD_KEYS, values, strict=True))


def changes_between(before: Score | None, after: Score | None) -> ScoreChanges | None:
    """Compare two scores, or return None if they are not of the same images and truths."""
    if not (before and after) or score_change(after, before)[0] is None:
        return None
    metric = after.metric
    earlier = {each.name: each.metrics.get(metric) for each in before.classes}
    classes = []
    for each in after.classes:
        old = earlier.get(each.name)
        if old is not None and metric in each.metrics:
            classes.append(ClassChange(each.name, each.count, old, each.metrics[metric]))
    classes.sort(key=lambda each: each.after - each.before)

    images = None
    if before.analysis and after.analysis:
        old_counts = before.analysis.mistakes_by_image
        new_counts = after.analysis.mistakes_by_image
        counts = (
            ImageChange(name, old_counts.get(name, 0), new_counts.get(name, 0))
            for name in sorted(old_counts | new_counts)
        )
        changed = (each for each in counts if each.before != each.after)
        images = sorted(changed, key=lambda each: each.before - each.after)
    return ScoreChanges(before, after, classes, images)
