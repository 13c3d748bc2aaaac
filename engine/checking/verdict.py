"""What verifying found, as plain data."""

import math
from dataclasses import dataclass

import numpy as np

from engine.graph.ops import Array
from engine.tables import KERNEL, KIND, NUMBER, STEP, Column, Table
from engine.tolerances import Tolerance
from engine.wording import counted

ERROR_FLOOR = 1e-9
"""Where a chart draws an exact result. It draws NaN at 1, as wholly wrong."""


@dataclass(frozen=True)
class StepCheck:
    """One step against the reference, at its worst over all inputs."""

    name: str
    kind: str
    kernel: str
    alone: float
    """The error when the reference is given the very tensors that the step read."""
    accumulated: float
    """The error when the reference runs from the network's input."""
    problem: str | None = None
    steps: float | None = None
    """For an output of 8 bits: how many steps of its scale it is off at most."""
    saturated: int | None = None
    """For a step that rounds: how many values lay beyond a grid's ends."""
    size: int = 0
    """Its output's values."""

    @property
    def errors(self) -> tuple[float | None, float | None]:
        """A custom kernel has no reference to differ from."""
        return (None, None) if self.kind == "custom" else (self.alone, self.accumulated)


@dataclass(frozen=True)
class InputCheck:
    """A whole run on one input against the reference."""

    name: str
    error: float
    """Of the worst output."""
    changes: tuple[str, ...] | None
    """How the classes or boxes differ. None for a model that predicts neither."""
    noun: str = ""
    found: int = 0
    """How many classes or boxes there were to compare."""


@dataclass(frozen=True)
class Verdict:
    title: str
    tolerance: Tolerance
    steps: tuple[StepCheck, ...]
    inputs: tuple[InputCheck, ...]
    unread: tuple[str, ...] = ()
    """Why other inputs could not be used."""

    @property
    def first_wrong(self) -> int | None:
        return next((index for index, step in enumerate(self.steps) if step.problem), None)

    @property
    def problems(self) -> list[str]:
        """Why it fails, in sentences."""
        found = []
        if (index := self.first_wrong) is not None:
            step = self.steps[index]
            which = f"step {index + 1}, {step.name} (kernel {step.kernel})"
            found.append(f"The first step that goes wrong is {which}: {step.problem}.")
        for check in self.inputs:
            if not check.error <= self.tolerance.network:
                size = f"an error of {check.error:.1e}; the limit is {self.tolerance.network:.0e}"
                fault = size if math.isfinite(check.error) else "NaN, infinity or another shape"
                found.append(f"On {check.name} the outputs have {fault}.")
            found += [f"On {check.name}: {change}." for change in check.changes or ()]
        return found

    @property
    def passed(self) -> bool:
        return not self.problems

    def sentences(self) -> list[str]:
        predicts, same = [check for check in self.inputs if check.changes is not None], []
        if predicts and not any(check.changes for check in predicts):
            noun, found = predicts[0].noun, any(check.found for check in predicts)
            same = [f"The {noun} are the same." if found else f"There are no {noun} to compare."]
        if custom := [step.name for step in self.steps if step.kind == "custom"]:
            same.append(
                f"Custom kernels have no reference ({', '.join(custom)}): they were checked only "
                "for NaN and unwritten values, and the reference goes on from their output."
            )
        same += self._on_integers()
        if not self.passed:
            return self.problems + same
        if 0 < len(custom) == len(self.steps):
            return same[-1:]
        step = max((step.alone for step in self.steps if step.saturated is None), default=0)
        output = max(check.error for check in self.inputs)
        inputs = self.inputs[0].name if len(self.inputs) == 1 else f"{len(self.inputs):,} inputs"
        return [
            f"Every {'other ' * bool(custom)}step agrees with the reference on {inputs}. "
            f"The worst {'float ' * self._rounds}step's error is {step:.1e} (limit "
            f"{self.tolerance.step:.0e}), "
            f"and the outputs' is {output:.1e} (limit {self.tolerance.network:.0e}).",
            *same,
            "Not checked: how the file was read, the preprocessing and the head. The reference "
            "shares all three; `--against` and `evaluate` check them.",
        ]

    @property
    def _rounds(self) -> bool:
        return any(step.saturated is not None for step in self.steps)

    def _on_integers(self) -> list[str]:
        said, rounded = [], [step.steps for step in self.steps if step.steps is not None]
        if rounded and self.passed:
            off = f"{max(rounded):.0f} off at most (limit 1)" if any(rounded) else "exact"
            said.append(
                f"In steps of their scales, the {counted(len(rounded), 'result')} of 8 "
                f"bits are {off}."
            )
        if self._rounds:
            worst = max(self.steps, key=lambda step: (step.saturated or 0) / max(step.size, 1))
            said.append(
                f"Most values saturate in {worst.name}: {worst.saturated:,} of {worst.size:,}."
                if worst.saturated else "No value saturates."
            )  # fmt: skip
            said.append(
                "After each rounding the reference goes on from the device's own values, since one "
                "that falls the other way changes all later ones."
            )
        return said

    def table(self) -> Table:
        columns = (
            NUMBER, STEP, KIND,
            Column("Local error", ".1e", "Relative L2 error, from the tensors that the step read"),
            Column("Cumulative error", ".1e", "Relative L2 error, from the network's input"),
            Column("Steps off", ".0f",
            "The largest error of an 8-bit result, in steps of its scale"),
            Column("Saturated", ",d", "Values beyond the range that they are rounded to"),
            Column("Problem"), KERNEL,
        )  # fmt: skip
        rows = [
            (index + 1, s.name, s.kind, *s.errors, s.steps, s.saturated, s.problem, s.kernel)
            for index, s in enumerate(self.steps)
        ]
        return Table(columns, rows).filled()

    def plotted(self) -> Array:
        """The errors alone and accumulated, in a range that a logarithmic axis can show."""
        errors = np.array([[s.alone for s in self.steps], [s.accumulated for s in self.steps]])
        return np.clip(np.nan_to_num(errors, nan=1), ERROR_FLOOR, 1)
