"""Put a score on a data set into sentences and tables."""

from engine.tables import Column, Table
from engine.vision.datasets.dataset import Counts
from engine.vision.metrics.score import METRICS, Score
from engine.wording import counted, listed


def score_sentences(score: Score) -> list[str]:
    """Return the score in words, and then its notes."""
    figures = ", ".join(
        f"{METRICS.get(key, key)} {value:.3f}" for key, value in score.metrics.items()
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


def classes_table(score: Score) -> Table:
    """Return a row of metrics for each class."""
    noun = "Images" if score.metric in ("top1", "miou", "character_accuracy") else "Objects"
    titles = (
        METRICS.get(key, key).replace("mAP", "AP").replace("mIoU", "IoU") for key in score.metrics
    )
    columns = (Column("Class"), Column(noun, ",d"), *(Column(title, ".3f") for title in titles))
    rows = [
        (each.name, each.count, *map(each.metrics.get, score.metrics)) for each in score.classes
    ]
    return Table(columns, rows)
