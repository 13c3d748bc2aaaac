"""Variants in one table: accuracy, latency, memory and size, with what is only noise."""

from collections.abc import Sequence
from dataclasses import astuple, replace

from engine.analysis.profile import Profile
from engine.analysis.tables import Cell, Column, Table, target_mark
from engine.analysis.uncertainty import UNSTEADY, noise_percent
from engine.graph.ops import show
from engine.vision.metrics.score import METRICS, Score
from engine.wording import counted, duration, listed

_MARGIN = "Half the 95% interval"


def variant_name(profile: Profile) -> str:
    return (
        f"{profile.model.name} {show(profile.model.size)}, {profile.set_up}, {profile.device.name}"
        + profile.on_board
    )


def variant_names(profiles: Sequence[Profile]) -> list[str]:
    """Without the device if they all share it, and with the settings in which they differ."""
    devices, settings = (
        {(p.device, p.on_board) for p in profiles},
        [p.model.settings for p in profiles],
    )
    names = [variant_name(profile) for profile in profiles]
    short = []
    for profile, name in zip(profiles, names, strict=True):
        twins = [each for each, other in zip(settings, names, strict=True) if other == name]
        own = [
            f"{k.lower()} {v}"
            for k, v in profile.model.settings.items()
            if any(t.get(k) != v for t in twins)
        ]
        where = (
            name
            if len(devices) > 1
            else name.removesuffix(f", {profile.device.name}{profile.on_board}")
        )
        short.append(", ".join([where, *own]))
    return short


def decision_table(profiles: Sequence[Profile], names: Sequence[str] = ()) -> Table:
    """Each against the first."""
    first, base = profiles[0], next((p.score for p in profiles if p.score), None)
    metric = base.metric if base else ""
    columns = (
        Column("#", "d"), Column("Variant"),
        Column(METRICS.get(metric, metric or "Accuracy"), ".3f"),
        Column("Change", "+.3f", "In accuracy, from the first"),
        Column("±", ".3f", f"{_MARGIN} of that change, over pictures like these"),
        Column("Verdict", help="Whether the change is more than chance in the choice of pictures"),
        Column("ms", ",.2f", "The median latency for an image"),
        Column("Timing", help="Marks a latency that varied, or that other programs slowed"),
        Column("Speed-up", ".2f", "The first one's time over this one's"),
        Column("Target", help="Whether the latency meets the target"),
        Column("Memory MB", ",.1f", "On the device"), Column("File MB", ",.2f"),
    )  # fmt: skip
    rows = []
    for number, (profile, name) in enumerate(
        zip(profiles, names or variant_names(profiles), strict=True)
    ):
        score, size = profile.score, profile.model.file_bytes
        rows.append((
            number + 1, name, score.metrics.get(metric) if score else None,
            *(_against(score, first.score) if number else (None, None, None)),
            profile.image_ms,
            f"unsteady, ±{profile.margin:.0%}" if profile.margin > UNSTEADY else None,
            profile.images_per_s / first.images_per_s,
            target_mark(profile),
            sum(astuple(profile.memory)) / 1e6, size and size / 1e6,
        ))  # fmt: skip
    return Table(columns, rows).filled()


def _against(score: Score | None, base: Score | None) -> tuple[Cell, Cell, str]:
    if not (score and base):
        return None, None, ""
    if not score.pairs_with(base):
        return None, None, "other pictures or classes"
    change, margin = score.value - base.value, score.margin(base)
    if margin is None:
        return change, None, "too few pictures"
    return (
        change,
        margin,
        "within noise" if abs(change) <= margin else "better" if change > 0 else "worse",
    )


