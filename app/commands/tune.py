"""`layerscope tune`: find this device's fastest kernels for a model, and remember them."""

from typing import Annotated

import typer

from app.commands.console import progress_bar
from app.commands.options import ModelOptions, model_command
from app.commands.printing import print_lines, print_table
from engine.errors import OutputError
from engine.wording import counted


@model_command
def tune(
    options: ModelOptions,
    seconds: Annotated[float, typer.Option(metavar="N", help="The time to spend.")] = 40,
    batch: Annotated[int, typer.Option(min=1, metavar="N", help="Images a run.")] = 1,
) -> None:
    """Look for faster kernels. Ctrl-C keeps what was found; another call goes on from there."""
    from engine.analysis.tables import Column, Table
    from engine.runtime.split_tuning import tune_parts

    with options.compile(options.load(), batch=batch) as network, progress_bar() as progress:
        result = tune_parts(network, seconds, progress)
    if rows := [(c.step, c.before_ms, c.after_ms, c.after) for c in result.changes]:
        times = Column("Before ms", ".3f"), Column("After ms", ".3f")
        print_table(Table([Column("Step"), *times, Column("Kernel")], rows))
    lines = [
        f"{counted(result.tried, 'kernel')} tried, {counted(len(rows), 'step')} improved. "
        f"A run took {result.before_ms:.3f} ms and now takes {result.after_ms:.3f} ms."
    ]
    if rows and result.after_ms > 0.98 * result.before_ms:
        lines.append("That is no clear gain: launches or noise outweigh what the steps have won.")
    if result.remaining:
        lines.append(f"Tune again to go on with {counted(result.remaining, 'more kernel')}.")
    if network.model.graph.custom:
        lines.append("Custom kernels are left as they are.")
    print_lines(lines)
    if result.problem:
        raise OutputError(f"The results were not stored. {result.problem}")
