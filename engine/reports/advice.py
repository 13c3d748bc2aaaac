"""What to do about a profile, in a few sentences. The window, `profile` and the page share them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from engine.profiling.blocks import tree_of
from engine.profiling.records import Change, Profile, Tried
from engine.profiling.roofline import headroom
from engine.reports.palette import CONVERSIONS, family
from engine.timing import target_verdict
from engine.wording import counted, duration, listed, rate

MOST_CHANGES = 4
_PRODUCTS = "pointwise", "depthwise", "convolution", "matmul"
_TARGET_VERDICTS = {
    "meets": "would meet the target",
    "misses": "would miss the target",
    "too close": "would be too close to the target to call",
}
OVERHEAD = 0.2
"""The share of a run outside its kernels from which a batch is worth trying."""


@dataclass(frozen=True)
class Advice:
    text: str
    change: Change | None = None
    """What would try it."""


def advise(profile: Profile) -> list[Advice]:
    """First where things stand. A change that was tried has its result in place of its reason."""
    results = {tried.change: outcome(tried, profile.target_ms) for tried in profile.tried}
    reasons = ((change, _reason(profile, change)) for change in profile.possible)
    worth = [Advice(results.get(c, text), c) for c, text in reasons if text or c in results]
    standing = " ".join([_standing(profile), *_where(profile)])
    return [Advice(standing), *map(Advice, _host(profile)), *worth[:MOST_CHANGES]]


def outcome(tried: Tried, target_ms: float | None = None) -> str:
    """Describe what a change did. Give no target where the changed variant has its own verdict."""
    before, after, batch = tried.before_ms, tried.after_ms, tried.change.batch
    percent = 100 * (after - before) / before
    gain = f"{abs(percent):.0f}% {'more' if percent > 0 else 'less'} time"
    gain = "within the noise" if abs(percent) <= tried.noise else gain
    text = f"With {tried.change.title}: {duration(before)} to {duration(after)}"
    text += f"{' an image' * bool(batch)}, {gain}"
    if target_ms and not batch:
        verdict = target_verdict(after, tried.noise / 100, target_ms)
        text += f". That variant {_TARGET_VERDICTS[verdict]}"
    sentences = tried.ruined, f"{text}.", _answers(tried), tried.account
    return " ".join(filter(None, sentences))


def _answers(tried: Tried) -> str:
    inputs = counted(tried.compared, "input")
    if not tried.compared:
        return "No answers were compared."
    if not tried.differing:
        return f"The answers are the same on {inputs}."
    return f"The answers differ on {len(tried.differing)} of {inputs} ({tried.differing[0]})."


def _standing(profile: Profile) -> str:
    ms, target_ms = profile.latency_ms.median, profile.target_ms
    text = f"A run takes {duration(ms)} ({rate(profile.images_per_s)})"
    if not target_ms:
        return f"{text}."
    if profile.target_verdict == "too close":
        return (
            f"{text}, give or take {duration(profile.margin * ms)}. Against the target of "
            f"{target_ms:g} ms, that is too close to call."
        )
    if profile.target_verdict == "meets":
        return f"{text}, which meets the target of {target_ms:g} ms."
    return f"{text}, which misses the target of {target_ms:g} ms by {duration(ms - target_ms)}."


def _where(profile: Profile) -> Iterator[str]:
    if not (total_ms := profile.kernels_ms):
        return
    families: dict[str, float] = {}
    for step in profile.layers:
        families[family(step.kind)] = families.get(family(step.kind), 0) + step.known_ms
    kind = max(families, key=families.__getitem__)
    text = f"{kind.capitalize()} layers take {families[kind] / total_ms:.0%} of the kernels' time"
    tree = tree_of(profile.network, profile.layers)
    parts = [(tree.ms(group), group.title.strip("/")) for group in tree.parts]
    ms, name = max(parts or [(step.known_ms, step.name) for step in profile.layers])
    yield f"{text}, and the slowest part is {name}, with {ms / total_ms:.0%}."
    if profile.quantised:
        floats = [step for step in profile.layers if step.dtype != "int8"]
        share, converting = (
            sum(step.known_ms for step in steps) / total_ms
            for steps in (floats, [step for step in floats if step.kind in CONVERSIONS])
        )
        yield (
            f"{share:.0%} is in float ({counted(len(floats), 'step')}), with {converting:.0%} "
            "for converting."
        )


def _host(profile: Profile) -> Iterator[str]:
    stages, latency_ms = profile.stages, profile.latency_ms.median
    costs = {
        "decoding the picture": stages.decode_ms,
        "preprocessing": stages.preprocess_ms,
        "postprocessing": stages.head_ms,
    }
    if dear := {what: ms for what, ms in costs.items() if ms and ms > latency_ms}:
        parts = listed([f"{what} takes {duration(ms)}" for what, ms in dear.items()])
        late = max(dear, key=dear.__getitem__) == "postprocessing"
        remedy = "Raise the threshold, or keep fewer classes" if late else "Supply smaller pictures"
        yield f"The host costs more than the network: {parts}. {remedy}."


def _reason(profile: Profile, change: Change) -> str:
    """What in the measurement speaks for the change; nothing if it would hardly help."""
    latency_ms, kernels_ms = profile.latency_ms.median, profile.kernels_ms
    on_cpu, outside = profile.device.kind == "cpu", 1 - kernels_ms / profile.stages.profiled_ms
    rooms = [(s.known_ms, r) for s, r in zip(profile.layers, headroom(profile), strict=True) if r]
    memory = sum(ms for ms, room in rooms if room.bound == "memory") / (kernels_ms or 1)
    if change.fuse:
        return f"Fusing layers would save launches: there are {len(profile.layers):,} steps now."
    if change.precision and (not on_cpu or memory >= 0.25):
        evidence = f", and memory-bound steps take {memory:.0%} of the time" * (memory >= 0.25)
        megabytes = sum(step.bytes for step in profile.layers) / 1e6
        return f"fp16 would halve the {megabytes:,.1f} MB that a run reads and writes{evidence}."
    products = sum(s.known_ms for s in profile.layers if family(s.kind) in _PRODUCTS)
    if change.quantise and outside < 0.5 and products > kernels_ms / 2:
        return (
            f"int8 would quarter the {profile.model.parameters * 4 / 1e6:,.1f} MB of weights, and "
            f"may speed up the products, which take {products / kernels_ms:.0%} of the kernels' "
            "time."
        )
    if change.input_size and outside < 0.5:
        share = math.prod(change.input_size) / math.prod(profile.model.size)
        return (
            f"{change.title.capitalize()} has {share:.0%} of the pixels. Small objects may be lost."
        )
    if change.batch and (outside >= OVERHEAD or not on_cpu) and kernels_ms:
        return (
            f"{change.title.capitalize()} may raise the throughput, but not cut the latency: "
            f"{max(outside, 0):.0%} of a run is outside the kernels."
        )
    if change.device:
        return f"Another device may be faster: {change.title}."
    if change.tune and (spare_ms := sum(room.could_win_ms for _, room in rooms)) > latency_ms / 5:
        return f"Tuning may find faster kernels: the headroom is {duration(spare_ms)}."
    if change.tune and not rooms:
        return "Tuning may find faster kernels: it times others for each step."
    return ""
