"""The selected step's kernel: its source, trials of other candidates, and the user's pins."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject, Signal

from app.networks import Bench, Target
from app.worker import Priority, Request
from engine.errors import InputError
from engine.planning.plan import Step
from engine.planning.ranking import named_candidate
from engine.progress import Progress

if TYPE_CHECKING:
    from app.session import Session
    from engine.analysis.trial import Trial


@dataclass(frozen=True)
class ReadSteps(Request):
    target: Target
    priority = Priority.INTERACTIVE

    def run(self, bench: Bench, progress: Progress) -> tuple[Step, ...]:
        return bench.network(self.target, progress).steps


@dataclass(frozen=True)
class Try(Request):
    target: Target
    step: int
    label: str
    title = "Trying a kernel"

    def run(self, bench: Bench, progress: Progress) -> "Trial":
        from engine.analysis.trial import try_kernel

        return try_kernel(bench.network(self.target, progress), self.step, self.label, progress)


class Kernels(QObject):
    """A trial changes nothing. A pin changes the model, and so makes a new target."""

    changed = Signal()

    def __init__(self, session: "Session") -> None:
        super().__init__(session)
        self._session, self._profiles = session, session.profiles
        self.steps: tuple[Step, ...] = ()
        self.label = ""
        """The candidate in view."""
        self.refusal = ""
        self._trials: list[Trial] = []
        self._reading, self.trying = self._session.channel(), self._session.channel()
        self._reading.answered.connect(self._on_steps)
        self.trying.answered.connect(self._on_trial)
        self.trying.failed.connect(lambda error: self._view_own(str(error)))
        self.trying.cancelled.connect(self._view_own)
        self._session.target_changed.connect(self._on_target)
        self._session.obstacle_changed.connect(self.changed)
        self._profiles.step_selected.connect(self._view_own)

    @property
    def step(self) -> Step | None:
        return next((step for step in self.steps if step.name == self._profiles.selected), None)

    @property
    def trials(self) -> "list[Trial]":
        """Of the selected step, the newest first."""
        return [each for each in self._trials[::-1] if each.after.name == self._profiles.selected]

    @property
    def pins(self) -> dict[str, str]:
        model = self._session.models.model
        return dict(model.pins) if model else {}

    def view(self, label: str) -> None:
        """Put a candidate in view, or refuse it with the limit that it exceeds."""
        if step := self.step:
            try:
                self.label, self.refusal = named_candidate(step.candidates, label).label, ""
            except InputError as error:
                self.refusal = str(error)
            self.changed.emit()

    def attempt(self, label: str) -> None:
        """View a candidate, and time it."""
        self.view(label)
        if (target := self._session.target) and self.step and not self.refusal:
            self.trying.send(Try(target, self.steps.index(self.step), self.label))
            self.changed.emit()

    def toggle_pin(self) -> None:
        """Fix the candidate in view for its step, or free the step if it is fixed to that."""
        if step := self.step:
            pins = self.pins
            if pins.pop(step.name, None) != self.label:
                pins[step.name] = self.label
            self.set_pins(pins)

    def set_pins(self, pins: dict[str, str]) -> None:
        if model := self._session.models.model:
            self._session.models.revise(replace(model, pins=pins))

    def _on_target(self) -> None:
        self._trials = []
        if target := self._session.target:
            self._reading.send(ReadSteps(target))
        self._on_steps(())

    def _on_steps(self, steps: tuple[Step, ...]) -> None:
        self.steps = steps
        self._view_own()

    def _on_trial(self, trial: "Trial") -> None:
        self._trials.append(trial)
        self.changed.emit()

    def _view_own(self, refusal: str = "") -> None:
        self.label, self.refusal = self.step.candidate.label if self.step else "", refusal
        self.changed.emit()
