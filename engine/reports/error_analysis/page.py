"""Gather what the error analysis of an HTML report shows, with its thumbnails and heat maps."""

import base64
import io
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from PIL import Image

from engine.checking.heat_maps import heat_map
from engine.checking.occlusion import PASSES
from engine.checking.scoring import Scored
from engine.errors import InputError
from engine.progress import Progress, silent
from engine.reports.error_analysis.conclusions import (
    error_sentences,
    mistakes_table,
    slices_table,
    suspects_table,
)
from engine.runtime.network import Network
from engine.vision.exports.drawing import annotate
from engine.vision.exports.mistakes import mistake_thumbnail
from engine.vision.inputs.images import read_image
from engine.vision.inputs.sources import Source
from engine.vision.metrics.errors.analysis import Analysis
from engine.vision.metrics.errors.mistakes import Mistake

_TILES_PER_KIND = 24
_TILE_PX = 160
_IMAGE_PX = 900
_JPEG_QUALITY = 85
_MAX_HEAT_MAPS = 2
_HEAT_MAPS_MS = 10_000
"""A report has only as many heat maps as take about this long."""
_SUSPECT = "likely label error"

CaptionedImage = tuple[str, str]
"""A caption, and a JPEG file in base 64."""


class _Tile(NamedTuple):
    mistake: Mistake
    jpeg: str
    filters: str
    """The CSS classes by which the page's two lists select it."""


def jpeg_text(image: Image.Image) -> str:
    """Return an image as a JPEG file in base 64. A large one is shrunk in place."""
    image.thumbnail((_IMAGE_PX, _IMAGE_PX))
    jpeg = io.BytesIO()
    image.save(jpeg, "JPEG", quality=_JPEG_QUALITY)
    return base64.b64encode(jpeg.getvalue()).decode()


def explained_mistakes(
    network: Network, scored: Scored, latency_ms: float, progress: Progress = silent
) -> list[CaptionedImage]:
    """Return the heat maps of the most confident mistakes."""
    count = min(int(_HEAT_MAPS_MS / (PASSES * latency_ms)), _MAX_HEAT_MAPS)
    answers = (each for each in scored.mistakes if each.predicted and each.finding)
    explained = []
    for mistake in sorted(answers, key=lambda each: each.is_suspect)[:count]:
        assert mistake.finding
        with suppress(InputError):  # The file may have gone since it was scored.
            image = read_image(mistake.path, network.model.preprocessing.white_level)
            found = heat_map(network, Source(mistake.path), image, mistake.finding, progress)
            caption = f"{mistake.path.name}, {mistake.kind}. {found.caption} (brighter is more)."
            explained.append((caption, jpeg_text(annotate(image, found.figures()))))
    return explained


def errors_section(
    analysis: Analysis, scored: Scored | None, heat_maps: Sequence[CaptionedImage]
) -> dict[str, object]:
    """Return the values for errors.html.jinja. Without `scored`, there are no thumbnails."""
    shown = list(_worst_of_each_kind(scored.mistakes)) if scored else []
    kinds = list(dict.fromkeys(kind for each in shown for kind in _kinds_of(each)))
    classes = sorted({name for each in shown for name in (each.truth, each.predicted) if name})
    tiles = []
    for mistake in shown:
        filters = [f"k{kinds.index(kind)}" for kind in _kinds_of(mistake)]
        filters += [f"c{classes.index(n)}" for n in (mistake.truth, mistake.predicted) if n]
        with suppress(InputError):
            pixels = mistake_thumbnail(mistake, scored.scorer if scored else None, _TILE_PX)
            tiles.append(_Tile(mistake, jpeg_text(Image.fromarray(pixels)), " ".join(filters)))
    note = f"The worst {len(tiles):,} of {analysis.mistake_count:,}."
    if any(each.true_box or each.predicted_box for each in shown):
        note += " A label is dashed, and a prediction solid."
    return {
        "sentences": error_sentences(analysis),
        "kinds": mistakes_table(analysis),
        "slices": slices_table(analysis),
        "suspects": suspects_table(analysis),
        "tiles": tiles,
        "tile_kinds": kinds,
        "tile_classes": classes,
        "tiles_note": note,
        "heat_maps": heat_maps,
    }


def _worst_of_each_kind(mistakes: Sequence[Mistake]) -> Iterator[Mistake]:
    taken: Counter[str] = Counter()
    for mistake in mistakes:
        taken[mistake.kind] += 1
        if taken[mistake.kind] <= _TILES_PER_KIND:
            yield mistake


def _kinds_of(mistake: Mistake) -> list[str]:
    return [mistake.kind, _SUSPECT] if mistake.is_suspect else [mistake.kind]
