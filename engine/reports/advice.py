"""Advise on how to speed a network up. The window, `profile` and HTML pages all show this."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from engine.graph.listing import CONVERSIONS
from engine.profiling.blocks import tree_of
from engine.profiling.changes import Change, Tried
from engine.profiling.profile import Profile
from engine.profiling.roofline import headroom
from engine.reports.conclusions import whole_job
from engine.reports.palette import family
from engine.timing import target_verdict
from engine.vision.metrics.score import METRICS
from engine.wording import counted, duration, listed, rate

MAX_CHANGES = 4
_PRODUCT_FAMILIES = "pointwise", "depthwise", "convolution", "matmul"
_TARGET_PHRASES = {
    "meets": "would meet the target",
    "misses": "would miss the target",
    "too close": "would be too close to the target to call",
}

# A change is proposed if it addresses at least this fraction of the time. These are rules of thumb.
_MEMORY_BOUND_FRACTION = 0.25
"""On a CPU, fp16 only saves memory traffic, so memory-bound steps must take this much."""
_MAIN_COST_FRACTION = 0.5
"""Less arithmetic helps only if kernels take this much of a run, and products of the kernels."""
_OVERHEAD_FRACTION = 0.2
"""On a CPU, a batch helps only if this much of a run is spent outside its kernels."""
_HEADROOM_FRACTION = 0.2
"""Tuning is proposed if the headroom is this much of the latency."""


@dataclass(frozen=True)
class Advice:
    text: str
    change: Change | None = None
    """The change that follows the advice, if it can be tried."""


def advise(profile: Profile) -> list[Advice]:
    """Return a summary, a warning if the host's work dominates, and the changes worth trying.

    A change that was tried has its result in place of the reason for proposing it.
    """
    summary = " ".join(
        [_latency_sentence(profile), *whole_job(profile), *_where_the_time_goes(profile)]
    )
    outcomes = {tried.change: outcome(tried, profile.target_ms) for tried in profile.tried}
    proposals = []
    for change in profile.possible:
        text = outcomes.get(change) or _reason(profile, change)
        if text:
            proposals.append(Advice(text, change))
    return [Advice(summary), *map(Advice, _host_costs(profile)), *proposals[:MAX_CHANGES]]


def outcome(tried: Tried, target_ms: float | None = None) -> str:
    return " ".join(outcome_sentences(tried, target_ms))


def outcome_sentences(tried: Tried, target_ms: float | None = None) -> list[str]:
    """Describe what a change did to the time and the answers, and whether it meets a target."""
    percent = 100 * (tried.after_ms - tried.before_ms) / tried.before_ms
    effect = f"{abs(percent):.0f}% {'more' if percent > 0 else 'less'} time"
    if abs(percent) <= tried.noise:
        effect = "within the noise"
    times = f"{duration(tried.before_ms)} to {duration(tried.after_ms)}"
    if tried.change.batch:
        times += " an image"
    if tried.first_stage_only:
        times += " in the first network"
    sentences = [tried.ruined, f"With {tried.change.title}: {times}, {effect}."]
    if target_ms and not (tried.change.batch or tried.first_stage_only):
        verdict = target_verdict(tried.after_ms, tried.noise / 100, target_ms)
        sentences.append(f"That variant {_TARGET_PHRASES[verdict]}.")
    sentences += [_score_sentence(tried) or _answers_sentence(tried), tried.account]
    return list(filter(None, sentences))


def _score_sentence(tried: Tried) -> str:
    score = tried.score
    if not score:
        return ""
    margin = "" if score.margin is None else f" ±{score.margin:.3f}"
    return (
        f"{METRICS.get(score.metric, score.metric)} goes from {score.before:.3f} to "
        f"{score.after:.3f} ({score.after - score.before:+.3f}{margin}) on "
        f"{counted(score.images, 'image')} of {score.dataset}."
    )


def _answers_sentence(tried: Tried) -> str:
    inputs = counted(tried.compared, "input")
    if not tried.compared:
        return "No answers were compared."
    if not tried.differing:
        return f"The answers are the same on {inputs}."
    return f"The answers differ on {len(tried.differing)} of {inputs} ({tried.differing[0]})."


def _latency_sentence(profile: Profile) -> str:
    ms = profile.whole_ms
    target_ms = profile.target_ms
    what = "An image with its tiles" if profile.runs_per_image > 1 else "A run"
    if profile.pipeline:
        what = f"With {counted(profile.pipeline.objects, 'object')}, the pipeline"
        if profile.options.batch > 1 and profile.runs_per_image == 1:
            what += f", for a batch of {profile.options.batch},"
    text = f"{what} takes {duration(ms)} ({rate(profile.images_per_s)})"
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


def _where_the_time_goes(profile: Profile) -> Iterator[str]:
    total_ms = profile.kernels_ms
    if not total_ms:
        return
    family_ms: defaultdict[str, float] = defaultdict(float)
    for step in profile.layers:
        family_ms[family(step.kind)] += step.known_ms
    slowest_family = max(family_ms, key=family_ms.__getitem__)
    tree = tree_of(profile.network, profile.layers)
    parts = [(tree.ms(group), group.title.strip("/")) for group in tree.parts]
    part_ms, part_name = max(parts or [(step.known_ms, step.name) for step in profile.layers])
    yield (
        f"{slowest_family.capitalize()} layers take {family_ms[slowest_family] / total_ms:.0%} of "
        f"the kernels' time, and the slowest part is {part_name}, with {part_ms / total_ms:.0%}."
    )
    if profile.quantised:
        in_float = [step for step in profile.layers if step.dtype != "int8"]
        float_ms = sum(step.known_ms for step in in_float)
        converting_ms = sum(step.known_ms for step in in_float if step.kind in CONVERSIONS)
        yield (
            f"{float_ms / total_ms:.0%} is in float ({counted(len(in_float), 'step')}), with "
            f"{converting_ms / total_ms:.0%} for converting."
        )


def _host_costs(profile: Profile) -> Iterator[str]:
    """Yield a sentence if a stage on the host takes longer than the network."""
    stages = profile.stages
    costs = {
        "decoding the image": stages.decode_ms,
        "preprocessing": stages.preprocess_ms,
        "postprocessing": stages.head_ms,
    }
    slow = {name: ms for name, ms in costs.items() if ms and ms > profile.latency_ms.median}
    if slow:
        remedy = "Supply smaller images"
        if max(slow, key=slow.__getitem__) == "postprocessing":
            remedy = "Raise the threshold, or keep fewer classes"
        parts = listed([f"{name} takes {duration(ms)}" for name, ms in slow.items()])
        yield f"The host costs more than the network: {parts}. {remedy}."


def _reason(profile: Profile, change: Change) -> str:
    """Say which part of the measurement justifies a change. Return "" if it would hardly help."""
    overhead = 1 - profile.kernels_ms / profile.stages.profiled_ms
    kernels_dominate = overhead < _MAIN_COST_FRACTION
    if change.fuse:
        return f"Fusing layers would save launches: there are {len(profile.layers):,} steps now."
    if change.precision == "fp16-fast":
        return "fp16-fast would also multiply in halves, which most such GPUs do twice as fast."
    if change.precision:
        return _reason_for_fp16(profile)
    if change.quantise and kernels_dominate:
        return _reason_for_int8(profile)
    if change.input_size and kernels_dominate:
        pixels = math.prod(change.input_size) / math.prod(profile.model.size)
        title = change.title.capitalize()
        return f"{title} has {pixels:.0%} of the pixels. Small objects may be lost."
    batch_may_help = overhead >= _OVERHEAD_FRACTION or profile.device.kind != "cpu"
    if change.batch and batch_may_help and profile.kernels_ms:
        return (
            f"{change.title.capitalize()} may raise the throughput, but not cut the latency: "
            f"{max(overhead, 0):.0%} of a run is outside the kernels."
        )
    if change.device:
        return f"Another device may be faster: {change.title}."
    if change.tune:
        return _reason_for_tuning(profile)
    return ""


def _reason_for_fp16(profile: Profile) -> str:
    pairs = zip(profile.layers, headroom(profile), strict=True)
    memory_bound_ms = sum(step.known_ms for step, room in pairs if room and room.bound == "memory")
    fraction = memory_bound_ms / (profile.kernels_ms or 1)
    megabytes = sum(step.bytes for step in profile.layers) / 1e6
    saving = f"fp16 would halve the {megabytes:,.1f} MB that a run reads and writes"
    if fraction >= _MEMORY_BOUND_FRACTION:
        return f"{saving}, and memory-bound steps take {fraction:.0%} of the time."
    return "" if profile.device.kind == "cpu" else f"{saving}."


def _reason_for_int8(profile: Profile) -> str:
    products = [step for step in profile.layers if family(step.kind) in _PRODUCT_FAMILIES]
    fraction = sum(step.known_ms for step in products) / profile.kernels_ms
    if fraction <= _MAIN_COST_FRACTION:
        return ""
    return (
        f"int8 would quarter the {profile.model.parameters * 4 / 1e6:,.1f} MB of weights, and may "
        f"speed up the products, which take {fraction:.0%} of the kernels' time."
    )


def _reason_for_tuning(profile: Profile) -> str:
    rooms = [room for room in headroom(profile) if room]
    if not rooms:
        return "Tuning may find faster kernels: it times others for each step."
    headroom_ms = sum(room.could_win_ms for room in rooms)
    if headroom_ms > _HEADROOM_FRACTION * profile.latency_ms.median:
        return f"Tuning may find faster kernels: the headroom is {duration(headroom_ms)}."
    return ""
