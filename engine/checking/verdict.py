"""The result of verifying a network against the NumPy reference, as data and in words."""

import math
from dataclasses import dataclass

import numpy as np

from engine.figures import KeyFigure
from engine.graph.ops import Array
from engine.tables import KERNEL, KIND, NUMBER, STEP, Column, Table
from engine.tolerances import QUANTISED_STEP_UNITS, Tolerance
from engine.wording import counted

ERROR_FLOOR = 1e-9
"""The error at which a logarithmic chart draws an exact result."""


@dataclass(frozen=True)
class StepCheck:
    """One step's errors against the reference, at their worst over all inputs."""

    name: str
    kind: str
    kernel: str
    local_error: float
    """The error when the reference is given the same tensors that the step read."""
    cumulative_error: float
    """The error when the reference runs from the network's input."""
    problem: str | None = None
    """Why the step fails, if it does."""
    units_off: float | None = None
    """For an 8-bit output: the largest error, in units of its scale."""
    saturated: int | None = None
    """For a step that quantises: the number of values outside the quantised range."""
    size: int = 0
    """For a step that quantises: the number of values in its output."""


@dataclass(frozen=True)
class InputCheck:
    """A whole run on one input, compared with the reference."""

    name: str
    error: float
    """The relative L2 error of the worst output."""
    changes: tuple[str, ...] | None
    """How the prediction differs from the reference's. None if the model makes no prediction."""
    noun: str = ""
    """What the model predicts, such as "boxes"."""
    has_findings: bool = False
    """Whether the reference found anything, so that there was something to compare."""


