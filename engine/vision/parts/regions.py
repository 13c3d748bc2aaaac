"""A class for every pixel."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from engine.colours import class_colours
from engine.graph.ops import Array
from engine.tolerances import AnswerTolerance
from engine.vision.display.figures import Area, Figure, Legend
from engine.vision.outlines import rings_of
from engine.vision.parts.base import Finding, Record, Selection, chosen, label_of
from engine.vision.parts.maps import Map
from engine.wording import counted

MOST_DRAWN, MOST_IN_LEGEND = 40, 12
_BACKGROUNDS = ("0", "background", "unlabeled", "unlabelled", "void")


@dataclass(frozen=True, eq=False)
class Regions(Map):
    """`cells` are classes. A finding's score is its share of them."""

    labels: tuple[str, ...]
    counts: Array | None = None
    """Of each class's cells, once it is slim."""
    _rings: dict[int, list[Array]] = field(default_factory=dict, init=False)

    noun, controls = "regions", ("classes",)

    @cached_property
    def shares(self) -> Array:
        counts = np.bincount(self.cells.ravel()) if self.counts is None else self.counts
        return counts / counts.sum()

    def select(self, findings: list[Finding], selection: Selection) -> list[Finding]:
        order = np.argsort(-self.shares, kind="stable")[: np.count_nonzero(self.shares)]
        wanted = order[chosen(self.labels, order, selection)].tolist()
        return [Finding(n, label_of(self.labels, n), float(self.shares[n])) for n in wanted]

    def write(self, record: Record, findings: Sequence[Finding]) -> None:
        record["regions"] = [
            {"index": f.index, "label": f.label, "share": f.record()["score"]} for f in findings
        ]

    def figures(self, findings: Sequence[Finding]) -> list[Figure]:
        drawn = [(n, f) for n, f in enumerate(findings) if not is_background(f.label)][:MOST_DRAWN]
        colours = class_colours(found.index for _, found in drawn)
        for index in colours.keys() - self._rings.keys():
            self._rings[index] = rings_of(self.cells == index, self.box)
        return [
            *(Area(self._rings[f.index], colours[f.index], n) for n, f in drawn),
            *(
                Legend(f"{f.label} {f.score:.1%}", colours[f.index])
                for _, f in drawn[:MOST_IN_LEGEND]
            ),
        ]

    def images(self) -> dict[str, Array]:
        unseen = np.iinfo(self.cells.dtype).max
        return {"mask": self.in_image(self.cells, "NEAREST_EXACT", unseen)}

    def summary(self, findings: Sequence[Finding], selection: Selection) -> str:
        found = f"{counted(len(findings), 'class', 'classes')}, each with its share of the picture"
        return found if findings else "none of the chosen classes is in the picture"

    def best_scores(self, selection: Selection) -> dict[str, float]:
        return {
            f.label: f.score for f in self.select([], Selection()) if not is_background(f.label)
        }

    def slim(self, selection: Selection, findings: Sequence[Finding]) -> Self:
        return replace(self, cells=self.glimpse(), counts=self.shares)

    def map_difference(self, reference: Self, tolerance: AnswerTolerance) -> str:
        if self.cells.shape == reference.cells.shape:
            fraction = np.mean(self.cells != reference.cells)
        else:
            fraction = np.mean(self.glimpse() != reference.glimpse())
        if fraction > tolerance.region_fraction:
            return f"{fraction:.1%} of the pixels have another class"
        return ""


def is_background(label: str) -> bool:
    return label.strip("_").casefold() in _BACKGROUNDS
