"""Check what was asked, run every input, and report as the results come."""

import os
import sys
from collections.abc import Sequence
from contextlib import closing, nullcontext, redirect_stdout
from time import perf_counter

from app.commands.console import progress_bar, say
from app.commands.options import ModelOptions
from app.commands.run.printing import json_printer, print_confusion, text_printer
from app.commands.run.saving import Saving
from engine.errors import InputError
from engine.model import Model
from engine.progress import silent
from engine.vision.accuracy import confusion, true_class
from engine.vision.exports.archive import TensorArchive
from engine.vision.exports.checks import check_predicts
from engine.vision.exports.folders import PictureFolder
from engine.vision.predictions import Selection
from engine.vision.results import Result, predict_all
from engine.vision.samples import estimate_count, takes_pixels
from engine.vision.sources import Source, find_sources


def run_inputs(
    options: ModelOptions,
    inputs: Sequence[str],
    selection: Selection,
    layers: tuple[str, ...],
    saving: Saving,
    *,
    as_json: bool,
    accuracy: bool,
) -> int:
    """Return the exit status."""
    sources = _find(inputs)
    model = options.load()
    saving.check(model, sources, layers)
    if accuracy:
        _check_accuracy(model, sources)
    pictures = saving.pictures and PictureFolder(saving.pictures, model, sources)
    kept: list[Result] = []
    done = failed = 0
    with closing(TensorArchive(saving.outputs)) if saving.outputs else nullcontext() as archive:
        with (
            options.compile(model, pixels=takes_pixels(model, sources), keep=layers) as network,
            (json_printer if as_json else text_printer)(model, selection) as show,
            # On a terminal, the results themselves show the progress.
            nullcontext(silent) if sys.stdout.isatty() else progress_bar() as progress,
        ):
            total, start = estimate_count(sources), perf_counter()
            for done, result in enumerate(predict_all(network, sources, selection.threshold), 1):
                progress("Running", min(done / total, 1))
                show(result)
                failed += result.error is not None
                if archive:
                    archive.add(result)
                if pictures:
                    pictures.add(result)
                if accuracy or saving.needs_results:
                    kept.append(result.slim(selection.top))
            seconds = perf_counter() - start
        if done > 1:
            rate = f"{(done - failed) / seconds:,.1f} a second"
            say(f"{done - failed:,} done and {failed:,} failed in {seconds:.2f} s, {rate}.")
        if accuracy and (matrix := confusion(kept, model.head.labels, selection)):
            with redirect_stdout(sys.stderr if as_json else sys.stdout):
                print_confusion(matrix)
        if pictures and done > failed:
            say(f"Saved {saving.pictures}")
        saving.save(model, kept, selection, archive)
    return 1 if failed else 0


def _find(inputs: Sequence[str]) -> list[Source]:
    """An absent file among others costs one result; if all are absent, the arguments are wrong."""
    with progress_bar() as progress:
        sources = find_sources(inputs, progress)
    if not any(source.kind == "ones" or os.path.lexists(source.path) for source in sources):
        first = sources[0]
        listed = f" It is listed in {first.origin}, and paths are relative to the list."
        raise InputError(f"{first.path} does not exist.{listed if first.origin else ''}")
    return sources


def _check_accuracy(model: Model, sources: Sequence[Source]) -> None:
    check_predicts(model, "--accuracy")
    if not any(true_class(source, model.head.labels) for source in sources):
        examples = " and ".join(f"{label}/" for label in model.head.labels[:2] or ("0", "1"))
        raise InputError(f"--accuracy needs inputs in folders named after classes, as {examples}.")
