"""A pin fixes the kernel of one step. This module is the only one that parses a pin's label.

A label is a kernel family followed by knobs, such as `vector pixels=6 vectors=2 chunk_kb=192`.
It may end in `group=N`, which sets the work-group size. Users keep labels in their definitions,
so a label that has been released must keep its meaning.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile

from engine.errors import InputError
from engine.graph.ops import Custom
from engine.kernels.launch import Candidate
from engine.planning.limits import obstacle

_WORK_GROUP_SUFFIX = re.compile(r"group=(-?\d{1,9})")


@dataclass(frozen=True)
class Pin:
    """A parsed label."""

    family: str
    """The words before the first knob, such as `int8 tensor`."""
    knobs: tuple[str, ...] = ()
    """The words after the family, each of the form `name=value`, without the work-group size."""
    group: int | None = None
    """The work-group size, if the label sets one."""

    @classmethod
    def parse(cls, label: str) -> "Pin":
        """Split a label into its parts. Any text parses, but it may name no candidate."""
        words = label.split()
        group = None
        suffix = _WORK_GROUP_SUFFIX.fullmatch(words[-1]) if len(words) > 1 else None
        if suffix:
            group = int(suffix[1])
            words.pop()
        family = list(takewhile(lambda word: "=" not in word, words))
        return cls(" ".join(family), tuple(words[len(family) :]), group)

    @property
    def candidate_label(self) -> str:
        """The label without its work-group size, as a step's list of candidates has it."""
        return " ".join([self.family, *self.knobs]).strip()

    @property
    def knob_names(self) -> set[str]:
        return {knob.partition("=")[0] for knob in self.knobs}

    def find(self, candidates: Sequence[Candidate]) -> Candidate | None:
        """Return the candidate that the pin names, with its default work-group size."""
        wanted = self.candidate_label
        return next((candidate for candidate in candidates if candidate.label == wanted), None)

    def choose(self, candidates: Sequence[Candidate]) -> Candidate:
        """Return the candidate that the pin names, with the pin's work-group size.

        Raises `InputError` if there is no such candidate, or if it does not fit the device.
        """
        candidate = self.find(candidates)
        if not candidate:
            raise InputError(
                f"On this device the step has no kernel '{self.candidate_label}'. "
                f"One of its kernels is '{candidates[0].label}'."
            )
        if self.group is not None:
            candidate = _with_group(candidate, self.group)
        if reason := obstacle(candidate):
            raise InputError(f"'{candidate.label}' does not fit the device: {reason}.")
        return candidate


Pins = Mapping[str, Pin]
"""Pins by the name of their step."""


def parse_pins(labels: Mapping[str, str]) -> Pins:
    return {step_name: Pin.parse(label) for step_name, label in labels.items()}


def named_candidate(candidates: Sequence[Candidate], label: str) -> Candidate:
    """Return the candidate that a label names. Raises `InputError` if it cannot be used."""
    return Pin.parse(label).choose(candidates)


def _with_group(candidate: Candidate, group: int) -> Candidate:
    if all(launch.group == group for launch in candidate.launches):
        return candidate
    if group < 1:
        raise InputError("A work-group has at least 1 work-item.")
    if isinstance(candidate.task.op, Custom):
        raise InputError("A custom kernel's work-group size is its 'group' in the definition.")
    if not any(launch.any_group for launch in candidate.launches):
        raise InputError(
            f"'{candidate.label}' is built for work-groups of {candidate.launches[-1].group}. "
            "Pick another kernel."
        )
    return replace(candidate, group=group)
