"""`layerscope evaluate`: how accurate a model is on labelled images."""

import json as json_format
from collections.abc import Callable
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
    from engine.checking import Scored
    from engine.vision import Dataset, Job, Score

MOST_PROBLEMS = 20
_IMAGES_ON_PAGE = 4
_SUSPECTS_PRINTED = 5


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
    mistakes: Annotated[
        Path | None, flag("Save each image that has a mistake, annotated.", metavar="FOLDER")
    ] = None,
    save_thresholds: Annotated[
        Path | None, flag("Save a definition with the best thresholds.", metavar="FILE.toml")
    ] = None,
    try_preprocessing: Annotated[
        bool, flag("Score the usual kinds of preprocessing instead.", "--try-preprocessing")
    ] = False,
    overwrite: Overwrite = False,
) -> int:
    """Measure top-1 and top-5, mAP or mIoU on a data set."""
    from engine import reports
    from engine.checking import NO_BETTER_THAN_CHANCE, check_dataset
    from engine.examples import dataset_path
    from engine.reports import Evidence, advise, score_sentences
    from engine.runtime import sample_results
    from engine.vision import (
        Job,
        Source,
        check_mistakes_folder,
        originals,
        read_dataset,
        takes_pixels,
        truth_wanted,
    )

    if more and not report:  # `--report a.json a.html` names two reports.
        raise InputError(f"evaluate takes one data set, and {more[0]} is another.")
    saves = report or mistakes or save_thresholds
    if try_preprocessing and (saves or json or min_score is not None):
        raise InputError(
            "--try-preprocessing prints a table, and takes no --json, --report, --min-score, "
            "--mistakes or --save-thresholds."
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
    job = Job(model, [Source(item.path) for item in found.items], overwrite=overwrite)
    if mistakes:
        check_mistakes_folder(mistakes, job)
    if save_thresholds:
        _check_thresholds_file(save_thresholds, model, found, overwrite)
    with options.compile(model, pixels=takes_pixels(model)) as network, progress_bar() as progress:
        result = engine.evaluate(network, found, limit=limit, progress=progress)
        images = [Source(item.path) for item in found.sampled(_IMAGES_ON_PAGE).items]
        evidence = Evidence(scored=result.scored)
        if any(map(reports.is_page, files)):
            latency_ms = result.profile.latency_ms.median
            heat_maps = reports.explained_mistakes(network, result.scored, latency_ms, progress)
            samples = sample_results(network, images)
            evidence = replace(evidence, samples=samples, heat_maps=heat_maps)
    profile = replace(result.profile, target_ms=target)
    score = result.scored.score
    write = partial(reports.write_report, profile, overwrite=overwrite, evidence=evidence)
    writers: list[tuple[Path, Callable[[Path], str | None]]] = [(file, write) for file in files]
    if mistakes:
        writers.append((mistakes, partial(_save_mistakes, job, result.scored)))
    if save_thresholds:
        writers.append((save_thresholds, partial(_save_thresholds, model, score, overwrite)))
    status = save_all(writers)
    _say_notes(score)
    if json:
        print(json_format.dumps(result.as_dict()))
    else:
        _print_tables(score)
        _print_scope(score)
        conclusions = reports.error_sentences(score.analysis) if score.analysis else []
        conclusions += filter(None, [reports.thresholds_sentence(score)])
        print_lines(
            [profile.title, score_sentences(score)[0], *conclusions, advise(profile)[0].text]
        )
    for warning in score.warnings:
        hint = " `--try-preprocessing` may help." if NO_BETTER_THAN_CHANCE in warning else ""
        say(f"Warning: {warning}{hint}")
    failures = reports.score_failures(score, min_score)
    for sentence in failures:
        say(sentence)
    return status or int(profile.exceeds_target or bool(failures))


def _check_thresholds_file(path: Path, model: Model, found: "Dataset", overwrite: bool) -> None:
    from engine.formats import check_definition_file
    from engine.vision import Boxes, predicted_parts

    if found.task != "boxes" or not any(issubclass(p, Boxes) for p in predicted_parts(model)):
        raise InputError("--save-thresholds needs a detector, and a data set with boxes.")
    if model.then:
        raise InputError("--save-thresholds is for one detector. Add `--then none` to score it.")
    check_definition_file(model, path, overwrite)


def _save_thresholds(model: Model, score: "Score", overwrite: bool, path: Path) -> None:
    from engine.vision import with_best_thresholds

    assert score.analysis and score.best_threshold is not None
    selection = with_best_thresholds(model, score.best_threshold, score.analysis)
    engine.save_definition(replace(model, selection=selection), path, overwrite=overwrite)


def _save_mistakes(job: "Job", scored: "Scored", folder: Path) -> str:
    from engine.vision import save_mistakes

    with progress_bar() as progress:
        return save_mistakes(
            folder, job, scored.scorer, scored.mistakes, scored.right_paths, progress
        )


def _print_tables(score: "Score") -> None:
    from engine import reports

    print_table(reports.classes_table(score))
    analysis = score.analysis
    if not (analysis and analysis.mistake_count):
        return
    first_suspects = replace(analysis, suspects=analysis.suspects[:_SUSPECTS_PRINTED])
    print_table(reports.mistakes_table(analysis))
    if analysis.slices:
        print_table(reports.slices_table(analysis))
    if analysis.suspects:
        print_lines(["The likeliest label errors:"])
        print_table(reports.suspects_table(first_suspects))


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
