"""Read the user's data, and divide it into images for calibration, the search and confirmation."""

import os
import random
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from engine.checking.scoring import Scoring, check_dataset
from engine.errors import InputError
from engine.examples import dataset_path
from engine.model import Model
from engine.progress import Progress
from engine.vision.datasets.dataset import Dataset
from engine.vision.datasets.finding import NoLabels, read_dataset
from engine.vision.heads import predicted_parts
from engine.vision.inputs.sources import IMAGE_SUFFIXES, VIDEO_SUFFIXES, Source, find_sources
from engine.vision.inputs.video import Video
from engine.vision.metrics.choosing import NEEDS, truth_wanted
from engine.wording import counted

Inputs = str | os.PathLike[str] | Iterable[str | os.PathLike[str] | Source]
"""One input or several, named as for `layerscope run`."""

MIN_SCORED = 30
"""Images are set aside only while this many remain for the search. Fewer tell very little."""
MAX_SEARCHED = 512
MAX_CONFIRMING = 512
MIN_CALIBRATING = 10
MAX_CALIBRATING = 64
_CALIBRATING_FRACTION = 1 / 6
_CONFIRMING_FRACTION = 1 / 3
_MAX_FRAMES = 150
"""A video gives at most this many frames, spread evenly, since neighbouring frames are alike."""


@dataclass(frozen=True, eq=False)
class SearchImages:
    """The images of one search. The same data is always divided in the same way."""

    name: str
    dataset: Dataset | None
    """The labels, or None if the original model's answers must stand in for them."""
    search: tuple[Source, ...]
    """The images on which every variant is scored."""
    confirmation: tuple[Source, ...]
    """The images on which only finalists are scored. There are none if the data is too small."""
    calibration: tuple[Source, ...]
    files: tuple[Path, ...]
    """Every file that was named, none of which may be written over."""
    notes: tuple[str, ...] = ()

    @property
    def calibrates_on_scored(self) -> bool:
        scored = {*self.search, *self.confirmation}
        return any(source in scored for source in self.calibration)

    def limited(self, count: int) -> "SearchImages":
        """Return the same division with at most `count` images for searching and for confirming."""
        return replace(self, search=self.search[:count], confirmation=self.confirmation[:count])


def read_images(
    model: Model,
    data: Inputs | Dataset,
    calibration: Inputs,
    progress: Progress,
    *,
    annotations: Path | str | None = None,
    subset: str | None = None,
) -> SearchImages:
    """Read a data set, or else images and videos without labels, and divide them."""
    notes: list[str] = []
    dataset = data if isinstance(data, Dataset) else None
    if isinstance(data, str | os.PathLike):
        data = dataset_path(data, progress)
        dataset = _read_labels(model, data, annotations, subset, progress, notes)
    if dataset:
        dataset = dataset.preferring(truth_wanted(model))
        name = dataset.name
        scored = [Source(item.path) for item in Scoring(model, dataset).items]
    else:
        assert not isinstance(data, Dataset)
        scored = _single_images(data, progress)
        name = scored[0].root.name
    given = _single_images(calibration, progress) if calibration else []
    files = {source.path for source in (*scored, *given)} | set(dataset.files if dataset else ())
    search, confirmation, calibrating = _divided(scored, given)
    return SearchImages(
        name, dataset, search, confirmation, calibrating, tuple(files), tuple(notes)
    )


def _read_labels(
    model: Model,
    path: Path,
    annotations: Path | str | None,
    subset: str | None,
    progress: Progress,
    notes: list[str],
) -> Dataset | None:
    """Return the data set at `path`, or None if it has no labels for this model.

    Labels that are damaged raise an error, and are never taken for absent ones.
    """
    is_asked_for = bool(annotations or subset)
    scorable = tuple(part for parts in NEEDS.values() for part in parts)
    can_be_scored = any(issubclass(part, scorable) for part in predicted_parts(model))
    is_input = path.suffix.lower() in IMAGE_SUFFIXES | VIDEO_SUFFIXES
    if not is_asked_for and (is_input or not can_be_scored):
        return None
    try:
        dataset = read_dataset(
            path, annotations, progress, subset=subset, wanted=truth_wanted(model)
        )
    except NoLabels:
        if is_asked_for:
            raise
        return None
    try:
        check_dataset(model, dataset)
    except InputError as error:
        if is_asked_for or dataset.scope.layout != "class folders":
            raise
        notes.append(f"The folders' names are not used as labels. {error}")
        return None
    return dataset


def _single_images(inputs: Inputs, progress: Progress) -> list[Source]:
    """Return a source for each image, and for evenly spread frames of each video."""
    given = [inputs] if isinstance(inputs, str | os.PathLike) else list(inputs)
    sources = [each for each in given if isinstance(each, Source)]
    names = [os.fspath(each) for each in given if not isinstance(each, Source)]
    if names:
        sources += find_sources(names, progress)
    images = []
    for source in sources:
        if source.kind not in ("picture", "video"):
            raise InputError(f"Optimizing needs images or videos, and {source.file} is neither.")
        if not os.path.exists(source.path):
            raise InputError(f"{source.path} does not exist.")
        source = replace(source, path=source.path.absolute())
        images += _frames(source) if source.kind == "video" else [source]
    if not images:
        raise InputError("Optimizing needs images like those that the model will see.")
    return list(dict.fromkeys(images))


def _frames(source: Source) -> list[Source]:
    length = 1
    with suppress(InputError), Video(source.path) as video:  # Its run reports a bad file.
        length = video.frame_count or 1
    count = min(length, _MAX_FRAMES)
    return [replace(source, number=index * length // count) for index in range(count)]


def _divided(
    images: Sequence[Source], calibration: Sequence[Source]
) -> tuple[tuple[Source, ...], tuple[Source, ...], tuple[Source, ...]]:
    """Return the images for the search, for confirmation and for calibration."""
    remaining = list(images)
    random.Random(0).shuffle(remaining)
    if calibration:
        calibrating = set(calibration)
        apart = [image for image in remaining if image not in calibrating]
        if len(apart) >= MIN_SCORED:
            remaining = apart
    elif len(remaining) >= MIN_SCORED + MIN_CALIBRATING:
        count = int(len(remaining) * _CALIBRATING_FRACTION)
        count = min(max(count, MIN_CALIBRATING), MAX_CALIBRATING)
        calibration = remaining[:count]
        remaining = remaining[count:]
    else:
        calibration = images

    confirmation: list[Source] = []
    if len(remaining) >= 2 * MIN_SCORED:
        count = min(max(int(len(remaining) * _CONFIRMING_FRACTION), MIN_SCORED), MAX_CONFIRMING)
        confirmation = remaining[:count]
        remaining = remaining[count:]
    if len(remaining) == len(images):
        remaining = list(images)  # In this order, the scores can be paired with `evaluate`'s.
    return tuple(remaining[:MAX_SEARCHED]), tuple(confirmation), tuple(calibration)


def describe(images: SearchImages) -> str:
    """Return a sentence on how the images were used."""
    text = f"Variants were scored on {counted(len(images.search), 'image')} of {images.name}"
    if images.confirmation:
        return f"{text}, and {len(images.confirmation):,} others were set aside for the finalists."
    return f"{text}."
