"""Check reports against limits on accuracy and latency, so that a script can pass or fail."""

from collections.abc import Sequence
from dataclasses import dataclass

from engine.errors import InputError
from engine.profiling.comparison import Comparison
from engine.profiling.profile import Profile
from engine.reports.error_analysis.changes import RECORD_KEYS, changes_between
from engine.reports.selection import score_change, variant_names
from engine.vision.metrics.score import METRICS, Score
from engine.vision.parts import Record

_DIGITS = 9
"""Figures are rounded to this many decimals, so that one which is exactly at its limit passes."""


@dataclass(frozen=True)
class Limits:
    """How much worse than the baseline a report may be. None sets no limit."""

    max_drop: float | None = None
    """The allowed loss in the main metric, from 0 to 1."""
    max_slowdown: float | None = None
    """The allowed rise in latency, in percent."""

    def failures(self, comparison: Comparison, name: str) -> list[str]:
        """Return a sentence for each limit that B breaks. `name` is what they call B.

        With a limit on accuracy, scores that cannot be compared raise `InputError`, because a gate
        that has no evidence must not pass.
        """
        failures = []
        if self.max_drop is not None:
            before, after = _paired_scores(comparison, name)
            drop = before.value - after.value
            if round(drop, _DIGITS) > self.max_drop:
                margin = after.margin(before)
                amount = f"{drop:.4f}" if margin is None else f"{drop:.4f} (± {margin:.4f})"
                failures.append(
                    f"{name} loses {amount} of {_metric_name(after)}, from {before.value:.4f} to "
                    f"{after.value:.4f}, and the limit is {self.max_drop:g}."
                )
        if self.max_slowdown is not None and round(comparison.change, _DIGITS) > self.max_slowdown:
            failures.append(
                f"{name} is {comparison.change:.1f}% slower than A, and the limit is "
                f"{self.max_slowdown:g}%."
            )
        return failures


def score_failures(score: Score, min_score: float | None) -> list[str]:
    """Return a sentence if the main metric is below `min_score`, and otherwise none."""
    if min_score is None or round(score.value, _DIGITS) >= min_score:
        return []
    return [f"{_metric_name(score)} is {score.value:.4f}, below the minimum of {min_score:g}."]


def comparison_record(
    files: Sequence[str], comparisons: Sequence[Comparison], failures: Sequence[Sequence[str]]
) -> Record:
    """Return the object that `layerscope compare --json` prints.

    `files` names the baseline and then each other report. The other two arguments have an entry for
    each of those others.
    """
    profiles = [comparisons[0].a, *(each.b for each in comparisons)]
    names = variant_names(profiles)
    baseline, *others = map(_report_record, files, names, profiles)
    for record, comparison, own_failures in zip(others, comparisons, failures, strict=True):
        change, margin, verdict = score_change(comparison.b.score, comparison.a.score)
        record.update(
            latency_change_percent=comparison.change,
            latency_noise_percent=comparison.noise,
            speed_up=comparison.a_ms / comparison.b_ms,
            score_change=change,
            score_margin=margin,
            score_verdict=verdict or None,
            notes=list(comparison.notes),
            failures=list(own_failures),
        )
        changes = changes_between(comparison.a.score, comparison.b.score)
        record.update(changes.record() if changes else dict.fromkeys(RECORD_KEYS))
    return {"passed": not any(failures), "baseline": baseline, "reports": others}


def _report_record(file: str, name: str, profile: Profile) -> Record:
    score = profile.score
    return {
        "file": file,
        "variant": name,
        "latency_ms": profile.whole_ms,
        "batch": profile.options.batch,
        "target": profile.target_verdict or None,
        "images": score.images if score else None,
        "metrics": score.metrics if score else None,
    }


def _paired_scores(comparison: Comparison, name: str) -> tuple[Score, Score]:
    before = comparison.a.score
    after = comparison.b.score
    if not (before and after):
        raise InputError(
            f"{name if before else 'A'} has no score, so a drop cannot be measured. Write the "
            "reports with `layerscope evaluate --report`."
        )
    change, _, verdict = score_change(after, before)
    if change is None:
        raise InputError(
            f"The scores of A and {name} cannot be compared ({verdict}), so a drop cannot be "
            "measured. Evaluate both again on the same images."
        )
    return before, after


def _metric_name(score: Score) -> str:
    return METRICS.get(score.metric, score.metric)
