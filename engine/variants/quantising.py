"""Quantise a float model on the user's pictures, and write it as QDQ."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import numpy as np

from engine.checking.calibration_images import CALIBRATION_KEY, image_digest
from engine.devices import Device
from engine.errors import InputError, ModelError
from engine.formats.loading import load
from engine.formats.onnx import to_onnx, write_onnx
from engine.graph.passes.quantising import Product, folded, products, quantised
from engine.model import Model
from engine.profiling.changes import can_quantise
from engine.progress import Progress, silent
from engine.runtime.inputs import InputLike, sample_of
from engine.tables import DTYPE, KIND, MFLOP, Column, Table
from engine.variants.calibration import costs, observe
from engine.vision.inputs.samples import Sample, estimate_count, stream_samples
from engine.vision.inputs.sources import Source
from engine.wording import counted, listed

MOST_SAMPLES = 200
FEW_SAMPLES = 10
COSTED_SAMPLES = 2
COMPARED_SAMPLES = 32
BLANK_CONTRAST = 3.0
"""An image whose grey levels have a smaller standard deviation than this shows nothing."""
WORST, HOPELESS = 0.03, 0.25
"""Costs from which a layer stays in float: if there is room in `FLOAT_SHARE`, and in any case."""
FLOAT_SHARE = 0.1
"""Of the products' arithmetic."""


@dataclass(frozen=True)
class LayerCost:
    name: str
    kind: str
    flops: int
    error: float
    in_float: bool


@dataclass(frozen=True)
class Quantisation:
    model: Model
    """As it was read back from its file."""
    samples: tuple[Sample, ...]
    """The first few of the `calibrated` inputs."""
    calibrated: int
    layers: tuple[LayerCost, ...]
    bytes_before: int
    bytes_after: int
    unread: tuple[str, ...]

    def sentences(self) -> list[str]:
        kept = [layer.name for layer in self.layers if layer.in_float]
        few = f", which is few: give {FEW_SAMPLES} or more" * (self.calibrated < FEW_SAMPLES)
        names = f" ({listed(kept[:3] + ['others'] * (len(kept) > 3))})" if kept else ""
        return [
            f"Size: {self.bytes_before / 1e6:,.2f} MB to {self.bytes_after / 1e6:,.2f} MB.",
            f"It was calibrated on {counted(self.calibrated, 'input')}{few}.",
            f"{len(self.layers) - len(kept):,} of {counted(len(self.layers), 'layer')} with "
            f"weights are in int8; {len(kept):,} stay in float{names}, and so does the decoding "
            "after the last.",
        ]

    def table(self) -> Table:
        """The costliest first."""
        error = Column("Error %", ".2f", "What it alone adds, in int8, to the last layers' outputs")
        rows = [
            (x.name, x.kind, 100 * x.error, x.flops / 1e6, "float" if x.in_float else "int8")
            for x in self.layers
        ]
        return Table((Column("Layer"), KIND, error, MFLOP, DTYPE), rows)


def quantise(
    model: Model,
    device: Device,
    inputs: Sequence[InputLike],
    file: Path,
    overwrite: bool = False,
    progress: Progress = silent,
) -> Quantisation:
    """Activations get uint8 with a scale a tensor, and weights int8 with a scale a filter."""
    if not can_quantise(model):
        why = (
            "is quantised already"
            if model.graph.quantised
            else "needs one input, layers with weights and no custom kernel"
        )
        raise ModelError(f"{model.name} cannot be quantised: it {why}.")
    stored = sum(
        path.stat().st_size for path in {model.files.network, *model.files.weights} if path
    )
    before = stored if not model.timing_only else to_onnx(model).ByteSize()
    plain = replace(model, graph=folded(model.graph))
    found, first, unread, count = products(plain.graph), list[Sample](), list[str](), 0

    digests: list[str] = []

    def samples() -> Iterator[Sample]:
        nonlocal count
        readable = _without_blanks(_samples(model, inputs, unread, progress), unread)
        for count, sample in enumerate(readable, 1):
            if count <= COMPARED_SAMPLES:
                first.append(sample)
            digests.append(image_digest(sample.source))
            yield sample
        if not count:
            raise InputError(
                " ".join(
                    ["Quantising needs pictures like those that the model will see.", *unread[:3]]
                )
            )

    seen = observe(plain, device, found, samples(), progress)
    errors = costs(plain, device, found, seen, first[:COSTED_SAMPLES], progress)
    layers = _decided(plain, found, errors)
    floats = {layer.name for layer in layers if layer.in_float}
    graph = quantised(plain.graph, [p for p in found if p.node.name not in floats], seen)
    progress(f"Writing {file.name}", None)
    metadata = {**model.metadata, CALIBRATION_KEY: " ".join(sorted(set(filter(None, digests))))}
    write_onnx(replace(model, graph=graph, metadata=metadata), file, overwrite)
    made = replace(load(file, progress=progress), selection=model.selection)
    return Quantisation(
        made, tuple(first), count, layers, before, file.stat().st_size, tuple(unread)
    )


def _samples(
    model: Model, inputs: Sequence[InputLike], unread: list[str], progress: Progress
) -> Iterator[Sample]:
    """At most `MOST_SAMPLES`, spread evenly over the pictures and a video's frames."""
    sources = [each for each in inputs if isinstance(each, Source)]
    yield from (sample_of(model, each) for each in inputs if not isinstance(each, Source))
    sources = sources[:: -(-len(sources) // MOST_SAMPLES) or 1]
    total = max(estimate_count(sources), 1)
    stride = -(-total // MOST_SAMPLES)
    with closing(stream_samples(model, sources)) as stream:
        for number, sample in enumerate(islice(stream, 0, stride * MOST_SAMPLES, stride)):
            progress("Calibrating", min(number * stride / total, 1))
            if sample.error:
                unread.append(sample.error)
            else:
                yield sample


def _without_blanks(samples: Iterator[Sample], unread: list[str]) -> Iterator[Sample]:
    """Leave out blank images, which would shrink every range, unless there are no others."""
    blanks, has_others = list[Sample](), False
    for sample in samples:
        if _is_blank(sample):
            blanks.append(replace(sample, image=None))
        else:
            has_others = True
            yield sample
    if has_others:
        unread += [f"{sample.source.name} is blank." for sample in blanks]
    else:
        yield from blanks


def _is_blank(sample: Sample) -> bool:
    if sample.image is None:
        return False
    step = max(min(sample.image.shape[:2]) // 128, 1)
    return bool(sample.image[::step, ::step].std(axis=(0, 1)).max() < BLANK_CONTRAST)


def _decided(
    model: Model, found: Sequence[Product], errors: Sequence[float]
) -> tuple[LayerCost, ...]:
    """Errors add up as squares, so one that is not well above the usual is not worth its time."""
    flops = [model.graph.flops(each.node) for each in found]
    room, usual, layers = FLOAT_SHARE * sum(flops), float(np.median(errors)), []
    for error, work, each in sorted(
        zip(errors, flops, found, strict=True), key=lambda row: -row[0]
    ):
        stays = error > HOPELESS or (error > max(WORST, 2 * usual) and work <= room)
        room -= work * stays
        layers.append(LayerCost(each.node.name, each.node.op.kind, work, error, stays))
    return tuple(layers)
