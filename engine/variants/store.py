"""One store for all that has been measured on variants. It needs no window.

It holds three things, each under its variant's key. Measurements are profiles, with or without a
score, and can be saved in a folder. The answers for single inputs and the per-image details of a
score are large, so they stay in memory, and only for the variants that were used last.
"""

import uuid
from collections import OrderedDict
from collections.abc import Callable, Collection, Hashable, Iterable
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from engine.checking.scoring import Scored
from engine.errors import Error, InputError
from engine.profiling.changes import ScoreChange
from engine.profiling.profile import Profile
from engine.quantities import Amount, Positive
from engine.reports.data import as_json, profile_from_json, read_json
from engine.reports.selection import variant_name
from engine.reports.tables import steps_table
from engine.storage import store_json
from engine.tables import Table
from engine.variants.answers import Answer
from engine.variants.serialising import variant_as_json, variant_from_json
from engine.variants.variant import Variant

MAX_QUICK_MEASUREMENTS = 50
"""This many quick profiles are kept. Other measurements stay until they are removed."""
MAX_DETAILED_VARIANTS = 8
"""Answers and per-image details are kept for this many variants. Others must run again."""
ORIGINAL = "original"
"""The name of the `SearchRecord` of the variant from which a search started."""
_OWN_KEY = "window"
"""The key under which a stored report has the rest of its measurement."""


@dataclass(frozen=True)
class SearchRecord:
    """What a search has learnt about a variant beyond its profile. A new field needs a default."""

    name: str
    """The name by which a search that resumes finds the variant again."""
    latency_ms: Positive
    """The original's latency for one image, divided by `speed_up`."""
    speed_up: Positive
    """The original's time over this variant's, when the two were timed in turns."""
    margin: Amount
    """The fraction by which the speed-up could differ in another measurement."""
    agreement: float | None
    """The main metric with the original's answers as the truth."""
    dropped: str = ""
    """Why the variant was given up before all images were scored, if it was."""
    max_drop: float | None = None
    """The loss beyond which the search gave variants up."""
    float_layers: int | None = None
    """If the search quantised the model, the number of layers that it left in float."""
    retimed: bool = False
    """Whether it was timed again as a finalist."""
    was_tuned: bool = False
    """Whether tuning has been tried on it."""
    confirmation: ScoreChange | None = None
    """The original's score and this variant's, on images that the search did not use."""

    @property
    def is_original(self) -> bool:
        return self.name == ORIGINAL


@dataclass(frozen=True, eq=False)
class Measurement:
    """A profile of a variant. The profile includes a score if the variant was evaluated."""

    number: int
    profile: Profile
    origin: str
    """`quick`, `full`, `evaluation`, `search`, or the file name of a report."""
    variant: Variant | None = None
    """The variant that was measured, or None for a report, which cannot be run again."""
    name: str = ""
    """The name that the user has given it."""
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    search: SearchRecord | None = None

    @property
    def image_ms(self) -> float:
        """The latency for one image."""
        return self.search.latency_ms if self.search else self.profile.image_ms

    @property
    def margin(self) -> float:
        """The fraction by which `image_ms` could differ in another measurement."""
        return self.search.margin if self.search else self.profile.margin

    @property
    def title(self) -> str:
        return f"{self.number}. {self.name or variant_name(self.profile)}"

    @property
    def variant_key(self) -> str:
        """The variant's key. A report counts as a variant of its own."""
        return self.variant.key if self.variant else self.id

    @cached_property
    def subject(self) -> Hashable:
        """A value that is equal for two measurements of exactly the same network.

        The variant alone does not tell, because a device's stored tuning changes the kernels.
        """
        profile = self.profile
        kernels = tuple(step.kernel for step in profile.layers)
        return self.variant_key, profile.options, profile.model.input_shape, kernels

    @cached_property
    def steps(self) -> Table:
        return steps_table(self.profile).filled()


