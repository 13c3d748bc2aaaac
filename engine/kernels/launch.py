"""What a kernel family offers for a task: candidates, each made of a few launches.

Both are plain data. A launch also assembles its OpenCL program from the `.cl` files.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from engine.devices.interface import TEXELS
from engine.graph.ops import Pair
from engine.kernels import sources
from engine.kernels.architectures import HALF_EXTENSION
from engine.kernels.constant import Constant
from engine.kernels.target import Target
from engine.kernels.task import Task
from engine.kernels.tensor import Tensor, ceil_div, round_up

ITEMS_PER_CORE = 8
"""A launch on a CPU has about this many work-items a core, to balance the load. An estimate."""
TENSOR_FAMILY = "tensor"
"""The last word in the family of every kernel that uses tensor cores."""
BF16_FAMILY = "bf16 vector"
"""The family of the kernel that multiplies in bfloat16."""

SPIN_COUNTERS = Tensor.packed("spin counters", "int", (2,)).as_scratch()
"""The two counters of spin_wait.cl. They must start as zeros, as every buffer on a CPU does."""

_GENERATED_SYMBOLS = "Sizes", "one_work_item", "one_tile"
"""The names that a program defines outside its kernel's own files."""

Arguments = Mapping[str, Tensor | Constant]
Knobs = Mapping[str, int | str]
Sizes = Mapping[str, int]


class LaunchParts(NamedTuple):
    """Arguments, knobs and sizes that are to be added to a launch's own."""

    arguments: dict[str, Tensor | Constant]
    knobs: dict[str, int | str]
    sizes: dict[str, int]


class RowOrder(NamedTuple):
    """Says which work-items compute which part of the batch, so that a part can be run alone.

    The output is `rows` rows, spread evenly over its first axis. Each run of `tile_items`
    consecutive work-items computes the next `tile_rows` rows, and reads only their part of the
    inputs' first axis.
    """

    rows: int
    tile_rows: int
    tile_items: int


@dataclass(frozen=True, eq=False)
class Launch:
    """One run of one kernel over a one-dimensional range of work-items.

    The kernel sees its arguments, knobs and sizes under their names in these mappings.
    """

    kernel: str
    """The name of the kernel, which is also that of its `.cl` file."""
    reads: Arguments
    writes: Mapping[str, Tensor]
    knobs: Knobs
    """The values that are always macros, such as tile sizes."""
    sizes: Sizes
    """The values that describe the layer, such as its height and width."""
    constant_sizes: bool
    """Whether the sizes are macros too, which a GPU needs in order to divide by them quickly.

    On a CPU they are an argument, so that one build serves many layers.
    """
    items: int
    """The number of work-items, before it is rounded up to whole work-groups."""
    group: int = 1
    """The work-group size."""
    any_group: bool = False
    """Whether the kernel gives the same result at every work-group size."""
    prelude: str = ""
    """The generated source of the functions that compute the fused layers."""
    local_bytes: int = 0
    checks_overflow: bool = False
    """Whether the kernel also takes the network's fp16 overflow flag, as a buffer and an index."""
    row_order: RowOrder | None = None
    """Set if the work-items go through the output's first axis in order."""
    states_group: bool = False
    """Whether the source tells the compiler the work-group size, even if any would do."""
    images: Mapping[str, str] = field(default_factory=dict)
    """The arguments that the kernel reads as images over their buffers, with their texel types."""
    options: str = ""
    """The build options that the program needs."""

    @property
    def arguments(self) -> Arguments:
        return {**self.reads, **self.writes}

    def in_work_groups(self, group: int, local_bytes: int) -> "Launch":
        """Return this launch for work-items that cooperate in work-groups of a fixed size."""
        return replace(self, group=group, local_bytes=local_bytes)

    def independent(self, target: Target) -> "Launch":
        """Return this launch for work-items that do not cooperate, so that any group size works."""
        return replace(self, group=target.work_group, any_group=True)

    def with_image(self, name: str, texel: str | None = None) -> "Launch":
        """Return this launch with an argument read as an image. A texel is 4 elements by default.

        OpenCL does not allow a kernel to write a buffer that it reads as an image, and an 8-bit
        tensor has no such default. In those cases the argument stays a buffer.
        """
        argument = self.reads[name]
        texel = texel or f"{argument.storage}4"
        written = {tensor.buffer for tensor in self.writes.values()}
        if texel not in TEXELS or (isinstance(argument, Tensor) and argument.buffer in written):
            return self
        return replace(self, images={**self.images, name: texel})

    def texel_count(self, name: str) -> int:
        """Return the length of the image through which an argument is read."""
        return self.reads[name].buffer_bytes // TEXELS[self.images[name]].size

    def with_row_order(self, rows: int, tile_rows: int, tile_items: int) -> "Launch":
        return replace(self, row_order=RowOrder(rows, tile_rows, tile_items))

    @property
    def global_size(self) -> tuple[int]:
        return (round_up(self.items, self.group),)

    @property
    def local_size(self) -> tuple[int] | None:
        return (self.group,) if self.group else None

    @cached_property
    def all_sizes(self) -> dict[str, int]:
        """The sizes, followed by `NAME_offset` for each tensor."""
        tensors = {name: t for name, t in self.arguments.items() if isinstance(t, Tensor)}
        return {**self.sizes, **{f"{name}_offset": t.offset for name, t in tensors.items()}}

    @property
    def symbols(self) -> tuple[str, ...]:
        """The names that the program defines, other than macros."""
        in_files = sources.symbols("common", "functions", self.kernel)
        return *in_files, *sources.defined_in(self.prelude), *_GENERATED_SYMBOLS

    @cached_property
    def source(self) -> str:
        """The whole program. It contains no name that comes from a user's model."""
        return self.source_with("entry_gpu" if self.constant_sizes else "entry_cpu")

    def source_with(self, entry: str) -> str:
        """Return the program with the `entry_*.cl` file that defines how its kernel is called."""
        parameters = []
        macros = []
        for name, argument in self.arguments.items():
            const = "" if name in self.writes else "const "
            if name in self.images:
                parameters.append(f"read_only image1d_buffer_t {name}")
                macros.append(f"#define {name}_image_type {self.images[name]}")
            else:
                parameters.append(f"global {const}{argument.storage}* qualifier {name}")
            macros.append(f"#define {name}_type {argument.storage}")
            if isinstance(argument, Constant):
                macros.append(f"#define {name}_offset 0")
        if self.checks_overflow:
            parameters += ["global int* overflow", "int overflow_at"]
        if self.states_group:
            macros.append(f"#define GROUP_ITEMS {self.group}")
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
            sources.kernel_text("common"),
            sources.kernel_text("functions"),
            self.prelude,
            *macros,
            f"#define ARGUMENTS(qualifier) {', '.join(parameters)}",
            f"#define ARGUMENT_NAMES {', '.join(each.split()[-1] for each in parameters)}",
            sources.kernel_text(entry),
            sources.whole_text(self.kernel),
        ])  # fmt: skip


