"""Generate the persistent kernel for PoCL, in which each of the driver's threads is a worker.

The stages and their arguments are a table that the kernel interprets. So its source depends only
on which programs the stages use, and one build serves many networks. PoCL 5's command
buffers are no alternative: on 16 cores a launch costs 75 µs in one, and 72 without.
"""

import hashlib
from collections.abc import Sequence

import numpy as np

from engine.devices.interface import Call
from engine.kernels import persistent, sources
from engine.kernels.constant import Constant
from engine.kernels.launch import Launch
from engine.kernels.persistent import PersistentKernel, Stage
from engine.kernels.target import Target

KERNEL = "persistent_cpu"
# One 32-bit counter holds both the number of a stage and a count of its work-items.
MAX_STAGES = 2**11
_MAX_ITEMS = 2**20
_WORDS_PER_ROW = 3
_MACROS_TO_UNDEFINE = "QUEUES", "BUFFERS", "PARAMETERS", "ROW_WORDS", "LINE_WORDS", "MAX_SPINS"
"""These macros of persistent_cpu.cl must not reach the stages' sources."""


def can_be_stage(launch: Launch, predicted_us: float, target: Target) -> bool:
    return launch.group == 1 and not launch.local_bytes and launch.items < _MAX_ITEMS


def generate(
    stages: Sequence[Stage], target: Target, others: Sequence[Stage] = ()
) -> PersistentKernel:
    """Return the kernel with its table.

    The table starts with a row for each stage: its program's number, its work-items, and where in
    the table its arguments start. There a buffer is given by its index among the kernel's buffers.
    The kernel also holds the programs of `others`, so that their calls can share its build.
    """
    programs = persistent.programs_of([*stages, *others])
    buffers = persistent.buffers_of(stages)
    rows: list[int] = []
    argument_words: list[int] = []
    for _, call in stages:
        arguments_start = _WORDS_PER_ROW * len(stages) + len(argument_words)
        rows += [list(programs).index(call.program), call.items, arguments_start]
        for argument in call.arguments:
            argument_words += [buffers.index(argument)] if isinstance(argument, str) else argument
    table = np.array(rows + argument_words).astype(np.int32)
    table_name = f"persistent table {hashlib.sha256(table.data).hexdigest()[:24]}"
    # The kernel always takes the same number of buffers, so that its source does not vary by that.
    buffers += [table_name] * (persistent.MAX_BUFFERS - len(buffers))
    return PersistentKernel(
        source(list(programs.values()), target.units),
        Call(
            "", KERNEL, (table_name, persistent.COUNTERS, (len(stages),), *buffers), target.units, 1
        ),
        {table_name: Constant.table(table_name, table)},
    )


def source(programs: Sequence[Launch], cores: int) -> str:
    """Return the source of a persistent kernel that can run the programs of these launches."""
    buffers = [f"buffer{number}" for number in range(persistent.MAX_BUFFERS)]
    functions = [
        persistent.numbered_source(number, launch, _stage_source(launch))
        for number, launch in enumerate(programs)
    ]
    cases = [
        f"case {number}: stage_{number}(buffers, words, work_item); break;"
        for number in range(len(programs))
    ]
    return "\n".join([
        f"#define QUEUES {cores}",
        f"#define BUFFERS {', '.join(buffers)}",
        f"#define PARAMETERS {', '.join(f'global char* {name}' for name in buffers)}",
        sources.kernel_text(KERNEL),
        *(f"#undef {name}" for name in _MACROS_TO_UNDEFINE),
        *functions,
        "static void run_stage(int program, global char** buffers, global const int* words, "
        "int work_item) {",
        "switch (program) {",
        *cases,
        "}}\n",
    ])  # fmt: skip


def _stage_source(launch: Launch) -> str:
    """Return the launch's source, and a function `stage` that calls it with a table's arguments."""
    # The stage's sizes are macros by now, so these parameters have names that no size has.
    types = persistent.buffer_types_of(launch)
    arguments = [
        f"(global {element}*)stage_buffers[stage_words[{n}]]" for n, element in enumerate(types)
    ]
    if launch.checks_overflow:  # The flag's index follows its buffer.
        arguments.append(f"stage_words[{len(types)}]")
    arguments += [f"*(global const Sizes*)(stage_words + {len(arguments)})", "work_item"]
    return (
        f"{launch.source_with('entry_stage_cpu')}\n"
        "INLINE void stage(global char** stage_buffers, global const int* stage_words, "
        "int work_item) {\n"
        f"  {launch.kernel}({', '.join(arguments)});\n}}\n"
    )
