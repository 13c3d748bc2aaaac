"""`layerscope evaluate`: how accurate a model is on labelled pictures."""

import json as json_format
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import engine
from app.commands.console import progress_bar, say
from app.commands.options import ModelOptions, Overwrite, flag, model_command
from app.commands.printing import print_lines, print_table
from app.commands.reporting import Reports, Target, save_all
from engine.errors import InputError
from engine.model import Model

if TYPE_CHECKING:
    from engine.vision import Dataset

MOST_PROBLEMS = 20


@model_command
def evaluate(
    options: ModelOptions,
    dataset: Annotated[
        Path,
        typer.Argument(
            metavar="DATASET",
            help="Class folders, COCO, YOLO or VOC: the folder or its annotations.",
        ),
    ],
    more: Annotated[list[Path] | None, typer.Argument(hidden=True, metavar="")] = None,
    annotations: Annotated[Path | None, flag("If they are not found.", metavar="FILE")] = None,
    limit: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Use so many pictures, spread evenly.")
    ] = None,
    json: Annotated[bool, flag("Print one object, and nothing else.", "--json")] = False,
    report: Reports = None,
    target: Target = None,
    try_preprocessing: Annotated[
        bool, flag("Score the usual kinds of preprocessing instead.", "--try-preprocessing")
    ] = False,
    overwrite: Overwrite = False,
) -> int:
    """Measure top-1 and top-5, or box mAP, on a data set."""
    from engine.analysis import (
        Evidence,
        advise,
        check_dataset,
        classes_table,
        reports,
        sample_results,
        score_sentences,
    )
    from engine.vision import Source, originals, read_dataset, takes_pixels

    if more and not report:  # `--report a.json a.html` names two reports.
        raise InputError(f"evaluate takes one data set, and {more[0]} is another.")
    if try_preprocessing and (report or json):
        raise InputError(
            "--try-preprocessing prints a table, and takes neither --json nor --report."
        )
    files, model = [*(report or ()), *(more or ())], options.load()
    with progress_bar() as progress:
        found = read_dataset(dataset, annotations, progress)
    check_dataset(model, found)
    if try_preprocessing:
        return _try_presets(options, model, found, limit)
    inputs = [Source(path) for path in (found.path, annotations) if path]
    originals(model, inputs).check([(file, reports.REPORT) for file in files], overwrite)
    with options.compile(model, pixels=takes_pixels(model)) as network, progress_bar() as progress:
        result = engine.evaluate(network, found, limit=limit, progress=progress)
        pictures = [Source(item.path) for item in found.sampled(4).items]
        has_page = any(map(reports.is_page, files))
        evidence = Evidence(sample_results(network, pictures) if has_page else ())
    profile, score = replace(result.profile, target_ms=target), result.scored.score
    write = partial(reports.write_report, profile, overwrite=overwrite, evidence=evidence)
    status = save_all((file, write) for file in files)
    for problem in score.problems[:MOST_PROBLEMS]:
        say(f"Left out: {problem}")
    first, *notes = score_sentences(score)
    for note in notes:
        say(f"Note: {note}")
    if json:
        print(json_format.dumps(result.as_dict()))
    else:
        print_table(classes_table(score))
        print_lines([profile.title, first, advise(profile)[0].text])
    for warning in score.warnings:
        say(f"Warning: {warning}")
    return status or int(profile.exceeds_target)


def _try_presets(options: ModelOptions, model: Model, found: "Dataset", limit: int | None) -> int:
    from engine.analysis import presets_table, presets_verdict, try_presets

    with options.compile(model) as network, progress_bar() as progress:
        candidates = try_presets(network, found, progress, limit)
    print_table(presets_table(candidates))
    print_lines([presets_verdict(candidates)])
    return 0
