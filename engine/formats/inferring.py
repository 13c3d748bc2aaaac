"""Fill in the head and the preprocessing that an exported network's file does not state."""

from dataclasses import replace
from pathlib import Path

from engine.formats.discovery import beside
from engine.formats.huggingface.configuration import hub_config, with_hub_settings
from engine.formats.labels.assigning import Labels, with_labels
from engine.formats.problems import collecting
from engine.formats.settings import Settings, with_head
from engine.model import Model
from engine.origins import USER, Origin
from engine.output_settings import HeadKind
from engine.vision.heads import fitting_heads, misfits
from engine.vision.heads.conventions import with_usual_preprocessing
from engine.vision.heads.guessing import guess_head
from engine.vision.preprocessing.evidence import graph_clues
from engine.vision.preprocessing.presets import with_clue


def with_inferred_settings(model: Model, path: Path, settings: Settings) -> Model:
    """Return the model with the settings that follow from its graph and the files beside it.

    `settings` are the user's. They are not applied here, but their labels count as evidence.
    """
    if "layerscope" in model.metadata:  # Our own export states every setting.
        return model
    for clue in graph_clues(model):
        if not model.states("normalisation"):
            model = with_clue(model, clue)
    if model.states("head"):
        return model if "resize" in model.origins else with_usual_preprocessing(model)
    model = with_usual_preprocessing(with_hub_settings(model, path))
    return model if settings.get("head") else _with_likely_head(model, path, settings.get("labels"))


def _with_likely_head(model: Model, path: Path, labels: Labels | None) -> Model:
    """Return the model with the head that the evidence supports, or else with a note on that."""
    guess = guess_head(_with_known_labels(model, path, labels))
    if guess.kind == "raw":
        if guess.blocking:
            return replace(model, undecided=guess.reason)
        return replace(model, head_hint=guess.reason)
    head = replace(model.head, keypoints=guess.keypoints, family=guess.family)
    guessed = with_head(replace(model, head=head), guess.kind, Origin("evidence", guess.reason))
    return model if labels is None and misfits(guessed) else guessed


def _with_known_labels(model: Model, path: Path, labels: Labels | None) -> Model:
    """Return the model with the user's labels, or with those beside it that fit it."""
    with collecting([]):  # Bad labels are reported when they are applied.
        if labels is not None:
            if "text" in fitting_heads(model):  # A dictionary is not read as a list of labels.
                as_text = with_labels(_as(model, "text"), labels, USER)
                if not misfits(as_text):
                    return _as(as_text, model.head.kind)
            return with_labels(model, labels, USER)
        for kind in "classify", "text":
            if not model.head.labels and kind in fitting_heads(model):
                found = beside.find_labels(_as(model, kind), filter(None, [path, hub_config(path)]))
                if found.files.labels:
                    return replace(model, head=replace(model.head, labels=found.head.labels))
    return model


def _as(model: Model, kind: HeadKind) -> Model:
    return replace(model, head=replace(model.head, kind=kind))
