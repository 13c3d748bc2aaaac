"""`layerscope benchmark`: verify and time a device, and write a report to keep or send."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from app.commands.console import progress_bar, say
from app.commands.options import Host, Overwrite, Verbose, flag
from app.commands.printing import print_lines, print_table
from app.commands.reporting import Reports, save_all
from engine.errors import InputError

USUAL_REPORT = Path("layerscope-benchmark.json")


def benchmark(
    more: Annotated[list[Path] | None, typer.Argument(hidden=True, metavar="")] = None,
    device: Annotated[str | None, flag("PLATFORM:DEVICE, gpu, cpu or part of a name.")] = None,
    host: Host = None,
    report: Reports = None,
    seconds: Annotated[
        float, typer.Option(min=1, metavar="N", help="Start nothing new after this time.")
    ] = 120,
    overwrite: Overwrite = False,
    verbose: Verbose = False,
) -> int:
    """Verify and time built-in networks in every precision. Nothing is downloaded or sent."""
    from engine.benchmark import BENCHMARK_REPORT, benchmark as run_benchmark, write_benchmark
    from engine.devices import discover, select

    if more and not report:  # `--report a.json a.html` names two reports.
        raise InputError(f"benchmark has its own networks. To time {more[0]}, use `profile`.")
    paths = [*(report or [USUAL_REPORT]), *(more or ())]
    for path in paths:
        BENCHMARK_REPORT.check(path, overwrite)
    with progress_bar() as progress:
        discover(progress, host)
    chosen = select(device, host)
    say(f"Device {chosen.id}: {chosen.label}")
    with progress_bar() as progress:
        result = run_benchmark(chosen, seconds, progress)
    for table in result.tables():
        print_table(table)
    print_lines([f"The measured fp32 peak is {result.peaks.gflops:,.0f} GFLOP/s. {result.summary}"])
    write = partial(write_benchmark, result, overwrite=overwrite)
    return save_all((path, write) for path in paths) or int(not result.passed)
