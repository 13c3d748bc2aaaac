"""`layerscope tune`: find this device's fastest kernels for a model, and remember them."""

from typing import Annotated

import typer

from app.commands.console import progress_bar, say
from app.commands.options import Batch, ModelOptions, flag, model_command
from app.commands.printing import print_lines, print_table
from engine.errors import OutputError


@model_command
def tune(
    options: ModelOptions,
    seconds: Annotated[float, typer.Option(metavar="N", help="The time to spend.")] = 40,
    batch: Batch = None,
    forget: Annotated[bool, flag("Drop the device's tuning, for all models.", "--forget")] = False,
) -> None:
    """Look for faster kernels. Ctrl-C keeps what was found; another call goes on from there."""
    from engine.runtime import forget_tuning, tune_and_store
    from engine.tables import Column, Table

    if forget:
        for device in options.select_devices():
            say("Forgot its tuning." if forget_tuning(device) else "Nothing was tuned for it.")
        return
    with (
        options.compile(options.load_one_network(), batch=batch) as network,
        progress_bar() as progress,
    ):
        result = tune_and_store(network, seconds, progress)
    rows = [(each.step, each.before_ms, each.after_ms, each.after) for each in result.changes]
    if rows:
        times = Column("Before ms", ".3f"), Column("After ms", ".3f")
        print_table(Table([Column("Step"), *times, Column("Kernel")], rows))
    print_lines(result.sentences(network.model))
    if result.problem:
        raise OutputError(f"The results were not stored. {result.problem}")
