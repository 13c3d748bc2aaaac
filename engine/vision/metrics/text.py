"""The character error rate (CER) of a text recogniser."""

import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from engine.colours import GREEN, VERMILION, rgb
from engine.errors import InputError
from engine.graph.ops import Array
from engine.vision.datasets.dataset import Item
from engine.vision.datasets.matching import some
from engine.vision.display.figures import Figure, Legend
from engine.vision.inputs.sources import Source
from engine.vision.metrics.confusion import confusion_of
from engine.vision.metrics.errors.mistakes import MISREAD, Diagnosis, Mistake
from engine.vision.metrics.score import Case, ClassScore, Scorer, Tally
from engine.vision.parts import Text
from engine.vision.results import Result

_MAX_CHARACTERS = 10_000


class _Line(NamedTuple):
    source: Source
    truth: str
    read: str
    errors: int


class TextScorer(Scorer):
    """Counts the characters that must be inserted, deleted or replaced to get the true text.

    The main metric is 1 - CER, so that more is better, as with every other main metric.
    """

    def __init__(self, alphabet: Sequence[str]) -> None:
        super().__init__({0: "text", -1: "(misread)"}, [0])
        self._characters = set("".join(alphabet))
        letters = "".join(filter(str.isalpha, self._characters))
        self._ignores_case = letters.islower() or letters.isupper()
        self._lines: list[_Line] = []

    def add(self, item: Item, result: Result) -> None:
        part = result.prediction.part(Text) if result.prediction else None
        if not part or len(item.text) > _MAX_CHARACTERS:
            raise InputError(f"{item.path.name} is not one line of text that could be read.")
        truth = self._comparable(item.text)
        read = self._comparable(part.text)
        self._lines.append(_Line(result.source, truth, read, edit_distance(truth, read)))

    def _comparable(self, text: str) -> str:
        text = unicodedata.normalize("NFC", text.strip())
        return text.lower() if self._ignores_case else text

    def tally(self, folds: Array) -> Tally:
        errors = np.array([line.errors for line in self._lines])
        lengths = np.array([len(line.truth) for line in self._lines])

        def error_rate(counted: Array) -> float:
            return float(errors[counted].sum() / max(lengths[counted].sum(), 1))

        rate = error_rate(np.ones(len(errors), bool))
        metrics = {
            "character_accuracy": max(1 - rate, 0.0),
            "cer": rate,
            "line_accuracy": float(np.mean(errors == 0)),
        }
        left_out = [max(1 - error_rate(folds != fold), 0.0) for fold in np.unique(folds)]
        cells = ((0, -1 if line.errors else 0, line.source) for line in self._lines)
        return Tally(
            metrics=metrics,
            classes=(ClassScore("text", len(errors), metrics),),
            left_out=tuple(left_out) if len(errors) > 1 else (),
            confusion=confusion_of(cells, self.name),
            cases=sorted(map(self._case, range(len(errors))), key=lambda case: -case.badness),
            notes=self._notes(),
        )

    def diagnose(self, tally: Tally) -> Diagnosis:
        mistakes = [
            Mistake(case.path, case.index, MISREAD, case.summary, severity=case.badness)
            for case in tally.cases
            if case.badness
        ]
        counts = [(max(len(line.truth) - line.errors, 0), len(line.truth)) for line in self._lines]
        return Diagnosis((MISREAD,), mistakes, "Character accuracy", np.array(counts))

    def figures(self, index: int) -> tuple[list[Figure], list[Figure]]:
        line = self._lines[index]
        colour = VERMILION if line.errors else GREEN
        return [Legend(line.truth, rgb(GREEN))], [Legend(line.read or "(nothing)", rgb(colour))]

    def _case(self, index: int) -> Case:
        source, truth, read, errors = self._lines[index]
        summary = f"'{truth}' read as '{read}'" if errors else f"'{truth}', right"
        return Case(source.path, errors / max(len(truth), 1), summary, index)

    def _notes(self) -> tuple[str, ...]:
        notes = []
        if self._ignores_case:
            notes.append("The model's alphabet has one case, so case is ignored.")
        known = set(map(self._comparable, self._characters))
        foreign = {each for line in self._lines for each in line.truth} - known - {" "}
        if foreign:
            notes.append(
                f"The model's alphabet lacks {some(sorted(foreign))}, which count as errors."
            )
        return tuple(notes)


def edit_distance(first: str, second: str) -> int:
    """Return the Levenshtein distance between two strings."""
    previous = list(range(len(second) + 1))
    for row, character in enumerate(first, 1):
        current = [row]
        for column, other in enumerate(second):
            replaced = previous[column] + (character != other)
            current.append(min(replaced, previous[column + 1] + 1, current[column] + 1))
        previous = current
    return previous[-1]
