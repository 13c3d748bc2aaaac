"""Put a score on a data set into sentences and tables."""

from engine.figures import KeyFigure
from engine.tables import Cell, Column, Table
from engine.vision.datasets.dataset import Counts
from engine.vision.metrics.score import METRICS, SIZE_METRICS, Score
from engine.wording import counted, listed

_FEWEST_FOR_TOP5 = 6
"""With fewer classes than this, the best five always include the right one."""


def shown_metrics(score: Score) -> dict[str, float]:
    """Return the metrics for all sizes of object, without a top-5 that cannot be wrong."""
    hidden = set(SIZE_METRICS)
    if len(score.classes) < _FEWEST_FOR_TOP5 and score.metrics.get("top5") == 1:
        hidden.add("top5")
    return {key: value for key, value in score.metrics.items() if key not in hidden}


def score_figures(score: Score) -> list[KeyFigure]:
    """Return the few figures that sum a score up."""
    figures = []
    margin = score.margin()
    for key, value in shown_metrics(score).items():
        caption = METRICS.get(key, key)
        if key == score.metric and margin is not None:
            caption += f" ± {margin:.3f}"
        figures.append(KeyFigure(f"{value:.3f}", caption))
        if key == score.metric and score.untiled:
            figures.append(KeyFigure(f"{score.untiled.metrics[key]:.3f}", "without tiles"))
    figures.append(KeyFigure(f"{score.images:,}", "image" if score.images == 1 else "images"))
    if score.analysis:
        count = score.analysis.mistake_count
        figures.append(KeyFigure(f"{count:,}", "mistake" if count == 1 else "mistakes"))
    return figures


def score_sentences(score: Score) -> list[str]:
    """Return the score in words, and then its notes."""
    figures = ", ".join(
        f"{METRICS.get(key, key)} {value:.3f}" for key, value in shown_metrics(score).items()
    )
    subset = f", subset {score.scope.subset}" if score.scope and score.scope.subset else ""
    summary = f"{figures} on {counted(score.images, 'image')} of {score.dataset}{subset}."
    margin = score.margin()
    if margin is not None:
        summary += f" On other images like these, expect the first within ±{margin:.3f}."
    if score.best_f1 is not None:
        threshold = score.best_threshold
        summary += f" The best F1, {score.best_f1:.3f}, is at a threshold of {threshold:g}."
    sentences = [summary, *score.notes]
    if score.problem_count:
        count = counted(score.problem_count, "image or label is", "images or labels are")
        sentences.append(f"{count} left out.")
    return sentences


def scope_facts(score: Score) -> dict[str, str]:
    """Say what was scored, by heading. A score of an earlier release has not recorded it."""
    scope = score.scope
    if not scope:
        return {}
    subset = scope.subset or "none: the data set is not divided"
    others = [name for name in scope.subsets if name != scope.subset]
    if others:
        subset += f" (not {listed(others, 'or')})"
    class_names = scope.class_names or "none: the classes have only numbers"
    if scope.class_names == scope.annotations:
        class_names = (
            "the folders' names" if scope.layout == "class folders" else "in the annotations"
        )
    facts = {
        "Subset": subset,
        "Folder": scope.folder,
        "Annotations": f"{scope.annotations} ({scope.layout})",
        "Class names": class_names,
        "Image count": _counts(scope.images),
    }
    if scope.objects:
        facts["Object count"] = _counts(scope.objects)
    return facts


def _counts(counts: Counts) -> str:
    return f"{counts.used:,} used, {counts.ignored:,} ignored, {counts.missing:,} missing"


def count_noun(score: Score) -> str:
    """Return the heading of the column that counts each class's images or objects."""
    return "Images" if score.metric in ("top1", "miou", "character_accuracy") else "Objects"


def classes_table(score: Score, *, for_programs: bool = False) -> Table:
    """Return a row of metrics for each class, with its best threshold if it has one.

    Programs get the same columns whatever the data set, and so no thresholds.
    """
    keys = [key for key in score.metrics if key not in SIZE_METRICS]
    if not for_programs:
        keys = list(shown_metrics(score))
    titles = (METRICS.get(key, key).replace("mAP", "AP").replace("mIoU", "IoU") for key in keys)
    columns = [Column("Class"), Column(count_noun(score), ",d")]
    columns += [Column(title, ".3f") for title in titles]
    rows: list[list[Cell]] = [
        [each.name, each.count, *map(each.metrics.get, keys)] for each in score.classes
    ]
    if score.analysis and score.analysis.thresholds and not for_programs:
        best = {each.name: each.threshold for each in score.analysis.thresholds}
        columns.append(Column("Threshold", ".2f", "The score threshold with the best F1"))
        for row, each in zip(rows, score.classes, strict=True):
            row.append(best.get(each.name))
    return Table(columns, rows)
