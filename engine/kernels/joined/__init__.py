"""The source of one launch that runs several of a CPU's in turn."""

from collections.abc import Sequence

from engine.devices.seam import Program
from engine.kernels import sources
from engine.kernels.custom import CustomLaunch
from engine.kernels.launch import Launch

KERNEL = "joined"
LINE_BYTES, MOST_ITEMS, MOST_STAGES = 128, 2**20, 2**11
"""As joined.cl's counters allow."""


def can_join(launch: Launch) -> bool:
    alone = launch.group == 1 and not (launch.local_bytes or launch.baked)
    return alone and launch.items < MOST_ITEMS and not isinstance(launch, CustomLaunch)


def source(kinds: Sequence[Launch], buffers: int, shares: int) -> str:
    """A stage's words are the places of its buffers among the parameters, and then its values."""
    names = [f"buffer{number}" for number in range(buffers)]
    cases = (f"case {n}: stage_{n}(buffers, words, work_item); break;" for n in range(len(kinds)))
    return "\n".join([
        f"#define SHARES {shares}",
        f"#define BUFFERS {', '.join(names)}",
        f"#define PARAMETERS {', '.join(f'global char* {name}' for name in names)}",
        sources.kernel_text(KERNEL),
        *(f"#undef {name}" for name in ("SHARES", "BUFFERS", "PARAMETERS", "ROW", "LINE",
        "MOST_TURNS")),
        *(_stage(launch).renamed(f"_{number}") for number, launch in enumerate(kinds)),
        "static void run_stage(int kind, global char** buffers, global const int* words, "
        "int work_item) {",
        "switch (kind) {", *cases, "}}\n",
    ])  # fmt: skip


def _stage(launch: Launch) -> Program:
    storages = [each.storage for each in launch.arguments.values()] + [
        "int"
    ] * launch.checks_overflow
    arguments = [f"(global {kind}*)buffers[words[{n}]]" for n, kind in enumerate(storages)]
    arguments += [f"words[{len(storages)}]"] * launch.checks_overflow
    arguments += [f"*(global const Sizes*)(words + {len(arguments)})", "work_item"]
    caller = (
        "INLINE void stage(global char** buffers, global const int* words, int work_item) {\n"
        f"  {launch.kernel}({', '.join(arguments)});\n}}\n"
    )
    code = f"{launch.source_with('int work_item')}\n{caller}"
    return Program("", code, symbols=(*launch.symbols, "stage"))
