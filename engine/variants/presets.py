"""Find the preprocessing that a model was trained on, by scoring the usual ones."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from engine.checking.scoring import score_network
from engine.errors import InputError, ModelError
from engine.figures import KeyFigure
from engine.formats.settings import adjust
from engine.input_settings import Preprocessing
from engine.model import Model
from engine.progress import Progress, silent
from engine.runtime.network import Network
from engine.tables import Cell, Column, Table
from engine.vision.datasets.dataset import Dataset
from engine.vision.metrics.score import METRICS, Score
from engine.vision.preprocessing.presets import PRESETS
from engine.wording import counted

MOST_IMAGES = 100
_USUAL_CROP = 0.875
"""The fraction of an image that ImageNet's classifiers see: 224 of 256 pixels."""
_PRESET_TITLES = {
    "imagenet": "ImageNet's mean and std",
    "clip": "CLIP's mean and std",
    "0-1": "0 to 1",
    "signed": "-1 to 1",
    "0-255": "0 to 255",
    "caffe": "Caffe's mean",
    "caffe-scaled": "Caffe's mean, scaled",
}


@dataclass(frozen=True)
class Candidate:
    """One preprocessing, and its score."""

    settings: dict[str, Any]
    """The settings under `engine.load`'s names. They are empty for the model as it is."""
    score: Score

    @property
    def flags(self) -> str:
        """The command line's flags for these settings."""
        return " ".join(f"--{key} {value}" for key, value in self.settings.items()) or "as it is"

    @property
    def title(self) -> str:
        """These settings in words."""
        words = []
        for key, value in self.settings.items():
            names = {"preset": _PRESET_TITLES.get(value), "channels": str(value).upper()}
            words.append(names.get(key) or (str(value) if key == "resize" else f"{value:.1%} kept"))
        return ", ".join(words) or "as it is"


def try_presets(
    network: Network, dataset: Dataset, progress: Progress = silent, limit: int | None = None
) -> list[Candidate]:
    """Score every preset, then the best one with each way to resize. Return the best first.

    The network must take floats, since one that takes bytes has its preprocessing built in.
    """
    model = network.model
    sample = dataset.sampled(limit or MOST_IMAGES)
    tried: dict[Preprocessing, Candidate] = {}

    def attempt(settings: dict[str, Any]) -> None:
        adjusted = adjust(model, **settings)
        if adjusted.preprocessing not in tried:
            message = f"Trying preprocessing {len(tried) + 1}"
            scored = score_network(network.view(adjusted), sample, message, progress)
            tried[adjusted.preprocessing] = Candidate(settings, scored.score)

    attempt({})
    for stage in _presets, _resizes:
        best = max(tried.values(), key=lambda each: each.score.value).settings
        for settings in stage(model, best):
            # A preset may not fit, as three means do not fit a grey input, or may overflow.
            with suppress(ModelError, InputError):
                attempt(settings)
    return sorted(tried.values(), key=lambda each: -each.score.value)


def _presets(model: Model, best: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Yield each preset, in both channel orders if it does not state one."""
    in_colour = model.preprocessing.channels != "gray"
    for name, preset in PRESETS.items():
        if "channels" not in preset:
            orders = [{"channels": "rgb"}, {"channels": "bgr"}] if in_colour else [{}]
            for order in orders:
                yield {"preset": name, **order}
        elif in_colour:
            yield {"preset": name}


def _resizes(model: Model, best: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Yield the best settings so far with each resize mode that suits the head."""
    yield best | {"resize": "stretch"}
    if model.head.kind == "classify":
        yield best | {"resize": "crop", "crop": _USUAL_CROP}
    else:
        yield best | {"resize": "letterbox"}


def presets_table(candidates: list[Candidate], as_flags: bool = True) -> Table:
    """Return a row for each candidate, with its gain over the model as it is."""
    own = next(each.score for each in candidates if not each.settings)
    columns = (
        Column("Preprocessing"),
        Column(METRICS.get(own.metric, own.metric), ".3f"),
        Column("Gain", "+.3f", "Over the model as it is"),
        Column("±", ".3f", "Half the 95% interval of the gain"),
    )
    rows: list[tuple[Cell, ...]] = []
    for each in candidates:
        gain = each.score.value - own.value, each.score.margin(own)
        name = each.flags if as_flags else each.title
        rows.append((name, each.score.value, *(gain if each.settings else (None, None))))
    return Table(columns, rows)


def presets_figure(candidates: list[Candidate]) -> KeyFigure:
    """Return the score as it is and with the best candidate. It is good if the gain is clear."""
    best = candidates[0].score
    own = next(each.score for each in candidates if not each.settings)
    caption = METRICS.get(own.metric, own.metric)
    if best.value <= own.value:
        return KeyFigure(f"{own.value:.3f}", caption)
    margin = best.margin(own)
    is_clear = margin is not None and best.value - own.value > margin
    return KeyFigure(f"{best.value:.3f}", caption, f"{own.value:.3f}", "good" if is_clear else "")


def presets_verdict(candidates: list[Candidate], as_flags: bool = True) -> str:
    """Say whether the best candidate is clearly better than the model as it is."""
    best = candidates[0]
    own = next(each.score for each in candidates if not each.settings)
    gain = best.score.value - own.value
    images = f"on {counted(own.images, 'image')}"
    if gain <= 0:
        return f"None of the usual ones beats the present preprocessing {images}."
    name = best.flags if as_flags else best.title
    verdict = f"The best {images} is {name}: {best.score.value:.3f} against {own.value:.3f}"
    margin = best.score.margin(own)
    if margin is None or gain <= margin:
        verdict += ", which is within the noise"
    return f"{verdict}."
