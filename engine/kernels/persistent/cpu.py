"""A CPU's joined launch. Its stages are rows of a table, so one build serves many networks."""

import hashlib
from collections.abc import Sequence

import numpy as np

from engine.devices.interface import Call
from engine.kernels import persistent, sources
from engine.kernels.constant import Constant
from engine.kernels.launch import Launch
from engine.kernels.target import Target

KERNEL = "persistent_cpu"
MOST_ITEMS, MOST_STAGES = 2**20, 2**11
"""As its counters allow."""
_OWN_MACROS = "SHARES", "BUFFERS", "PARAMETERS", "ROW", "LINE", "MOST_TURNS"


def can_join(launch: Launch, us: float, target: Target) -> bool:
    return launch.group == 1 and not launch.local_bytes and launch.items < MOST_ITEMS


def whole(stages: Sequence[persistent.Stage], target: Target) -> persistent.Whole:
    """A stage's words are the places of its buffers among the parameters, and then its values."""
    kinds, buffers = persistent.kinds_of(stages), persistent.buffers_of(stages)
    rows: list[int] = []
    words: list[int] = []
    for _, call in stages:
        rows += list(kinds).index(call.program), call.items, 3 * len(stages) + len(words)
        for each in call.arguments:
            words += [buffers.index(each)] if isinstance(each, str) else each
    values = np.array(rows + words).astype(np.int32)
    table = f"joined table {hashlib.sha256(values.data).hexdigest()[:24]}"
    # Every such launch takes as many buffers, so that two with the same kernels share a build.
    buffers += [table] * (persistent.MOST_BUFFERS - len(buffers))
    return persistent.Whole(
        source(list(kinds.values()), target.units),
        Call("", KERNEL, (table, persistent.TALLY, (len(stages),), *buffers), target.units, 1),
        {table: Constant.table(table, values)},
    )


def source(kinds: Sequence[Launch], shares: int) -> str:
    names = [f"buffer{number}" for number in range(persistent.MOST_BUFFERS)]
    cases = (f"case {n}: stage_{n}(buffers, words, work_item); break;" for n in range(len(kinds)))
    return "\n".join([
        f"#define SHARES {shares}",
        f"#define BUFFERS {', '.join(names)}",
        f"#define PARAMETERS {', '.join(f'global char* {name}' for name in names)}",
        sources.kernel_text(KERNEL),
        *(f"#undef {name}" for name in _OWN_MACROS),
        *(persistent.as_function(n, launch, _stage(launch)) for n, launch in enumerate(kinds)),
        "static void run_stage(int kind, global char** buffers, global const int* words, "
        "int work_item) {",
        "switch (kind) {", *cases, "}}\n",
    ])  # fmt: skip


def _stage(launch: Launch) -> str:
    storages = persistent.storages_of(launch)
    arguments = [f"(global {kind}*)buffers[words[{n}]]" for n, kind in enumerate(storages)]
    arguments += [f"words[{len(storages)}]"] * launch.checks_overflow
    arguments += [f"*(global const Sizes*)(words + {len(arguments)})", "work_item"]
    return (
        f"{launch.source_with('entry_stage_cpu')}\n"
        "INLINE void stage(global char** buffers, global const int* words, int work_item) {\n"
        f"  {launch.kernel}({', '.join(arguments)});\n}}\n"
    )
