"""Convert a bound plan to the rows of plan.h, and to the kernel files that those rows name."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np

from engine.devices.interface import MAX_PROGRAMS_PER_BUILD, TEXELS, Call, Program, Transfer
from engine.exporting.frames import FrameLaunches
from engine.kernels.constant import Constant
from engine.kernels.tensor import Tensor, round_up
from engine.planning.binding import BoundPlan, program_name
from engine.planning.persistent import PersistentRun
from engine.progress import Progress

ALIGNMENT = 128
CHECKSUM_STEP = 0x9E3779B97F4A7C15
"""The odd multiplier of the weights' checksum: 2**64 divided by the golden ratio."""
_CHECKSUM_BLOCK_WORDS = 2**16


@dataclass
class Tables:
    rows: dict[str, Any]
    """The values that the template of plan.h takes, by name."""
    files: dict[str, bytes]
    constants: list[Constant]
    """The constants in the order of weights.bin."""

    def weights(self, progress: Progress) -> Iterator[bytes]:
        """Yield the contents of weights.bin: each constant, padded to a multiple of `ALIGNMENT`."""
        for done, constant in enumerate(self.constants):
            progress("Writing the weights", done / len(self.constants))
            yield constant.packed().tobytes() + bytes(-constant.buffer_bytes % ALIGNMENT)


def weights_checksum(chunks: Iterable[bytes]) -> int:
    """Return what the function of this name in model.c returns for these bytes."""
    step = np.uint64(CHECKSUM_STEP)
    checksum = 0
    count = 0
    for chunk in chunks:
        words = np.frombuffer(chunk, "<u8")
        for start in range(0, len(words), _CHECKSUM_BLOCK_WORDS):
            block = words[start : start + _CHECKSUM_BLOCK_WORDS]
            keys = np.arange(count + 1, count + 1 + len(block), dtype=np.uint64) * step
            mixed = (block ^ keys) * step
            checksum += int(np.sum(mixed ^ (mixed >> np.uint64(32))))
            count += len(block)
    return checksum % 2**64


def tables_of(
    bound: BoundPlan, persistent: PersistentRun | None, frames: FrameLaunches | None
) -> Tables:
    """Return the tables that describe a plan's buffers, programs and launches."""
    plan = bound.plan
    sizes = bound.buffers | (persistent.buffers if persistent else {})
    sizes |= frames.buffers if frames else {}
    constants = bound.constants | (persistent.constants if persistent else {})
    buffers = [(size, -1) for size in sizes.values()]
    weights_offset = 0
    for constant in constants.values():
        buffers.append((constant.buffer_bytes, weights_offset))
        weights_offset += round_up(constant.buffer_bytes, ALIGNMENT)
    numbers = {name: number for number, name in enumerate([*sizes, *constants])}

    files: dict[str, bytes] = {}
    programs = []
    built_in: dict[str, tuple[int, str]] = {}
    needed = {call.program for call in persistent.calls} if persistent else set()
    every = [*bound.programs, *(persistent.programs.values() if persistent else ())]
    every += [frames.program] if frames else []
    for number, group in enumerate(_groups(every, needed)):
        code = group[0].code
        options = group[0].options
        suffixes = [f"_{n}" for n in range(len(group))] if len(group) > 1 else [""]
        if len(group) > 1:
            code = "".join(map(Program.renamed, group, suffixes))
        file = f"kernels/{number}.{'cl' if isinstance(code, str) else 'bin'}"
        files[file] = code.encode() if isinstance(code, str) else bytes(code)
        programs.append((file, options, isinstance(code, bytes)))
        built_in |= {p.name: (number, suffix) for p, suffix in zip(group, suffixes, strict=True)}

    resizable = {program_name(x) for step in plan.steps for x in step.launches if x.any_group}
    resizable |= {frames.program.name} if frames else set()
    arguments: list[tuple[int, int, int]] = []
    words: list[int] = []

    def row(call: Call, step: int) -> tuple[object, ...]:
        first = len(arguments)
        program, suffix = built_in[call.program]
        views = {view.argument: view for view in call.images}
        for index, each in enumerate(call.arguments):
            if isinstance(each, str) and index in views:
                texel = TEXELS[views[index].texel]
                description = texel.channel_order, texel.channel_type, views[index].texels
                arguments.append((numbers[each], len(words), len(description)))
                words.extend(description)
            elif isinstance(each, str):
                arguments.append((numbers[each], 0, 0))
            else:
                arguments.append((-1, len(words), len(each)))
                words.extend(word % 2**32 for word in each)
        sizes = call.offset, call.items, call.group, int(call.program in resizable)
        return call.kernel + suffix, program, first, len(call.arguments), *sizes, step

    def transfer_row(tensor: Tensor, transfer: Transfer) -> dict[str, Any]:
        return {"tensor": tensor, "buffer": numbers[transfer.buffer], "bytes": transfer.size}

    step_launches = [row(call, n) for n, step in enumerate(bound.steps) for call in step.calls]
    persistent_launches = [row(call, -1) for call in persistent.calls] if persistent else []
    frame_calls = [*frames.preprocessing, *frames.gathering_calls] if frames else []
    rows = {
        "buffers": buffers,
        "weights_bytes": weights_offset,
        "programs": programs,
        "step_launches": step_launches,
        "persistent_launches": persistent_launches,
        "frame_launches": [row(call, -1) for call in frame_calls],
        "frame_buffers": [numbers[name] for name in frames.buffers] if frames else [],
        "arguments": arguments,
        "words": words,
        "waves": bound.commands.waves,
        "flush_interval": bound.commands.flush_interval,
        "inputs": [*map(transfer_row, plan.inputs, bound.commands.uploads)],
        "outputs": [*map(transfer_row, plan.outputs, bound.commands.downloads)],
    }
    return Tables(rows, files, list(constants.values()))


def _groups(programs: Sequence[Program], needed: set[str]) -> Iterator[list[Program]]:
    """Yield the programs that share a build. Those that only a profile needs are built apart."""

    def kind(program: Program) -> tuple[str, str, bool]:
        return "" if program.symbols else program.name, program.options, program.name in needed

    for _, alike in groupby(sorted(programs, key=kind), kind):
        rest = list(alike)
        yield from (
            rest[n : n + MAX_PROGRAMS_PER_BUILD]
            for n in range(0, len(rest), MAX_PROGRAMS_PER_BUILD)
        )
