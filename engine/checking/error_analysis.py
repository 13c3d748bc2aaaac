"""Add an error analysis to a score: its mistakes, slices, thresholds and suspect labels."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from engine.checking.scoring import Scored
from engine.model import Model
from engine.vision.heads.conventions import usual_selection
from engine.vision.metrics.errors.analysis import Analysis, KindCost, Slice, Suspect
from engine.vision.metrics.errors.mistakes import WRONG_CLASS, Mistake
from engine.vision.metrics.errors.slices import find_slices, size_range_of_slice

MAX_STORED_SUSPECTS = 200
_MAIN_CLASS_FRACTION = 0.75


def analysed(scored: Scored, model: Model) -> Scored:
    """Return a score with its mistakes, and with the `Analysis` of them that a report stores."""
    score = scored.score
    diagnosis = scored.scorer.diagnose(scored.tally)
    # Wrong answers come first, ordered by score. Missed objects follow, ordered by size.
    mistakes = sorted(diagnosis.mistakes, key=lambda each: (not each.predicted, -each.severity))
    slices = {}
    for each, images in find_slices(diagnosis, scored.traits, score.metrics).items():
        has_cause = each.is_worse and len(score.classes) > 1
        named = _with_main_class(each, _within(mistakes, each, images)) if has_cause else each
        slices[named] = images
    confusions = Counter((m.truth, m.predicted) for m in mistakes if m.kind == WRONG_CLASS)
    names = image_names(scored)
    kinds = Counter(each.kind for each in mistakes)
    suspects = [each for each in mistakes if each.is_suspect]
    counts = scored.scorer.mistake_counts(diagnosis, usual_selection(model).threshold)
    has_thresholds = score.best_threshold is not None  # A pipeline has none.
    analysis = Analysis(
        kinds=tuple(KindCost(k, kinds[k], diagnosis.costs.get(k)) for k in diagnosis.kinds),
        cost_metric=diagnosis.cost_metric,
        slices=tuple(slices),
        slice_metric=diagnosis.slice_metric,
        thresholds=diagnosis.thresholds if has_thresholds else (),
        thresholds_f1=diagnosis.thresholds_f1 if has_thresholds else None,
        suspect_count=len(suspects),
        suspects=tuple(_suspect(each, names) for each in suspects[:MAX_STORED_SUSPECTS]),
        commonest_confusion=next(((*pair, n) for pair, n in confusions.most_common(1)), None),
        mistakes_by_image={names[image]: count for image, count in counts.items() if count},
    )
    score = replace(score, analysis=analysis)
    return replace(scored, score=score, mistakes=mistakes, slice_images=slices)


def image_names(scored: Scored) -> list[str]:
    """Return each image's path below the data set's folder."""
    folder = scored.score.scope.folder if scored.score.scope else ""
    return [Path(os.path.relpath(path, folder or None)).as_posix() for path in scored.paths]


def mistakes_in(scored: Scored, chosen: Slice) -> list[Mistake]:
    """Return the mistakes that were made in a slice."""
    return _within(scored.mistakes, chosen, scored.slice_images[chosen])


def _within(mistakes: Sequence[Mistake], chosen: Slice, images: frozenset[int]) -> list[Mistake]:
    size_range = size_range_of_slice(chosen)
    if size_range is not None:
        return [each for each in mistakes if each.size_range == size_range]
    return [each for each in mistakes if each.image in images]


def _with_main_class(chosen: Slice, mistakes: Sequence[Mistake]) -> Slice:
    for name, count in Counter(each.truth for each in mistakes).most_common(1):
        if count >= _MAIN_CLASS_FRACTION * len(mistakes):
            return replace(chosen, main_class=name)
    return chosen


def _suspect(mistake: Mistake, names: Sequence[str]) -> Suspect:
    box = mistake.predicted_box
    return Suspect(
        image=names[mistake.image],
        kind=mistake.kind,
        label=mistake.truth,
        predicted=mistake.predicted,
        score=round(mistake.severity, 6),
        box=box and (round(box[0], 2), round(box[1], 2), round(box[2], 2), round(box[3], 2)),
    )
