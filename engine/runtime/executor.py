"""A plan carried out on one device."""

import logging
import time
import weakref
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial

import numpy as np

from engine import devices
from engine.devices.interface import Commands, Timing
from engine.errors import Error
from engine.graph.ops import Array, Shape, show
from engine.graph.passes.editing import with_inputs
from engine.kernels.launch import Candidate
from engine.model import Model
from engine.planning.binding import BoundPlan, BoundStep
from engine.planning.memory import check_memory
from engine.planning.persistent import PersistentRun, persistent_run
from engine.planning.plan import Plan
from engine.planning.planner import plan_graph
from engine.progress import Progress, silent
from engine.runtime import isolation
from engine.runtime.buffers import Buffers
from engine.runtime.programs import Programs
from engine.runtime.records import Event, Role, Startup, Visit
from engine.runtime.staging import Staging
from engine.timing import time_in_turns

log = logging.getLogger(__name__)

_RUN, _JOINED, _SOME = "run", "joined", "some"
"""Command lists: the whole, the same in fewer launches, and one that serves for a moment."""
_FIRST_LAUNCHES = 16
_RACES = 20
_RACE_SECONDS = 1.0


class Executor:
    """It has a bound plan's programs built, its weights uploaded and its commands ready."""

    bound: BoundPlan

    def __init__(
        self,
        model: Model,
        plan: Plan,
        plan_ms: float,
        progress: Progress,
        trusted: bool = True,
        device: devices.Device | None = None,
    ) -> None:
        """An agent runs a plan that is not `trusted`, or has custom kernels.

        `device` stands in for one that the plan was made for, and that is not at hand.
        """
        self.model, self.device = model, device or plan.target.device
        self._staging: Staging | None = None
        self.joined: PersistentRun | None = None
        """What a run without events launches, if not the bound plan's own calls."""
        self._tried_joining = False
        stack = ExitStack()
        self._close = weakref.finalize(self, stack.close)
        try:
            trusted &= not plan.graph.custom
            self.driver = stack.enter_context(
                devices.opened(self.device, isolation.run_timeout(plan), trusted, progress)
            )
            self.programs, self.buffers = Programs(self.driver), Buffers(self.driver)
            with devices.errors(f"preparing {model.name} on {self.device.name}"):
                self.startup = self._start(plan, plan_ms, progress)
        except BaseException as error:
            stack.__exit__(type(error), error, error.__traceback__)
            raise

    @property
    def plan(self) -> Plan:
        return self.bound.plan

    @property
    def staging(self) -> Staging:
        if not self._staging:
            raise Error("This network is closed. Compile the model again.")
        return self._staging

    def run(self, arrays: Sequence[Array]) -> tuple[list[Array], bool]:
        """The outputs followed by the kept tensors, and whether a half overflowed."""
        staging = self.take(arrays)
        rooms, at = staging.rooms(), self.bound.plan.overflow_at
        try:
            self.driver.run(_JOINED if self.joined else _RUN, staging.uploads, rooms)
        except Error:
            with self.doing("running the network"):
                raise
        return staging.arrays(rooms), at is not None and bool(rooms[0][at] or rooms[0][at + 3])

    def time(
        self, arrays: Sequence[Array], repeats: int, events: bool, apart: bool = False
    ) -> tuple[list[Timing], list[Array]]:
        """With the last run's outputs. With `events`, or `apart`, no launches are joined."""
        staging = self.take(arrays)
        rooms = staging.rooms()
        with self.doing("profiling the network"):
            name = _JOINED if self.joined and not (events or apart) else _RUN
            timings = self.driver.time(name, staging.uploads, rooms, repeats, events)
        return timings, staging.arrays(rooms)

    def join(self, progress: Progress) -> None:
        """Run in fewer launches from now on, where that pays and gives the same outputs."""
        if self._tried_joining or not (joined := persistent_run(self.bound)):
            return
        with self.doing("joining launches"):
            built = self.driver.build(list(joined.programs.values()), progress)
            self._tried_joining = True
            if failed := [each for each in built if each.failure]:
                log.warning(
                    "Launches are not joined: their program did not build. %s", failed[0].log
                )
                return
            self.buffers.provide(joined.buffers, joined.constants)
            for name, size in joined.buffers.items():
                self.driver.write(name, np.zeros(size, np.uint8))
            self.driver.bind(_JOINED, self.bound.commands._replace(calls=tuple(joined.calls)))
        held, self.joined = [x.copy() for x in self.staging.inputs], joined
        if not (self._joining_is_right() and self._joining_is_faster()):
            self.driver.release([_JOINED])
            self.joined = None
        self.staging.take(held)
        self.buffers.overflowed(self.plan)

    def events(self, timing: Timing) -> list[Event]:
        names: list[tuple[Role, int | None, str]] = [("upload", None, "upload")] * len(
            self.plan.inputs
        )
        for index, bound in enumerate(self.bound.steps):
            names += [("kernel", index, call.kernel) for call in bound.calls]
        names += [("download", None, "download")] * (len(timing.events) - len(names))
        return [Event(*name, *stamps) for name, stamps in zip(names, timing.events, strict=True)]

    def take(self, arrays: Sequence[Array]) -> Staging:
        """Copy arrays to where a run starts from."""
        if self.model.own_size and (shapes := self.staging.other_size(arrays)):
            self._resize(shapes)
        self.staging.take(arrays)
        return self.staging

    def run_until(self, index: int, arrays: Sequence[Array]) -> None:
        """Run the steps before `index`, which leaves that step's inputs on the device."""
        uploads = self.take(arrays).uploads
        with self.doing("running the network"):
            for (buffer, _), host in zip(self.bound.commands.uploads, uploads, strict=True):
                self.driver.write(buffer, host)
            self.buffers.overflowed(self.plan)
        self._launch(range(index))

    def walk(self, arrays: Sequence[Array]) -> Iterator[Visit]:
        self.run_until(0, arrays)
        plan, buffers = self.plan, self.buffers
        for index, step in enumerate(plan.steps):
            with self.doing(f"running {step.name}", range(index, index + 1)):
                read = (name for node in step.nodes for name in node.inputs)
                inputs = {
                    name: plan.graph.constants[name]
                    for name in read
                    if name in plan.graph.constants
                }
                inputs |= {name: buffers.read(plan, tensor) for name, tensor in step.inputs.items()}
                if step.custom:  # What it fails to write shows as NaN.
                    buffers.spoil(plan, step.result)
                    buffers.set_guard(plan, step.result)
                self._launch(range(index, index + 1))
                outputs = {
                    name: buffers.read(plan, tensor) for name, tensor in step.results.items()
                }
                overrun = buffers.overrun(plan, step.result) if step.custom else 0
            yield Visit(step, inputs, outputs, overrun)

    def first_overflow(self, arrays: Sequence[Array]) -> str | None:
        """The name of the step in which a half first overflows."""
        self.run_until(0, arrays)
        for index, step in enumerate(self.plan.steps):
            self._launch(range(index, index + 1))
            with self.doing(f"running {step.name}"):
                if self.buffers.overflowed(self.plan):
                    return step.name
        return None

    def prepare(self, index: int, candidate: Candidate, tuned: bool = False) -> BoundStep:
        """Make another of a step's candidates ready to run, without using it yet."""
        step = replace(self.plan.steps[index], candidate=candidate, tuned=tuned)
        with self.doing(f"preparing {step.name}"):
            bound = self.programs.bind_step(self.plan, index, step)
            self.buffers.provide(bound.scratch, bound.constants)
        return bound

    def time_steps(self, steps: Sequence[BoundStep], repeats: int = 1) -> list[Timing]:
        """Run these alone. They wait until all are queued, so the host's pace does not count."""
        with self.doing("timing kernels"):
            self.driver.bind(_SOME, Commands((), tuple(c for s in steps for c in s.calls), ()))
            timings = self.driver.time(_SOME, (), (), repeats, events=True, gated=True)
            self.driver.release([_SOME])
        return timings

    def adopt(self, steps: Sequence[BoundStep], tidy: bool = True) -> None:
        """Use these from now on. `tidy` frees the memory that only others need."""
        bound = BoundPlan.of(self.plan, steps)
        with self.doing("changing kernels"):
            self.buffers.provide(bound.buffers, bound.constants)
            self.driver.bind(_RUN, bound.commands)
            self.bound = bound
            self._part()
            if tidy:
                self.buffers.keep_only(bound)

    @contextmanager
    def doing(self, what: str, steps: range | None = None) -> Iterator[None]:
        """Say of a failure what it interrupted, and whether a custom kernel caused it."""
        self.staging  # noqa: B018  # It must be open.
        try:
            with devices.errors(what):
                yield
        except devices.Lost as lost:
            raise isolation.blame(self.plan, lost, steps) from None

    def close(self) -> None:
        self._staging = None
        self._close()

    def _start(self, plan: Plan, plan_ms: float, progress: Progress) -> Startup:
        clock = [time.perf_counter()]
        bound = self.programs.bind_plan(plan, self.model.pins, progress)
        clock.append(time.perf_counter())
        self._load(bound, progress)
        clock.append(time.perf_counter())
        for array in self.staging.inputs:
            array[...] = 1
        self.run_until(0, self.staging.inputs)
        # Some drivers finish compiling here, so it goes in parts, and can be cancelled.
        count = len(plan.steps)
        length = 1 if plan.graph.custom else -(-count // _FIRST_LAUNCHES) or 1
        for first in range(0, count, length):
            progress("First launch", first / count)
            self._launch(range(first, min(first + length, count)))
        self.buffers.overflowed(plan)
        clock.append(time.perf_counter())
        build_ms, upload_ms, launch_ms = (float(span) * 1e3 for span in np.diff(clock))
        cached = sum(built.from_cache for built in self.programs.built.values())
        return Startup(
            plan_ms, build_ms, len(self.programs.built) - cached, cached, upload_ms, launch_ms
        )

    def _load(self, bound: BoundPlan, progress: Progress) -> None:
        self.driver.release([_RUN])
        self._part()
        self.buffers.keep_only(None)
        self.buffers.provide(bound.buffers, bound.constants, progress)
        self.driver.bind(_RUN, bound.commands)
        self.bound, self._staging = bound, Staging(self.driver, bound)
        self.buffers.overflowed(bound.plan)

    def _joining_is_right(self) -> bool:
        noise = self.staging.noise()
        together, apart = (self.time(noise, 1, False, each)[1] for each in (False, True))
        if all(np.allclose(a, b, 1e-4, 1e-6, True) for a, b in zip(together, apart, strict=True)):
            return True
        log.warning("Launches are not joined: on %s that changes the outputs.", self.device.name)
        return False

    def _joining_is_faster(self) -> bool:
        """On a GPU that depends on the host's pace, so the two ways race."""
        if self.plan.target.cpu:
            return True

        def run(apart: bool, count: int) -> list[float]:
            timings, _ = self.time(self.staging.inputs, count, False, apart)
            return [timing.ms for timing in timings]

        contenders = [partial(run, False), partial(run, True)]
        times = time_in_turns(contenders, _RACE_SECONDS, rounds=2, max_runs=_RACES)
        joined_ms, apart_ms = (min(each.run_ms) for each in times)
        log.info("A run takes %.3f ms joined, and %.3f apart.", joined_ms, apart_ms)
        return joined_ms < apart_ms

    def _part(self) -> None:
        """What was joined is of other steps."""
        if self.joined:
            self.driver.release([_JOINED])
        self.joined, self._tried_joining = None, False

    def _launch(self, steps: range) -> None:
        if steps:
            first, end = (
                sum(len(b.calls) for b in self.bound.steps[:n]) for n in (steps.start, steps.stop)
            )
            names = dict.fromkeys(self.plan.steps[index].name for index in (steps[0], steps[-1]))
            with self.doing(f"running {' to '.join(names)}", steps):
                self.driver.launch(_RUN, first, end)

    def _resize(self, shapes: Sequence[Shape]) -> None:
        """Plan for a picture of another size. The programs stay; a refusal changes nothing."""
        old, graph = self.bound, with_inputs(self.plan.graph, shapes)
        findings = replace(old.plan.findings, allows_tensor_cores=False)
        plan = plan_graph(graph, self.device, old.plan.options, findings, old.plan.pins)
        check_memory(self.model.name, plan)
        with self.doing(f"preparing {self.model.name} for an input of {show(shapes[0])}"):
            bound = self.programs.bind_plan(plan, self.model.pins, silent)
            try:
                self._load(bound, silent)
            except BaseException:
                self._load(old, silent)
                raise
