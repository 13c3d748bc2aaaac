"""Check what was asked, run every input, and report as the results come."""

import os
import sys
from collections.abc import Sequence
from contextlib import closing, nullcontext, redirect_stdout, suppress
from dataclasses import asdict, replace
from itertools import islice
from time import perf_counter

from app.commands.console import progress_bar, say
from app.commands.options import ModelOptions, compile_variant
from app.commands.run.counting import VideoTotals
from app.commands.run.printing import json_printer, print_confusion, text_printer
from app.commands.run.saving import Saving
from app.interrupts import postponed
from engine import silent
from engine.errors import InputError, ModelError
from engine.model import Model
from engine.runtime import Network, batch_for_throughput, run_sources
from engine.vision import (
    Boxes,
    Classes,
    FolderClasses,
    Result,
    Source,
    confusion,
    estimate_count,
    final_answers,
    find_sources,
    group_sources,
    labels_offer,
    predicted_parts,
    takes_pixels,
    unsuited,
)
from engine.wording import counted

_MANY = 200
"""From this many inputs on, a batch and persistent kernels repay the time to build them."""
SOME_FAILED, NOT_SAVED = 1, 2


def run_inputs(
    options: ModelOptions,
    inputs: Sequence[str],
    layers: tuple[str, ...],
    saving: Saving,
    limit: int | None,
    *,
    as_json: bool,
    accuracy: bool,
) -> int:
    """Run the inputs, print and save the results, and return the exit status."""
    sources = _find(inputs, saving)
    model = options.load()
    sources = group_sources(model, sources)
    _offer_labels(model, sources)
    if model.undecided and not (saving.outputs or layers):
        raise ModelError(f"{model.name} needs --head, for the reason above.")
    if accuracy:
        _check_accuracy(model, sources)
    saving.prepare(model, sources, layers, limit)
    selection, *others = saving.selections
    model = replace(model, selection=selection)  # Tracking and cropping use it too.
    floor = min(each.floor for each in (selection, *others))
    kept: list[Result] = []
    video_totals = VideoTotals(model, selection)
    # On a terminal, the results themselves show the progress, unless one takes many runs.
    has_bar = model.tile or not sys.stdout.isatty()
    done = failed = total = 0

    def show_tiles(message: str, fraction: float | None) -> None:
        progress("Running", min((done + (fraction or 0)) / total, 1) if total else None)

    try:
        with (
            _compile(options, model, sources, layers, limit) as network,
            (json_printer if as_json else text_printer)(model, selection) as show,
            progress_bar() if has_bar else nullcontext(silent) as progress,
            closing(
                run_sources(
                    network, sources, floor, keep_outputs=bool(saving.outputs), progress=show_tiles
                )
            ) as results,
        ):
            total = _expected_count(sources, limit)
            start = perf_counter()
            for result in islice(results, limit):
                if saving.heat_maps:
                    saving.heat_maps.explain(network, result)
                with postponed():  # Every file must have the whole result, or none of it.
                    saving.add(result)
                    if accuracy or saving.exports:
                        kept.append(result.slim(selection, *others))
                    done += 1
                if result.error is not None:
                    failed += 1
                progress("Running", min(done / total, 1) if total else None)
                show(result)
                video_totals.add(result)
            seconds = perf_counter() - start
        video_totals.print()
        if done > 1:
            rate = f"{(done - failed) / seconds:,.1f} a second"
            say(f"{done - failed:,} done and {failed:,} failed in {seconds:.2f} s, {rate}.")
    except BaseException:
        if done and saving.wanted:
            among = f" of about {total:,}" if total else ""
            with suppress(OSError):  # The terminal or the pipe may have been closed.
                say(f"Stopped after {counted(done, 'result')}{among}. Saving what is done.")
            saving.save(kept)
        raise
    is_saved = saving.save(kept)
    matrix = None
    if accuracy:
        final = final_answers(model, "classes")
        matrix = confusion(
            [*map(final.convert, kept)], final.labelled.head, final.class_count, selection
        )
    if matrix:
        with redirect_stdout(sys.stderr if as_json else sys.stdout):
            print_confusion(matrix)
    if not is_saved:
        return NOT_SAVED
    return SOME_FAILED if failed else 0


def _compile(
    options: ModelOptions,
    model: Model,
    sources: Sequence[Source],
    layers: tuple[str, ...],
    limit: int | None,
) -> Network:
    """Compile the model. A long job also gets persistent kernels and, on a GPU, a batch."""
    loaded = options.on_device(model)
    wanted = replace(loaded.options, pixels=takes_pixels(model, sources), keep=layers)
    kinds = {source.kind for source in sources}
    is_long = len(sources) >= _MANY or bool(kinds & {"video", "live"} or model.tile)
    has_many_images = is_long and kinds <= {"picture", "video"} and (limit or _MANY) >= _MANY
    if has_many_images and not model.run.batch:
        wanted = replace(wanted, batch=batch_for_throughput(model, loaded.device, wanted))
        if wanted.batch > 1:
            say(f"Images run in batches of {wanted.batch}, which is predicted to be faster.")
    return compile_variant(loaded, **asdict(wanted), brief=not is_long)


def _offer_labels(model: Model, sources: Sequence[Source]) -> None:
    folder = labels_offer(model, sources)
    if folder:
        say(f"Note: The model has no labels. --labels {folder} takes the names of its folders.")


def _expected_count(sources: Sequence[Source], limit: int | None) -> int:
    """Return about how many results there will be, or 0 if the run has no end."""
    if sources[-1].kind == "live":
        return limit or 0
    count = estimate_count(sources)
    return min(count, limit or count)


def _find(inputs: Sequence[str], saving: Saving) -> list[Source]:
    """Expand the inputs. A missing file only fails by itself, unless all are missing."""
    with progress_bar() as progress:
        sources = find_sources(inputs, progress, saving.image_folders)
    if any(source.kind == "live" for source in sources[:-1]):
        raise InputError("A camera or stream never ends, so it must be the last input.")
    if not any(
        source.kind in ("ones", "live") or os.path.lexists(source.path) for source in sources
    ):
        first = sources[0]
        listed = (
            f" It is listed in {first.origin}, whose paths start from its folder or the "
            "working one."
        )
        raise InputError(f"{first.path} does not exist.{listed if first.origin else ''}")
    return sources


def _check_accuracy(model: Model, sources: Sequence[Source]) -> None:
    if not any(issubclass(part, Classes | Boxes) for part in predicted_parts(model)):
        raise InputError(unsuited("--accuracy", [Classes, Boxes], model))
    final = final_answers(model, "classes")
    model = final.labelled
    truths = FolderClasses(sources, model.head, final.class_count)
    for note in truths.notes:
        say(f"Note: {note}")
    if not truths:
        examples = " and ".join(f"{label}/" for label in model.head.labels[:2] or ("0", "1"))
        raise InputError(f"--accuracy needs inputs in folders named after classes, as {examples}.")
