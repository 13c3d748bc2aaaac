"""Compare the profiles of several variants by accuracy, latency and size, and select one."""

from collections.abc import Sequence
from dataclasses import replace

from engine.graph.ops import show
from engine.profiling.profile import Profile
from engine.reports.tables import target_mark
from engine.tables import Cell, Column, Table
from engine.timing import UNSTEADY_MARGIN, noise_percent
from engine.vision.metrics.score import METRICS, Score
from engine.wording import counted, duration, listed

_SMALLEST_SHOWN = 0.0005
"""A loss below this would be printed as 0.000."""


def variant_name(profile: Profile) -> str:
    """Name a variant by its model, input size, options and device."""
    device = profile.device.name + profile.board_suffix
    return f"{profile.model.name} {show(profile.model.size)}, {profile.options_text}, {device}"


def variant_names(profiles: Sequence[Profile]) -> list[str]:
    """Name each variant with the settings that set it apart, and its device unless all share it."""
    devices = {(profile.device, profile.board_suffix) for profile in profiles}
    full_names = [variant_name(profile) for profile in profiles]
    names = []
    for profile, name in zip(profiles, full_names, strict=True):
        namesakes = [p for p, other in zip(profiles, full_names, strict=True) if other == name]
        differences = [
            f"{key.lower()} {value}"
            for key, value in profile.model.settings.items()
            if any(other.model.settings.get(key) != value for other in namesakes)
        ]
        if len(devices) == 1:
            name = name.removesuffix(f", {profile.device.name}{profile.board_suffix}")
        names.append(", ".join([name, *differences]))
    return names


def decision_table(profiles: Sequence[Profile], names: Sequence[str] = ()) -> Table:
    """Return a row for each variant, which compares it with the first."""
    first = profiles[0]
    metric = next((profile.score.metric for profile in profiles if profile.score), "")
    columns = (
        Column("#", "d"),
        Column("Variant"),
        Column(METRICS.get(metric, metric or "Accuracy"), ".3f"),
        Column("Change", "+.3f", "In accuracy, from the first"),
        Column("±", ".3f", "Half the 95% interval of that change, over images like these"),
        Column("Verdict", help="Whether the change is more than chance in the choice of images"),
        Column("ms", ",.2f", "The median latency for an image"),
        Column("Timing", help="Marks a latency that varied, or that other programs slowed"),
        Column("Speed-up", ".2f", "The first one's time over this one's"),
        Column("Target", help="Whether the latency meets the target"),
        Column("Memory MB", ",.1f", "On the device"),
        Column("File MB", ",.2f"),
    )
    rows = []
    named = zip(profiles, names or variant_names(profiles), strict=True)
    for number, (profile, name) in enumerate(named, 1):
        score = profile.score
        file_bytes = profile.model.file_bytes
        row = (
            number,
            name,
            score.metrics.get(metric) if score else None,
            *(score_change(score, first.score) if number > 1 else (None, None, None)),
            profile.image_ms,
            f"unsteady, ±{profile.margin:.0%}" if profile.margin > UNSTEADY_MARGIN else None,
            profile.images_per_s / first.images_per_s,
            target_mark(profile),
            profile.memory.total / 1e6,
            file_bytes and file_bytes / 1e6,
        )
        rows.append(row)
    return Table(columns, rows).filled()


def score_change(score: Score | None, base: Score | None) -> tuple[Cell, Cell, str]:
    """Return a score's change from the base, the change's margin, and the verdict."""
    if not (score and base):
        return None, None, ""
    if _are_of_different_releases(score, base):
        return None, None, "scored by another release"
    if not score.pairs_with(base):
        return None, None, "other images or classes"
    change = score.value - base.value
    margin = score.margin(base)
    if margin is None:
        return change, None, "too few images"
    if abs(change) <= margin:
        return change, margin, "within noise"
    return change, margin, "better" if change > 0 else "worse"


def _are_of_different_releases(score: Score, other: Score) -> bool:
    """Return whether only one has a scope. The earlier kind of score cannot be paired with it."""
    return (score.scope is None) != (other.scope is None)


