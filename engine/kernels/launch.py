"""What a kernel family offers: candidates, each a few launches, all as data."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path

import numpy as np

from engine.graph.ops import Array, Pair, Shape
from engine.kernels.task import Target, Task
from engine.kernels.tensor import DTYPES, Tensor, ceil_div, round_up

GPU_GROUP = 128
BUSY_ITEMS_PER_UNIT = 512
"""A GPU with fewer work-items than this waits on memory."""
ITEMS_PER_CORE = 8
INCLUDE = re.compile(r'^#include "(\w+)\.cl"\n+', re.MULTILINE)
TALLY = Tensor.packed("scratch tally", "float", (2,))
"""The room for linger.cl's two counters. A CPU's buffers start as zeros."""


@cache
def kernel_files() -> dict[str, Path]:
    """Every `.cl` file by its name, which is also that of the kernel in it."""
    return {path.stem: path for path in sorted(Path(__file__).parent.glob("*/*.cl"))}


@cache
def kernel_text(name: str) -> str:
    return kernel_files()[name].read_text(encoding="utf-8")


@cache
def _with_includes(name: str) -> list[str]:
    """The files that `name` needs, each once, and then itself. A driver could not find them."""
    needed = (
        file for other in INCLUDE.findall(kernel_text(name)) for file in _with_includes(other)
    )
    return [*dict.fromkeys(needed), name]


@dataclass(frozen=True)
class Constant:
    """Weights or a table. `make` packs them, and is called only when they are uploaded."""

    layout: str
    """Candidates of one step share the constants whose layout and shape are equal."""
    storage: str
    shape: Shape
    make: Callable[[], Array] = field(compare=False)

    @classmethod
    def table(cls, layout: str, values: Array) -> "Constant":
        storage = "float" if values.dtype.kind == "f" else "int"
        return cls(layout, storage, values.shape, lambda: values)

    @property
    def buffer_bytes(self) -> int:
        return math.prod(self.shape) * np.dtype(DTYPES[self.storage]).itemsize


Arguments = Mapping[str, Tensor | Constant]
Knobs = Mapping[str, int | str]
Sizes = Mapping[str, int]


def padded(array: Array, shape: Shape) -> Array:
    """`array` with zeros added at the end of each axis, up to `shape`."""
    if array.shape == shape:
        return array
    return np.pad(array, [(0, goal - size) for size, goal in zip(array.shape, shape, strict=True)])


@dataclass(frozen=True, eq=False)
class Launch:
    """One run of one kernel over a one-dimensional range.

    Arguments whose names start with `y` are written. `knobs` are always macros. `sizes` are
    macros too if `baked`, which a GPU needs to divide quickly; a CPU gets them as an argument, so
    that one build serves many layers.
    """

    kernel: str
    arguments: Arguments
    knobs: Knobs
    sizes: Sizes
    baked: bool
    items: int
    group: int = 1
    any_group: bool = False
    """Whether it gives the same result at every work-group size."""
    prelude: str = ""
    """The functions of its fused layers."""
    local_bytes: int = 0

    def together(self, group: int, local_bytes: int) -> "Launch":
        """For work-items that share local memory in groups of this size."""
        return replace(self, group=group, local_bytes=local_bytes)

    def apart(self, target: Target) -> "Launch":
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

    @cached_property
    def source(self) -> str:
        """The whole program. Nothing that a user named appears in it."""
        parameters, macros = [], []
        for name, argument in self.arguments.items():
            const = "" if name.startswith("y") else "const "
            parameters.append(f"global {const}{argument.storage}* restrict {name}")
            macros.append(f"#define {name}_type {argument.storage}")
            if isinstance(argument, Constant):
                macros.append(f"#define {name}_offset 0")
        if self.baked:
            macros += [f"#define {name} ({value})" for name, value in self.all_sizes.items()]
        else:
            fields = ", ".join(f"{name}_" for name in self.all_sizes)
            macros.append(f"typedef struct {{ int {fields}; }} Sizes;")
            macros += [f"#define {name} (sizes.{name}_)" for name in self.all_sizes]
            parameters.append("Sizes sizes")
        return "\n".join([
            *(f"#define {name} {value}" for name, value in self.knobs.items()),
            f"#define BAKED {int(self.baked)}",
            kernel_text("common"),
            kernel_text("functions"),
            self.prelude,
            *macros,
            f"#define ARGUMENTS {', '.join(parameters)}\n",
            *(INCLUDE.sub("", kernel_text(name)) for name in _with_includes(self.kernel)),
        ])  # fmt: skip


@dataclass(frozen=True, eq=False)
class Candidate:
    """One way to compute a task: `make(task, **knobs)` gives its launches."""

    family: str
    make: Callable[..., Sequence[Launch]]
    task: Task
    knobs: Mapping[str, int] = field(default_factory=dict)
    cost: float = 0.0
    """Its rank among the task's candidates, as an estimate in cycles."""
    arithmetic: float = 1.0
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
    task: Task, kernel: str, extra: Arguments, knobs: Knobs, sizes: Sizes, items: int
) -> Launch:
    """A launch that reads the task's first input `x` and writes its output `y` through its chain.

    `extra` holds its other arguments, or another `x`. Each of its work-items is a group of its own.
    """
    target = task.target
    if target.sleeps and "linger" in _with_includes(kernel):
        extra = {**extra, "y_tally": TALLY}
    return Launch(
        kernel,
        {"x": task.inputs[0], **extra, **task.chain.arguments, "y": task.output},
        {"LANES": target.lanes, "PREFETCHES": int(target.prefetches), **knobs},
        sizes,
        not target.cpu,
        items,
        prelude=task.chain.source(),
    )


def grid_launch(
    task: Task, kernel: str, extra: Arguments, knobs: Knobs, sizes: Sizes, grid: Pair
) -> Launch:
    """The same for a kernel that covers rows x columns with EACH_ROW and EACH_COLUMN."""
    target, (rows, columns) = task.target, grid
    span = ceil_div(rows * columns, target.units * ITEMS_PER_CORE) if target.cpu else 1
    sizes = {**sizes, "rows": rows, "columns": columns, "span": span}
    return launch(task, kernel, extra, knobs, sizes, ceil_div(rows * columns, span)).apart(target)
