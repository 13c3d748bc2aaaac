"""Find the fastest right kernel for each step by trying them."""

import logging
import statistics
import time
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import dataclass
from itertools import product

import numpy as np

from engine.errors import DeviceError, InputError, OutputError
from engine.graph.reference import TOLERANCES, relative_error
from engine.kernels.launch import Candidate
from engine.model import Model
from engine.planning import timings
from engine.planning.binding import BoundStep
from engine.planning.ranking import named_candidate, obstacle
from engine.progress import Progress, silent
from engine.runtime.executor import Executor
from engine.runtime.network import Network
from engine.wording import counted, duration

LEAST_GAIN = 0.02
"""A challenger must win by this share, or noise would choose."""
HOPELESS = 3.0
"""A candidate whose predicted time is this many times the best one's is not tried."""

USUAL_SECONDS = 40
"""For the window's Tune, and for trying it."""

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Change:
    step: str
    before: str
    after: str
    before_ms: float | None
    after_ms: float | None


@dataclass(frozen=True)
class TuningResult:
    """What a call of `tune` did. The times are those of a whole run."""

    before_ms: float
    after_ms: float
    tried: int
    remaining: int
    changes: tuple[Change, ...]
    problem: str | None
    """Why the results could not be stored, if they could not."""

    def __add__(self, other: "TuningResult") -> "TuningResult":
        return TuningResult(
            self.before_ms + other.before_ms,
            self.after_ms + other.after_ms,
            self.tried + other.tried,
            self.remaining + other.remaining,
            self.changes + other.changes,
            self.problem or other.problem,
        )

    def sentences(self, model: Model) -> list[str]:
        tried = f"{counted(self.tried, 'kernel')} tried"
        if not self.changes:
            said = [
                f"{tried}, and none made a whole run clearly faster. A run takes "
                f"{duration(self.after_ms)}."
            ]
        else:
            times = f"{duration(self.before_ms)} to {duration(self.after_ms)}"
            said = [
                f"{tried}, {counted(len(self.changes), 'step')} improved. "
                f"A run went from {times} ({self.after_ms / self.before_ms - 1:+.0%})."
            ]
        if self.remaining:
            said.append(f"Tune again to go on with {counted(self.remaining, 'more kernel')}.")
        if model.graph.custom:
            said.append("Custom kernels are left as they are.")
        return said


def tune(network: Network, seconds: float, progress: Progress = silent) -> TuningResult:
    """Switch the network to the best kernels found in `seconds`, and store them for later starts.

    A later call goes on where this one ended or was cancelled. Pinned steps are left alone. Two
    devices share the time equally.
    """
    if not seconds > 0:
        raise InputError(f"Tuning needs a positive number of seconds, not {seconds:g}.")
    count, done = len(network.parts), list[TuningResult]()

    def overall(message: str, share: float | None) -> None:
        progress(message, None if share is None else (len(done) + share) / count)

    for part in network.parts:
        with part.doing("tuning"):
            done.append(_Tuner(part, seconds / count, overall).run())
    return sum(done[1:], done[0])


