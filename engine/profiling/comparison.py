"""Compare two profiles layer by layer, even if their layers were fused differently."""

from dataclasses import dataclass

from engine.graph.ops import show
from engine.profiling.facts import ModelFacts
from engine.profiling.profile import Profile
from engine.timing import noise_percent

_NEGLIGIBLE_PERCENT = 0.05
"""A smaller change would be printed as 0.0%."""
_SAME_MODEL_PARAMETER_RATIO = 1.1
"""Quantising or folding changes a model's number of parameters by less than this factor."""


@dataclass(frozen=True)
class Match:
    """The smallest sets of two profiles' steps, by index, that compute the same layers."""

    layers: tuple[str, ...]
    steps_a: tuple[int, ...]
    steps_b: tuple[int, ...]
    a_ms: float
    b_ms: float

    @property
    def change(self) -> float | None:
        """The change from A to B in percent. None if the layers take no time in one of them."""
        return _change(self.a_ms, self.b_ms) if self.a_ms and self.b_ms else None


@dataclass(frozen=True)
class Comparison:
    """Profile B against profile A. If their batches differ, its times are for one image."""

    a: Profile
    b: Profile
    a_ms: float
    b_ms: float
    matches: tuple[Match, ...]
    notes: tuple[str, ...]
    by_kind: bool = False
    """Whether the models have different layers, so that a match is all the steps of one kind."""

    @property
    def change(self) -> float:
        """The change in the median latency from A to B, in percent. Positive is slower."""
        return _change(self.a_ms, self.b_ms)

    @property
    def noise(self) -> float:
        """The change in percent that the scatter of their own runs could make."""
        return noise_percent(self.a.margin, self.b.margin)

    @property
    def title(self) -> str:
        return f"A: {self.a.title}\nB: {self.b.title}"

    def __str__(self) -> str:
        times = f"{self.a_ms:,.3f} ms to {self.b_ms:,.3f} ms"
        if abs(self.change) < _NEGLIGIBLE_PERCENT:
            return f"B takes as long as A: {times}."
        if abs(self.change) <= self.noise:
            return (
                f"The difference, {self.change:+.1f}%, is within the noise of "
                f"±{self.noise:.1f}%: {times}."
            )
        more = "more" if self.change > 0 else "less"
        return f"B takes {abs(self.change):,.1f}% {more} time than A: {times}."


def compare(a: Profile, b: Profile) -> Comparison:
    """Match the steps of two profiles, and compare their times."""
    is_tiled = max(a.runs_per_image, b.runs_per_image) > 1
    is_per_run = a.options.batch == b.options.batch and not is_tiled
    a_images = 1 if is_per_run else a.options.batch / a.runs_per_image
    b_images = 1 if is_per_run else b.options.batch / b.runs_per_image
    by_kind = not have_same_layers(a, b)

    # A's steps come first in this list, and B's follow.
    steps = [*a.layers, *b.layers]
    names = [(step.kind,) if by_kind else step.source_layers or (step.name,) for step in steps]
    a_count = len(a.layers)
    matches = []
    for group in _connected_groups(names):
        steps_a = tuple(index for index in group if index < a_count)
        steps_b = tuple(index - a_count for index in group if index >= a_count)
        match = Match(
            layers=tuple(dict.fromkeys(name for index in group for name in names[index])),
            steps_a=steps_a,
            steps_b=steps_b,
            a_ms=sum(a.layers[index].known_ms for index in steps_a) / a_images,
            b_ms=sum(b.layers[index].known_ms for index in steps_b) / b_images,
        )
        matches.append(match)
    a_ms = a.latency_ms.median / a_images
    b_ms = b.latency_ms.median / b_images
    if a.pipeline or b.pipeline:
        a_ms, b_ms = (each.whole_ms if is_per_run else each.image_ms for each in (a, b))
    return Comparison(a, b, a_ms, b_ms, tuple(matches), _notes(a, b), by_kind)


def _change(before: float, after: float) -> float:
    return 100 * (after - before) / before


def have_same_layers(a: Profile, b: Profile) -> bool:
    """Return whether at least half of the layers' names match, and the models' sizes do.

    Names alone do not tell, since any two ResNets share most of theirs.
    """
    fewer, more = sorted((a.model.parameters, b.model.parameters))
    shared = a.source_layers & b.source_layers
    names_match = 2 * len(shared) >= len(a.source_layers | b.source_layers)
    return names_match and more <= _SAME_MODEL_PARAMETER_RATIO * fewer


def _connected_groups(names: list[tuple[str, ...]]) -> list[list[int]]:
    """Group the indices of the entries that share a name, directly or through other entries."""
    parents = list(range(len(names)))  # This is a union-find structure.

    def root(index: int) -> int:
        while parents[index] != index:
            parents[index] = parents[parents[index]]
            index = parents[index]
        return index

    first_with_name: dict[str, int] = {}
    for index, own_names in enumerate(names):
        for name in own_names:
            parents[root(index)] = root(first_with_name.setdefault(name, index))
    groups: dict[int, list[int]] = {}
    for index in range(len(names)):
        groups.setdefault(root(index), []).append(index)
    return list(groups.values())


def _notes(a: Profile, b: Profile) -> tuple[str, ...]:
    """Return the reasons to read the comparison with care."""
    notes = []
    a_shape = a.model.input_shape
    b_shape = b.model.input_shape
    sizes_differ = a_shape[1:] != b_shape[1:]
    if _are_different_models(a.model, b.model, sizes_differ):
        notes.append("The two models differ in their layers or weights.")
    if sizes_differ:
        notes.append(f"The input sizes differ: {show(a_shape)} and {show(b_shape)}.")
    if max(a.runs_per_image, b.runs_per_image) > 1:
        notes.append("Times are for one image with all of its tiles.")
    elif a.options.batch != b.options.batch:
        notes.append("The batches differ, so times are for one image.")
    notes += _pipeline_notes(a, b)
    notes += [f"A: {warning}" for warning in a.warnings]
    notes += [f"B: {warning}" for warning in b.warnings]
    return tuple(notes)


def _pipeline_notes(a: Profile, b: Profile) -> list[str]:
    if not (a.pipeline or b.pipeline):
        return []
    notes = ["The totals are those of all stages, and the steps those of the first."]
    if not (a.pipeline and b.pipeline):
        notes.append(f"Only {'A' if a.pipeline else 'B'} has a second stage.")
    elif a.pipeline.objects != b.pipeline.objects:
        counts = f"{a.pipeline.objects:,} and {b.pipeline.objects:,}"
        notes.append(f"The numbers of objects differ: {counts}. `profile --objects` sets them.")
    return notes


def _are_different_models(a: ModelFacts, b: ModelFacts, sizes_differ: bool) -> bool:
    if bool(a.weights_sha256) != bool(b.weights_sha256):
        return a.parameters != b.parameters  # One is an older report, with another kind of hash.
    if sizes_differ:
        return (a.weights_sha256, a.parameters) != (b.weights_sha256, b.parameters)
    return a.sha256 != b.sha256
