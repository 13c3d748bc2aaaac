"""Decide which variants to measure, and in which order, so that the time is well spent.

After a few smaller input sizes, the search tries other arithmetic at the original size: each
precision, and int8 with more or fewer layers in float. The fastest arithmetic is then tried at
smaller sizes, tiles are tried on large images, and the best variant is tuned. Then the finalists
are timed again, and the winner is scored on images that were set aside.
"""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from engine.devices import Lost
from engine.errors import Cancelled, Error, InputError, ModelError
from engine.graph.ops import Size
from engine.progress import Progress
from engine.runtime.tuning import tune
from engine.variants.changing import tuned
from engine.variants.comparing import ComparedVariant
from engine.variants.optimizing import choosing
from engine.variants.optimizing.bench import Bench
from engine.variants.optimizing.goal import USUAL_MAX_DROP, Goal
from engine.variants.optimizing.images import SearchImages
from engine.variants.optimizing.result import Optimization
from engine.variants.optimizing.sizes import smaller_sizes, tile_sizes
from engine.variants.optimizing.space import Point, Space, pins_for_every_command
from engine.variants.store import ORIGINAL
from engine.variants.variant import LoadedVariant

TUNING_SECONDS = 15.0
FINAL_SECONDS = 6.0
"""The time in which the finalists are timed in turns."""
MAX_FINALISTS = 3
_MAX_FINAL_ROUNDS = 3
"""Timing the finalists again can change who they are, so it is done up to this many times."""
_MIN_GAIN = 1.05
"""Other arithmetic or tuned kernels are pursued only if they are at least this much faster."""
_MIN_TUNING_SECONDS = 3.0
_MAX_FLOAT_SETS = 3
"""No more than this many choices of float layers are tried after the quantiser's default."""
_FIRST_SIZES = 3
"""This many smaller sizes are tried before any other precision."""
_RIVAL_PIXELS = 0.9
"""Once a variant clearly meets a speed goal, only sizes with this fraction of its pixels or more
are tried, since much smaller ones are hardly ever more accurate."""
_MAX_MISSES = 3
"""Sizes stop shrinking after this many in a row have lost too much. A dropped one counts twice."""
_ALMOST_FAST = 0.93
"""A variant within this factor of the needed speed may still meet it, given the timing's noise."""
_MAP_PIXEL_STEP = 0.6
"""With no goal, slower arithmetic is only tried at sizes that each shrink by this factor."""
_FINAL_FRACTION = 0.2
"""This fraction of a time limit is kept for the finalists."""
_SCORING_FRACTION = 1 / 40
"""With a time limit, the images stop doubling once scoring them takes this fraction of it."""
_UNLIMITED_SCORING_SECONDS = 10.0
"""Without a time limit, the images stop doubling once scoring them takes this long."""


class _OutOfTime(Cancelled):
    """Ends the part of the search that is under way, when the user's time limit has passed."""


def search(
    original: LoadedVariant,
    images: SearchImages,
    goal: Goal,
    seconds: float | None,
    progress: Progress,
    on_update: Callable[[Optimization], None] | None = None,
) -> Optimization:
    """Search for the variant that best meets the goal.

    `on_update` gets the results so far after each variant, so a caller that cancels keeps those.
    """
    check_searchable(original, seconds)
    end = time.monotonic() + (seconds or math.inf)
    scoring_seconds = seconds * _SCORING_FRACTION if seconds else _UNLIMITED_SCORING_SECONDS
    with original.compile(progress) as network:
        bench = Bench(original, network, images, goal, scoring_seconds, progress)
        reserve = min(_FINAL_FRACTION * (seconds or 0), 4 * FINAL_SECONDS)
        return _Search(original, bench, goal, progress, on_update).run(end - reserve, end)


def check_searchable(original: LoadedVariant, seconds: float | None) -> None:
    model = original.model
    if seconds is not None and not 0 < seconds < math.inf:
        raise InputError(f"The time limit is a number of seconds above 0, not {seconds:g}.")
    if model.timing_only:
        raise ModelError(
            f"{model.name} has random weights, so the accuracy of its variants cannot be "
            "measured. Give it its weights."
        )
    if model.undecided:
        raise ModelError(model.undecided)
    if model.then:
        raise ModelError(
            f"A search changes one network, and {model.name} has a second stage. Optimize each "
            "model by itself (`--then none` removes the stage), and then put the winners together."
        )