class MeasurementStore:
    """Keeps measurements in the order of their numbers. Only one thread may use a store.

    Each measurement is saved as a JSON report of its own, so two programs can share a `folder`.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.measurements: list[Measurement] = []
        self._last_number = 0
        self._saved: dict[str, Measurement] = {}
        self._answers: OrderedDict[Hashable, dict[Any, Answer]] = OrderedDict()
        self._scored: OrderedDict[Hashable, Scored] = OrderedDict()

    def add(self, profile: Profile, origin: str, variant: Variant | None = None) -> Measurement:
        self._last_number += 1
        measurement = Measurement(self._last_number, profile, origin, variant)
        self.measurements.append(measurement)
        return measurement

    def put(self, measurement: Measurement) -> None:
        """Add or update a measurement that belongs to another store. It gets a number here."""
        old = self.find(measurement.id)
        if old:
            updated = replace(measurement, number=old.number, name=old.name)
            self.measurements[self.measurements.index(old)] = updated
        else:
            self._last_number += 1
            self.measurements.append(replace(measurement, number=self._last_number))

    def find(self, identity: str) -> Measurement | None:
        """Return the newest state of the measurement with this `id`."""
        return next((each for each in self.measurements if each.id == identity), None)

    def amend(self, measurement: Measurement, **fields: Any) -> None:
        """Replace some fields of a measurement, unless it has been removed."""
        old = self.find(measurement.id)
        if old:
            self.measurements[self.measurements.index(old)] = replace(old, **fields)

    def remove(self, measurement: Measurement) -> None:
        self.measurements = [each for each in self.measurements if each.id != measurement.id]

    def prune(self, protected_ids: Collection[str] = ()) -> None:
        """Remove the quick profiles that are old or were repeated, unless they have a name."""
        newest = {each.subject: each for each in self.measurements if each.origin == "quick"}
        kept = sorted(newest.values(), key=lambda each: each.number)[-MAX_QUICK_MEASUREMENTS:]
        self.measurements = [
            each
            for each in self.measurements
            if each.origin != "quick" or each.name or each.id in protected_ids or each in kept
        ]

    def scored_on(self, name: str, digest: str | None) -> list[Measurement]:
        """Return the measurements that have a score on the data set with this name and digest.

        A report may have read the data set in another layout, and a score of an earlier release
        has no digest. Those are recognised by their fingerprint or by their data set's name.
        """
        complete = [m for m in self.measurements if not (m.search and m.search.dropped)]
        scores = {each: each.profile.score for each in complete if each.profile.score}
        same = {m for m, score in scores.items() if score.scope and score.scope.digest == digest}
        fingerprints = {scores[each].fingerprint for each in same}
        for measurement, score in scores.items():
            is_alike = score.dataset == name or score.fingerprint in fingerprints
            if is_alike and not (measurement.variant and score.scope):
                same.add(measurement)
        return [each for each in scores if each in same]

    def answers(self, variant: Variant, classes: tuple[str, ...] = ()) -> dict[Any, Answer]:
        """Return a variant's answers by input. The caller chooses the keys, and may add to them.

        A classifier's answers depend on the `classes` that were selected. The batch and tracking
        change none.
        """
        plain = replace(variant, options=replace(variant.options, batch=1))
        key = plain.without_setting("track").key, classes
        return _use(self._answers, key, self._answers.get(key, {}))

    def forget_answers(self, inputs: Iterable[Hashable]) -> None:
        """Drop every variant's answers for these inputs."""
        for each in inputs:
            for answers in self._answers.values():
                answers.pop(each, None)

    def scored(self, variant: Variant, dataset_digest: str) -> Scored | None:
        """Return a variant's score with the details of each image, if those are still kept."""
        return self._scored.get((variant.key, dataset_digest))

    def keep_scored(self, variant: Variant, dataset_digest: str, scored: Scored) -> None:
        _use(self._scored, (variant.key, dataset_digest), scored)

    def forget_scored(self) -> None:
        """Drop the details of all scores. The scores themselves stay in their measurements."""
        self._scored.clear()

    def stored_files(self) -> list[Path]:
        """List the saved measurements, oldest first. New ones will get higher numbers."""
        files = sorted(self.folder.glob("[0-9]*-*.json"))
        numbers = [file.name.partition("-")[0] for file in files]
        self._last_number = max([self._last_number, *(int(n) for n in numbers if n.isdecimal())])
        return files

    def restore(self, measurement: Measurement) -> None:
        """Add a measurement that `read_measurement` has read from one of the `stored_files`."""
        self._saved[measurement.id] = measurement
        self.measurements = sorted([measurement, *self.measurements], key=lambda m: m.number)

    def pending_writes(self) -> list[Callable[[], None]]:
        """Return the functions that bring the folder up to date. Any thread may call those."""
        before = self._saved
        self._saved = {each.id: each for each in self.measurements}
        writes: list[Callable[[], None]] = []
        for old in before.values():
            if old.id not in self._saved:
                writes.append(partial(self._file(old).unlink, missing_ok=True))
        for new in self.measurements:
            if before.get(new.id) is not new:
                writes.append(partial(_write_measurement, self._file(new), new))
        return writes

    def _file(self, measurement: Measurement) -> Path:
        return self.folder / f"{measurement.number:05}-{measurement.id}.json"


def read_measurement(path: Path) -> Measurement:
    """Read a saved measurement. A damaged file raises `InputError`."""
    from pydantic import TypeAdapter

    try:
        report = read_json(path)
        own = report[_OWN_KEY]
        search = own.get("search") if isinstance(own, dict) else None
        number, _, identity = path.stem.partition("-")
        return Measurement(
            number=int(number),
            profile=profile_from_json(report, path.name),
            origin=str(own["origin"]),
            variant=variant_from_json(own["setup"]) if own["setup"] else None,
            name=str(own["name"]),
            id=identity,
            search=TypeAdapter(SearchRecord).validate_python(search) if search else None,
        )
    except (Error, ValueError, LookupError, TypeError) as error:
        raise InputError(
            f"{path} cannot be read ({error}). Delete it if it is not needed."
        ) from None


def _write_measurement(path: Path, measurement: Measurement) -> None:
    variant = measurement.variant
    own = {
        "origin": measurement.origin,
        "name": measurement.name,
        "setup": variant_as_json(variant) if variant else None,
        "search": asdict(measurement.search) if measurement.search else None,
    }
    store_json(path, as_json(measurement.profile) | {_OWN_KEY: own})


def _use(recent: OrderedDict[Hashable, Any], key: Hashable, value: Any) -> Any:
    """Keep and return a value as the most recently used. The oldest beyond the limit go."""
    recent[key] = value
    recent.move_to_end(key)
    while len(recent) > MAX_DETAILED_VARIANTS:
        recent.popitem(last=False)
    return value
