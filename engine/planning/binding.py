"""The plan bound to a device: the candidates that built there, as calls with every argument."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile

from engine.devices.interface import Call, Commands, Kernel, Program, Transfer
from engine.errors import DeviceError
from engine.kernels.constant import Constant
from engine.kernels.custom import CustomLaunch, calling
from engine.kernels.launch import Candidate, Launch
from engine.kernels.tensor import WIDEST_VECTOR, Tensor, ceil_div, round_up
from engine.planning import overlap
from engine.planning.plan import Plan, Step

FLOPS_PER_UNIT = 2e9
"""The most that one launch gives a GPU's compute unit. The slowest do it in under half a second,
well clear of the 2 s after which Windows resets a GPU."""


class GroupTooLarge(DeviceError):
    """A kernel's limit, which is known only after its build, is below what a candidate needs."""

    def __init__(self, candidate: Candidate, launch: Launch, limit: int) -> None:
        super().__init__(
            f"'{candidate.label}' needs work-groups of {launch.group}, and the limit for this "
            f"kernel on this device is {limit}."
        )
        self.kernel, self.limit = launch.kernel, limit


@dataclass(frozen=True, eq=False)
class BoundStep:
    step: Step
    calls: tuple[Call, ...]
    constants: Mapping[str, Constant]
    """By their buffers' names."""
    scratch: Mapping[str, int]


@dataclass(frozen=True, eq=False)
class BoundPlan:
    """All that it takes to run a network on a driver, be that here, on a board or from C."""

    plan: Plan
    """Its steps have the candidates that are bound."""
    steps: tuple[BoundStep, ...]

    @classmethod
    def of(cls, plan: Plan, steps: Sequence[BoundStep]) -> "BoundPlan":
        return cls(replace(plan, steps=tuple(bound.step for bound in steps)), tuple(steps))

    @property
    def programs(self) -> list[Program]:
        programs = (program_of(self.plan, x) for step in self.plan.steps for x in step.launches)
        return list({program.name: program for program in programs}.values())

    @property
    def buffers(self) -> dict[str, int]:
        """The sizes of those that kernels write."""
        sizes = {f"slot {slot}": size for slot, size in enumerate(self.plan.slot_bytes)}
        for bound in self.steps:
            sizes |= {name: max(size, sizes.get(name, 0)) for name, size in bound.scratch.items()}
        return sizes

    @property
    def constants(self) -> dict[str, Constant]:
        tables = {
            name: Constant.table(name, values.ravel(), (round_up(values.size, WIDEST_VECTOR),))
            for name, values in self.plan.constants.items()
        }
        return tables | {name: c for bound in self.steps for name, c in bound.constants.items()}

    @property
    def commands(self) -> Commands:
        """The downloads are the outputs, and then the tensors that are kept."""
        plan = self.plan
        uploads, (first, *others) = (
            [Transfer(buffer_of(plan, tensor), tensor.buffer_bytes) for tensor in tensors]
            for tensors in (plan.inputs, (*plan.outputs, *plan.kept.values()))
        )
        if plan.overflow_at is not None:
            first = first._replace(size=plan.overflow_at + 4)
        calls = tuple(call for bound in self.steps for call in bound.calls)
        return Commands(tuple(uploads), calls, (first, *others), self._waves())

    def _waves(self) -> tuple[tuple[Call, ...], ...]:
        """Tuning may have picked a kernel that cannot be cut, and a long launch is cut already."""
        early = takewhile(
            lambda bound: (
                overlap.in_order(bound.step) and len(bound.calls) == len(bound.step.launches)
            ),
            self.steps[: self.plan.early_steps],
        )
        pairs = [
            pair for bound in early for pair in zip(bound.step.launches, bound.calls, strict=True)
        ]

        def cut(launch: Launch, call: Call, wave: int) -> Call:
            items = overlap.wave_items(launch, call.group, wave)
            return call._replace(offset=items.start, items=len(items))

        waves = range(overlap.WAVES if pairs else 0)
        return tuple(tuple(cut(*pair, wave) for pair in pairs) for wave in waves)


def buffer_of(plan: Plan, tensor: Tensor) -> str:
    """The driver's name for the buffer that holds a tensor."""
    if tensor.scratch:
        return f"scratch {tensor.buffer}"
    return tensor.buffer if tensor.buffer in plan.constants else f"slot {plan.slots[tensor.buffer]}"


def program_name(launch: Launch) -> str:
    return _name_of(launch.source)


def program_of(plan: Plan, launch: Launch) -> Program:
    if isinstance(launch, CustomLaunch):
        name, flags = program_name(launch), plan.options.compiler_flags
        return calling.program_of(launch, name, plan.target.device, flags)
    # Without -w, clang-based drivers count their warnings aloud on standard error.
    return own_program(plan, launch.source, launch.symbols)


def own_program(plan: Plan, code: str, symbols: Sequence[str] = ()) -> Program:
    """Of the engine's code, whose warnings no user can act on."""
    return Program(_name_of(code), code, f"-w {plan.options.compiler_flags}", symbols=symbols)


def _name_of(code: str) -> str:
    return hashlib.sha256(code.encode()).hexdigest()[:24]


def bind(plan: Plan, index: int, step: Step, kernels: Sequence[Kernel]) -> BoundStep:
    """`kernels` are the built ones of the step's launches."""
    candidate, target, calls = step.candidate, plan.target, []
    names = {c: f"step {index}: {c.layout} {c.storage}{list(c.shape)}" for c in candidate.constants}
    pieces = 1 if target.cpu else max(1, ceil_div(step.flops, int(FLOPS_PER_UNIT * target.units)))
    for launch, kernel in zip(candidate.launches, kernels, strict=True):
        buffers = [
            names[a] if isinstance(a, Constant) else buffer_of(plan, a)
            for a in launch.arguments.values()
        ]
        if isinstance(launch, CustomLaunch):
            calls.append(calling.call_of(launch, kernel, program_name(launch), buffers))
            continue
        if launch.group > kernel.max_group and (candidate.group or not launch.any_group):
            raise GroupTooLarge(candidate, launch, kernel.max_group)
        arguments, group = (*buffers, *_values(plan, launch)), min(launch.group, kernel.max_group)
        total = round_up(launch.items, group)
        length = round_up(ceil_div(total, pieces), group)
        calls += [
            Call(
                program_name(launch),
                launch.kernel,
                arguments,
                min(length, total - start),
                group,
                start,
            )
            for start in range(0, total, length)
        ]
    scratch: dict[str, int] = {}
    for tensor in (a for a in candidate.arguments if isinstance(a, Tensor) and a.scratch):
        name = buffer_of(plan, tensor)
        scratch[name] = max(scratch.get(name, 0), tensor.buffer_bytes)
    return BoundStep(step, tuple(calls), {name: c for c, name in names.items()}, scratch)


def _values(plan: Plan, launch: Launch) -> list[str | tuple[int, ...]]:
    """The arguments after the launch's own buffers."""
    values: list[str | tuple[int, ...]] = []
    if launch.checks_overflow:
        assert plan.overflow_at is not None
        values += buffer_of(plan, plan.outputs[0]), (plan.overflow_at // 4,)
    return (
        values if launch.constant_sizes else [*values, tuple(map(int, launch.all_sizes.values()))]
    )
