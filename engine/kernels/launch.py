"""What a kernel family offers: candidates, each a few launches, all as data."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from engine.graph.ops import Pair
from engine.kernels import sources
from engine.kernels.constant import Constant
from engine.kernels.target import Target
from engine.kernels.task import Task
from engine.kernels.tensor import Tensor, ceil_div, round_up

GPU_GROUP = 128
ITEMS_PER_CORE = 8
TENSOR_FAMILY = "tensor"
"""Of every kernel that uses tensor cores."""

TALLY = Tensor.packed("tally", "int", (2,)).as_scratch()
"""The room for spin_wait.cl's two counters. A CPU's buffers start as zeros."""

_ENTRY_SYMBOLS = "Sizes", "one_work_item", "one_tile"

Arguments = Mapping[str, Tensor | Constant]
Knobs = Mapping[str, int | str]
Sizes = Mapping[str, int]


class Order(NamedTuple):
    """Each run of `items` work-items makes `tile` of the output's `rows`, from those rows alone.

    The rows are spread evenly over the first axis of the output and of its inputs.
    """

    rows: int
    tile: int
    items: int


@dataclass(frozen=True, eq=False)
class Launch:
    """One run of one kernel over a one-dimensional range.

    `knobs` are always macros. `sizes` are macros too if `baked`, which a GPU needs to divide
    quickly; a CPU gets them as an argument, so that one build serves many layers.
    """

    kernel: str
    reads: Arguments
    writes: Mapping[str, Tensor]
    knobs: Knobs
    sizes: Sizes
    constant_sizes: bool
    items: int
    group: int = 1
    any_group: bool = False
    """Whether it gives the same result at every work-group size."""
    prelude: str = ""
    """The functions of its fused layers."""
    local_bytes: int = 0
    checks_overflow: bool = False
    """Whether it also takes the network's overflow flag: a buffer, and a place in it."""
    row_order: Order | None = None
    """If its work-items go through the output's first axis in order."""

    @property
    def arguments(self) -> Arguments:
        return {**self.reads, **self.writes}

    def in_work_groups(self, group: int, local_bytes: int) -> "Launch":
        """For work-items that share local memory in groups of this size."""
        return replace(self, group=group, local_bytes=local_bytes)

    def with_row_order(self, rows: int, tile: int, items: int) -> "Launch":
        return replace(self, row_order=Order(rows, tile, items))

    def independent(self, target: Target) -> "Launch":
        """For work-items that share nothing, in the groups that suit the device."""
        group = 1 if target.cpu else min(GPU_GROUP, target.max_group)
        return replace(self, group=group, any_group=True)

    @property
    def global_size(self) -> tuple[int]:
        return (round_up(self.items, self.group),)

    @property
    def local_size(self) -> tuple[int] | None:
        return (self.group,) if self.group else None

    @cached_property
    def all_sizes(self) -> dict[str, int]:
        tensors = {name: t for name, t in self.arguments.items() if isinstance(t, Tensor)}
        return {**self.sizes, **{f"{name}_offset": t.offset for name, t in tensors.items()}}

    @property
    def symbols(self) -> tuple[str, ...]:
        own = sources.defined_in(self.prelude)
        return *sources.symbols("common", "functions", self.kernel), *own, *_ENTRY_SYMBOLS

    @cached_property
    def source(self) -> str:
        """The whole program. Nothing that a user named appears in it."""
        return self.source_with("entry_gpu" if self.constant_sizes else "entry_cpu")

    def source_with(self, entry: str) -> str:
        """`entry` is the file that says how the kernel is called."""
        parameters, macros = [], []
        for name, argument in self.arguments.items():
            const = "" if name in self.writes else "const "
            parameters.append(f"global {const}{argument.storage}* promise {name}")
            macros.append(f"#define {name}_type {argument.storage}")
            if isinstance(argument, Constant):
                macros.append(f"#define {name}_offset 0")
        if self.checks_overflow:
            parameters += "global int* overflow", "int overflow_at"
        if self.constant_sizes:
            macros += [f"#define {name} ({value})" for name, value in self.all_sizes.items()]
        else:
            fields = ", ".join(f"{name}_" for name in self.all_sizes)
            macros.append(f"typedef struct {{ int {fields}; }} Sizes;")
            macros += [f"#define {name} (sizes.{name}_)" for name in self.all_sizes]
            parameters.append("Sizes sizes")
        return "\n".join([
            *(f"#define {name} {value}" for name, value in self.knobs.items()),
            f"#define CONSTANT_SIZES {int(self.constant_sizes)}",
            f"#define CHECKS_OVERFLOW {int(self.checks_overflow)}",
            sources.kernel_text("common"),
            sources.kernel_text("functions"),
            self.prelude,
            *macros,
            f"#define ARGUMENTS(promise) {', '.join(parameters)}",
            f"#define ARGUMENT_NAMES {', '.join(each.split()[-1] for each in parameters)}",
            sources.kernel_text(entry),
            sources.whole_text(self.kernel),
        ])  # fmt: skip


