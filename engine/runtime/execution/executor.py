"""An executor runs one plan on one device."""

import time
import weakref
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from engine import devices
from engine.devices.interface import Commands, Timing
from engine.errors import Error
from engine.graph.ops import Array, Shape, show
from engine.graph.passes.editing import with_inputs
from engine.kernels.launch import Candidate
from engine.kernels.tensor import ceil_div
from engine.model import Model
from engine.planning.binding import BoundPlan, BoundStep
from engine.planning.memory import check_memory
from engine.planning.persistent import PersistentRun
from engine.planning.plan import OVERFLOW_FLAG_BYTES, Plan
from engine.planning.planner import plan_graph
from engine.progress import Progress, silent
from engine.runtime.execution import isolation
from engine.runtime.execution.buffers import Buffers
from engine.runtime.execution.programs import Programs
from engine.runtime.execution.records import Event, Role, Startup
from engine.runtime.execution.staging import Staging

# These are the names of an executor's command lists in its driver.
_SEPARATE = "separate launches"
_PERSISTENT = "persistent kernels"
_TEMPORARY = "temporary"

_FIRST_RUN_PARTS = 16
"""Some drivers finish compiling in the first run, so it is done in parts and can be cancelled."""


class Executor:
    """Holds a plan's programs, weights and command lists on a device, and runs them.

    Creating one builds the programs, uploads the weights and runs every kernel once.
    """

    bound: BoundPlan

    def __init__(
        self,
        model: Model,
        plan: Plan,
        plan_ms: float,
        progress: Progress,
        trusted: bool = True,
        device: devices.Device | None = None,
        context: object = None,
    ) -> None:
        """A plan that is not `trusted`, or that has custom kernels, runs in an agent.

        `device` runs the plan in place of the device that it was made for, which may be absent.
        `context` is the caller's own `pyopencl.Context` on that device, if there is one.
        """
        self.model = model
        self.device = device or plan.target.device
        self.persistent: PersistentRun | None = None
        """The calls that a run without events makes in place of the bound plan's, if any."""
        self.has_tried_persistent = False
        self._staging: Staging | None = None
        stack = ExitStack()
        self._close = weakref.finalize(self, stack.close)
        try:
            trusted = trusted and not plan.graph.custom
            timeout = isolation.run_timeout(plan)
            self.driver = stack.enter_context(
                devices.opened(self.device, timeout, trusted, progress, context)
            )
            self.programs = Programs(self.driver)
            self.buffers = Buffers(self.driver)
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
        """Return the outputs followed by the kept tensors, and whether a half overflowed."""
        staging = self.take(arrays)
        downloads = staging.downloads()
        self.run_commands(_PERSISTENT if self.persistent else _SEPARATE, staging.uploads, downloads)
        return staging.arrays(downloads), self.has_overflowed(downloads)

    @property
    def commands(self) -> Commands:
        """The commands of a plain run, with the persistent kernels if there are any."""
        commands = self.bound.commands
        return (
            commands._replace(calls=tuple(self.persistent.calls)) if self.persistent else commands
        )

    def run_commands(self, name: str, uploads: Sequence[Array], downloads: Sequence[Array]) -> None:
        """Run one of the driver's command lists that holds the network's calls."""
        try:
            self.driver.run(name, uploads, downloads)
        except Error:
            # Entering the context on every run would show in the time of a small network.
            with self.doing("running the network"):
                raise

    def run_without_transfers(self) -> None:
        """Run the whole network on whatever its input buffers hold."""
        if self.persistent:
            self.driver.launch(_PERSISTENT, 0, len(self.persistent.calls))
        else:
            self.run_steps(range(len(self.plan.steps)))

    def has_overflowed(self, downloads: Sequence[Array]) -> bool:
        """Return whether a run's downloads carry the flag that a half has overflowed."""
        flag_at = self.bound.plan.overflow_at
        return flag_at is not None and bool(
            downloads[0][flag_at] or downloads[0][flag_at + OVERFLOW_FLAG_BYTES - 1]
        )

    def time(
        self, arrays: Sequence[Array], repeats: int, events: bool, separate: bool = False
    ) -> tuple[list[Timing], list[Array]]:
        """Return the timings of `repeats` runs, and the last run's outputs.

        With `events` or `separate`, the runs use no persistent kernels.
        """
        staging = self.take(arrays)
        downloads = staging.downloads()
        with self.doing("profiling the network"):
            name = _PERSISTENT if self.persistent and not (events or separate) else _SEPARATE
            timings = self.driver.time(name, staging.uploads, downloads, repeats, events)
        return timings, staging.arrays(downloads)

    def events(self, timing: Timing) -> list[Event]:
        """Return the events of a profiled run, each with the role and the step of its command."""
        names: list[tuple[Role, int | None, str]] = []
        names += [("upload", None, "upload") for _ in self.plan.inputs]
        for index, bound in enumerate(self.bound.steps):
            names += [("kernel", index, call.kernel) for call in bound.calls]
        names += [("download", None, "download") for _ in timing.events[len(names) :]]
        return [Event(*name, *stamps) for name, stamps in zip(names, timing.events, strict=True)]

    def take(self, arrays: Sequence[Array]) -> Staging:
        """Copy the inputs to the host memory from which a run uploads them."""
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
            self.buffers.take_overflow_flag(self.plan)
        self.run_steps(range(index))

    def run_steps(self, steps: range) -> None:
        """Run these steps on whatever the buffers hold, with no transfers."""
        if not steps:
            return
        call_counts = [len(bound.calls) for bound in self.bound.steps]
        first_call = sum(call_counts[: steps.start])
        end_call = sum(call_counts[: steps.stop])
        names = dict.fromkeys(self.plan.steps[index].name for index in (steps[0], steps[-1]))
        with self.doing(f"running {' to '.join(names)}", steps):
            self.driver.launch(_SEPARATE, first_call, end_call)

    def prepare(self, index: int, candidate: Candidate, tuned: bool = False) -> BoundStep:
        """Make another of a step's candidates ready to run, without using it yet."""
        step = replace(self.plan.steps[index], candidate=candidate, tuned=tuned)
        with self.doing(f"preparing {step.name}"):
            bound = self.programs.bind_step(self.plan, index, step)
            self.buffers.provide(bound.scratch, bound.constants)
        return bound

    def time_steps(self, steps: Sequence[BoundStep], repeats: int = 1) -> list[Timing]:
        """Time these steps alone. They start once all are queued, to exclude the host's time."""
        calls = tuple(call for step in steps for call in step.calls)
        with self.doing("timing kernels"):
            self.driver.bind(_TEMPORARY, Commands((), calls, ()))
            timings = self.driver.time(_TEMPORARY, (), (), repeats, events=True, gated=True)
            self.driver.release([_TEMPORARY])
        return timings

    def adopt(self, steps: Sequence[BoundStep], free_unused: bool = True) -> None:
        """Run these steps from now on. `free_unused` releases the buffers that they do not need."""
        bound = BoundPlan.of(self.plan, steps)
        with self.doing("changing kernels"):
            self.buffers.provide(bound.buffers, bound.constants)
            self.driver.bind(_SEPARATE, bound.commands)
            self.bound = bound
            self._forget_persistent()
            if free_unused:
                self.buffers.keep_only(bound)

    def set_persistent(self, run: PersistentRun | None) -> None:
        """Use these persistent kernels for plain runs. Their programs and buffers must exist."""
        if run:
            self.driver.bind(_PERSISTENT, self.bound.commands._replace(calls=tuple(run.calls)))
        elif self.persistent:
            self.driver.release([_PERSISTENT])
        self.persistent = run

    @contextmanager
    def doing(self, activity: str, steps: range | None = None) -> Iterator[None]:
        """Add to an error the activity that it interrupted, and the custom kernel to blame."""
        self.staging  # noqa: B018  # This raises if the executor is closed.
        try:
            with devices.errors(activity):
                yield
        except devices.Lost as lost:
            raise isolation.blame(self.plan, lost, steps) from None

    def close(self) -> None:
        self._staging = None
        self._close()

    def _start(self, plan: Plan, plan_ms: float, progress: Progress) -> Startup:
        started = time.perf_counter()
        bound = self.programs.bind_plan(plan, self.model.pins, progress)
        built = time.perf_counter()
        self._load(bound, progress)
        loaded = time.perf_counter()
        self._run_first_time(progress)
        finished = time.perf_counter()
        cached = sum(program.from_cache for program in self.programs.built.values())
        return Startup(
            plan_ms=plan_ms,
            build_ms=(built - started) * 1e3,
            programs_built=len(self.programs.built) - cached,
            programs_cached=cached,
            upload_ms=(loaded - built) * 1e3,
            first_launch_ms=(finished - loaded) * 1e3,
        )

    def _load(self, bound: BoundPlan, progress: Progress) -> None:
        """Replace all buffers and command lists by those of a bound plan."""
        self.driver.release([_SEPARATE])
        self._forget_persistent()
        self.buffers.keep_only(None)
        self.buffers.provide(bound.buffers, bound.constants, progress)
        self.driver.bind(_SEPARATE, bound.commands)
        self.bound = bound
        self._staging = Staging(self.driver, bound)
        self.buffers.take_overflow_flag(bound.plan)

    def _run_first_time(self, progress: Progress) -> None:
        for array in self.staging.inputs:
            array[...] = 1
        self.run_until(0, self.staging.inputs)
        count = len(self.plan.steps)
        # One step at a time shows which custom kernel is to blame for a crash.
        part_length = 1 if self.plan.graph.custom else max(1, ceil_div(count, _FIRST_RUN_PARTS))
        for first in range(0, count, part_length):
            progress("First launch", first / count)
            self.run_steps(range(first, min(first + part_length, count)))
        self.buffers.take_overflow_flag(self.plan)

    def _forget_persistent(self) -> None:
        """Drop the persistent kernels, because the steps have changed."""
        self.set_persistent(None)
        self.has_tried_persistent = False

    def _resize(self, shapes: Sequence[Shape]) -> None:
        """Plan again for an image of another size. If that fails, the old plan stays in use."""
        old = self.bound
        graph = with_inputs(self.plan.graph, shapes)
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
