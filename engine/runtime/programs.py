"""Find, for each step, the best candidate that builds and fits its kernels' limits."""

import logging
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace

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


class Programs:
    """Those of one network. Each is built once, or comes from the cache."""

    def __init__(self, driver: Driver) -> None:
        self._driver = driver
        self.built: dict[str, Built] = {}
        self._limits: dict[str, int] = {}
        """For each kernel that has refused a work-group size, the largest limit that it gave."""

    def has(self, candidate: Candidate) -> bool:
        return all(program_name(launch) in self.built for launch in candidate.launches)

    def bind_step(self, plan: Plan, index: int, step: Step) -> BoundStep:
        """Raises `DeviceError` if the step's candidate does not build or fit."""
        if reason := obstacle(step.candidate):
            raise DeviceError(f"'{step.candidate.label}' does not fit the device: {reason}.")
        self._build(plan, step.launches, silent)
        return bind(plan, index, step, [self._kernel(plan, launch) for launch in step.launches])

    def bind_plan(self, plan: Plan, pinned: Collection[str], progress: Progress) -> BoundPlan:
        """Builds go in rounds, so that many run at once, and each round learns from the last."""
        rest = [self._rivals(step, step.name in pinned) for step in plan.steps]
        waiting = dict(enumerate(plan.steps))
        bound: dict[int, BoundStep] = {}
        failures: dict[int, DeviceError] = {}
        cautious = not (plan.target.cpu or plan.target.nvidia)  # These allow our work-groups.
        while waiting:
            launches = [launch for step in waiting.values() for launch in step.launches]
            self._build(plan, self._sample(launches) if cautious else launches, progress)
            cautious = False
            for index, step in list(waiting.items()):
                try:
                    if self.has(step.candidate):
                        bound[index] = self.bind_step(plan, index, waiting.pop(index))
                except DeviceError as error:
                    log.info("%s: %s", step.name, error)
                    failures.setdefault(index, error)
                    if isinstance(error, GroupTooLarge):
                        self._limits[error.kernel] = max(
                            self._limits.get(error.kernel, 0), error.limit
                        )
                    cautious = True
            for index, step in enumerate(plan.steps):
                doomed = (
                    index in waiting
                    and step.name not in pinned
                    and self._too_large(waiting[index].candidate)
                )
                if doomed or not (index in bound or index in waiting):
                    if not (following := next(rest[index], None)):
                        cause = failures.get(index) or "Its kernels allow only smaller work-groups."
                        raise DeviceError(
                            f"No kernel for '{step.name}' works on {step.device.name}. {cause}"
                        )
                    waiting[index] = following
        for each in bound.values():
            log.debug("%s: %s", each.step.name, each.step.candidate.label)
        return BoundPlan.of(plan, [bound[index] for index in range(len(bound))])

    def _rivals(self, step: Step, pinned: bool) -> Iterator[Step]:
        for other in () if pinned else step.candidates:
            if other is not step.candidate and not (self._too_large(other) or obstacle(other)):
                yield replace(step, candidate=other, tuned=False)

    def _too_large(self, candidate: Candidate) -> bool:
        fixed = (launch for launch in candidate.launches if not launch.any_group)
        return any(x.group > self._limits.get(x.kernel, x.group) for x in fixed)

    def _sample(self, launches: Iterable[Launch]) -> list[Launch]:
        """Each kernel's largest work-group, which shows its limit, and more to occupy the cores."""
        fresh = {x.source: x for x in launches if program_name(x) not in self.built}.values()
        largest = {x.kernel: x for x in sorted(fresh, key=lambda x: x.group)}
        return [*dict.fromkeys([*largest.values(), *fresh])][: max(len(largest), cores())]

    def _build(self, plan: Plan, launches: Iterable[Launch], progress: Progress) -> None:
        fresh = {name: x for x in launches if (name := program_name(x)) not in self.built}
        if fresh:
            built = self._driver.build([program_of(plan, x) for x in fresh.values()], progress)
            self.built.update(zip(fresh, built, strict=True))
            for launch, each in zip(fresh.values(), built, strict=True):
                log.debug("Built %s. %s", launch.kernel, each.log)

    def _kernel(self, plan: Plan, launch: Launch) -> Kernel:
        built, flags = self.built[program_name(launch)], plan.options.compiler_flags
        if isinstance(launch, CustomLaunch):
            return calling.find_kernel(launch, built, plan.target.device, flags)
        if built.failure or launch.kernel not in built.kernels:
            options = f" with the options '{flags}'" if flags else ""
            headline = f"The kernel {launch.kernel} did not build{options}: {built.failure}."
            raise DeviceError(f"{headline} {shortage()}\n{built.log}".strip())
        return built.kernels[launch.kernel]
