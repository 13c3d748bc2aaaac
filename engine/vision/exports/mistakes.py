"""Draw a model's mistakes: each as a thumbnail, or whole images with all of theirs."""

import math
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from engine.colours import ORANGE, VERMILION, rgb
from engine.graph.ops import Array
from engine.overwriting import check_folder
from engine.progress import Progress, silent
from engine.vision.display.figures import Figure, Legend, Outline, rectangle
from engine.vision.exports.base import Job, with_progress
from engine.vision.exports.drawing import annotate
from engine.vision.exports.images import ImageFolder
from engine.vision.inputs.images import read_image, read_thumbnail
from engine.vision.metrics.errors.mistakes import Mistake
from engine.vision.metrics.score import Scorer
from engine.wording import counted

_ENDING = ".mistakes.jpg"
_CROP_FACTOR = 1.5
"""A thumbnail shows a square this many times as wide as its mistake's boxes."""
_SMALLEST_CROP = 48
_SMALLEST_WITH_TEXT = 320
_DASH_PERIOD = 16
"""A true box is dashed in a thumbnail, so that it differs from a prediction in more than colour."""


def mistake_figures(mistake: Mistake, scorer: Scorer) -> list[Figure]:
    """Draw one mistake with its label. One that has no box is drawn with its image's others."""
    figures = scorer.marked(mistake.image)
    if mistake.figure is None:
        return figures
    own = [each for each in figures if getattr(each, "finding", None) == mistake.figure]
    if mistake.true_box and mistake.predicted_box:
        caption = f"label: {mistake.truth}"
        own.append(Outline(rectangle(mistake.true_box), rgb(ORANGE), caption, mistake.figure + 1))
    return own


def mistake_thumbnail(mistake: Mistake, scorer: Scorer | None, size: int) -> Array:
    """Return an RGB image of at most `size` pixels each way. One with boxes is cropped to them."""
    boxes = {ORANGE: mistake.true_box, VERMILION: mistake.predicted_box}
    drawn = {colour: np.array(box) for colour, box in boxes.items() if box}
    if not (drawn and mistake.image_size):
        figures = scorer.marked(mistake.image) if scorer else []
        shapes = [figure for figure in figures if not isinstance(figure, Legend)]
        if not shapes:
            return read_thumbnail(mistake.path, size)
        image = annotate(read_image(mistake.path), shapes)
        image.thumbnail((size, size))
        return np.asarray(image)

    image_size = np.array(mistake.image_size)
    corners = np.reshape(list(drawn.values()), (-1, 2))
    centre = (corners.min(axis=0) + corners.max(axis=0)) / 2
    width = max(_CROP_FACTOR * np.ptp(corners, axis=0).max(), _SMALLEST_CROP)
    extent = np.minimum(width, image_size)
    start = (centre - extent / 2).clip(0, image_size - extent)
    zoom = size / extent.max()
    whole = Image.fromarray(read_thumbnail(mistake.path, math.ceil(zoom * image_size.max())))
    area = np.append(start, start + extent) * np.tile(whole.size / image_size, 2)
    left, top, right, bottom = area.clip(0, np.tile(whole.size, 2)).tolist()
    columns, rows = np.rint(extent * zoom).clip(1).astype(int).tolist()
    image = whole.resize((columns, rows), Image.Resampling.BILINEAR, (left, top, right, bottom))
    painter = ImageDraw.Draw(image)
    for colour, box in reversed(drawn.items()):
        corners = np.array(rectangle((box - np.tile(start, 2)) * zoom))
        lines = list(_edges(corners, is_dashed=colour == ORANGE))
        for fill, thickness in ("black", 5), (colour, 3):
            for line in lines:
                painter.line(line, fill, thickness)
    return np.asarray(image)


def _edges(corners: Array, is_dashed: bool) -> Iterator[list[float]]:
    """Yield both ends of each line of a closed outline."""
    for start, end in zip(corners, np.roll(corners, -1, axis=0), strict=True):
        dashes = max(round(np.hypot(*(end - start)) / _DASH_PERIOD), 1) if is_dashed else 1
        yield from np.linspace(start, end, 2 * dashes).reshape(-1, 4).tolist()


def check_mistakes_folder(folder: Path, job: Job) -> None:
    """Refuse before an evaluation a folder that its mistakes could not be saved in."""
    check_folder(folder, folder)
    ImageFolder(folder, job).check(job.sources, lambda source: _ENDING)


def save_mistakes(
    folder: Path,
    job: Job,
    scorer: Scorer,
    mistakes: Sequence[Mistake],
    right: Collection[Path],
    progress: Progress = silent,
) -> str:
    """Save each image that has one of these mistakes, and return a sentence that says so.

    What an earlier evaluation saved there for the `right` images is removed, unless it has been
    changed. So the folder never shows a mistake that has been corrected.
    """
    check_mistakes_folder(folder, job)
    wrong = {mistake.path: mistake.image for mistake in mistakes}
    white_level = job.model.preprocessing.white_level
    with closing(ImageFolder(folder, job)) as images:
        for source in with_progress(job.sources, folder, progress):
            if source.path in wrong:
                pixels = read_image(source.path, white_level)
                marked = _drawn(pixels, scorer.marked(wrong[source.path]))
                images.write_mirrored(source, _ENDING, marked)
            elif source.path in right:
                images.remove_mirrored(source, _ENDING)
        images.save()
    folder.mkdir(parents=True, exist_ok=True)
    return f"Saved {counted(len(wrong), 'image')} with mistakes in {folder}"


def _drawn(pixels: Array, figures: Sequence[Figure]) -> Image.Image:
    """Annotate an image. A tiny one with only text on it is enlarged, so that the text has room."""
    zoom = _SMALLEST_WITH_TEXT // max(pixels.shape[:2])
    if zoom > 1 and all(isinstance(figure, Legend) for figure in figures):
        pixels = pixels.repeat(zoom, axis=0).repeat(zoom, axis=1)
    return annotate(pixels, figures)
