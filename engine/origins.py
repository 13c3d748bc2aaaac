"""Record where each setting of a model comes from, and make the notes that tell the user."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from engine.wording import listed

Setting = Literal["head", "anchors", "labels", "input_size", "resize", "channels", "normalisation"]
SETTING_OF_KEY: dict[str, Setting] = {
    "head": "head",
    "labels": "labels",
    "resize": "resize",
    "crop": "resize",
    "channels": "channels",
    "scale": "normalisation",
    "mean": "normalisation",
    "std": "normalisation",
}
"""The setting to which each key of a definition belongs. The other keys have no origin."""


@dataclass(frozen=True)
class Origin:
    """The source of a setting's value.

    `file` is a statement in the model's files, `evidence` is a conclusion from its graph, weights
    or framework, and `default` means that nothing supports the value.
    """

    source: Literal["user", "file", "evidence", "default"]
    basis: str = ""
    """The reason for the value, as a noun phrase such as "the range of its input quantiser"."""


USER = Origin("user")
FILE = Origin("file")
DEFAULT = Origin("default")
Origins = Mapping[Setting, Origin]


@dataclass(frozen=True)
class Clue:
    """Values for some fields of `Preprocessing` that hold whichever head the model is given."""

    values: Mapping[str, Any]
    origin: Origin


@dataclass(frozen=True)
class Note:
    """A sentence about a model that the user must be shown."""

    text: str
    is_warning: bool = False
    """Whether the answers may be wrong because of it. Other notes only explain."""


def origins_of(keys: Mapping[str, Any], origin: Origin) -> dict[Setting, Origin]:
    """Return `origin` for every setting to which one of the keys belongs."""
    return {SETTING_OF_KEY[key]: origin for key in keys if key in SETTING_OF_KEY}


def input_size_notes(
    origins: Origins, input_shape: str, image_size: tuple[int, int] | None
) -> list[Note]:
    """Return a note on how the input size was chosen, if the model's file leaves it open."""
    origin = origins.get("input_size")
    if origin and origin.source == "default":
        text = f"The file leaves the input size open, so {input_shape} is assumed."
        if image_size:
            text += " Set the input size to change it."
        return [Note(text, is_warning=True)]
    if origin and image_size:
        width, height = image_size
        return [Note(f"The file leaves the input size open. {width}x{height} is {origin.basis}.")]
    return []


def head_notes(origins: Origins) -> list[Note]:
    """Return a warning if the head's anchors are only assumed, and one if its labels are."""
    notes = []
    anchors = origins.get("anchors")
    if anchors and anchors.source == "default":
        text = (
            f"The file does not hold its anchors, so those of {anchors.basis} are assumed. If it "
            "was trained with others, its boxes have wrong sizes. Give them in a definition's "
            "[output.anchors], or name another family."
        )
        notes.append(Note(text, is_warning=True))
    labels = origins.get("labels")
    if labels and labels.source == "default":
        text = (
            f"The labels are assumed to be {labels.basis}. If the model was trained on other "
            "classes, give their labels, or none."
        )
        notes.append(Note(text, is_warning=True))
    return notes


def preprocessing_notes(origins: Origins, values: Mapping[Setting, str]) -> list[Note]:
    """Return a note for each origin of the preprocessing. `values` describes each setting."""
    by_origin: dict[Origin, list[Setting]] = {}
    for setting in values:
        if setting in origins:
            by_origin.setdefault(origins[setting], []).append(setting)

    notes = []
    for origin, settings in by_origin.items():
        described = ", ".join(values[setting] for setting in settings)
        if origin.source == "default":
            notes.append(_assumption(settings, described))
        elif origin.basis:
            verb = "is from" if origin.source == "file" else "follows from"
            notes.append(Note(f"The preprocessing ({described}) {verb} {origin.basis}."))
    return notes


def _assumption(settings: list[Setting], described: str) -> Note:
    # Another resize mode moves a score a little, whereas wrong pixel values can ruin it.
    if settings == ["resize"]:
        return Note(f"The file does not state a resize mode, so a usual one is used: {described}.")
    names = {"resize": "resize mode", "channels": "channel order"}
    unknown = listed([names.get(setting, setting) for setting in settings], "or")
    return Note(
        f"Nothing shows the model's {unknown}, so a default is assumed: {described}. A wrong one "
        "costs accuracy. Set what it was trained with, or try the usual kinds on labelled images.",
        is_warning=True,
    )
