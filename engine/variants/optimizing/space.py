"""The variants that a search can try, and how each one is made from the original."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, get_args

from engine.errors import Error, ModelError
from engine.formats.onnx import to_onnx
from engine.graph.ops import Size, show
from engine.model import Model, Precision
from engine.planning.planner import make_plans
from engine.profiling.changes import Change, can_quantise
from engine.progress import Progress
from engine.runtime.findings.instruction_checks import check_bf16
from engine.runtime.findings.stored import stored_findings
from engine.storage import replacing, store_json
from engine.variants.changing import apply_change, quantised
from engine.variants.optimizing.images import SearchImages
from engine.variants.quantising import Calibration, calibrate
from engine.variants.variant import LoadedVariant
from engine.vision.inputs.samples import takes_pixels

_MAX_NAME_LENGTH = 60


@dataclass(frozen=True)
class Point:
    """The coordinates of a variant in the search."""

    precision: Precision
    size: Size | None = None
    """The input's width and height. None is the original's."""
    float_set: int | None = None
    """For int8, the index in `Space.float_sets` of the layers that stay in float."""
    tile: Size | Literal["none"] | None = None
    """The width and height of its tiles. None is the original's."""

    def __str__(self) -> str:
        parts = [] if self.float_set is None else [f"int8-{self.float_set}"]
        parts.append(self.precision)
        if self.size:
            parts.append(show(self.size))
        if self.tile:
            parts.append("untiled" if self.tile == "none" else f"tiles-{show(self.tile)}")
        return "-".join(parts)

    @property
    def title(self) -> str:
        """The point in words, for a progress message."""
        arithmetic = self.precision if self.float_set is None else "int8"
        title = f"{arithmetic} at {show(self.size)}" if self.size else arithmetic
        if self.tile == "none":
            return f"{title} without tiles"
        return f"{title} with tiles of {show(self.tile)}" if self.tile else title


class Space:
    """Makes variants. It calibrates at most once, and keeps its int8 files in `folder`."""

    def __init__(self, original: LoadedVariant, images: SearchImages, folder: Path) -> None:
        self.original = original
        self.origin = Point(original.options.precision)
        self._images = images
        self._folder = folder
        self._calibration: Calibration | None = None
        self._float_sets: list[list[str]] = []
        with suppress(OSError, ValueError, TypeError):
            stored = json.loads((folder / "float-sets.json").read_bytes())
            self._float_sets = [[str(name) for name in names] for names in stored]

    @property
    def can_quantise(self) -> bool:
        return can_quantise(self.original.model) and not self.original.model.own_size

    def other_precisions(self) -> list[Precision]:
        """Return each precision that would compute in a way of its own on this device."""
        original = self.original
        if original.model.graph.custom:  # A custom kernel is written for one storage type.
            return []
        check_bf16(original.device)
        findings = [stored_findings(original.device)]
        unpinned = replace(original.model, pins={})
        targets = []
        precisions = []
        for precision in dict.fromkeys([self.origin.precision, *get_args(Precision)]):
            options = replace(original.options, precision=precision, split=None)
            with suppress(Error):  # The device may lack what a precision needs.
                (plan,) = make_plans(unpinned, [original.device], options, findings)
                if plan.target not in targets:
                    targets.append(plan.target)
                    precisions.append(precision)
        return [each for each in precisions if each != self.origin.precision]

    def float_sets(self, progress: Progress) -> list[list[str]]:
        """Return choices of the layers that stay in float, each longer than the one before.

        The second is the quantiser's default, and the first is empty. They may be the same.
        """
        if not self._float_sets:
            self._float_sets = [[], *map(list, self._calibrated(progress).float_sets())]
            store_json(self._folder / "float-sets.json", self._float_sets)
        return self._float_sets

    def load(self, point: Point, progress: Progress) -> LoadedVariant:
        """Make the variant at a point. A size that the model cannot take raises `ModelError`."""
        original = self.original
        change = Change(point.title, precision=point.precision, input_size=point.size)
        # The original's pins name kernels for its own size and precision.
        variant = replace(apply_change(original.variant, change), pins={}, is_tuned=False)
        in_float = original.derive(variant.with_settings(tile=point.tile), progress)
        if point.float_set is None:
            return in_float
        float_layers = self.float_sets(progress)[point.float_set]
        int8 = self._calibrated(progress).apply(in_float.model, float_layers)
        file = self._folder / str(point) / f"{_file_name(original.model)}-int8.onnx"
        with replacing(file, make_folder=True) as draft:
            draft.write_bytes(to_onnx(int8).SerializeToString())
        variant = replace(in_float.variant, selection=original.model.selection)
        return in_float.derive(quantised(variant, file), progress)

    def _calibrated(self, progress: Progress) -> Calibration:
        if not self._calibration:
            model = replace(self.original.model, pins={})
            inputs = self._images.calibration
            self._calibration = calibrate(model, self.original.device, inputs, progress=progress)
        return self._calibration


def pins_for_every_command(loaded: LoadedVariant, pins: dict[str, str]) -> dict[str, str] | None:
    """Return the tuned pins that are valid both for an input of bytes and for one of floats.

    Some commands compile a model one way and some the other, which changes its first steps. None
    means that the pins cannot be made to hold for both.
    """
    if not takes_pixels(loaded.model):
        return pins
    findings = [stored_findings(loaded.device)]

    def step_names(labels: dict[str, str], pixels: bool) -> set[str]:
        options = replace(loaded.options, pixels=pixels)
        (plan,) = make_plans(replace(loaded.model, pins=labels), [loaded.device], options, findings)
        return {step.name for step in plan.steps}

    in_one_only = step_names({}, True) ^ step_names({}, False)
    shared = {name: label for name, label in pins.items() if name not in in_one_only}
    try:
        in_both = step_names(shared, True) & step_names(shared, False)
    except ModelError:
        return None
    return shared if shared.keys() <= in_both else None


def _file_name(model: Model) -> str:
    return re.sub(r"[^\w.-]", "_", model.name)[:_MAX_NAME_LENGTH].lstrip(".") or "model"
