"""The search behind tuning: race each step's candidates against its kernel, on one device."""

import logging
import statistics
import time
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from engine.errors import DeviceError, InputError
from engine.kernels.launch import Candidate
from engine.planning.binding import BoundStep
from engine.planning.limits import obstacle
from engine.planning.pins import Pin, named_candidate
from engine.planning.plan import Plan
from engine.progress import Progress
from engine.runtime.execution.executor import Executor
from engine.runtime.findings.tuning_store import Timings
from engine.timing import time_in_turns
from engine.tolerances import compare_step_outputs

# These settings are estimates. They balance noise against the time that the search takes.
MIN_GAIN = 0.02
"""A challenger must be faster by this fraction, or noise would decide."""
MAX_PREDICTED_SLOWDOWN = 3.0
"""A candidate is not tried if its predicted time is over this many times its family's best.

So every family is tried, however slow the cost model takes it to be.
"""
_GROUP_SIZES = (32, 64, 128, 256)
"""The work-group sizes that are tried on a GPU, for a winner that allows any."""
_UNTRIED_FAMILY_SLOWDOWN = 1.3
"""A family's first trial comes no later than that of a candidate predicted this much slower."""
_TIE_BREAK = 1e-3
"""Within such a family, this much of the predicted time still orders the candidates."""
_UNBUILT_PENALTY = 1.1
"""A build takes as long as many races, so a candidate that needs one is tried a little later."""
_RESERVE_FACTOR = 2.5
"""The time kept for the closing comparison, as a multiple of the time of the opening one."""
_LOSER_RATIO = 1.001
"""A challenger that did not win is recorded as at least this many times as slow as the winner."""
_MIN_RACE_RUNS = 5
_MAX_RACE_RUNS = 25
_RACE_MS = 40
_LATENCY_ROUNDS = 3
_MAX_LATENCY_RUNS = 1500
_MAX_ROUND_MS = 100
_ROUND_MS_PER_SECOND = 12
"""A short search times whole runs for this long in each round, for each second of its budget."""

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class KernelChange:
    """A step that got a faster kernel, with the labels and times of both kernels."""

    step: str
    before: str
    after: str
    before_ms: float | None
    after_ms: float | None