def decision(profiles: Sequence[Profile], names: Sequence[str] = ()) -> list[str]:
    """Name the one variant to take, as far as the figures tell, and say why."""
    base, names = profiles[0].score, names or variant_names(profiles)
    scores = {
        n: p.score for n, p in enumerate(profiles) if base and p.score and p.score.pairs_with(base)
    }
    if not base or len(scores) < 2:
        if sum(profile.score is not None for profile in profiles) < 2:
            return []
        return ["Their scores are on different images or classes, and cannot be compared."]

    eligible, among = list(scores), ""
    if target_ms := profiles[0].target_ms:
        verdicts = {n: replace(profiles[n], target_ms=target_ms).target_verdict for n in scores}
        eligible = [n for n in scores if verdicts[n] == "meets"]
        among = f" of those that meet the target of {target_ms:g} ms"
        if not eligible:
            close = [str(n + 1) for n in scores if verdicts[n] == "too close"]
            doubt = f" For {listed(close)} it is too close to call." if close else ""
            return [f"None clearly meets the target of {target_ms:g} ms.{doubt}"]

    most_accurate = max(eligible, key=lambda n: scores[n].value)
    level = [n for n in eligible if _against(scores[n], scores[most_accurate])[2] != "worse"]
    fastest = min(level, key=lambda n: profiles[n].image_ms)
    # A gain in speed that is only noise is not worth any accuracy.
    as_fast = [n for n in level if not _is_slower(profiles[n], profiles[fastest])]
    winner = max(as_fast, key=lambda n: scores[n].value)
    reason = f"it is the most accurate{among}"
    if winner != most_accurate:
        reason = f"no faster one is as accurate, within the noise, as the best{among}"
    figures = f"{duration(profiles[winner].image_ms)} and {scores[winner].value:.3f}"
    sentences = [f"Take {winner + 1} ({names[winner]}), at {figures}: {reason}."]
    if winner:
        sentences.append(_against_the_first(profiles[winner], profiles[0]))
    if unsteady := [str(n + 1) for n in scores if profiles[n].margin > UNSTEADY]:
        sentences.append(f"The times of {listed(unsteady)} are unsteady, so measure those again.")
    return sentences


def _is_slower(profile: Profile, other: Profile) -> bool:
    percent = 100 * (profile.image_ms / other.image_ms - 1)
    return percent > noise_percent(profile.margin, other.margin)


def _against_the_first(profile: Profile, first: Profile) -> str:
    assert profile.score and first.score
    speed = "takes the same time as the first, within the noise"
    if _is_slower(first, profile) or _is_slower(profile, first):
        speed = f"is {first.image_ms / profile.image_ms:.2f} times as fast as the first"
    change, margin = profile.score.value - first.score.value, profile.score.margin(first.score)
    images = counted(first.score.images, "image")
    if margin is None:
        return f"It {speed}. Its score differs by {change:+.3f}, but {images} are too few to tell."
    if abs(change) > margin:
        return f"It {speed}, and {'gains' if change > 0 else 'loses'} {abs(change):.3f}."
    if margin - change < 0.0005:
        return f"It {speed}, and loses no accuracy."
    return f"It {speed}, but {images} cannot rule out a loss of up to {margin - change:.3f}."


def score_sentences(score: Score) -> list[str]:
    figures = ", ".join(
        f"{METRICS.get(key, key)} {value:.3f}" for key, value in score.metrics.items()
    )
    margin = score.margin()
    said = f"{figures} on {counted(score.images, 'picture')} of {score.dataset}."
    if margin is not None:
        said += f" On other pictures like these, expect the first within ±{margin:.3f}."
    if score.best_f1 is not None:
        said += f" The best F1, {score.best_f1:.3f}, is at a threshold of {score.best_threshold:g}."
    left = (
        f"{counted(score.problem_count, 'picture or label is', 'pictures or labels are')} left out."
    )
    return [said, *score.notes, *[left] * bool(score.problem_count)]


def classes_table(score: Score) -> Table:
    noun = "Pictures" if score.metric in ("top1", "miou") else "Objects"
    titles = (
        METRICS.get(key, key).replace("mAP", "AP").replace("mIoU", "IoU") for key in score.metrics
    )
    columns = (Column("Class"), Column(noun, ",d"), *(Column(title, ".3f") for title in titles))
    return Table(
        columns, [(c.name, c.count, *map(c.metrics.get, score.metrics)) for c in score.classes]
    )
