"""Build a plan's programs, and find for each step a candidate that works on the device.

Some facts about a kernel are known only after its build: whether it compiles, how large its
work-groups may be, and whether it spills registers. So a step may get another candidate than the
planner chose.
"""

import logging
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace

from engine.devices.interface import Built, Driver, Kernel
from engine.errors import DeviceError
from engine.kernels.custom import CustomLaunch, calling
from engine.kernels.launch import Candidate, Launch
from engine.machine import cores, shortage
from engine.planning.binding import (
    BoundPlan,
    BoundStep,
    GroupTooLarge,
    bind,
    program_name,
    program_of,
)
from engine.planning.limits import obstacle
from engine.planning.plan import Plan, Step
from engine.progress import Progress, silent

log = logging.getLogger(__name__)

_MAX_SPILLING_TRIES = 3
"""After so many of a step's candidates have spilled, the one that spills least is used."""


@dataclass
class _StepSearch:
    """The search for one step's candidate."""

    index: int
    trying: Step
    """The step with the candidate that is built next."""
    alternatives: Iterator[Step]
    pinned: bool
    failure: DeviceError | None = None
    """Why the first candidate that failed did so."""
    working: list[tuple[int, BoundStep]] = field(default_factory=list)
    """The candidates that work, each with the bytes that it spills."""
    done: bool = False