class KernelSearch:
    """One search on one executor. After `run`, even an interrupted one, it holds the outcome.

    Steps whose tasks have the same signature are tuned together: the first of them is timed, and
    all get the winner. The kernel in use is the champion, and a candidate on trial the challenger.
    """

    def __init__(
        self, executor: Executor, seconds: float, earlier: Timings, progress: Progress
    ) -> None:
        self.executor = executor
        self.best_plan = executor.plan
        self.before_ms = 0.0
        self.after_ms = 0.0
        self.tried = 0
        self._seconds = seconds
        self._progress = progress
        self._started = time.perf_counter()
        self._original = executor.bound.steps
        self._inputs = executor.staging.noise()
        self._steps_by_signature: dict[str, list[int]] = defaultdict(list)
        for index, step in enumerate(executor.plan.steps):
            if step.name not in executor.plan.pins:
                self._steps_by_signature[step.task.signature].append(index)
        self._times = {key: dict(earlier.times.get(key, {})) for key in self._steps_by_signature}
        self._untried: dict[str, list[Candidate]] = {}

    @property
    def remaining(self) -> int:
        return sum(map(len, self._untried.values()))

    @property
    def changes(self) -> list[KernelChange]:
        return self._changes_in(self.best_plan)

    @property
    def timings(self) -> Timings:
        times = {signature: by_label for signature, by_label in self._times.items() if by_label}
        tuned_steps = [step for step in self.best_plan.steps if step.tuned]
        return Timings(times, {step.task.signature: step.candidate.label for step in tuned_steps})

    def run(self) -> None:
        """Search until the time is up, and then give the executor its original kernels back."""
        self._progress("Timing the steps", 0.0)
        (self.before_ms,) = self._latencies(self._original)
        self.after_ms = self.before_ms
        try:
            self._use_earlier_winners()
            self._untried = {key: self._worth_trying(key) for key in self._steps_by_signature}
            self._search(reserve_seconds=_RESERVE_FACTOR * self._elapsed())
        finally:
            self._accept_if_faster()
            self.executor.adopt(self._original)

    def _elapsed(self) -> float:
        return time.perf_counter() - self._started

    def _champion(self, signature: str) -> BoundStep:
        return self.executor.bound.steps[self._steps_by_signature[signature][0]]

    def _use_earlier_winners(self) -> None:
        """Start from earlier winners. They may have gained too little alone, and add up now."""
        for signature, by_label in self._times.items():
            timed = {label: ms for label, ms in by_label.items() if ms}
            fastest = min(timed, key=timed.__getitem__, default=None)
            if fastest and fastest != self._champion(signature).step.candidate.label:
                with suppress(DeviceError, InputError):
                    self._use(signature, fastest)

    def _worth_trying(self, signature: str) -> list[Candidate]:
        step = self._champion(signature).step
        fitting = [candidate for candidate in step.candidates if not obstacle(candidate)]
        family_best_us: dict[str, float] = {}
        for candidate in fitting:
            family_best_us.setdefault(candidate.family, candidate.predicted_us)
        promising = [
            candidate
            for candidate in fitting
            if candidate.predicted_us <= MAX_PREDICTED_SLOWDOWN * family_best_us[candidate.family]
        ]
        return self._without_tried(signature, [*promising, *_with_other_groups(step.candidate)])

    def _without_tried(self, signature: str, candidates: list[Candidate]) -> list[Candidate]:
        tried = {*self._times[signature], self._champion(signature).step.candidate.label}
        return [candidate for candidate in candidates if candidate.label not in tried]

    def _search(self, reserve_seconds: float) -> None:
        device_ns = self._device_ns_by_signature()
        longest_trial_seconds = 0.0

        def promise(signature: str) -> float:
            """Return a step's priority: slow steps come first, and each trial lowers it."""
            return device_ns[signature] / max(1, len(self._times[signature]))

        def trial_order(signature: str, candidate: Candidate) -> float:
            """Order by predicted time, but move the best candidate of an untried family up."""
            us = candidate.predicted_us
            tried_families = {Pin.parse(label).family for label in self._times[signature]}
            if candidate.family not in tried_families:
                best_us = self._champion(signature).step.candidates[0].predicted_us
                us = min(us, best_us * _UNTRIED_FAMILY_SLOWDOWN + _TIE_BREAK * us)
            return us if self.executor.programs.has(candidate) else us * _UNBUILT_PENALTY

        while self.remaining:
            elapsed = self._elapsed()
            if elapsed + longest_trial_seconds + reserve_seconds > self._seconds:
                break
            signature = max((key for key, left in self._untried.items() if left), key=promise)
            name = self._champion(signature).step.name
            improved = len(self._changes_in(self.executor.plan))
            self._progress(f"Tuning {name} ({improved} improved)", elapsed / self._seconds)
            candidate = min(self._untried[signature], key=partial(trial_order, signature))
            self._untried[signature].remove(candidate)
            self._try(signature, candidate)
            longest_trial_seconds = max(longest_trial_seconds, self._elapsed() - elapsed)

    def _device_ns_by_signature(self) -> Counter[str]:
        """Time one run, and add up the kernel times of the steps with each signature."""
        executor = self.executor
        (timing,), _ = executor.time(self._inputs, 1, events=True)
        totals: Counter[str] = Counter()
        for event in executor.events(timing):
            if event.step is not None:
                signature = executor.plan.steps[event.step].task.signature
                totals[signature] += max(1, event.end_ns - event.start_ns)
        return totals

    def _try(self, signature: str, candidate: Candidate) -> None:
        index = self._steps_by_signature[signature][0]
        times = self._times[signature]
        champion = self._champion(signature)
        self.tried += 1
        try:
            challenger = self.executor.prepare(index, candidate)
            self._check_output(index, champion, challenger)
            old_ms, new_ms = self._race(index, champion, challenger)
            if _clearly_faster(new_ms, old_ms):  # It must win again, in the other order.
                new_ms, old_ms = self._race(index, challenger, champion)
        except DeviceError as error:
            log.info("%s: %s", champion.step.name, error)
            times[candidate.label] = None
            return
        # Times from different moments compare badly, so only this race's ratio is recorded,
        # relative to the champion's first time.
        champion_label = champion.step.candidate.label
        champion_ms = times.get(champion_label) or old_ms
        times[champion_label] = champion_ms
        if _clearly_faster(new_ms, old_ms):
            times[candidate.label] = champion_ms * new_ms / old_ms
            self._use(signature, candidate.label)
            if not candidate.group:  # Only the new winner's work-group size is still of interest.
                others = [each for each in self._untried[signature] if not each.group]
                groups = self._without_tried(signature, _with_other_groups(candidate))
                self._untried[signature] = others + groups
        else:
            times[candidate.label] = champion_ms * max(new_ms / old_ms, _LOSER_RATIO)
        self.executor.buffers.keep_only(self.executor.bound)

    def _use(self, signature: str, label: str) -> None:
        steps = list(self.executor.bound.steps)
        for index in self._steps_by_signature[signature]:
            candidate = named_candidate(steps[index].step.candidates, label)
            steps[index] = self.executor.prepare(index, candidate, tuned=True)
        self.executor.adopt(steps)

    def _check_output(self, index: int, champion: BoundStep, challenger: BoundStep) -> None:
        """Raise `DeviceError` unless both kernels write the same output for the step's input."""
        executor = self.executor
        executor.run_until(index, self._inputs)
        outputs = []
        for bound in champion, challenger:
            executor.buffers.poison(executor.plan, bound.step.result)
            executor.time_steps([bound])
            outputs.append(executor.buffers.read(executor.plan, bound.step.result))
        expected, actual = outputs
        finite = np.isfinite(expected)
        precision = executor.plan.options.precision
        agreement = compare_step_outputs(actual[finite], expected[finite], precision)
        if not agreement.passed:
            label = challenger.step.candidate.label
            log.warning("The kernel '%s' gave a wrong result and is left out.", label)
            raise DeviceError(f"its relative error is {agreement.error:.1e}")

    def _race(self, index: int, *rivals: BoundStep) -> list[float]:
        """Return each rival's median milliseconds. They take turns.

        The preceding step runs before each rival, so that the caches are as in a real run.
        """
        preceding = self.executor.bound.steps[max(0, index - 1) : index]
        sequence = [step for rival in rivals for step in (*preceding, rival)]
        runs = self.executor.time_steps(sequence, _MIN_RACE_RUNS)
        affordable_runs = min(_MAX_RACE_RUNS, int(_RACE_MS / max(runs[-1].ms, 1e-3)))
        if affordable_runs > len(runs):
            runs += self.executor.time_steps(sequence, affordable_runs - len(runs))

        medians_ms = []
        end = 0
        for rival in rivals:
            first = end + sum(len(step.calls) for step in preceding)
            end = first + len(rival.calls)
            spans_ns = [run.events[end - 1][1] - run.events[first][0] for run in runs]
            medians_ms.append(max(1, statistics.median(spans_ns)) / 1e6)
        return medians_ms

    def _accept_if_faster(self) -> None:
        """Make the winners the outcome, if together they make a whole run clearly faster."""
        winners = self.executor.bound
        if not self._changes_in(winners.plan):
            return
        self.before_ms, winners_ms = self._latencies(self._original, winners.steps)
        self.after_ms = self.before_ms
        if _clearly_faster(winners_ms, self.before_ms):
            self.best_plan = winners.plan
            self.after_ms = winners_ms

    def _changes_in(self, plan: Plan) -> list[KernelChange]:
        changes = []
        for original, step in zip(self._original, plan.steps, strict=True):
            before = original.step.candidate.label
            after = step.candidate.label
            if before != after:
                times = self._times[step.task.signature]
                changes.append(
                    KernelChange(step.name, before, after, times.get(before), times.get(after))
                )
        return changes

    def _latencies(self, *choices: tuple[BoundStep, ...]) -> list[float]:
        """Return the median milliseconds of a whole run with each choice of kernels, in turns."""
        executor = self.executor
        round_ms = min(_MAX_ROUND_MS, self._seconds * _ROUND_MS_PER_SECOND)
        inputs = executor.take(self._inputs).inputs

        def run(choice: tuple[BoundStep, ...], count: int) -> list[float]:
            executor.adopt(choice, free_unused=False)
            timings, _ = executor.time(inputs, count, events=False)
            return [timing.ms for timing in timings]

        times = time_in_turns(
            [partial(run, choice) for choice in choices],
            seconds=round_ms * _LATENCY_ROUNDS * len(choices) / 1000,
            rounds=_LATENCY_ROUNDS,
            max_runs=_MAX_LATENCY_RUNS,
        )
        return [each.median_ms for each in times]


def _with_other_groups(candidate: Candidate) -> list[Candidate]:
    """Return the candidate with each other work-group size, if it allows any and is for a GPU."""
    target = candidate.task.target
    current = {launch.group for launch in candidate.launches if launch.any_group}
    if target.cpu or not current:
        return []
    sizes = [size for size in _GROUP_SIZES if size <= target.max_group and size not in current]
    return [replace(candidate, group=size) for size in sizes]


def _clearly_faster(new_ms: float, old_ms: float) -> bool:
    return new_ms < old_ms * (1 - MIN_GAIN)
