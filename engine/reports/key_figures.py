"""The large figures with which the window shows a profile, or the effect of a change."""

from dataclasses import replace

from engine.figures import KeyFigure, Status
from engine.profiling.changes import Tried
from engine.profiling.profile import Profile
from engine.reports.conclusions import whole_job
from engine.timing import UNSTEADY_MARGIN
from engine.vision.metrics.score import METRICS
from engine.wording import counted, duration, rate

_TARGET_STATUS: dict[str | None, Status] = {
    "meets": "good",
    "too close": "warning",
    "misses": "error",
}


def profile_figures(profile: Profile) -> list[KeyFigure]:
    """Return the latency, the throughput, the slowest step, and the times without OpenCL."""
    caption = "latency" if profile.options.batch == 1 else f"for a batch of {profile.options.batch}"
    if profile.pipeline:
        caption += f" with {counted(profile.pipeline.objects, 'object')}"
    status = _TARGET_STATUS.get(profile.target_verdict, "")
    if profile.target_ms:
        verb = "too close to" if profile.target_verdict == "too close" else profile.target_verdict
        caption += f", {verb} the target of {profile.target_ms:g} ms"
    if profile.margin > UNSTEADY_MARGIN:
        caption += f", unsteady (±{profile.margin:.0%})"
    images, _, unit = rate(profile.images_per_s).partition(" ")
    figures = [
        KeyFigure(duration(profile.whole_ms), caption, status=status),
        KeyFigure(images, unit),
    ]
    if whole_job(profile) and profile.stages.images_per_s:
        images, _, unit = rate(profile.stages.images_per_s).partition(" ")
        figures.append(KeyFigure(images, f"{unit} from file to answer"))
    if profile.pipeline:
        if (object_ms := profile.pipeline.ms_per_object) is not None:
            figures.append(KeyFigure(duration(object_ms), "for each object"))
    elif profile.kernels_ms:
        slowest = max(profile.layers, key=lambda step: step.known_ms)
        share = f"{slowest.known_ms / profile.kernels_ms:.0%}"
        figures.append(KeyFigure(share, f"in the slowest of {len(profile.layers):,} steps"))
    for baseline in profile.baselines:
        if baseline.ms is not None:
            figures.append(KeyFigure(duration(baseline.ms), baseline.engine))
    return figures


def latency_figure(before_ms: float, after_ms: float, noise_percent: float = 0) -> KeyFigure:
    """Return two times as one figure. It passes or fails only by more than the noise."""
    status: Status
    if abs(100 * (after_ms - before_ms) / before_ms) <= noise_percent:
        caption = "latency, within the noise"
        status = ""
    elif after_ms < before_ms:
        caption = f"latency, {before_ms / after_ms:.2f}x as fast"
        status = "good"
    else:
        caption = f"latency, {after_ms / before_ms:.2f}x as long"
        status = "error"
    return KeyFigure.of_change(duration(before_ms), duration(after_ms), caption, status)


def tried_figures(tried: Tried) -> list[KeyFigure]:
    """Return a change's effect on the time, and on the score or else on the answers."""
    figures = [latency_figure(tried.before_ms, tried.after_ms, tried.noise)]
    if tried.first_stage_only:
        figures[0] = replace(figures[0], caption=f"first network's {figures[0].caption}")
    score = tried.score
    if score:
        change = score.after - score.before
        margin = "" if score.margin is None else f" ±{score.margin:.3f}"
        caption = f"{METRICS.get(score.metric, score.metric)}, {change:+z.3f}{margin}"
        is_worse = score.margin is not None and change < -score.margin
        values = f"{score.before:.3f}", f"{score.after:.3f}"
        figures.append(KeyFigure.of_change(*values, caption, "warning" if is_worse else ""))
    elif tried.compared:
        same = f"{tried.compared - len(tried.differing):,} of {tried.compared:,}"
        caption = "answers are the same"
        figures.append(KeyFigure(same, caption, status="warning" if tried.differing else "good"))
    return figures
