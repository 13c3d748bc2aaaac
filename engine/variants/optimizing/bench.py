"""Measure a search's variants against the original, and keep the measurements in the cache.

A search with the same model, device and images finds them there again, and so resumes.
"""

import math
import os
import shutil
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from engine.errors import Error, ModelError, OutputError
from engine.profiling.changes import ScoreChange
from engine.profiling.measure import profile
from engine.profiling.profile import Profile
from engine.progress import Progress
from engine.runtime.network import Network
from engine.storage import cache_file
from engine.timing import RunTimes, time_in_turns
from engine.variants.comparing import ComparedVariant, compare_variants
from engine.variants.experiments import image_timer
from engine.variants.optimizing.goal import Goal
from engine.variants.optimizing.images import MIN_SCORED, SearchImages
from engine.variants.optimizing.judging import MAX_WHOLE_RESULTS, Judge, Judgement
from engine.variants.store import (
    ORIGINAL,
    Measurement,
    MeasurementStore,
    SearchRecord,
    read_measurement,
)
from engine.variants.variant import LoadedVariant, file_state, files_stamp
from engine.version import VERSION
from engine.vision.metrics.score import Score

TIMING_SECONDS = 1.0
"""The time in which a variant and the original are first timed in turns."""
PROFILE_SECONDS = 0.2
_FINAL_ROUNDS = 8
_HOPELESS_FRACTION = 0.25
"""With no limit on the loss, a variant is given up once it clearly loses this much of the score."""
_BENEFIT_OF_DOUBT = 0.02
"""A variant is given up only if its loss exceeds the limit by its margin and by this."""
_MIN_IMAGES_TO_SKIP = 64
"""A variant that is slower than the original is still scored if there are fewer images."""
_MAX_KEPT_SEARCHES = 20