def decision(
    profiles: Sequence[Profile], names: Sequence[str] = (), numbers: Sequence[int] = ()
) -> list[str]:
    """Name the one variant to take, as far as the figures tell, and say why.

    The variants are numbered from 1, unless they have `numbers` of their own.
    """
    numbers = numbers or range(1, len(profiles) + 1)
    names = names or variant_names(profiles)
    base = profiles[0].score
    all_scores = {n: profile.score for n, profile in enumerate(profiles) if profile.score}
    scores = {n: score for n, score in all_scores.items() if base and score.pairs_with(base)}
    if not base or len(scores) < 2:
        return _why_not_compared(list(all_scores.values()))

    eligible = list(scores)
    among = ""
    target_ms = profiles[0].target_ms
    if target_ms:
        verdicts = {n: replace(profiles[n], target_ms=target_ms).target_verdict for n in scores}
        eligible = [n for n in scores if verdicts[n] == "meets"]
        among = f" of those that meet the target of {target_ms:g} ms"
        if not eligible:
            close = [str(numbers[n]) for n in scores if verdicts[n] == "too close"]
            doubt = f" For {listed(close)} it is too close to call." if close else ""
            return [f"None clearly meets the target of {target_ms:g} ms.{doubt}"]

    most_accurate = max(eligible, key=lambda n: scores[n].value)
    as_accurate = [
        n for n in eligible if score_change(scores[n], scores[most_accurate])[2] != "worse"
    ]
    fastest = min(as_accurate, key=lambda n: profiles[n].image_ms)
    # A gain in speed that is only noise is not worth any accuracy.
    as_fast = [n for n in as_accurate if not _is_slower(profiles[n], profiles[fastest])]
    winner = max(as_fast, key=lambda n: scores[n].value)
    reason = f"it is the most accurate{among}"
    if winner != most_accurate:
        reason = f"no faster one is as accurate, within the noise, as the best{among}"
    figures = f"{duration(profiles[winner].image_ms)} and {scores[winner].value:.3f}"
    sentences = [f"Take {numbers[winner]} ({names[winner]}), at {figures}: {reason}."]
    if winner:
        sentences.append(_against_the_first(profiles[winner], profiles[0]))
    unsteady = [str(numbers[n]) for n in scores if profiles[n].margin > UNSTEADY_MARGIN]
    if unsteady:
        sentences.append(f"The times of {listed(unsteady)} are unsteady, so measure those again.")
    return sentences


def _is_slower(profile: Profile, other: Profile) -> bool:
    """Return whether a profile is slower than another by more than the noise of the two."""
    percent = 100 * (profile.image_ms / other.image_ms - 1)
    return percent > noise_percent(profile.margin, other.margin)


def _against_the_first(profile: Profile, first: Profile) -> str:
    """Say what the selected variant gains and loses against the first one."""
    assert profile.score and first.score
    speed = "takes the same time as the first, within the noise"
    if _is_slower(first, profile) or _is_slower(profile, first):
        speed = f"is {first.image_ms / profile.image_ms:.2f} times as fast as the first"
    change = profile.score.value - first.score.value
    margin = profile.score.margin(first.score)
    images = counted(first.score.images, "image")
    if margin is None:
        return f"It {speed}. Its score differs by {change:+.3f}, but {images} are too few to tell."
    if abs(change) > margin:
        return f"It {speed}, and {'gains' if change > 0 else 'loses'} {abs(change):.3f}."
    if margin - change < _SMALLEST_SHOWN:
        return f"It {speed}, and loses no accuracy."
    return f"It {speed}, but {images} cannot rule out a loss of up to {margin - change:.3f}."


def _why_not_compared(scores: Sequence[Score]) -> list[str]:
    if any(_are_of_different_releases(score, scores[0]) for score in scores):
        return [
            "A score of an earlier release does not record what it scored, so it cannot be "
            "compared with a new one. Evaluate that variant again."
        ]
    if len(scores) > 1:
        return ["Their scores are on different images or classes, and cannot be compared."]
    return []
