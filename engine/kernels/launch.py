"""What a kernel family offers: candidates, each a few launches, all as data."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from importlib import resources

import numpy as np

from engine.graph.ops import Array, Shape
from engine.kernels.task import Target, Task
from engine.kernels.tensor import DTYPES, Tensor, ceil_div, round_up

GPU_GROUP = 128
BUSY_ITEMS_PER_UNIT = 512
"""A GPU with fewer work-items than this waits on memory."""
ITEMS_PER_CORE = 8


@cache
def kernel_text(name: str) -> str:
    return resources.files(__package__).joinpath(f"{name}.cl").read_text(encoding="utf-8")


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


Arguments = dict[str, Tensor | Constant]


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
    arguments: Mapping[str, Tensor | Constant]
    knobs: Mapping[str, int | str]
    sizes: Mapping[str, int]
    baked: bool
    items: int
    group: int = 1
    any_group: bool = False
    """Whether it gives the same result at every work-group size."""
    headers: Sequence[str] = ()
    prelude: str = ""
    local_bytes: int = 0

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
            *map(kernel_text, (*self.headers, self.kernel)),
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
    def constants(self) -> list[Constant]:
        arguments = (argument for launch in self.launches for argument in launch.arguments.values())
        return list(dict.fromkeys(a for a in arguments if isinstance(a, Constant)))


def launch(
    task: Task,
    kernel: str,
    arguments: Mapping[str, Tensor | Constant],
    knobs: Mapping[str, int | str],
    sizes: Mapping[str, int],
    items: int,
    group: int = 1,
    headers: Sequence[str] = (),
    local_bytes: int = 0,
) -> Launch:
    """A launch that writes the task's output `y` through its chain."""
    return Launch(
        kernel,
        {**arguments, **task.chain.arguments, "y": task.output},
        {"LANES": task.target.lanes, **knobs},
        sizes,
        not task.target.cpu,
        items,
        group,
        headers=headers,
        prelude=task.chain.source(),
        local_bytes=local_bytes,
    )


def grid_launch(
    task: Task,
    kernel: str,
    arguments: Mapping[str, Tensor | Constant],
    knobs: Mapping[str, int | str],
    sizes: Mapping[str, int],
    rows: int,
    columns: int,
) -> Launch:
    """A launch of a kernel written with EACH_ROW and EACH_COLUMN, for any device."""
    target, cells = task.target, rows * columns
    span = ceil_div(cells, target.units * ITEMS_PER_CORE) if target.cpu else 1
    sizes = {**sizes, "rows": rows, "columns": columns, "span": span}
    plain = launch(task, kernel, arguments, knobs, sizes, ceil_div(cells, span))
    return in_any_group(plain, target)


def in_any_group(plain: Launch, target: Target) -> Launch:
    """For a kernel whose work-items do not work together."""
    group = 1 if target.cpu else min(GPU_GROUP, target.max_group)
    return replace(plain, group=group, any_group=True)