class Bench:
    """Holds the original's network, with which every other variant is timed in turns."""

    def __init__(
        self,
        original: LoadedVariant,
        network: Network,
        images: SearchImages,
        goal: Goal,
        scoring_seconds: float,
        progress: Progress,
    ) -> None:
        """Score and time the original.

        If scoring it takes longer than `scoring_seconds`, the search uses fewer images.
        """
        self._original = original
        self._network = network
        self._goal = goal
        self._judge = Judge(original.model, images)
        self._original_scores: dict[int, Score] = {}
        self._confirming_score: Score | None = None
        self.images = images
        if self._judge.keeps_whole_results:
            self.images = images.limited(MAX_WHOLE_RESULTS)
        judgement = self._score_original(scoring_seconds, progress)

        self.folder = _search_folder(original, self.images)
        self._store = MeasurementStore(self.folder / "measurements")
        self._restore()
        (times,) = time_in_turns([image_timer(network)], TIMING_SECONDS / 2, progress=progress)
        self._original_runs = judgement.score.runs_per_image
        original_ms = times.median_ms * self._original_runs
        record = SearchRecord(ORIGINAL, original_ms, 1.0, times.margin, judgement.agreement)
        self._keep(original, self._profile(network, judgement, progress), record)
        self._set_original_ms(original_ms)

    @property
    def rows(self) -> list[ComparedVariant]:
        """Every variant that has been measured, beginning with the original."""
        baseline = self.find(ORIGINAL)
        assert baseline
        return compare_variants(self._store.measurements, baseline, any_model=True)

    @property
    def hopeless_loss(self) -> float:
        """The loss in the main metric beyond which a variant is of no use."""
        if self._goal.max_drop is not None:
            return self._goal.max_drop
        return _HOPELESS_FRACTION * self._original_scores[len(self.images.search)].value

    def find(self, name: str) -> Measurement | None:
        return next(
            (m for m in self._store.measurements if m.search and m.search.name == name), None
        )

    def row(self, name: str) -> ComparedVariant | None:
        measurement = self.find(name)
        return next((row for row in self.rows if row.measurement is measurement), None)

    def measure(
        self,
        name: str,
        title: str,
        loaded: LoadedVariant,
        float_layers: int | None,
        progress: Progress,
    ) -> None:
        """Time and score a variant, and keep it under `name`. `title` names it in messages."""

        def building(message: str, fraction: float | None) -> None:
            progress(f"Building {title}", fraction)

        with loaded.compile(building) as network:
            timers = [image_timer(self._network), image_timer(network)]
            original, own = time_in_turns(
                timers, TIMING_SECONDS, progress=progress, message=f"Timing {title}"
            )
            speed_up = original.median_ms / own.median_ms
            # A variant with other tiles is wanted for its score, however slow it is.
            is_slower = speed_up < 1 and loaded.model.tile == self._original.model.tile
            judgement, dropped = self._score(network, title, is_slower, progress)
            if loaded.model.tile != self._original.model.tile:
                speed_up *= self._original_runs / judgement.score.runs_per_image
            measured = self._profile(network, judgement, progress)
        record = SearchRecord(
            name=name,
            latency_ms=self.rows[0].latency_ms / speed_up,
            speed_up=speed_up,
            margin=_margin_of_ratio(original, own),
            agreement=judgement.agreement,
            dropped=dropped,
            max_drop=self.hopeless_loss,
            float_layers=float_layers,
        )
        self._keep(loaded, measured, record)

    def retime(self, rows: Sequence[ComparedVariant], seconds: float, progress: Progress) -> None:
        """Time these variants and the original again, all in turns and for longer."""
        others = [row for row in rows if not row.is_baseline]
        with ExitStack() as stack:
            networks = [self._network]
            for row in others:
                networks.append(stack.enter_context(self.load(row, progress).compile(progress)))
            original, *times = time_in_turns(
                [image_timer(each) for each in networks],
                seconds,
                rounds=_FINAL_ROUNDS,
                progress=progress,
                message="Timing the finalists in turns",
            )
        self.amend(self.rows[0], margin=original.margin, retimed=True)
        for row, own in zip(others, times, strict=True):
            speed_up = original.median_ms / own.median_ms
            speed_up *= self._original_runs / row.measurement.profile.runs_per_image
            self.amend(row, speed_up=speed_up, margin=_margin_of_ratio(original, own), retimed=True)
        self._set_original_ms(original.median_ms * self._original_runs)

    def confirm(self, row: ComparedVariant, progress: Progress) -> None:
        """Score a variant and the original on the images that the search has not used."""

        def final_score(network: Network) -> Score:
            sources = self.images.confirmation
            message = "Confirming on other images"
            *_, (_, last) = self._judge.judgements(network, sources, message, progress)
            return last.score

        before = self._confirming_score = self._confirming_score or final_score(self._network)
        with self.load(row, progress).compile(progress) as network:
            after = final_score(network)
        if after.images < before.images:
            self.amend(row, dropped="fails on some images", max_drop=None)
            return
        change = ScoreChange(
            after.dataset,
            after.images,
            after.metric,
            before.value,
            after.value,
            after.margin(before),
        )
        self.amend(row, confirmation=change)

    def load(self, row: ComparedVariant, progress: Progress) -> LoadedVariant:
        variant = row.measurement.variant
        assert variant
        loaded = self._original.derive(variant, progress)
        if loaded.variant.stamp != variant.stamp:
            raise ModelError(f"The files of {loaded.model.name} have changed during the search.")
        return loaded

    def amend(self, row: ComparedVariant, **fields: Any) -> None:
        """Change some fields of a variant's `SearchRecord`."""
        measurement = self._store.find(row.measurement.id)
        assert measurement and measurement.search
        self._store.amend(measurement, search=replace(measurement.search, **fields))
        self._save()

    def _score_original(self, seconds: float, progress: Progress) -> Judgement:
        deadline = time.monotonic() + seconds
        sources = self.images.search
        for count, judgement in self._judge.judgements(
            self._network, sources, "Scoring the original", progress
        ):
            self._original_scores[count] = judgement.score
            if count >= MIN_SCORED and count < len(sources) and time.monotonic() > deadline:
                self.images = self.images.limited(count)
                break
        return judgement

    def _score(
        self, network: Network, title: str, is_slower: bool, progress: Progress
    ) -> tuple[Judgement, str]:
        """Score a variant. Return its last judgement, and why it was given up if it was."""
        sources = self.images.search
        for count, judgement in self._judge.judgements(
            network, sources, f"Scoring {title}", progress
        ):
            score = judgement.score
            original = self._original_scores.get(count)
            if not original:
                continue
            if not score.pairs_with(original):
                return judgement, "fails on some images"
            if count == len(sources):
                break
            loss = original.value - score.value
            margin = score.margin(original)
            if margin is not None and loss - margin > self.hopeless_loss + _BENEFIT_OF_DOUBT:
                return judgement, f"dropped: loses {loss:.2f} on {count} images"
            if is_slower and len(sources) >= _MIN_IMAGES_TO_SKIP:
                return judgement, "dropped: no faster"
        return judgement, ""

    def _profile(self, network: Network, judgement: Judgement, progress: Progress) -> Profile:
        measured = profile(network, seconds=PROFILE_SECONDS, limits=False, progress=progress)
        return replace(measured, score=judgement.score)

    def _keep(self, loaded: LoadedVariant, measured: Profile, record: SearchRecord) -> None:
        measurement = self.find(record.name) or self._store.add(measured, "search")
        self._store.amend(measurement, profile=measured, variant=loaded.variant, search=record)
        self._save()

    def _set_original_ms(self, ms: float) -> None:
        """Derive every latency from its speed-up, so that a change of load distorts no ranking."""
        for each in list(self._store.measurements):
            assert each.search
            latency_ms = ms / each.search.speed_up
            self._store.amend(each, search=replace(each.search, latency_ms=latency_ms))
        self._save()

    def _restore(self) -> None:
        """Load an earlier search's measurements, and remove those that are no longer valid."""
        for file in self._store.stored_files():
            with suppress(Error):  # A damaged measurement is made again.
                self._store.restore(read_measurement(file))
        limit = self.hopeless_loss
        for each in list(self._store.measurements):
            record = each.search
            if not (record and each.variant) or not self._has_its_files(each):
                self._store.remove(each)
            elif record.dropped and record.max_drop is not None and record.max_drop < limit:
                self._store.remove(each)  # It was given up for a stricter goal.
            else:
                self._store.amend(each, search=replace(record, retimed=False))
        if not self.find(ORIGINAL):
            for each in list(self._store.measurements):
                self._store.remove(each)

    def _has_its_files(self, measurement: Measurement) -> bool:
        variant = measurement.variant
        assert variant
        is_original_source = variant.source == self._original.variant.source
        return is_original_source or variant.stamp == files_stamp([Path(variant.source)])

    def _save(self) -> None:
        with suppress(OutputError, OSError):  # Without a cache, the search only cannot resume.
            for write in self._store.pending_writes():
                write()


def _margin_of_ratio(a: RunTimes, b: RunTimes) -> float:
    return math.hypot(a.margin, b.margin)


def _search_folder(original: LoadedVariant, images: SearchImages) -> Path:
    """Return the cache folder of this search, and delete those of the oldest other searches."""
    sources = [
        [(str(source.path), source.number, file_state(source.path)) for source in part]
        for part in (images.search, images.confirmation, images.calibration)
    ]
    labels = images.dataset.scope.digest if images.dataset else None
    model = original.variant.key, original.model.selection, original.device.driver
    folder = cache_file("optimize", (VERSION, model, labels, sources))
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
        os.utime(folder)
        searches = sorted(folder.parent.iterdir(), key=lambda each: each.stat().st_mtime)
        for old in searches[:-_MAX_KEPT_SEARCHES]:
            shutil.rmtree(old, ignore_errors=True)
    return folder