@dataclass(frozen=True, eq=False)
class Candidate:
    """One way to compute a task: `make(task, **knobs)`, a module's function, gives its launches."""

    family: str
    make: Callable[..., Sequence[Launch]]
    task: Task
    predicted_us: float
    """Its predicted time in microseconds."""
    knobs: Mapping[str, int] = field(default_factory=dict)
    flops_fraction: float = 1.0
    """The share of the textbook's arithmetic that it does."""
    group: int | None = None
    """A work-group size in place of the family's own."""

    @property
    def label(self) -> str:
        """Its name in profiles, tuning results and definitions."""
        knobs = {**self.knobs, **({"group": self.group} if self.group else {})}
        return " ".join([self.family, *(f"{name}={value}" for name, value in knobs.items())])

    @cached_property
    def launches(self) -> tuple[Launch, ...]:
        return tuple(
            replace(launch, group=self.group) if self.group and launch.any_group else launch
            for launch in self.make(self.task, **self.knobs)
        )

    @property
    def arguments(self) -> list[Tensor | Constant]:
        """Those of all its launches, each once."""
        return list(dict.fromkeys(a for each in self.launches for a in each.arguments.values()))

    @property
    def constants(self) -> list[Constant]:
        return [argument for argument in self.arguments if isinstance(argument, Constant)]


def launch(
    task: Task,
    kernel: str,
    extra: Arguments,
    knobs: Knobs,
    sizes: Sizes,
    items: int,
    written: Mapping[str, Tensor] | None = None,
) -> Launch:
    """Return a launch that reads the task's first input `x` and writes its output `y`.

    `extra` holds what else it reads, or another `x`, and `written` what else it writes. Each of its
    work-items is a group of its own.
    """
    target, y, writes = task.target, task.output, dict(written or {})
    if target.threads_sleep and "spin_wait" in sources.with_includes(kernel):
        writes["tally"] = TALLY
    if task.may_overflow:
        axis = task.op.channel_axis(len(y.shape)) if task.op else None
        sizes = {**sizes, "y_channels": 0 if axis is None else y.shape[axis]}
    entries = np.array(task.epilogue.table, np.float32)
    table = {"epilogue_table": Constant.table("epilogue", entries)} if entries.size else {}
    return Launch(
        kernel,
        {"x": task.inputs[0], **extra, **task.epilogue.arguments(), **table},
        {**writes, "y": y},
        {
            "LANES": target.lanes,
            "PREFETCHES": int(target.prefetches),
            "HAS_FMA": int(target.device.has_fma),
            "QUANTISED": int(task.touches_quantised),
            "NATIVE_MATH": int(target.nvidia),
            **knobs,
        },
        {**sizes, **task.epilogue.sizes},
        not target.cpu,
        items,
        prelude=task.epilogue.source(),
        checks_overflow=task.may_overflow,
    )


def grid_launch(
    task: Task, kernel: str, extra: Arguments, knobs: Knobs, sizes: Sizes, grid: Pair
) -> Launch:
    """The same for a kernel that covers rows x columns with EACH_ROW and EACH_COLUMN."""
    target, (rows, columns) = task.target, grid
    span = ceil_div(rows * columns, target.units * ITEMS_PER_CORE) if target.cpu else 1
    sizes = {**sizes, "rows": rows, "columns": columns, "span": span}
    return launch(task, kernel, extra, knobs, sizes, ceil_div(rows * columns, span)).independent(
        target
    )


def pixel_launch(
    task: Task, kernel: str, extra: Arguments, knobs: Knobs, sizes: Sizes, grid: Pair
) -> Launch:
    """The same for one whose rows are pixels, or strips of them, image by image."""
    plain = grid_launch(task, kernel, extra, knobs, sizes, grid)
    return plain if task.target.cpu else plain.with_row_order(grid[0], 1, grid[1])
