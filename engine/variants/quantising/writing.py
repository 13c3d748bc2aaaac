"""Quantise a float model on the user's images, and write it as ONNX in the QDQ form."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from engine.checking.scoring import check_dataset
from engine.devices import Device
from engine.errors import InputError
from engine.formats.loading import load
from engine.formats.onnx import to_onnx, write_onnx
from engine.formats.stages import with_stage_of
from engine.model import Model
from engine.progress import Progress, silent
from engine.runtime.inputs import InputLike
from engine.tables import DTYPE, KIND, MFLOP, SENSITIVITY, Column, Table
from engine.variants.quantising.calibration import (
    FEW_SAMPLES,
    Calibration,
    calibrate,
    check_quantisable,
    float_layer_names,
    work_of,
)
from engine.variants.quantising.drop import AnswerJudge, Drop, Judge, LabelJudge
from engine.variants.quantising.images import random_crops, read_samples
from engine.vision.datasets.dataset import Dataset
from engine.vision.inputs.samples import Sample
from engine.wording import counted, listed

COMPARED_SAMPLES = 32
"""The answers of the float and the int8 model are compared on this many of the inputs."""
_HELD_OUT_EVERY = 3
"""To measure a drop without labels, every third input is held out from calibration."""
_CHECKED_SAMPLES = 240
"""The inputs on which a drop is measured are topped up with crops to this number."""
_CHECKING_WORK = 500e9
"""A large model gets fewer crops, to stay within this budget. Its unit is that of `work_of`."""


@dataclass(frozen=True)
class Quantisation:
    """An int8 model that has been written, and how it was made."""

    model: Model
    """The model as it was read back from its file."""
    calibration: Calibration
    float_layers: tuple[str, ...]
    samples: tuple[Sample, ...]
    """The first few inputs, on which the answers of the two models can be compared."""
    bytes_before: int
    bytes_after: int
    max_drop: float | None = None
    drop: Drop | None = None
    """The loss of accuracy. It is measured if there is a limit or a labelled data set."""

    @property
    def misses_limit(self) -> bool:
        return bool(self.drop and self.max_drop is not None and not self.drop.within(self.max_drop))

    def sentences(self) -> list[str]:
        calibration = self.calibration
        names = list(self.float_layers[:3])
        if len(self.float_layers) > len(names):
            names.append("others")
        examples = f" ({listed(names)})" if names else ""
        total = len(calibration.layers)
        sentences = [
            f"Size: {self.bytes_before / 1e6:,.2f} MB to {self.bytes_after / 1e6:,.2f} MB.",
            calibration.describe_inputs(),
            f"{total - len(self.float_layers):,} of {counted(total, 'layer')} with weights are in "
            f"int8, with {calibration.int8_fraction(self.float_layers):.0%} of their arithmetic; "
            f"{len(self.float_layers):,} stay in float{examples}, and so does the decoding after "
            "the last.",
        ]
        if self.drop:
            sentences.append(self.drop.sentence)
        if self.misses_limit:
            sentences.append(f"No choice of float layers keeps the drop within {self.max_drop:g}.")
        elif self.max_drop is not None:
            sentences.append(f"That is within the allowed drop of {self.max_drop:g}.")
        return sentences

    def table(self) -> Table:
        """Return a row for each layer that can run in int8, with the most harmful first."""
        rows = []
        for layer in self.calibration.layers:
            runs_in = "float" if layer.name in self.float_layers else "int8"
            rows.append((layer.name, layer.kind, 100 * layer.error, layer.flops / 1e6, runs_in))
        return Table((Column("Layer"), KIND, SENSITIVITY, MFLOP, DTYPE), rows)


def quantise(
    model: Model,
    device: Device,
    inputs: Sequence[InputLike],
    file: Path,
    overwrite: bool = False,
    progress: Progress = silent,
    *,
    max_drop: float | None = None,
    keep_float: Collection[str] = (),
    symmetric: bool = False,
    dataset: Dataset | None = None,
) -> Quantisation:
    """Calibrate a model on the inputs, and write it in int8.

    `keep_float` names layers that stay in float, and may hold patterns such as `head/*`. With
    `max_drop`, more layers return to float until the loss of accuracy is within it. That is
    measured on `dataset`, or else against the float model's answers.
    """
    check_quantisable(model)
    if max_drop is not None and not 0 <= max_drop <= 1:
        raise InputError(f"The allowed drop is from 0 to 1, such as 0.01, not {max_drop:g}.")
    if model.timing_only and (max_drop is not None or dataset):
        raise InputError(f"{model.name} has random weights, so it has no accuracy to keep.")
    always_float = float_layer_names(model, keep_float)
    if dataset:
        check_dataset(model, dataset)
    samples, left_out = read_samples(model, inputs, progress)
    calibrated: Sequence[Sample] = samples
    judge: Judge | None = None
    if dataset:
        judge = LabelJudge(model, device, dataset, progress)
    elif max_drop is not None:
        calibrated, judge = _hold_out(model, device, samples, progress)
    calibration = calibrate(model, device, calibrated, symmetric, progress)
    calibration = replace(calibration, left_out=tuple(left_out))

    choices = calibration.float_sets(always_float)
    float_layers = choices[0]
    drop = None
    if judge:
        float_layers, drop = _search(model, calibration, choices, judge, max_drop)
    made = write_quantised(model, calibration, float_layers, samples, file, overwrite, progress)
    return replace(made, max_drop=max_drop, drop=drop)


def write_quantised(
    model: Model,
    calibration: Calibration,
    float_layers: Sequence[str],
    samples: Sequence[Sample],
    file: Path,
    overwrite: bool = False,
    progress: Progress = silent,
) -> Quantisation:
    """Write a calibrated model with exactly these layers in float, and read it back."""
    progress(f"Writing {file.name}", None)
    bytes_before = _stored_size(model)
    write_onnx(calibration.apply(model, float_layers), file, overwrite)
    written = replace(load(file, progress=progress), selection=model.selection)
    written = with_stage_of(written, model)
    compared = tuple(samples[:COMPARED_SAMPLES])
    size = file.stat().st_size
    return Quantisation(written, calibration, tuple(float_layers), compared, bytes_before, size)


def _hold_out(
    model: Model, device: Device, samples: Sequence[Sample], progress: Progress
) -> tuple[list[Sample], Judge]:
    """Return the samples to calibrate on, and a judge that uses the others if there are enough."""
    held_out = list(samples[_HELD_OUT_EVERY - 1 :: _HELD_OUT_EVERY])
    calibrated = [sample for sample in samples if sample not in held_out]
    if len(calibrated) >= FEW_SAMPLES:
        about = f"{counted(len(held_out), 'input')} that calibration did not see"
    else:
        calibrated = held_out = list(samples)
        about = f"the {counted(len(samples), 'calibration input')} (too few to hold any out)"
    wanted = min(_CHECKED_SAMPLES, int(_CHECKING_WORK / work_of(model.graph)))
    crops = random_crops(model, held_out, wanted - len(held_out), seed=2)
    if crops:
        about += f" and {counted(len(crops), 'crop')} of them"
    return calibrated, AnswerJudge(model, device, [*held_out, *crops], about, progress)


def _search(
    model: Model,
    calibration: Calibration,
    choices: Sequence[tuple[str, ...]],
    judge: Judge,
    max_drop: float | None,
) -> tuple[tuple[str, ...], Drop]:
    """Return the first choice of float layers whose drop is allowed, or else the best one."""
    tried = []
    for float_layers in choices:
        drop = judge(calibration.apply(model, float_layers))
        if max_drop is None or drop.within(max_drop):
            return float_layers, drop
        tried.append((float_layers, drop))
    return min(tried, key=lambda pair: pair[1].value)


def _stored_size(model: Model) -> int:
    if model.timing_only:
        return to_onnx(model).ByteSize()
    return sum(path.stat().st_size for path in {model.files.network, *model.files.weights} if path)