@dataclass(frozen=True)
class Verdict:
    """Whether a network computes what the reference computes."""

    title: str
    tolerance: Tolerance
    steps: tuple[StepCheck, ...]
    inputs: tuple[InputCheck, ...]
    unread: tuple[str, ...] = ()
    """An error message for each input that could not be read."""

    @property
    def first_wrong(self) -> int | None:
        """The index of the first step that fails."""
        return next((index for index, step in enumerate(self.steps) if step.problem), None)

    @property
    def problems(self) -> list[str]:
        """A sentence for each reason why verification fails."""
        problems = []
        index = self.first_wrong
        if index is not None:
            step = self.steps[index]
            which = f"step {index + 1}, {step.name} (kernel {step.kernel})"
            problems.append(f"The first step that goes wrong is {which}: {step.problem}.")
        limit = self.tolerance.network
        for check in self.inputs:
            if not math.isfinite(check.error):
                problems.append(f"On {check.name} the outputs have NaN, infinity or another shape.")
            elif check.error > limit:
                problems.append(
                    f"On {check.name} the outputs have an error of {check.error:.1e}; the limit "
                    f"is {limit:.0e}."
                )
            problems += [answer_differs(check.name, change) for change in check.changes or ()]
        return problems

    @property
    def passed(self) -> bool:
        return not self.problems

    def figures(self) -> list[KeyFigure]:
        """Return the outcome, and the worst errors with their limits."""
        figures = [
            KeyFigure("Passed", counted(len(self.inputs), "input"), status="good")
            if self.passed
            else KeyFigure("Failed", counted(len(self.inputs), "input"), status="error")
        ]
        checked = [step for step in self.steps if step.kind != "custom"]
        right = sum(not step.problem for step in checked)
        figures.append(KeyFigure(f"{right:,} of {len(checked):,}", "steps agree"))
        if checked:
            error = np.max([check.error for check in self.inputs])
            caption = f"output error, limit {self.tolerance.network:.0e}"
            figures.append(KeyFigure(f"{error:.1e}", caption))
        return figures

    def sentences(self, names_commands: bool = True) -> list[str]:
        """Return the verdict in words, including what was not checked.

        `names_commands` says how the command line checks the rest.
        """
        on_custom = self._on_custom_kernels()
        details = [*self._on_predictions(), *on_custom, *self._on_quantisation()]
        if not self.passed:
            return self.problems + details
        if on_custom and all(step.kind == "custom" for step in self.steps):
            return on_custom

        float_errors = (step.local_error for step in self.steps if step.saturated is None)
        step_error = max(float_errors, default=0)
        output_error = max(check.error for check in self.inputs)
        inputs = self.inputs[0].name if len(self.inputs) == 1 else f"{len(self.inputs):,} inputs"
        every_step = "Every other step" if on_custom else "Every step"
        worst_step = "The worst float step" if self._quantises else "The worst step"
        others = "`--against` and `evaluate`" if names_commands else "other runtimes and a score"
        return [
            f"{every_step} agrees with the reference on {inputs}. {worst_step}'s error is "
            f"{step_error:.1e} (limit {self.tolerance.step:.0e}), and the outputs' is "
            f"{output_error:.1e} (limit {self.tolerance.network:.0e}).",
            *details,
            "Not checked: how the file was read, the preprocessing and the head. The reference "
            f"shares all three; {others} check them.",
        ]

    def table(self) -> Table:
        """Return a row for each step."""
        columns = (
            NUMBER,
            STEP,
            KIND,
            Column("Local error", ".1e", "Relative L2 error, from the tensors that the step read"),
            Column("Cumulative error", ".1e", "Relative L2 error, from the network's input"),
            Column(
                "Units off", ".0f", "The largest error of an 8-bit result, in units of its scale"
            ),
            Column("Saturated", ",d", "Values outside the range to which they are quantised"),
            Column("Problem"),
            KERNEL,
        )
        rows = []
        for number, step in enumerate(self.steps, 1):
            has_reference = step.kind != "custom"
            errors = (step.local_error, step.cumulative_error) if has_reference else (None, None)
            details = step.units_off, step.saturated, step.problem, step.kernel
            rows.append((number, step.name, step.kind, *errors, *details))
        return Table(columns, rows).filled()

    def plotted(self) -> Array:
        """Return the local and the cumulative errors for a logarithmic axis. NaN becomes 1."""
        local = [step.local_error for step in self.steps]
        cumulative = [step.cumulative_error for step in self.steps]
        return np.clip(np.nan_to_num(np.array([local, cumulative]), nan=1), ERROR_FLOOR, 1)

    @property
    def _quantises(self) -> bool:
        return any(step.saturated is not None for step in self.steps)

    def _on_predictions(self) -> list[str]:
        compared = [check for check in self.inputs if check.changes is not None]
        if not compared or any(check.changes for check in compared):
            return []
        if any(check.has_findings for check in compared):
            return [f"The {compared[0].noun} are the same."]
        return [f"There are no {compared[0].noun} to compare."]

    def _on_custom_kernels(self) -> list[str]:
        names = [step.name for step in self.steps if step.kind == "custom"]
        if not names:
            return []
        return [
            f"Custom kernels have no reference ({', '.join(names)}): they were checked only for "
            "NaN and unwritten values, and the reference continues from their output."
        ]

    def _on_quantisation(self) -> list[str]:
        sentences = []
        units = [step.units_off for step in self.steps if step.units_off is not None]
        if units and self.passed:
            results = counted(len(units), "8-bit result is", "8-bit results are")
            if any(units):
                sentences.append(
                    f"The {results} off by at most {max(units):.0f} in units of the scale "
                    f"(limit {QUANTISED_STEP_UNITS})."
                )
            else:
                sentences.append(f"The {results} exact.")
        if self._quantises:
            worst = max(self.steps, key=lambda step: (step.saturated or 0) / max(step.size, 1))
            if worst.saturated:
                count = f"{worst.saturated:,} of {worst.size:,}"
                sentences.append(f"Most values saturate in {worst.name}: {count}.")
            else:
                sentences.append("No value saturates.")
            sentences.append(
                "After each rounding the reference continues from the device's own values, "
                "because one value that rounds the other way changes all later ones."
            )
        return sentences


def answer_differs(input_name: str, difference: str) -> str:
    """Return the sentence that reports one difference between two predictions."""
    return f"On {input_name} the answer differs: {difference}."
