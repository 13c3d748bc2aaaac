"""Put an error analysis into tables and sentences."""

from engine.tables import Column, Table
from engine.vision.metrics.errors.analysis import Analysis, Slice
from engine.vision.metrics.errors.thresholds import FEWEST_OBJECTS
from engine.vision.metrics.score import METRICS, Score
from engine.wording import counted

_SMALLEST_COST = 0.0005
"""A cost below this would be printed as 0.000."""
_FEWEST_CONFUSIONS = 3
_NOTABLE_FRACTION = 0.25


def main_finding(analysis: Analysis) -> str:
    """Return the one sentence that best says where to look first."""
    if not analysis.mistake_count:
        return "There are no mistakes."
    if analysis.weak_slices:
        return slice_sentence(analysis, analysis.weak_slices[0])
    if 2 * analysis.suspect_count >= analysis.mistake_count:
        return suspects_sentence(analysis)
    if confusion := confusion_sentence(analysis):
        return confusion
    costliest = max(analysis.kinds, key=lambda each: each.cost or 0)
    if len(analysis.kinds) > 1 and (costliest.cost or 0) >= _SMALLEST_COST:
        metric = METRICS.get(analysis.cost_metric, analysis.cost_metric)
        return (
            f"The costliest kind of mistake is '{costliest.kind}': "
            f"correcting it would gain {costliest.cost:.3f} of {metric}."
        )
    return suspects_sentence(analysis) or slices_sentence(analysis)


def error_sentences(analysis: Analysis) -> list[str]:
    """Return all conclusions, with the main one first."""
    sentences = [main_finding(analysis)]
    if analysis.mistake_count:
        sentences += [slice_sentence(analysis, each) for each in analysis.weak_slices]
        sentences += [slices_sentence(analysis), confusion_sentence(analysis)]
        sentences.append(suspects_sentence(analysis))
    return [sentence for sentence in dict.fromkeys(sentences) if sentence]


def slice_sentence(analysis: Analysis, weak: Slice) -> str:
    main_class = f", mostly in the class '{weak.main_class}'" if weak.main_class else ""
    return (
        f"It is worse on {_with_article(weak)}{main_class}: {analysis.slice_metric} "
        f"{weak.value:.3f}, against {weak.others:.3f} on the rest."
    )


def confusion_sentence(analysis: Analysis) -> str:
    """Name the commonest confusion of two classes, if it is a good part of all mistakes."""
    truth, predicted, count = analysis.commonest_confusion or ("", "", 0)
    if count < max(_FEWEST_CONFUSIONS, _NOTABLE_FRACTION * analysis.mistake_count):
        return ""
    return (
        f"In {count:,} of {analysis.mistake_count:,} mistakes, "
        f"'{truth}' is taken for '{predicted}'."
    )


def slices_sentence(analysis: Analysis) -> str:
    """Say that no slice stands out, or else name the worst."""
    if analysis.weak_slices:
        return slice_sentence(analysis, analysis.weak_slices[0])
    if not analysis.slices:
        return "The images are too few or too alike to be divided into slices."
    return f"None of the {len(analysis.slices)} slices is worse than the rest beyond chance."


def suspects_sentence(analysis: Analysis) -> str:
    if not analysis.suspect_count:
        return ""
    are = "is a likely label error" if analysis.suspect_count == 1 else "are likely label errors"
    return f"Of {counted(analysis.mistake_count, 'mistake')}, {analysis.suspect_count:,} {are}."


def thresholds_sentence(score: Score) -> str:
    """Say what a threshold for each class would gain. It is empty if there are no thresholds."""
    analysis = score.analysis
    if not analysis or analysis.thresholds_f1 is None or score.best_f1 is None:
        return ""
    if not analysis.thresholds:
        return f"A class needs {FEWEST_OBJECTS} objects to get a threshold of its own."
    if analysis.thresholds_f1 - score.best_f1 < _SMALLEST_COST:
        return "A threshold for each class gains no F1 over one for all."
    return (
        f"A threshold for each class raises F1 from {score.best_f1:.3f} to "
        f"{analysis.thresholds_f1:.3f} on these images, and probably by less on others."
    )


def mistakes_table(analysis: Analysis) -> Table:
    """Return a row for each kind of mistake."""
    metric = METRICS.get(analysis.cost_metric, analysis.cost_metric)
    cost = Column(f"Cost in {metric}", ".3f", "The gain if only these mistakes were corrected")
    rows = [(each.kind, each.count, each.cost) for each in analysis.kinds]
    return Table((Column("Mistake"), Column("Count", ",d"), cost), rows).filled()


def slices_table(analysis: Analysis) -> Table:
    """Return a row for each slice."""
    columns = (
        Column("Trait"),
        Column("Slice"),
        Column("Range"),
        Column("Images", ",d"),
        Column(analysis.slice_metric, ".3f"),
        Column("The rest", ".3f", "The same metric for everything outside the slice"),
        Column("mAP50-95", ".3f", "COCO's mAP for objects of this size"),
        Column("Verdict", help="Whether it is worse beyond chance, allowing for the slices tried"),
    )
    rows = []
    for each in analysis.slices:
        figures = each.images, each.value, each.others, each.map50_95
        rows.append((each.trait, each.name, each.span, *figures, "worse" if each.is_worse else ""))
    return Table(columns, rows).filled()


def suspects_table(analysis: Analysis) -> Table:
    """Return a row for each likely label error that the analysis names."""
    columns = Column("Image"), Column("Label"), Column("Predicted"), Column("Score", ".2f")
    rows = [
        (each.image, each.label or "(none)", each.predicted, each.score)
        for each in analysis.suspects
    ]
    return Table(columns, rows)


def _with_article(weak: Slice) -> str:
    return f"the {weak.name}" if weak.map50_95 is None else weak.name
