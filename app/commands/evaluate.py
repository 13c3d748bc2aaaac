"""`layerscope evaluate`: how accurate a model is on labelled images."""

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
from app.commands.reporting import Reports, Target, fraction_flag, save_all
from engine.errors import InputError
from engine.model import Model

if TYPE_CHECKING:
    from engine.vision import Dataset, Score

MOST_PROBLEMS = 20
_IMAGES_ON_PAGE = 4


@model_command
def evaluate(
    options: ModelOptions,
    dataset: Annotated[
        Path,
        typer.Argument(
            metavar="DATASET",
            help="Class folders, COCO, YOLO, VOC or masks: the folder or its annotations. "
            "shapes-val is a generated set for shapes.",
        ),
    ],
    more: Annotated[list[Path] | None, typer.Argument(hidden=True, metavar="")] = None,
    annotations: Annotated[Path | None, flag("If they are not found.", metavar="FILE")] = None,
    subset: Annotated[
        str | None, flag("The subset to score. Default: validation.", metavar="NAME")
    ] = None,
    limit: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Use so many images, spread evenly.")
    ] = None,
    json: Annotated[bool, flag("Print one object, and nothing else.", "--json")] = False,
    report: Reports = None,
    target: Target = None,
    min_score: Annotated[
        float | None, fraction_flag("Exit 1 if the main metric is below this.", "X")
    ] = None,
    try_preprocessing: Annotated[
        bool, flag("Score the usual kinds of preprocessing instead.", "--try-preprocessing")
    ] = False,
    overwrite: Overwrite = False,
) -> int:
    """Measure top-1 and top-5, mAP or mIoU on a data set."""
    from engine import reports
    from engine.checking import check_dataset
    from engine.examples import dataset_path
    from engine.reports import Evidence, advise, classes_table, score_sentences
    from engine.runtime import sample_results
    from engine.vision import Source, originals, read_dataset, takes_pixels, truth_wanted

    if more and not report:  # `--report a.json a.html` names two reports.
        raise InputError(f"evaluate takes one data set, and {more[0]} is another.")
    if try_preprocessing and (report or json or min_score is not None):
        raise InputError(
            "--try-preprocessing prints a table, and takes no --json, --report or --min-score."
        )
    files = [*(report or ()), *(more or ())]
    model = options.load()
    with progress_bar() as progress:
        found = read_dataset(
            dataset_path(dataset, progress),
            annotations,
            progress,
            subset=subset,
            wanted=truth_wanted(model),
        )
    check_dataset(model, found)
    if try_preprocessing:
        return _try_presets(options, model, found, limit)
    inputs = [Source(path) for path in found.files]
    originals(model, inputs).check([(file, reports.REPORT) for file in files], overwrite)
    with options.compile(model, pixels=takes_pixels(model)) as network, progress_bar() as progress:
        result = engine.evaluate(network, found, limit=limit, progress=progress)
        images = [Source(item.path) for item in found.sampled(_IMAGES_ON_PAGE).items]
        has_page = any(map(reports.is_page, files))
        evidence = Evidence(sample_results(network, images) if has_page else ())
    profile = replace(result.profile, target_ms=target)
    score = result.scored.score
    write = partial(reports.write_report, profile, overwrite=overwrite, evidence=evidence)
    status = save_all((file, write) for file in files)
    _say_notes(score)
    if json:
        print(json_format.dumps(result.as_dict()))
    else:
        print_table(classes_table(score))
        _print_scope(score)
        print_lines([profile.title, score_sentences(score)[0], advise(profile)[0].text])
    for warning in score.warnings:
        say(f"Warning: {warning}")
    failures = reports.score_failures(score, min_score)
    for sentence in failures:
        say(sentence)
    return status or int(profile.exceeds_target or bool(failures))


def _try_presets(options: ModelOptions, model: Model, found: "Dataset", limit: int | None) -> int:
    from engine.variants import presets_table, presets_verdict, try_presets

    with options.compile(model) as network, progress_bar() as progress:
        candidates = try_presets(network, found, progress, limit)
    own = next(each.score for each in candidates if not each.settings)
    _say_notes(own)
    print_table(presets_table(candidates))
    _print_scope(own)
    print_lines([presets_verdict(candidates)])
    return 0


def _say_notes(score: "Score") -> None:
    from engine.reports import score_sentences

    for problem in score.problems[:MOST_PROBLEMS]:
        say(f"Left out: {problem}")
    for note in score_sentences(score)[1:]:
        say(f"Note: {note}")


def _print_scope(score: "Score") -> None:
    from engine.reports import scope_facts

    facts = scope_facts(score)
    width = max(map(len, facts))
    print_lines([*(f"{heading:{width}}  {text}" for heading, text in facts.items()), ""])