class Programs:
    """The programs of one network. Each is built once, or comes from the cache."""

    def __init__(self, driver: Driver) -> None:
        self._driver = driver
        self.built: dict[str, Built] = {}
        self._group_limits: dict[str, int] = {}
        """For each kernel that has refused a work-group size, the largest limit that it gave."""

    def has(self, candidate: Candidate) -> bool:
        return all(program_name(launch) in self.built for launch in candidate.launches)

    def build(self, plan: Plan, launches: Iterable[Launch], progress: Progress = silent) -> None:
        """Build the programs of these launches, in parallel where the driver allows."""
        by_program = {program_name(launch): launch for launch in launches}
        missing = {name: x for name, x in by_program.items() if name not in self.built}
        if not missing:
            return
        built = self._driver.build([program_of(plan, x) for x in missing.values()], progress)
        self.built.update(zip(missing, built, strict=True))
        for launch, each in zip(missing.values(), built, strict=True):
            log.debug("Built %s. %s", launch.kernel, each.log)

    def bind_step(self, plan: Plan, index: int, step: Step) -> BoundStep:
        """Bind one step. Raise `DeviceError` if its candidate does not build or fit."""
        if reason := obstacle(step.candidate):
            raise DeviceError(f"'{step.candidate.label}' does not fit the device: {reason}.")
        self.build(plan, step.launches)
        return bind(plan, index, step, [self.kernel_of(plan, launch) for launch in step.launches])

    def bind_plan(self, plan: Plan, pinned: Collection[str], progress: Progress) -> BoundPlan:
        """Bind every step. Programs are built in rounds, and each round learns from the last."""
        searches = [
            _StepSearch(index, step, self._alternatives(step, pinned), step.name in pinned)
            for index, step in enumerate(plan.steps)
        ]
        # CPUs and NVIDIA allow all the work-group sizes that the planner chooses.
        samples_first = not (plan.target.cpu or plan.target.nvidia)
        while unfinished := [search for search in searches if not search.done]:
            launches = [launch for search in unfinished for launch in search.trying.launches]
            self.build(plan, self._sample(launches) if samples_first else launches, progress)
            built = [search for search in unfinished if self.has(search.trying.candidate)]
            worked = [self._try(plan, search) for search in built]
            samples_first = not all(worked)
            for search in unfinished:
                candidate = search.trying.candidate
                if not (search.done or search.pinned) and self._exceeds_known_limit(candidate):
                    self._move_on(search)
        bound = [min(search.working, key=lambda pair: pair[0])[1] for search in searches]
        for each in bound:
            log.debug("%s: %s", each.step.name, each.step.candidate.label)
        return BoundPlan.of(plan, bound)

    def _try(self, plan: Plan, search: _StepSearch) -> bool:
        """Bind the search's current candidate, and return whether it works."""
        step = search.trying
        try:
            bound = self.bind_step(plan, search.index, step)
        except DeviceError as error:
            log.info("%s: %s", step.name, error)
            search.failure = search.failure or error
            if isinstance(error, GroupTooLarge):
                self._handle_group_limit(search, error)
            else:
                self._move_on(search)
            return False
        spilled_bytes = 0 if search.pinned or step.tuned else self._spilled_bytes(plan, step)
        search.working.append((spilled_bytes, bound))
        if spilled_bytes and len(search.working) < _MAX_SPILLING_TRIES:
            log.info("%s: '%s' spills %d bytes.", step.name, step.candidate.label, spilled_bytes)
            self._move_on(search)
        else:
            search.done = True
        return True

    def _handle_group_limit(self, search: _StepSearch, error: GroupTooLarge) -> None:
        """Build the same candidate for smaller work-groups if it allows that, or else move on."""
        candidate = search.trying.candidate
        launch = error.launch
        if launch.any_group and launch.states_group and not (search.pinned and candidate.group):
            search.trying = replace(search.trying, candidate=replace(candidate, group=error.limit))
            return
        known = self._group_limits.get(launch.kernel, 0)
        self._group_limits[launch.kernel] = max(known, error.limit)
        self._move_on(search)

    def _move_on(self, search: _StepSearch) -> None:
        following = next(search.alternatives, None)
        if following:
            search.trying = following
        elif search.working:
            search.done = True
        else:
            step = search.trying
            cause = search.failure or "Its kernels allow only smaller work-groups."
            raise DeviceError(f"No kernel for '{step.name}' works on {step.device.name}. {cause}")

    def _alternatives(self, step: Step, pinned: Collection[str]) -> Iterator[Step]:
        if step.name in pinned:
            return
        for other in step.candidates:
            if other is not step.candidate and not (
                self._exceeds_known_limit(other) or obstacle(other)
            ):
                yield replace(step, candidate=other, tuned=False)

    def _exceeds_known_limit(self, candidate: Candidate) -> bool:
        fixed = (launch for launch in candidate.launches if not launch.any_group)
        return any(x.group > self._group_limits.get(x.kernel, x.group) for x in fixed)

    def _spilled_bytes(self, plan: Plan, step: Step) -> int:
        """Return the private memory of the step's kernels, on a GPU whose compiler is not known.

        Some drivers report a fixed overhead, so the minimum over the network is deducted.
        """
        device = plan.target.device
        if device.kind != "gpu" or plan.target.nvidia or device.architecture or step.custom:
            return 0
        kernels = [kernel for built in self.built.values() for kernel in built.kernels.values()]
        overhead = min(kernel.private_bytes for kernel in kernels)
        return max(self.kernel_of(plan, x).private_bytes - overhead for x in step.launches)

    def _sample(self, launches: Iterable[Launch]) -> list[Launch]:
        """Return each kernel's largest work-group, which shows its limit, and one launch a core."""
        missing = {x.source: x for x in launches if program_name(x) not in self.built}.values()
        largest = {x.kernel: x for x in sorted(missing, key=lambda x: x.group)}
        return [*dict.fromkeys([*largest.values(), *missing])][: max(len(largest), cores())]

    def kernel_of(self, plan: Plan, launch: Launch) -> Kernel:
        """Describe a launch's built kernel. Raises `DeviceError` if its build failed."""
        built = self.built[program_name(launch)]
        flags = plan.options.compiler_flags
        if isinstance(launch, CustomLaunch):
            return calling.find_kernel(launch, built, plan.target.device, flags)
        if built.failure or launch.kernel not in built.kernels:
            options = f" with the options '{flags}'" if flags else ""
            headline = f"The kernel {launch.kernel} did not build{options}: {built.failure}."
            raise DeviceError(f"{headline} {shortage()}\n{built.log}".strip())
        return built.kernels[launch.kernel]
