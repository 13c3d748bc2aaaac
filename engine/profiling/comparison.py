"""Two profiles side by side, matched by source layer however each was fused."""

from dataclasses import dataclass

from engine.graph.ops import show
from engine.profiling.records import Profile, TimedStep
from engine.timing import noise_percent


@dataclass(frozen=True)
class Match:
    """The fewest steps of two profiles, by index, that cover the same source layers."""

    layers: tuple[str, ...]
    steps_a: tuple[int, ...]
    steps_b: tuple[int, ...]
    a_ms: float
    b_ms: float

    @property
    def change(self) -> float | None:
        """From A to B, in percent. None for layers that take no time in one of them."""
        return _change(self.a_ms, self.b_ms) if self.a_ms and self.b_ms else None


@dataclass(frozen=True)
class Comparison:
    """Where the batches differ, times are for one image."""

    a: Profile
    b: Profile
    a_ms: float
    b_ms: float
    matches: tuple[Match, ...]
    notes: tuple[str, ...]
    by_kind: bool = False
    """The models have other layers, so a match is all the steps of one kind."""

    @property
    def change(self) -> float:
        """Of the median latency from A to B, in percent. Positive is slower."""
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
        if abs(self.change) < 0.05:
            return f"B takes as long as A: {times}."
        if abs(self.change) <= self.noise:
            return (
                f"The difference, {self.change:+.1f}%, is within the noise of "
                f"±{self.noise:.1f}%: {times}."
            )
        more = "more" if self.change > 0 else "less"
        return f"B takes {abs(self.change):,.1f}% {more} time than A: {times}."


def compare(a: Profile, b: Profile) -> Comparison:
    same_batch = a.options.batch == b.options.batch
    images_a, images_b = (1, 1) if same_batch else (a.options.batch, b.options.batch)
    matches, steps, by_kind = [], [*a.layers, *b.layers], not _same_layers(a, b)
    covers = [(step.kind,) if by_kind else _covered(step) for step in steps]
    for group in _groups(covers):
        steps_a = tuple(index for index in group if index < len(a.layers))
        steps_b = tuple(index - len(a.layers) for index in group if index >= len(a.layers))
        ours, theirs = [a.layers[i] for i in steps_a], [b.layers[i] for i in steps_b]
        layers = dict.fromkeys(name for index in group for name in covers[index])
        times = sum(s.known_ms for s in ours) / images_a, sum(s.known_ms for s in theirs) / images_b
        matches.append(Match(tuple(layers), steps_a, steps_b, *times))
    latencies = a.latency_ms.median / images_a, b.latency_ms.median / images_b
    return Comparison(a, b, *latencies, tuple(matches), _notes(a, b), by_kind)


def _change(before: float, after: float) -> float:
    return 100 * (after - before) / before


def _covered(step: TimedStep) -> tuple[str, ...]:
    return step.source_layers or (step.name,)


def _same_layers(a: Profile, b: Profile) -> bool:
    """Names alone do not tell: any two ResNets share most of theirs."""
    ours, theirs = ({name for step in p.layers for name in step.source_layers} for p in (a, b))
    sizes = sorted((a.model.parameters, b.model.parameters))
    return 2 * len(ours & theirs) >= len(ours | theirs) and sizes[1] <= 1.1 * sizes[0]


def _groups(covers: list[tuple[str, ...]]) -> list[list[int]]:
    """The indices of steps that are linked by sharing layers, in order of appearance."""
    parents = list(range(len(covers)))

    def root(index: int) -> int:
        while parents[index] != index:
            parents[index] = parents[parents[index]]
            index = parents[index]
        return index

    owners: dict[str, int] = {}
    for index, layers in enumerate(covers):
        for layer in layers:
            parents[root(index)] = root(owners.setdefault(layer, index))
    groups: dict[int, list[int]] = {}
    for index in range(len(covers)):
        groups.setdefault(root(index), []).append(index)
    return list(groups.values())


def _notes(a: Profile, b: Profile) -> tuple[str, ...]:
    shapes = a.model.input_shape, b.model.input_shape
    resized = shapes[0][1:] != shapes[1][1:]
    if bool(a.model.weights_sha256) != bool(
        b.model.weights_sha256
    ):  # An older report's hash differs.
        differ = a.model.parameters != b.model.parameters
    elif resized:
        differ = (a.model.weights_sha256, a.model.parameters) != (
            b.model.weights_sha256,
            b.model.parameters,
        )
    else:
        differ = a.model.sha256 != b.model.sha256
    doubts = {
        "The two models differ in their layers or weights.": differ,
        f"The input sizes differ: {show(shapes[0])} and {show(shapes[1])}.": resized,
        "The batches differ, so times are for one image.": a.options.batch != b.options.batch,
    }
    return (
        *(note for note, holds in doubts.items() if holds),
        *(f"A: {warning}" for warning in a.warnings),
        *(f"B: {warning}" for warning in b.warnings),
    )
