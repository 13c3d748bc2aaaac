"""Bind a plan to a device: turn the candidates that built there into calls with arguments."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from engine.devices.interface import Call, Commands, ImageView, Kernel, Program, Transfer
from engine.errors import DeviceError
from engine.kernels.constant import Constant
from engine.kernels.custom import CustomLaunch, calling
from engine.kernels.launch import Candidate, Launch
from engine.kernels.tensor import WIDEST_VECTOR, Tensor, ceil_div, round_up
from engine.planning import overlap
from engine.planning.plan import OVERFLOW_FLAG_BYTES, Plan, Step

FLOPS_PER_UNIT = 2e9
"""A launch with more work than this for each of a GPU's compute units is cut into pieces.

The slowest GPUs take under half a second for it, and Windows resets a GPU after 2 s in one launch.
"""


class GroupTooLarge(DeviceError):
    """A kernel's limit, which is known only after its build, is below what a candidate needs."""

    def __init__(self, candidate: Candidate, launch: Launch, limit: int) -> None:
        super().__init__(
            f"'{candidate.label}' needs work-groups of {launch.group}, and the limit for this "
            f"kernel on this device is {limit}."
        )
        self.launch = launch
        self.limit = limit


@dataclass(frozen=True, eq=False)
class BoundStep:
    step: Step
    calls: tuple[Call, ...]
    constants: Mapping[str, Constant]
    """The step's weights and tables, by the names of their buffers."""
    scratch: Mapping[str, int]
    """The sizes of the buffers that it needs between its launches."""


@dataclass(frozen=True, eq=False)
class BoundPlan:
    """Everything needed to run a network, whether in this process, on a board or from C."""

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
        """The sizes of the buffers that kernels write, by name."""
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
        """One run's commands. It downloads the outputs, and then the tensors that are kept."""
        plan = self.plan

        def transfer(tensor: Tensor) -> Transfer:
            return Transfer(buffer_of(plan, tensor), tensor.buffer_bytes)

        downloads = [transfer(tensor) for tensor in (*plan.outputs, *plan.kept.values())]
        if plan.overflow_at is not None:
            downloads[0] = downloads[0]._replace(size=plan.overflow_at + OVERFLOW_FLAG_BYTES)
        calls = tuple(call for bound in self.steps for call in bound.calls)
        uploads = tuple(map(transfer, plan.inputs))
        flush_interval = 0 if plan.target.cpu else plan.target.architecture.flush_interval
        return Commands(uploads, calls, tuple(downloads), self._waves(), flush_interval)

    def _waves(self) -> tuple[tuple[Call, ...], ...]:
        """Return the calls that overlap the upload, for each part of the batch."""
        pairs: list[tuple[Launch, Call]] = []
        for bound in self.steps[: self.plan.early_steps]:
            # Tuning may have picked a kernel that cannot be cut, and a long launch is cut already.
            launches = bound.step.launches
            if not overlap.can_be_cut_by_batch(bound.step) or len(bound.calls) != len(launches):
                break
            pairs += zip(launches, bound.calls, strict=True)

        def cut(launch: Launch, call: Call, wave: int) -> Call:
            items = overlap.wave_items(launch, call.group, wave)
            return call._replace(offset=items.start, items=len(items))

        waves = range(overlap.WAVES if pairs else 0)
        return tuple(tuple(cut(*pair, wave) for pair in pairs) for wave in waves)


def buffer_of(plan: Plan, tensor: Tensor) -> str:
    """Return the driver's name for the buffer that holds a tensor."""
    if tensor.scratch:
        return f"scratch {tensor.buffer}"
    return tensor.buffer if tensor.buffer in plan.constants else f"slot {plan.slots[tensor.buffer]}"


def program_name(launch: Launch) -> str:
    return _name_of(launch.source)


def program_of(plan: Plan, launch: Launch) -> Program:
    if isinstance(launch, CustomLaunch):
        name, flags = program_name(launch), plan.options.compiler_flags
        return calling.program_of(launch, name, plan.target.device, flags)
    return own_program(plan, launch.source, launch.symbols, launch.options)


def own_program(plan: Plan, code: str, symbols: Sequence[str] = (), options: str = "") -> Program:
    """Return a program of the engine's own code.

    Its warnings are turned off, because clang-based drivers print them and no user can act on them.
    """
    flags = " ".join(filter(None, ("-w", options, plan.options.compiler_flags)))
    return Program(_name_of(code), code, flags, symbols=symbols)


def _name_of(code: str) -> str:
    return hashlib.sha256(code.encode()).hexdigest()[:24]


def bind(plan: Plan, index: int, step: Step, kernels: Sequence[Kernel]) -> BoundStep:
    """Return a step's calls. `kernels` describes the built kernel of each of its launches."""
    candidate = step.candidate
    target = plan.target
    names = {c: f"step {index}: {c.layout} {c.storage}{list(c.shape)}" for c in candidate.constants}
    pieces = 1 if target.cpu else max(1, ceil_div(step.flops, int(FLOPS_PER_UNIT * target.units)))
    calls = []
    for launch, kernel in zip(candidate.launches, kernels, strict=True):
        buffers = [
            names[a] if isinstance(a, Constant) else buffer_of(plan, a)
            for a in launch.arguments.values()
        ]
        if isinstance(launch, CustomLaunch):
            calls.append(calling.call_of(launch, kernel, program_name(launch), buffers))
            continue
        may_shrink = launch.any_group and not (candidate.group or launch.states_group)
        if launch.group > kernel.max_group and not may_shrink:
            raise GroupTooLarge(candidate, launch, kernel.max_group)
        arguments = (*buffers, *_values(plan, launch))
        group = min(launch.group, kernel.max_group)
        images = tuple(
            ImageView(list(launch.arguments).index(name), texel, launch.texel_count(name))
            for name, texel in launch.images.items()
        )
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
                images,
            )
            for start in range(0, total, length)
        ]
    scratch: dict[str, int] = {}
    for tensor in (a for a in candidate.arguments if isinstance(a, Tensor) and a.scratch):
        name = buffer_of(plan, tensor)
        scratch[name] = max(scratch.get(name, 0), tensor.buffer_bytes)
    return BoundStep(step, tuple(calls), {name: c for c, name in names.items()}, scratch)


def _values(plan: Plan, launch: Launch) -> list[str | tuple[int, ...]]:
    """Return the kernel's arguments that follow its own buffers."""
    values: list[str | tuple[int, ...]] = []
    if launch.checks_overflow:
        assert plan.overflow_at is not None
        values += buffer_of(plan, plan.outputs[0]), (plan.overflow_at // 4,)
    if not launch.constant_sizes:
        values.append(tuple(map(int, launch.all_sizes.values())))
    return values