@dataclass(frozen=True, eq=False)
class Candidate:
    """One way to compute a task. Its launches are made only when they are needed."""

    family: str
    make: Callable[..., Sequence[Launch]]
    """`make(task, **knobs)` returns the launches. It is no closure, so that it can be pickled."""
    task: Task
    predicted_us: float
    knobs: Mapping[str, int] = field(default_factory=dict)
    """The settings that tell this candidate from the family's others. They appear in its label."""
    flops_fraction: float = 1.0
    """The fraction of the operator's nominal FLOPs that it performs, as Winograd saves some."""
    group: int | None = None
    """A work-group size that replaces the family's own."""

    @property
    def label(self) -> str:
        """The candidate's name in profiles, tuning results and definitions."""
        words = [self.family, *(f"{name}={value}" for name, value in self.knobs.items())]
        if self.group:
            words.append(f"group={self.group}")
        return " ".join(words)

    @cached_property
    def launches(self) -> tuple[Launch, ...]:
        return tuple(
            replace(launch, group=self.group) if self.group and launch.any_group else launch
            for launch in self.make(self.task, **self.knobs)
        )

    @property
    def arguments(self) -> list[Tensor | Constant]:
        """The arguments of all its launches, each once."""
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
    """Return a launch that reads the task's first input as `x` and writes its output as `y`.

    The kernel also gets the task's epilogue. `extra` holds what else it reads, and may replace
    `x`. `written` holds what else it writes. The work-group size is 1 until the caller sets one.
    """
    target = task.target
    reads = {"x": task.inputs[0], **extra, **task.epilogue.arguments()}
    if task.epilogue.lookup_table:
        reads["epilogue_table"] = Constant.table("epilogue", task.epilogue.table)
    writes = dict(written or {})
    if target.threads_sleep and "spin_wait" in sources.with_includes(kernel):
        writes["spin_counters"] = SPIN_COUNTERS
    writes["y"] = task.output
    if task.may_store_infinity:  # The check must ignore the padding lanes after the last channel.
        axis = task.op.channel_axis(len(task.output.shape)) if task.op else None
        sizes = {**sizes, "y_channels": 0 if axis is None else task.output.shape[axis]}
    common_knobs = {
        "LANES": target.lanes,
        "PREFETCHES": int(target.prefetches),
        "HAS_FMA": int(target.device.has_fma),
        # Some compilers define an extension's macro although the device lacks it. For a device
        # that is absent, and so has no id, the macro alone decides.
        "HAS_HALF_TYPE": int(HALF_EXTENSION in target.device.extensions or not target.device.id),
        "QUANTISED": int(task.touches_quantised),
        "NVIDIA": int(target.nvidia),
        "FEW_REGISTERS": int(not target.cpu and target.architecture.has_few_registers),
        "CHECKS_STORES": int(task.may_store_infinity),
    }
    return Launch(
        kernel=kernel,
        reads=reads,
        writes=writes,
        knobs={**common_knobs, **knobs},
        sizes={**sizes, **task.epilogue.sizes},
        constant_sizes=not target.cpu,
        items=items,
        prelude=task.epilogue.source(),
        checks_overflow=task.may_overflow,
        states_group=not (target.cpu or target.nvidia),
    )


def grid_launch(
    task: Task, kernel: str, extra: Arguments, knobs: Knobs, sizes: Sizes, grid: Pair
) -> Launch:
    """Like `launch`, for a kernel that loops over a grid of cells with EACH_ROW and EACH_COLUMN.

    `grid` is the number of rows and of columns. A GPU's work-item gets one cell, and a CPU's many.
    """
    rows, columns = grid
    span = cells_per_item(task.target, rows * columns)
    sizes = {**sizes, "rows": rows, "columns": columns, "span": span}
    items = ceil_div(rows * columns, span)
    return launch(task, kernel, extra, knobs, sizes, items).independent(task.target)


def pixel_launch(
    task: Task, kernel: str, extra: Arguments, knobs: Knobs, sizes: Sizes, grid: Pair
) -> Launch:
    """Like `grid_launch`, for a grid whose rows are pixels or strips of pixels, image by image."""
    result = grid_launch(task, kernel, extra, knobs, sizes, grid)
    rows, columns = grid
    return result if task.target.cpu else result.with_row_order(rows, 1, columns)


def cells_per_item(target: Target, cells: int) -> int:
    """Return how many of so many independent units of work one work-item should take."""
    return ceil_div(cells, target.units * ITEMS_PER_CORE) if target.cpu else 1
