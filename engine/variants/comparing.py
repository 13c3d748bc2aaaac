"""Compare measured variants with a baseline, for the list that the window and reports show."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from engine.errors import InputError
from engine.graph.ops import show
from engine.model import Model, RunSettings
from engine.profiling.comparison import have_same_layers
from engine.profiling.profile import PIXELS_TEXT
from engine.reports.tables import TARGET_MARKS
from engine.tables import Cell, Column, Table
from engine.timing import UNSTEADY_MARGIN, target_verdict
from engine.variants.store import Measurement
from engine.vision.metrics.score import METRICS, Score
from engine.wording import counted, precision_name


@dataclass(frozen=True, eq=False)
class ComparedVariant:
    """A measured variant, with what it gains and loses against the baseline."""

    measurement: Measurement
    name: str
    """Its arithmetic and input size, and whatever else sets it apart from the baseline."""
    score: Score | None
    is_baseline: bool = False
    speed_up: float | None = None
    """The baseline's latency over this one's. It is None for an unrelated model."""
    change: float | None = None
    """The main metric less the baseline's, if both were scored on the same images."""
    margin: float | None = None
    """Half the 95% interval of `change`, if there are enough images for one."""

    @property
    def latency_ms(self) -> float:
        return self.measurement.image_ms

    @property
    def metrics(self) -> dict[str, float]:
        return self.score.metrics if self.score else {}

    @property
    def file_bytes(self) -> int | None:
        return self.measurement.profile.model.file_bytes

    @property
    def dropped(self) -> str:
        """Why a search gave this variant up before it had scored it on all images, if it did."""
        return self.measurement.search.dropped if self.measurement.search else ""

    def load(self) -> Model:
        """Read the variant's model. `engine.compile` gives it the precision that was measured."""
        variant = self.measurement.variant
        if not variant:
            raise InputError(f"{self.measurement.origin} is a report, which names no files to run.")
        run = RunSettings(variant.options.precision, variant.options.batch)
        return replace(variant.load()[1], run=run)

    def as_dict(self) -> dict[str, Any]:
        """Return the object that `layerscope optimize --json` prints for a variant."""
        profile = self.measurement.profile
        return {
            "name": self.name,
            "latency_ms": self.latency_ms,
            "speed_up": self.speed_up,
            "metrics": self.metrics,
            "change": 0.0 if self.is_baseline else self.change,
            "margin": self.margin,
            "images": self.score.images if self.score else 0,
            "precision": profile.options.precision,
            "int8": profile.quantised,
            "input_size": list(profile.model.size),
            "file_bytes": self.file_bytes,
        }


def compare_variants(
    listed: Sequence[Measurement],
    baseline: Measurement,
    scored: Sequence[Measurement] = (),
    *,
    any_model: bool = False,
) -> list[ComparedVariant]:
    """Compare each listed measurement with the baseline.

    `scored` are other measurements, oldest first, whose scores count for their variants. Models
    with other layers than the baseline's are compared only if `any_model` is true.
    """
    by_variant: dict[str, list[Score]] = {}
    for each in reversed(scored):
        if each.profile.score:
            by_variant.setdefault(each.variant_key, []).append(each.profile.score)
    scores = {
        each: [*by_variant.get(each.variant_key, ()), *filter(None, [each.profile.score])]
        for each in (baseline, *listed)
    }

    def paired(measurement: Measurement, base: Score | None) -> Score | None:
        return next((x for x in scores[measurement] if base and x.pairs_with(base)), None)

    def pair_count(base: Score) -> int:
        return sum(paired(each, base) is not None for each in listed)

    # The baseline may have been scored on several sets of images. The most widely shared counts.
    base = max(scores[baseline], key=pair_count, default=None)
    rows = []
    for each in listed:
        is_related = each is baseline or have_same_layers(baseline.profile, each.profile)
        name = _name(each, baseline if is_related else None)
        score = paired(each, base)
        row = ComparedVariant(each, name, score or next(iter(scores[each]), None), each is baseline)
        if is_related or any_model:
            row = replace(row, speed_up=baseline.image_ms / each.image_ms)
            if score and base and each is not baseline:
                row = replace(row, change=score.value - base.value, margin=score.margin(base))
        rows.append(row)
    return rows


def comparable(rows: Sequence[ComparedVariant]) -> list[ComparedVariant]:
    """Return the variants whose scores can be plotted beside the baseline's."""
    return [row for row in rows if row.score and (row.is_baseline or row.change is not None)]


def pareto_front(rows: Sequence[ComparedVariant]) -> list[ComparedVariant]:
    """Return the variants that no other beats in both speed and accuracy, the fastest first."""
    front: list[ComparedVariant] = []
    for row in sorted(comparable(rows), key=lambda row: (row.latency_ms, -(row.change or 0))):
        if not front or (row.change or 0) > (front[-1].change or 0):
            front.append(row)
    return front


