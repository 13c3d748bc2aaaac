"""The list of variants: its rows, their baseline, and the row that is picked."""

from collections.abc import Hashable, Sequence

from PySide6.QtCore import QObject, Signal

from app.state.accuracy.evaluating import Evaluating
from app.state.optimize.optimizer import Optimizer
from app.state.profile.profiles import Profiles
from app.state.variant.active import ActiveVariant
from engine.profiling import have_same_layers
from engine.variants import ComparedVariant, Measurement, compare_variants


class VariantList(QObject):
    """Lists each variant once, or on request every measurement. Rows are made when asked for."""

    changed = Signal()

    def __init__(
        self,
        active: ActiveVariant,
        profiles: Profiles,
        evaluating: Evaluating,
        optimizer: Optimizer,
    ) -> None:
        super().__init__(active)
        self.lists_every_measurement = False
        self._active = active
        self._profiles = profiles
        self._evaluating = evaluating
        self._optimizer = optimizer
        self._picked_id = ""
        self._rows: list[ComparedVariant] = []
        self._rows_state: object = None
        """All that the rows depend on, when they were last asked for."""
        self._rows_basis: object = None
        """The arguments from which the rows were made. They change less often."""
        active.changed.connect(self._pick_open_variant)
        for signal in profiles.changed, optimizer.changed:
            signal.connect(self.changed)

    @property
    def rows(self) -> list[ComparedVariant]:
        """The baseline comes first, then its model's variants, and then other models."""
        profiles = self._profiles
        result = self._optimizer.result
        scored = self._evaluating.scored_measurements
        state = (
            profiles.measurements,
            profiles.baseline,
            profiles.shown,
            scored,
            result and result.original.measurement.id,
            self.lists_every_measurement,
        )
        if state != self._rows_state:
            self._rows_state = state
            self._update_rows(scored)
        return self._rows

    @property
    def picked(self) -> ComparedVariant | None:
        """The row that the user has picked, or else that of the profile which is shown."""
        rows = self.rows
        shown = self._profiles.shown
        picked = [row for row in rows if row.measurement.id == self._picked_id]
        picked += [row for row in rows if shown and row.measurement.subject == shown.subject]
        picked += [row for row in rows if self._active.is_at(row.measurement.variant)]
        return next(iter(picked), None)

    @property
    def winner(self) -> ComparedVariant | None:
        result = self._optimizer.result
        identity = result.best.measurement.id if result and result.best else None
        return next((row for row in self.rows if row.measurement.id == identity), None)

    def role_of(self, row: ComparedVariant) -> str:
        """Return the words that mark a row as the baseline, the open variant or the winner."""
        result = self._optimizer.result
        roles = []
        if result and result.best and row.measurement.id == result.best.measurement.id:
            roles.append("★ winner" if result.is_finished else "★ leader")
        if result and any(row.measurement.id == each.measurement.id for each in result.nearest):
            roles.append("nearest")
        if self._active.is_at(row.measurement.variant):
            roles.append("● open")
        if row.is_baseline:
            roles.append("baseline")
        if row.dropped:
            roles.append("dropped")
        return ", ".join(roles)

    def pick(self, row: ComparedVariant) -> None:
        self._picked_id = row.measurement.id
        self.changed.emit()

    def list_every_measurement(self, every: bool) -> None:
        self.lists_every_measurement = every
        self.changed.emit()

    def remove(self, row: ComparedVariant) -> None:
        """Remove a row's measurement, and the unnamed ones that the row stands for."""
        removed = row.measurement
        others = {each.measurement for each in self.rows} - {removed}
        for each in self._profiles.measurements:
            if each.subject == removed.subject and each not in others:
                self._profiles.remove(each)

    def _update_rows(self, scored: Sequence[Measurement]) -> None:
        baseline = self._baseline()
        is_chosen = baseline is self._profiles.baseline
        listed = self._listed(baseline) if baseline else []
        basis = listed, baseline, scored, is_chosen
        if basis != self._rows_basis:
            self._rows_basis = basis
            rows = (
                compare_variants(listed, baseline, scored, any_model=is_chosen) if baseline else []
            )
            self._rows = sorted(rows, key=lambda row: (not row.is_baseline, row.speed_up is None))

    def _pick_open_variant(self) -> None:
        self._picked_id = ""

    def _baseline(self) -> Measurement | None:
        """Return the user's choice, or else the first of the shown model's variants.

        A search's original comes before others, and a scored variant before one without a score.
        """
        if self._profiles.baseline:
            return self._profiles.baseline
        measurements = self._profiles.measurements
        if not measurements:
            return None
        anchor = self._profiles.shown or measurements[-1]
        related = [each for each in measurements if have_same_layers(each.profile, anchor.profile)]
        result = self._optimizer.result
        originals = [each for each in related if each.search and each.search.is_original]
        latest = [
            each for each in originals if result and each.id == result.original.measurement.id
        ]
        if originals:
            return (latest or originals)[-1]
        scored = {each.variant_key for each in self._evaluating.scored_measurements}
        candidates = [each for each in related if each.variant_key in scored] or related
        # The first variant is represented by its best measurement, as every other one is.
        first = [each for each in candidates if each.subject == candidates[0].subject]
        return max(first, key=_authority, default=anchor)

    def _listed(self, baseline: Measurement) -> list[Measurement]:
        measurements = self._profiles.measurements
        if self.lists_every_measurement:
            return measurements
        best: dict[Hashable, Measurement] = {}
        for each in sorted(measurements, key=_authority):
            best[each.subject] = each
        always = [each for each in measurements if each.name or each is baseline]
        for each in always:
            if each.subject in best and (best[each.subject].origin == "quick" or each.search):
                del best[each.subject]
        return [each for each in measurements if each in always or best.get(each.subject) is each]


def _authority(measurement: Measurement) -> tuple[bool, bool, bool, int]:
    """Return a sort key that puts the most reliable measurement of a network last."""
    is_quick = measurement.origin == "quick"
    return measurement.search is not None, not is_quick, bool(measurement.name), measurement.number