class _Tuner:
    def __init__(self, executor: Executor, seconds: float, progress: Progress) -> None:
        self.executor, self.seconds, self.progress = executor, seconds, progress
        self.started, self.tried = time.perf_counter(), 0
        self.times = defaultdict(dict, timings.stored_tuning(executor.device).times)
        self.original = executor.bound.steps
        self.twins: dict[str, list[int]] = defaultdict(list)
        for index, step in enumerate(executor.plan.steps):
            if step.name not in executor.model.pins:
                self.twins[step.task.signature].append(index)
        self.inputs = executor.staging.noise()

    def run(self) -> TuningResult:
        self.progress("Timing the steps", 0.0)
        (before_ms,) = self._latencies(self.original)
        waiting: dict[str, list[Candidate]] = {}
        try:
            self._resume()
            waiting = {key: self._untried(key) for key in self.twins}
            self._search(waiting, reserve=2.5 * (time.perf_counter() - self.started))
        finally:
            before_ms, after_ms = self._keep_if_faster(before_ms)
            changes, problem = self._changes(), self._store()
        return TuningResult(
            before_ms, after_ms, self.tried, sum(map(len, waiting.values())), changes, problem
        )

    def _resume(self) -> None:
        """Earlier winners that made no clear gain by themselves may make one with new ones."""
        for key, twins in self.twins.items():
            label = timings.best(self.times[key])
            if label and label != self.executor.plan.steps[twins[0]].candidate.label:
                with suppress(DeviceError, InputError):
                    self._use(key, label)

    def _search(self, waiting: dict[str, list[Candidate]], reserve: float) -> None:
        executor, longest = self.executor, 0.0
        worth: Counter[str] = Counter()
        for event in executor.events(executor.time(self.inputs, 1, events=True)[0][0]):
            if event.step is not None:
                signature = executor.plan.steps[event.step].task.signature
                worth[signature] += max(1, event.end_ns - event.start_ns)
        while keys := [key for key in waiting if waiting[key]]:
            elapsed = time.perf_counter() - self.started
            if elapsed + longest + reserve > self.seconds:
                break
            # Slow steps first, but each further try of one step promises less.
            key = max(keys, key=lambda key: worth[key] / max(1, len(self.times[key])))
            name = executor.plan.steps[self.twins[key][0]].name
            self.progress(
                f"Tuning {name} ({len(self._changes())} improved)", elapsed / self.seconds
            )
            # A build takes as long as many races, so what is built already goes a little earlier.
            candidate = min(
                waiting[key], key=lambda c: c.us * (1 if executor.programs.has(c) else 1.1)
            )
            waiting[key].remove(candidate)
            self._try(key, candidate)
            longest = max(longest, time.perf_counter() - self.started - elapsed)

    def _untried(self, key: str) -> list[Candidate]:
        step = self.executor.plan.steps[self.twins[key][0]]
        return [
            candidate
            for candidate in step.candidates
            if candidate.label not in (*self.times[key], step.candidate.label)
            and candidate.us <= HOPELESS * step.candidates[0].us
            and not obstacle(candidate)
        ]

    def _try(self, key: str, candidate: Candidate) -> None:
        executor, index, times = self.executor, self.twins[key][0], self.times[key]
        champion = executor.bound.steps[index]
        self.tried += 1
        try:
            challenger = executor.prepare(index, candidate)
            self._check(index, champion, challenger)
            old_ms, new_ms = self._race(index, champion, challenger)
            if new_ms < old_ms * (1 - LEAST_GAIN):  # It must win twice, from either side.
                new_ms, old_ms = self._race(index, challenger, champion)
        except DeviceError as error:
            log.info("%s: %s", champion.step.name, error)
            times[candidate.label] = None
            return
        # Times from different moments compare badly, so the ratio of this race is what is kept.
        label = champion.step.candidate.label
        anchor = times[label] = times.get(label) or old_ms
        wins = new_ms < old_ms * (1 - LEAST_GAIN)
        times[candidate.label] = anchor * (new_ms / old_ms if wins else max(new_ms / old_ms, 1.001))
        if wins:
            self._use(key, candidate.label)
        executor.buffers.keep_only(executor.bound)

    def _use(self, key: str, label: str) -> None:
        steps = list(self.executor.bound.steps)
        for twin in self.twins[key]:
            candidate = named_candidate(steps[twin].step.candidates, label)
            steps[twin] = self.executor.prepare(twin, candidate, tuned=True)
        self.executor.adopt(steps)

    def _check(self, index: int, champion: BoundStep, challenger: BoundStep) -> None:
        """Compare the two on the step's real input, the challenger writing over other values."""
        executor, plan, outputs = self.executor, self.executor.plan, []
        executor.run_until(index, self.inputs)
        for bound in (champion, challenger):
            executor.buffers.spoil(plan, bound.step.result)
            executor.time_steps([bound])
            outputs.append(executor.buffers.read(plan, bound.step.result))
        finite = np.isfinite(outputs[0])
        error = relative_error(outputs[1][finite], outputs[0][finite])
        if not error <= TOLERANCES[plan.options.precision].step:
            label = challenger.step.candidate.label
            log.warning("The kernel '%s' gave a wrong result and is left out.", label)
            raise DeviceError(f"its relative error is {error:.1e}")

    def _race(self, index: int, *rivals: BoundStep) -> list[float]:
        """Each one's milliseconds, in turns, and each time after the step that feeds it."""
        before = self.executor.bound.steps[max(0, index - 1) : index]
        order = [step for rival in rivals for step in (*before, rival)]
        runs = self.executor.time_steps(order, 5)
        if more := min(20, int(40 / max(runs[-1].ms, 1e-3)) - 5):
            runs += self.executor.time_steps(order, max(more, 0))
        ends = np.cumsum([len(step.calls) for step in order])[len(before) :: len(before) + 1]
        spans = [
            [run.events[end - 1][1] - run.events[end - len(rival.calls)][0] for run in runs]
            for rival, end in zip(rivals, ends, strict=True)
        ]
        return [max(1, statistics.median(span)) / 1e6 for span in spans]

    def _keep_if_faster(self, known_ms: float) -> tuple[float, float]:
        """A run's milliseconds before and after. Without a clear gain, nothing changes."""
        if not self._changes():
            return known_ms, known_ms
        before_ms, after_ms = self._latencies(self.original, self.executor.bound.steps)
        gains = after_ms < (1 - LEAST_GAIN) * before_ms
        self.executor.adopt(self.executor.bound.steps if gains else self.original)
        return before_ms, after_ms if gains else before_ms

    def _changes(self) -> tuple[Change, ...]:
        changes = []
        for old, new in zip(self.original, self.executor.plan.steps, strict=True):
            before, after, times = (
                old.step.candidate.label,
                new.candidate.label,
                self.times[new.task.signature],
            )
            if before != after:
                changes.append(Change(new.name, before, after, times.get(before), times.get(after)))
        return tuple(changes)

    def _store(self) -> str | None:
        steps = self.executor.plan.steps
        choices = {step.task.signature: step.candidate.label for step in steps if step.tuned}
        try:
            times = {key: each for key, each in self.times.items() if each}
            timings.save(self.executor.device, timings.Timings(times, choices))
        except OutputError as error:
            return str(error)
        return None

    def _latencies(self, *choices: tuple[BoundStep, ...]) -> list[float]:
        """A run's milliseconds with each choice of kernels, in turns. The last stays in use."""
        executor, turn_ms = self.executor, min(100, self.seconds * 12)
        times: list[list[float]] = [[] for _ in choices]
        inputs = executor.take(self.inputs).inputs
        for _, (choice, own) in product(range(3), zip(choices, times, strict=True)):
            executor.adopt(choice, tidy=False)
            (first,), _ = executor.time(inputs, 1, events=False)
            runs, _ = executor.time(inputs, min(int(turn_ms / first.ms), 500), events=False)
            own += [run.ms for run in runs or [first]]
        return [statistics.median(own) for own in times]