def metric_title(score: Score) -> str:
    return METRICS.get(score.metric, score.metric.capitalize())


def variants_table(
    rows: Sequence[ComparedVariant], marks: Sequence[str], target_ms: float | None = None
) -> Table:
    """Return a table of the variants. `marks` has a word for each, such as "winner", or ""."""
    shown = [row.score for row in rows if row.is_baseline] + [row.score for row in rows]
    first_score = next(filter(None, shown), None)
    columns = (
        Column("#", "d"),
        Column("Variant", help="Its arithmetic and input size, and how else it differs"),
        Column("Role"),
        Column("ms", ",.2f", "The median latency for one image"),
        Column("Speed-up", ".2f", "The baseline's latency over this one's"),
        Column(metric_title(first_score) if first_score else "Accuracy", ".3f"),
        Column("Change", "+z.3f", "The accuracy less the baseline's, on the same images"),
        Column("±", ".3f", "Half the 95% interval of that change, over images like these"),
        Column("Target", help="Whether the latency for one image meets the target"),
        Column("File MB", ",.2f"),
        Column("Remarks"),
    )
    cells: list[tuple[Cell, ...]] = []
    for row, mark in zip(rows, marks, strict=True):
        has_value = first_score and row.score and not row.dropped
        cells.append(
            (
                row.measurement.number,
                row.name,
                mark,
                row.latency_ms,
                row.speed_up,
                row.metrics.get(first_score.metric) if first_score and has_value else None,
                row.change,
                row.margin,
                _target_mark(row, target_ms),
                row.file_bytes / 1e6 if row.file_bytes else None,
                ", ".join(_remarks(row)),
            )
        )
    return Table(columns, cells).filled()


def _target_mark(row: ComparedVariant, target_ms: float | None) -> str | None:
    if not target_ms:
        return None
    return TARGET_MARKS[target_verdict(row.latency_ms, row.measurement.margin, target_ms)]


def _remarks(row: ComparedVariant) -> list[str]:
    measurement = row.measurement
    if row.dropped:
        return [row.dropped]
    remarks = []
    if row.speed_up is None:
        remarks.append("another model")
    elif row.score and row.change is None and not row.is_baseline:
        remarks.append("no baseline score on these images")
    elif row.change and row.margin is not None and abs(row.change) <= row.margin:
        remarks.append("accuracy within noise")
    confirmation = measurement.search and measurement.search.confirmation
    if confirmation:
        change = confirmation.after - confirmation.before
        remarks.append(f"{change:+z.3f} on {confirmation.images:,} other images")
    if measurement.margin > UNSTEADY_MARGIN:
        remarks.append(f"time unsteady, ±{measurement.margin:.0%}")
    if not measurement.variant:
        remarks.append(f"from {measurement.origin}")
    return remarks


def _name(measurement: Measurement, baseline: Measurement | None) -> str:
    """Name a variant by what tells it from the baseline, or by its model if there is none."""
    profile = measurement.profile
    parts = [precision_name(profile.options.precision, profile.quantised), show(profile.model.size)]
    if baseline:
        base_facts = _facts(baseline)
        parts += [
            text
            for key, text in _facts(measurement).items()
            if text and (key == "options" or text != base_facts.get(key))
        ]
    else:
        parts = [profile.model.name, *parts, _facts(measurement)["options"]]
    description = ", ".join(filter(None, parts))
    return f"{measurement.name}: {description}" if measurement.name else description


def _facts(measurement: Measurement) -> dict[str, str]:
    """Return a phrase for everything that can differ between two variants of one model."""
    profile = measurement.profile
    variant = measurement.variant
    search = measurement.search
    options = [text for text in profile.options_text.split(", ")[1:] if text != PIXELS_TEXT]
    if search and search.float_layers:
        options.append(f"{counted(search.float_layers, 'layer')} in float")
    if variant and variant.is_tuned:
        options.append("tuned kernels")
    elif variant and variant.pins:
        options.append(counted(len(variant.pins), "pinned kernel"))
    facts = {
        "options": ", ".join(options),
        "device": f"on {profile.device.name} ({profile.device.platform}){profile.board_suffix}",
    }
    facts |= {key: f"{key.lower()} {text}" for key, text in profile.model.settings.items()}
    facts.setdefault("Tiles", "no tiles")
    if not (search and search.float_layers is not None):  # A search names its own int8 files.
        facts["model"] = profile.model.name
    if not profile.quantised:
        facts["weights"] = f"weights {profile.model.weights_sha256[:6]}"
    return facts