class _Search:
    def __init__(
        self,
        original: LoadedVariant,
        bench: Bench,
        goal: Goal,
        progress: Progress,
        on_update: Callable[[Optimization], None] | None,
    ) -> None:
        self._original = original
        self._bench = bench
        self._goal = goal
        self._callers_progress = progress
        self._on_update = on_update
        self._space = Space(original, bench.images, bench.folder)
        self._sizes = smaller_sizes(original.model, bench.images.search, goal.has_speed)
        self._size_refusals: dict[Size, str] = {}
        self._problems: list[str] = []
        self._deadline = math.inf
        self._ran_out_of_time = False

    def run(self, search_end: float, end: float) -> Optimization:
        self._publish()
        self._deadline = search_end
        try:
            self._explore()
            self._tune()
        except _OutOfTime:
            self._ran_out_of_time = True
        self._deadline = math.inf
        self._settle_finalists(end)
        return self._result(is_finished=True)

    def _explore(self) -> None:
        origin = self._without_useless_tiles(self._space.origin)
        # A few sizes cost little, and leave a result if the time runs out while calibrating.
        self._shrink(origin, max_sizes=_FIRST_SIZES)
        precisions = [replace(origin, precision=each) for each in self._space.other_precisions()]
        in_float = self._fastest([origin, *precisions]) or origin
        in_int8 = self._explore_int8(in_float)
        if in_int8 and self._speed_up(in_int8) >= _MIN_GAIN * self._speed_up(in_float):
            self._shrink(in_int8)
            self._shrink(in_float, is_slower=True)
        else:
            self._shrink(in_float)
            if in_int8 and self._speed_up(in_int8) >= _ALMOST_FAST and not self._safe_winner():
                self._shrink(in_int8)  # It may gain more at other sizes than at the original one.
        if self._sizes and len(self._size_refusals) == len(self._sizes):
            refusal = self._size_refusals[self._sizes[0]]
            self._problems.append(f"No smaller input size can be used. {refusal}")
        self._try_tiles(in_float)

    def _without_useless_tiles(self, origin: Point) -> Point:
        """Return the point to search from, which has no tiles if removing them loses little."""
        if not self._original.model.tile:
            return origin
        untiled = replace(origin, tile="none")
        row = self._measure(untiled)
        return untiled if row and self._loses_little(row) else origin

    def _try_tiles(self, base: Point) -> None:
        """Try ever smaller tiles while they gain accuracy. Only labels can show such a gain."""
        model = self._original.model
        if model.tile or not self._bench.images.dataset:
            return
        best_change = 0.0
        for tile, runs in tile_sizes(model, self._bench.images.search).items():
            if self._goal.has_speed and self._speed_up(base) / runs < self._useful_speed_up():
                return
            row = self._measure(replace(base, tile=tile))
            if not row or row.dropped or (row.change or 0) <= best_change:
                return
            best_change = row.change or 0

    def _safe_winner(self) -> ComparedVariant | None:
        """Return the leader, if it meets any speed goal with some reserve."""
        row = choosing.winner(self._bench.rows, self._goal)
        return row if row and choosing.is_fast(row, self._goal, choosing.SPEED_RESERVE) else None

    def _pixels_that_suffice(self) -> int:
        """Return the leader's input pixels if it clearly meets a speed goal, and otherwise 0."""
        row = self._safe_winner()
        if not (row and self._goal.has_speed):
            return 0
        return math.prod(row.measurement.profile.model.size)

    def _fastest(self, points: Sequence[Point]) -> Point | None:
        """Measure the points, and return the fastest that is not clearly too inaccurate.

        A later point must be clearly faster than an earlier one to be preferred.
        """
        best = None
        for point in points:
            row = self._measure(point)
            is_faster = not best or self._speed_up(point) >= _MIN_GAIN * self._speed_up(best)
            if row and is_faster and self._is_promising(row):
                best = point
        return best

    def _explore_int8(self, in_float: Point) -> Point | None:
        """Return the best int8 variant at the original size, if one is accurate enough."""
        if not self._space.can_quantise:
            return None
        float_sets: list[list[str]] = []
        with self._recording_failure("int8"):
            float_sets = self._space.float_sets(self._progress)
        if not float_sets:
            return None

        point = replace(in_float, precision=self._space.origin.precision, float_set=1)
        tried = [point]
        row = self._measure(point)
        if row and float_sets[1] and self._is_promising(row):
            tried.append(replace(point, float_set=0))
        # More layers stay in float until the loss is small, or the gain in speed is gone.
        for index in range(2, len(float_sets))[:_MAX_FLOAT_SETS]:
            if not row or self._speed_up(tried[-1]) < _MIN_GAIN or self._loses_little(row):
                break
            tried.append(replace(point, float_set=index))
            row = self._measure(tried[-1])

        rows = {each: self._measure(each) for each in tried}
        harmless = [each for each, row in rows.items() if row and self._loses_little(row)]
        best = self._fastest(harmless or tried[::-1])
        if best and in_float.precision != best.precision:
            return self._fastest([best, replace(best, precision=in_float.precision)])
        return best

    def _shrink(self, base: Point, max_sizes: int | None = None, is_slower: bool = False) -> None:
        """Try one precision at ever smaller input sizes, and skip the sizes that cannot win.

        `is_slower` says that faster arithmetic has been tried at these sizes already.
        """
        shape = self._original.model.image_shape
        if not (shape and self._measure(base)):
            return
        last_pixels = shape[0] * shape[1]
        # The speed is taken to grow in proportion to the pixels saved. The best measured product
        # of the two counts, so that one disturbed timing does not rule out the next sizes.
        speed_times_pixels = self._speed_up(base) * last_pixels
        measured = 0
        misses = 0
        for size in self._sizes:
            if math.prod(size) < _RIVAL_PIXELS * self._pixels_that_suffice():
                return
            best_case_speed_up = speed_times_pixels / math.prod(size)
            is_last_chance = size == self._sizes[-1] and not measured and not is_slower
            if best_case_speed_up < self._useful_speed_up() and not is_last_chance:
                continue
            if (
                is_slower
                and self._goal.is_empty
                and math.prod(size) > _MAP_PIXEL_STEP * last_pixels
            ):
                continue
            row = self._measure(replace(base, size=size))
            if not row:
                continue
            last_pixels = math.prod(size)
            speed_times_pixels = max(speed_times_pixels, (row.speed_up or 0) * last_pixels)
            measured += 1
            misses = 0 if self._is_worth_shrinking(row) else misses + (2 if row.dropped else 1)
            if misses >= _MAX_MISSES or measured == max_sizes:
                return

    def _tune(self) -> None:
        """Tune the winner, or else the fastest variant that is accurate enough."""
        rows = self._bench.rows
        row = choosing.winner(rows, self._goal) or choosing.nearest(rows, self._goal)[0]
        record = row.measurement.search
        variant = row.measurement.variant
        assert record and variant
        if record.was_tuned or variant.is_tuned or variant.options.split:
            return
        seconds = min(TUNING_SECONDS, (self._deadline - time.monotonic()) / 2)
        if seconds < min(_MIN_TUNING_SECONDS, TUNING_SECONDS):
            raise _OutOfTime
        with self._recording_failure("Tuning"):
            loaded = self._bench.load(row, self._progress)
            with loaded.compile(self._progress) as network:
                tuning = tune(network, seconds, self._progress)
            # Pins tie a definition to one kind of device, which a small gain does not justify.
            is_faster = tuning.before_ms >= _MIN_GAIN * tuning.after_ms
            pins = pins_for_every_command(loaded, tuning.pins) if is_faster else None
            if pins:
                loaded = loaded.derive(tuned(loaded.variant, replace(tuning, pins=pins)))
                name = f"{record.name}-tuned"
                self._bench.measure(
                    name, "tuned kernels", loaded, record.float_layers, self._progress
                )
                self._publish()
            self._bench.amend(row, was_tuned=True)

    def _settle_finalists(self, end: float) -> None:
        """Time the leading variants again and confirm the winner, until it no longer changes."""
        bench = self._bench
        for _ in range(_MAX_FINAL_ROUNDS):
            finalists = self._finalists()
            if not _is_retimed(finalists[0]):
                seconds = min(max((end - time.monotonic()) / 2, FINAL_SECONDS / 6), FINAL_SECONDS)
                try:
                    bench.retime(finalists, seconds, self._progress)
                except (Cancelled, Lost):
                    raise
                except Error:  # The device's memory may not hold all of them at once.
                    bench.retime(finalists[:1], seconds, self._progress)
                self._publish()
            self._confirm_winner()
            if _is_retimed(self._finalists()[0]):
                return

    def _confirm_winner(self) -> None:
        """Score the winner on the images that were set aside, and its successor if it fails."""
        while self._bench.images.confirmation:
            row = choosing.winner(list(filter(_is_retimed, self._bench.rows)), self._goal)
            record = row and row.measurement.search
            if not (row and record) or row.is_baseline or record.confirmation:
                return
            try:
                self._bench.confirm(row, self._progress)
            except InputError as error:
                self._problems.append(f"The winner could not be confirmed. {error}")
                return
            self._publish()

    def _finalists(self) -> list[ComparedVariant]:
        """Return the winner and those that would follow it, or else the nearest variants."""
        goal = self._goal
        rows = self._bench.rows
        finalists: list[ComparedVariant] = []
        while len(finalists) < MAX_FINALISTS:
            row = choosing.winner([each for each in rows if each not in finalists], goal)
            if not row:
                break
            finalists.append(row)
        almost = [
            row
            for row in sorted(rows, key=lambda row: row.latency_ms)
            if choosing.is_accurate(row, goal) and choosing.is_fast(row, goal, _ALMOST_FAST)
        ]
        others = almost if finalists else [*almost, *choosing.nearest(rows, goal)]
        return list(dict.fromkeys([*finalists, *others]))[:MAX_FINALISTS]

    def _measure(self, point: Point) -> ComparedVariant | None:
        """Return the variant at a point, measuring it unless that was done. None if it fails."""
        name = self._name_of(point)
        if self._bench.find(name) or point.size in self._size_refusals:
            return self._bench.row(name)
        self._progress(f"Preparing {point.title}", None)
        with self._recording_failure(point.title):
            try:
                loaded = self._space.load(point, self._progress)
            except ModelError as error:
                if not point.size:
                    raise
                self._size_refusals[point.size] = str(error)
                return None
            float_layers = None
            if point.float_set is not None:
                float_layers = len(self._space.float_sets(self._progress)[point.float_set])
            self._bench.measure(name, point.title, loaded, float_layers, self._progress)
            self._publish()
        return self._bench.row(name)

    def _name_of(self, point: Point) -> str:
        return ORIGINAL if point == self._space.origin else str(point)

    def _speed_up(self, point: Point) -> float:
        row = self._bench.row(self._name_of(point))
        return (row.speed_up or 0.0) if row else 0.0

    def _useful_speed_up(self) -> float:
        """Return the speed-up below which a variant cannot win. With no goal, any is of use."""
        rows = self._bench.rows
        if self._goal.has_speed:
            return _ALMOST_FAST * self._goal.needed_speed_up(rows[0].latency_ms)
        leader = None if self._goal.is_empty else choosing.winner(rows, self._goal)
        return (leader.speed_up or 0.0) if leader else 0.0

    def _is_promising(self, row: ComparedVariant) -> bool:
        """Return whether a variant may be accurate enough, given the margin of its score."""
        if row.dropped:
            return False
        return self._goal.max_drop is None or self._goal.allows(
            (row.change or 0) + (row.margin or 0)
        )

    def _loses_little(self, row: ComparedVariant) -> bool:
        """Return whether a variant leaves at least half of the allowed loss for a smaller size."""
        allowed = USUAL_MAX_DROP if self._goal.max_drop is None else self._goal.max_drop
        return not row.dropped and -(row.change or 0) <= allowed / 2

    def _is_worth_shrinking(self, row: ComparedVariant) -> bool:
        return not row.dropped and -(row.change or 0) <= self._bench.hopeless_loss

    @contextmanager
    def _recording_failure(self, title: str) -> Iterator[None]:
        """Record why one variant could not be measured, and go on with the others."""
        try:
            yield
        except (Cancelled, Lost):
            raise
        except Error as error:
            problem = f"{title} could not be measured. {error}"
            if problem not in self._problems:
                self._problems.append(problem)

    def _progress(self, message: str, fraction: float | None) -> None:
        self._callers_progress(message, fraction)
        if time.monotonic() > self._deadline:
            raise _OutOfTime

    def _publish(self) -> None:
        if self._on_update:
            self._on_update(self._result(is_finished=False))

    def _result(self, is_finished: bool) -> Optimization:
        rows = self._bench.rows
        best = choosing.winner(list(filter(_is_retimed, rows)) if is_finished else rows, self._goal)
        return Optimization(
            goal=self._goal,
            images=self._bench.images,
            measured=tuple(rows),
            best=best,
            nearest=() if best else tuple(choosing.nearest(rows, self._goal)),
            problems=tuple(self._problems),
            is_finished=is_finished,
            ran_out_of_time=self._ran_out_of_time,
        )


def _is_retimed(row: ComparedVariant) -> bool:
    return bool(row.measurement.search and row.measurement.search.retimed)
