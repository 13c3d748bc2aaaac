"""Measure how much accuracy an int8 model has lost against its float model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol

from engine.checking.scoring import score_network
from engine.devices import Device
from engine.errors import InputError
from engine.model import Model
from engine.progress import Progress
from engine.runtime.compiling import compile
from engine.runtime.prediction.predicting import run_sample
from engine.tolerances import OTHER_VARIANT, largest_error
from engine.vision.agreement import compare_answers
from engine.vision.datasets.dataset import Dataset
from engine.vision.inputs.samples import Sample
from engine.vision.metrics.score import METRICS, Score
from engine.vision.parts import Boxes, Classes
from engine.vision.results import Result
from engine.wording import counted


@dataclass(frozen=True)
class Drop:
    """A loss of accuracy, from 0 to 1, and a sentence that says how it was measured."""

    value: float
    sentence: str

    def within(self, limit: float) -> bool:
        return round(self.value, 9) <= limit


class Judge(Protocol):
    """Measures the drop of any int8 model against one float model."""

    def __call__(self, candidate: Model) -> Drop: ...


class LabelJudge:
    """Measures the drop in the main metric on a labelled data set."""

    def __init__(self, model: Model, device: Device, dataset: Dataset, progress: Progress) -> None:
        self._device = device
        self._dataset = dataset
        self._progress = progress
        self._reference = self._score(model, "Scoring the float model")

    def __call__(self, candidate: Model) -> Drop:
        before = self._reference
        after = self._score(candidate, "Scoring the int8 model")
        margin = after.margin(before)
        change = f"{after.value - before.value:+.3f}"
        if margin is not None:
            change += f" ± {margin:.3f}"
        sentence = (
            f"On {counted(after.images, 'image')} of {after.dataset}, {METRICS[after.metric]} goes "
            f"from {before.value:.3f} to {after.value:.3f} ({change})."
        )
        notes = [note for note in after.notes if note not in before.notes]
        return Drop(before.value - after.value, " ".join([sentence, *notes]))

    def _score(self, model: Model, message: str) -> Score:
        with compile(model, self._device, brief=True, progress=self._progress) as network:
            return score_network(network, self._dataset, message, self._progress).score


class AnswerJudge:
    """Measures the drop without labels, by taking the float model's own answers as the truth.

    For classes and boxes, the drop is the fraction of the confident answers that are lost. For
    other predictions it is the fraction of the inputs on which they differ visibly. For raw
    outputs it is the mean relative error.
    """

    def __init__(
        self,
        model: Model,
        device: Device,
        samples: Sequence[Sample],
        about: str,
        progress: Progress,
    ) -> None:
        """`about` describes the samples, to follow the word "On"."""
        self._device = device
        self._samples = samples
        self._about = about
        self._progress = progress
        self._reference = self._results(model, "Running the float model")
        self._selection = model.selection
        self._drop(self._reference)  # This fails early if there is no answer to lose.

    def __call__(self, candidate: Model) -> Drop:
        return self._drop(self._results(candidate, "Checking the int8 model"))

    def _results(self, model: Model, message: str) -> list[Result]:
        results = []
        with compile(model, self._device, brief=True, progress=self._progress) as network:
            for number, sample in enumerate(self._samples):
                self._progress(message, number / len(self._samples))
                result = run_sample(network, sample)
                if _has_answers(result):  # Its raw outputs would only take memory.
                    result = replace(result, outputs={})
                results.append(result)
        return results

    def _drop(self, results: Sequence[Result]) -> Drop:
        pairs = list(zip(self._reference, results, strict=True))
        start = f"Without labels, the float model's answers are the truth. On {self._about},"
        if not any(result.prediction for result in self._reference):
            errors = [largest_error(b.outputs.values(), a.outputs.values()) for a, b in pairs]
            error = sum(errors) / len(errors)
            return Drop(error, f"{start} the outputs differ by {error:.3f} (mean relative L2).")
        compared = (compare_answers(a, b, OTHER_VARIANT, self._selection) for a, b in pairs)
        agreements = [each for each in compared if each]
        if any(map(_has_answers, self._reference)):
            total = sum(each.confident for each in agreements)
            lost = total - sum(each.retained for each in agreements)
            noun = "confident answer"
        else:
            total = len(agreements)
            lost = sum(1 for each in agreements if each.differences)
            noun = "result"
        if not total:
            raise InputError(
                f"The float model gives no confident answer on {self._about}, so a drop cannot be "
                "measured. Give images that show what it knows, or labelled data."
            )
        sentence = f"{start} {lost:,} of {counted(total, noun)} changed ({lost / total:.3f})."
        return Drop(lost / total, sentence)


def _has_answers(result: Result) -> bool:
    """Return whether a result has classes or boxes, which can be counted."""
    prediction = result.prediction
    return bool(prediction and (prediction.part(Boxes) or prediction.part(Classes)))
