"""Find the fastest right kernel for each step by trying them."""

import logging
import statistics
import time
from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import product

import numpy as np
import pyopencl as cl

from engine.devices.opencl.status import errors
from engine.errors import DeviceError, InputError, OutputError
from engine.graph.ops import Array
from engine.graph.reference import TOLERANCES, relative_error
from engine.kernels.launch import Candidate
from engine.model import Model
from engine.planning import timings
from engine.planning.ranking import obstacle
from engine.progress import Progress, silent
from engine.runtime.binding import Bound
from engine.runtime.device_network import DeviceNetwork
from engine.runtime.network import Network
from engine.wording import counted, duration

LEAST_GAIN = 0.02
"""A challenger must win by this share, or noise would choose."""
HOPELESS = 3.0
"""A candidate whose estimate is this many times the best one's is not tried."""

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Change:
    step: str
    before: str
    after: str
    before_ms: float
    after_ms: float


@dataclass(frozen=True)
class Tuning:
    """What a call of `tune` did. The times are those of a whole run."""

    before_ms: float
    after_ms: float
    tried: int
    remaining: int
    changes: tuple[Change, ...]
    problem: str | None
    """Why the results could not be stored, if they could not."""

    def __add__(self, other: "Tuning") -> "Tuning":
        return Tuning(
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
            said = [f"{tried}, and none beat those in use. A run takes {duration(self.after_ms)}."]
        else:
            times = f"{duration(self.before_ms)} to {duration(self.after_ms)}"
            said = [
                f"{tried}, {counted(len(self.changes), 'step')} improved. "
                f"A run went from {times} ({self.after_ms / self.before_ms - 1:+.0%})."
            ]
            if self.after_ms > (1 - LEAST_GAIN) * self.before_ms:
                said.append("That is no clear gain: launches or noise outweigh what the steps won.")
        if self.remaining:
            said.append(f"Tune again to go on with {counted(self.remaining, 'more kernel')}.")
        if model.graph.custom:
            said.append("Custom kernels are left as they are.")
        return said


def tune(network: Network, seconds: float, progress: Progress = silent) -> Tuning:
    """Switch the network to the best kernels found in `seconds`, and store them for later starts.

    A later call goes on where this one ended or was cancelled. Pinned steps are left alone. Two
    devices share the time equally.
    """
    if not seconds > 0:
        raise InputError(f"Tuning needs a positive number of seconds, not {seconds:g}.")
    count, done = len(network.parts), list[Tuning]()

    def overall(message: str, share: float | None) -> None:
        progress(message, None if share is None else (len(done) + share) / count)

    for part in network.parts:
        with errors("tuning"):
            done.append(_Tuner(part, seconds / count, overall).run())
    return sum(done[1:], done[0])


class _Tuner:
    def __init__(self, network: DeviceNetwork, seconds: float, progress: Progress) -> None:
        self.network, self.seconds, self.progress = network, seconds, progress
        self.started, self.tried = time.perf_counter(), 0
        self.times = defaultdict(dict, timings.load(network.device))
        self.changes: dict[int, Change] = {}
        self.twins: dict[str, list[int]] = defaultdict(list)
        for index, step in enumerate(network.plan.steps):
            if step.name not in network.model.pins:
                self.twins[step.task.signature].append(index)
        random, scale = np.random.default_rng(0), 255 if network.options.pixels else 1
        self.inputs = [
            (random.random(tensor.shape, np.float32) * scale).astype(network.input.dtype)
            for tensor in network.plan.inputs
        ]

    def run(self) -> Tuning:
        self.progress("Timing the steps", 0.0)
        original = list(self.network.bound)
        (before_ms,) = self._latencies(original)
        reserve = 2.5 * (time.perf_counter() - self.started)
        worth: Counter[str] = Counter()
        for event in self.network.trace(*self.inputs).events:
            if event.step is not None:
                signature = self.network.plan.steps[event.step].task.signature
                worth[signature] += max(1, event.end_ns - event.start_ns)
        waiting = {key: self._untried(key) for key in self.twins}
        longest, problem = 0.0, None
        try:
            while keys := [key for key in waiting if waiting[key]]:
                elapsed = time.perf_counter() - self.started
                if elapsed + longest + reserve > self.seconds:
                    break
                # Slow steps first, but each further try of one step promises less.
                key = max(keys, key=lambda key: worth[key] / max(1, len(self.times[key])))
                name = self.network.plan.steps[self.twins[key][0]].name
                self.progress(
                    f"Tuning {name} ({len(self.changes)} improved)", elapsed / self.seconds
                )
                candidate = min(waiting[key], key=self._rank)
                waiting[key].remove(candidate)
                self._try(key, candidate)
                longest = max(longest, time.perf_counter() - self.started - elapsed)
        finally:
            try:
                timings.save(self.network.device, {k: v for k, v in self.times.items() if v})
            except OutputError as error:
                problem = str(error)
        remaining, changes = sum(map(len, waiting.values())), tuple(self.changes.values())
        after_ms = before_ms
        if changes:
            before_ms, after_ms = self._latencies(original, list(self.network.bound))
        return Tuning(before_ms, after_ms, self.tried, remaining, changes, problem)

    def _untried(self, key: str) -> list[Candidate]:
        step = self.network.plan.steps[self.twins[key][0]]
        limit = HOPELESS * min(candidate.cost for candidate in step.candidates)
        return [
            candidate
            for candidate in step.candidates
            if candidate.label not in (*self.times[key], step.candidate.label)
            and (candidate.cost <= limit or not limit)
            and not obstacle(candidate)
        ]

    def _rank(self, candidate: Candidate) -> float:
        """A build takes as long as many races, so what is built already goes a little earlier."""
        built = all(map(self.network.programs.has, candidate.launches))
        return candidate.cost * (1 if built else 1.1)

    def _try(self, key: str, candidate: Candidate) -> None:
        network, index, times = self.network, self.twins[key][0], self.times[key]
        champion = network.bound[index]
        self.tried += 1
        try:
            challenger = network.bind(index, candidate)
            self._check(index, champion, challenger)
            old_ms, new_ms = self._race(index, champion, challenger)
            if new_ms < old_ms * (1 - LEAST_GAIN):  # It must win twice, from either side.
                new_ms, old_ms = self._race(index, challenger, champion)
        except DeviceError as error:
            log.info("%s: %s", network.plan.steps[index].name, error)
            times[candidate.label] = None
            return
        # Times from different moments compare badly, so the ratio of this race is what is kept.
        anchor = times[champion.candidate.label] = times.get(champion.candidate.label) or old_ms
        wins = new_ms < old_ms * (1 - LEAST_GAIN)
        times[candidate.label] = anchor * (new_ms / old_ms if wins else max(new_ms / old_ms, 1.001))
        for twin in self.twins[key] if wins else ():
            step = network.plan.steps[twin]
            first = self.changes.get(twin, Change(step.name, step.candidate.label, "", anchor, 0))
            after_ms = anchor * new_ms / old_ms
            self.changes[twin] = Change(
                step.name, first.before, candidate.label, first.before_ms, after_ms
            )
            network.use(twin, candidate.label)

    def _check(self, index: int, champion: Bound, challenger: Bound) -> None:
        """Compare the two on the step's real input, the challenger writing over other values."""
        network, result = self.network, self.network.plan.steps[index].result
        outputs: list[Array] = []
        network.run_until(index, *self.inputs)
        for bound in (champion, challenger):
            network.buffers.spoil(result)
            bound.enqueue(network.queue)
            outputs.append(network.buffers.read(result))
        finite = np.isfinite(outputs[0])
        error = relative_error(outputs[1][finite], outputs[0][finite])
        if not error <= TOLERANCES[network.options.precision].step:
            log.warning(
                "The kernel '%s' gave a wrong result and is left out.", challenger.candidate.label
            )
            raise DeviceError(f"its relative error is {error:.1e}")

    def _race(self, index: int, *rivals: Bound) -> list[float]:
        """Each one's milliseconds, in turns, and each time after the step that feeds it."""
        queue, before = self.network.profiling_queue, self.network.bound[max(0, index - 1) : index]
        spans: list[list[int]] = [[] for _ in rivals]
        started = time.perf_counter()
        while len(spans[0]) < 5 or (len(spans[0]) < 25 and time.perf_counter() - started < 0.04):
            # Held back until all are queued, so that the host's pace does not count.
            gate, events = cl.UserEvent(queue.context), []
            try:
                cl.enqueue_barrier(queue, wait_for=[gate])
                for rival in rivals:
                    for bound in before:
                        bound.enqueue(queue)
                    events.append(rival.enqueue(queue))
            finally:
                gate.set_status(cl.command_execution_status.COMPLETE)
            queue.finish()
            for own, span in zip(events, spans, strict=True):
                span.append(own[-1].profile.end - own[0].profile.start)
        return [max(1, statistics.median(span)) / 1e6 for span in spans]

    def _latencies(self, *choices: list[Bound]) -> list[float]:
        """A run's milliseconds with each choice of kernels, in turns. The last stays in use."""
        network, turn_seconds = self.network, min(0.1, self.seconds / 80)
        times: list[list[float]] = [[] for _ in choices]
        network.take(*self.inputs)
        for _, (choice, own) in product(range(3), zip(choices, times, strict=True)):
            for index, bound in enumerate(choice):
                if network.bound[index] is not bound:
                    network.adopt(index, bound)
            end = time.perf_counter() + turn_seconds
            while True:
                started = time.perf_counter()
                network.run(*network.staging.inputs)
                own.append(time.perf_counter() - started)
                if started + own[-1] > end:
                    break
        return [statistics.median(own) * 1e3 for own in times]
