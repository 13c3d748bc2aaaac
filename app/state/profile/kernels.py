"""The selected step's kernel: its source, trials of other candidates, and the user's pins."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject, Signal

from app.networks import NetworkCache
from app.state.profile.profiles import Profiles
from app.state.variant.active import ActiveVariant
from app.state.variant.models import Models
from app.worker import Priority, Request
from engine import Progress
from engine.errors import InputError
from engine.planning import Step, named_candidate
from engine.variants import LoadedVariant

if TYPE_CHECKING:
    from engine.profiling import Trial


@dataclass(frozen=True)
class ReadSteps(Request):
    loaded: LoadedVariant
    priority = Priority.INTERACTIVE

    def run(self, networks: NetworkCache, progress: Progress) -> tuple[Step, ...]:
        return networks.network(self.loaded, progress).steps


@dataclass(frozen=True)
class Try(Request):
    loaded: LoadedVariant
    step: int
    label: str
    title = "Trying a kernel"

    def run(self, networks: NetworkCache, progress: Progress) -> "Trial":
        from engine.profiling import try_kernel

        return try_kernel(networks.network(self.loaded, progress), self.step, self.label, progress)


class Kernels(QObject):
    """Times and pins other kernels for a step. A trial changes nothing, but a pin does."""

    changed = Signal()

    def __init__(self, active: ActiveVariant, models: Models, profiles: Profiles) -> None:
        super().__init__(active)
        self._active = active
        self._models = models
        self._profiles = profiles
        self.steps: tuple[Step, ...] = ()
        self.label = ""
        """The label of the candidate that is shown."""
        self.refusal = ""
        self._trials: list[Trial] = []
        self._reading = active.channel()
        self.trying = active.channel()
        self._reading.answered.connect(self._on_steps)
        self.trying.answered.connect(self._on_trial)
        self.trying.failed.connect(lambda error: self._view_own(str(error)))
        self.trying.cancelled.connect(self._view_own)
        self._active.changed.connect(self._on_variant)
        self._active.obstacle_changed.connect(self.changed)
        self._profiles.step_selected.connect(self._view_own)

    @property
    def step(self) -> Step | None:
        return next((step for step in self.steps if step.name == self._profiles.selected), None)

    @property
    def trials(self) -> "list[Trial]":
        """The trials of the selected step, newest first."""
        return [each for each in self._trials[::-1] if each.after.name == self._profiles.selected]

    @property
    def pins(self) -> dict[str, str]:
        model = self._active.loaded.model if self._active.loaded else self._models.model
        return dict(model.pins) if model else {}

    def view(self, label: str) -> None:
        """Put a candidate in view, or refuse it with the limit that it exceeds."""
        if step := self.step:
            try:
                self.label = named_candidate(step.candidates, label).label
                self.refusal = ""
            except InputError as error:
                self.refusal = str(error)
            self.changed.emit()

    def attempt(self, label: str) -> None:
        """View a candidate, and time it."""
        self.view(label)
        loaded = self._active.loaded
        if loaded and self.step and not self.refusal:
            self.trying.send(Try(loaded, self.steps.index(self.step), self.label))
            self.changed.emit()

    def toggle_pin(self) -> None:
        """Pin the step to the candidate that is shown, or unpin it if it is pinned to that one."""
        if step := self.step:
            pins = self.pins
            if pins.pop(step.name, None) != self.label:
                pins[step.name] = self.label
            self.set_pins(pins)

    def set_pins(self, pins: dict[str, str]) -> None:
        self._models.set_pins(pins)

    def _on_variant(self) -> None:
        self._trials = []
        if loaded := self._active.loaded:
            self._reading.send(ReadSteps(loaded))
        self._on_steps(())

    def _on_steps(self, steps: tuple[Step, ...]) -> None:
        self.steps = steps
        self._view_own()

    def _on_trial(self, trial: "Trial") -> None:
        self._trials.append(trial)
        self.changed.emit()

    def _view_own(self, refusal: str = "") -> None:
        self.label = self.step.candidate.label if self.step else ""
        self.refusal = refusal
        self.changed.emit()
