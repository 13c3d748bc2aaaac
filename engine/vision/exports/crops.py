"""Save the crop of each detection in a folder for its class, as a classifier's training needs."""

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from engine.errors import InputError
from engine.graph.ops import Array
from engine.overwriting import refuse
from engine.vision.exports.base import Export, Job
from engine.vision.exports.images import IMAGE_FILE, ImageFolder, image_suffix, write_images
from engine.vision.inputs.sources import Source
from engine.vision.parts import Boxes, Classes, Finding
from engine.vision.predictions import Prediction
from engine.vision.results import Result
from engine.vision.stages.crops import cut_out, findings_to_crop, region_of
from engine.vision.stages.part import NextStage

_FORBIDDEN = re.compile(r'[\\/:*?"<>|\x00-\x1f\x7f]')
_WINDOWS_DEVICE = re.compile(r"(?i)(con|prn|aux|nul|com\d|lpt\d)(\..*)?")
_MAX_NAME_BYTES = 200
_NUMBERS = re.compile(r"(.*?)(_\d{6,})?_\d+")
"""Splits a crop's name into its input's name, any frame's number, and its own number."""


def _add(folder: ImageFolder, result: Result, image: Array) -> None:
    """Add a result's crops, numbered as its detections are listed. A bad one is left out."""
    prediction = result.prediction
    assert prediction
    model = folder.job.model
    findings = result.findings(folder.job.selection)
    numbers = {finding.candidate: number for number, finding in enumerate(findings)}
    stem = _flat_stem(folder.job, result.source)
    for finding in findings_to_crop(findings, model):
        with suppress(InputError):
            pixels, _ = cut_out(image, region_of(prediction, finding, model.cropping))
            name = f"{stem}_{numbers[finding.candidate]}"
            place = Path(_folder_name(_final_label(prediction, finding)), name)
            folder.write(result.source, place, image_suffix(result.source), pixels)


def _final_label(prediction: Prediction, finding: Finding) -> str:
    """Return the class that a second stage gives the crop, or else the detection's own."""
    stage = prediction.part(NextStage)
    crop = stage.of(finding) if stage else None
    if crop and crop.answer and crop.result.prediction and crop.result.prediction.part(Classes):
        return crop.answer.label
    return finding.label


def _folder_name(label: str) -> str:
    """Return a label as the name of one visible folder, which every system allows."""
    name = _FORBIDDEN.sub("_", label).encode(errors="replace")[:_MAX_NAME_BYTES]
    text = name.decode(errors="ignore").strip(". ")
    return f"_{text}" if not text or _WINDOWS_DEVICE.fullmatch(text) else text


def _flat_stem(job: Job, source: Source) -> str:
    """Return an input's name with those of its subfolders, since a class folder has none."""
    path = job.relative_path(source)
    name = "_".join((*path.parent.parts, path.stem))
    return name.encode(errors="replace")[-_MAX_NAME_BYTES:].decode(errors="ignore")


def _check(folder: Path, job: Job, sources: Sequence[Source]) -> None:
    """Raise an error before the run if a crop might replace a protected file, in any class."""
    if job.overwrite:
        return
    stems = {_flat_stem(job, source) for source in sources}
    endangered = []
    for path in sorted(folder.glob("*/*_*.[jp][pn]g")):
        match = _NUMBERS.fullmatch(path.stem)
        if match and stems & {match[1], match[1] + (match[2] or "")}:
            endangered.append(path)
    refuse(IMAGE_FILE.objection(path) for path in endangered if path not in job.originals)


CROPS = Export(
    "Saving crops", None, partial(write_images, _add), (Boxes,), _check, live=True, add_images=_add
)
