"""The outcome of a search, in figures, sentences and JSON."""

import math
from dataclasses import asdict, dataclass
from typing import Any

from engine.figures import KeyFigure, Status
from engine.tables import Table
from engine.timing import UNSTEADY_MARGIN
from engine.variants.comparing import ComparedVariant, metric_title, variants_table
from engine.variants.optimizing.choosing import is_accurate, is_fast
from engine.variants.optimizing.goal import Goal
from engine.variants.optimizing.images import MIN_SCORED, SearchImages, describe
from engine.wording import counted, duration, quantity


@dataclass(frozen=True, eq=False)
class Optimization:
    """What a search has found."""

    goal: Goal
    images: SearchImages
    measured: tuple[ComparedVariant, ...]
    """Every variant in the order in which it was measured. The first is the original."""
    best: ComparedVariant | None
    """The winner, or None if no variant meets the goal."""
    nearest: tuple[ComparedVariant, ...]
    """If there is no winner, the variants that come closest in accuracy and in speed."""
    problems: tuple[str, ...]
    """A sentence for each variant that could not be measured."""
    is_finished: bool
    """Whether the search has ended. Until then, `best` is only the leader so far."""
    ran_out_of_time: bool = False

    @property
    def original(self) -> ComparedVariant:
        return self.measured[0]

    @property
    def variants(self) -> list[ComparedVariant]:
        """The variants that were scored on all images of the search."""
        return [row for row in self.measured if not row.dropped]

    @property
    def summary(self) -> str:
        """One sentence that names the winner, or says that there is none."""
        if not self.best:
            so_far = "" if self.is_finished else " so far"
            names = ", and ".join(row.name for row in self.nearest)
            verb = "is" if len(self.nearest) == 1 else "are"
            return f"No variant{so_far} meets the goal of {self.goal}. The nearest {verb} {names}."
        role = "The winner" if self.is_finished else "The leader so far"
        name = f"the original ({self.best.name})" if self.best.is_baseline else self.best.name
        if self.goal.has_speed:
            return f"{role} is {name}: no variant that gives {self.goal} is clearly more accurate."
        return f"{role} is {name}: the fastest variant with {self.goal}."

    @property
    def notes(self) -> list[str]:
        """What the user must know in order to trust the figures, the most important first."""
        if not self.is_finished:
            return ["The search has not finished. Run it again to go on from here.", *self.caveats]
        if self.ran_out_of_time:
            return ["The time ran out before all was tried. Run it again to go on.", *self.caveats]
        return self.caveats

    @property
    def caveats(self) -> list[str]:
        """The notes that do not depend on how far the search has come."""
        score = self.original.score
        assert score
        notes = [*score.warnings]
        if not self.images.dataset:
            notes.append(
                "There are no labels for these images, so the original model's own answers are "
                "the truth. The score measures agreement with it, and also counts changes that do "
                "no harm."
            )
        notes += self.images.notes
        margin = (self.best or self.nearest[0]).measurement.margin
        if margin > UNSTEADY_MARGIN:
            notes.append(
                f"The timing was unsteady (±{margin:.0%}), so something else may have been using "
                "the device."
            )
        if self.best and not self.best.is_baseline:
            notes += self._doubts_about(self.best)
        notes += self._whether_tiles_pay()
        notes.append(describe(self.images))
        if score.problem_count:
            left_out = counted(score.problem_count, "image or label is", "images or labels are")
            notes.append(f"{left_out} left out. {score.problems[0]}")
        return [*notes, *self.problems]

    def key_figures(self, row: ComparedVariant) -> list[KeyFigure]:
        """Return a variant's speed-up, and its latency, accuracy and size before and after."""
        original = self.original
        record = row.measurement.search
        assert row.score and original.score and record
        speed_status: Status = ""
        if self.goal.has_speed:
            speed_status = "good" if is_fast(row, self.goal) else "error"
        times = duration(original.latency_ms), duration(row.latency_ms)
        latency = KeyFigure.of_change(*times, "latency")
        if record.margin > UNSTEADY_MARGIN:
            caption = f"latency, unsteady (±{record.margin:.0%})"
            latency = KeyFigure.of_change(*times, caption, "warning")
        figures = [KeyFigure(f"{row.speed_up:.2f}x", "as fast", status=speed_status), latency]

        before = original.score.value
        after = row.score.value
        margin = row.margin
        images = counted(row.score.images, "image")
        if record.confirmation:  # The search's own score flatters the variant that it picked.
            before = record.confirmation.before
            after = record.confirmation.after
            margin = record.confirmation.margin
            images = counted(record.confirmation.images, "unseen image")
        change = f"{after - before:+z.3f}" + ("" if margin is None else f" ±{margin:.3f}")
        truth = "" if self.images.dataset else " against the original"
        caption = f"{metric_title(row.score)}{truth}, {change} on {images}"
        score_status: Status = ""
        if self.goal.max_drop is not None:
            score_status = "good" if is_accurate(row, self.goal) else "error"
        if original.score.warnings and score_status != "error":
            score_status = "warning"
        figures.append(KeyFigure.of_change(f"{before:.3f}", f"{after:.3f}", caption, score_status))

        if row.file_bytes and original.file_bytes:
            sizes = quantity(original.file_bytes, "B"), quantity(row.file_bytes, "B")
            figures.append(KeyFigure.of_change(*sizes, "size"))
        return figures

    def role_of(self, row: ComparedVariant) -> str:
        roles = ["original"] if row.is_baseline else []
        if row is self.best:
            roles.append("winner" if self.is_finished else "leader")
        if row in self.nearest:
            roles.append("nearest")
        return ", ".join(roles)

    def table(self) -> Table:
        """Return a table of all variants, from the slowest to the fastest."""
        rows = sorted(self.measured, key=lambda row: (not row.is_baseline, -row.latency_ms))
        return variants_table(rows, [self.role_of(row) for row in rows])

    def as_dict(self) -> dict[str, Any]:
        """Return the object that `layerscope optimize --json` prints."""
        dropped = [row for row in self.measured if row.dropped]
        return {
            "best": _record(self.best) if self.best else None,
            "variants": [_record(row) for row in self.variants],
            "dropped": [row.as_dict() | {"reason": row.dropped} for row in dropped],
            "labelled": self.images.dataset is not None,
            "notes": self.notes,
        }

    def _whether_tiles_pay(self) -> list[str]:
        """Compare the original with the most accurate variant that differs in having tiles."""
        is_tiled = self.original.measurement.profile.runs_per_image > 1
        others = [
            row
            for row in self.measured
            if (row.measurement.profile.runs_per_image > 1) != is_tiled and row.score
        ]
        if not others:
            return []
        row = max(others, key=lambda row: (not row.dropped, row.change or 0))
        if row.dropped:
            gain = math.inf if is_tiled else -math.inf
            effect = f"is {row.dropped}"
        else:
            assert row.score
            gain = (row.change or 0) * (-1 if is_tiled else 1)
            margin = "" if row.margin is None else f" ±{row.margin:.3f}"
            effect = (
                f"changes {metric_title(row.score)} by {row.change or 0:+z.3f}{margin}, and takes "
                f"{duration(row.latency_ms)} in place of {duration(self.original.latency_ms)}"
            )
        verdict = "Tiles pay" if gain > 0 else "Tiles do not pay"
        if not self.images.dataset:
            verdict = "Only labels can show whether tiles pay"
        elif not row.dropped and (row.margin is None or abs(gain) <= row.margin):
            verdict = "Tiles make no clear difference"
        return [f"{verdict}: {row.name} {effect}."]

    def _doubts_about(self, row: ComparedVariant) -> list[str]:
        measurement = row.measurement
        record = measurement.search
        variant = measurement.variant
        assert record and variant
        doubts = []
        if not self.images.confirmation:
            doubts.append(
                "There are too few images to confirm the winner on others than those that chose "
                f"it, so its score may be flattered. That needs {2 * MIN_SCORED} beyond those for "
                "calibration."
            )
        if record.float_layers is not None and self.images.calibrates_on_scored:
            doubts.append(
                "int8 was calibrated on images that it was also scored on, which may flatter it."
            )
        if variant.is_tuned:
            doubts.append(
                "The winner's kernels were tuned for this device. For another, delete [kernels] "
                "from its definition."
            )
        options = variant.options
        if not options.fuse or options.fast_math or options.build_options or options.split:
            doubts.append(
                "A definition cannot hold fusion, fast math, build options or a split. Give "
                "those again when you run the winner."
            )
        return doubts


def _record(row: ComparedVariant) -> dict[str, Any]:
    search = row.measurement.search
    assert search
    confirmation = asdict(search.confirmation) if search.confirmation else None
    return row.as_dict() | {"retimed": search.retimed, "confirmation": confirmation}
