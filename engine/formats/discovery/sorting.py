"""Sort dropped or typed paths by what they are for."""

import os
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from engine.errors import ModelError
from engine.examples import EXAMPLES, as_path
from engine.formats import labels
from engine.formats.bundles import bundle_of
from engine.formats.discovery import beside
from engine.formats.huggingface.fetching import is_hub_name
from engine.formats.identify import reading, require_genuine
from engine.formats.problems import collecting
from engine.formats.registry import (
    DEFINITION,
    WEIGHTS,
    format_for_weights,
    format_of,
    owner_of_side_file,
)
from engine.vision.datasets.finding import is_annotation
from engine.vision.datasets.naming import role_of, subset_of_path
from engine.vision.inputs.sources import IMAGE_SUFFIXES, VIDEO_SUFFIXES, is_input_list, kind_of
from engine.vision.inputs.tensors import holds_inputs

_REPORT_PROBE_BYTES = 2**22
"""A JSON file is taken for a report if it has the key "latency_ms" within this many bytes."""


@dataclass(frozen=True)
class Sorted:
    """Paths in groups by their purpose."""

    models: tuple[Path, ...] = ()
    """A built-in example appears as its name."""
    weights: tuple[Path, ...] = ()
    labels: tuple[Path, ...] = ()
    inputs: tuple[Path, ...] = ()
    """These are images, videos, tensors, lists of files and folders."""
    reports: tuple[Path, ...] = ()
    annotations: tuple[Path, ...] = ()
    problems: tuple[str, ...] = ()
    """A sentence for each path that is none of these."""


def sort_paths(paths: Iterable[Path | str]) -> Sorted:
    """Sort paths quickly. Images are not opened, and of other files only the start is read."""
    groups: dict[str, list[Path]] = defaultdict(list)
    problems: list[str] = []
    for path in dict.fromkeys(map(as_path, paths)):
        with collecting(problems):
            for group, member in _sort(path):
                groups[group].append(member)
    # A definition comes first: dropped with its network, it is what the user means to open.
    groups["models"].sort(key=lambda path: format_of(path) is not DEFINITION)
    groups["annotations"].sort(key=_annotation_order)
    members = {group: tuple(dict.fromkeys(found)) for group, found in groups.items()}
    return Sorted(**members, problems=tuple(problems))


def _annotation_order(path: Path) -> tuple[bool, bool, bool]:
    """Sort a data.yaml first, then validation's annotations, and training's last."""
    role = role_of(path.stem) or role_of(subset_of_path(path.parent))
    return path.suffix.lower() not in (".yaml", ".yml"), role != "validation", role == "training"


def _sort(path: Path) -> list[tuple[str, Path]]:
    """Return the fields of `Sorted` that a path adds to, each with the path to add.

    A folder may give both its models and itself as an input.
    """
    suffix = path.suffix.lower()
    if str(path) in EXAMPLES or is_hub_name(path):
        return [("models", path)]
    if bundle_of(path):
        return [("models", path)]
    if (kind_of(path) and os.path.exists(path)) or (suffix == ".npz" and holds_inputs(path)):
        return [("inputs", path)]
    if is_annotation(path):
        return [("annotations", path)]
    require_genuine(path)
    if path.is_dir():
        models = [("models", model) for model in beside.models_in(path)]
        if not models and (path / "config.json").is_file() and beside.neighbours(path, WEIGHTS):
            return [("models", path)]  # Opening it says how to export it.
        if models and not beside.neighbours(path, [*IMAGE_SUFFIXES, *VIDEO_SUFFIXES]):
            return models
        return [*models, ("inputs", path)]
    if format_of(path):
        return [("models", path)]
    owner = owner_of_side_file(path)
    if owner:
        return [("models", owner)]
    if format_for_weights(path):
        return [("weights", path)]
    if suffix == ".txt" and is_input_list(path):
        return [("inputs", path)]
    if suffix == ".json" and _is_report(path):
        return [("reports", path)]
    if suffix in labels.LABELS:
        return [("labels", path)]
    raise ModelError(
        f"{path.name} is not a model, weights, labels, an image, a video, annotations or a report."
    )


def _is_report(path: Path) -> bool:
    with reading(path), path.open("rb") as file:
        return b'"latency_ms"' in file.read(_REPORT_PROBE_BYTES)
